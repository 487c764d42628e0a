<?php

namespace App\Queen;

use App\Supervision\PopFailures;
use Illuminate\Queue\Connectors\ConnectorInterface;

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
        $broker = new Broker($config['urls'], $config['bearer_token'], $config['headers']);

        return new QueenQueue($broker, $config, $this->popFailures);
    }
}
