from tests.chaos.run import FAULTS, MASTER_FAULTS, Run
from tests.support.case import Case


class ChaosTests(Case):
    def test_every_promise_is_kept_through_every_fault(self):
        run = Run(seed=1, seconds=20, jobs=2000, lease=10, gap=0.4).play()
        self.assertEqual(run.violations, [], run.figures)
        self.assertEqual(set(run.dealt), {*FAULTS, *MASTER_FAULTS})
        self.assertLessEqual({"bad jobs", "poison jobs"}, set(run.figures["dead letters"]))
