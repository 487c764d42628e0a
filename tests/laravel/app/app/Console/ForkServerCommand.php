<?php

namespace App\Console;

use App\Supervision\ForkServer;
use App\Supervision\Starting;
use Illuminate\Console\Command;
use Symfony\Component\Console\Input\ArgvInput;
use Symfony\Component\Console\Output\OutputInterface;

class ForkServerCommand extends Command
{
    protected $signature = 'queen:fork-server';
    protected $description = 'Fork queue workers for a supervisor';

    public function handle(): int
    {
        $settings = $this->laravel['settings']['fork_server'];
        $version = (string) getenv('QUEEN_FORK_SERVER');
        $versions = array_map(fn ($short) => "queen.fork-server/$short", $settings['versions'] ?? ['v1', 'v2']);
        if (! in_array($version, $versions, true)) {
            return $this->refuse('QUEEN_FORK_SERVER must be one of: '.implode(', ', $versions));
        }
        if (! $replies = $this->openReplies()) {
            return $this->refuse('The fork server needs a pipe on fd 3.');
        }
        if (($settings['boot'] ?? null) === 'fail') {
            return $this->refuse('This application is set to fail the boot of its fork server.');
        }
        if (($settings['boot'] ?? null) === 'hang') {
            stream_get_contents(STDIN); // until the master has gone, so that no test leaves it behind

            return 1;
        }

        $words = (new ForkServer($version, $replies, $settings))->serve();

        return $words === null ? 0 : $this->runWorker($words[0], $words);
    }

    /** As upstream does it: past the kernel, so that Laravel announces no command. */
    private function runWorker(string $command, array $words): int
    {
        event(new Starting($command));
        if (in_array('--quiet', $words, true)) {
            $this->output->setVerbosity(OutputInterface::VERBOSITY_QUIET);
        }

        return $this->getApplication()->find($command)->run(new ArgvInput(['artisan', ...$words]), $this->output);
    }

    /** @return resource|null */
    private function openReplies()
    {
        // Given no fd 3, PHP has opened the script there.
        $stream = @fopen('php://fd/3', 'w');

        return $stream && (fstat($stream)['mode'] & 0170000) !== 0100000 ? $stream : null;
    }

    private function refuse(string $reason): int
    {
        fwrite(STDERR, "$reason\n");

        return 1;
    }
}
