<?php

namespace App\Shop;

class WriteOrder extends ShopJob
{
    protected function step(): void
    {
        app('db')->table('orders')->insert(['job' => $this->data['id'], 'product' => $this->data['product']]);
    }
}
