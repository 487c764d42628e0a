<?php

namespace App\Shop;

use Illuminate\Queue\Middleware\RateLimited;
use Illuminate\Queue\Middleware\ThrottlesExceptions;

class CallPartner extends ShopJob
{
    protected function guards(): array
    {
        return [new RateLimited('partner'), new ThrottlesExceptions()];
    }

    protected function step(): void
    {
        $this->call('partner');
    }
}
