<?php

namespace App\Supervision;

use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Queue\Events\Looping;
use Illuminate\Queue\Events\WorkerStopping;
use LogicException;
use Throwable;

/** Keeps a file for as long as this worker's pops fail, and ends a worker whose pops can never succeed. */
class PopFailures
{
    private const SUFFIX = '.pop-failures';
    private const REFRESH_SECONDS = 5;

    private int $failures = 0;
    private int $failingSince = 0;
    private int $writtenAt = 0;
    private ?LogicException $hopeless = null;

    public function subscribe(Dispatcher $events): void
    {
        // At the start too, as an earlier process with this pid may have left one.
        $events->listen([Starting::class, WorkerStopping::class], fn () => $this->remove());
        $events->listen(Looping::class, fn () => $this->hopeless ? throw $this->hopeless : null);
    }

    public function record(Throwable $error): void
    {
        $this->hopeless ??= $error instanceof LogicException ? $error : null;
        $now = time();
        if ($this->failures++ === 0) {
            $this->failingSince = $now;
        }
        if (($path = PrivateFile::amongExits(self::SUFFIX)) && $now - $this->writtenAt >= self::REFRESH_SECONDS) {
            $this->writtenAt = $now;
            PrivateFile::replace($path, json_encode([
                'pid' => getmypid(),
                'supervisor' => getenv('QUEEN_LARAVEL_SUPERVISOR') ?: null,
                'connection' => getenv('QUEEN_LARAVEL_CONNECTION') ?: null,
                'failing_since' => $this->failingSince,
                'failures' => $this->failures,
                'updated_at' => $now,
                'error' => substr($error->getMessage(), 0, 200),
            ], JSON_INVALID_UTF8_SUBSTITUTE));
        }
    }

    public function recover(): void
    {
        if ($this->failures > 0) {
            $this->remove();
        }
    }

    private function remove(): void
    {
        $this->failures = $this->writtenAt = 0;
        if ($path = PrivateFile::amongExits(self::SUFFIX)) {
            @unlink($path);
        }
    }
}
