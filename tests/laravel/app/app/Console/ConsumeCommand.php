<?php

namespace App\Console;

use App\Queen\Broker;
use Illuminate\Console\Command;
use RuntimeException;
use Throwable;

/** The worker of a pool of handlers. It fires none of Laravel's queue events, so it never reports. */
class ConsumeCommand extends Command
{
    protected $signature = 'queen:consume {queue} {handler} {--group=} {--auto-ack} {--subscription-mode=} {--lease=90}
        {--timeout=30000 : The long poll, in milliseconds}';
    protected $description = "Hand a queue's messages to a class";

    private bool $stopping = false;

    public function handle(): int
    {
        if (! method_exists($class = $this->argument('handler'), 'handle')) {
            $this->error("There is no handler $class.");

            return 1;
        }
        $handler = $this->laravel->make($class);
        $connection = config('queue.connections.queen');
        $broker = new Broker($connection['urls'], $connection['bearer_token'], $connection['headers']);
        // The poll or the message in hand ends first.
        pcntl_async_signals(true);
        pcntl_signal(SIGTERM, fn () => $this->stopping = true);
        pcntl_signal(SIGINT, fn () => $this->stopping = true);

        while (! $this->stopping) {
            try {
                $this->consumeOne($broker, $handler);
            } catch (RuntimeException $outage) {
                $this->warn($outage->getMessage());
                sleep(1);
            }
        }

        return 0;
    }

    private function consumeOne(Broker $broker, object $handler): void
    {
        $message = $broker->pop($this->argument('queue'), $this->option('timeout') / 1000, [
            'consumerGroup' => $this->option('group'),
            'subscriptionMode' => $this->option('subscription-mode'),
            'leaseSeconds' => $this->option('lease'),
        ])[0] ?? null;
        if ($message === null) {
            return;
        }
        try {
            $handler->handle($message + ['queue' => $this->argument('queue')]);
        } catch (Throwable $error) {
            $this->error($error->getMessage());
            $broker->acknowledge($message, 'failed');

            return;
        }
        if ($this->option('auto-ack')) {
            $broker->acknowledge($message, 'completed');
        }
    }
}
