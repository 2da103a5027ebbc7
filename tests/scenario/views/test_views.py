"""Every view of a trace, on programs whose answers are known, for PT and for CoreSight."""

import csv
import io
import os
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from software_units import ARM_SYSROOT
from hardware import Execution
from harness import WORKLOADS, corpus, itrace, line_in, record, report, require, run
from timeline import BASE, Elf, Timeline

VIEWS = "block function caller dso thread line edge loop".split()
ROUNDS = 20  # of stacks.cc
REAL_ENVIRONMENT = dict(os.environ)  # rustup looks for its toolchains in the real home


class Traced:
    def __init__(self, program, isa, folder, *flags):
        self.program, self.isa, self.data = program, isa, folder / "perf.data"
        record(program, isa=isa, flags=flags, output=self.data,
               env={"HOME": folder, "PATH": "/usr/bin"})

    def rows(self, view, *flags):
        return report("-i", self.data, "--by", view, *flags)["rows"]

    def own(self, view, *flags):
        return self.rows(view, "--dsos", self.program.name, *flags)


@pytest.fixture(scope="module", params=["x86_64", "aarch64"])
def trace(request, workload, tmp_path_factory):
    def build_and_record(source, *flags):
        compiler = f"{request.param}-linux-gnu-{'g++' if source.endswith('.cc') else 'gcc'}"
        return Traced(workload(f"views/{source}", *flags, compiler=compiler), request.param,
                      tmp_path_factory.mktemp("trace"),
                      *["--sysroot", ARM_SYSROOT] * (request.param == "aarch64"))
    return build_and_record


@pytest.fixture(scope="module")
def shapes(trace):
    return trace("shapes.c")


@pytest.fixture(scope="module")
def stacks(trace):
    return trace("stacks.cc", "-O2")


def line_of(words):
    return line_in(WORKLOADS / "views/shapes.c", f"/* {words} */")


def sums(rows, value, *keys):
    totals = Counter()
    for row in rows:
        totals[tuple(row[key] for key in keys) if keys[1:] else row[keys[0]]] += row[value]
    return totals


def callers(traced, symbol):
    return sums(traced.rows("caller", "--symbols", symbol), "calls", "caller")


@pytest.mark.parametrize("view", VIEWS[:6])
def test_totals_add_up(shapes, view):
    result = report("-i", shapes.data, "--by", view)
    weights = [row["instructions"] for row in result["rows"]]
    assert result["exact"] and result["by"] == view
    assert sum(weights) == result["summary"]["instructions"]
    assert weights == sorted(weights, reverse=True) and weights[-1] > 0
    assert result["rows"][-1]["cumulative"] == 100


def check_totals(*arguments):
    results = {view: report(*arguments, "--by", view) for view in VIEWS}
    total = results["block"]["summary"]["instructions"]
    for view in VIEWS[:6]:
        assert sum(row["instructions"] for row in results[view]["rows"]) == total, view
    loops = results["loop"]["rows"]
    assert (sum(row["self_instructions"] for row in loops) ==
            sum(row["instructions"] for row in loops if row["depth"] == 1) <= total)
    for view in "function", "caller":
        for row in report(*arguments, "--by", view, "--children")["rows"]:
            assert row["instructions"] <= row["inclusive"] <= total
    return total


@pytest.mark.parametrize("seed", range(int(os.environ.get("ITRACE_SEEDS", 3))))
def test_totals_of_random_executions(seed):
    features = "tsc compress_returns far interrupts transactions stale_returns damage".split()
    Execution(*features, cpus=2, threads=3, seed=seed).per_cpu_recording().write()
    assert check_totals()


@pytest.mark.parametrize("name", ["juno_r1_1", "tc2-ptm-rstk-t32", "ete_spec_1"])
def test_totals_of_public_captures(name):
    assert check_totals("-i", corpus("coresight") / name)


@pytest.mark.parametrize("view", VIEWS)
def test_formats_and_limits_agree(shapes, view):
    rows = shapes.rows(view)
    table = itrace("report", "-i", shapes.data, "--by", view, "--format", "csv").stdout
    lines = list(csv.DictReader(io.StringIO(table)))
    assert len(lines) == len(rows) > 0
    for line, row in zip(lines, rows):
        assert list(line) == list(row)
        for key in row.keys() - {"frames"}:
            assert (type(row[key])(line[key]) if line[key] else None) == row[key]
    assert shapes.rows(view, "-n", 5, "-j", 2, "--unit-size", 1024) == rows[:5]
    text = itrace("report", "-i", shapes.data, "--by", view).stdout
    assert len(text.split("\n\n")[1].splitlines()) == 1 + min(20, len(rows))


def test_coverage(shapes):
    result = report("-i", shapes.data)
    weights, summary = [row["instructions"] for row in result["rows"]], result["summary"]
    assert summary["blocks"] == len(weights) and list(summary["coverage"]) == ["50", "90", "99"]
    for percent, count in summary["coverage"].items():
        assert 100 * sum(weights[:count - 1]) < int(percent) * sum(weights)
        assert 100 * sum(weights[:count]) >= int(percent) * sum(weights)


def test_functions_and_callers(shapes):
    calls = dict(main=1, few=1, repeat=2, leaf=5074, nest=7, rare=55, fibonacci=1973, work=1)
    functions, pairs = shapes.own("function"), shapes.own("caller")
    assert calls.items() <= sums(functions, "calls", "symbol").items()
    assert calls.items() <= sums(pairs, "calls", "symbol").items()
    assert sums(pairs, "instructions", "symbol") == sums(functions, "instructions", "symbol")
    assert callers(shapes, "leaf") == dict(repeat=5003, dispatch=70, few=1)
    assert callers(shapes, "fibonacci") == dict(main=1, fibonacci=1972)


def test_children(shapes):
    rows = shapes.rows("function", "--children")
    own, total = sums(rows, "instructions", "symbol"), sums(rows, "inclusive", "symbol")
    leaf, rare = own["leaf"] // 5074, own["rare"] // 55
    assert total["fibonacci"] == own["fibonacci"]
    assert total["repeat"] == own["repeat"] + 5003 * leaf
    assert total["dispatch"] == own["dispatch"] + 70 * leaf + 30 * rare
    assert rows == sorted(rows, key=lambda row: -row["inclusive"])
    pairs = sums(shapes.own("caller", "--children"), "inclusive", "caller", "symbol")
    assert pairs["few", "repeat"] + pairs["work", "repeat"] == total["repeat"]


def test_threads_and_images(shapes):
    threads = {row["comm"]: row for row in shapes.rows("thread")}
    assert threads.keys() == {"shapes", "worker"}
    assert threads["worker"]["pid"] == threads["shapes"]["tid"] != threads["worker"]["tid"]
    alone = shapes.rows("function", "--tid", threads["worker"]["tid"])
    assert sum(row["instructions"] for row in alone) == threads["worker"]["instructions"]
    assert sums(alone, "calls", "symbol")["leaf"] == 5000
    assert (sums(shapes.rows("dso"), "instructions", "dso") ==
            sums(shapes.rows("block"), "instructions", "dso"))


def test_lines_with_inlined_frames(shapes):
    found = {tuple((frame["function"], frame["line"]) for frame in row["frames"]): row["count"]
             for row in shapes.rows("line", "--symbols", "host") if row["function"] == "inner"}
    inner = "inner", line_of("inner")
    assert found == {(inner, ("outer", line_of("outer")), ("host", line_of("first site"))): 100,
                     (inner, ("host", line_of("second site"))): 30}
    block = shapes.rows("block", "--symbols", "rare")[0]
    named = run("addr2line", "-e", shapes.program, block["address"]).stdout.strip()
    assert named == f"{block['file']}:{block['line']}"


def test_edges(shapes):
    rows = shapes.own("edge")
    decision, = (row for row in rows
                 if row["line"] == line_of("decision") and row["kind"] == "conditional")
    assert sorted((decision["taken"], decision["not_taken"])) == [25, 75]
    assert {row["target_symbol"]: (row["taken"], row["taken_share"]) for row in rows
            if (row["symbol"], row["kind"]) == ("dispatch", "indirect_call")} == dict(
                leaf=(70, 70), rare=(30, 30))
    assert sums(rows, "count", "symbol", "kind")["fibonacci", "return"] == 1973


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
def test_loops(trace, level):
    traced = trace("shapes.c", level)
    rows = traced.rows("loop", "--symbols", "nest,repeat,fibonacci", "--sort", "iterations")
    assert [(row["symbol"], row["depth"], row["entries"], row["iterations"], row["mean_trip_count"])
            for row in rows] == [("repeat", 1, 2, 5003, 2501.5), ("nest", 2, 70, 1750, 25),
                                 ("nest", 1, 7, 70, 10)]
    assert rows[2]["instructions"] == rows[2]["self_instructions"] + rows[1]["instructions"]


def test_stacks_survive_every_way_out(stacks):
    assert callers(stacks, "mark") == dict(
        tail_calls=ROUNDS, long_jumps=ROUNDS, exceptions=ROUNDS, signals=2 * ROUNDS,
        handler=2 * ROUNDS)
    assert callers(stacks, "ping") == dict(tail_calls=ROUNDS, pong=50 * ROUNDS)
    assert callers(stacks, "space::Thrower<int, char>::go") == dict(dive=ROUNDS)
    assert callers(stacks, "*getpid") == dict(signals=2 * ROUNDS)
    rows = stacks.own("caller", "--children")
    called = {row["symbol"]: row["inclusive"] for row in rows if row["caller"] == "main"}
    main, = (row for row in rows if row["symbol"] == "main")
    for name in "tail_calls", "long_jumps", "signals":
        assert called[name] < called["last"] / 10
    assert 0.99 * main["inclusive"] < sum(called.values()) < main["inclusive"]


def test_a_loop_goes_on_after_a_catch(stacks):
    row, = stacks.rows("loop", "--symbols", "catching_loop")
    assert (row["entries"], row["iterations"]) == (1, 30)


def test_a_start_in_mid_stack_learns_its_callers(workload):
    record(workload("views/stacks.cc", "-O2"), flags=["-Se8K"])
    rows = report("--by", "caller", "--children")["rows"]
    last, = (row for row in rows if row["symbol"] == "last")
    main, = (row for row in rows if row["symbol"] == "main")
    assert (last["caller"], last["calls"], main["calls"]) == ("main", 0, 0)
    assert main["inclusive"] == main["instructions"] + last["inclusive"]
    loop = report("--by", "loop")["rows"][0]
    assert loop["symbol"] == "last" and loop["entries"] <= 1 and 1000 < loop["iterations"] < 100000


def test_stacks_from_a_pipe(shapes):
    stream = record(shapes.program, isa=shapes.isa, output="-", text=False,
                    flags=["--sysroot", ARM_SYSROOT] * (shapes.isa == "aarch64"))
    result = report("-i", "-", "--by", "caller", "-S", "leaf", input=stream.stdout, text=False)
    assert sums(result["rows"], "calls", "caller") == dict(repeat=5003, dispatch=70, few=1)


def test_sorting_and_filters(shapes):
    rows = shapes.rows("block")

    def addresses(rows):
        return [(row["dso"], row["address"]) for row in rows]

    def check(expected, *flags):
        assert addresses(shapes.rows("block", *flags)) == addresses(expected) != []

    check(sorted(rows, key=lambda row: (-row["count"], row["length"])), "--sort=count,length:asc")
    check(sorted(rows, key=lambda row: (not row["symbol"], row["symbol"] or "")), "--sort=symbol")
    check([row for row in rows if row["symbol"] in ("leaf", "nest")], "--symbols=leaf,ne*")
    check([row for row in rows if row["dso"] == str(shapes.program)], "--dsos", shapes.program)
    check([row for row in rows if "libc.so" in row["dso"]], "--dsos=nothing,libc.so.6")
    check([row for row in rows if row["share"] >= 1.5], "--percent-limit=1.5")
    revisits = [row["revisit_ns"] for row in shapes.rows("block", "--sort=revisit")]
    known = [revisit for revisit in revisits if revisit is not None]
    assert revisits[:len(known)] == sorted(known, reverse=True)


def test_revisit_across_seconds():
    library = Elf("library.so", often=3, once=2)
    timeline = Timeline()
    timeline.load(library)
    for time in 999_999_990, 1_000_000_010, 21_000_000_001:
        timeline.visit(BASE + library.addresses["often"], time)
    timeline.visit(BASE + library.addresses["once"], 22_000_000_000).finish().write()
    assert {row["symbol"]: row["revisit_ns"] for row in report()["rows"]} == dict(
        often=10_000_000_005.5, once=None)
    assert " 10.0 s " in itrace("report").stdout


def test_revisit_is_unknown_within_one_tick_of_the_clock():
    library = Elf("library.so", often=3)
    timeline = Timeline()
    timeline.load(library)
    for _ in range(3):
        timeline.visit(BASE + library.addresses["often"], 10)
    timeline.finish().write()
    assert [(row["count"], row["revisit_ns"]) for row in report()["rows"]] == [(3, None)]


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]])
def test_rust_names(mangling):
    run(require("rustc"), *mangling, WORKLOADS / "views/names.rs", env=REAL_ENVIRONMENT)
    record("./names")
    rows = report("--by", "function", "--symbols", "*::area")["rows"]
    assert sums(rows, "calls", "symbol") == {
        "<names::geometry::Square as names::geometry::Shape>::area": 123}


def test_mangled_names_need_no_compiler():
    names = {"_RNvNtCs1234_4shop4cart5total": "shop::cart::total",
             "_ZN4shop4cart3add17h0123456789abcdefE": "shop::cart::add",
             "_ZN4shop12a..cold..Box3add17h0123456789abcdefE": "shop::a::cold::Box::add",
             "_ZN3BoxIicE4openEv": "Box<int, char>::open"}
    library = Elf("library.so", **dict.fromkeys(names, 2))
    timeline = Timeline()
    timeline.load(library)
    for time, name in enumerate(names, 1):
        timeline.visit(BASE + library.addresses[name], time)
    timeline.finish().write()
    rows = report("--by", "function", "--symbols", ",".join(names.values()))["rows"]
    assert sums(rows, "calls", "symbol") == dict.fromkeys(names.values(), 1)


def callgrind_counts(program):
    """Instructions by function, for the program's own."""
    run(require("valgrind"), "--tool=callgrind", "--callgrind-out-file=out", "--skip-plt=no",
        "--compress-strings=no", "--separate-recs=1", "--demangle=no", program)
    counts, image, function, is_call = Counter(), None, None, False
    for line in Path("out").read_text().splitlines():
        image = line[3:] if line.startswith("ob=") else image
        function = line[3:] if line.startswith("fn=") else function
        if re.match(r"[-+*\d]", line) and not is_call and Path(image) == program:
            counts[function] += int(line.split()[1])
        is_call = line.startswith("calls=")
    return counts


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_functions_match_callgrind(workload, level):
    program = Path(shutil.copy(workload("views/shapes.c", level), ".")).resolve()
    record(program)
    ours = sums(report("--by", "function", "--dsos", program)["rows"], "instructions", "symbol")
    theirs = callgrind_counts(program)
    names = "main leaf repeat few nest rare choose dispatch fibonacci host work".split()
    assert {name: ours[name] for name in names} == {name: theirs[name] or None for name in names}
