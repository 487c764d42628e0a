<?php

namespace App\Console;

use App\Jobs\OrderedErrand;
use Illuminate\Console\Command;
use Illuminate\Contracts\Bus\Dispatcher;

class DispatchCommand extends Command
{
    protected $signature = 'app:dispatch {queue} {data : What the job does, as JSON} {traits : What it is, as JSON} {--count=1}';
    protected $description = 'Dispatch jobs';

    public function handle(Dispatcher $bus): void
    {
        [$data, $traits] = [json_decode($this->argument('data'), true), json_decode($this->argument('traits'), true)];
        $class = match (true) {
            isset($traits['partition']) => OrderedErrand::class,
            default => 'App\\Jobs\\'.($traits['sort'] ?? '').'Errand',
        };
        $jobs = collect()->times($this->option('count'), fn ($number) => (new $class($data + compact('number'), $traits))
            ->onQueue($this->argument('queue'))
            ->delay(isset($traits['delay']) ? now()->addSeconds($traits['delay']) : null));

        isset($traits['transaction']) && app('db')->beginTransaction();
        if (isset($traits['batch'])) {
            $bus->batch($jobs)->onQueue($this->argument('queue'))->dispatch();
        } else {
            $jobs->each(function ($job): void {
                dispatch($job);
            });
        }
        isset($traits['transaction']) && app('db')->{$traits['transaction']}();
    }
}
