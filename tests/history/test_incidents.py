"""One cause is one incident, with one beginning and one end."""

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history.causes import SINGLE
from queen.supervisor.history.incidents import Change, Incidents
from queen.supervisor.history.message import body
from queen.supervisor.history.values import Event
from tests.history.statuses import CRASHING, FAILING, NO_DEPTH, assessed


def changes(status_at, seconds):
    incidents = Incidents()
    return [change for t in range(0, seconds, 2) for change in incidents.observe(status_at(t), t, t)]


def story(status_at, seconds):
    return [(c.event.code, c.event.began, c.event.ended) for c in changes(status_at, seconds) if c.news]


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
            self.assertEqual(changes(status_at, 200), [])

    def test_flapping_at_any_pace_makes_few_messages(self):
        for period in (8, 30, 90, 400, 1200):
            found = story(lambda t, p=period: assessed(mail=FAILING if t % p < p / 4 else {}), 6 * 3600)
            self.assertTrue(1 <= len(found) <= 7, (period, found))

    def test_an_old_incident_does_not_hide_a_new_one_in_another_queue(self):
        found = changes(lambda t: assessed(mail=FAILING, sms=FAILING if t >= 600 else {}), 700)
        self.assertEqual([change.event.where for change in found], ["app/mail", "app/sms"])

    def test_a_greater_cause_does_not_end_a_lesser_that_came_first(self):
        found = story(lambda t: assessed(mail=FAILING | (NO_DEPTH if t >= 50 else {})), 300)
        self.assertEqual(found, [("jobs_failing", 0, None), ("depth_unknown", 50, None)])

    def test_a_pause_does_not_end_an_incident(self):
        for paused in (assessed("paused", mail={}), assessed(mail={"pool_paused": True})):
            found = story(
                lambda t, p=paused: p if 20 < t <= 500 else assessed(mail=FAILING if t <= 20 else {}), 600
            )
            self.assertEqual(found, [("jobs_failing", 0, None), ("jobs_failing", 0, 500)])

    def test_a_pause_does_not_prolong_an_incident_whose_cause_had_gone(self):
        found = story(
            lambda t: assessed("paused" if t > 30 else "running", mail=NO_DEPTH if t <= 20 else {}), 600
        )
        self.assertEqual(found, [("depth_unknown", 0, None), ("depth_unknown", 0, 20)])

    def test_the_end_says_how_many_jobs_failed_for_good_with_those_just_before_it_began(self):
        def status_at(t):
            dead = 100 + 5 * (t >= 56) + 18 * (t >= 80)
            return assessed(mail={"dead": dead} | (FAILING if 60 <= t <= 100 else {}), sms={"dead": t})

        begun, ended = (body(change, "host")["text"] for change in changes(status_at, 200))
        self.assertNotIn("for good", begun)
        self.assertIn("23 jobs failed for good", ended)

    def test_a_bottleneck_is_recorded_and_wakes_nobody(self):
        lane = {"bottleneck": {"kind": "cpu", "workers": 2, "text": "both cores are busy"}}
        [change] = changes(lambda t: assessed(mail=lane), 10)
        self.assertEqual(
            (change.event.kind, change.event.text, change.news), ("notice", "both cores are busy", False)
        )

    def test_many_kills_are_one_message_and_have_no_second_for_their_end(self):
        incidents = Incidents()
        found = [
            c
            for t in range(40)
            for c in incidents.noted(SINGLE["forced_kill"], "frozen", ("app", "mail"), t, t)
        ]
        found += incidents.observe(assessed(mail={}), 400, 400)
        self.assertEqual(
            (sum(c.news for c in found), found[-1].event.times, found[-1].event.ended), (1, 40, 39)
        )
        self.assertTrue(incidents.noted(SINGLE["forced_kill"], "frozen", None, 500, 500)[0].news)


class MessageTests(SynchronousTestCase):
    def test_words_of_others_can_mention_link_and_format_nothing(self):
        words = "<!channel> @everyone <@U1>\n```\n[pay](https://evil.test) \ud800" + "@" * 5000
        event = Event("incident", "jobs_failing", 0, None, words, ((words, words),) * 9)
        sent = body(Change(event), words)
        for text in (sent["text"], sent["content"], sent["blocks"][0]["text"]["text"]):
            self.assertNotRegex(text, "[<>\ud800]|@\\w|://")
            self.assertIn("channel", text)
            self.assertLessEqual(len(text), 2000)
        self.assertRegex(sent["text"], r"\AIncident: Jobs are failing\n```\n[^`]*\n```\Z")
        self.assertEqual(sent["allowed_mentions"], {"parse": []})
