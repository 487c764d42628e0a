<?php

namespace App\Jobs;

use Illuminate\Contracts\Queue\Interruptible;

/** From Laravel 13. It runs until it is interrupted. */
class InterruptibleErrand extends Errand implements Interruptible
{
    public bool $told = false;

    public function interrupted(int $signal): void
    {
        $this->told = true;
    }

    public function handle(Work $work): void
    {
        $work->handle($this->job, $this->data, told: fn () => $this->told);
    }
}
