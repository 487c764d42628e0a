<?php

namespace App\Queen;

use App\Supervision\PopFailures;
use Illuminate\Queue\Connectors\ConnectorInterface;
use Illuminate\Queue\Events\WorkerStopping;
use InvalidArgumentException;

class QueenConnector implements ConnectorInterface
{
    public function __construct(private PopFailures $popFailures)
    {
    }

    public function connect(array $config): QueenQueue
    {
        // The pool's values. They are read now, as a forked worker did not have them when Laravel booted.
        foreach (['consumer_group', 'retry_after', 'block_for'] as $key) {
            $value = getenv('QUEEN_LARAVEL_'.strtoupper($key));
            $config[$key] = $value === false ? $config[$key] : $value;
        }
        if ($config['prefetch'] > 1 && ! $config['lease_renewal']) {
            throw new InvalidArgumentException('A prefetch above 1 needs lease_renewal.');
        }
        $address = [$config['urls'], $config['bearer_token'], $config['headers']];
        $helper = $config['lease_renewal'] ? new LeaseHelper($address, (int) $config['retry_after']) : null;
        $broker = new Broker(...$address);
        $leased = new Leased($broker, $helper, $config['ack_batch']);
        app('events')->listen(WorkerStopping::class, fn () => $leased->stop());

        return new QueenQueue($broker, $leased, $config, $this->popFailures);
    }
}
