<?php

namespace App\Supervision;

use App\Queen\QueenJob;
use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Contracts\Queue\Job;
use Illuminate\Queue\Events\JobExceptionOccurred;
use Illuminate\Queue\Events\JobFailed;
use Illuminate\Queue\Events\JobProcessed;
use Illuminate\Queue\Events\JobProcessing;

/** How long this worker's jobs take, by queue. */
class Telemetry
{
    private ?Job $job = null;
    private float $startedAt = 0;
    private float $writtenAt = 0;
    private array $queues = [];

    public function subscribe(Dispatcher $events): void
    {
        $events->listen(function (JobProcessing $event): void {
            if ($event->job instanceof QueenJob) {
                [$this->job, $this->startedAt] = [$event->job, hrtime(true) / 1e9];
            }
        });
        $events->listen(JobProcessed::class, fn ($event) => $this->sample($event->job, failed: false));
        $events->listen([JobFailed::class, JobExceptionOccurred::class], fn ($event) => $this->sample($event->job, failed: true));
    }

    private function sample(Job $job, bool $failed): void
    {
        $directory = getenv('QUEEN_SUPERVISOR_TELEMETRY_DIR');
        if (! $directory || $job !== $this->job) {
            return;
        }
        $this->job = null; // a last failure raises two events
        $now = hrtime(true) / 1e9;
        $runtime = $now - $this->startedAt;
        $before = $this->queues[$job->getQueue()] ?? ['samples' => 0, 'runtime_ewma_seconds' => $runtime, 'failures' => 0];
        $samples = $before['samples'] + 1;
        $this->queues[$job->getQueue()] = [
            'samples' => $samples,
            'runtime_ewma_seconds' => 0.8 * $before['runtime_ewma_seconds'] + 0.2 * $runtime,
            'failures' => $before['failures'] + (int) $failed,
        ];
        if ($samples === 1 || $samples % 10 === 0 || $now - $this->writtenAt >= 1) {
            $this->writtenAt = $now;
            $this->write($directory);
        }
    }

    private function write(string $directory): void
    {
        is_dir($directory) || @mkdir($directory, 0700);
        $document = json_encode([
            'pid' => getmypid(),
            'updated_at_epoch' => time(),
            'supervisor' => (string) getenv('QUEEN_LARAVEL_SUPERVISOR'),
            'connection' => (string) getenv('QUEEN_LARAVEL_CONNECTION'),
            'consumer_group' => (string) getenv('QUEEN_LARAVEL_CONSUMER_GROUP'),
            'queues' => (object) $this->queues,
        ]);
        PrivateFile::replace($directory.'/'.getmypid().'.json', $document, '.'.bin2hex(random_bytes(8)).'.tmp');
    }
}
