<?php

namespace App\Queen;

use App\Supervision\PrivateFile;

/** The worker's end of its lease helper, which starts with the first lease. lease_helper.php is the other end. */
class LeaseHelper
{
    private $process = null;
    private $pipe = null;
    private array $leases = [];

    public function __construct(private array $address, private int $seconds)
    {
    }

    /** From now on, these are the leases to renew. */
    public function hold(array $leases): void
    {
        $leases = array_values(array_unique($leases));
        if ($leases !== $this->leases) {
            $this->leases = $leases;
            $this->process ??= $this->start();
            $this->send(compact('leases'));
        }
    }

    /** The transaction that the helper sends if this worker dies. */
    public function owe(array $operations): void
    {
        PrivateFile::replace($this->journal(), json_encode($operations));
    }

    public function dismiss(): void
    {
        $this->leases = [];
        if ($this->process) {
            $this->send(['goodbye' => true]);
        }
    }

    private function start(): mixed
    {
        $nothing = ['file', '/dev/null', 'w'];
        $process = proc_open([PHP_BINARY, __DIR__.'/lease_helper.php'], [['pipe', 'r'], $nothing, $nothing], $pipes);
        $this->pipe = $pipes[0];
        $this->send(['address' => $this->address, 'seconds' => $this->seconds, 'worker' => getmypid(), 'journal' => $this->journal()]);
        pcntl_signal(SIGCHLD, function () use ($process): void {
            if (! proc_get_status($process)['running']) {
                $this->process = null;
                // With nobody to renew its lease, the job could come to run beside its copy.
                $this->leases && posix_kill(getmypid(), SIGKILL);
            }
        });

        return $process;
    }

    private function send(array $message): void
    {
        @fwrite($this->pipe, json_encode($message)."\n");
    }

    private function journal(): string
    {
        return storage_path('framework/owed-'.getmypid());
    }
}
