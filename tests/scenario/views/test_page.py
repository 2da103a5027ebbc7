"""The data of report --format html. What a browser makes of it is tested in tests/browser."""

import json
import re
from collections import Counter, namedtuple
from html.parser import HTMLParser
from pathlib import Path

from decisions import ROUNDS, record_hostile, write_samples
from harness import corpus, itrace, record, report, run


def page(*arguments):
    return itrace("report", "--format", "html", *arguments, text=False).stdout.decode()


def data_of(text):
    """With the counts that the page opens with."""
    data = json.loads(re.search(r'id="data">(.*?)</script>', text, re.S)[1])
    return data | data["variants"][0]


def column(sheet, key):
    index = [column["key"] for column in sheet["columns"]].index(key)
    return [row[index] for row in sheet["rows"]]


def tags_of(text):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda *tag: tags.append(tag)
    parser.feed(text)
    return tags


def test_every_part_adds_up_to_the_total(workload):
    record(workload("decisions.c", "-O0"))
    data = data_of(page("-n", "0"))
    total = report()["summary"]["instructions"]
    assert data["exact"] and data["summary"]["instructions"] == total
    for view in "block", "function", "dso", "thread", "line":
        assert sum(column(data["tables"][view], "instructions")) == total
    assert data["curve"][-1] == [data["summary"]["blocks"], 100]
    assert sum(function["weight"] for function in data["code"]["functions"]) == total

    nodes, functions = data["flame"]["nodes"], data["flame"]["functions"]
    assert nodes[0][2] == sum(node[3] for node in nodes) == total
    assert [(functions[nodes[parent][1]][0], calls) for parent, function, _, _, calls in nodes
            if functions[function][:1] == ["seldom"]] == [("decide", ROUNDS // 4)]


def test_options_choose_and_filter_the_tables(workload):
    record(workload("decisions.c", "-O0"))
    data = data_of(page("--by", "caller", "--symbols", "often,seldom", "-n", "1"))
    assert data["by"] == "caller" and column(data["tables"]["caller"], "caller") == ["decide"]
    assert data["tables"]["function"]["total"] == 2
    assert column(data["tables"]["function"], "symbol") == ["often"]
    assert not itrace("report", "--format", "html", "--sort", "nothing", status=2).stdout


def test_a_large_program_gives_a_bounded_page():
    """150 callers of 150 functions each, and 600 more functions."""
    def define(name, callees):
        return f"void {name}(void) {{ {''.join(f'{callee}();' for callee in callees)} }}\n"

    leaves, callers = [f"leaf{i}" for i in range(750)], [f"caller{i}" for i in range(150)]
    Path("wide.c").write_text("".join(define(leaf, []) for leaf in leaves) +
                              "".join(define(caller, leaves[:150]) for caller in callers) +
                              define("all", callers + leaves) + "int main(void) { all(); }")
    run("gcc", "-O0", "-o", "wide", "wide.c")
    record("./wide")
    data = data_of(page())
    assert len(data["flame"]["nodes"]) == 20000 < data["flame"]["total"]
    assert all(node[0] < index for index, node in enumerate(data["flame"]["nodes"]) if index)
    assert len(data["code"]["functions"]) <= 500 < data["code"]["total"]
    assert len(data["tables"]["block"]["rows"]) == 1000 < data["tables"]["block"]["total"]


Call = namedtuple("Call", "name start end level instructions lacks")


def calls_of(data):
    """Those of the first thread. Each lies within one of the level above."""
    timeline, start, calls, stack = data["timeline"], 0, [], []
    for step, length, level, function, *rest in zip(*[iter(timeline["tracks"][0]["calls"])] * 6):
        start += step
        calls.append(Call(timeline["functions"][function][0], start, start + length, level, *rest))
        if length:
            assert len(stack) >= level and (not level or stack[level - 1].end >= start + length)
            stack[level:] = calls[-1:]
    return calls


def test_the_timeline_has_the_calls_of_the_perfetto_export(workload):
    record(workload("decisions.c", "-O0"))
    calls = [call for call in calls_of(data_of(page())) if not call.lacks]
    events = json.loads(itrace("export", "--to", "perfetto").stdout)["traceEvents"]
    assert Counter(call.name for call in calls)["seldom"] == ROUNDS // 4
    assert [call.start for call in calls if call.name == "decide"] == \
        [round(1000 * event["ts"]) for event in events if event.get("name") == "decide"]


def test_the_timeline_of_a_long_snapshot_has_the_longest_and_the_last_calls():
    Path("long.c").write_text("""volatile int sink;
        void brief(int n) { while (n--) sink++; }
        void last(void) {}
        void middle(int n) { brief(n % 7); brief(n % 5); }
        void outer(void) { for (int i = 0; i < 900000; i++) middle(i); }
        int main(void) { outer(); last(); *(volatile int *)0 = 0; }""")
    run("gcc", "-O0", "-o", "long", "long.c")
    record("./long", flags=["-S", "-m,512K", "--snapshot-on", "crash"], status=139)
    text = page()
    timeline, calls = data_of(text)["timeline"], calls_of(data_of(text))
    assert len(calls) <= 120000 < timeline["total"] and len(text) < 3 << 20
    assert [call.name for call in calls[:2]] == ["main", "outer"] and calls[1].lacks
    assert calls[0].instructions == report()["summary"]["instructions"]
    assert calls[-1].name == "last"
    assert [trigger["reason"] for trigger in timeline["triggers"]] == \
        [report()["snapshots"][0]["reason"]]


def test_only_a_conditional_branch_is_not_taken():
    """This trace contradicts its code, and says that some calls and returns fell through."""
    rows = report("-i", corpus("coresight/juno_r1_1"), "--by", "edge")["rows"]
    assert {row["kind"] for row in rows if row["not_taken"]} == {"conditional"}


def test_samples_have_the_views_that_need_no_trace(workload):
    write_samples(workload("decisions.c", "-O0"))
    data = data_of(page())
    assert data["sampled"] and not data["exact"] and data["by"] == "function"
    assert list(data["tables"]) == ["block", "function", "dso", "thread", "line"]
    assert [function["weight"] for function in data["code"]["functions"]] == [30, 10]


def test_a_stored_profile_has_the_same_page(workload):
    record(workload("decisions.c", "-O0"))
    itrace("export", "--to", "profile", "-o", "stored")
    stored, traced = data_of(page("-i", "stored")), data_of(page())
    assert stored["flame"] and stored["flame"] == traced["flame"]
    assert "every shard" in data_of(page("--shard", "1/2"))["no_flame"]
    assert stored["code"] == traced["code"]
    assert stored["tables"]["function"] == traced["tables"]["function"]


def test_hostile_names_add_no_markup_and_the_page_names_no_address(workload):
    record(workload("decisions.c", "-O0"))
    harmless = page()
    assert not re.search(r"https?:|url\(|@import|\bsrc=", harmless)
    record_hostile()
    hostile = page()
    assert tags_of(hostile) == tags_of(harmless)
    assert "<!--" not in hostile
    assert "</script><!--" in data_of(hostile)["code"]["functions"][0]["name"]
