<?php

namespace App\Queen;

use Closure;
use DateTimeInterface;
use Illuminate\Queue\Failed\FailedJobProviderInterface;
use Illuminate\Queue\Failed\PrunableFailedJobProvider;
use Illuminate\Support\Carbon;

/** Laravel's table of failed jobs. A row's dead letter goes when the row does. */
class FailedJobs implements FailedJobProviderInterface, PrunableFailedJobProvider
{
    public function __construct(private FailedJobProviderInterface $table)
    {
    }

    public function log($connection, $queue, $payload, $exception)
    {
        return $this->locked(fn () => $this->table->log($connection, $queue, $payload, $exception));
    }

    public function ids($queue = null)
    {
        return $this->table->ids($queue);
    }

    public function all()
    {
        return $this->table->all();
    }

    public function find($id)
    {
        return $this->table->find($id);
    }

    public function forget($id)
    {
        return $this->locked(function () use ($id) {
            if (($row = $this->find($id)) && ($queue = app('queue')->connection($row->connection)) instanceof QueenQueue) {
                $queue->forgetDeadLetter($row->payload);
            }

            return $this->table->forget($id);
        });
    }

    public function flush($hours = null)
    {
        $this->prune($hours ? now()->subHours($hours) : now()->addDay());
    }

    public function prune(DateTimeInterface $before)
    {
        $old = array_filter($this->all(), fn ($row) => Carbon::parse($row->failed_at) < $before);

        return count(array_filter($old, fn ($row) => $this->forget($row->id)));
    }

    private function locked(Closure $step): mixed
    {
        return app('cache.store')->lock('queen:failed-jobs', 10)->block(10, $step);
    }
}
