<?php

namespace App\Shop;

class IssueVoucher extends ShopJob
{
}
