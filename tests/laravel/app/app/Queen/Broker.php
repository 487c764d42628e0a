<?php

namespace App\Queen;

use Illuminate\Support\Arr;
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

    /** One message, or null if none comes within $wait seconds. */
    public function pop(string $queue, float $wait, array $options): ?array
    {
        $query = http_build_query($options + [
            'batch' => 1,
            'wait' => $wait > 0 ? 'true' : 'false',
            'timeout' => $wait > 0 ? (int) ($wait * 1000) : 30_000,
        ]);

        return $this->request('GET', '/api/v1/pop/queue/'.rawurlencode($queue)."?$query", wait: $wait)['messages'][0] ?? null;
    }

    public function acknowledge(array $message, string $status): void
    {
        $this->check($message, $this->request('POST', '/api/v1/ack', $this->ack($message, $status))[0]);
    }

    /** Completes the message and sends its copy, both or neither. */
    public function replace(array $message, Outgoing $copy, int $delay): void
    {
        $transaction = ['operations' => [['type' => 'ack'] + $this->ack($message, 'completed')]];
        if ($delay > 0) {
            $transaction['timers'] = [$copy->timer('release', $delay)];
        } else {
            $transaction['operations'][] = ['type' => 'push', 'items' => [$copy->item()]];
        }
        $this->check($message, $this->request('POST', '/api/v1/transaction', $transaction));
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

    private function ack(array $message, string $status): array
    {
        return Arr::only($message, ['transactionId', 'partitionId', 'leaseId', 'consumerGroup']) + ['status' => $status];
    }

    private function check(array $message, array $result): void
    {
        if (! $result['success']) {
            throw new RuntimeException("Message {$message['transactionId']} was not acknowledged: {$result['error']}");
        }
    }
}
