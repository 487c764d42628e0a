<?php

namespace App\Console;

use App\Export\Document;
use Illuminate\Console\Command;
use InvalidArgumentException;
use Symfony\Component\Console\Output\OutputInterface;

class SupervisorConfigCommand extends Command
{
    protected $signature = 'queen:supervisor-config {--for-engine : Include the credentials} {--pretty : Indent}';
    protected $description = "Print the supervisor's resolved configuration";

    public function handle(): int
    {
        $settings = $this->laravel['settings'];
        $document = new Document($settings['supervisor'], config('queue.connections'), redacted: ! $this->option('for-engine'));
        try {
            $resolved = $document->resolve($settings['pools']);
        } catch (InvalidArgumentException $fault) {
            $this->error($fault->getMessage());

            return 1;
        }
        $flags = JSON_THROW_ON_ERROR | JSON_UNESCAPED_SLASHES | ($this->option('pretty') ? JSON_PRETTY_PRINT : 0);
        $this->output->writeln(json_encode($resolved, $flags), OutputInterface::OUTPUT_RAW);

        return 0;
    }
}
