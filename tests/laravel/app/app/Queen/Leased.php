<?php

namespace App\Queen;

use Closure;
use LogicException;
use RuntimeException;
use Throwable;

/** The messages that this worker holds, from their pop until the broker knows of their end. */
class Leased
{
    private const STOP_SECONDS = 2;

    /** Each is a list of messages in the order of their pop, with their `queue`. */
    private array $unstarted = [];
    private array $running = [];
    private array $finished = [];
    /** The partition of a request on the wire, which the broker may or may not have applied. */
    private ?string $settling = null;
    private bool $batched = false;
    private bool $stopped = false;

    public function __construct(private Broker $broker, private ?LeaseHelper $helper, private int $ackBatch)
    {
    }

    /** The next message of this queue. $pop asks the broker for a batch, if none waits here. */
    public function next(string $queue, Closure $pop): ?array
    {
        throw_if($this->stopped, new RuntimeException('The worker is stopping, and may not pop.'));
        if ($this->take($this->running, 'queue', $queue) && $this->batched) {
            throw new LogicException('With prefetch, a job must be deleted or released before the next pop.');
        }
        if (! in_array($queue, array_column($this->unstarted, 'queue'), true) && ($batch = $pop())) {
            $this->batched = $this->batched || count($batch) > 1;
            array_push($this->unstarted, ...array_map(fn ($message) => ['queue' => $queue] + $message, $batch));
        }
        $place = array_search($queue, array_column($this->unstarted, 'queue'), true);
        $message = $place === false ? null : $this->running[] = array_splice($this->unstarted, $place, 1)[0];
        $this->tellHelper();

        return $message;
    }

    public function complete(array $message): void
    {
        if ($this->ackBatch === 1) {
            $this->settle($message, fn () => $this->broker->acknowledge($message, 'completed'));

            return;
        }
        $this->take($this->running, 'transactionId', $message['transactionId']);
        $this->finished[] = $message;
        if (count($this->finished) >= $this->ackBatch || ! in_array($message['leaseId'], array_column($this->unstarted, 'leaseId'))) {
            $this->flush();
        }
        $this->tellHelper();
    }

    public function bury(array $message, ?string $error): void
    {
        // A dead letter ends the partition's lease, so the broker delivers the rest again.
        $this->take($this->unstarted, 'partitionId', $message['partitionId']);
        $this->settle($message, fn () => $this->broker->acknowledge($message, 'dlq', $error));
    }

    public function replace(array $message, Outgoing $copy, int $delay): void
    {
        $transaction = $delay > 0
            ? ['operations' => [$this->completion($message)], 'timers' => [$copy->timer('release', $delay)]]
            : ['operations' => [$this->completion($message), ['type' => 'push', 'items' => [$copy->item()]]]];
        $this->settle($message, fn () => $this->broker->commit($transaction));
    }

    public function stop(): void
    {
        if (! $this->stopped && ($operations = $this->debt())) {
            rescue(fn () => $this->broker->commit(['operations' => $operations], self::STOP_SECONDS));
        }
        $this->stopped = true;
        $this->helper?->dismiss();
    }

    private function settle(array $message, Closure $request): void
    {
        try {
            $this->flush();
            $this->settling = $message['partitionId'];
            $this->tellHelper();
            $request();
        } catch (Throwable $error) {
            // Completing a later job would complete this one too, so they all wait for the lease to end.
            $this->take($this->unstarted, 'leaseId', $message['leaseId']);
            throw $error;
        } finally {
            $this->take($this->running, 'transactionId', $message['transactionId']);
            $this->settling = null;
            $this->tellHelper();
        }
    }

    private function flush(): void
    {
        [$finished, $this->finished] = [$this->finished, []];
        if ($finished) {
            $this->tellHelper();
            $this->broker->completeAll($finished);
        }
    }

    /** What a stop sends. A running job is left to its lease, unless completing one behind it would lose it. */
    private function debt(): array
    {
        $unstarted = array_filter($this->unstarted, fn ($message) => $message['partitionId'] !== $this->settling);
        $ahead = array_filter($this->running, fn ($message) => in_array($message['partitionId'], array_column($unstarted, 'partitionId')));
        $operations = array_map($this->completion(...), $this->finished);
        foreach ([[$ahead, 0], [$unstarted, 1]] as [$messages, $unspent]) {
            foreach ($messages as $message) {
                $attempts = QueenJob::attemptsOf($message) - $unspent;
                $copy = new Outgoing($message['queue'], $message['partition'], (object) $message['data'], $attempts);
                array_push($operations, $this->completion($message), ['type' => 'push', 'items' => [$copy->item()]]);
            }
        }

        return $operations;
    }

    private function completion(array $message): array
    {
        return ['type' => 'ack'] + Broker::ack($message, 'completed');
    }

    private function tellHelper(): void
    {
        $this->helper?->hold(array_column([...$this->finished, ...$this->running, ...$this->unstarted], 'leaseId'));
        if ($this->batched) {
            $this->helper->owe($this->debt());
        }
    }

    /** Removes the messages whose $key is $value, and says whether there were any. */
    private function take(array &$messages, string $key, string $value): bool
    {
        [$before, $messages] = [count($messages), array_values(array_filter($messages, fn ($message) => $message[$key] !== $value))];

        return count($messages) < $before;
    }
}
