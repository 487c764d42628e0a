<?php

namespace App\Queen;

/** A job that names its own partition, in which it keeps its order. */
interface QueenPartitionable
{
    public function queenPartition(): string;
}
