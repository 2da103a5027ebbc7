"""The timeline. It is a canvas, so the tests ask the page's script where it drew what."""

import re
from pathlib import Path

from selenium.webdriver import ActionChains, Keys

from harness import record, run
from timed_run import PtRun

BOXES = ("timeline.boxes.map(({call, trigger, left, top, width}) => "
         "({name: call?.owner.name, trigger: trigger?.number, left, top, width}))")


def boxes(page, name):
    return [box for box in page.evaluate(BOXES) if box["name"] == name]


def point_at(page, box):
    canvas = page.one("#timeline")
    page.evaluate("arguments[0].scrollIntoView({block: 'center'})", canvas)
    return ActionChains(page.browser).move_to_element_with_offset(
        canvas, int(box["left"] + box["width"] / 2 - canvas.rect["width"] / 2),
        int(box["top"] + 8 - canvas.rect["height"] / 2))


def test_it_zooms_from_the_whole_trace_to_one_call(page):
    """The trace is made up, so where a call is drawn does not depend on the machine's load."""
    PtRun(rounds=20)
    page.open()
    width = page.one("#timeline").rect["width"]
    naps = boxes(page, "nap")
    widest = max(naps, key=lambda box: box["width"])
    point_at(page, widest).click().perform()
    assert page.text("#timeline-call a") == "nap"
    assert widest["width"] < width / 2 < max(box["width"] for box in boxes(page, "nap")) < width

    page.one("#timeline-search").send_keys("miss")
    assert "of 20 calls" in page.text("#timeline-found")
    assert max(box["width"] for box in boxes(page, "miss")) > width / 2
    page.one("#timeline").send_keys(Keys.DOWN)
    assert page.text("#timeline-call a") == "spin"
    page.press(Keys.UP, Keys.RIGHT, Keys.ENTER)
    assert page.text("#timeline-call a") == "nap"
    page.one("#timeline-reset").click()
    assert widest in boxes(page, "nap")
    page.open_code(page.one("#timeline-call a"))
    assert page.text("#code-title") == page.text("#timeline-call a")


def test_it_pans_by_dragging(page, program):
    record(program)
    page.open()
    page.one("#timeline-in").click()
    before = page.evaluate("timeline.from")
    point_at(page, dict(left=400, width=0, top=40)).click_and_hold().move_by_offset(
        -100, 0).release().perform()
    assert page.evaluate("timeline.from") > before and not page.text("#timeline-call")


def test_the_trigger_is_marked_at_the_end_of_the_slow_call(page):
    """Every call of handle is slow, so a busy machine sets off no other snapshot."""
    Path("server.c").write_text("""#include <unistd.h>
        void refill_cache(void) { usleep(100000); }
        void handle(void) { refill_cache(); for (volatile int i = 0; i < 100; i++); }
        int main(void) { handle(); handle(); handle(); }""")
    run("gcc", "-g", "-o", "server", "server.c")
    record("./server", flags=["-S", "--snapshot-on", "handle>10ms", "--snapshot-interval", 0])
    page.open()
    page.one("#timeline-part option", "Snapshot 2").click()
    trigger, = [box for box in page.evaluate(BOXES) if box["trigger"] == 2]
    slow = [box for box in boxes(page, "refill_cache") if box["left"] < trigger["left"] - 1][-1]
    assert slow["left"] + slow["width"] <= trigger["left"] + 1
    point_at(page, trigger).perform()
    assert re.search("Snapshot 2: .*handle", page.text("#tip"))
    point_at(page, slow).perform()
    assert re.search(r"refill_cache.*\d m?s, ", page.text("#tip"))
