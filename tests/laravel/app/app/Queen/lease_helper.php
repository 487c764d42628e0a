<?php

// Renews a worker's leases, and settles what it owed if it dies. LeaseHelper starts it, and writes to its input.

use App\Queen\Broker;

require __DIR__.'/Broker.php';

const KILL_AFTER_SECONDS = 2;
const RETRY_SECONDS = 0.2;

function now(): float
{
    return hrtime(true) / 1e9;
}

/** Whether the worker has gone within that time. */
function outlives(int $worker, float $seconds): bool
{
    for ($end = now() + $seconds; posix_getppid() === $worker && now() < $end;) {
        usleep(5_000);
    }

    return posix_getppid() !== $worker;
}

/** Until the worker says goodbye, which gives true, or its pipe closes. */
function renew(Broker $broker, int $seconds, int $worker): bool
{
    $renewedAt = [];
    while (true) {
        $due = $renewedAt ? max(RETRY_SECONDS, min($renewedAt) + $seconds / 3 - now()) : 60;
        [$readable, $none] = [[STDIN], null];
        if (stream_select($readable, $none, $none, (int) $due, (int) (fmod($due, 1) * 1e6))) {
            $message = json_decode(fgets(STDIN) ?: '{}', true);
            if (! isset($message['leases'])) {
                return isset($message['goodbye']);
            }
            $held = array_fill_keys($message['leases'], now());
            $renewedAt = array_intersect_key($renewedAt, $held) + $held;
            continue;
        }
        foreach (array_filter($renewedAt, fn ($time) => now() - $time >= $seconds / 3) as $lease => $time) {
            try {
                $asked = now();
                $broker->extend($lease, $seconds, $seconds / 6);
                $renewedAt[$lease] = $asked;
            } catch (RuntimeException) {
                if (now() - $time > $seconds * 2 / 3) {
                    posix_kill($worker, SIGTERM);
                    outlives($worker, KILL_AFTER_SECONDS) || posix_kill($worker, SIGKILL);
                    $renewedAt = [];
                    break;
                }
            }
        }
    }
}

posix_setpgid(0, 0);
['address' => $address, 'seconds' => $seconds, 'worker' => $worker, 'journal' => $journal] = json_decode(fgets(STDIN), true);
$broker = new Broker(...$address);
$dismissed = renew($broker, $seconds, $worker);
$operations = json_decode(@file_get_contents($journal) ?: '[]');
@unlink($journal);
if (! $dismissed && $operations && outlives($worker, 1)) {
    $broker->commit(compact('operations'));
}
