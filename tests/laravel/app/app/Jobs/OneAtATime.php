<?php

namespace App\Jobs;

use Closure;

/** An application's own middleware that takes a lock. */
class OneAtATime
{
    public function handle(Errand $job, Closure $next): void
    {
        app('cache.store')->lock('errands', 60)->get(fn () => $next($job) ?? true) || $job->release();
    }
}
