<?php

namespace App\Shop;

use Illuminate\Queue\Middleware\WithoutOverlapping;

class SyncStock extends ShopJob
{
    protected function guards(): array
    {
        return [new WithoutOverlapping($this->data['product'], releaseAfter: 2)];
    }

    protected function step(): void
    {
        app('db')->table('stock')->where('id', $this->data['product'])->increment('syncs');
    }
}
