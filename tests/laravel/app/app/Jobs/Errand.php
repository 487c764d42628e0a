<?php

namespace App\Jobs;

use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Queue\InteractsWithQueue;

/** Work, as the kind of class that applications dispatch. */
class Errand implements ShouldQueue
{
    use InteractsWithQueue;
    use Queueable;

    public function __construct(private array $data)
    {
    }

    public function handle(Work $work): void
    {
        $work->handle($this->job, $this->data);
    }
}
