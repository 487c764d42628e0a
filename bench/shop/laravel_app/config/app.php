<?php

// The benchmark lays this folder over a copy of tests/laravel/app, and moves that one's app.php aside.
$app = require base_path('app-without-shop.php');
$app['providers'][] = App\Shop\ShopProvider::class;

return $app;
