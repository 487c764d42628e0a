<?php

namespace App\Jobs;

use Illuminate\Bus\Batchable;
use Illuminate\Bus\Queueable;
use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Queue\InteractsWithQueue;
use Illuminate\Queue\Middleware\RateLimited;
use Illuminate\Queue\Middleware\ThrottlesExceptions;
use Illuminate\Queue\Middleware\WithoutOverlapping;

/** Work, as the kind of class that applications dispatch. LaravelApp.dispatch describes its traits. */
class Errand implements ShouldQueue
{
    use Batchable;
    use InteractsWithQueue;
    use Queueable;

    public ?int $tries;
    public ?int $timeout;
    public ?int $backoff;
    public ?int $maxExceptions;
    public ?int $retryUntil;

    /** PHP serializes other than public properties with NULs, and broker 1.3.0 cannot store those in a dead letter. */
    public function __construct(public array $data, public array $traits)
    {
        $this->tries = $traits['tries'] ?? null;
        $this->timeout = $traits['timeout'] ?? null;
        $this->backoff = $traits['backoff'] ?? null;
        $this->maxExceptions = $traits['max_exceptions'] ?? null;
        $this->retryUntil = isset($traits['retry_for']) ? time() + $traits['retry_for'] : null;
    }

    public function displayName(): string
    {
        return $this->traits['name'] ?? static::class;
    }

    public function middleware(): array
    {
        $middleware = match ($this->traits['own_middleware'] ?? null) {
            'plain' => [fn ($job, $next) => $next($job)],
            'locking' => [new OneAtATime()],
            null => [],
        };
        if ($limit = $this->traits['rate_limited'] ?? null) {
            app(RateLimiter::class)->for($this->displayName(), fn () => Limit::perMinute($limit));
            $middleware[] = new RateLimited($this->displayName());
        }
        if ($limit = $this->traits['throttled'] ?? null) {
            $middleware[] = (new ThrottlesExceptions($limit))->by($this->displayName());
        }
        if ($lock = $this->traits['without_overlapping'] ?? null) {
            $middleware[] = new WithoutOverlapping($lock['key'], $lock['release_after'] ?? 0, $lock['expire_after'] ?? 0);
        }

        return $middleware;
    }

    public function handle(Work $work): void
    {
        $work->handle($this->job, $this->data);
    }
}
