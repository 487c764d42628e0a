<?php

namespace App\Jobs;

use Illuminate\Contracts\Queue\ShouldBeUnique;

class UniqueErrand extends Errand implements ShouldBeUnique
{
}
