<?php

namespace App\Queen;

use App\Supervision\PopFailures;
use Illuminate\Contracts\Queue\Queue as QueueContract;
use Illuminate\Queue\Queue;
use Illuminate\Support\Str;
use LogicException;
use RuntimeException;

class QueenQueue extends Queue implements QueueContract
{
    public function __construct(private Broker $broker, private array $settings, private PopFailures $popFailures)
    {
    }

    public function size($queue = null): int
    {
        return $this->depth($queue)['pending'] + $this->delayedSize($queue);
    }

    public function pendingSize($queue = null): int
    {
        return $this->depth($queue)['ready'];
    }

    public function reservedSize($queue = null): int
    {
        return $this->depth($queue)['processing'];
    }

    public function delayedSize($queue = null): int
    {
        return 0;
    }

    /** Depth has no ages. */
    public function creationTimeOfOldestPendingJob($queue = null): ?int
    {
        return null;
    }

    public function push($job, $data = '', $queue = null): string
    {
        return $this->pushRaw($this->createPayload($job, $queue ?? $this->settings['queue'], $data), $queue);
    }

    public function pushRaw($payload, $queue = null, array $options = []): string
    {
        $payload = json_decode($payload, flags: JSON_THROW_ON_ERROR);
        $stripe = hexdec(substr(hash('sha256', $payload->uuid), 0, 8)) % $this->settings['partitions'];
        $this->broker->request('POST', '/api/v1/push', ['items' => [[
            'queue' => $queue ?? $this->settings['queue'],
            'partition' => sprintf('%s-%04d', $this->settings['partition_prefix'], $stripe),
            'payload' => $payload,
            'transactionId' => (string) Str::uuid(), // not the job's, or `queue:retry` would push a duplicate
        ]]]);

        return $payload->uuid;
    }

    public function later($delay, $job, $data = '', $queue = null): never
    {
        throw new LogicException('Delayed jobs need timers, which the development broker does not have.');
    }

    public function pop($queue = null): ?QueenJob
    {
        $queue ??= $this->settings['queue'];
        $wait = (float) $this->settings['block_for'];
        $query = http_build_query([
            'batch' => 1,
            'partitions' => min($this->settings['partitions'], 64),
            'wait' => $wait > 0 ? 'true' : 'false',
            'timeout' => $wait > 0 ? (int) ($wait * 1000) : 30_000,
            'consumerGroup' => $this->settings['consumer_group'],
            'subscriptionMode' => 'all',
            'leaseSeconds' => $this->settings['retry_after'],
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

    private function depth(?string $queue): array
    {
        $name = rawurlencode($queue ?? $this->settings['queue']);
        $group = rawurlencode($this->settings['consumer_group']);

        return $this->broker->request('GET', "/api/v1/resources/queues/$name/depth?group=$group");
    }
}
