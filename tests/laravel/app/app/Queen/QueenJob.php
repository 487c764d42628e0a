<?php

namespace App\Queen;

use Illuminate\Container\Container;
use Illuminate\Contracts\Queue\Job as JobContract;
use Illuminate\Queue\Jobs\Job;
use Illuminate\Support\Arr;
use RuntimeException;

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
        return $this->message['transactionId'];
    }

    public function getRawBody(): string
    {
        return $this->body;
    }

    public function attempts(): int
    {
        return $this->message['deliveryAttempt'];
    }

    public function delete(): void
    {
        parent::delete();
        $this->acknowledge($this->hasFailed() ? 'dlq' : 'completed');
    }

    /** Upstream acknowledges and sets a timer. The development broker has none, so the delay is lost. */
    public function release($delay = 0): void
    {
        parent::release($delay);
        $this->acknowledge('retry');
    }

    private function acknowledge(string $status): void
    {
        $ack = Arr::only($this->message, ['transactionId', 'partitionId', 'leaseId', 'consumerGroup']);
        [$result] = $this->broker->request('POST', '/api/v1/ack', $ack + ['status' => $status]);
        if (! $result['success']) {
            throw new RuntimeException("Job {$this->getJobId()} was not acknowledged: {$result['error']}");
        }
    }
}
