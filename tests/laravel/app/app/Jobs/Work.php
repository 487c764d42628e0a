<?php

namespace App\Jobs;

use Illuminate\Contracts\Queue\Job;
use RuntimeException;

/** The application's one job. It does what its data says, and writes its start and finish in the journal. */
class Work
{
    /** Outlives the job, as a leak would. */
    private static array $ballast = [];

    public function handle(Job $job, array $data): void
    {
        $record = [
            'id' => $job->uuid(),
            'pid' => getmypid(),
            'release' => app('settings')['release'],
            'queue' => $job->getQueue(),
            'attempt' => $job->attempts(),
            'pushed' => $data['pushed'],
            'started' => microtime(true),
        ];
        $this->journal($record);
        if ($data['nested'] ?? false) {
            app('queue')->connection('sync')->push(self::class.'@nothing');
        }
        if ($data['allocate'] ?? 0) {
            self::$ballast[] = str_repeat('x', $data['allocate'] << 20);
        }
        $this->spend($data['seconds'] ?? 0);
        while (isset($data['until']) && ! file_exists($data['until'])) {
            usleep(10_000);
        }
        if ($data['throw'] ?? false) {
            throw new RuntimeException("Job {$job->uuid()} was told to throw.");
        }
        $this->journal($record + ['finished' => microtime(true)]);
        $job->delete();
    }

    public function nothing(): void
    {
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
