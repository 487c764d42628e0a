<?php

namespace App\Supervision;

use Illuminate\Contracts\Events\Dispatcher;
use Illuminate\Queue\Events\WorkerStopping;

/** Keeps a file for as long as this worker's pops fail. */
class PopFailures
{
    private const SUFFIX = '.pop-failures';
    private const REFRESH_SECONDS = 5;

    private int $failures = 0;
    private int $failingSince = 0;
    private int $writtenAt = 0;

    public function subscribe(Dispatcher $events): void
    {
        // At the start too, as an earlier process with this pid may have left one.
        $events->listen([Starting::class, WorkerStopping::class], fn () => $this->remove());
    }

    public function record(string $error): void
    {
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
                'error' => substr($error, 0, 200),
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
