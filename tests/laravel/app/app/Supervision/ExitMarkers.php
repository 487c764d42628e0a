<?php

namespace App\Supervision;

use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Queue\Events\JobProcessing;
use Illuminate\Queue\Events\Looping;
use Illuminate\Queue\Events\WorkerStopping;
use Illuminate\Queue\Worker;

/** Says why a worker left, when its status alone would pass for a crash or for an ordinary exit. */
class ExitMarkers
{
    private bool $hasWorked = false;
    private bool $working = false;
    private mixed $restartAtStart = null;

    public function subscribe(Dispatcher $events): void
    {
        $events->listen(function (Starting $event): void {
            $this->restartAtStart = $event->command === 'queue:work' ? $this->lastRestart() : null;
        });
        $events->listen(function (JobProcessing $event): void {
            $this->hasWorked = $this->working = true;
        });
        $events->listen(function (Looping $event): void {
            $this->working = false;
        });
        $events->listen(function (WorkerStopping $event): void {
            if (($path = PrivateFile::amongExits()) && ($reason = $this->reason($event->status))) {
                PrivateFile::replace($path, $reason);
            }
        });
    }

    private function reason(int $status): ?string
    {
        // Over the limit before any job, or killed by the alarm while idle: those are crashes, and go unmarked.
        return match (true) {
            $status === Worker::EXIT_MEMORY_LIMIT && $this->hasWorked => 'memory',
            $status === Worker::EXIT_ERROR && $this->working => 'timeout',
            $status === Worker::EXIT_SUCCESS && $this->lastRestart() != $this->restartAtStart => 'restart',
            default => null,
        };
    }

    private function lastRestart(): mixed
    {
        return app('cache.store')->get('illuminate:queue:restart');
    }
}
