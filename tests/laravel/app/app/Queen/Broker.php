<?php

namespace App\Queen;

use RuntimeException;

/** JSON over PHP's own HTTP streams, to the first endpoint that works. */
class Broker
{
    private const TIMEOUT_SECONDS = 5;

    private array $headers = [];

    public function __construct(private array $urls, ?string $token, array $headers)
    {
        $headers = ['content-type' => 'application/json'] + array_change_key_case($headers);
        if ($token !== null) {
            $headers['authorization'] = "Bearer $token";
        }
        foreach ($headers as $name => $value) {
            $this->headers[] = "$name: $value";
        }
    }

    /** The decoded answer, or null if it is empty. $wait is how long the broker may hold the request. */
    public function request(string $method, string $path, ?array $body = null, float $wait = 0): ?array
    {
        $context = stream_context_create(['http' => [
            'method' => $method,
            'header' => $this->headers,
            'content' => $body === null ? '' : json_encode($body, JSON_THROW_ON_ERROR),
            'timeout' => $wait + self::TIMEOUT_SECONDS,
            'ignore_errors' => true,
            'follow_location' => false,
        ]]);
        foreach ($this->urls as $url) {
            $stream = @fopen(rtrim($url, '/').$path, 'r', context: $context);
            if ($stream === false) {
                $failure = "The broker at $url did not answer.";
                continue;
            }
            $status = (int) explode(' ', stream_get_meta_data($stream)['wrapper_data'][0])[1];
            $answer = stream_get_contents($stream);
            if ($status < 300) {
                return json_decode($answer ?: 'null', true, flags: JSON_THROW_ON_ERROR);
            }
            $failure = "The broker at $url answered $status: $answer";
            if ($status < 500) {
                break;
            }
        }
        throw new RuntimeException($failure);
    }
}
