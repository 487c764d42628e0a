<?php

namespace App\Queen;

use Illuminate\Support\Str;

/** A job on its way to the broker, at once or by a timer. */
class Outgoing
{
    /** A copy needs a fresh id, or the broker would drop it as a duplicate. */
    public function __construct(private string $queue, private string $partition, public object $payload, int $attempts, private ?string $id = null)
    {
        $this->id ??= (string) Str::uuid();
        $payload->_queen = compact('partition', 'attempts') + (array) ($payload->_queen ?? []);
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
