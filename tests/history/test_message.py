"""What others wrote stays text, and a command does what it says."""

import subprocess

from twisted.trial.unittest import SynchronousTestCase

from queen.supervisor.history.message import take_message
from queen.supervisor.history.values import Change, Cost, Event
from queen.supervisor.history.words import commands
from tests.support.programs import require

LANE = ("app", "mail")


def failing(name, dead=1, error="boom", **more):
    costs = (Cost(*LANE, name, 3, 0, dead, error, held=True),)
    return Event("incident", "jobs_failing", 100, None, "", (LANE,), 1, name, costs)._replace(**more)


class MessageTests(SynchronousTestCase):
    def test_words_of_others_can_mention_link_and_format_nothing(self):
        words = "<!channel> @everyone <@U1>\n```\n[pay](https://evil.test) " + "@" * 5000
        costs = tuple(Cost(words, words, words, n, n, n, words) for n in range(8))
        sent = take_message(
            [Change(failing(words, text=words, lanes=((words, words),) * 9, costs=costs))], words
        )
        for text in (sent["text"], sent["content"], sent["blocks"][0]["text"]["text"]):
            self.assertNotRegex(text, "[<>]|@\\w|://")
            self.assertIn("channel", text)
            self.assertLessEqual(len(text), 2000)
        self.assertRegex(sent["text"], r"\AIncident: Jobs are failing\n```\n[^`]*\n```\Z")
        self.assertEqual(sent["allowed_mentions"], {"parse": []})

    def test_a_command_that_is_pasted_from_a_message_passes_the_very_name(self):
        bash = require("bash", "apt-get install bash")
        for name in (
            "App\\Jobs\\Mail",
            "Billing@charge",
            "it's $(echo x) `y`; <é>",
            "-x",
            "a\nb",
            "http://x",
        ):
            line = take_message([Change(failing(name))], "host")["text"].split("\n")[-2]
            script = line.partition(": ")[2].replace("queen-ctl", "printf '%s\\0'", 1)
            words = subprocess.check_output([bash, "-c", script], text=True).split("\0")[:-1]
            job = [f"--job={name}"] if name.startswith("-") else ["--job", name]
            self.assertEqual(words, ["retry", "app", *job, "--since", "1970-01-01T00:01:30Z"])

    def test_each_event_has_the_commands_that_would_do_something(self):
        def verbs(event):
            return [command.split()[1] for _, command in commands(event)]

        self.assertEqual(verbs(failing("Mail")), ["continue", "retry"])
        self.assertEqual(verbs(failing("Mail", dead=0, ended=200)), [])
        self.assertEqual(verbs(Event("incident", "release_blamed", 0, 0, "")), ["rollback"])
        self.assertNotIn("--job", commands(failing(""))[1][1])

    def test_kinds_that_fail_together_share_messages_and_each_is_named(self):
        ended = Change(failing("Kind0", ended=200), over=True)
        waiting = [*(Change(failing(f"Kind{n}", error="x" * 200)) for n in range(20)), ended]
        texts = []
        while waiting:
            texts.append(take_message(waiting, "host")["text"])
        self.assertLessEqual(max(map(len, texts)), 2000)
        self.assertEqual([text.startswith("Ended") for text in texts], [False] * 3 + [True])
        self.assertTrue(all(f"Kind{n}: 1 job failed" in "".join(texts[:-1]) for n in range(20)))
