<?php

namespace App\Shop;

class BuildReport extends ShopJob
{
    protected function step(): void
    {
        app('db')->table('orders')->count();
    }
}
