<?php

namespace App\Supervision;

/** This process is about to run a command. Laravel's CommandStarting would miss a forked worker. */
class Starting
{
    public function __construct(public ?string $command)
    {
    }
}
