<?php

namespace App\Shop;

use Illuminate\Cache\RateLimiter;
use Illuminate\Cache\RateLimiting\Limit;
use Illuminate\Support\ServiceProvider;

class ShopProvider extends ServiceProvider
{
    private const PARTNER_CALLS_A_SECOND = 5;

    public function boot(): void
    {
        $release = json_decode(file_get_contents(base_path('release.json')), true, flags: JSON_THROW_ON_ERROR);
        $this->app->instance('release', $release);
        $this->app->make(RateLimiter::class)->for('partner', self::partnerLimit(...));
        $this->commands([WebCommand::class]);
    }

    private static function partnerLimit(): Limit
    {
        if (method_exists(Limit::class, 'perSecond')) {
            return Limit::perSecond(self::PARTNER_CALLS_A_SECOND);
        }

        // Before Laravel 11, a limit is in minutes.
        return tap(Limit::perMinute(self::PARTNER_CALLS_A_SECOND), fn (Limit $limit) => $limit->decayMinutes = 1 / 60);
    }
}
