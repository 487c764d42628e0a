<?php

namespace App\Queen;

use App\Supervision\PopFailures;
use Illuminate\Contracts\Queue\Queue as QueueContract;
use Illuminate\Queue\Queue;
use LogicException;
use RuntimeException;

class QueenQueue extends Queue implements QueueContract
{
    public function __construct(private Broker $broker, private array $config, private PopFailures $popFailures)
    {
    }

    public function size($queue = null): int
    {
        $name = rawurlencode($queue ?? $this->config['queue']);
        $group = rawurlencode($this->config['consumer_group']);

        return $this->broker->request('GET', "/api/v1/resources/queues/$name/depth?group=$group")['pending'];
    }

    public function push($job, $data = '', $queue = null): string
    {
        return $this->pushRaw($this->createPayload($job, $queue ?? $this->config['queue'], $data), $queue);
    }

    public function pushRaw($payload, $queue = null, array $options = []): string
    {
        $payload = json_decode($payload, flags: JSON_THROW_ON_ERROR);
        $stripe = hexdec(substr(hash('sha256', $payload->uuid), 0, 8)) % $this->config['partitions'];
        $this->broker->request('POST', '/api/v1/push', ['items' => [[
            'queue' => $queue ?? $this->config['queue'],
            'partition' => sprintf('%s-%04d', $this->config['partition_prefix'], $stripe),
            'payload' => $payload,
            'transactionId' => $payload->uuid,
        ]]]);

        return $payload->uuid;
    }

    public function later($delay, $job, $data = '', $queue = null): never
    {
        throw new LogicException('Delayed jobs need timers, which the development broker does not have.');
    }

    public function pop($queue = null): ?QueenJob
    {
        $queue ??= $this->config['queue'];
        $wait = (float) $this->config['block_for'];
        $query = http_build_query([
            'batch' => 1,
            'partitions' => min($this->config['partitions'], 64),
            'wait' => $wait > 0 ? 'true' : 'false',
            'timeout' => $wait > 0 ? (int) ($wait * 1000) : 30_000,
            'consumerGroup' => $this->config['consumer_group'],
            'subscriptionMode' => 'all',
            'leaseSeconds' => $this->config['retry_after'],
        ]);
        try {
            $answer = $this->broker->request('GET', '/api/v1/pop/queue/'.rawurlencode($queue)."?$query", wait: $wait);
        } catch (RuntimeException $error) {
            $this->popFailures->record($error->getMessage());
            throw $error;
        }
        $this->popFailures->recover();
        $message = $answer['messages'][0] ?? null;

        return $message ? new QueenJob($this->container, $this->broker, $message, $this->connectionName, $queue) : null;
    }
}
