<?php

namespace App\Providers;

use App\Providers\QueenSupervisor\DueTime;
use App\Providers\QueenSupervisor\Problems;
use App\Providers\QueenSupervisor\Shift;
use Closure;
use Illuminate\Queue\Events;
use Illuminate\Queue\Queue;
use Illuminate\Queue\Worker;
use Illuminate\Support\ServiceProvider;

/**
 * Tells Queen supervisor what this worker is doing and how each kind of job ends. Between jobs, it sets aside those
 * that the supervisor holds, and wakes or leaves when asked. Outside the supervisor it only notes in each new job
 * when that job is due.
 *
 * Copy this file to app/Providers, and list this class in bootstrap/providers.php (before Laravel 11, in
 * config/app.php). `queen-ctl laravel-provider` prints the copy that matches your supervisor.
 */
class QueenSupervisorReports extends ServiceProvider
{
    private Problems $problems;
    private ?Worker $worker = null;
    private ?Shift $shift = null;

    public function boot(): void
    {
        $this->problems = new Problems();
        Queue::createPayloadUsing(fn () => $this->problems->guard('note when a job is due', fn () => DueTime::stamp()) ?? []);
        $this->app['events']->listen(Events\JobRetryRequested::class, function ($event): void {
            $this->problems->guard('note when a job is due', fn () => DueTime::stampAgain($event->job));
        });
        $this->callAfterResolving('queue.worker', function ($worker): void {
            $this->problems->guard('see maintenance mode', fn () => $this->attach($worker));
        });

        $on = fn (string $name, Closure $step) => $this->app['events']->listen($name, fn ($event) => $this->supervised($step, $event));
        $on(Events\Looping::class, fn (Shift $shift, $event) => $shift->looping($event->connectionName, explode(',', $event->queue)));
        $on(Events\JobProcessing::class, fn (Shift $shift, $event) => $shift->begin($event->job));
        $on(Events\JobFailed::class, fn (Shift $shift, $event) => $shift->failedForGood($event->job, $event->exception));
        $on(Events\JobProcessed::class, fn (Shift $shift, $event) => $shift->end($event->job));
        $on(Events\JobExceptionOccurred::class, fn (Shift $shift, $event) => $shift->end($event->job, $event->exception));
        $on(Events\WorkerStopping::class, fn (Shift $shift, $event) => $shift->stopping($event));
    }

    /** Laravel fires no event in maintenance mode. It does ask on each loop whether that is on, so listen there. */
    private function attach(Worker $worker): void
    {
        $this->worker = $worker;
        $tell = fn (bool $down) => $this->supervised(fn (Shift $shift) => $shift->maintenanceChecked($down));
        (function () use ($tell) {
            $ask = $this->isDownForMaintenance;
            $this->isDownForMaintenance = fn () => tap((bool) $ask(), $tell);
        })->call($worker);
    }

    private function supervised(Closure $step, ?object $event = null): void
    {
        // Asked each time, not in boot(): a forked worker gets its environment after Laravel has booted.
        if ($path = getenv('QUEEN_SUPERVISOR_REPORT_FILE')) {
            $this->problems->guard('follow the worker', fn () => $step(
                $this->shift ??= new Shift($this->app, $this->worker, $this->problems, $path), $event
            ));
        }
    }
}

namespace App\Providers\QueenSupervisor;

use Closure;
use Illuminate\Bus\Dispatcher;
use Illuminate\Contracts\Foundation\Application;
use Illuminate\Contracts\Queue\Factory;
use Illuminate\Contracts\Queue\Interruptible;
use Illuminate\Contracts\Queue\Job;
use Illuminate\Database\QueryException;
use Illuminate\Queue\Events\WorkerStopping;
use Illuminate\Queue\Jobs\SyncJob;
use Illuminate\Queue\MaxAttemptsExceededException;
use Illuminate\Queue\Middleware\WithoutOverlapping;
use Illuminate\Queue\Queue;
use Illuminate\Queue\Worker;
use Illuminate\Queue\WorkerOptions;
use Illuminate\Support\Arr;
use Illuminate\Support\InteractsWithTime;
use ReflectionClass;
use ReflectionMethod;
use RuntimeException;
use Throwable;
use WeakReference;

/** Follows one supervised worker through Laravel's events. */
final class Shift
{
    private Report $report;
    private Turns $turns;
    private LeaseFile $lease;
    private FailedBefore $failedBefore;
    private Departure $departure;
    private SignalWatch $signals;
    private ?Intake $intake = null;
    private ?Attempt $try = null;
    /** The latest job to fail for good, until Laravel has done with it. */
    private ?Attempt $dead = null;

    private bool $looped = false;
    private bool $awaitsLooping = false;
    private bool $gotJob = false;
    private bool $down = false;
    private bool $forced = false;
    private bool $seesCommands = false;

    public function __construct(private Application $app, private ?Worker $worker, private Problems $problems, private string $path)
    {
        $this->report = new Report($path, $problems);
        $this->report->leaves = $worker !== null;
        $this->turns = new Turns();
        $this->lease = new LeaseFile("$path.leases", $problems);
        $this->failedBefore = new FailedBefore();
        $this->departure = new Departure($app, $worker, $problems, "$path.leave");
        $this->signals = new SignalWatch(fn () => $this->jobWantsTheSignal());
    }

    // Between jobs

    public function maintenanceChecked(bool $down): void
    {
        // Looping usually comes next, but not while the worker is paused or another listener answers it first.
        if (($this->down = $down && ! $this->forced) || $this->awaitsLooping) {
            $this->intake?->beginRound();
            $this->idle($this->down ? 'maintenance' : null);
            $this->gotJob = false;
        }
        $this->awaitsLooping = true;
    }

    public function looping(string $connection, array $queues): void
    {
        // Only a worker with --force gets this far in maintenance mode.
        [$this->forced, $this->down, $this->awaitsLooping] = [$this->forced || $this->down, false, false];
        if (! $this->looped) {
            $this->report->queues = count($queues) > 1 ? [] : null;
            $this->problems->guard('see past job middleware', fn () => $this->watchCommands());
            $this->problems->guard('hold jobs back or wake at once', fn () => $this->intake = new Intake(
                $this->app, $this->worker, $this->problems, $this->report, $this->turns, $this->lease, $this->departure,
                $connection, $queues, $this->path,
            ));
        }
        // Laravel has asked for a job since it last came by, and got none.
        $this->report->polls += (int) ($this->looped && ! $this->gotJob && ($this->intake?->foundNothing() ?? true));
        // The cache is spared while jobs are flowing.
        $paused = ! $this->gotJob && $this->problems->guard('see queue:pause', fn () => $this->allPaused($connection, $queues));
        $this->intake?->beginRound();
        $this->idle($paused ? 'paused' : null);
        [$this->looped, $this->gotJob] = [true, false];
    }

    private function allPaused(string $connection, array $queues): bool
    {
        $manager = $this->app['queue'];

        return method_exists($manager, 'isPaused') && (Worker::$pausable ?? true)
            && collect($queues)->every(fn ($queue) => $manager->isPaused($connection, $queue));
    }

    private function idle(?string $held): void
    {
        // A job's end has written all that there is to say.
        if (! $this->gotJob || $this->try || $this->dead || $held) {
            $this->endUnannounced();
            $this->report->held = $held;
            $this->report->write('idle');
        }
        $this->departure->leaveIfAsked();
    }

    // A job

    public function begin(Job $job): void
    {
        // A sync job is part of whichever job dispatched it.
        if ($job instanceof SyncJob || $this->try) {
            return;
        }
        $this->looped || $this->problems->note('hold jobs back or wake at once', 'the Looping event does not reach it');
        $try = $this->try = $this->intake?->admitted($job) ?? new Attempt($job);
        $try->begin();
        [$this->gotJob, $this->report->held] = [true, null];
        $this->report->begin($try);
        $this->lease->note($try, $this->seesCommands ? 0 : INF);
        $this->problems->guard('tell a job that its worker is leaving', fn () => $this->signals->arm());
        $this->report->write('busy');
        $this->departure->awaitSignal();
    }

    /** The bus's pipes run inside a job's middleware, so one of them sees what that middleware holds and hides. */
    private function watchCommands(): void
    {
        $pipe = function (object $command, Closure $next) {
            $try = $this->try;
            if (! $try || $try->entered) {
                return $next($command);
            }
            $try->entered = true;
            $this->problems->guard("look at a job's middleware", fn () => $this->enter($try, $command));
            try {
                return $next($command);
            } catch (Throwable $error) {
                throw $try->thrown = $error;
            }
        };
        (fn () => $this->pipes = [$pipe, ...$this->pipes])->call($this->app->make(Dispatcher::class));
        $this->seesCommands = true;
    }

    private function enter(Attempt $try, object $command): void
    {
        if ($seconds = Locks::longestLife($command)) {
            $this->lease->note($try, $seconds);
        }
        if ($this->signals->isWantedBy($command)) {
            $this->jobWantsTheSignal();
        }
    }

    /** The master signals a busy worker that does not say `leaves`. */
    private function jobWantsTheSignal(): void
    {
        if ($this->try && $this->report->leaves) {
            $this->report->leaves = false;
            $this->report->write('busy');
        }
    }

    public function failedForGood(Job $job, Throwable $error): void
    {
        if ($job === $this->try?->job) {
            $this->try->fatal ??= $error; // this is not yet its end: a job's code runs on after $job->fail()
        } elseif (! $this->try && ! $job instanceof SyncJob) {
            // The connector has failed it inside pop().
            $try = new Attempt($job);
            [$try->fatal, $this->gotJob] = [$error, true];
            $this->intake?->sawJob();
            $this->settle($try, Outcome::UNRUN, Text::of($error), 'idle');
        }
    }

    public function end(Job $job, ?Throwable $thrown = null): void
    {
        if ($job !== $this->try?->job) {
            return;
        }
        $error = $this->try->fatal ?? $thrown;
        [$outcome, $text] = match (true) {
            $this->try->diedUnrun() => [Outcome::UNRUN, Text::of($error)],
            $error !== null => [Outcome::FAILED, Text::of($error)],
            $job->hasFailed() => [Outcome::FAILED, 'Failed: the job marked itself failed'],
            // ThrottlesExceptions turns an exception into a release.
            $job->isReleased() => [Outcome::PUT_BACK, $this->try->thrown ? Text::of($this->try->thrown) : null],
            default => [Outcome::SUCCEEDED, null],
        };
        $this->settle($this->try, $outcome, $text, 'idle');
    }

    public function stopping(WorkerStopping $event): void
    {
        if ($this->try && ($event->status === Worker::EXIT_ERROR || ($event->reason->name ?? null) === 'TimedOut')) {
            $this->settle($this->try, Outcome::FAILED, 'Timeout: the job ran for longer than its timeout', 'stopping');
        }
        $this->endUnannounced();
        $this->report->write('stopping');
    }

    /** Laravel announces no end if its handling of a failure throws in turn. */
    private function endUnannounced(): void
    {
        if ($try = $this->try) {
            $outcome = $try->diedUnrun() ? Outcome::UNRUN : Outcome::FAILED;
            $this->settle($try, $outcome, $try->fatal ? Text::of($try->fatal) : 'Failed: Laravel could not handle the error', 'idle');
        }
        [$dead, $this->dead] = [$this->dead, null];
        if ($dead && $this->problems->guard('end a failed job', fn () => $dead->endWithoutDeadLetter($this->app))) {
            $this->problems->note('make a dead letter', "this broker cannot store $dead->name, so it is only in Laravel's failed jobs");
        }
    }

    private function settle(Attempt $try, string $outcome, ?string $error, string $state): void
    {
        [$this->try, $this->dead] = [null, $try->fatal ? $try : null];
        $again = $error !== null && ($this->problems->guard('tell first failures from retries', fn () => $this->failedBefore->note($try)) ?? $try->number > 1);
        $missed = $error !== null ? ! $again : $outcome === Outcome::PUT_BACK && $try->number === 1;
        // That it has run out of tries says less than the error that spent them.
        $run = $this->report->count($try, $outcome, $outcome === Outcome::UNRUN && $again ? null : $error, $missed);
        // A job that has timed out stays in both files, to be named and handed back.
        if ($state === 'idle') {
            $this->report->end(leaves: $this->worker !== null);
            $this->lease->clear();
        }
        $this->report->write($state);
        if ($missed) {
            $this->turns->ringAfterMiss($try, $run);
        }
    }
}

/**
 * Stands between Laravel's worker and its connection. A job that is set aside here is one that Laravel never sees, so
 * it spends no try, fires no event, touches no lock or batch, and does not count towards --max-jobs.
 */
final class Intake
{
    /** The longest wait with a job in hand. */
    private const PATIENCE = 10;
    /** How often a wait looks up, to read the turns file and to see whether it should end. */
    private const GLANCE = 0.25;

    private WorkerOptions $options;
    private array $settings;
    private Rest $rest;
    private ?Attempt $admitted = null;

    /** The queues that have still to be asked in this round of Laravel's loop. */
    private array $unasked = [];
    private bool $sawJob = false;
    private float $asking = 0;
    /** By queue: true if this worker may pop although the queue has a limit, and false if it was refused. */
    private array $tickets = [];

    public function __construct(
        private Application $app,
        private Worker $worker,
        private Problems $problems,
        private Report $report,
        private Turns $turns,
        private LeaseFile $lease,
        private Departure $departure,
        string $connection,
        private array $queues,
        string $path,
    ) {
        $this->options = self::optionsOfTheLoop();
        // As the connector finds them: the pool's, then the connection's, then those of config/queen.php.
        $this->settings = ($app['config']["queue.connections.$connection"] ?? []) + ($app['config']['queen'] ?? [])
            + ['retry_after' => 90, 'block_for' => 0, 'lease_renewal' => false, 'partition_prefix' => 'laravel'];
        foreach (['retry_after', 'block_for'] as $key) {
            $pools = getenv('QUEEN_LARAVEL_'.strtoupper($key));
            $this->settings[$key] = (float) ($pools === false ? $this->settings[$key] : $pools);
        }
        $this->rest = new Rest((float) $this->options->sleep, $this->settings['block_for']);
        $this->standIn();
        $report->wakes = (bool) $problems->guard('wake at once', fn () => $this->rest->listen("$path.wake"));
    }

    /** Older versions of Laravel pass them to no listener. */
    private static function optionsOfTheLoop(): WorkerOptions
    {
        $arguments = array_merge(...array_column(debug_backtrace(0), 'args'));

        return current(array_filter($arguments, fn ($each) => $each instanceof WorkerOptions))
            ?: throw new RuntimeException("Laravel's worker has no options");
    }

    private function standIn(): void
    {
        if ((new ReflectionMethod($this->worker, 'getNextJob'))->getParameters()[0]->hasType()) {
            throw new RuntimeException("Laravel's worker accepts no stand-in for its connection");
        }
        $this->worker->setManager(new class($this->worker->getManager(), $this) implements Factory
        {
            /** It stands for the manager, and then for each connection that it gives. */
            public function __construct(private object $real, private Intake $intake)
            {
            }

            public function connection($name = null)
            {
                return new self($this->real->connection($name), $this->intake);
            }

            public function pop($queue = null, ...$more)
            {
                return $this->intake->pop($this->real, (string) $queue, $more);
            }

            public function __call(string $method, array $arguments)
            {
                return $this->real->$method(...$arguments);
            }
        });
    }

    public function beginRound(): void
    {
        [$this->unasked, $this->sawJob, $this->asking] = [array_flip($this->queues), false, 0];
        // If a pop throws or a queue is passed over, Laravel sleeps as it always has.
        $this->options->sleep = $this->rest->seconds;
    }

    public function sawJob(): void
    {
        $this->sawJob = true;
    }

    public function foundNothing(): bool
    {
        return ! $this->sawJob && ! in_array(false, $this->tickets, true);
    }

    /** The try that Laravel is about to begin, if it came by way of pop(). */
    public function admitted(Job $job): ?Attempt
    {
        [$try, $this->admitted] = [$this->admitted, null];
        if ($try?->job !== $job) {
            $this->problems->note('hold jobs back or wake at once', 'Laravel took a job without asking it');

            return null;
        }

        return $try;
    }

    public function pop(object $connection, string $queue, array $more): ?Job
    {
        for ($began = now(); $this->problems->guard('keep to a limit', fn () => $this->awaitsTicket($queue)) == 0;) {
            $asked = now();
            $job = $connection->pop($queue, ...$more);
            $this->asking += now() - $asked;
            if ($job === null) {
                $this->problems->guard('keep to a limit', fn () => $this->returnTicket($queue));
                break;
            }
            if (! $try = $this->problems->guard('read a job', fn () => new Attempt($job, (int) $this->options->maxTries))) {
                return $job;
            }
            $this->problems->guard('count the deliveries of a job', fn () => $try->addLostDeliveries());
            $until = now() + $this->patience($try);
            $delay = $this->problems->guard('hold jobs back', fn () => $this->delayFor($try, $connection, $until));
            if ($delay === null) {
                unset($this->tickets[$queue]);

                return ($this->admitted = $try)->job;
            }
            $this->setAside($try, $connection, $delay);
            // With no delay the same jobs come round again, and they must not starve the queues after this one.
            if ($delay === 0 || now() - $began > self::GLANCE || $this->shouldStop()) {
                $this->problems->guard('keep to a limit', fn () => $this->returnTicket($queue));
                break;
            }
        }
        unset($this->unasked[$queue]);
        $this->problems->guard('rest', fn () => $this->restIfIdle());

        return null;
    }

    // Limits

    /** Seconds until this worker may pop. Pops are spaced as tries are, so that few jobs wait in hand for a turn. */
    private function awaitsTicket(string $queue): float
    {
        if (! $limit = $this->turns->limit($queue)) {
            unset($this->tickets[$queue]);

            return 0;
        }
        $seconds = ($this->tickets[$queue] ?? false) ? 0 : $this->turns->take(['gate' => "{$limit['gate']}.pops"] + $limit);
        $this->tickets[$queue] = $seconds == 0;

        return $seconds;
    }

    private function returnTicket(string $queue): void
    {
        if ($limit = $this->turns->limit($queue)) {
            $this->turns->reopen("{$limit['gate']}.pops");
        }
        unset($this->tickets[$queue]);
    }

    // Holds

    /** Null once the job may run. Otherwise, the delay with which to put it back. */
    private function delayFor(Attempt $try, object $connection, float $until): ?int
    {
        [$wakes, $passed, $movable] = [$this->report->wakes, false, null];
        try {
            while (true) {
                $hold = $passed ? null : $this->holdOn($try);
                $passed = ! $hold || ($wait = $this->turns->take($hold, $this->isLast($try) ? 'last_gap' : 'gap')) == 0;
                if ($passed && ($wait = $this->waitForLimit($try)) == 0) {
                    return null;
                }
                $movable ??= $this->canPutBack($connection) && ! $try->keepsOrder($this->settings['partition_prefix']);
                if ($movable && ! $passed) {
                    if (($timer = $this->turns->takeShared('timers')) == 0) {
                        $most = max(1, min($hold['delay'] ?? 1, $try->secondsLeft() / 2));

                        return random_int(min((int) ceil($most / 2), (int) $most), (int) $most);
                    }
                    if (($wait = min($wait, $timer, $this->turns->takeShared('requeues'))) == 0) {
                        return 0;
                    }
                }
                if (now() >= $until || ($movable && $this->shouldStop())) {
                    return $movable ? 0 : null;
                }
                if ($wait > self::GLANCE / 10) {
                    $this->lease->note($try, running: false);
                    $this->report->wakes = false;
                    $this->report->write('idle');
                }
                usleep((int) ceil(min($wait, self::GLANCE) * 1e6));
            }
        } finally {
            $this->report->wakes = $wakes;
        }
    }

    private function holdOn(Attempt $try): ?array
    {
        $hold = $this->turns->hold($try);

        return $hold && $this->report->names($try) && $try->canWait() ? $hold : null;
    }

    private function waitForLimit(Attempt $try): float
    {
        return ($limit = $this->turns->limit($try->queue)) ? $this->turns->take($limit) : 0;
    }

    private function isLast(Attempt $try): bool
    {
        return $try->isLast(fn () => $this->problems->guard(
            "count a job's exceptions", fn () => (int) $this->app['cache.store']->get("job-exceptions:$try->id")
        ));
    }

    /** The wait runs down the lease, of which the job may then need its whole timeout. */
    private function patience(Attempt $try): float
    {
        $spare = $this->settings['retry_after'] - ($try->timeout ?? $this->options->timeout);

        return $this->settings['lease_renewal'] ? self::PATIENCE : min(self::PATIENCE, max(1, $spare) / 2);
    }

    /** What Laravel checked before it asked for the job, and may have changed since. */
    private function shouldStop(): bool
    {
        return $this->departure->isDue() || $this->worker->paused
            || (! $this->options->force && $this->problems->guard('check for maintenance mode', fn () => $this->app->isDownForMaintenance()));
    }

    private function canPutBack(object $connection): bool
    {
        $can = method_exists($connection, 'releaseReserved') && method_exists($connection, 'getConsumerGroup')
            && (new ReflectionMethod($connection, 'releaseReserved'))->getNumberOfRequiredParameters() === 6;
        $can || $this->problems->note('set held jobs aside', 'this queue connection cannot put a job back, so they wait in their workers');

        return $can;
    }

    /** If the broker will not have it, it is left to its lease. It must not run, as a copy may have been made. */
    private function setAside(Attempt $try, object $connection, int $delay): void
    {
        $this->sawJob = true;
        for ($until = now() + self::PATIENCE; ; $delay = 0) {
            $put = function () use ($try, $connection, $delay): bool {
                $connection->releaseReserved($try->queue, $try->message, $try->job->getRawBody(), $connection->getConsumerGroup(), $delay, $try->number - 1);

                return true;
            };
            // A timer is refused when the application has used up the allowance, and a plain copy needs none.
            if ($delay > 0 ? rescue($put, report: false) : $this->problems->guard('set a held job aside', $put)) {
                break;
            }
            $this->report->write('idle');
            if (now() >= $until || ($delay === 0 && $this->departure->isDue())) {
                return;
            }
            usleep($delay > 0 ? 0 : (int) (self::GLANCE * 1e6));
        }
        $this->lease->clear();
        $this->report->setAside($try);
        $this->report->write('idle');
    }

    // With nothing to do

    /** Takes the place of Laravel's sleep, which nothing but a signal can end. */
    private function restIfIdle(): void
    {
        if ($this->unasked && ! $this->sawJob) {
            return;
        }
        $until = now() + ($this->sawJob ? 0 : $this->rest->secondsAfter($this->asking));
        $refused = array_keys($this->tickets, false, true);
        while (($seconds = $until - now()) > 0 && ! $this->worker->shouldQuit) {
            $seconds = min([$seconds, ...array_map(fn ($queue) => min(self::GLANCE, $this->awaitsTicket((string) $queue)), $refused)]);
            if ($seconds == 0 || $this->rest->isWokenWithin($seconds)) {
                break;
            }
        }
        $this->sawJob = $this->sawJob || $refused;
        $this->options->sleep = 0;
    }
}

/** An idle worker's sleep. The master ends it with a byte when it learns of a job. */
final class Rest
{
    private $pipe = null;

    public function __construct(public float $seconds, private float $blockFor)
    {
    }

    /** False if this worker waits at the broker, which wakes it just as well. */
    public function listen(string $path): bool
    {
        if ($this->blockFor > 0) {
            return false;
        }
        file_exists($path) || posix_mkfifo($path, 0600) || throw new RuntimeException(posix_strerror(posix_get_last_error()));
        // For writing too, or the pipe would be at its end whenever the master does not have it open.
        $this->pipe = fopen($path, 'r+ne');

        return true;
    }

    /** A poll that has blocked was rest enough. One that returned early must not be repeated at once. */
    public function secondsAfter(float $asking): float
    {
        return $this->blockFor > 0 && $asking >= $this->blockFor / 2 ? 0 : $this->seconds;
    }

    /** By the master, or by a signal. */
    public function isWokenWithin(float $seconds): bool
    {
        [$whole, $micro] = [(int) $seconds, (int) (fmod($seconds, 1) * 1e6)];
        if (! $this->pipe) {
            return time_nanosleep($whole, $micro * 1000) !== true;
        }
        [$readable, $none] = [[$this->pipe], null];
        $ready = @stream_select($readable, $none, $none, $whole, $micro);
        $ready && fread($this->pipe, 8192);

        return $ready !== 0;
    }
}

final class Outcome
{
    public const SUCCEEDED = 'succeeded';
    public const FAILED = 'failed';
    public const PUT_BACK = 'put_back';
    /** It died without running. */
    public const UNRUN = 'unrun';
}

/** One delivery of a job. Nothing in a payload, whatever its shape, may keep it from being reported. */
final class Attempt
{
    /** A job this close to its retryUntil would die of any wait. */
    private const LAST_CHANCE_SECONDS = 2;

    public string $name;
    public string $id;
    public string $queue;
    public int $number;
    public ?int $timeout;
    /** As the broker sent it. Empty on any other kind of connection. */
    public array $message;

    public float $began;
    public ?float $waited = null;
    /** Whether it has got past its middleware, and what it threw there. */
    public bool $entered = false;
    public ?Throwable $thrown = null;
    /** Why it has failed for good, if it has. */
    public ?Throwable $fatal = null;

    private array $payload;

    public function __construct(public Job $job, private int $defaultTries = 1)
    {
        $this->payload = rescue(fn () => (array) $job->payload(), [], report: false);
        $this->message = method_exists($job, 'getQueenMessage') ? $job->getQueenMessage() : [];
        $this->name = $this->text('displayName') ?? $this->text('job') ?? 'unknown';
        $this->id = $this->text('uuid') ?? $this->message['transactionId'] ?? '';
        $this->queue = (string) $job->getQueue();
        $this->number = rescue(fn () => (int) $job->attempts(), 1, report: false);
        $this->timeout = $this->whole('timeout');
        $this->began = now();
    }

    public function begin(): void
    {
        $this->began = now();
        $this->waited = $this->number === 1 ? DueTime::secondsSince($this->payload) : null;
    }

    /** The name of the file in which the master counts this job's deaths, if the broker counts no deliveries. */
    public function tally(): ?string
    {
        $message = $this->message;

        return $message && ! isset($message['deliveryAttempt'])
            ? md5(($message['consumerGroup'] ?? '')."\n{$message['partitionId']}\n{$message['transactionId']}")
            : null;
    }

    /** Gives the connector the count that such a broker left out, so that Laravel ends a job that kills its workers. */
    public function addLostDeliveries(): void
    {
        $tally = $this->tally();
        $path = getenv('QUEEN_SUPERVISOR_TALLIES_DIR')."/$tally";
        if (! $tally || ! getenv('QUEEN_SUPERVISOR_TALLIES_DIR') || ! file_exists($path)) {
            return;
        }
        clearstatcache();
        $lost = filesize($path);
        (fn () => $this->message = ['deliveryAttempt' => 1 + $lost] + $this->message)->call($this->job);
        if ($this->job->attempts() !== $this->number + $lost) {
            throw new RuntimeException('the connector counts attempts in an unknown way');
        }
        $this->number += $lost;
    }

    /**
     * A broker that counts no deliveries also refuses a dead letter with a NUL in it, which is how PHP serializes any
     * property that is not public. The job would come back for ever and stop its partition, so its row has to do.
     */
    public function endWithoutDeadLetter(Application $app): bool
    {
        $hasNul = fn () => collect(Arr::flatten($this->payload))->contains(fn ($value) => is_string($value) && str_contains($value, "\0"));
        if (! $this->tally() || ! $hasNul() || ! $app['queue.failer']->find($this->id)) {
            return false;
        }
        (function (Throwable $error): void {
            $this->failed = false;
            $this->delete();
            $this->failed = true;
            rescue(fn () => $this->failed($error)); // the refusal kept Laravel from calling the job's own hook
        })->call($this->job, $this->fatal);

        return true;
    }

    /** Whether a later try could still run. Laravel fails one with no tries left at once, and that needs no turn. */
    public function canWait(): bool
    {
        return $this->number <= $this->tries() && $this->secondsLeft() > self::LAST_CHANCE_SECONDS;
    }

    /** Whether a failure would be its end. $exceptions gives how many it has thrown, or null if that is unknown. */
    public function isLast(Closure $exceptions): bool
    {
        $most = $this->whole('maxExceptions');

        return $this->number >= $this->tries() || ($most !== null && ($exceptions() ?? $most) + 1 >= $most);
    }

    public function diedUnrun(): bool
    {
        return $this->fatal instanceof MaxAttemptsExceededException && ($this->number > $this->tries() || $this->secondsLeft() < 0);
    }

    public function isEndless(): bool
    {
        return $this->tries() === INF && $this->whole('maxExceptions') === null;
    }

    public function secondsLeft(): float
    {
        return ($this->whole('retryUntil') ?: INF) - microtime(true);
    }

    /** Laravel keeps a partition's order until a job's first release, and a stripe has no order to keep. */
    public function keepsOrder(string $prefix): bool
    {
        return $this->number === 1 && ! preg_match('/^'.preg_quote($prefix, '/').'-\d{4,}$/', $this->message['partition'] ?? '');
    }

    /** Laravel counts no tries for a job that has a retryUntil. */
    private function tries(): float
    {
        return $this->whole('retryUntil') ? INF : (($this->whole('maxTries') ?? $this->defaultTries) ?: INF);
    }

    private function text(string $key): ?string
    {
        return is_string($this->payload[$key] ?? null) ? Text::cut($this->payload[$key], 128) : null;
    }

    private function whole(string $key): ?int
    {
        return is_numeric($this->payload[$key] ?? null) ? max(0, (int) $this->payload[$key]) : null;
    }
}

/** The file through which the master sees this worker. docs/reports.md gives its format. */
final class Report
{
    private const MOST_BYTES = 16384;
    private const MOST_QUEUES = 64;

    public bool $leaves = false;
    public bool $wakes = false;
    public int $polls = 0;
    public ?string $held = null;
    /** Null while the worker serves one queue. */
    public ?array $queues = null;

    private string $state = 'starting';
    private float $since = 0;
    private int $finished = 0;
    private float $worked = 0;
    private array $totals = ['succeeded' => 0, 'failed' => 0, 'put_back' => 0, 'dead' => 0, 'waits' => 0, 'waited' => 0];
    private ?Attempt $inHand = null;
    private Kinds $kinds;
    private $file = null;
    private string $written = '';

    public function __construct(private string $path, private Problems $problems)
    {
        $this->kinds = new Kinds();
    }

    public function begin(Attempt $try): void
    {
        $this->inHand = $try;
        if ($try->waited !== null) {
            $this->totals = added($this->totals, ['waits' => 1, 'waited' => $try->waited]);
        }
    }

    /** Returns the length of its kind's run of misses. */
    public function count(Attempt $try, string $outcome, ?string $error, bool $missed): int
    {
        $seconds = now() - $try->began;
        $counts = ['dead' => (int) ($try->fatal !== null)] + ($outcome === Outcome::UNRUN ? [] : [$outcome => 1]);
        $this->finished++;
        $this->worked += $seconds;
        $this->totals = added($this->totals, $counts);
        if ($this->queues !== null && (isset($this->queues[$try->queue]) || count($this->queues) < self::MOST_QUEUES)) {
            $row = [$counts['succeeded'] ?? 0, $counts['failed'] ?? 0, $counts['dead'], $seconds];
            $this->queues[$try->queue] = added($this->queues[$try->queue] ?? [], $row);
        }
        $worked = $outcome === Outcome::SUCCEEDED || $outcome === Outcome::FAILED ? ['seconds' => $seconds] : [];

        return $this->kinds->add($try, $counts + $worked, $error, $missed);
    }

    public function end(bool $leaves): void
    {
        [$this->inHand, $this->leaves] = [null, $leaves];
    }

    public function setAside(Attempt $try): void
    {
        $this->kinds->add($try, ['set_aside' => 1]);
    }

    public function names(Attempt $try): bool
    {
        return $this->kinds->nameOf($try) === $try->name;
    }

    public function write(string $state): void
    {
        if ($state !== $this->state) {
            [$this->state, $this->since] = [$state, now()];
        }
        $timeout = $state === 'busy' ? $this->inHand->timeout : null;
        $report = rtrim(sprintf('%s %.3F %d %.3F %s', $state, $this->since, $this->finished, $this->worked, $timeout))."\n";
        $report .= substr($this->details(), 0, -1).',"kinds":[';
        $report .= $this->kinds->latest(self::MOST_BYTES - strlen($report) - 3)."]}\n";
        if ($report !== $this->written) {
            $this->problems->guard('write its report', function () use ($report): void {
                $this->written = '';
                overwrite($this->file ??= openPrivate($this->path), $report);
                $this->written = $report;
            });
        }
    }

    private function details(): string
    {
        $try = $this->inHand;
        $details = ['v' => 1] + $this->totals + array_filter([
            'leaves' => $this->leaves,
            'wakes' => $this->wakes,
            'polls' => $this->polls,
            'held' => $this->held,
            'jobs' => $try ? [
                ['name' => $try->name, 'id' => $try->id, 'queue' => $try->queue, 'try' => $try->number, 'since' => round($try->began, 3)]
                    + ($try->waited === null ? [] : ['waited' => $try->waited]),
            ] : null,
            'problems' => $this->problems->latest(),
        ]);
        $whole = $this->queues ? json($details + ['queues' => (object) $this->queues]) : null;

        // The kinds need room more than the queues do.
        return $whole && strlen($whole) < self::MOST_BYTES / 2 ? $whole : json($details);
    }
}

/** The totals for each name on each queue. */
final class Kinds
{
    private const MOST_NAMES = 256;
    private const MOST_LISTED = 24;
    private const LONGEST_RUN = 32;

    private array $kinds = [];
    /** Each kind's run of misses, of which its entry holds only the end. */
    private array $runs = [];
    /** Entries as JSON, latest first. Only the one that changes is encoded again. */
    private array $listed = [];

    public function nameOf(Attempt $try): string
    {
        return isset($this->kinds["$try->queue\n$try->name"]) || count($this->kinds) < self::MOST_NAMES ? $try->name : 'other';
    }

    /** Returns the length of the kind's run of misses. */
    public function add(Attempt $try, array $counts, ?string $error = null, bool $missed = false): int
    {
        $name = $this->nameOf($try);
        $key = "$try->queue\n$name";
        $counts += $try->waited === null ? [] : ['waits' => 1, 'waited' => $try->waited];
        $kind = added($this->kinds[$key] ?? ['queue' => $try->queue], $counts);
        if (isset($counts[Outcome::SUCCEEDED])) {
            $kind = ['succeeded_at' => round($try->began, 3), 'run' => []] + added($kind, ['redeemed' => (int) ($try->number > 1)]);
            $this->runs[$key] = 0;
        } elseif ($missed) {
            $run = array_slice([...$kind['run'] ?? [], round($try->began, 3)], -self::LONGEST_RUN);
            $kind = ['run' => $run] + added($kind, ['missed' => 1]);
            $this->runs[$key] = ($this->runs[$key] ?? 0) + 1;
        }
        $kind = ['endless' => $try->isEndless()] + ($error === null ? [] : ['error' => $error, 'id' => $try->id]) + $kind;
        $this->kinds[$key] = $kind;
        $entry = json(['name' => $name, 'queue' => $try->queue] + array_filter($kind));
        $this->listed = array_slice([$key => $entry] + $this->listed, 0, self::MOST_LISTED);

        return $this->runs[$key] ?? 0;
    }

    /** As many as fit. */
    public function latest(int $bytes): string
    {
        for ($listed = $this->listed; $listed && strlen($text = implode(',', $listed)) > $bytes;) {
            array_pop($listed);
        }

        return $listed ? $text : '';
    }
}

/** The master's turns file, the gates that it names, and the bell. Workers decide nothing: they ring, and obey. */
final class Turns
{
    private const FRESH_SECONDS = 0.02;
    private const ANSWER_SECONDS = 0.5;

    private array $orders = [];
    private string $line = '';
    private float $readAt = -INF;
    /** By gate, for when its file is of no use. */
    private array $ownTurns = [];

    public function hold(Attempt $try): ?array
    {
        return $this->orders()['held'][$try->queue][$try->name] ?? null;
    }

    public function limit(string $queue): ?array
    {
        return $this->orders()['limits'][$queue] ?? null;
    }

    public function takeShared(string $name): float
    {
        return $this->take($this->orders()[$name] ?? []);
    }

    /** 0 if the turn is taken. Otherwise, the seconds after which to try again. */
    public function take(array $rule, string $gap = 'gap'): float
    {
        if (! isset($rule['gate'], $rule[$gap])) {
            return INF;
        }
        ['gate' => $gate, $gap => $seconds] = $rule;
        $file = rescue(fn () => $this->locked($gate), report: false);
        if ($file === false && $seconds > 0) {
            return 0.001;
        }
        // A time in the future is from before the host was started.
        $shared = $file ? (float) fread($file, 32) : 0;
        $last = max($shared > 0 && $shared <= now() ? $shared : -INF, $this->ownTurns[$gate] ?? -INF);
        if (($wait = $last + $seconds - now()) > 0) {
            return $wait;
        }
        $now = now();
        unset($this->ownTurns[$gate]);
        if (! $file || ! rescue(fn () => overwrite($file, sprintf('%-32.6F', $now)), report: false)) {
            $this->ownTurns[$gate] = $now;
        }

        return 0;
    }

    /** Gives back a turn that was not used. */
    public function reopen(string $gate): void
    {
        unset($this->ownTurns[$gate]);
        rescue(fn () => ($file = $this->locked($gate)) && overwrite($file, str_pad('0', 32)), report: false);
    }

    /** Waits until the master has heard, so that a hold is in place before this job or another is tried. */
    public function ringAfterMiss(Attempt $try, int $run): void
    {
        $orders = $this->orders();
        if (! isset($orders['bell']) || $this->hold($try) || $run < ($orders['ring_after'][$try->queue][$try->name] ?? 1)) {
            return;
        }
        $reported = now();
        $bell = @fopen(getenv('QUEEN_SUPERVISOR_BELL_FILE') ?: '/', 'r+ne');
        if ($bell && @fwrite($bell, "{$orders['bell']}\n")) {
            offTheClock(self::ANSWER_SECONDS, 0.002, fn () => ($this->orders(0)['heard_at'] ?? 0) > $reported);
        }
    }

    private function orders(float $fresh = self::FRESH_SECONDS): array
    {
        if (now() - $this->readAt >= $fresh && ($path = getenv('QUEEN_SUPERVISOR_TURNS_FILE'))) {
            $this->readAt = now();
            $line = (string) strstr((string) @file_get_contents($path), "\n", before_needle: true);
            if ($line !== $this->line && is_array($orders = json_decode($line, true))) {
                [$this->line, $this->orders] = [$line, $orders];
            }
        }

        return $this->orders;
    }

    /** False if another worker keeps it locked. The lock ends with the last reference to the file. */
    private function locked(string $gate): mixed
    {
        $file = openPrivate($gate);
        for ($tries = 0; ! flock($file, LOCK_EX | LOCK_NB); usleep(100)) {
            if (++$tries > 10) {
                return false;
            }
        }

        return $file;
    }
}

/**
 * Which jobs have failed, for all the workers of a host. The attempt count cannot say, as a release raises it too.
 * It is a hash table in a sparse file, so it needs no pruning, and a collision only makes a failure count again.
 */
final class FailedBefore
{
    private const SLOTS = 1 << 18;
    private const SLOT_BYTES = 8;

    /** Notes this failure, and says whether there was one before it. Null if the master has given no place for that. */
    public function note(Attempt $try): ?bool
    {
        if (! $directory = getenv('QUEEN_SUPERVISOR_TALLIES_DIR')) {
            return null;
        }
        @mkdir($directory, 0700);
        $file = openPrivate("$directory/failed");
        [$mark, $slot] = [substr(md5($try->id, true), 0, self::SLOT_BYTES), crc32($try->id) % self::SLOTS * self::SLOT_BYTES];
        fseek($file, $slot);
        $before = $try->number > 1 && fread($file, self::SLOT_BYTES) === $mark;
        // A job that is retried by hand begins afresh.
        overwrite($file, $try->fatal ? str_repeat("\0", self::SLOT_BYTES) : $mark, $slot);

        return $before;
    }
}

/** Names the job in hand, which the master hands back to the broker if this worker dies. */
final class LeaseFile
{
    private const LINE_BYTES = 1023;
    private const NEVER = 1e9;

    private $file = null;
    private bool $noted = false;

    public function __construct(private string $path, private Problems $problems)
    {
    }

    /** $locked is how long a lock may outlive the worker. A job that came back sooner would spend its tries on it. */
    public function note(Attempt $try, float $locked = 0, bool $running = true): void
    {
        if ($lease = array_intersect_key($try->message, array_flip(['transactionId', 'partitionId', 'leaseId']))) {
            $this->write(json($lease + array_filter(['tally' => $running ? $try->tally() : null, 'after' => min($locked, self::NEVER)])));
        }
    }

    public function clear(): void
    {
        $this->noted && $this->write('');
    }

    private function write(string $line): void
    {
        $this->noted = $line !== '';
        $this->problems->guard('have its job handed back', fn () => overwrite(
            $this->file ??= openPrivate($this->path), str_pad($line, self::LINE_BYTES)."\n"
        ));
    }
}

final class Locks
{
    /** How long the locks of this job, and of the middleware that has called us, could outlive the worker, in seconds. */
    public static function longestLife(object $command): float
    {
        $seconds = 0;
        $callers = array_column(debug_backtrace(DEBUG_BACKTRACE_PROVIDE_OBJECT | DEBUG_BACKTRACE_IGNORE_ARGS), 'object');
        foreach ([$command, ...$callers] as $holder) {
            if ($holder instanceof Job) {
                break;
            }
            if ($holder instanceof WithoutOverlapping) {
                $seconds = max($seconds, $holder->expiresAfter ?: INF);
            } elseif (Source::mentions($holder, '/(->|::)(lock|funnel)\(/')) {
                return INF;
            }
        }

        return $seconds;
    }
}

/** What can be learnt about the application's classes only by reading them. */
final class Source
{
    private static array $answers = [];

    public static function mentions(object $object, string $pattern): bool
    {
        return self::$answers[$pattern][$object::class] ??= collect([$object::class, ...class_parents($object), ...class_uses_recursive($object)])
            ->reject(fn ($class) => str_starts_with($class, 'Illuminate\\') || str_starts_with($class, __NAMESPACE__))
            ->map(fn ($class) => (new ReflectionClass($class))->getFileName())
            ->contains(fn ($path) => $path && preg_match($pattern, (string) @file_get_contents($path)));
    }
}

/** Leaves between jobs, when the master asks or has died. */
final class Departure
{
    /** How long after its look at the report the master's signal may arrive. */
    private const CROSSING_SECONDS = 0.3;

    private $masterFile = null;
    private float $masterCheckedAt = -INF;
    private bool $orphaned = false;

    public function __construct(private Application $app, private ?Worker $worker, private Problems $problems, private string $leaveFile)
    {
    }

    public function isDue(): bool
    {
        return $this->worker?->shouldQuit || @file_exists($this->leaveFile) || $this->masterIsDead();
    }

    public function leaveIfAsked(): void
    {
        if ($this->isDue()) {
            // Left to itself, Laravel would first take one more job, or sleep for --sleep.
            $this->problems->guard('stop the worker', fn () => $this->worker->stop());
            $this->problems->guard('stop the application', fn () => $this->app->terminate());
            exit(0);
        }
    }

    /** The master may have read `idle` a moment ago. Its SIGTERM must land here, not in the job's sleep(). */
    public function awaitSignal(): void
    {
        if (@file_exists($this->leaveFile)) {
            offTheClock(self::CROSSING_SECONDS, 0.01, fn () => $this->worker?->shouldQuit);
        }
    }

    /** The master holds a lock for as long as it lives. */
    private function masterIsDead(): bool
    {
        if (! $this->orphaned && now() - $this->masterCheckedAt >= 1) {
            $this->masterCheckedAt = now();
            $path = getenv('QUEEN_SUPERVISOR_MASTER_FILE');
            $file = $this->masterFile ??= $path ? @fopen($path, 're') : false;
            // Unlocked at once, as the next master may want it.
            $this->orphaned = $file && flock($file, LOCK_SH | LOCK_NB) && flock($file, LOCK_UN);
        }

        return $this->orphaned;
    }
}

/** Learns that a job watches for SIGTERM. Other jobs are spared it, because any signal cuts PHP's sleep() short. */
final class SignalWatch
{
    private ?WeakReference $handler = null;

    public function __construct(private Closure $onWatch)
    {
    }

    /** Wraps the present handler in an object to which only PHP refers. PHP destroys it when a job sets its own. */
    public function arm(): void
    {
        $present = pcntl_signal_get_handler(SIGTERM);
        if ($present === $this->handler?->get() || ! is_callable($present)) {
            return;
        }
        $pid = getmypid();
        pcntl_signal(SIGTERM, $wrapper = new class($present, fn () => getmypid() === $pid && ($this->onWatch)())
        {
            public function __construct(private $handler, private Closure $onReplaced)
            {
            }

            public function __invoke(...$signal): void
            {
                ($this->handler)(...$signal);
            }

            public function __destruct()
            {
                ($this->onReplaced)();
            }
        });
        $this->handler = WeakReference::create($wrapper);
    }

    /** A job that keeps the old handler, or reads the worker's flag, destroys nothing. Only its source can tell. */
    public function isWantedBy(object $command): bool
    {
        return $command instanceof Interruptible || Source::mentions($command, '/pcntl_signal_get_handler\(|->shouldQuit\b/');
    }
}

/** When a job became due. Laravel's own createdAt is in whole seconds, and older versions have none. */
final class DueTime
{
    use InteractsWithTime;

    private const KEY = 'queenDueAt';

    public static function stamp(): array
    {
        // A payload hook is not told of the delay, so it is taken from the call of later() that led here.
        $delay = 0;
        foreach (debug_backtrace(DEBUG_BACKTRACE_PROVIDE_OBJECT, 16) as $call) {
            if ($call['function'] === 'later' && ($call['object'] ?? null) instanceof Queue) {
                $delay = max(0, (new self())->secondsUntil($call['args'][0]));
            }
        }

        return [self::KEY => round(microtime(true) + $delay, 3)];
    }

    /** `queue:retry` pushes the old payload, and the time spent among the failed jobs is no wait. */
    public static function stampAgain(object $failed): void
    {
        $key = '"'.self::KEY.'":';
        $failed->payload = preg_replace("/{$key}[\d.]+/", sprintf('%s%.3F', $key, microtime(true)), $failed->payload)
            ?? $failed->payload;
    }

    public static function secondsSince(array $payload): ?float
    {
        $number = fn (string $key) => is_numeric($payload[$key] ?? null) ? max(0, (float) $payload[$key]) : 0;
        // Laravel's own times also cover a delay that the stamp has missed.
        $due = max($number(self::KEY), $number('createdAt') ? $number('createdAt') + $number('delay') : 0);

        return $due ? round(max(0, microtime(true) - $due), 3) : null;
    }
}

/** A fault in this file must never cost a job, nor go unmentioned. */
final class Problems
{
    private const MOST = 3;
    /** So long that the master is sure to see a fault that passes. */
    private const SHOWN_SECONDS = 60;

    /** By purpose: its first reason, and when it last failed. A purpose leaves once it is met again. */
    private array $problems = [];

    /** The step's result, or null if it throws. */
    public function guard(string $purpose, Closure $step): mixed
    {
        try {
            $result = $step();
            if (isset($this->problems[$purpose]) && now() - $this->problems[$purpose][1] > self::SHOWN_SECONDS) {
                unset($this->problems[$purpose]);
            }

            return $result;
        } catch (Throwable $error) {
            $this->note($purpose, Text::of($error));

            return null;
        }
    }

    public function note(string $purpose, string $reason): void
    {
        $this->problems[$purpose] = [$this->problems[$purpose][0] ?? Text::cut("the Laravel provider could not $purpose: $reason", 300), now()];
    }

    public function latest(): array
    {
        return array_column(array_slice($this->problems, -self::MOST), 0);
    }
}

/** Errors as the report may show them. */
final class Text
{
    public static function of(Throwable $error): string
    {
        $message = rescue(function () use ($error) {
            // Other exceptions often quote the QueryException that they wrap.
            for ($cause = $error, $message = (string) $error->getMessage(); $cause; $cause = $cause->getPrevious()) {
                if ($cause instanceof QueryException && $cause->getBindings()) {
                    $message = str_replace($cause->getMessage(), self::withoutBindings($cause), $message);
                }
            }

            return $message;
        }, report: false);

        return self::cut(get_debug_type($error).": $message", 300);
    }

    public static function cut(string $bytes, int $characters): string
    {
        return mb_substr(mb_scrub(substr($bytes, 0, 4 * $characters), 'UTF-8'), 0, $characters, 'UTF-8');
    }

    /** Bound values come from the payload. Laravel puts them in the SQL, and databases quote them in their errors. */
    private static function withoutBindings(QueryException $error): string
    {
        $reason = $error->getPrevious()->getMessage();
        $unquoted = substr($reason, 0, strcspn($reason, "'\"\n"));
        // Errors of class 08 are about the connection, and quote only its address.
        $whole = $unquoted === $reason || str_starts_with($reason, 'SQLSTATE[08');

        return ($whole ? $reason : rtrim($unquoted).' ...')." (SQL: {$error->getSql()})";
    }
}

function now(): float
{
    return hrtime(true) / 1e9;
}

function added(array $totals, array $more): array
{
    foreach ($more as $key => $amount) {
        $sum = ($totals[$key] ?? 0) + $amount;
        $totals[$key] = is_int($sum) ? $sum : round($sum, 6);
    }

    return $totals;
}

function json(array $value): string
{
    return json_encode($value, JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES | JSON_INVALID_UTF8_SUBSTITUTE | JSON_PARTIAL_OUTPUT_ON_ERROR);
}

function openPrivate(string $path): mixed
{
    $mask = umask(0077);
    try {
        return fopen($path, 'c+e');
    } finally {
        umask($mask);
    }
}

function overwrite(mixed $file, string $text, int $offset = 0): bool
{
    return (fseek($file, $offset) === 0 && fwrite($file, $text) === strlen($text)) || throw new RuntimeException('the write fell short');
}

/** Waits for a condition with Laravel's timeout stopped, as this is no part of the job's time. */
function offTheClock(float $seconds, float $step, Closure $done): void
{
    $alarm = pcntl_alarm(0);
    for ($end = now() + $seconds; ! $done() && now() < $end;) {
        usleep((int) ($step * 1e6));
    }
    pcntl_alarm($alarm);
}
