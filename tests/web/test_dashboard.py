"""The dashboard in Chromium. Starting one is slow, so each test is a whole visit."""

import os
import signal

from selenium.webdriver import Keys

from tests.support.browser import PHONE
from tests.support.master import fixed, pool, puppet
from tests.support.waiting import wait_until
from tests.web.case import MARKUP, PageCase


class DashboardTests(PageCase):
    def test_an_operator_looks_and_acts(self):
        browser = self.browser
        self.broker.push(MARKUP, range(1234))
        pools = {"shop": fixed(puppet("busy"), 2, queues=[MARKUP], long_wait_seconds=1), "silent": fixed()}
        master, client = self.serve(pools, remote_status={"key": "shop"})
        pids = master.until_ready(2, "shop")
        browser.driver.get(client.link)
        browser.until_shown("#verdict", "Long wait")
        self.assertEqual(browser.driver.current_url, client.url)
        browser.until_shown("#queues", f"shop / {MARKUP} 1,234 2 / 2")
        browser.until_shown("#endpoints", "queen #1 answered")
        browser.until_shown("#fleet", "this one · python")

        browser.find("#queues tr:nth-child(2)").click()
        browser.until_shown(".notice", "no worker here has reported its jobs")
        self.assertEqual(browser.texts("#queues .succeeded")[1], "\N{EN DASH}")
        browser.find("#queues tr:nth-child(1)").click()
        browser.until_shown("#facts", "1234 jobs pending")
        browser.until_shown("#workers", f"{pids[0]} shop / {MARKUP} busy")
        browser.until_shown("#workers", "MiB")
        wait_until(lambda: self.has_drawn(0, "depth") and self.has_drawn(1, "busy"), "the charts")
        self.assertFalse(self.has_drawn(1, "draining"))

        browser.find("#pool-actions [data-action=pause]").click()
        self.assertEqual(browser.text("#question"), "Pause pool shop?")
        browser.press(Keys.ENTER)
        self.assertEqual((browser.text("#question"), browser.text("#outcome")), ("", ""))
        self.assertFalse(master.lane("shop")["pool_paused"])

        (self.here / "crash").write_text("3")
        browser.act("restart", "pool")
        browser.until_shown("#outcome", "Restart failed:")
        browser.until_shown("#events", MARKUP)
        self.assertEqual(browser.run("return document.images.length"), 0)
        self.assertIn(MARKUP, browser.text("#outcome"))

        os.kill(pids[0], signal.SIGKILL)
        browser.until_shown("#summary", f"Degraded shop/{MARKUP}: workers are crashing")
        browser.until_shown("#reasons", "a worker exited with status 3")

        browser.act("pause")
        browser.until_shown("#outcome", "paused all pools")
        browser.until_shown("#verdict", "Paused")
        self.assertEqual(master.status()["state"], "paused")
        browser.press(Keys.ENTER, Keys.TAB, Keys.ENTER)
        browser.until_shown("#outcome", "continued")
        self.assertEqual(master.status()["state"], "running")

        requested = browser.run("return performance.getEntriesByType('resource').map((each) => each.name)")
        self.assertEqual({url.partition("api/")[0] for url in requested}, {client.url})
        self.assertNotIn(client.token, "".join(requested))

    def test_signing_in_to_256_queues_and_losing_the_master(self):
        browser = self.browser
        queues = [f"q{number:03}" for number in range(256)]
        master, client = self.serve({"jobs": pool(queues=queues, min_processes=0, max_processes=256)})
        browser.driver.get(client.url)
        browser.until_shown("#sign-in", "queen-ctl dashboard")
        browser.press(client.token, Keys.ENTER)
        browser.until_shown("#queue-count", "256")
        browser.until_shown("#verdict", "Healthy")

        browser.find("#filter").send_keys("q25")
        self.assertEqual(browser.texts("#queues th"), [f"jobs / {queue}" for queue in queues[250:]])
        browser.press(Keys.TAB, Keys.END, Keys.ARROW_UP, Keys.ENTER)
        browser.until_shown("#detail-title", "jobs / q254")
        browser.driver.refresh()
        browser.until_shown("#detail-title", "jobs / q254")

        background = "return getComputedStyle(document.body).backgroundColor"
        light = browser.run(background)
        browser.prefer("dark")
        wait_until(lambda: browser.run(background) != light, "the dark theme")
        browser.find("#theme").click()
        self.assertEqual(browser.run(background), light)
        browser.resize(*PHONE)
        self.assertEqual(browser.run("return document.documentElement.scrollWidth"), PHONE[0])

        master.close()
        browser.until_shown("#summary", "Master unreachable")
        self.assertFalse(browser.find("#master-actions [data-action=pause]").is_enabled())
        # The next master takes the same port at once, and keeps the token.
        self.configure({"next": fixed()})
        self.launch("--http", client.address.netloc)
        browser.until_shown("#detail-title", "next / default")
        self.assertTrue(browser.find("#master-actions [data-action=pause]").is_enabled())

    def test_whatever_is_pasted_as_the_token(self):
        browser = self.browser
        (self.here / "token").write_text("a+/=&#é")
        (self.here / "read").write_text("reader")
        _, client = self.serve({"jobs": fixed()}, http={"token_file": "token", "read_token_file": "read"})

        def paste(text):
            browser.run("sessionStorage.clear()")
            browser.driver.refresh()
            browser.until_shown("#sign-in", "queen-ctl dashboard")
            browser.run("document.getElementById('token').value = arguments[0]", text)
            browser.press(Keys.ENTER)

        browser.driver.get(client.url)
        for wrong in ("wrong", "x" * 20000, "é" * 7400, "two words", "a\0b", f"{client.url}#token=old"):
            paste(wrong)
            browser.until_shown("#sign-in", "does not accept")
            browser.driver.refresh()
            browser.until_shown("#sign-in", "Token Sign in")
        for right in (f" {client.link} ", f"Bearer {client.token}"):
            paste(right)
            browser.until_shown("#master-actions", "Pause all")
        paste("reader")
        browser.until_shown("#master", "read-only")
        self.assertEqual(browser.texts("[data-action], #share"), [])

    def test_a_read_only_link_the_back_button_and_signing_out(self):
        browser = self.browser
        master, client = self.serve({"jobs": fixed(queues=["a", "b"], count=2)})
        browser.driver.get(client.link)
        browser.until_shown("#queue-count", "2")
        browser.find("#queues tr:nth-child(2)").click()
        browser.until_shown("#detail-title", "jobs / b")
        browser.driver.back()
        browser.until_shown("#detail-title", "All queues")
        browser.driver.forward()
        browser.until_shown("#pool-actions", "Pause pool Restart pool")
        master.do("pause")
        browser.until_shown("#verdict", "Paused")
        self.assertEqual(browser.texts("[data-action]"), ["Continue all"])

        browser.find("#share").click()
        browser.until_shown("#outcome", client.url)
        link = browser.text("#outcome p").rpartition(" ")[2]
        browser.find("#sign-out").click()
        browser.until_shown("#sign-in", "Token Sign in")
        self.assertNotIn(client.token, link + str(browser.run("return {...sessionStorage}")))
        browser.driver.get(link)
        browser.until_shown("#master", "read-only")
        browser.until_shown("#detail-title", "jobs / b")
        onlooker = {"Authorization": f"Bearer {link.rpartition('=')[2]}"}
        for action in ("continue", "rollback", "share"):
            self.assertEqual(client.anonymous(f"/api/{action}", "POST", **onlooker).code, 403)

    def test_a_pause_during_a_restart_and_an_action_on_a_replaced_master(self):
        browser = self.browser
        master, client = self.serve({"jobs": fixed(puppet())})
        master.until_ready(1)
        browser.driver.get(client.link)
        browser.until_shown("#verdict", "Healthy")
        (self.here / "hold").touch()
        browser.act("restart", "pool")
        master.until(lambda: master.status()["roll"], "the roll")
        browser.act("pause", "pool")
        browser.until_shown("#outcome", "paused jobs")
        browser.until_shown("#outcome", "Restart failed")
        self.assertEqual(len(browser.texts(".outcome")), 2)

        browser.find("#master-actions [data-action=pause]").click()
        master.close()
        successor = self.launch("--http", client.address.netloc).until_started()
        browser.until_shown("#master", f"pid {successor.pid}")
        browser.find("#proceed").click()
        browser.until_shown("#outcome", "Pause failed: another master has taken over")
        self.assertNotIn(successor.status()["instance_id"], browser.text("#outcome"))
        self.assertEqual(successor.status()["state"], "running")
