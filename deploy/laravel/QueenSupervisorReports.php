<?php

namespace App\Providers;

use Illuminate\Contracts\Queue\Job;
use Illuminate\Queue\Events;
use Illuminate\Queue\Jobs\SyncJob;
use Illuminate\Support\ServiceProvider;
use Throwable;

/**
 * Tells Queen supervisor whether this worker is idle or busy. Outside the supervisor it does nothing.
 *
 * Copy it to app/Providers, and list it in bootstrap/providers.php (before Laravel 11, in config/app.php).
 */
class QueenSupervisorReports extends ServiceProvider
{
    private $file = null;
    private string $state = 'starting';
    private float $since = 0;
    private int $jobs = 0;
    private float $worked = 0;

    public function boot(): void
    {
        $on = [$this->app['events'], 'listen'];
        $on(Events\Looping::class, fn () => $this->report('idle'));
        $on(Events\JobProcessing::class, fn ($event) => $this->report('busy', $event->job));
        // Looping alone would come late after --rest, and never in maintenance mode.
        $on([Events\JobProcessed::class, Events\JobExceptionOccurred::class], fn ($event) => $this->report('idle', $event->job));
        $on(Events\WorkerStopping::class, fn () => $this->report('stopping'));
    }

    private function report(string $state, ?Job $job = null): void
    {
        // Read here, not in boot(): a forked worker gets its environment after Laravel has booted.
        $path = getenv('QUEEN_SUPERVISOR_REPORT_FILE');
        // A sync job is part of whichever job dispatched it.
        if (! $path || $state === $this->state || $job instanceof SyncJob) {
            return;
        }
        $now = hrtime(true) / 1e9;
        if ($this->state === 'busy' && $state === 'idle') {
            [$this->jobs, $this->worked] = [$this->jobs + 1, $this->worked + $now - $this->since];
        }
        [$this->state, $this->since] = [$state, $now];
        try {
            $timeout = $state === 'busy' && $job->timeout() !== null ? ' '.max(0, (int) $job->timeout()) : '';
            $this->file = $this->file ?: tap(fopen($path, 'ce'), fn () => chmod($path, 0600));
            rewind($this->file);
            fwrite($this->file, sprintf("%s %.3F %d %.3F%s\n", $state, $now, $this->jobs, $this->worked, $timeout));
        } catch (Throwable $ignored) {
            // A lost report must not cost a job.
        }
    }
}
