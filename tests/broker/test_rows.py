"""How many rows a depth read asks for."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.broker.depth import Reading
from queen.supervisor.broker.rows import RELIST_SECONDS, TOTALS_ONLY, Rows
from queen.supervisor.broker.watch import MOST_ENTRIES
from queen.supervisor.policy.observations import Depth


def reads(partitions, *, batches=False, heeds_limit=True):
    """What is asked at first, a moment later and much later, and whether the watch gets the answer."""
    rows, found = Rows(), []
    for now in (0, 1, RELIST_SECONDS):
        asked = rows.wanted(now)
        count = None if heeds_limit and asked < partitions else partitions
        found.append((asked, rows.record(asked, Reading(Depth(1, partitions=count), (), batches), now)))
    return found


class RowsTests(SynchronousTestCase):
    def test_many_partitions_are_listed_only_now_and_then(self):
        for partitions in (500, 10_000):
            self.assertEqual(
                reads(partitions), [(MOST_ENTRIES, True), (TOTALS_ONLY, False), (MOST_ENTRIES, True)]
            )

    def test_rows_that_size_the_pool_are_always_asked_for(self):
        for found in (reads(64), reads(500, batches=True)):
            self.assertEqual(found, [(MOST_ENTRIES, True)] * 3)

    def test_every_answer_of_a_broker_that_ignores_the_limit_is_a_listing(self):
        self.assertEqual([listed for _, listed in reads(5000, heeds_limit=False)], [True] * 3)
