<?php

namespace App\Queen;

use App\Supervision\PopFailures;
use Illuminate\Contracts\Queue\Queue as QueueContract;
use Illuminate\Queue\Queue;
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
        $name = rawurlencode($queue ?? $this->settings['queue']);

        return $this->broker->request('GET', "/api/v1/timers/$name?mode=count&prefix=laravel:")['count'];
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
        $message = $this->message($payload, $queue);
        $this->broker->request('POST', '/api/v1/push', ['items' => [$message->item()]]);

        return $message->payload->uuid;
    }

    public function later($delay, $job, $data = '', $queue = null): string
    {
        $message = $this->message($this->createPayload($job, $queue ?? $this->settings['queue'], $data, $delay), $queue);
        $timer = $message->timer('delay', max(0, $this->secondsUntil($delay)));
        $this->broker->request('POST', '/api/v1/timers', ['operations' => [$timer]]);

        return $message->payload->uuid;
    }

    public function pop($queue = null): ?QueenJob
    {
        $queue ??= $this->settings['queue'];
        try {
            $message = $this->broker->pop($queue, (float) $this->settings['block_for'], [
                'partitions' => min($this->settings['partitions'], 64),
                'consumerGroup' => $this->settings['consumer_group'],
                'subscriptionMode' => 'all',
                'leaseSeconds' => $this->settings['retry_after'],
            ]);
        } catch (RuntimeException $error) {
            $this->popFailures->record($error->getMessage());
            throw $error;
        }
        $this->popFailures->recover();

        return $message ? new QueenJob($this->container, $this->broker, $message, $this->connectionName, $queue) : null;
    }

    private function message(string $json, ?string $queue): Outgoing
    {
        $payload = json_decode($json, flags: JSON_THROW_ON_ERROR);
        $stripe = hexdec(substr(hash('sha256', $payload->uuid), 0, 8)) % $this->settings['partitions'];
        $partition = sprintf('%s-%04d', $this->settings['partition_prefix'], $stripe);

        return new Outgoing($queue ?? $this->settings['queue'], $partition, $payload, attempts: 0);
    }

    private function depth(?string $queue): array
    {
        $name = rawurlencode($queue ?? $this->settings['queue']);
        $group = rawurlencode($this->settings['consumer_group']);

        return $this->broker->request('GET', "/api/v1/resources/queues/$name/depth?group=$group");
    }
}
