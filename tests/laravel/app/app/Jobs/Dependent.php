<?php

namespace App\Jobs;

use Illuminate\Contracts\Queue\Job;
use RuntimeException;

/** Work that first calls a service, which is down while the file `down` exists, and may admit few calls a second. */
class Dependent extends Work
{
    public function handle(Job $job, array $data): void
    {
        if (($error = @file_get_contents(base_path('down'))) !== false) {
            throw new RuntimeException($error);
        }
        if (isset($data['admitted'])) {
            $calls = fopen(base_path('calls-'.time()), 'a');
            flock($calls, LOCK_EX);
            fwrite($calls, '.');
            $count = fstat($calls)['size'];
            fclose($calls);
            throw_if($count > $data['admitted'], new RuntimeException('Too many requests.'));
        }
        parent::handle($job, $data);
    }
}
