"""The dashboard's queues on a bad day: many with long names, one far behind, and a broker that goes away."""

from tests.support.broker import DevBroker
from tests.support.browser import DESKTOP, PHONE
from tests.support.master import pool, puppet
from tests.support.waiting import wait_until
from tests.web.case import PageCase

QUEUES = [f"notifications.email.transactional.password-reset.eu-west-{number}" for number in range(40)]
DASH = "\N{EN DASH}"
# The parts of the first row whose text is cut, or lies outside the table's frame.
OUT_OF_SIGHT = """
const frame = document.querySelector(".queues").parentNode.getBoundingClientRect();
const parts = document.querySelectorAll("#queues tr:first-child :is(.names, .number, .note p)");
return [...parts].filter((part) => {
    const text = document.createRange();
    text.selectNodeContents(part);
    const [box, own] = [text.getBoundingClientRect(), part.getBoundingClientRect()];
    const within = (outer) => box.right <= outer.right + 1 && box.bottom <= outer.bottom + 1;
    return !(part.checkVisibility() && within(own) && within(frame));
}).map((part) => part.className);
"""


class QueueTests(PageCase):
    def test_the_one_slow_queue_of_forty_can_be_found_and_read_at_any_width(self):
        browser, slow = self.browser, QUEUES[33]
        self.broker.push(slow, range(900), partition="only")
        master, client = self.serve(
            {
                "mail": pool(
                    puppet("busy"), queues=QUEUES, min_processes=0, max_processes=40, long_wait_seconds=1
                )
            }
        )
        browser.driver.get(client.link)
        browser.until_shown("#summary", f"Long wait mail/{slow}: 900 jobs waiting")
        master.until_running(1)
        browser.until_shown("#queues tr:first-child", "spread the jobs over more partitions")
        for size in (DESKTOP, PHONE):
            browser.resize(*size)
            self.assertEqual(browser.text("#queues tr:first-child th"), f"mail / {slow}")
            self.assertEqual(len(browser.texts("#queues tr:first-child .number")), 6)
            self.assertEqual(browser.run(OUT_OF_SIGHT), [])
            self.assertEqual(len(browser.texts("#workers .number")), 3)
            wait_until(
                lambda size=size: browser.run("return document.documentElement.scrollWidth") <= size[0],
                "a fit",
            )

    def test_a_broker_that_goes_away_and_comes_back_empty(self):
        browser = self.browser
        self.broker.push(QUEUES[0], range(5))
        master, client = self.serve({"mail": pool(queues=QUEUES, min_processes=0, max_processes=40)})
        browser.driver.get(client.link)
        browser.until_shown("#totals", "Pending jobs 5 in 40 queues")
        browser.until_shown("figure", "Pending jobs 5")

        self.broker.stop()
        browser.until_shown("#reasons", "All 40 queues: depth is unknown (")
        self.assertEqual(len(browser.texts("#reasons li")), 1)
        self.assertNotIn("unknown", browser.text("#queues"))
        self.assertLess(browser.text("#events").count("depth is unknown"), 5)
        browser.until_shown("#totals", f"Pending jobs {DASH} unknown in 40 queues")
        browser.until_shown("#queues tr:first-child", "5 jobs pending when last read")
        browser.until_shown("figure", f"Pending jobs {DASH}")
        self.assertEqual(set(client.ask("/api/detail").json()["history"]["depth"]), {5, None})

        DevBroker.start(self, self.broker.port)
        browser.until_shown("#totals", "Pending jobs 0 in 40 queues")
        browser.until_shown("#verdict", "Healthy")
        self.assertNotIn(
            "partition", browser.text("#queues") + str(master.status()["pool_status"][0]["scaling"])
        )

    def test_a_paused_master_shows_its_last_reading_with_its_age(self):
        browser = self.browser
        self.broker.push("default", range(5))
        master, client = self.serve({"mail": pool()})
        browser.driver.get(client.link)
        browser.until_shown("#endpoints", "answered")
        browser.until_shown("#totals", "Pending jobs 5")
        master.do("pause")
        self.broker.stop()
        browser.until_shown("#totals", f"Pending jobs {DASH} not read while paused")
        self.assertRegex(browser.text("#queues"), r"paused; 5 jobs pending when last read, [\d.]+ s ago")
        self.assertEqual(
            browser.text("#endpoints"), f"queen #1 not being asked, since the master is paused {DASH}"
        )
