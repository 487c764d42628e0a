<?php

namespace App\Queen;

use Illuminate\Support\Str;

/** A job on its way to the broker, at once or by a timer. */
class Outgoing
{
    /** Not the job's uuid, as the broker would drop a second copy as a duplicate. */
    private string $id;

    public function __construct(private string $queue, private string $partition, public object $payload, int $attempts)
    {
        $this->id = (string) Str::uuid();
        $payload->_queen = compact('partition', 'attempts');
    }

    public function item(): array
    {
        return ['queue' => $this->queue, 'partition' => $this->partition, 'payload' => $this->payload, 'transactionId' => $this->id];
    }

    public function timer(string $purpose, int $seconds): array
    {
        return [
            'op' => 'schedule',
            'queue' => $this->queue,
            'partition' => $this->partition,
            'timerKey' => "laravel:$purpose:{$this->id}",
            'delayMs' => $seconds * 1000,
            'txn' => $this->id,
            'payload' => base64_encode(json_encode($this->payload, JSON_THROW_ON_ERROR)),
        ];
    }
}
