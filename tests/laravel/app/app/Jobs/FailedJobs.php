<?php

namespace App\Jobs;

/** As much of the failed_jobs table as `queue:work` and `queue:retry ID` use, with a file for each row. */
class FailedJobs
{
    public function log(string $connection, ?string $queue, string $payload): void
    {
        if ($connection !== 'sync') {
            $id = json_decode($payload)->uuid;
            file_put_contents($this->path($id), json_encode(compact('id', 'connection', 'queue', 'payload')));
        }
    }

    public function find(string $id): ?object
    {
        return is_file($this->path($id)) ? json_decode(file_get_contents($this->path($id))) : null;
    }

    public function forget(string $id): bool
    {
        return unlink($this->path($id));
    }

    private function path(string $id): string
    {
        return storage_path("failed/$id.json");
    }
}
