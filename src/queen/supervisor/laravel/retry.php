<?php

// The application's part in `queen-ctl retry`. It reads a dead letter from each line of its input, and
// answers each with a line. Its argument is the application's artisan.

use Illuminate\Container\Container;
use Illuminate\Contracts\Console\Kernel;
use Illuminate\Queue\Console\RetryCommand;

$say = fn (array $verdict) => fwrite(STDOUT, "\nqueen-supervisor ".json_encode($verdict, JSON_INVALID_UTF8_SUBSTITUTE)."\n");
// A query's exception would quote its bindings.
$words = fn (Throwable $error) => get_class($error).': '.explode(' (Connection: ', explode(' (SQL: ', $error->getMessage())[0])[0];

// Gives the id of a job's row, or null. Only one driver is known to find a row by the job's uuid.
$rowFinder = function (Container $app): Closure {
    $failer = $app['queue.failer'];
    if ($app['config']['queue.failed.driver'] === 'database-uuids') {
        return fn (string $uuid) => $failer->find($uuid) ? $uuid : null;
    }
    $ids = [];
    foreach ($failer->all() as $row) {
        $ids[json_decode(data_get($row, 'payload'))->uuid ?? ''] = data_get($row, 'id');
    }

    return fn (string $uuid) => $ids[$uuid] ?? null;
};

$settle = function (Container $app, ?string $row, ?string $payload): array {
    if ($row !== null) {
        if ($status = $app[Kernel::class]->call('queue:retry', ['id' => [$row]])) {
            throw new RuntimeException("queue:retry exited with $status");
        }

        return ['retried' => true];
    }
    if ($payload === null) {
        return [];
    }
    // Laravel asks the job for a new deadline, and can decrypt it for that.
    $command = $app[RetryCommand::class];
    $command->setLaravel($app);

    return ['retryUntil' => json_decode((fn () => $this->refreshRetryUntil($payload))->call($command))->retryUntil];
};

// Only artisan knows how this application boots, and it ends with exit().
register_shutdown_function(function () use ($say, $words, $rowFinder, $settle): void {
    try {
        ini_set('memory_limit', '-1');
        $app = Container::getInstance();
        if (! $app->isBooted()) {
            return;
        }
        $rowOf = $rowFinder($app);
        while ($letter = json_decode((string) fgets(STDIN))) {
            $row = $rowOf($letter->uuid);
            try {
                $say(['id' => $letter->id] + $settle($app, $row, $letter->payload));
            } catch (Throwable $error) {
                $say(['id' => $letter->id, 'refusal' => $words($error)]);
            }
        }
    } catch (Throwable $error) {
        $say(['refusal' => $words($error)]);
    }
});

$artisan = $argv[1];
$_SERVER['argv'] = $argv = [$artisan, '--version'];
require $artisan;
