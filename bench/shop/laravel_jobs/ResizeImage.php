<?php

namespace App\Shop;

class ResizeImage extends ShopJob
{
}
