"""Inlined functions in the views and the exports, and the forms that their DWARF comes in."""

import csv
import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from exports import export, read_folded, read_pprof
from harness import WORKLOADS, itrace, line_in, record, report, require, run, symbols
from perfdata import PER_CPU, Recording, Sample

pytest_plugins = ["software_units"]

SOURCE = WORKLOADS / "views/layers.c"
REAL_ENVIRONMENT = dict(os.environ)
# The instructions of leaf() under each chain of callers, and of middle(), which also calls.
STACKS = {("main", "leaf"): 3, ("main", "middle"): 3000, ("main", "middle", "leaf"): 3000,
          ("main", "middle", "real", "leaf"): 3000, ("main", "middle", "real"): 1000}
LEAF = 6003


@pytest.fixture
def layers(workload):
    record(workload(SOURCE))
    return workload(SOURCE)


def rows(*arguments):
    return {row["symbol"]: row for row in report("-d", "layers", *arguments)["rows"]}


def from_main(stacks):
    """Those of STACKS' kind, without the callers of main()."""
    return {stack[stack.index("main"):]: weight for stack, weight in stacks.items()
            if "main" in stack and stack[-1] in ("leaf", "middle", "real")}


def annotate(*arguments):
    return json.loads(itrace("annotate", "--format", "json", *arguments).stdout)


def test_known_counts_on_every_unit(unit):
    unit.record(unit.workload(SOURCE, compiler=f"{unit.isa}-linux-gnu-gcc"))
    functions = rows("--inline", "--children")
    assert {name: (row["instructions"], row["inclusive"], row["inlined"], row["calls"])
            for name, row in functions.items() if name in ("leaf", "middle", "real")} == {
        "leaf": (LEAF, LEAF, True, None), "middle": (3000, 10000, True, None),
        "real": (1000, 4000, False, 1000)}
    assert functions["main"]["inclusive"] == rows("--children")["main"]["inclusive"]
    assert "inlined" not in rows("--by", "function")["main"]

    callers = report("--inline", "--by", "caller")
    assert sum(row["instructions"] for row in callers["rows"]) == callers["summary"]["instructions"]
    assert {(row["caller"], row["symbol"]): row["instructions"] for row in callers["rows"]
            if row["symbol"] in ("leaf", "real")} == {
        ("main", "leaf"): 3, ("middle", "leaf"): 3000, ("real", "leaf"): 3000,
        ("middle", "real"): 1000}
    assert from_main(read_folded(export("folded", "--inline").stdout)) == STACKS


def test_a_caller_that_a_snapshot_reveals_has_its_inlined_calls(workload):
    record(workload(SOURCE), "3000000", flags=["-Se", "-m,64K"])
    stacks = from_main(read_folded(export("folded", "--inline").stdout))
    assert stacks.keys() == STACKS.keys() and stacks["main", "leaf"] == 3


@pytest.mark.parametrize("mode", ["ring", "twins"])
def test_the_real_frames_are_the_same_across_stack_switches(native, mode):
    native.record(native.build("switches.c", "-static"), mode)
    real = {row["symbol"] for row in report("--children")["rows"]}
    stacks = Counter()
    for stack, weight in read_folded(export("folded", "--inline").stdout).items():
        stacks[tuple(name for name in stack if name in real or "+0x" in name)] += weight
    assert stacks == read_folded(export("folded").stdout)
    assert report("--children", "--inline")["stacks_exact"] is (mode == "ring")


def test_the_exports(layers):
    export("pprof", "--inline", "-o", "exported")
    assert from_main(read_pprof("exported")) == STACKS
    export("callgrind", "--inline", "-o", "exported")
    text = run(require("callgrind_annotate"), "--inclusive=yes", "--threshold=100", "--auto=no",
               "exported").stdout
    costs = {name: cost for cost, name in re.findall(r"([\d,]+) \(.*layers.c:(\w+) \[", text)}
    assert (costs["leaf"], costs["middle"], costs["real"]) == ("6,003", "10,000", "4,000")
    assert "--inline goes with" in export("lcov", "--inline", status=2).stderr


def test_a_stored_profile_has_own_counts_only(layers):
    export("profile", "-o", "stored")
    assert rows("--inline", "-i", "stored")["leaf"]["instructions"] == LEAF
    assert "recording" in export("folded", "--inline", "-i", "stored", status=1).stderr


def test_samples(workload):
    program = workload(SOURCE, "-no-pie")
    call = re.search(r"(\w+):.*call.*<real>", run("objdump", "-d", program).stdout)
    recording = Recording()
    event = recording.event("cpu-clock", sample_type=PER_CPU | Sample.CALLCHAIN)
    recording.mmap2(7, 0x400000, 0x10000, program)
    real = symbols(program)["real"]
    recording.sample(event, pid=7, time=1, ip=real, callchain=[real, int(call[1], 16) + 5])
    recording.write()
    assert export("folded", "--inline").stdout == "main;middle;real;leaf 1\n"
    assert {name: row["samples"] for name, row in rows("--inline").items()} == {"leaf": 1}


def test_diff(layers):
    record(layers, "1500", output="longer.data")
    for flags in (["--inline"], ["-S", "leaf"]):
        result = itrace("diff", *flags, "--format", "json", "perf.data", "longer.data")
        assert {row["symbol"]: row["change"] for row in json.loads(result.stdout)["rows"]}[
            "leaf"] == 3000


def test_symbols_takes_inlined_names_without_the_flag(layers):
    assert {name: row["instructions"] for name, row in
            rows("--by", "function", "-S", "leaf").items()} == {"leaf": LEAF}
    assert rows("--by", "function", "-S", "real")["real"]["instructions"] == 4000
    assert rows("--children", "-S", "main,middle")["middle"]["inclusive"] == 10000
    lines = Counter()
    for row in report("--by", "line", "-S", "middle")["rows"]:
        lines[row["function"]] += row["instructions"]
    assert lines == {"middle": 3000, "leaf": 3000}
    assert {row["symbol"] for row in report("-S", "leaf")["rows"]} == {"main", "real"}


def test_annotate(layers):
    result = annotate("leaf")
    assert [(function["symbol"], function["inlined_function"], function["instructions"])
            for function in result["functions"]] == [("main", "leaf", 3003), ("real", "leaf", 3000)]
    assert {row["text"] for row in result["rows"]} == {"nop"}
    chain = [("leaf", line_in(SOURCE, "/* in leaf")), ("middle", line_in(SOURCE, "middle calls")),
             ("main", line_in(SOURCE, "main calls"))]
    assert chain in [[(frame["function"], frame["line"]) for frame in row["frames"]]
                     for row in annotate("main")["rows"]]
    text = itrace("annotate", "middle@layers").stdout
    assert "middle, inlined into main in " in text and ": 6,000 instructions" in text
    assert f"in leaf < middle (layers.c:{chain[1][1]}) < main (layers.c:{chain[2][1]})" in text
    table = csv.DictReader(itrace("annotate", "--format", "csv", "leaf").stdout.splitlines())
    assert all(row["frames"].startswith("leaf (") for row in table)


def test_latency_names_the_functions_to_measure_instead(layers):
    assert re.search(r"'leaf' was inlined.*\n.*main, real",
                     itrace("latency", "leaf", status=1).stderr)


def test_local_cpp_functions_have_their_whole_names(workload):
    record(workload("views/local_names.cc"))
    assert [(row["symbol"], row["instructions"]) for row in
            report("--inline", "-d", "local_names")["rows"] if row["inlined"]] == [
        ("main::{lambda}::operator()", 3), ("main::{lambda}::operator()", 2),
        ("shop::(anonymous namespace)::till::ring", 1)]


def test_rust():
    run(require("rustc"), "-O", "-g", WORKLOADS / "views/layers.rs", env=REAL_ENVIRONMENT)
    record("./layers")
    assert sum(row["count"] for row in annotate("layers::leaf")["rows"]
               if row["text"] == "nop") == 3000
    assert re.search(r";layers::main;.*for_each.*;layers::leaf 3\d{3}\n",
                     export("folded", "--inline").stdout)


def build_and_record(*flags):
    run(require("gcc"), "-O1", "-g", *flags, "-o", "layers", SOURCE)
    record("./layers")


@pytest.mark.parametrize("flags", [["-Wl,--compress-debug-sections=zstd"], ["-gsplit-dwarf"],
                                   ["-gsplit-dwarf", "-gdwarf-4"]])
def test_other_forms_of_dwarf(flags):
    build_and_record(*flags)
    result = itrace("report", "--by", "line", "--format", "json", "-S", "leaf")
    assert result.stderr.count("warning") == 0
    assert {(row["file"], row["line"], row["frames"][1]["file"])
            for row in json.loads(result.stdout)["rows"]} == {
        (str(SOURCE), line_in(SOURCE, "/* in leaf"), str(SOURCE))}
    assert rows("--inline")["leaf"]["instructions"] == LEAF


def test_a_missing_dwo_file_is_named():
    build_and_record("-gsplit-dwarf")
    [part] = Path().glob("*.dwo")
    part.unlink()
    assert re.search(f"warning: cannot read the split DWARF .*{part}",
                     itrace("report", "--inline").stderr)


def test_a_damaged_zstd_section_is_named():
    run(require("gcc"), "-g", "-Wl,--compress-debug-sections=zstd", "-o", "layers", SOURCE)
    Path("layers").write_bytes(Path("layers").read_bytes().replace(b"\x28\xb5\x2f\xfd", b"oops"))
    record("./layers")
    assert re.search(r"warning: .*layers: \.debug_\w+ is damaged",
                     itrace("report", "--by", "line").stderr)
