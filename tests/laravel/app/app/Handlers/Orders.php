<?php

namespace App\Handlers;

use App\Jobs\Work;
use Illuminate\Queue\Jobs\SyncJob;

/** A handler for `queen:consume`. It takes the same messages as Work, and signs the journal with its class. */
class Orders
{
    public function handle(array $message): void
    {
        // Acknowledging is the command's business, and deleting a sync job tells no one.
        $job = new class($message) extends SyncJob {
            public function __construct(private array $message)
            {
                parent::__construct(app(), json_encode($message['data']), 'queen', $message['queue']);
            }

            public function getQueue(): string
            {
                return $this->queue;
            }

            public function attempts(): int
            {
                return $this->message['deliveryAttempt'] ?? 1;
            }
        };
        (new Work())->handle($job, $message['data']['data'] + ['handler' => static::class]);
    }
}
