"""The dashboard in a fleet, and behind a proxy."""

from selenium.webdriver import Keys

from tests.support.master import fixed, write_config
from tests.web.case import PageCase
from tests.web.proxy import Proxy


class PlaceTests(PageCase):
    def test_a_fleet_is_listed_and_the_buttons_act_on_one_master(self):
        browser, shared = self.browser, {"remote_status": {"key": "shop", "interval": 1}}
        _, client = self.serve({"jobs": fixed()}, **shared)
        write_config(elsewhere := self.folder(), self.broker.url, {"jobs": fixed(count=2)}, **shared)
        other = self.launch(folder=elsewhere).until_started()
        browser.driver.get(client.link)
        browser.until_shown("#fleet-count", "2 live")
        browser.until_shown("#fleet", "running 2 / 2")
        self.assertIn(other.status()["instance_id"][:8], browser.text("#fleet"))

        browser.act("pause")
        browser.until_shown("#fleet", "paused 0 /")
        self.assertEqual(other.status()["state"], "running")
        other.do("terminate", "--wait")
        browser.until_shown("#fleet-count", "1 live")

    def test_behind_a_tls_proxy_under_a_prefix(self):
        browser = self.browser
        master, client = self.serve({"jobs": fixed()})
        proxy = Proxy(self, client)
        browser.driver.get(f"{proxy.url}#token={'x' * 9000}")
        browser.until_shown("#sign-in", "does not accept")
        browser.press(client.link, Keys.ENTER)
        browser.until_shown("#verdict", "Healthy")
        self.assertEqual(browser.driver.current_url, proxy.url)

        browser.act("pause")
        browser.until_shown("#outcome", "paused all pools")
        browser.until_shown("#verdict", "Paused")
        proxy.impatient = True
        browser.act("continue")
        browser.until_shown(
            "#outcome", "Continue all pools: the master did not answer, so the outcome is unknown"
        )
        browser.until_shown("#verdict", "Healthy")

        master.close()
        browser.until_shown(
            "#summary", "Master unreachable The server, or a proxy before it, answered HTTP 502"
        )
