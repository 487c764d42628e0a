"""Rare states in which the status must still pass its readers' checks."""

from tests.policy.rig import PolicyCase, Rig, backlog, configured, laravel
from tests.support.readers import check_status


class StatusTests(PolicyCase):
    def test_workers_keep_their_own_cost_when_a_reload_turns_renewal_on(self):
        rig = self.rig(laravel(min_processes=2, max_processes=2), process_limit=2)
        rig.obedient = False
        renewing = laravel(min_processes=1, max_processes=1, lease_renewal=True)
        rig.tell("reconfigure", configured(renewing, process_limit=2))
        check_status(rig.status())
        self.assertEqual(rig.status()["process_budget"]["used"], 2)

    def test_the_worker_for_a_queue_that_was_never_read_is_counted_as_a_number(self):
        rig = Rig(laravel(balance="off", min_processes=0))
        rig.depths["default"] = "connection refused"
        check_status(rig.run().status())
        self.assertEqual(rig.size(), 1)

    def test_a_pause_forgets_the_depth_of_a_dropped_queue(self):
        rig = self.rig(laravel(), laravel("dropped"), depths={"default": backlog(5)})
        rig.obedient = False
        rig.tell("reconfigure", configured(laravel()))
        rig.tell("pause", None)
        check_status(rig.status())
        self.assertEqual([lane["depth"] for lane in rig.status()["pool_status"]], [None, None])
