"""The dashboard names the release, and can go back to the one before."""

from tests.master.test_releases import ReleaseCase
from tests.web.case import Client, PageCase


class ReleaseTests(PageCase, ReleaseCase):
    def test_a_deploy_is_rolled_back_from_the_page_and_both_outlast_an_upgrade(self):
        browser = self.browser
        self.release("41")
        master = self.launch("--config", "current/queen.toml", "--http", "127.0.0.1:0").until_started()
        master.until_ready(2)
        browser.driver.get(Client(master).link)
        browser.until_shown("#reasons", "on release 41")
        self.assertEqual(browser.text("#master-actions"), "Pause all Restart all")

        self.release("42")
        master.do("restart")
        browser.until_shown("#master-actions", "Roll back")
        browser.act("rollback")
        browser.until_shown("#outcome", "release 41 runs")
        browser.until_shown("#reasons", "still points to release 42")

        master.do("upgrade")
        self.assertRegex(master.do("history"), "(?s)A master ran for [\\d.]*[1-9].*Restarted.*Rolled back")
        browser.driver.get(Client(master).link)
        browser.until_shown("#past", "The master was upgraded")
        browser.until_shown("#past", "Rolled back")
