"""A real, headless Chromium."""

import contextlib
import os
import tempfile

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.programs import require
from tests.support.waiting import wait_until

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
)
DESKTOP, PHONE = (1280, 900), (360, 780)


class Browser:
    """Running once constructed. Use `Browser.start(case)` in a test and `with Browser()` elsewhere."""

    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = require("chromium", "apt-get install chromium")
        # With the driver named, Selenium downloads nothing.
        service = webdriver.ChromeService(require("chromedriver", "apt-get install chromium-driver"))
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # A test's own authority is in no trust store.
        options.accept_insecure_certs = True
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            for flag in (
                *FLAGS,
                f"--user-data-dir={folder}",
                *(["--no-sandbox"] if os.geteuid() == 0 else []),
            ):
                options.add_argument(flag)
            self.driver = stack.enter_context(webdriver.Chrome(options, service))
            self.resize(*DESKTOP)
            self.close = stack.pop_all().close

    @classmethod
    def start(cls, case):
        browser = cls()
        case.addCleanup(browser.close)
        return browser

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def resize(self, width, height, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": width < 500}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """The text of each match that is visible, with cells and lines parted by one space."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((each) => each.checkVisibility()).map((each) => each.innerText)"""
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def until_shown(self, selector, words):
        wait_until(
            lambda: words in self.text(selector),
            lambda: f"{words!r} in {selector}; the page shows:\n{self.text('body')[:2000]}",
        )

    def press(self, *keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def act(self, action, on="master"):
        """Press one of the dashboard's buttons, and confirm."""
        self.find(f"#{on}-actions [data-action={action}]").click()
        self.find("#proceed").click()

    def faults(self):
        """Script errors and breaches of the content policy since the last call."""
        entries = self.driver.get_log("browser")
        return [
            each["message"] for each in entries if each["level"] == "SEVERE" and each["source"] != "network"
        ]
