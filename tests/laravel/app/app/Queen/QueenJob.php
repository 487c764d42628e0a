<?php

namespace App\Queen;

use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job as JobContract;
use Illuminate\Queue\Jobs\Job;
use Illuminate\Support\Str;
use Throwable;

class QueenJob extends Job implements JobContract
{
    private array $data;
    private ?Throwable $error = null;

    public function __construct(Container $container, private QueenQueue $source, private array $message, string $connection, string $queue)
    {
        $this->container = $container;
        $this->connectionName = $connection;
        $this->queue = $queue;
        $this->data = $message['data'];
    }

    /** The broker counts the deliveries of this copy, if it counts any, and the payload those of the copies before it. */
    public static function attemptsOf(array $message): int
    {
        return ($message['data']['_queen']['attempts'] ?? 0) + ($message['deliveryAttempt'] ?? 1);
    }

    public function getJobId(): string
    {
        return $this->uuid() ?? $this->message['transactionId'];
    }

    public function getQueenMessage(): array
    {
        return $this->message;
    }

    public function getRawBody(): string
    {
        return json_encode($this->data);
    }

    public function payload(): array
    {
        return $this->data;
    }

    public function attempts(): int
    {
        return self::attemptsOf($this->message);
    }

    public function delete(): void
    {
        parent::delete();
        $this->source->deleteReserved($this->message, $this->hasFailed(), $this->error);
    }

    public function release($delay = 0): void
    {
        parent::release($delay);
        [$group, $seconds] = [$this->source->getConsumerGroup(), max(0, $this->secondsUntil($delay))];
        $this->source->releaseReserved($this->queue, $this->message, $this->getRawBody(), $group, $seconds, $this->attempts());
    }

    /** From here on the body, which goes into Laravel's row, names the dead letter and an id for a retry. */
    public function fail($e = null): void
    {
        $this->error = $e;
        $this->data['_queen']['manual_retry'] ??= (string) Str::uuid();
        $this->data['_queen']['failed_source'] = [
            'partition_id' => $this->message['partitionId'],
            'transaction_id' => $this->message['transactionId'],
        ];
        parent::fail($e);
    }
}
