"""Each export goes through the command that itrace prints for it, and the counts are checked.

Some of these tools accept a wrong profile, so their exit status proves nothing.
"""

import re
import shutil
from pathlib import Path

import pytest

from exports import (CALLS, LINES, SOURCE, consumer, export, known, line_of,
                     own_instructions, read_lcov)
from harness import record, report, run

# The versions of Debian 12, or else of 13.
BOLT, LLVM = (16, 14) if shutil.which("/usr/lib/llvm-16/bin/llvm-bolt") else (19, 19)
DEBIAN_NAMES = {
    "perf2bolt": f"/usr/lib/llvm-{BOLT}/bin/perf2bolt",
    "llvm-bolt": f"/usr/lib/llvm-{BOLT}/bin/llvm-bolt",
    "llvm-profgen": f"llvm-profgen-{LLVM}",
    "flamegraph.pl": "/usr/share/perl5/Devel/NYTProf/flamegraph.pl",
}


def tool(name, *arguments):
    program = DEBIAN_NAMES.get(name, name)
    assert shutil.which(program), f"{program} is missing: run 'make setup test-interop'"
    return run(program, *arguments).stdout


def consume(to, *arguments):
    return tool(*consumer(export(to, "-o", "exported")), *arguments)


def number(text):
    return int(text.replace(",", ""))


def test_perf2bolt(recorded):
    consume("bolt")
    calls = dict.fromkeys(CALLS, 0)
    for line in Path("perf.fdata").read_text().splitlines():
        *_, target, offset, _, count = line.split()
        if target in CALLS and offset == "0":
            calls[target] += int(count)
    assert calls == CALLS
    graph = tool("llvm-bolt", "known", "-data", "perf.fdata", "-o", "unused", "--print-cfg",
                 "--print-only=choose")
    assert "Profile Acc : 100.0%" in graph
    assert {int(count) for count in re.findall(r"Exec Count +: (\d+)", graph)} == {100, 900, 1000}


def taken_at_the_choice():
    return int(re.search(r"^jcnd=([19]00)/1000 ", export("callgrind").stdout, re.M)[1])


@pytest.mark.parametrize("linking", ["pie", "no-pie"])
def test_a_program_is_optimised_with_bolt_and_runs(build_and_record, linking):
    build_and_record("gcc", f"-{linking}", f"-f{linking}")
    consume("bolt")
    tool("llvm-bolt", "known", "-data", "perf.fdata", "-o", "faster", "-reorder-blocks=ext-tsp")
    assert run("./faster", 5000).stdout == run("./known", 5000).stdout
    assert taken_at_the_choice() == 900
    record("./faster")
    assert taken_at_the_choice() == 100


def check_sample_profile(text):
    """Function heads, lines relative to a function's first, and the targets of calls."""
    heads = {name: int(count) for name, count in re.findall(r"^(\w+)[: ].*:(\d+)$", text, re.M)}
    assert [heads[name] for name in ("choose", "rare", "common", "descend")] == [1000, 100, 900, 20]
    body = re.search(r"^choose\b.*\n((?: .*\n)+)", text, re.M)[1]
    assert re.search(r"\b100 +rare:100$", body, re.M)
    assert re.search(r"\b900 +common:900$", body, re.M)
    offset = line_of("after the choice") - line_of("the choice") + 2
    assert re.search(rf"^ +{offset}: 1000$", body, re.M)


def test_create_llvm_prof(recorded):
    consume("autofdo")
    check_sample_profile(Path("code.prof").read_text())


def test_create_gcov(recorded):
    export("autofdo", "-o", "exported")
    tool("create_gcov", "--profiler=text", "--profile=exported", "--binary=known", "--gcov=afdo")
    check_sample_profile(tool("dump_gcov", "afdo"))


@pytest.mark.parametrize("linking", ["pie", "no-pie"])
def test_llvm_profgen(build_and_record, linking):
    """Version 14 takes x86 programs only."""
    build_and_record("gcc", f"-{linking}", f"-f{linking}")
    consume("llvm", "--format=text")
    check_sample_profile(Path("code.prof").read_text())


def test_callgrind_annotate(recorded):
    def costs(text):
        return {name: number(cost) for cost, name in
                re.findall(r"^ *([\d,]+) \(.*\) +\S*known.c:(\w+) ", text, re.M)}

    text, own = consume("callgrind", "--threshold=100"), own_instructions()
    assert known(costs(text)) == own
    total = re.search(r"([\d,]+) \(.*PROGRAM TOTALS", text)[1]
    assert number(total) == report()["summary"]["instructions"]
    assert re.search(r"=> .*known.c:rare \(100x\)", text)
    inclusive = costs(consume("callgrind", "--threshold=100", "--inclusive=yes", "--auto=no"))
    assert inclusive["choose"] == own["choose"] + own["rare"] + own["common"]
    assert inclusive["descend"] == own["descend"]


def test_lcov(recorded):
    assert "functions..: 85.7% (6 of 7 functions)" in consume("lcov")
    assert list(Path("coverage").rglob(f"{SOURCE.name}.gcov.html"))
    tool("lcov", "--rc", "lcov_branch_coverage=1", "-a", "exported", "-a", "exported", "-o", "sum")
    lines, calls, branches = read_lcov(Path("sum").read_text())
    assert {line: lines[line] / 2 for line in LINES} == LINES
    assert {name: count / 2 for name, count in known(calls).items()} == CALLS
    assert sorted(branches[line_of("the choice")]) == ["1800", "200"]


def test_flamegraph(recorded):
    export("folded", "-o", "exported")
    picture = tool("flamegraph.pl", "--minwidth", "0", "exported")
    widths = {name: number(count) for name, count in
              re.findall(r"<title>(\w+) \(([\d,]+) samples", picture)}
    own = own_instructions()
    assert widths["all"] == report()["summary"]["instructions"]
    assert widths["choose"] == own["choose"] + own["rare"] + own["common"]


def test_pprof(recorded):
    def top(*flags):
        *command, path = consumer(export("pprof", "-o", "exported"))
        text = tool(*command, "-nodefraction=0", *flags, path)
        assert "File: known\n" in text
        rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(\w+)$", text, re.M)
        return ({name: int(flat) for flat, _, name in rows},
                {name: int(total) for _, total, name in rows})

    own, (flat, cumulative) = own_instructions(), top()
    assert known(flat) == own
    assert cumulative["choose"] == own["choose"] + own["rare"] + own["common"]
    assert known(top("-sample_index=calls")[0]) == CALLS
