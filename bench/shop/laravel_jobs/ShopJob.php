<?php

namespace App\Shop;

use Closure;
use DomainException;
use Error;
use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Queue\InteractsWithQueue;
use RuntimeException;
use Throwable;

/** What every kind does: it keeps the journal, takes its step, and sleeps for the rest of its runtime. */
abstract class ShopJob implements ShouldQueue
{
    use InteractsWithQueue;
    use Queueable;

    /** PHP serializes a property that is not public with NULs, which upstream's 1.x cannot keep in a dead letter. */
    public function __construct(public array $data)
    {
    }

    /** The journal comes first, so that it sees a release by the others. */
    public function middleware(): array
    {
        return [$this->journaled(...), ...$this->guards()];
    }

    public function handle(): void
    {
        if (in_array($this->data['kind'], app('release')['broken'])) {
            throw new Error('This release has a bug.');
        }
        if ($this->data['bad']) {
            throw new DomainException("This job's data makes no sense.");
        }
        $this->step();
        // A signal cuts a sleep short, as it would not cut real work short.
        for ($end = microtime(true) + $this->data['seconds']; ($left = $end - microtime(true)) > 0;) {
            usleep((int) ($left * 1e6));
        }
    }

    public function failed(): void
    {
        $this->note('dead');
    }

    public function note(string $word): void
    {
        $line = sprintf("%.4f %s %d %s\n", microtime(true), $this->data['id'], getmypid(), $word);
        file_put_contents(app('release')['journal'], $line, FILE_APPEND);
    }

    protected function guards(): array
    {
        return [];
    }

    protected function step(): void
    {
    }

    protected function call(string $service): void
    {
        $socket = stream_socket_client('tcp://'.app('release')['services']);
        fwrite($socket, "POST /$service HTTP/1.0\r\n\r\n");
        // Laravel's timeout can interrupt a select, but not a read.
        do {
            [$readable, $none] = [[$socket], null];
        } while (! @stream_select($readable, $none, $none, null));
        $status = (int) explode(' ', fgets($socket))[1];
        if ($status !== 200) {
            throw new RuntimeException("The service answered $status.");
        }
    }

    private function journaled(self $job, Closure $next): void
    {
        $this->note('began');
        try {
            $next($job);
        } catch (Throwable $error) {
            $this->note('failed');
            throw $error;
        }
        $this->note($this->job->isReleased() ? 'put_back' : 'succeeded');
    }
}
