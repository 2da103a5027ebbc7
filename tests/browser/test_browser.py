"""Uses the HTML report as a reader would."""

import shutil
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from decisions import HOSTILE_SHOWN, HOSTILE_THREAD_SHOWN, SOURCE, record_hostile, write_samples
from harness import TIMEOUT, itrace, record, report, run


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, *arguments):
        path = Path("report.html").absolute()
        path.write_bytes(itrace("report", "--format", "html", *arguments, text=False).stdout)
        self.browser.get(path.as_uri())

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
        self.wait_for(lambda: "#code=" not in self.browser.current_url)


@pytest.fixture
def page(browser):
    """Whatever a test does, the page logs no error and loads nothing."""
    yield Page(browser)
    assert not browser.get_log("browser")
    assert not browser.execute_script("return performance.getEntriesByType('resource')")


@pytest.fixture
def program():
    run("gcc", "-O0", "-g", "-o", "decisions", SOURCE)
    return Path("decisions").absolute()


def test_summary_and_histogram_agree_with_the_report(page, program):
    record(program)
    page.open()
    result = report()
    assert page.texts("#tiles .value")[:3] == \
        [f"{result['summary']['instructions']:,}", "Exact", f"{result['summary']['blocks']:,}"]
    heights = [float(bar.get_attribute("height")) for bar in page.all("#histogram .bar")[:10]]
    weights = [row["instructions"] for row in result["rows"][:10]]
    assert [height / heights[0] for height in heights] == \
        pytest.approx([weight / weights[0] for weight in weights], rel=1e-3)
    assert len(page.all("#curve .point")) == 3
    page.open_code(page.all("#histogram .bar")[0])
    assert page.text("#listing .marked .address") == result["rows"][0]["address"][2:]


def test_the_flame_graph_zooms_and_leads_to_code(page, program):
    record(program)
    page.open()
    page.one("#flame button", "decide").click()
    whole = page.one("#flame button", "decide").rect["width"]
    assert whole == pytest.approx(page.one("#flame button", "all").rect["width"])
    often = page.one("#flame button", "often")
    assert often.rect["width"] == pytest.approx(
        3 * page.one("#flame button", "seldom").rect["width"], abs=3)
    ActionChains(page.browser).move_to_element(often).perform()
    assert "7,500 calls" in page.text("#tip")

    page.one("#flame-search").send_keys("seld")
    assert page.texts("#flame .match") == ["seldom"]
    page.open_code(page.one("#flame-code"))
    assert page.text("#code-title") == "decide"
    page.close_code()
    page.one("#flame-reset").click()
    assert page.one("#flame button", "decide").rect["width"] < whole


def test_tables_sort_search_and_lead_to_code(page, program):
    record(program)
    page.open()
    page.one("#tabs button", "Functions").click()
    assert page.column("Function")[0] == "decide"
    page.one("#search").send_keys(str(program))
    page.one("#table th button", "Calls").click()
    assert page.column("Calls")[:3] == ["10,000", "7,500", "2,500"]
    page.one("#table th button", "Calls").click()
    assert page.column("Calls")[-3:] == ["2,500", "7,500", "10,000"]

    page.open_code(page.one("#table a", "decide"))
    for text in "/* one in ten */", "taken 90.00% (9,000)", "75.00% (7,500) to often":
        assert text in page.text("#listing")
    page.one("#listing a", "seldom").click()
    page.wait_for(lambda: page.text("#code-title") == "seldom")
    page.browser.back()
    page.wait_for(lambda: page.text("#code-title") == "decide")


def test_the_theme_follows_the_system_and_the_button(page, program):
    def is_dark():
        color = page.one("body").value_of_css_property("background-color")
        return int(color.split("(")[1].split(",")[0]) < 128

    record(program)
    for scheme in "dark", "light":
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})
        page.open()
        assert is_dark() == (scheme == "dark")
    page.one("#theme").click()
    assert is_dark()


def test_hostile_names_stay_text(page):
    record_hostile()
    page.open("--by", "function")
    assert page.column("Function")[0] == HOSTILE_SHOWN
    assert HOSTILE_SHOWN in page.texts("#flame button")
    ActionChains(page.browser).move_to_element(page.one("#flame button", "=<img")).perform()
    assert HOSTILE_SHOWN in page.text("#tip")
    page.open_code(page.one("#table a"))
    assert page.text("#code-title") == HOSTILE_SHOWN
    assert "to often" + HOSTILE_SHOWN in page.text("#listing")
    page.close_code()
    for title in page.texts("#tabs button"):
        page.one("#tabs button", title).click()
        assert page.all("#table td") and not page.all("img, i, u, #table b")
    page.one("#tabs button", "Threads").click()
    assert page.column("Name") == [HOSTILE_THREAD_SHOWN]
    assert len(page.all("script")) == 2


def test_missing_code_is_not_called_exact(page, program):
    record(program)
    program.unlink()
    shutil.rmtree(".debug")
    page.open()
    assert page.texts("#tiles .value")[1] == "Not exact"
    assert f"No code for {program}" in page.text("#notes")


def test_a_stored_profile_says_why_it_has_no_flame_graph(page, program):
    record(program)
    itrace("export", "--to", "profile", "-o", "stored")
    page.open("-i", "stored")
    assert "stored profile" in page.text("#flame-note") and not page.all("#flame button")
    page.open_code(page.one("#table a", "decide"))
    assert "taken 90.00% (9,000)" in page.text("#listing")


def test_samples_are_an_estimate(page, program):
    write_samples(program)
    page.open()
    assert page.texts("#tiles .value")[:2] == ["40", "Estimate"]
    assert page.column("Samples") == ["30", "10"]
    page.open_code(page.one("#table a", "often"))
    assert "10 samples, 25.00% of all (an estimate)" in page.text("#code-note")


def test_templates_are_folded_and_overloads_lead_to_their_own_code(page):
    Path("names.cc").write_text("""
        template <class T> struct Box { static int open(int n) { return n ? 1 : 2; } };
        int area(int side) { for (int i = 0; i < 90000; i++) side++; return side; }
        int area(long side) { for (int i = 0; i < 60000; i++) side--; return side; }
        int main() { area(1); area(1L); return Box<Box<unsigned long>>::open(1) - 1; }""")
    run("g++", "-g", "names.cc")
    record("./a.out")
    page.open("--by", "function", "--symbols", "area,Box*")
    assert page.column("Function") == ["area", "area", "Box<…>::open"]
    assert "--symbols area,Box*" in page.text("#notes")
    lighter = [frame for frame in page.all("#flame button") if frame.text == "area"][1]
    lighter.click()
    page.open_code(page.one("#flame-code"))
    assert "60,000" in page.text("#listing") and "90,000" not in page.text("#listing")
