<?php

namespace App\Providers;

use App\Console\DispatchCommand;
use App\Supervision\ForkServer;
use App\Supervision\Starting;
use Illuminate\Contracts\Foundation\MaintenanceMode;
use Illuminate\Foundation\Console\DownCommand;
use Illuminate\Foundation\Console\UpCommand;
use Illuminate\Foundation\MaintenanceModeManager;
use Illuminate\Queue\Console;
use Illuminate\Support\ServiceProvider;
use RuntimeException;

/** Laravel's own worker commands, without the stock providers, which take longer to boot. */
class WorkerProvider extends ServiceProvider
{
    public function boot(): void
    {
        // Laravel 8 has neither maintenance drivers nor `queue:pause`.
        $this->app->singleton(MaintenanceMode::class, fn ($app) => (new MaintenanceModeManager($app))->driver());
        $this->commands(array_filter([Console\PauseCommand::class, Console\ResumeCommand::class], 'class_exists'));

        $this->app->bind(Console\WorkCommand::class, fn ($app) => new Console\WorkCommand($app['queue.worker'], $app['cache.store']));
        $this->commands([Console\WorkCommand::class, Console\RestartCommand::class, Console\RetryCommand::class]);
        $this->commands([Console\ListFailedCommand::class, Console\ForgetFailedCommand::class, Console\FlushFailedCommand::class]);
        $this->commands([Console\PruneFailedJobsCommand::class, DownCommand::class, UpCommand::class, DispatchCommand::class]);

        $this->app['events']->listen(function (Starting $event): void {
            if (in_array($event->command, ForkServer::COMMANDS) && $this->app['settings']['crash_at_boot']) {
                throw new RuntimeException('This release crashes at boot.');
            }
        });
    }
}
