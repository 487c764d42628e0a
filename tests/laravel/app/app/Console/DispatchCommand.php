<?php

namespace App\Console;

use App\Jobs\Errand;
use Illuminate\Console\Command;
use Illuminate\Contracts\Bus\Dispatcher;

class DispatchCommand extends Command
{
    protected $signature = 'app:dispatch {queue} {data : What the job does, as JSON} {--delay=0}';
    protected $description = 'Dispatch one job';

    public function handle(Dispatcher $bus): void
    {
        $job = (new Errand(json_decode($this->argument('data'), true)))->onQueue($this->argument('queue'));
        $bus->dispatch($this->option('delay') ? $job->delay(now()->addSeconds((int) $this->option('delay'))) : $job);
    }
}
