<?php

namespace App\Queen;

use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job as JobContract;
use Illuminate\Queue\Jobs\Job;

class QueenJob extends Job implements JobContract
{
    private string $body;

    public function __construct(Container $container, private Broker $broker, private array $message, string $connection, string $queue)
    {
        $this->container = $container;
        $this->connectionName = $connection;
        $this->queue = $queue;
        $this->body = json_encode($message['data']);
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
        return $this->body;
    }

    /** The broker counts the deliveries of this copy, and the payload those of the copies before it. */
    public function attempts(): int
    {
        return ($this->message['data']['_queen']['attempts'] ?? 0) + $this->message['deliveryAttempt'];
    }

    public function delete(): void
    {
        parent::delete();
        $this->broker->acknowledge($this->message, $this->hasFailed() ? 'dlq' : 'completed');
    }

    /** The job goes to the back of its partition, and holds no lease while it waits. */
    public function release($delay = 0): void
    {
        parent::release($delay);
        $copy = new Outgoing($this->queue, $this->message['partition'], json_decode($this->body), $this->attempts());
        $this->broker->replace($this->message, $copy, $this->secondsUntil($delay));
    }
}
