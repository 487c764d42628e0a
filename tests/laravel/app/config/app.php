<?php

return [
    'env' => 'production',
    'timezone' => 'UTC',
    'maintenance' => ['driver' => app('settings')['maintenance_driver'], 'store' => 'file'],
    'providers' => [
        Illuminate\Bus\BusServiceProvider::class,
        Illuminate\Cache\CacheServiceProvider::class,
        Illuminate\Database\DatabaseServiceProvider::class,
        Illuminate\Filesystem\FilesystemServiceProvider::class,
        Illuminate\Queue\QueueServiceProvider::class,
        App\Providers\QueenProvider::class,
        App\Providers\WorkerProvider::class,
        ...(app('settings')['listener'] ? [App\Providers\QueenSupervisorReports::class] : []),
        ...app('settings')['providers'],
    ],
];
