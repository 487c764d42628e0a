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

    /** The messages that come within $wait seconds. They share one lease. */
    public function pop(string $queue, float $wait, array $options): array
    {
        $query = http_build_query($options + [
            'batch' => 1,
            'wait' => $wait > 0 ? 'true' : 'false',
            'timeout' => $wait > 0 ? (int) ($wait * 1000) : 30_000,
        ]);
        $answer = $this->request('GET', '/api/v1/pop/queue/'.rawurlencode($queue)."?$query", timeout: $wait + self::TIMEOUT_SECONDS);

        return array_map(fn ($message) => $message + ['consumerGroup' => $options['consumerGroup']], $answer['messages'] ?? []);
    }

    public function acknowledge(array $message, string $status, ?string $error = null): void
    {
        $this->check($this->request('POST', '/api/v1/ack', self::ack($message, $status) + array_filter(compact('error')))[0]);
    }

    public function completeAll(array $messages): void
    {
        $acknowledgments = array_map(fn ($message) => self::ack($message, 'completed'), $messages);
        $body = ['consumerGroup' => $messages[0]['consumerGroup'], 'acknowledgments' => $acknowledgments];
        array_map($this->check(...), $this->request('POST', '/api/v1/ack/batch', $body));
    }

    /** All of it or none. */
    public function commit(array $transaction, float $timeout = self::TIMEOUT_SECONDS): void
    {
        $this->check($this->request('POST', '/api/v1/transaction', $transaction, $timeout));
    }

    public function extend(string $lease, int $seconds, float $timeout): void
    {
        $this->check($this->request('POST', "/api/v1/lease/$lease/extend", compact('seconds'), $timeout));
    }

    /** One that has gone already is no fault. */
    public function deleteDeadLetter(string $partition, string $transaction): void
    {
        try {
            $this->request('DELETE', '/api/v1/messages/'.rawurlencode($partition).'/'.rawurlencode($transaction));
        } catch (RuntimeException $error) {
            throw_unless($error->getCode() === 404, $error);
        }
    }

    public static function ack(array $message, string $status): array
    {
        return Arr::only($message, ['transactionId', 'partitionId', 'leaseId', 'consumerGroup']) + ['status' => $status];
    }

    /** The decoded answer, or null if it is empty. */
    public function request(string $method, string $path, ?array $body = null, float $timeout = self::TIMEOUT_SECONDS): ?array
    {
        $context = stream_context_create(['http' => [
            'method' => $method,
            'header' => $this->headers,
            'content' => $body === null ? '' : json_encode($body, JSON_THROW_ON_ERROR),
            'timeout' => $timeout,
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
        throw new RuntimeException($failure, $status ?? 0);
    }

    private function check(array $result): void
    {
        if (! $result['success']) {
            throw new RuntimeException('The request was not acknowledged: '.($result['error'] ?? 'the lease has ended'));
        }
    }
}
