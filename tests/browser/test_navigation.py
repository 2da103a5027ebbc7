"""Links, the history and the keyboard."""

from pathlib import Path

from selenium.webdriver import Keys

from decisions import SOURCE
from harness import record, run


def test_a_link_opens_the_same_code_in_the_next_report(page, program):
    record(program)
    page.open("--symbols", "seldom")
    page.open_code(page.one("#table a"))
    link = "#" + page.browser.current_url.partition("#")[2]
    instruction = page.texts("#listing .current td")[3]
    Path("next.c").write_text("void moved(void) {}\n" + SOURCE.read_text().replace(
        "often, often, often", "seldom, seldom, seldom"))
    run("gcc", "-O0", "-g", "-o", program, "next.c")
    record(program)
    page.open(link=link)
    assert page.text("#code-title") == "seldom"
    assert page.texts("#listing .current td")[1:4:2] == ["10,000", instruction]
    page.close_code()
    page.open(link=link.replace("seldom", "often"))
    assert "does not have that code" in page.text("#code-note") and not page.all("#listing td")


def test_a_reload_keeps_what_was_chosen(page, program):
    def seen():
        return (page.text("#tabs [aria-pressed=true]"), page.text("#table"),
                page.text("#flame-code"), page.texts("#flame .match"), page.text("#timeline-note"),
                page.one("body").value_of_css_property("background-color"))

    record(program)
    page.open()
    first = seen()
    page.one("#theme").click()
    page.one("#flame button", "decide").click()
    page.one("#flame-search").send_keys("often")
    page.choose_table("Functions")
    page.one("#search").send_keys("decisions")
    page.one("#table th button", "Function").click()
    page.one("#timeline-in").click()
    page.wait_for(lambda: "to=" in page.browser.current_url)
    chosen = seen()
    assert all(one != other for one, other in zip(first, chosen))
    page.browser.refresh()
    assert seen() == chosen


def test_back_returns_to_the_place_in_a_listing_and_not_to_a_closed_one(page, program):
    def scrolled():
        return page.evaluate("byId('code-scroll').scrollTop")

    record(program)
    page.resize(1280, 400)
    page.open("--by", "function")
    page.open_code(page.one("#table a", "decide"))
    first = scrolled()
    page.press(Keys.END)
    last = scrolled()
    assert last != first
    page.one("#listing a", "seldom").click()
    assert page.text("#code-title") == "seldom"
    page.browser.back()
    page.wait_for(lambda: page.text("#code-title") == "decide")
    assert scrolled() == last and "to seldom" in page.text("#listing .current")
    page.one("#listing a", "often").click()
    page.close_code()
    page.browser.back()
    page.wait_for(lambda: page.browser.current_url == "about:blank")


def test_a_listing_works_by_keyboard(page, program):
    record(program)
    page.open("--by", "function")
    link = page.one("#table a", "decide")
    link.send_keys(Keys.ENTER)
    addresses = page.texts("#listing .address")
    page.press(Keys.HOME, Keys.DOWN, Keys.DOWN)
    assert page.text("#code-title") == "decide"
    assert page.text("#listing .current .address") == addresses[2]
    while "to often" not in page.text("#listing .current"):
        page.press(Keys.DOWN)
    page.press(Keys.ENTER)
    assert page.text("#code-title") == "often" and page.has_focus("#listing .current")
    page.press(Keys.BACKSPACE)
    page.wait_for(lambda: page.text("#code-title") == "decide")
    page.press(Keys.ESCAPE)
    page.wait_for(lambda: "code=" not in page.browser.current_url)
    assert page.browser.switch_to.active_element == link


def test_the_tables_are_a_few_keys_away_and_enter_keeps_the_focus(page, program):
    record(program)
    page.open()
    for _ in range(14):
        page.press(Keys.TAB)
        if page.has_focus("#tabs button"):
            break
    page.press(Keys.RIGHT, Keys.ENTER)
    assert page.has_focus("#tabs [aria-pressed=true]")
    assert page.text("#tabs [aria-pressed=true]") == "Functions"
    page.press(Keys.TAB, Keys.TAB, Keys.ENTER)
    assert page.has_focus("#table [aria-sort] button")

    page.one("#sections button", "Flame").send_keys(Keys.ENTER)
    page.press(Keys.DOWN, Keys.DOWN)
    frame = page.browser.switch_to.active_element.text
    page.press(Keys.ENTER)
    assert page.has_focus("#flame button") and page.browser.switch_to.active_element.text == frame
    assert frame != "all" and page.one("#flame-reset").is_displayed()
