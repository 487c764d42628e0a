"""What the page and the metrics make of a status, which the policy builds on a fake clock."""

from queen.supervisor.cli.status_table import render
from queen.supervisor.history.values import ALL
from queen.supervisor.state.verdicts import assess
from queen.supervisor.web import metrics, views
from queen.supervisor.web.recent import Recent
from queen.supervisor.web.snapshot import Snapshot
from tests.history.statuses import kind, trouble
from tests.policy.rig import EPOCH, PolicyCase, waiting

FAILING = {"code": "jobs_failing", "text": "90% of recent jobs failed"}
REFUSED = {"release": "v2", "reason": "its jobs fail", "old_code_gone": False}


def snapshot(status):
    return Snapshot(status, assess(status, status, EPOCH), EPOCH)


def overview(status, recent=None):
    return views.overview(snapshot(status), recent or Recent())


def verdict(status):
    found = overview(status)["verdict"]
    return found["title"], *found["reasons"]


def rows(status):
    return [(row["queue"], row["level"], row["note"]) for row in overview(status)["queues"]]


def samples(status, name, label="queue"):
    [family] = (each for each in metrics.families(snapshot(status), {}) if each.name == name)
    return {sample.labels[label]: sample.value for sample in family.samples}


class ViewCase(PolicyCase):
    def status(self, balance="simple", **lanes):
        """Of a pool with a worker for each of the queues a, b and c, whose keys `lanes` lays over."""
        pool = waiting(queues=("a", "b", "c"), balance=balance, processes=3, min_processes=1)
        status = self.rig(pool).run(3).status() | {"endpoints": [], "log_lines_dropped": 0}
        for lane in status["pool_status"]:
            lane.update(lanes.get(lane["queue"], {}))
        return status


class JobTests(ViewCase):
    def test_a_failing_queue_comes_first_and_is_never_healthy(self):
        self.assertEqual(verdict(self.status())[0], "Healthy")
        status = self.status(c={"troubles": [FAILING], "brake": {"seconds": 1}})
        self.assertEqual(verdict(status), ("Jobs failing", "jobs/c: 90% of recent jobs failed"))
        self.assertEqual(rows(status)[0], ("c", "bad", "90% of recent jobs failed"))
        self.assertEqual(samples(status, "queen_queue_braked"), {"a": 0, "b": 0, "c": 1})
        self.assertEqual(samples(status, "queen_queue_trouble", "code"), {"jobs_failing": 1})

    def test_the_verdict_leaves_each_queue_s_error_to_its_row(self):
        texts = {name: f"jobs are failing; last error, in {name}: no database" for name in "ab"}
        status = self.status(**{name: {"troubles": [FAILING | {"text": texts[name]}]} for name in texts})
        self.assertEqual(verdict(status), ("Jobs failing", "jobs/a and jobs/b: jobs are failing"))
        self.assertEqual(rows(status)[0], ("a", "bad", texts["a"]))

    def test_queues_that_share_workers_share_their_troubles_but_not_those_of_their_jobs(self):
        lease = {"code": "dead_worker_lease", "text": "waiting for a lease"}
        status = self.status("off", a={"troubles": [FAILING, lease]})
        self.assertEqual([level for _, level, _ in rows(status)], ["bad", "warn", "warn"])
        self.assertEqual(verdict(status)[2], "All 3 queues: waiting for a lease")

    def test_each_kind_in_trouble_is_named_and_none_hides_a_pause_or_a_refusal(self):
        codes = ["jobs_failing", "jobs_hanging", "jobs_put_back"] * 2
        troubles = [{"code": code, "text": f"Kind{n} jobs are unwell"} for n, code in enumerate(codes)]
        status = self.status(a={"troubles": troubles}, c={"pool_paused": True}) | {"refused": REFUSED}
        found = overview(status)["verdict"]
        self.assertEqual(found["title"], "Jobs failing")
        self.assertEqual(
            found["reasons"][:4] + found["more"], [f"jobs/a: {each['text']}" for each in troubles]
        )
        self.assertRegex("\n".join(found["reasons"][4:]), "Release v2 was refused.*\npool jobs is paused")

    def test_dead_letters_that_wait_are_counted_with_what_to_do(self):
        shown = overview(status := self.status(a={"dead_letters": 7}, b={"dead_letters": 0}))
        self.assertEqual(shown["totals"]["dead_letters"], 7)
        self.assertRegex(
            shown["verdict"]["notices"][0], "jobs has 7 dead letters.*queen-ctl retry jobs --all"
        )
        self.assertEqual(samples(status, "queen_queue_dead_letters"), {"a": 7, "b": 0})
        self.assertIsNone(overview(self.status(b={"dead_letters": 0}))["totals"]["dead_letters"])

    def test_each_kind_has_its_metrics(self):
        mail = kind("Mail", failed=6, dead=2, trouble=trouble(0), held={"since": 0})
        status = self.status(a={"kinds": [kind("Order", succeeded=9, runtime_seconds=0.05), mail]})
        for name, values in {
            "queen_kind_succeeded": {"Order": 9, "Mail": 0},
            "queen_kind_dead": {"Order": 0, "Mail": 2},
            "queen_kind_runtime_seconds": {"Order": 0.05},
            "queen_kind_trouble": {"Mail": 1},
            "queen_kind_braked": {"Mail": 1},
        }.items():
            self.assertEqual(samples(status, name, "name"), values)

    def test_a_trouble_is_as_grave_as_the_probes_take_it(self):
        lease = {"troubles": [{"code": "dead_worker_lease", "text": "waiting for a lease"}]}
        self.assertEqual(verdict(self.status(a=lease)), ("Degraded", "jobs/a: waiting for a lease"))
        held_back = {"troubles": [{"code": "pool_held_back", "text": "upgrade to run it"}]}
        self.assertEqual(
            verdict(self.status(a=lease, b=held_back)),
            ("Not ready", "jobs/b: upgrade to run it", "jobs/a: waiting for a lease"),
        )

    def test_failures_are_not_throughput_and_what_is_not_reported_is_unknown(self):
        recent = Recent()
        for second in (0, 2):
            failing = {"jobs": 100 * second, "succeeded": 0, "failed": 100 * second}
            recent.record(status := self.status(a=failing, b={"jobs": second}), second)
        shown = overview(status, recent)
        self.assertEqual(
            [(row["succeeded"], row["failed"]) for row in shown["queues"][:2]], [(0, 100), (None, None)]
        )
        self.assertEqual(
            [shown["totals"][key] for key in ("succeeded", "failed", "without_outcomes")], [0, 100, 2]
        )
        self.assertEqual(samples(status, "queen_jobs_failed"), {"a": 200})
        self.assertEqual(samples(status, "queen_jobs_dead"), {})

    def test_the_jobs_that_fail_most_keep_their_metric(self):
        status = self.status(a={"failures": [{"name": "Often", "count": 9}]})
        self.assertEqual(samples(status, "queen_job_recent_failures", "name"), {"Often": 9})


class StateTests(ViewCase):
    def test_a_held_queue_is_a_state_and_its_wait_no_fault(self):
        status = self.status(b={"held": "maintenance", "depth": 900, "estimated_wait_seconds": 900})
        words = "the application is in maintenance mode, so no job is taken"
        self.assertEqual(verdict(status), ("On hold", f"jobs/b: {words}"))
        self.assertEqual(rows(status)[1], ("b", "off", words))
        self.assertEqual(samples(status, "queen_queue_held"), {"a": 0, "b": 1, "c": 0})

    def test_a_bottleneck_is_a_limit(self):
        bottleneck = {"kind": "cpu", "workers": 2, "text": "both cores are busy"}
        scaling = {"bound": "bottleneck", "limit": "capped by the CPU"}
        status = self.status(a={"bottleneck": bottleneck, "scaling": scaling})
        self.assertIn("a limit caps 1", verdict(status)[1])
        self.assertEqual(views.detail(status, ("jobs", "a"), [])["facts"]["bottleneck"], bottleneck)
        self.assertEqual(samples(status, "queen_queue_bottleneck"), {"a": 1, "b": 0, "c": 0})

    def test_a_refused_release_is_named_with_what_runs(self):
        status = self.status() | {"refused": REFUSED}
        self.assertEqual(
            verdict(status),
            ("Release refused", "Release v2 was refused, and the previous code goes on: its jobs fail"),
        )
        self.assertEqual(samples(status, "queen_supervisor_release_refused", "hostname"), {"host": 1})
        self.assertEqual(verdict(status | {"roll": {"workers": 3, "remaining": 1}})[0], "Replacing workers")
        status["refused"] = REFUSED | {"release": None, "old_code_gone": True}
        self.assertIn("The new code was refused, and the previous code may be gone", verdict(status)[1])

    def test_a_release_on_probation_or_blamed_is_named_on_the_page_and_in_the_status(self):
        probation = {"release": "v2", "previous": "v1", "since": 0, "unseen": ["Report"], "blamed": []}
        for blamed, words in (
            ([], "release v2 is on probation until it has run Report"),
            (
                ["Image"],
                "release v2 is blamed for the failures of Image; queen-ctl rollback goes back to release v1",
            ),
        ):
            status = self.status() | {"probation": probation | {"blamed": blamed}}
            self.assertEqual(overview(status)["verdict"]["notices"], [words])
            self.assertIn(words, render(assess(status, status, EPOCH), EPOCH))
            self.assertEqual(
                samples(status, "queen_supervisor_release_blamed", "hostname"), {"host": bool(blamed)}
            )

    def test_several_releases_and_an_old_provider_are_noticed(self):
        self.assertEqual(overview(self.status() | {"releases": {"v1": 3}})["verdict"]["notices"], [])
        status = self.status(a={"provider": "old"}, b={"provider": "old"}) | {"releases": {"v1": 1, "v2": 2}}
        releases, provider = overview(status)["verdict"]["notices"]
        self.assertEqual(releases, "2 releases are running: v1 (1 worker), v2 (2 workers).")
        self.assertIn("jobs: the workers have an old Laravel provider", provider)
        self.assertEqual(samples(status, "queen_release_workers", "release"), {"v1": 1, "v2": 2})


class WaitTests(ViewCase):
    def test_the_longest_wait_comes_first_with_its_advice(self):
        def waited(seconds):
            return {
                "oldest_wait_seconds": seconds,
                "troubles": [{"code": "long_wait", "text": f"{seconds} s"}],
            }

        status = self.status(b=waited(170), c=waited(840))
        self.assertEqual(verdict(status), ("Long wait", "jobs/c: 840 s", "jobs/b: 170 s"))
        self.assertEqual([row[:2] for row in rows(status)], [("c", "warn"), ("b", "warn"), ("a", "good")])
        self.assertIn('840 s; fixed: balance = "simple"', rows(status)[0][2])

    def test_a_wait_that_is_over_is_none_on_the_page_and_in_the_status(self):
        status = self.status(a={"measured_wait_seconds": 840})
        self.assertEqual((verdict(status)[0], overview(status)["totals"]["wait"]), ("Healthy", 0))
        self.assertNotIn("14 min", render(assess(status, status, EPOCH), EPOCH))

    def test_that_no_job_waits_is_not_known_while_one_wait_is_unknown(self):
        unknown = {"oldest_wait_seconds": None}
        self.assertIsNone(overview(self.status(a=unknown))["totals"]["wait"])
        totals = overview(self.status(a=unknown, b={"oldest_wait_seconds": 840}))["totals"]
        self.assertEqual((totals["wait"], totals["wait_of"]), (840, "jobs/b"))


class BrokerTests(ViewCase):
    def test_workers_that_cannot_reach_an_absent_broker_are_no_second_fault(self):
        rig = self.rig(waiting(min_processes=1))
        rig.depths["default"] = "connection refused"
        status = rig.run(3).status() | {"endpoints": []}
        [lane] = status["pool_status"]
        lane["stalled"] = [{"pid": pid, "seconds": 90} for pid in lane["pids"]]
        words = "jobs/default: depth is unknown (connection refused)"
        self.assertEqual(verdict(status), ("Not ready", words))

    def test_an_event_that_repeats_is_listed_once(self):
        events = [{"pool": "jobs", "queue": queue, "message": "lost"} for queue in "abca"] + [
            {"message": "up"}
        ]
        listed = views.detail(self.status(), ALL, events)["events"]
        self.assertEqual(
            [(e["message"], e["queues"], e["times"]) for e in listed], [("lost", 3, 4), ("up", 1, 1)]
        )
