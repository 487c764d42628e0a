"""The life of a lease under seeded kills, stalls and timeouts, on a fake clock."""

import math
import random
from collections import Counter

from queen.supervisor.worker import settings
from queen.supervisor.worker.broker.wire import Delivery
from queen.supervisor.worker.job import Job
from queen.supervisor.worker.settling.lease import Lease
from queen.supervisor.worker.settling.leases import Leases
from queen.supervisor.worker.settling.record import BLANK, Record
from queen.supervisor.worker.taking.turns import Turns
from tests.support.case import Case

STEP = 0.25


def leases_of(tries=3, concurrency=1, timeout=4, lease=8):
    flags = [
        f"--tries={tries}",
        f"--concurrency={concurrency}",
        f"--timeout={timeout}",
        f"--retry-after={lease}",
    ]
    return Leases(settings.parse(["a:b", "--queue=q", "--group=g", *flags], {}), Turns(None, None))


def lease_on(name, ends_at, number=None, record=BLANK):
    delivery = Delivery(
        Job(name, "q", name, 1, None, None), name, f"{name} {ends_at}", number, name, ends_at, b"", None
    )
    return Lease(delivery, "", record, record.due_at)


class World:
    """A broker, its notes and a pool. While it stalls, pops are granted and their answers come late."""

    def __init__(self, seed):
        draw = self.draw = random.Random(seed)
        self.tries, self.slots, self.counts = (
            draw.choice([1, 2, 3, 5]),
            draw.choice([1, 3, 9]),
            draw.random() < 0.5,
        )
        self.timeout, self.seconds = 4, draw.choice([8, 20])
        natures = draw.choices(["sound", "failing", "hanging", "killing"], [20, 3, 2, 1], k=30)
        self.natures = {f"job-{number}": nature for number, nature in enumerate(natures)}
        self.pending = dict.fromkeys(self.natures, (-math.inf, None))
        self.deliveries, self.runs, self.notes, self.dead = Counter(), Counter(), {}, set()
        self.now = self.stalled_until = 0.0
        self.workers = [Worker(self) for _ in range(draw.randint(1, 3))]

    @property
    def is_up(self):
        return self.now >= self.stalled_until

    def play(self):
        while self.pending and self.now < 3000:
            self.now += STEP
            if self.now < 60 and self.is_up and self.draw.random() < 0.02:
                self.stalled_until = self.now + self.draw.uniform(0, 2 * self.seconds)
            for index, worker in enumerate(self.workers):
                if not worker.step() or (self.now < 60 and self.draw.random() < 0.005):
                    worker.die()
                    self.workers[index] = Worker(self)
            running = Counter(lease.delivery.key for worker in self.workers for lease in worker.ends)
            assert max(running.values(), default=1) == 1, "a job runs beside its copy"

    def pop(self):
        for name, (ends_at, _) in self.pending.items():
            if ends_at <= self.now:
                self.deliveries[name] += 1
                number = self.deliveries[name] if self.counts else None
                lease = lease_on(name, self.now + self.seconds, number, self.notes.get(name, BLANK))
                self.pending[name] = lease.ends_at, lease.delivery.lease_id
                return lease
        return None

    def extend(self, delivery, ends_at):
        """An end in the past gives the job back."""
        until, holder = self.pending.get(delivery.key, (0, None))
        if lasts := until > self.now and holder == delivery.lease_id:
            self.pending[delivery.key] = max(until, ends_at) if ends_at > self.now else ends_at, holder
        return lasts


class Worker:
    def __init__(self, world):
        self.world, self.leases = world, leases_of(world.tries, world.slots, world.timeout, world.seconds)
        self.ends, self.verdicts, self.on_the_way = {}, {}, []

    def step(self):
        """False if a job has killed it."""
        world, leases, now = self.world, self.leases, self.world.now
        for lease in [lease for lease, at in self.ends.items() if at <= now]:
            if (nature := world.natures[lease.delivery.key]) == "killing":
                return False
            del self.ends[lease]
            if nature == "sound" or lease.record.is_on_last_try(world.tries):
                leases.conclude(lease)
                self.verdicts[lease] = nature != "sound"
            else:
                record = world.notes[lease.delivery.key] = lease.record.after_try(
                    True, now + world.draw.choice([0, 3, 30])
                )
                leases.wait(lease, record, record.due_at)
        if world.is_up:
            self.talk()
        for _ in range(world.slots - len(self.ends) - len(self.verdicts) - len(self.on_the_way)):
            if lease := leases.begin_waiting(now, queue_is_empty=False):
                self.start(lease)
            elif not leases.is_blocked and (lease := world.pop()):
                self.on_the_way.append(lease)
        return True

    def talk(self):
        world, leases, now = self.world, self.leases, self.world.now
        while self.on_the_way:
            if lease := leases.receive(self.on_the_way.pop(), now):
                self.start(lease)
        for lease, seconds in leases.renewals(now)[0]:
            lasts = world.extend(lease.delivery, now + seconds)
            leases.renewed(lease, lease.delivery, now + seconds if lasts else None, now)
        for lease in leases.hand_on(now, everything=world.draw.random() < 0.01):
            world.extend(lease.delivery, -math.inf)
            leases.end(lease, lease.delivery)
        while self.verdicts:
            lease, is_dead = self.verdicts.popitem()
            if world.extend(lease.delivery, now + 1):
                del world.pending[lease.delivery.key]
                world.dead |= {lease.delivery.key} if is_dead else set()
            leases.end(lease, lease.delivery)

    def start(self, lease):
        world, name = self.world, lease.delivery.key
        if lease.state == "settling":
            self.verdicts[lease] = True
            return
        assert not any(other.is_alone for other in self.ends) and not (lease.is_alone and self.ends), (
            "not alone"
        )
        assert lease.record.due_at <= world.now, "a try came early"
        world.runs[name] += 1
        hangs = world.natures[name] == "hanging"
        self.ends[lease] = world.now + (world.timeout if hangs else world.draw.uniform(0, world.timeout))

    def die(self):
        for lease in self.ends:
            self.world.notes[lease.delivery.key] = lease.record.after_death(lease.is_alone)
        for lease in [*self.ends, *self.leases.waiting.all()] * self.world.is_up:
            self.world.extend(lease.delivery, -math.inf)


class BadDayTests(Case):
    def test_no_job_runs_beside_its_copy_and_none_dies_before_its_tries_have_run(self):
        for seed in range(150):
            world = World(seed)
            world.play()
            self.assertEqual(world.pending, {}, seed)
            self.assertEqual([name for name in world.dead if world.runs[name] < world.tries], [], seed)
            unsound = {name for name, nature in world.natures.items() if nature != "sound"}
            self.assertLessEqual(unsound, world.dead, seed)

    def test_a_try_on_a_lease_that_is_about_to_end_would_be_caught(self):
        self.patch(Leases, "_will_outlast_a_try", lambda *arguments: True)
        with self.assertRaisesRegex(AssertionError, "beside its copy"):
            for seed in range(150):
                World(seed).play()


class RedeliveryTests(Case):
    def test_a_running_job_takes_over_its_new_lease_and_is_not_begun_twice(self):
        leases, first, second = leases_of(concurrency=2), lease_on("a", 8), lease_on("a", 17)
        old = first.delivery
        self.assertEqual((leases.receive(first, 0), leases.receive(second, 9)), (first, None))
        leases.conclude(first)
        self.assertEqual((leases.end(first, old), leases.end(first, second.delivery)), (False, True))

    def test_a_waiting_job_keeps_its_record(self):
        leases, second = leases_of(), lease_on("a", 17)
        leases.wait(leases.receive(lease_on("a", 8), 0), Record(tries=2), 30)
        self.assertIsNone(leases.receive(second, 9))
        self.assertEqual((leases.waiting.all(), second.record.tries, second.due_at), ([second], 2, 30))


class QuarantineTests(Case):
    def test_slight_suspects_run_a_few_at_a_time_beside_sound_jobs(self):
        leases = leases_of(concurrency=100)
        for number in range(50):
            leases.receive(lease_on(f"suspect-{number}", 8, record=Record(shared_deaths=1)), 0)
        self.assertEqual(len(list(iter(lambda: leases.begin_waiting(0, False), None))), 10)
        self.assertTrue(leases.receive(lease_on("sound", 8), 0))

    def test_strong_suspects_take_about_a_tenth_of_a_busy_workers_time(self):
        leases, seconds_alone = leases_of(concurrency=100, lease=9999), 0
        for number in range(100):
            leases.receive(lease_on(f"suspect-{number}", 9999, record=Record(shared_deaths=2)), 0)
        for now in range(300):
            if lease := leases.begin_waiting(now, queue_is_empty=False):
                seconds_alone += 1
                leases.conclude(lease)
        self.assertEqual(seconds_alone, 30)

    def test_a_worker_is_not_idled_behind_a_long_job_until_the_suspect_has_waited_long(self):
        leases = leases_of(concurrency=4, lease=9999)
        leases.receive(lease_on("long", 9999), 0)
        leases.receive(lease_on("suspect", 9999, record=Record(1, died_alone=True)), 10)
        blocked = [leases.begin_waiting(now, False) or leases.is_blocked for now in (10, 80)]
        self.assertEqual(blocked, [False, True])
