import os
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from decisions import SOURCE
from harness import TIMEOUT, itrace, require, run

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1280,1200"]


@pytest.fixture(autouse=True)
def private_directory(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    """A Chromium that can resolve no host."""
    options = webdriver.ChromeOptions()
    options.binary_location = require("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + [f"--user-data-dir={tmp_path_factory.mktemp('chromium')}"]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(service=Service(require("chromedriver")), options=options) as driver:
        yield driver


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, *arguments, link=""):
        path = Path("report.html").absolute()
        path.write_bytes(itrace("report", "--format", "html", *arguments, text=False).stdout)
        self.browser.get("about:blank")
        self.browser.get(path.as_uri() + link)

    def evaluate(self, expression, *arguments):
        return self.browser.execute_script("return " + expression, *arguments)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def hover(self, node):
        ActionChains(self.browser).move_to_element(node).perform()
        return self.text("#tip")

    def has_focus(self, selector):
        return self.evaluate("document.activeElement.matches(arguments[0])", selector)

    def is_in_view(self, node):
        """Whether it is what a click on its middle would hit."""
        box = self.evaluate("arguments[0].getBoundingClientRect().toJSON()", node)
        return self.evaluate(
            "arguments[0].contains(document.elementFromPoint(arguments[1], arguments[2]))",
            node, box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def resize(self, width, height):
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", dict(
            width=width, height=height, deviceScaleFactor=1, mobile=False))

    def choose_table(self, title):
        self.one("#tabs button", title).click()

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector, text=""):
        return next(node for node in self.all(selector) if node.text.startswith(text))

    def texts(self, selector):
        return self.browser.execute_script(
            "return Array.from(document.querySelectorAll(arguments[0]), node => node.textContent)",
            selector)

    def text(self, selector):
        return " ".join(self.texts(selector))

    def column(self, title):
        return self.texts(f"#table td:nth-child({self.texts('#table th').index(title) + 1})")

    def wait_for(self, condition):
        WebDriverWait(self.browser, TIMEOUT, 0.02).until(lambda _: condition())

    def open_code(self, link):
        link.click()
        self.wait_for(lambda: self.all("#code[open]"))

    def close_code(self):
        self.one("#code-close").click()
        self.wait_for(lambda: "code=" not in self.browser.current_url)


@pytest.fixture
def page(browser):
    """Whatever a test does, the page logs no error and loads nothing."""
    yield Page(browser)
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert not browser.get_log("browser")
    assert not browser.execute_script("return performance.getEntriesByType('resource')")


@pytest.fixture
def program():
    run("gcc", "-O0", "-g", "-o", "decisions", SOURCE)
    return Path("decisions").absolute()
