<?php

namespace App\Providers;

use Closure;
use Illuminate\Contracts\Queue\Job;
use Illuminate\Database\QueryException;
use Illuminate\Queue\Events;
use Illuminate\Queue\Jobs\SyncJob;
use Illuminate\Queue\Queue;
use Illuminate\Queue\Worker;
use Illuminate\Support\InteractsWithTime;
use Illuminate\Support\ServiceProvider;
use Throwable;

/**
 * Tells Queen supervisor what this worker is doing and how its jobs end. Between jobs, it slows down or leaves
 * when the supervisor asks. Outside the supervisor it only notes in each new job when that job is due.
 *
 * Copy it to app/Providers, and list it in bootstrap/providers.php (before Laravel 11, in config/app.php).
 * `queen-ctl laravel-provider` prints the copy that matches your supervisor.
 */
class QueenSupervisorReports extends ServiceProvider
{
    use InteractsWithTime;

    private const DUE_AT = 'queenDueAt';
    private const MAX_REPORT_BYTES = 16384;

    private ?Worker $worker = null;
    private $reportFile = null;
    private $leaseFile = null;
    private $masterFile = null;
    private string $written = '';

    private string $state = 'starting';
    private float $since = 0;
    private int $finished = 0;
    private float $worked = 0;
    private array $totals = [
        'succeeded' => 0, 'failed' => 0, 'dead' => 0, 'retries' => 0, 'retries_failed' => 0, 'waits' => 0, 'waited' => 0,
    ];
    /** By job name, latest first. */
    private array $failures = [];
    /** Null while the worker serves one queue. */
    private ?array $queues = null;

    private ?Job $job = null;
    /** What the report says of the job in hand. */
    private ?array $inHand = null;
    /** Why the job in hand has failed for good, if it has. */
    private ?Throwable $fatal = null;

    private bool $down = false;
    private bool $forced = false;
    private bool $paused = false;
    private bool $gotJob = false;
    private bool $looped = false;
    private int $polls = 0;

    /** The seconds between tries; the failures in a row that slow a worker; the seconds between tries after those. */
    private array $pace = [0, 0, 0];
    private float $paceReadAt = -INF;
    private float $tryBeganAt = -INF;
    private int $streak = 0;
    private float $masterCheckedAt = -INF;

    public function boot(): void
    {
        Queue::createPayloadUsing(fn () => $this->safely(fn () => $this->stamp()) ?? []);
        $this->app['events']->listen(
            Events\JobRetryRequested::class, fn ($event) => $this->safely(fn () => $this->stampAgain($event->job))
        );
        $this->callAfterResolving('queue.worker', fn ($worker) => $this->safely(fn () => $this->attach($worker)));

        $on = fn (string $name, Closure $listener) => $this->app['events']->listen(
            $name, fn ($event) => $this->supervised(fn () => $listener($event))
        );
        $on(Events\Looping::class, fn ($event) => $this->beforePop($event->connectionName, explode(',', $event->queue)));
        $on(Events\JobProcessing::class, fn ($event) => $this->begin($event->job));
        $on(Events\JobFailed::class, fn ($event) => $this->failedForGood($event->job, $event->exception));
        $on(Events\JobProcessed::class, fn ($event) => $this->end($event->job));
        $on(Events\JobExceptionOccurred::class, fn ($event) => $this->end($event->job, $event->exception));
        $on(Events\WorkerStopping::class, fn ($event) => $this->stopping($event));
    }

    /** A fault in this file must never cost a job. */
    private function safely(Closure $step): mixed
    {
        try {
            return $step();
        } catch (Throwable) {
            return null;
        }
    }

    private function supervised(Closure $step): mixed
    {
        // Asked each time, not in boot(): a forked worker gets its environment after Laravel has booted.
        return getenv('QUEEN_SUPERVISOR_REPORT_FILE') ? $this->safely($step) : null;
    }

    // When a job is due

    /** Laravel's own createdAt is in whole seconds, and older versions have none. */
    private function stamp(): array
    {
        // A payload hook is not told of the delay, so it is taken from the call of later() that led here.
        $delay = 0;
        foreach (debug_backtrace(DEBUG_BACKTRACE_PROVIDE_OBJECT, 16) as $call) {
            if ($call['function'] === 'later' && ($call['object'] ?? null) instanceof Queue) {
                $delay = max(0, $this->secondsUntil($call['args'][0]));
            }
        }

        return [self::DUE_AT => round(microtime(true) + $delay, 3)];
    }

    /** `queue:retry` pushes the old payload, and the time spent among the failed jobs is no wait. */
    private function stampAgain(object $failed): void
    {
        $key = '"'.self::DUE_AT.'":';
        $failed->payload = preg_replace("/{$key}[\d.]+/", sprintf('%s%.3F', $key, microtime(true)), $failed->payload)
            ?? $failed->payload;
    }

    private function waitOf(array $payload): ?float
    {
        $due = $payload[self::DUE_AT] ?? null;
        if ($due === null && isset($payload['createdAt'])) {
            $due = $payload['createdAt'] + max(0, $payload['delay'] ?? 0);
        }

        return $due === null ? null : round(max(0, microtime(true) - $due), 3);
    }

    // Between jobs

    /** Laravel fires no event in maintenance mode. It does ask on each loop whether that is on, so listen there. */
    private function attach(Worker $worker): void
    {
        $this->worker = $worker;
        $tell = fn (bool $down) => $this->supervised(fn () => $this->maintenanceChecked($down));
        (function () use ($tell) {
            $ask = $this->isDownForMaintenance;
            $this->isDownForMaintenance = fn () => tap((bool) $ask(), $tell);
        })->call($worker);
    }

    private function maintenanceChecked(bool $down): void
    {
        $this->down = $down && ! $this->forced;
        $this->idle();
    }

    /** False makes Laravel go round its loop without asking for a job. */
    private function beforePop(string $connection, array $queues): ?bool
    {
        // Only a worker with --force gets this far in maintenance mode.
        [$this->forced, $this->down] = [$this->forced || $this->down, false];
        $this->queues ??= count($queues) > 1 ? [] : null;
        // The cache is spared while jobs are flowing.
        $this->paused = ! $this->gotJob && $this->safely(fn () => $this->allPaused($connection, $queues));
        // Laravel has asked for a job since it last came by, and got none.
        $this->polls += (int) ($this->looped && ! $this->gotJob);
        [$this->looped, $this->gotJob] = [true, false];
        $this->idle();

        return $this->keepPace();
    }

    private function allPaused(string $connection, array $queues): bool
    {
        $manager = $this->app['queue'];

        return method_exists($manager, 'isPaused') && (Worker::$pausable ?? true)
            && collect($queues)->every(fn ($queue) => $manager->isPaused($connection, $queue));
    }

    private function idle(): void
    {
        $this->endUnannounced();
        $this->report('idle');
        $this->leaveIfAsked();
    }

    /** Laravel's timeout alarm is off here, and no job is leased. */
    private function keepPace(): ?bool
    {
        while (($seconds = $this->secondsToWait()) > 0) {
            $orders ??= $this->orders();
            usleep((int) ceil(min($seconds, 0.25) * 1e6));
            $this->leaveIfAsked();
            if ($this->orders() !== $orders) {
                return false;
            }
            $this->paceReadAt = -INF;
        }

        return null;
    }

    /** What Laravel checked before the wait began, and has to see again if it changes. */
    private function orders(): array
    {
        return [
            $this->worker?->paused,
            $this->safely(fn () => $this->app->isDownForMaintenance()),
            $this->safely(fn () => $this->app['cache.store']->get('illuminate:queue:restart')),
        ];
    }

    private function secondsToWait(): float
    {
        $path = getenv('QUEEN_SUPERVISOR_PACE_FILE');
        if ($path && $this->now() - $this->paceReadAt >= 0.1) {
            $this->paceReadAt = $this->now();
            $line = (string) @file_get_contents($path, length: 128);
            if (preg_match('/^(\d+(?:\.\d+)?) (\d+) (\d+(?:\.\d+)?)\n/', $line, $fields)) {
                $this->pace = array_map('floatval', array_slice($fields, 1));
            }
        }
        [$gap, $streak, $slow] = $this->pace;

        return $this->tryBeganAt + max($gap, $this->streak >= $streak ? $slow : 0) - $this->now();
    }

    private function leaveIfAsked(): void
    {
        if ($this->worker?->shouldQuit || $this->askedToLeave() || $this->masterIsDead()) {
            // Left to itself, Laravel would first take one more job, or sleep for --sleep.
            $this->safely(fn () => $this->worker->stop());
            $this->safely(fn () => $this->app->terminate());
            exit(0);
        }
    }

    private function askedToLeave(): bool
    {
        return @file_exists(getenv('QUEEN_SUPERVISOR_REPORT_FILE').'.leave');
    }

    /** The master holds a lock for as long as it lives. */
    private function masterIsDead(): bool
    {
        if ($this->now() - $this->masterCheckedAt < 1) {
            return false;
        }
        $this->masterCheckedAt = $this->now();
        $path = getenv('QUEEN_SUPERVISOR_MASTER_FILE');
        $file = $this->masterFile ??= $path ? @fopen($path, 're') : false;

        // Unlocked at once, as the next master may want it.
        return $file && flock($file, LOCK_SH | LOCK_NB) && flock($file, LOCK_UN);
    }

    // A job

    private function begin(Job $job): void
    {
        // A sync job is part of whichever job dispatched it.
        if ($job instanceof SyncJob || $this->job) {
            return;
        }
        [$this->job, $this->gotJob, $this->paused, $this->tryBeganAt] = [$job, true, false, $this->now()];
        // Whatever the payload holds, the report has to say busy.
        $payload = $this->safely(fn () => $job->payload());
        $try = $this->safely(fn () => (int) $job->attempts()) ?? 1;
        $waited = $try === 1 ? $this->safely(fn () => $this->waitOf($payload)) : null;
        $this->inHand = [
            'name' => $this->safely(fn () => $this->text($payload['displayName'] ?? $payload['job'], 128)) ?? 'unknown',
            'id' => $this->safely(fn () => $this->text($payload['uuid'] ?? $job->getJobId(), 128)) ?? '',
            'queue' => (string) $job->getQueue(),
            'try' => $try,
            'since' => round($this->tryBeganAt, 3),
        ];
        if ($waited !== null) {
            $this->inHand['waited'] = $waited;
            $this->totals['waits']++;
            $this->totals['waited'] = round($this->totals['waited'] + $waited, 3);
        }
        $this->safely(fn () => $this->noteLease($job));
        $this->report('busy', isset($payload['timeout']) ? max(0, (int) $payload['timeout']) : null);
        if ($this->askedToLeave()) {
            $this->awaitSignal();
        }
    }

    /** If this worker dies, the master hands the job back. A line for a lease that has ended does no harm. */
    private function noteLease(Job $job): void
    {
        $lease = array_intersect_key($job->getQueenMessage(), array_flip(['transactionId', 'partitionId', 'leaseId']));
        $file = $this->leaseFile ??= $this->open(getenv('QUEEN_SUPERVISOR_REPORT_FILE').'.leases');
        rewind($file);
        fwrite($file, str_pad(json_encode($lease), 1023)."\n");
    }

    /** The master may have read `idle` a moment ago. Its SIGTERM must land here, not in the job's sleep(). */
    private function awaitSignal(): void
    {
        $alarm = pcntl_alarm(0); // this wait is no part of the job's time
        for ($end = $this->now() + 0.3; ! $this->worker?->shouldQuit && $this->now() < $end;) {
            usleep(10_000);
        }
        pcntl_alarm($alarm);
    }

    /** This is not yet the job's end: its code runs on after $job->fail(). */
    private function failedForGood(Job $job, Throwable $error): void
    {
        if ($job === $this->job) {
            $this->fatal ??= $error;
        }
    }

    private function end(Job $job, ?Throwable $error = null): void
    {
        if ($job === $this->job) {
            $error = $this->fatal ?? $error;
            $this->count($error ? $this->describe($error) : ($job->hasFailed() ? 'Failed: the job marked itself failed' : null));
            $this->inHand = null;
            $this->report('idle');
        }
    }

    /** Laravel announces no end if its handling of a failure throws in turn. */
    private function endUnannounced(): void
    {
        if ($this->job) {
            $this->count($this->fatal ? $this->describe($this->fatal) : 'Failed: Laravel could not handle the error');
            $this->inHand = null;
        }
    }

    private function stopping(Events\WorkerStopping $event): void
    {
        if ($this->job && ($event->status === Worker::EXIT_ERROR || ($event->reason->name ?? null) === 'TimedOut')) {
            $this->count('Timeout: the job ran for longer than its timeout'); // it stays in the report, to be named
        }
        $this->endUnannounced();
        $this->report('stopping');
    }

    /** Adds the try in hand to the totals. It has failed if there is an error. */
    private function count(?string $error): void
    {
        [$job, $fatal, $this->job, $this->fatal] = [$this->job, $this->fatal, null, null];
        ['name' => $name, 'id' => $id, 'queue' => $queue, 'try' => $try] = $this->inHand;
        $seconds = $this->now() - $this->tryBeganAt;
        // A job that arrives with no tries left fails for good without running.
        $ran = ! in_array('markJobAsFailedIfAlreadyExceedsMaxAttempts', array_column($fatal?->getTrace() ?? [], 'function'));
        $failed = $ran && $error !== null;
        $succeeded = $error === null && ! $job->isReleased();
        $counts = ['succeeded' => $succeeded, 'failed' => $failed, 'dead' => $fatal !== null];

        $this->finished++;
        $this->worked += $seconds;
        $retried = $try > 1 ? ['retries' => $succeeded || $failed, 'retries_failed' => $failed] : [];
        foreach ($counts + $retried as $total => $adds) {
            $this->totals[$total] += (int) $adds;
        }
        if ($this->queues !== null && (isset($this->queues[$queue]) || count($this->queues) < 64)) {
            $add = fn ($sum, $more) => is_bool($more) ? $sum + (int) $more : round($sum + $more, 6);
            $this->queues[$queue] = array_map($add, $this->queues[$queue] ?? [0, 0, 0, 0], [...array_values($counts), $seconds]);
        }
        if ($succeeded) {
            $this->streak = 0;
        } elseif ($failed) {
            // A retry's failure says no more than the job's first did.
            $this->streak += (int) ($try === 1);
            $count = ($this->failures[$name]['count'] ?? 0) + 1;
            // More names are kept than are reported, so that one which comes back has not lost its count.
            $latest = [$name => compact('name', 'count', 'id', 'queue', 'error')];
            $this->failures = array_slice($latest + $this->failures, 0, 256, preserve_keys: true);
        }
    }

    // The report

    private function describe(Throwable $error): string
    {
        $message = $this->safely(function () use ($error) {
            // Other exceptions often quote the QueryException that they wrap.
            for ($cause = $error, $message = (string) $error->getMessage(); $cause; $cause = $cause->getPrevious()) {
                if ($cause instanceof QueryException && $cause->getBindings()) {
                    $message = str_replace($cause->getMessage(), $this->withoutBindings($cause), $message);
                }
            }

            return $message;
        });

        return $this->text(get_debug_type($error).": $message", 300);
    }

    /** Bound values come from the payload. Laravel puts them in the SQL, and databases quote them in their errors. */
    private function withoutBindings(QueryException $error): string
    {
        $reason = $error->getPrevious()->getMessage();
        $unquoted = substr($reason, 0, strcspn($reason, "'\"\n"));
        // Errors of class 08 are about the connection, and quote only its address.
        $whole = $unquoted === $reason || str_starts_with($reason, 'SQLSTATE[08');

        return ($whole ? $reason : rtrim($unquoted).' ...')." (SQL: {$error->getSql()})";
    }

    private function text(string $bytes, int $characters): string
    {
        return mb_substr(mb_scrub(substr($bytes, 0, 4 * $characters), 'UTF-8'), 0, $characters, 'UTF-8');
    }

    private function report(string $state, ?int $timeout = null): void
    {
        if ($state !== $this->state) {
            [$this->state, $this->since] = [$state, $this->now()];
        }
        $line = rtrim(sprintf('%s %.3F %d %.3F %s', $state, $this->since, $this->finished, $this->worked, $timeout));
        $details = ['v' => 1] + $this->totals + array_filter([
            'streak' => $this->streak,
            'leaves' => $this->worker !== null,
            'polls' => $this->polls,
            'held' => $this->down ? 'maintenance' : ($this->paused ? 'paused' : null),
            'jobs' => $this->inHand ? [$this->inHand] : null,
            'failures' => array_values(array_slice($this->failures, 0, 5)),
            'queues' => $this->queues ? (object) $this->queues : null,
        ]);
        $flags = JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES | JSON_INVALID_UTF8_SUBSTITUTE | JSON_PARTIAL_OUTPUT_ON_ERROR;
        // What does not fit is left out, from the end.
        do {
            $report = "$line\n".json_encode($details, $flags)."\n";
        } while (strlen($report) > self::MAX_REPORT_BYTES && array_pop($details));
        if ($report !== $this->written) {
            $this->safely(fn () => $this->write($report));
        }
    }

    private function write(string $report): void
    {
        $file = $this->reportFile ??= $this->open(getenv('QUEEN_SUPERVISOR_REPORT_FILE'));
        rewind($file);
        $this->written = fwrite($file, $report) === strlen($report) ? $report : '';
    }

    private function open(string $path): mixed
    {
        return tap(fopen($path, 'ce'), fn () => chmod($path, 0600));
    }

    private function now(): float
    {
        return hrtime(true) / 1e9;
    }
}
