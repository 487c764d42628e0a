<?php

namespace App\Jobs;

use App\Queen\QueenPartitionable;

class OrderedErrand extends Errand implements QueenPartitionable
{
    public function queenPartition(): string
    {
        return $this->traits['partition'];
    }
}
