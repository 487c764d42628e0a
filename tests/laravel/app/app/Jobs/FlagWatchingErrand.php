<?php

namespace App\Jobs;

/** Runs until Laravel's worker has had its signal. */
class FlagWatchingErrand extends Errand
{
    public function handle(Work $work): void
    {
        $work->handle($this->job, $this->data, told: fn () => app('queue.worker')->shouldQuit);
    }
}
