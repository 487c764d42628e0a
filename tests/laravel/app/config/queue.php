<?php

$defaults = [
    'driver' => 'queen',
    'urls' => [app('settings')['broker_url']],
    'bearer_token' => null,
    'headers' => [],
    'queue' => 'default',
    'consumer_group' => 'laravel',
    'retry_after' => 90,
    'block_for' => 0,
    'lease_renewal' => false,
    'partition_prefix' => 'laravel',
    'partitions' => 64,
];

return [
    'default' => 'queen',
    'connections' => [
        'sync' => ['driver' => 'sync'],
        ...array_map(fn (array $own) => $own + $defaults, app('settings')['connections'] + ['queen' => []]),
    ],
];
