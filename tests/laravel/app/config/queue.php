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
    'after_commit' => false,
    'prefetch' => 1,
    'ack_batch' => 1,
    'lease_renewal' => false,
    'partition_prefix' => 'laravel',
    'partitions' => 64,
];

return [
    'default' => 'queen',
    'failed' => ['driver' => 'database-uuids', 'database' => 'main', 'table' => 'failed_jobs'],
    'batching' => ['database' => 'main', 'table' => 'job_batches'],
    'connections' => [
        'sync' => ['driver' => 'sync'],
        ...array_map(fn (array $own) => $own + $defaults, app('settings')['connections'] + ['queen' => []]),
    ],
];
