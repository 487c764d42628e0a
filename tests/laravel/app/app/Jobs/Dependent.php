<?php

namespace App\Jobs;

use Closure;
use Illuminate\Contracts\Queue\Job;
use RuntimeException;

/** Work that first calls a service, which is down while the file `down` exists. */
class Dependent extends Work
{
    public function handle(Job $job, array $data, ?Closure $told = null): void
    {
        if (($error = @file_get_contents(base_path('down'))) !== false) {
            throw new RuntimeException($error);
        }
        parent::handle($job, $data, $told);
    }
}
