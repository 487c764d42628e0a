<?php

namespace App\Queen;

use App\Supervision\PopFailures;
use Illuminate\Contracts\Queue\Queue as QueueContract;
use Illuminate\Queue\Queue;
use Illuminate\Support\Str;
use RuntimeException;
use Throwable;

class QueenQueue extends Queue implements QueueContract
{
    public function __construct(private Broker $broker, private Leased $leased, private array $settings, private PopFailures $popFailures)
    {
        $this->dispatchAfterCommit = $settings['after_commit'];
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

    public function push($job, $data = '', $queue = null): mixed
    {
        $payload = $this->createPayload($job, $queue ?? $this->settings['queue'], $data);

        return $this->enqueueUsing($job, $payload, $queue, null, fn () => $this->pushRaw($payload, $queue));
    }

    public function pushRaw($payload, $queue = null, array $options = []): string
    {
        $this->forgetDeadLetter($payload);
        $message = $this->outgoing($payload, $queue);
        $this->broker->request('POST', '/api/v1/push', ['items' => [$message->item()]]);

        return $message->payload->uuid;
    }

    public function later($delay, $job, $data = '', $queue = null): mixed
    {
        $payload = $this->createPayload($job, $queue ?? $this->settings['queue'], $data, $delay);

        return $this->enqueueUsing($job, $payload, $queue, $delay, function () use ($payload, $queue, $delay) {
            $message = $this->outgoing($payload, $queue);
            $timer = $message->timer('delay', max(0, $this->secondsUntil($delay)));
            $this->broker->request('POST', '/api/v1/timers', ['operations' => [$timer]]);

            return $message->payload->uuid;
        });
    }

    public function pop($queue = null): ?QueenJob
    {
        try {
            $job = $this->nextJob($queue ?? $this->settings['queue']);
        } catch (Throwable $error) {
            $this->popFailures->record($error);
            throw $error;
        }
        $this->popFailures->recover();

        return $job;
    }

    public function getConsumerGroup(): string
    {
        return $this->settings['consumer_group'];
    }

    public function deleteReserved(array $message, bool $failed, ?Throwable $error): void
    {
        $failed ? $this->leased->bury($message, $error?->getMessage()) : $this->leased->complete($message);
    }

    /** The copy goes to the back of its partition, holds no lease while it waits, and next runs as $attempts + 1. */
    public function releaseReserved(string $queue, array $message, string $body, string $group, int $delay, int $attempts): void
    {
        $copy = new Outgoing($queue, $message['partition'], json_decode($body), $attempts);
        $this->leased->replace(['consumerGroup' => $group] + $message, $copy, $delay);
    }

    /** Deletes the dead letter that a row of the failed jobs names. Any other payload names none. */
    public function forgetDeadLetter(string $payload): void
    {
        if ($source = json_decode($payload)->_queen->failed_source ?? null) {
            $this->broker->deleteDeadLetter($source->partition_id, $source->transaction_id);
        }
    }

    protected function createPayloadArray($job, $queue, $data = ''): array
    {
        $own = $job instanceof QueenPartitionable ? ['_queen' => ['partition' => $job->queenPartition()]] : [];

        return parent::createPayloadArray($job, $queue, $data) + $own;
    }

    private function nextJob(string $queue): ?QueenJob
    {
        $message = $this->leased->next($queue, fn () => $this->broker->pop($queue, (float) $this->settings['block_for'], [
            'batch' => $this->settings['prefetch'],
            'partitions' => min($this->settings['partitions'], 64),
            'consumerGroup' => $this->settings['consumer_group'],
            'subscriptionMode' => 'all',
            'leaseSeconds' => $this->settings['retry_after'],
        ]));
        if ($message === null) {
            return null;
        }
        if (! isset($message['data']['job'])) {
            $this->leased->bury($message, 'This is not a Laravel job.');

            return null;
        }
        $job = new QueenJob($this->container, $this, $message, $this->connectionName, $queue);
        $timeout = $job->timeout();
        if (! $this->settings['lease_renewal'] && $timeout !== null && ($timeout == 0 || $timeout >= $this->settings['retry_after'])) {
            $job->fail(new RuntimeException("The job's timeout of $timeout s does not fit in retry_after."));

            return null;
        }

        return $job;
    }

    /** Its id is the job's uuid, so a repeated push is dropped. A failed job's row holds another for its retry. */
    private function outgoing(string $json, ?string $queue): Outgoing
    {
        $payload = json_decode($json, flags: JSON_THROW_ON_ERROR);
        $payload->uuid ??= (string) Str::uuid();
        $stripe = hexdec(substr(hash('sha256', $payload->uuid), 0, 8)) % $this->settings['partitions'];
        $partition = $payload->_queen->partition ?? sprintf('%s-%04d', $this->settings['partition_prefix'], $stripe);
        $id = $payload->_queen->manual_retry ?? $payload->uuid;
        unset($payload->_queen->manual_retry, $payload->_queen->failed_source);

        return new Outgoing($queue ?? $this->settings['queue'], $partition, $payload, attempts: 0, id: $id);
    }

    private function depth(?string $queue): array
    {
        $name = rawurlencode($queue ?? $this->settings['queue']);
        $group = rawurlencode($this->settings['consumer_group']);

        return $this->broker->request('GET', "/api/v1/resources/queues/$name/depth?group=$group");
    }
}
