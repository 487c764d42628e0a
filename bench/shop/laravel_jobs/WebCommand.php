<?php

namespace App\Shop;

use Illuminate\Console\Command;
use Illuminate\Contracts\Bus\Dispatcher;
use Illuminate\Support\Str;

class WebCommand extends Command
{
    protected $signature = 'shop:web';
    protected $description = 'Dispatch a job for each line of input, as the web tier would';

    public function handle(Dispatcher $bus): void
    {
        while ($line = fgets(STDIN)) {
            $data = json_decode($line, true, flags: JSON_THROW_ON_ERROR);
            $job = new (__NAMESPACE__.'\\'.Str::studly($data['function']))($data);
            $job->note('pushed');
            $bus->dispatch($job->onQueue($data['queue']));
        }
    }
}
