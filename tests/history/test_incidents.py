"""One cause is one incident, with one beginning and one end."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history.causes import SINGLE
from queen.supervisor.history.incidents import Incidents
from queen.supervisor.history.values import Event
from tests.history.statuses import CRASHING, NO_DEPTH, STUCK, Watch, assessed, kind


def changes(status_at, seconds):
    return [change for _, change in Watch().follow(status_at, seconds, step=2).news]


def story(status_at, seconds):
    return Watch().follow(status_at, seconds, step=2).story()


class IncidentTests(SynchronousTestCase):
    def test_a_dead_broker_under_forty_queues_is_one_incident_with_all_that_it_brings_on(self):
        def lane(t, lag):
            return (NO_DEPTH if 10 + lag <= t <= 100 else {}) | (CRASHING if 10 <= t <= 160 else {})

        begun, ended = changes(lambda t: assessed(**{f"q{n}": lane(t, n % 3) for n in range(40)}), 300)
        self.assertEqual((begun.event[:4], begun.news), (("incident", "depth_unknown", 10, None), True))
        self.assertEqual((ended.event.ended, len(ended.event.lanes), ended.over), (100, 40, True))
        self.assertIn("connection refused", begun.event.text)
        self.assertEqual(begun.event.key, ended.event.key)

    def test_what_outlasts_its_cause_for_long_is_an_incident_of_its_own(self):
        found = story(lambda t: assessed(mail=(NO_DEPTH if t < 50 else {}) | CRASHING), 300)
        self.assertEqual([code for code, *_ in found], ["depth_unknown", "depth_unknown", "workers_crashing"])

    def test_starting_growing_pausing_and_a_blip_are_no_incidents(self):
        unread = {**NO_DEPTH, "depth_error": None}
        for status_at in (
            lambda t: assessed(mail=unread),
            lambda t: assessed(mail={"desired": 9}),
            lambda t: assessed(mail={"running": 0} if t < 20 else {}),
            lambda t: assessed("paused", mail=unread),
            lambda t: assessed(mail=NO_DEPTH if t % 60 == 0 else {}),
        ):
            self.assertEqual(Watch().follow(status_at, 200, step=2).stored(), [])

    def test_flapping_at_any_pace_makes_few_messages(self):
        for period in (8, 30, 90, 400, 1200):
            found = story(lambda t, p=period: assessed(mail=STUCK if t % p < p / 4 else {}), 6 * 3600)
            self.assertTrue(1 <= len(found) <= 7, (period, found))

    def test_an_old_incident_does_not_hide_a_new_one_in_another_queue(self):
        found = changes(lambda t: assessed(mail=STUCK, sms=STUCK if t >= 600 else {}), 700)
        self.assertEqual([change.event.where for change in found], ["app/mail", "app/sms"])

    def test_a_greater_cause_does_not_end_a_lesser_that_came_first(self):
        found = story(lambda t: assessed(mail=STUCK | (NO_DEPTH if t >= 50 else {})), 300)
        self.assertEqual(found, [("job_outlives_lease", 0, None), ("depth_unknown", 50, None)])

    def test_a_pause_does_not_end_an_incident(self):
        for paused in (assessed("paused", mail={}), assessed(mail={"pool_paused": True})):
            found = story(
                lambda t, p=paused: p if 20 < t <= 500 else assessed(mail=STUCK if t <= 20 else {}), 600
            )
            self.assertEqual(found, [("job_outlives_lease", 0, None), ("job_outlives_lease", 0, 500)])

    def test_a_pause_does_not_prolong_an_incident_whose_cause_had_gone(self):
        found = story(
            lambda t: assessed("paused" if t > 30 else "running", mail=NO_DEPTH if t <= 20 else {}), 600
        )
        self.assertEqual(found, [("depth_unknown", 0, None), ("depth_unknown", 0, 20)])

    def test_jobs_that_die_meanwhile_are_not_put_down_to_a_queues_incident(self):
        def status_at(t):
            return assessed(
                mail={"kinds": [kind("Mail", dead=int(t >= 80))]} | (CRASHING if t <= 100 else {})
            )

        watch = Watch().follow(status_at, 200)
        self.assertEqual(
            [(e.code, len(e.costs)) for e in watch.stored()], [("workers_crashing", 0), ("jobs_dead", 1)]
        )

    def test_a_long_wait_keeps_the_words_of_its_worst_moment(self):
        def status_at(t):
            wait = max(0, 228 - abs(300 - t))
            long = [{"code": "long_wait", "text": f"the oldest for {wait} s"}] * (wait >= 120)
            return assessed(shop={"troubles": long, "oldest_wait_seconds": wait})

        watch = Watch().follow(status_at, 500)
        self.assertEqual(watch.story(), [("long_wait", 192, None), ("long_wait", 192, 408)])
        self.assertEqual(watch.stored()[0].text, "the oldest for 228 s")
        self.assertIn("queen-ctl explain app", watch.texts()[0])

    def test_a_step_of_the_wall_clock_does_not_change_a_length(self):
        watch = Watch()
        for t in range(100):
            watch.see(assessed(mail=STUCK if t <= 30 else {}), t, t + 864_000 * (t > 10))
        self.assertEqual([event[2:4] for event in watch.stored()], [(0, 30)])

    def test_a_bottleneck_is_recorded_and_wakes_nobody(self):
        lane = {"bottleneck": {"kind": "cpu", "workers": 2, "text": "both cores are busy"}}
        watch = Watch().follow(lambda t: assessed(mail=lane), 10)
        [event] = watch.stored()
        self.assertEqual((event.kind, event.text, watch.news), ("notice", "both cores are busy", []))


class NoteTests(SynchronousTestCase):
    def setUp(self):
        self.incidents = Incidents()

    def note(self, code, at, text="", job=None):
        cause = SINGLE[code]
        [change] = self.incidents.noted(
            cause, Event(cause.kind, code, at, at, text, (("app", "mail"),), job=job), at
        )
        return change

    def test_many_kills_are_one_message_and_have_no_second_for_their_end(self):
        found = [self.note("forced_kill", t) for t in range(40)]
        found += self.incidents.observe(assessed(mail={}), {}, 400, 400)
        self.assertEqual(
            (sum(c.news for c in found), found[-1].event.times, found[-1].event.ended), (1, 40, 39)
        )
        self.assertTrue(self.note("forced_kill", 500).news)

    def test_two_refusals_both_stand_and_so_do_two_kinds_that_kill_workers(self):
        found = [self.note("deploy_refused", 1, "v2"), self.note("deploy_refused", 9, "v3")]
        found += [self.note("died_in_job", 10, job="Mail"), self.note("died_in_job", 10, job="Image")]
        self.assertEqual((len({c.event.key for c in found}), sum(c.news for c in found)), (4, 4))

    def test_a_release_is_blamed_in_one_message_however_many_kinds_it_breaks(self):
        codes = ["restart", *["release_blamed"] * 3, "restart", "release_blamed"]
        told = [self.note(code, at).news for at, code in enumerate(codes)]
        self.assertEqual(told, [False, True, False, False, False, True])
