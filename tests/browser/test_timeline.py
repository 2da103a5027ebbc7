"""The timeline. It is a canvas, so the tests ask the page's script where it drew what."""

import re

from selenium.webdriver import ActionChains, Keys

from harness import ROOT, record, run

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


def test_it_zooms_from_the_whole_trace_to_one_call(page, program):
    record(program)
    page.open()
    width = page.one("#timeline").rect["width"]
    main, = boxes(page, "main")
    point_at(page, main).click().perform()
    assert page.text("#timeline-call a") == "main"
    assert main["width"] < boxes(page, "main")[0]["width"] < width

    page.one("#timeline-search").send_keys("seldom")
    assert "of 2,500 calls" in page.text("#timeline-found")
    assert max(box["width"] for box in boxes(page, "seldom")) > width / 2
    page.one("#timeline").send_keys(Keys.UP)
    assert page.text("#timeline-call a") == "decide"
    page.press(Keys.RIGHT, Keys.DOWN, Keys.ENTER)
    assert page.text("#timeline-call a") == "often"
    page.one("#timeline-reset").click()
    assert boxes(page, "main") == [main]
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
    run("gcc", "-O1", "-g", "-o", "server", ROOT / "Documentation/examples/server.c")
    record("./server", flags=["-S", "--snapshot-on", "handle>100ms"])
    page.open()
    page.one("#timeline-part option", "Snapshot 2").click()
    trigger, = [box for box in page.evaluate(BOXES) if box["trigger"] == 2]
    slow = max(boxes(page, "refill_cache"), key=lambda box: box["width"])
    assert slow["left"] + slow["width"] <= trigger["left"] + 1
    point_at(page, trigger).perform()
    assert re.search("Snapshot 2: .*handle", page.text("#tip"))
    point_at(page, slow).perform()
    assert re.search(r"refill_cache.*\d m?s, ", page.text("#tip"))
