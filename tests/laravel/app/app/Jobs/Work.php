<?php

namespace App\Jobs;

use Closure;
use Illuminate\Contracts\Queue\Job;
use Illuminate\Database\QueryException;
use PDOException;
use RuntimeException;
use Throwable;

/** A job that does what its data says, and writes its start and finish in the journal. */
class Work
{
    /** Outlives the job, as a leak would. */
    private static array $ballast = [];

    public function handle(Job $job, array $data, ?Closure $told = null): void
    {
        $record = [
            'id' => $job->uuid(),
            'name' => $job->resolveName(),
            'pid' => getmypid(),
            'release' => app('settings')['release'],
            'queue' => $job->getQueue(),
            'attempt' => $job->attempts(),
            'handler' => $data['handler'] ?? null,
            'number' => $data['number'] ?? null,
            'pushed' => $data['pushed'],
            'started' => microtime(true),
        ];
        $this->journal($record);
        if ($data['nested'] ?? false) {
            rescue(fn () => app('queue')->connection('sync')->push(self::class.'@inner', $data['nested']), report: false);
        }
        if ($data['allocate'] ?? 0) {
            self::$ballast[] = str_repeat('x', $data['allocate'] << 20);
        }
        if ($data['fail'] ?? false) {
            $job->fail();
        }
        if (isset($data['sleep'])) {
            $before = hrtime(true);
            sleep($data['sleep']);
            $record['slept'] = (hrtime(true) - $before) / 1e9;
        }
        $this->spend($data['seconds'] ?? 0);
        while (isset($data['until']) && ! file_exists($data['until'])) {
            usleep(10_000);
        }
        if ($data['watch'] ?? false) {
            $signals = collect();
            pcntl_signal(SIGTERM, fn ($signal) => $signals->push($signal));
            $told = $signals->isNotEmpty(...);
        }
        while ($told && ! $told()) {
            usleep(10_000);
        }
        if ($data['kill'] ?? false) {
            posix_kill(getmypid(), SIGKILL);
        }
        if ($error = $this->error($job, $data)) {
            throw $error;
        }
        if (isset($data['release']) && $job->attempts() === 1) {
            $job->release($data['release']);
        }
        if (! $job->isDeletedOrReleased()) {
            $this->journal($record + ['finished' => microtime(true)]);
            $job->delete();
        }
    }

    public function inner(Job $job, mixed $order): void
    {
        throw_if($order === 'throw', new RuntimeException('The sync job was told to throw.'));
    }

    public function failed(mixed $data): void
    {
        touch(storage_path('failed-hook'));
        throw_if($data['hook_throws'] ?? false, new RuntimeException('The hook was told to throw.'));
    }

    private function error(Job $job, array $data): ?Throwable
    {
        return match (true) {
            isset($data['message']) => new RuntimeException(hex2bin($data['message'])),
            $data['throw'] ?? false => new RuntimeException("Job {$job->uuid()} was told to throw."),
            isset($data['throw_while']) && file_exists($data['throw_while']) => new RuntimeException('The service is down.'),
            file_exists(base_path('broken')) => new RuntimeException('This release is broken.'),
            isset($data['query_error']) => $this->queryError(...$data['query_error']),
            default => null,
        };
    }

    private function queryError(string $reason, string $sql, array $bindings, bool $wrapped = false): Throwable
    {
        $connection = version_compare(app()->version(), '10', '>=') ? ['main'] : [];
        $error = new QueryException(...[...$connection, $sql, $bindings, new PDOException($reason)]);

        return $wrapped ? new RuntimeException("Could not save: {$error->getMessage()}", previous: $error) : $error;
    }

    /** A signal cuts usleep() short, and a drained job must still take its time. */
    private function spend(float $seconds): void
    {
        $deadline = hrtime(true) + $seconds * 1e9;
        while (($left = $deadline - hrtime(true)) > 0) {
            usleep((int) ceil($left / 1e3));
        }
    }

    private function journal(array $record): void
    {
        file_put_contents(app('settings')['journal'], json_encode($record)."\n", FILE_APPEND);
    }
}
