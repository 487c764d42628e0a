<?php

namespace App\Shop;

class SendMail extends ShopJob
{
    protected function step(): void
    {
        $this->call('mail');
    }
}
