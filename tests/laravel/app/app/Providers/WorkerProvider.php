<?php

namespace App\Providers;

use Illuminate\Console\Events\CommandStarting;
use Illuminate\Queue\Console\RestartCommand;
use Illuminate\Queue\Console\WorkCommand;
use Illuminate\Support\ServiceProvider;
use RuntimeException;

/** Laravel's own worker commands, without the stock console provider, which needs a database. */
class WorkerProvider extends ServiceProvider
{
    public function boot(): void
    {
        $this->app->bind(WorkCommand::class, fn ($app) => new WorkCommand($app['queue.worker'], $app['cache.store']));
        $this->commands([WorkCommand::class, RestartCommand::class]);

        $this->app['events']->listen(function (CommandStarting $event): void {
            if ($event->command === 'queue:work' && $this->app['settings']['crash_at_boot']) {
                throw new RuntimeException('This release crashes at boot.');
            }
        });
    }
}
