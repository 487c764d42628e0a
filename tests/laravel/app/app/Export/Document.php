<?php

namespace App\Export;

use Illuminate\Support\Arr;

/** The resolved configuration, version 2. Unknown settings pass through, as from a newer package. */
class Document
{
    private const DAY = 86_400;
    private const DEFAULTS = [
        'poll_interval' => 3,
        'http_timeout' => 5,
        'control_ttl' => 3600,
        'process_limit' => 256,
        'telemetry_ttl' => 300,
    ];
    private const BOUNDS = [
        'poll_interval' => [1, Check::YEAR],
        'http_timeout' => [1, Check::YEAR],
        'control_ttl' => [30, self::DAY],
        'heartbeat_timeout' => [1, self::DAY],
        'shutdown_grace' => [1, Check::YEAR],
        'process_limit' => [1, 4096],
        'telemetry_ttl' => [1, Check::YEAR],
    ];
    private const FEATURES = ['prefork', 'lease_service', 'event_driven', 'coordination', 'remote_status', 'read_bearer_token'];

    public function __construct(private array $settings, private array $connections, private bool $redacted)
    {
    }

    public function resolve(array $pools): array
    {
        $this->settings = Check::numbers(Arr::whereNotNull($this->settings) + self::DEFAULTS, self::BOUNDS);
        $pools = $pools ?: ['default' => []];
        foreach ($pools as $name => $pool) {
            $pools[$name] = Pool::resolve($name, $pool, $this->connections, $this->enabled('prefork'));
        }
        $used = Arr::only($this->connections, array_column($pools, 'connection'));
        $polled = array_map($this->polledConnection(...), $used);
        $budget = $this->loopBudget($pools, $used);
        $document = [
            'version' => 2,
            'cwd' => base_path(),
            'php_binary' => PHP_BINARY,
            'artisan' => base_path('artisan'),
            'state_directory' => $this->stateDirectory(),
        ] + Arr::except($this->settings, self::FEATURES) + [
            'heartbeat_timeout' => min(self::DAY, max(15, $budget + 1)),
            'shutdown_grace' => max(array_map(Pool::secondsToLeave(...), $pools)) + 15,
            'queen' => $polled['queen'] ?? reset($polled),
            'connections' => $polled,
            'supervisors' => $pools,
        ];
        $this->check($document, $budget);

        return $document + $this->features($document['heartbeat_timeout'], $budget, $used);
    }

    private function stateDirectory(): string
    {
        $path = $this->settings['state_directory'] ?? (getenv('QUEEN_SUPERVISOR_STATE_DIRECTORY') ?: 'storage/queen-supervisor');

        return str_starts_with($path, '/') ? $path : base_path($path);
    }

    /** The longest that one pass of upstream's control loop may take. */
    private function loopBudget(array $pools, array $used): int
    {
        $call = fn (array $connection) => count($connection['urls']) * $this->settings['http_timeout'];
        $budget = $this->settings['poll_interval'] + 5;
        $scopes = [];
        foreach ($pools as $pool) {
            $connection = $used[$pool['connection']];
            $budget += (int) ceil(count($pool['queues']) / 16) * $call($connection) + 5 * $pool['max_processes'];
            if ($pool['balance'] !== 'simple') {
                $budget += $pool['strategy'] === 'time' ? 60 : 0;
                $scopes[json_encode(Arr::sortRecursive(['urls' => $connection['urls']] + Arr::only($pool, ['consumer_group', 'queues'])))] = true;
            }
        }
        if ($this->enabled('remote_status')) {
            $budget += $call($this->featureConnection('remote_status'));
        }
        if ($this->enabled('coordination')) {
            $budget += (int) ceil(count($scopes) / 4) * $call($this->featureConnection('coordination'));
        }

        return $budget + ($this->enabled('event_driven') ? 1 + array_sum(array_map($call, $used)) : 0);
    }

    private function check(array $document, int $budget): void
    {
        $pools = collect($document['supervisors']);
        $slots = $pools->sum(fn ($pool) => $pool['max_processes'] * ($pool['lease_renewal'] ? 2 : 1));
        Check::that($slots <= $document['process_limit'], "process_limit must cover the pools' $slots slots");
        Check::that($document['shutdown_grace'] > $pools->max(Pool::secondsToLeave(...)), 'shutdown_grace must exceed every timeout, by 10 for handlers');
        Check::that($pools->sum(fn ($pool) => count($pool['queues'])) <= 256, 'the pools may list 256 queues in all');
        Check::that($document['control_ttl'] > $budget, "control_ttl must exceed the loop's budget of $budget s");
        Check::that($document['heartbeat_timeout'] > $budget, "heartbeat_timeout must exceed the loop's budget of $budget s");
        Check::that(! $this->enabled('event_driven') || ! $this->enabled('read_bearer_token'), 'event_driven cannot use read_bearer_token');
    }

    /** The optional keys, each only when it differs from its default. */
    private function features(int $heartbeatTimeout, int $budget, array $used): array
    {
        $stripes = fn ($connection) => ['prefix' => $connection['partition_prefix'], 'count' => $connection['partitions']];

        return Arr::whereNotNull([
            'prefork' => $this->enabled('prefork') ?: null,
            'lease_service' => ($this->settings['lease_service'] ?? true) ? null : false,
            'event_driven' => $this->enabled('event_driven') ? ['stripes' => array_map($stripes, $used)] : null,
            'coordination' => $this->section('coordination', ['ttl' => min($heartbeatTimeout, max(15, $budget + 1))]),
            'remote_status' => $this->section('remote_status', [
                'key' => 'laravel-'.config('app.env'),
                'interval' => $this->settings['poll_interval'],
                'ttl' => min(self::DAY, max(300, 2 * $heartbeatTimeout)),
            ]),
            'client_version' => getenv('QUEEN_SUPERVISOR_ENGINE_METADATA') === '1' ? '0.0.0-test' : null,
        ]);
    }

    /** A feature that writes to the broker. Its setting is true, or the keys to override. */
    private function section(string $feature, array $defaults): ?array
    {
        if (! $this->enabled($feature)) {
            return null;
        }
        $own = is_array($this->settings[$feature]) ? $this->settings[$feature] : [];

        return ['connection' => $this->exported($this->featureConnection($feature))] + $own + ['namespace' => 'queen-supervisor'] + $defaults;
    }

    private function enabled(string $feature): bool
    {
        return ($this->settings[$feature] ?? false) !== false;
    }

    private function featureConnection(string $feature): array
    {
        $name = $this->settings[$feature]['connection'] ?? 'queen';
        Check::that(isset($this->connections[$name]['urls']), "$feature.connection must name a connection with the queen driver");

        return $this->connections[$name];
    }

    private function polledConnection(array $connection): array
    {
        if ($this->enabled('read_bearer_token')) {
            $connection['bearer_token'] = $this->settings['read_bearer_token'];
            $connection['headers'] = Arr::where($connection['headers'], fn ($value, $name) => strtolower($name) !== 'authorization');
        }

        return $this->exported($connection);
    }

    private function exported(array $connection): array
    {
        $urls = array_map(fn ($url) => rtrim($url, '/'), $connection['urls']);
        $secret = fn (?string $value) => $this->redacted && $value !== null ? '[redacted]' : $value;

        return [
            'url' => $urls[0],
            'urls' => $urls,
            'bearer_token' => $secret($connection['bearer_token']),
            'headers' => (object) array_map($secret, $connection['headers']),
        ];
    }
}
