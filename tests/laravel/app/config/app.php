<?php

return [
    'env' => 'production',
    'timezone' => 'UTC',
    'providers' => [
        Illuminate\Cache\CacheServiceProvider::class,
        Illuminate\Filesystem\FilesystemServiceProvider::class,
        Illuminate\Queue\QueueServiceProvider::class,
        App\Providers\QueenProvider::class,
        App\Providers\WorkerProvider::class,
        ...(app('settings')['listener'] ? [App\Providers\QueenSupervisorReports::class] : []),
    ],
];
