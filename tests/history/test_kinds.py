"""What is said and kept of one kind of job among others."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history.causes import SINGLE
from queen.supervisor.history.message import take_message
from queen.supervisor.history.tallies import Tallies
from queen.supervisor.history.values import Event, Work
from tests.history.statuses import Watch, assessed, kind, status, trouble

TROUBLES = "jobs_failing", "jobs_hanging", "jobs_put_back"


def shop(t, *outages, name="Mail", code="failing", **top):
    """Each second one job of each kind. In an outage, those of `name` fail twice and die."""
    dead = sum(min(t, last) - first + 1 for first, last in outages if t >= first)
    mail = kind(name, succeeded=t + 1 - dead, failed=2 * dead, dead=dead, error="refused" if dead else None)
    for first, last in outages:
        if first + 2 <= t <= last:
            mail["trouble"] = trouble(first, code, failed=2 * (t - first + 1), dead=t - first + 1)
    return assessed(default={"kinds": [kind("Order", succeeded=t), mail]}) | top


class TroubleTests(SynchronousTestCase):
    def test_a_message_names_the_kind_its_error_its_cost_and_the_command(self):
        watch = Watch().follow(lambda t: shop(t, (100, 189)), 300)
        self.assertEqual([at for at, _ in watch.news], [102, 209])
        self.assertEqual(watch.story(), [("jobs_failing", 100, None), ("jobs_failing", 100, 189)])
        begun, ended = watch.texts()
        self.assertIn("Mail: 3 jobs failed for good, 6 tries failed; last error: refused", begun)
        self.assertIn("Mail: 90 jobs failed for good, 180 tries failed", ended)
        self.assertIn("queen-ctl retry app --job Mail --since 1970-01-01T00:01:30Z", ended)
        self.assertNotIn("Order", begun + ended)

    def test_three_short_outages_have_their_true_lengths_and_are_over_at_once(self):
        outages = (100, 116), (130, 146), (160, 176)
        watch = Watch().follow(lambda t: shop(t, *outages), 178)
        self.assertEqual([event[2:4] for event in watch.stored(*TROUBLES)], list(outages))
        self.assertEqual([event.costs[0].dead for event in watch.stored(*TROUBLES)], [17] * 3)
        watch.follow(lambda t: shop(t, *outages), 300, start=178)
        self.assertEqual(watch.story(), [("jobs_failing", 100, None), ("jobs_failing", 100, 176)])
        self.assertRegex(watch.texts()[1], "(?s)3 times.*51 jobs failed for good")
        self.assertEqual([event.unsettled for event in watch.stored(*TROUBLES)], [False] * 3)

    def test_failures_that_are_reported_with_the_mend_are_in_its_cost(self):
        watch = Watch().follow(lambda t: shop(t, (10, 27)), 100, step=5)
        self.assertEqual([event.costs[0].dead for event in watch.stored(*TROUBLES)], [18])

    def test_each_kind_has_its_own_incident_and_one_kind_on_many_queues_has_one(self):
        def status_at(t):
            mail = kind("Mail", trouble=trouble(0, failed=3))
            sync = kind(
                "Sync", succeeded=int(t >= 20), trouble=trouble(5, "put_back") if 5 <= t < 20 else None
            )
            return assessed(a={"kinds": [mail, sync]}, b={"kinds": [mail]})

        watch = Watch().follow(status_at, 60)
        found = [(event.job, event.code, event.ended, len(event.costs)) for event in watch.stored()]
        self.assertEqual(found, [("Mail", "jobs_failing", None, 2), ("Sync", "jobs_put_back", 19, 1)])

    def test_a_trouble_that_changes_its_form_has_not_ended(self):
        watch = Watch().follow(lambda t: shop(t, (10, 999), code="hanging" if t < 50 else "failing"), 200)
        self.assertEqual(watch.story(*TROUBLES), [("jobs_hanging", 10, None)])

    def test_nothing_ends_until_that_kind_succeeds_even_under_a_new_master(self):
        def afresh(t):
            mail = [kind("Mail", succeeded=1)] * (t >= 900)
            return assessed(default={"kinds": [kind("Order", succeeded=t), *mail]})

        first = Watch().follow(lambda t: shop(t, (10, 999)), 50)
        successor = Watch()
        successor.incidents.recall([event for event in first.stored(*TROUBLES) if event.unsettled], 50, 50)
        for watch in (first, successor):
            watch.news.clear()
            self.assertEqual(watch.follow(afresh, 900, start=50).news, [])
            self.assertEqual(watch.follow(afresh, 999, start=900).story(), [("jobs_failing", 10, 899)])
            self.assertIn("40 jobs failed for good", watch.texts()[0])

    def test_a_kind_that_never_runs_again_is_not_called_mended(self):
        for later in (assessed(default={}), assessed(another={})):
            watch = Watch().follow(lambda t: shop(t, (10, 999)), 50)
            watch.follow(lambda t, later=later: later, 90_000, start=50, step=100)
            self.assertEqual(watch.story(*TROUBLES), [("jobs_failing", 10, None)])
            self.assertEqual(watch.incidents.ongoing(), [])

    def test_the_failures_of_a_refused_release_are_no_outage_unless_they_go_on(self):
        def story(refused_at, last_failure):
            def status_at(t):
                return shop(min(t, last_failure), (10, 999), roll={"unproven": 9 <= t < refused_at})

            watch = Watch().follow(status_at, refused_at)
            watch.incidents.refused(9, refused_at, refused_at)
            return watch.follow(status_at, 100, start=refused_at).story(*TROUBLES)

        # The trouble shows from the twelfth second.
        for refused_at in (12, 15):
            self.assertEqual(story(refused_at, refused_at + 1), [])
            self.assertEqual(story(refused_at, 99), [("jobs_failing", 10, None)])

    def test_a_blamed_kind_is_given_the_way_back_and_a_hanging_one_its_usual_runtime(self):
        mail = kind("Mail", trouble=trouble(0, "hanging"), held={"since": 0}, running=7, runtime_seconds=0.3)
        now = assessed(default={"kinds": [mail]}) | {"probation": {"blamed": ["Mail"]}}
        [text] = Watch().follow(lambda t: now, 5).texts()
        self.assertRegex(text, "(?s)7 running.* usually take 0.3 s.*queen-ctl rollback")
        self.assertNotIn("continue", text)

    def test_a_release_that_breaks_every_kind_has_one_message_after_its_blame_and_one_for_the_end(self):
        names = ["Order", "Mail", "Stock", "Image", "Partner", "Report"]

        def broken(t, lag, name):
            lasts, dead = 10 + 2 * lag <= t < 40 + lag, max(0, min(t, 39) - 9)
            state = trouble(10, "put_back" if name == "Partner" and t < 30 else "failing", dead=dead)
            return kind(name, succeeded=int(t >= 40 + lag), dead=dead, trouble=state if lasts else None)

        def status_at(t):
            kinds = [broken(t, lag, name) for lag, name in enumerate(names)]
            return assessed(default={"kinds": kinds}) | {"probation": {"blamed": names}}

        watch = Watch().follow(status_at, 10)
        watch.incidents.noted(SINGLE["release_blamed"], Event("incident", "release_blamed", 10, 10, ""), 10)
        watch.follow(status_at, 200, start=10)
        self.assertEqual({at for at, _ in watch.news}, {22, 64})
        waiting = [change for at, change in watch.news if at == 22]
        text = take_message(waiting, "host")["text"]
        self.assertEqual((waiting, text.count("queen-ctl rollback")), ([], 1))
        self.assertTrue(all(f"{name}: 13 jobs failed for good" in text for name in names), text)

    def test_it_is_not_called_over_while_many_of_its_jobs_still_die(self):
        def status_at(t):
            failing = trouble(0, failed=3) if t < 10 else None
            mail = kind("Mail", succeeded=max(0, t - 9), dead=max(0, min(t, 100) - 15), trouble=failing)
            return assessed(default={"kinds": [mail]})

        self.assertEqual([at for at, change in Watch().follow(status_at, 200).news if change.over], [120])

    def test_a_sum_leaves_out_the_deaths_that_an_incident_has_told_of(self):
        watch = Watch().follow(lambda t: shop(t, (10, 20), (500, 500)), 600)
        self.assertEqual([change.event.costs[0].dead for _, change in watch.news], [3, 11, 1])
        self.assertEqual(watch.stored("jobs_dead")[0].costs[0].dead, 12)

    def test_a_long_trial_or_an_accepted_one_hides_nothing_for_long(self):
        for end, told in ((99, 22), (15, 15)):
            watch = Watch().follow(lambda t, end=end: shop(t, (10, 999), roll={"unproven": t < end}), 60)
            self.assertIn((told, "jobs_failing"), [(at, change.event.code) for at, change in watch.news])


class TallyTests(SynchronousTestCase):
    def test_a_kind_that_is_folded_away_or_begins_again_is_counted_once(self):
        tallies = Tallies()

        def advance(**totals):
            lane = {"kinds": [kind(name, succeeded=n) for name, n in totals.items()]}
            return {key[2]: work for key, work in tallies.advance(status(mail=lane)).items()}

        self.assertEqual(advance(A=5, B=100), {"A": Work(5), "B": Work(100)})
        self.assertEqual(advance(A=5, B=100), {})
        self.assertEqual(advance(A=6, C=1, other=102), {"A": Work(1), "C": Work(1), "other": Work(2)})
        self.assertEqual(advance(A=2), {"A": Work(2)})
