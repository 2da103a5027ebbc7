"""Uses the HTML report as a reader would."""

import shutil
from itertools import dropwhile
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains

from decisions import HOSTILE_SHOWN, HOSTILE_THREAD_SHOWN, record_hostile, write_samples
from harness import ROOT, corpus, itrace, record, report, run, symbols
from perfdata import PER_CPU, Recording, Sample
from timed_run import PtRun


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
    assert page.text("#listing .current .address") == result["rows"][0]["address"][2:]
    assert len(page.all("#listing .marked .address")) == result["rows"][0]["length"]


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


def test_a_profile_without_stacks_says_why_it_has_no_flame_graph(page, program):
    record(program)
    itrace("export", "--to", "profile", "-o", "own")
    itrace("merge", "-o", "stored", "own", *ROOT.glob("tests/scenario/fixtures/known-v1-*"))
    page.open("-i", "stored")
    assert "stored without" in page.text("#flame-note") and not page.all("#flame button")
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


def record_source(text, *flags, name="a.c"):
    Path(name).write_text(text)
    run("g++" if name.endswith(".cc") else "gcc", "-g", *flags, name)
    record("./a.out")


INLINED = """volatile int sink;
static inline __attribute__((always_inline)) void mix(int n) {
    for (int i = 0; i < n; i++)
        sink += sink * i;
}
int main(int argc, char **argv) {
    if (argc > 1) mix(7);
    mix(1000);
    mix(90000);
}"""


def test_a_line_opens_at_the_copy_that_ran(page):
    record_source(INLINED)
    page.open("--by", "line")
    for link, count in zip(page.all("#table td[title='a.c:4'] a"), ["90,000", "1,000"]):
        page.open_code(link)
        assert page.texts("#listing .current td")[1] == count
        assert page.is_in_view(page.one("#listing .current"))
        page.close_code()


def test_a_function_opens_at_its_hottest_block_with_counts_on_its_lines(page):
    record_source(INLINED)
    page.open("--by", "function")
    block = report("--sort", "count")["rows"][0]
    page.open_code(page.one("#table a", "main"))
    marked = page.texts("#listing .marked .address")
    assert (marked[0], len(marked)) == (block["address"][2:], block["length"])
    share, count, source = page.texts("#listing .source.marked td")[:3]
    assert count == "90,001" and "i < n" in source and float(share[:-1]) > 30


@pytest.mark.parametrize("flag", ["--inline", "--no-inline"])
def test_the_inlining_switch_gives_inlined_functions_rows_frames_and_code(page, flag):
    record_source(INLINED)
    page.open("--by", "function", flag)
    if flag == "--inline":
        assert page.column("Function")[0] == "mix"
        page.one("#inline").click()
    assert page.column("Function")[0] == "main" and "mix" not in page.texts("#flame button")
    page.one("#inline").click()
    page.browser.refresh()
    assert page.column("Function")[0] == "mix" and "mix" in page.texts("#flame .inlined")
    assert page.column("Instructions")[0] == f"{report('--inline')['rows'][0]['instructions']:,}"
    page.open_code(page.one("#table a", "mix"))
    assert page.texts("#listing .current td")[1] == "90,000"
    assert "(mix, inlined)" in page.text("#listing .source.marked")


def test_places_sort_by_offset(page, program):
    record(program)
    page.open("--symbols", "decide,_dl_start", link="#rows=1000")
    page.one("#table th button", "Place").click()
    places = [place.split("+") for place in page.column("Place")]
    assert places == sorted(places, key=lambda place: (place[0], int(place[1], 16)))
    assert places != sorted(places)


def test_search_finds_what_is_shown(page, program):
    Path("main").mkdir()
    record(shutil.copy(program, "main"))
    page.open("--by", "function")
    page.one("#search").send_keys(" MAIN")
    assert "main" in page.column("Function")
    assert all("main" in name for name in page.column("Function"))
    page.one("#search").send_keys("ly")
    assert not page.all("#table td") and 'No row matches "MAINly"' in page.text("#table-note")
    page.open("--by", "thread")
    page.one("#search").send_keys(str(report("--by", "thread")["rows"][0]["tid"]))
    assert page.column("Name") == ["decisions"]


def test_a_hardware_trace_with_gaps_is_explained(page):
    page.open("-i", corpus("coresight/juno_r1_1"))
    for text in "could not be decoded", "--image FILE", "the builds that ran":
        assert text in page.text("#notes")
    tip = page.hover(page.all("#histogram .bar")[0])
    assert "3,705 instructions ran in this block of 101" in tip and "inside it" in tip
    page.open("-i", corpus("coresight/juno_r1_1"), link="#view=edge&rows=1000")
    assert {kind for kind, count in zip(page.column("Kind"), page.column("Not taken"))
            if count != "0"} == {"conditional"}
    assert "gap" in page.text("#timeline-gap-key") and page.evaluate(
        "timeline.boxes.some(box => box.gap)")


def test_the_deepest_frames_show_and_a_search_brings_its_match_into_view(page):
    record_source("volatile int sink; void tiny(void) { sink++; }\n"
                  "void hot(void) { for (int i = 0; i < 99999; i++) sink++; tiny(); }\n"
                  "void down(int n) { n ? down(n - 1) : hot(); }\n" +
                  "".join(f"void f{i}(void) {{ {f'f{i - 1}()' if i else 'down(90)'}; }}\n"
                          for i in range(40)) + "int main(void) { f39(); }")
    page.resize(1280, 700)
    page.open()
    hot, box = page.one("#flame button", "hot").rect, page.one("#flame").rect
    assert hot["y"] + hot["height"] <= box["y"] + box["height"] < box["y"] + 90 * hot["height"]
    page.one("#flame-search").send_keys("tiny")
    assert page.is_in_view(page.one("#flame .match", "tiny"))
    assert page.is_in_view(page.one("#flame-search"))
    page.one("#flame-search").send_keys("st")
    assert page.text("#flame-found") == "No frame matches."


def test_an_unnamed_frame_leads_to_its_own_code_or_to_none(page, program):
    address = symbols(program)
    run("strip", "-K", "decide", "-K", "main", program)
    record(program)
    page.open(link="#zoom=decide")
    labels = [frame.get_attribute("aria-label") for frame in page.all("#flame button")]
    unnamed = list(dropwhile(lambda label: not label.startswith("decide:"), labels))[1:]
    assert unnamed
    for label, name in zip(unnamed, ["often", "seldom"]):
        page.open(link="#zoom=decide")
        page.one(f"#flame button[aria-label='{label}']").click()
        assert page.one("#flame-code").is_displayed() != label.startswith("[")
        if not label.startswith("["):
            page.open_code(page.one("#flame-code"))
            assert page.texts("#listing .address")[0] == f"{address[name]:x}"


def test_terms_are_explained_and_tables_fit_a_narrow_window(page):
    name = "a_function_with_a_name_that_is_as_long_as_those_of_large_programs_often_are"
    record_source(INLINED.replace("main", name) + f"int main() {{ {name}(0, 0); }}",
                  name="a_source_file_with_a_long_name.cc")
    page.resize(900, 900)
    page.open()
    assert "50% of the instructions are in the hottest" in page.text("#tiles")
    assert "Len: its length" in page.text("#table-key") and "Revisit: " in page.text("#table-key")
    for title in page.texts("#tabs button"):
        page.choose_table(title)
        assert page.evaluate("[document.documentElement, byId('table').parentNode]"
                             ".every(node => node.scrollWidth <= node.clientWidth)"), title
    assert "Trips: iterations for each entry" in page.text("#table-key")


def test_the_weight_switch_changes_every_part(page, program):
    recording = Recording()
    event = recording.event("cycles", type=0, sample_type=PER_CPU | Sample.PERIOD)
    recording.comm(7, "decisions").mmap2(7, 0x400000, 0x10000, str(program))
    for name, count, period in ("decide", 3, 10), ("often", 1, 970):
        for _ in range(count):
            recording.sample(event, pid=7, ip=0x400000 + symbols(program)[name], period=period)
    recording.write()
    page.open()
    assert page.column("Share") == ["75.00%", "25.00%"]
    assert not page.one("#timeline-section").is_displayed()
    page.one("#weight option", "period").click()
    for _ in range(2):
        assert page.column("Function") == ["often", "decide"]
        assert page.column("Share") == ["97.00%", "3.00%"]
        assert "970 events" in page.hover(page.one("#flame button", "often"))
        assert "970 events" in page.hover(page.all("#histogram .bar")[0])
        page.browser.refresh()
    page.open_code(page.one("#table a", "often"))
    assert "970 events, 97.00% of all" in page.text("#code-note")


def test_a_trace_can_be_weighed_by_time_and_cycles(page):
    known = PtRun(rounds=50)
    page.open("--by", "function")
    assert page.texts("#weight option") == ["instructions", "time", "cycles"]
    assert page.column("Function")[0] == "spin" and not page.one("#weight-note").is_displayed()

    page.one("#weight option", "time").click()
    assert page.column("Function")[0] == "nap" and page.column("In syscalls")[0].endswith(" ms")
    assert "A timestamp every" in page.text("#weight-note")
    assert "ms of that in system calls" in page.hover(page.one("#flame button", "nap"))
    assert " ms" in page.hover(page.all("#histogram .bar")[0])
    assert "Loops" in page.text("#tabs")
    page.open_code(page.one("#table a", "nap"))
    _, time, count, _, instruction = page.texts("#listing .current td")[:5]
    assert time.endswith(" ms") and count == "50" and instruction.startswith("syscall")
    page.close_code()

    page.one("#weight option", "cycles").click()
    assert list(zip(page.column("Function"), page.column("Cycles"))) == [
        (name, f"{cycles:,}") for name, cycles in known.own("cycles").most_common()]
