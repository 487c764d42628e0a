<?php

namespace App\Providers;

use App\Console\ConsumeCommand;
use App\Console\ForkServerCommand;
use App\Console\SupervisorConfigCommand;
use App\Queen\FailedJobs;
use App\Queen\QueenConnector;
use App\Supervision\ExitMarkers;
use App\Supervision\PopFailures;
use App\Supervision\Starting;
use App\Supervision\Telemetry;
use Illuminate\Console\Events\CommandStarting;
use Illuminate\Support\ServiceProvider;

/** Stands in for the provider of Queen's Laravel package. */
class QueenProvider extends ServiceProvider
{
    public function boot(): void
    {
        $popFailures = new PopFailures();
        $this->app['queue']->addConnector('queen', fn () => new QueenConnector($popFailures));
        $this->app->extend('queue.failer', fn ($table) => new FailedJobs($table));
        $this->app['events']->subscribe($popFailures);
        $this->app['events']->subscribe(new Telemetry());
        $this->app['events']->subscribe(new ExitMarkers());
        $this->app['events']->listen(function (CommandStarting $event): void {
            event(new Starting($event->command));
        });
        $this->commands([SupervisorConfigCommand::class, ForkServerCommand::class, ConsumeCommand::class]);
    }
}
