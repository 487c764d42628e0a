"""No sequence of events makes a pass raise, and a pass that did would stop nothing else."""

import contextlib
import random

from attrs import evolve

from queen.supervisor.config.model import Pool
from queen.supervisor.policy.actions import Fault
from queen.supervisor.policy.sizing import sizer
from queen.supervisor.policy.words import Refused
from queen.supervisor.simulation.trace import Job
from queen.supervisor.simulation.tries import SUCCEEDS
from tests.policy.loaded import FAILS, HANGS, KILLS, Loaded, put_back
from tests.policy.rig import PolicyCase, Rig, backlog, configured, waiting
from tests.support.readers import check_status

QUEUES = ("default", "other")


class Unsteady(Loaded):
    """Its broker can be out of the master's reach."""

    blind = False

    def depth_of(self, queue):
        return "connection refused" if self.blind else super().depth_of(queue)


def any_pool(chance):
    keys = {
        "queues": chance.choice((QUEUES, QUEUES[:1])),
        "balance": chance.choice(("auto", "off", "simple")),
        "release": str(chance.randrange(3)),
        "tries": chance.choice((0, 1, 3)),
        "timeout": 5,
        "max_brake_seconds": chance.choice((0, 10, 600)),
        "processes": 4,
        "max_processes": 4,
    }
    return chance.choice((waiting(**keys), waiting(**keys), Pool(name="jobs", **keys)))


class SequenceTests(PolicyCase):
    def test_reloads_outages_pauses_and_deploys_in_any_order_under_load(self):
        for seed in range(25):
            chance, endings = random.Random(seed), {}
            world = Unsteady(any_pool(chance), fate=lambda t, endings=endings: endings.get(t.kind, SUCCEEDS))
            for _ in range(20):
                world.load(Job(chance.random(), chance.choice(QUEUES), 0.3, kind) for kind in "aabbc")
                with contextlib.suppress(Refused):
                    self.disturb(world, endings, chance)
                check_status(world.run(chance.choice((0.1, 1, 4))).status())

    def disturb(self, world, endings, chance):
        match chance.randrange(6):
            case 0:
                world.blind = not world.blind
            case 1:
                endings[chance.choice("abc")] = chance.choice((SUCCEEDS, FAILS, HANGS, KILLS, put_back(1)))
            case 2:
                world.tell(chance.choice(("pause", "resume", "resume")), chance.choice((None, "jobs")))
            case 3:
                world.deploy(str(chance.randrange(3)), known_good=chance.random() < 0.3)
            case _:
                world.tell("reconfigure", configured(any_pool(chance)))

    def test_a_reload_with_another_balance_while_the_depth_is_unknown(self):
        pool = waiting()
        world = Unsteady(pool).burst(3000, 0.2).run(20)
        world.blind = True
        world.run(4).tell("reconfigure", configured(evolve(pool, balance="off")))
        world.run(10).blind = False
        self.assertEqual(world.finish().count("succeeded").total(), 3000)


class Tolerant(Rig):
    def hear(self, action):
        self.notes.append(action) if isinstance(action, Fault) else super().hear(action)


class IsolationTests(PolicyCase):
    def test_a_fault_in_one_pool_is_told_once_and_stops_neither_the_others_nor_replacements(self):
        rig = Tolerant(*(waiting(name, queues=(name,), min_processes=1) for name in "ab")).run(1)
        resize = sizer.resize
        patch = self.patch(
            sizer, "resize", lambda p, *more: 1 / 0 if p.settings.name == "a" else resize(p, *more)
        )
        rig.depths = {"a": backlog(100), "b": backlog(100)}
        rig.run(5).exit(rig.workers("a")[0])
        self.assertEqual(rig.run(3).sizes(), {"a": 1, "b": 10})
        self.assertEqual([note.pool for note in rig.notes if isinstance(note, Fault)], ["a"])
        troubles = [[each["code"] for each in lane["troubles"]] for lane in rig.status()["pool_status"]]
        self.assertEqual(troubles, [["master_fault"], []])
        patch.restore()
        self.assertEqual((rig.run(3).sizes(), rig.policy.faults), ({"a": 10, "b": 10}, {}))
