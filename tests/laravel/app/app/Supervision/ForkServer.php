<?php

namespace App\Supervision;

use InvalidArgumentException;

/** Forks workers from one booted Laravel. Requests come on stdin and replies go to fd 3, as JSON lines. */
class ForkServer
{
    public const V1 = 'queen.fork-server/v1';
    public const V2 = 'queen.fork-server/v2';
    public const COMMANDS = ['queue:work', 'queen:consume'];

    private const REAP_MICROSECONDS = 200_000;
    private const MAX_LINE_BYTES = 1 << 20;

    /** Keyed by pid. */
    private array $workers = [];
    private bool $orphaned = false;

    /**
     * @param resource $replies
     * @param array $faults `forks` = "fail" refuses every request; `fork_delay` holds each back for that many seconds
     */
    public function __construct(private string $version, private $replies, private array $faults)
    {
    }

    /** Returns in each forked worker, with its command and arguments, and in the server when it is done, with null. */
    public function serve(): ?array
    {
        $this->ignoreSignalsWhileMasterLives();
        $this->send(['ready' => $this->version, 'pid' => getmypid()]);
        stream_set_read_buffer(STDIN, 0); // or select() would miss what PHP has read ahead
        $unread = '';
        while (! $this->orphaned && ! feof(STDIN)) {
            [$readable, $none] = [[STDIN], null];
            if (@stream_select($readable, $none, $none, 0, self::REAP_MICROSECONDS)) {
                $lines = explode("\n", $unread.fread(STDIN, 1 << 16));
                $unread = substr(array_pop($lines), 0, self::MAX_LINE_BYTES);
                foreach ($lines as $line) {
                    if (($arguments = $this->answer($line)) !== null) {
                        return $arguments;
                    }
                }
            }
            $this->reap();
        }
        $this->killWorkers();

        return null;
    }

    private function ignoreSignalsWhileMasterLives(): void
    {
        $master = posix_getppid();
        pcntl_async_signals(true);
        pcntl_signal(SIGINT, SIG_IGN);
        pcntl_signal(SIGTERM, fn () => $this->orphaned = posix_getppid() !== $master);
    }

    /** The worker's command and arguments in the child, and null in the server. */
    private function answer(string $line): ?array
    {
        $request = json_decode($line, true)['fork'] ?? null;
        $id = is_int($request['id'] ?? null) ? $request['id'] : null;
        try {
            $this->check($request);
        } catch (InvalidArgumentException $refusal) {
            $this->send(['failed' => $id, 'error' => $refusal->getMessage()]);

            return null;
        }
        usleep((int) (($this->faults['fork_delay'] ?? 0) * 1e6));
        // Blocked, so that the server's handler cannot swallow a SIGTERM meant for the new worker.
        pcntl_sigprocmask(SIG_BLOCK, [SIGTERM]);
        $pid = @pcntl_fork();
        if ($pid === 0) {
            $this->becomeWorker($request['env'] ?? []);
        } elseif ($pid > 0) {
            $this->workers[$pid] = true;
            $this->send(['forked' => $id, 'pid' => $pid]);
        } else {
            $this->send(['failed' => $id, 'error' => pcntl_strerror(pcntl_get_last_error())]);
        }
        pcntl_sigprocmask(SIG_UNBLOCK, [SIGTERM]);

        return $pid === 0 ? [$request['command'] ?? 'queue:work', ...$request['argv']] : null;
    }

    private function check(mixed $request): void
    {
        $all = fn ($values, callable $test) => is_array($values) && array_filter($values, $test) === $values;
        $fault = match (true) {
            ! is_int($request['id'] ?? null) => 'a fork request needs an integer id',
            ! $all($request['argv'] ?? null, 'is_string') => 'argv must be a list of strings',
            ! $all($request['env'] ?? [], fn ($value) => is_string($value ?? '')) => 'env must hold strings and nulls',
            $this->version === self::V1 && array_key_exists('command', $request) => 'a v1 request has no command',
            ! in_array($request['command'] ?? 'queue:work', self::COMMANDS, true) => 'that command cannot be forked',
            ($this->faults['forks'] ?? null) === 'fail' => 'this application is set to fail its forks',
            default => null,
        };
        if ($fault !== null) {
            throw new InvalidArgumentException($fault);
        }
    }

    private function becomeWorker(array $environment): void
    {
        posix_setsid();
        pcntl_signal(SIGINT, SIG_DFL);
        pcntl_signal(SIGTERM, SIG_DFL);
        // This closes PHP's duplicate. It cannot close fd 3 itself, so the server's death gives the master no EOF.
        fclose($this->replies);
        // STDIN stays open, as upstream's does: newer Laravel asks whether it is a terminal.
        mt_srand();
        foreach ($environment as $name => $value) {
            if ($value === null) {
                putenv($name);
                unset($_ENV[$name], $_SERVER[$name]);
            } else {
                putenv("$name=$value");
                $_ENV[$name] = $_SERVER[$name] = $value;
            }
        }
    }

    private function reap(): void
    {
        while (($pid = pcntl_waitpid(-1, $status, WNOHANG)) > 0) {
            unset($this->workers[$pid]);
            $this->send(['exited' => $pid, 'status' => $status]);
        }
    }

    private function killWorkers(): void
    {
        foreach (array_keys($this->workers) as $pid) {
            posix_kill(-$pid, SIGKILL);
            posix_kill($pid, SIGKILL); // it may not lead a group yet
            pcntl_waitpid($pid, $status);
        }
    }

    private function send(array $message): void
    {
        @fwrite($this->replies, json_encode($message, JSON_UNESCAPED_SLASHES)."\n");
    }
}
