"""Code without symbols: its functions, where else names come from, and the advice on them."""

import json
import lzma
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from harness import BUILD, WORKLOADS, itrace, record, report, require, run, symbols
from software_units import Unit
from terminal import on_terminal
from timeline import BASE, PID, Jitdump, Timeline, code

CALLS = dict(main=1, middle=100, by_pointer=100, leaf=200)


@pytest.fixture(params=["native x86_64", "emulated aarch64"])
def machine(request, workload):
    return Unit(*request.param.split(), workload)


def functions(*arguments):
    return report("--by", "function", "--dsos", "bare", *arguments)["rows"]


def advice():
    return re.findall(r"^Names +(.*)", itrace("report").stdout, re.M)


def record_stripped(unit, *flags, strip=()):
    """Gives the address of each function that the program had a symbol for."""
    program = unit.build("names/stripped.c", *flags)
    run(f"{unit.isa}-linux-gnu-strip", *strip, "-o", "bare", program)
    unit.record("./bare")
    return {name: hex(address) for name, address in symbols(program).items() if name in CALLS}


@pytest.mark.parametrize("strip", [(), ("-R", ".eh_frame", "-R", ".eh_frame_hdr")],
                         ids=["unwind information", "calls"])
def test_each_function_has_a_row_and_a_place_in_the_stack(machine, strip):
    addresses = record_stripped(machine, strip=strip)
    label = {name: f"bare+{address}" for name, address in addresses.items()}
    rows = {row["address"]: row for row in functions() if row["symbol"] is None}
    assert {name: rows[address]["calls"] for name, address in addresses.items()} == CALLS
    assert None not in rows
    assert f" {label['leaf']} " in itrace("report", "--by", "function").stdout
    assert {row["caller_address"]: row["calls"] for row in
            report("--by", "caller", "-S", label["leaf"])["rows"]} == {
                addresses["middle"]: 100, addresses["by_pointer"]: 100}
    assert ";".join(label[name] for name in CALLS) + " " in \
        itrace("export", "--to", "folded", "-o", "-").stdout

    calls = json.loads(itrace("latency", "--format", "json", label["leaf"]).stdout)
    assert (calls["symbol"], calls["address"], calls["calls"]) == (None, addresses["leaf"], 200)
    assert sum(call["instructions"] for call in calls["rows"]) == \
        rows[addresses["leaf"]]["instructions"]

    before = functions()
    itrace("export", "--to", "profile", "-o", "stored")
    machine.record("./bare", flags=["-S", "--snapshot-on", label["by_pointer"]], output="moment")
    assert [row["calls"] for row in functions("-i", "moment", "-S", label["by_pointer"])] == [1]
    assert strip or label["middle"] in itrace("script", "-i", "moment", "--last", "1").stdout
    Path("bare").unlink()
    shutil.rmtree("home/.debug")
    assert functions("-i", "stored") == before


def test_a_trigger_must_be_the_start_of_a_function(workload):
    unit = Unit("native", "x86_64", workload)
    inside = hex(int(record_stripped(unit)["leaf"], 16) + 1)
    refusal = unit.record("./bare", flags=["-S", "--snapshot-on", f"bare+{inside}"], status=None)
    assert refusal.returncode and f"starts at {inside}" in refusal.stderr


def test_a_diff_compares_addresses_only_within_one_build(workload):
    unit = Unit("native", "x86_64", workload)

    def nameless():
        rows = json.loads(itrace("diff", "--format", "json", "--dsos", "bare", "first",
                                 "perf.data").stdout)["rows"]
        return {row["address"] for row in rows if row["symbol"] is None}

    addresses = record_stripped(unit)
    shutil.copy("perf.data", "first")
    assert nameless() >= set(addresses.values())
    record_stripped(unit, "-O0")
    assert nameless() == {None}


def test_mini_debug_info_and_the_advice_without_it(workload):
    unit = Unit("native", "x86_64", workload)
    program = unit.build("names/stripped.c")
    record_stripped(unit)
    [line] = advice()
    assert re.match(r"\d+% is in bare, without symbols: .*DEBUGINFOD_URLS", line)
    assert max(map(len, on_terminal(columns=80, NO_COLOR="1").splitlines())) <= 80

    run("objcopy", "--only-keep-debug", program, "inner")
    run("strip", "--strip-debug", "inner")
    packed = lzma.compress(Path("inner").read_bytes())
    stripped = Path("bare").read_bytes()

    def embed(content):
        Path("bare").write_bytes(stripped)
        Path("inner.xz").write_bytes(content)
        run("objcopy", "--add-section", ".gnu_debugdata=inner.xz", "bare")

    embed(packed)
    assert {row["symbol"]: row["calls"] for row in functions()}.items() >= CALLS.items()
    assert advice() == []
    embed(packed[:-40])
    assert "MiniDebugInfo cannot be read: it is damaged" in advice()[0]


def test_a_stripped_go_program_has_the_functions_that_go_lists(tmp_path_factory):
    run(require("go"), "build", "-o", "whole", WORKLOADS / "software/names/counted.go",
        env=os.environ | {"GOCACHE": str(tmp_path_factory.getbasetemp() / "go")})
    run("strip", "-o", "bare", "whole")
    listing = run(BUILD / "tests" / "show_image", "bare", "symbols").stdout.splitlines()
    found = {line.split("\t")[2]: int(line.split("\t")[0], 16) for line in listing}
    listed = run("nm", "whole").stdout
    for name in "main.main", "main.(*counter).add", "runtime.mallocgc":
        assert f"{found[name]:016x} T {name}\n" in listed
    record("./bare")
    assert json.loads(itrace("latency", "--format", "json",
                             "main.(*counter).add").stdout)["calls"] == 100


def test_a_jitdump_names_the_code_that_a_software_unit_saves(machine):
    machine.record(machine.build("names/jitdump.c"))
    result = report("--by", "function", "--dsos", "jit-*,perf-*")
    counts = Counter()
    for row in result["rows"]:
        counts[row["symbol"]] += row["instructions"]
    assert result["exact"]
    assert counts == {"first": 2002, "patched": 202 + 402, "second": 6002, None: 120002}
    assert "in generated code, without names" in advice()[0]


def test_a_jitdump_whose_header_has_the_time_of_day():
    dump = Jitdump(created=1_700_000_000_000_000)
    dump.load(10**12, BASE, "early", code(10))
    dump.load(10**12 + 100, BASE, "late", code(3))
    timeline = Timeline().mmap2(PID, 2 * BASE, 4096, dump.path, time=10)
    timeline.visit(BASE, 50).visit(BASE, 150).finish().write()
    assert {row["symbol"]: row["instructions"] for row in report("--by", "function")["rows"]} == {
        "early": 10, "late": 3}
