<?php

namespace App\Export;

use Illuminate\Support\Arr;

/** One entry of `supervisors`: defaults filled in, loose forms made strict, rules checked. */
class Pool
{
    private const CONSUME_POLL_SECONDS = 10;

    /** Default, least, most. */
    private const NUMBERS = [
        'processes' => [null, 0, 4096],
        'min_processes' => [1, 0, 4096],
        'max_processes' => [10, 1, 4096],
        'min_processes_per_queue' => [0, 0, 4096],
        'target_jobs_per_process' => [10, 1, PHP_INT_MAX],
        'target_clear_seconds' => [60, 0.000001, Check::YEAR],
        'default_runtime_seconds' => [1, 0.000001, Check::YEAR],
        'balance_cooldown' => [3, 1, Check::YEAR],
        'balance_max_shift' => [1, 1, 4096],
        'scale_down_delay' => [10, 0, Check::YEAR],
        'restart_backoff' => [1, 0, Check::YEAR],
        'restart_backoff_max' => [30, 0, Check::YEAR],
        'stable_after' => [60, 1, Check::YEAR],
        'sleep' => [1, 0, Check::YEAR],
        'timeout' => [60, 1, Check::YEAR],
        'retry_after' => [null, 1, Check::YEAR],
        'tries' => [3, 0, PHP_INT_MAX],
        'memory' => [128, 1, PHP_INT_MAX],
        'backoff' => [0, 0, Check::YEAR],
        'max_jobs' => [0, 0, PHP_INT_MAX],
        'max_time' => [0, 0, Check::YEAR],
        'rest' => [0, 0, Check::YEAR],
    ];

    public static function resolve(string $name, array $pool, array $connections, bool $prefork): array
    {
        $pool += ['connection' => 'queen'];
        $connection = $connections[$pool['connection']] ?? [];
        Check::that(($connection['driver'] ?? null) === 'queen', "$name.connection must name a connection with the queen driver");

        $pool += Arr::only($connection, ['consumer_group', 'retry_after', 'lease_renewal']);
        if (isset($pool['handlers'])) {
            $pool['queues'] = array_keys($pool['handlers']);
            $pool['handlers'] = (object) array_map(fn (string $class) => ltrim($class, '\\'), $pool['handlers']);
        }
        $pool['queues'] = self::queues($pool['queues'] ?? $pool['queue'] ?? $connection['queue']);
        $pool += ['balance' => 'auto', 'strategy' => 'size', 'force' => false, 'quiet' => true];
        $pool['balance'] = $pool['balance'] === false ? 'off' : $pool['balance'];
        $pool += array_filter(array_map(fn ($rule) => $rule[0], self::NUMBERS), 'is_int');
        $pool = Check::numbers($pool, array_map(fn ($rule) => array_slice($rule, 1), self::NUMBERS), "$name.");
        $pool['processes'] = max($pool['min_processes'], min($pool['processes'] ?? PHP_INT_MAX, $pool['max_processes']));
        self::check($name, $pool);

        // Older engines refuse keys that they do not know, so the newer ones go out only when they matter.
        return Arr::except($pool, array_keys(array_filter([
            'queue' => true,
            'min_processes_per_queue' => $pool['min_processes_per_queue'] === 0,
            'fast_scale_up' => empty($pool['fast_scale_up']),
            'prefork' => ! $prefork || ($pool['prefork'] ?? true),
        ])));
    }

    /** The longest that a worker may need to leave: a handler's worker ends its poll, and may get a message from it. */
    public static function secondsToLeave(array $pool): int
    {
        return $pool['timeout'] + (isset($pool['handlers']) ? self::CONSUME_POLL_SECONDS : 0);
    }

    private static function queues(array|string $queues): array
    {
        $names = array_map('trim', is_string($queues) ? explode(',', $queues) : $queues);

        return array_values(array_unique(array_filter($names, 'strlen')));
    }

    private static function check(string $name, array $pool): void
    {
        ['balance' => $balance, 'max_processes' => $most, 'min_processes_per_queue' => $each] = $pool;
        $queues = count($pool['queues']);
        $rules = [
            'queues must not be empty' => $queues > 0,
            'balance must be auto, simple or off' => in_array($balance, ['auto', 'simple', 'off'], true),
            'strategy must be size or time' => in_array($pool['strategy'], ['size', 'time'], true),
            'min_processes must not exceed max_processes' => $pool['min_processes'] <= $most,
            'max_processes must cover every queue' => $balance !== 'auto' || $most >= $queues,
            'processes must cover every queue' => $balance !== 'simple' || $pool['processes'] >= $queues,
            'min_processes_per_queue needs auto and must fit max_processes' => $each === 0 || ($balance === 'auto' && $each * $queues <= $most),
            'balance_max_shift must not exceed max_processes' => $pool['balance_max_shift'] <= $most,
            'retry_after must exceed timeout' => $pool['retry_after'] > $pool['timeout'],
            'restart_backoff must not exceed restart_backoff_max' => $pool['restart_backoff'] <= $pool['restart_backoff_max'],
        ];
        if (isset($pool['handlers'])) {
            $rules += [
                'handlers need the connection queen' => $pool['connection'] === 'queen',
                'handlers need balance auto or simple' => $balance !== 'off',
                'handlers need strategy size' => $pool['strategy'] === 'size',
            ];
        }
        foreach ($rules as $rule => $holds) {
            Check::that($holds, "$name.$rule");
        }
    }
}
