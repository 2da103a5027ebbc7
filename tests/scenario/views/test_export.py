"""Every export format, read back. tests/interop gives them to their real consumers."""

import json
import os
import pty
import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from exports import (CALLS, LINES, consumer, export, known, line_of, own_instructions, read_folded,
                     read_lcov, read_pprof)
from harness import corpus, itrace, record, report, run, symbols

pytest_plugins = ["software_units"]

FORMATS = ["bolt", "autofdo", "llvm", "callgrind", "lcov", "folded", "pprof", "perfetto", "profile"]


@pytest.fixture
def program(unit):
    """It has been recorded, on Intel PT or on CoreSight."""
    path = unit.workload("known.c", compiler=f"{unit.isa}-linux-gnu-gcc")
    unit.record(path)
    return path


@pytest.fixture
def local(workload):
    """A copy that a test may change, on Intel PT."""
    path = Path(shutil.copy(workload("known.c"), "known")).resolve()
    record(path, flags=["-N"])
    return path


def pairs(text, pattern):
    return [(int(start, 16), int(end, 16), int(count))
            for start, end, count in re.findall(pattern, text, re.M)]


@pytest.mark.parametrize("to, ranges, branches", [
    ("bolt", r"^F (\w+) (\w+) (\d+)$", r"^B (?:X:)?(\w+) (\w+) (\d+) 0$"),
    ("llvm", r"^(\w+)-(\w+):(\d+)$", r"^(\w+)->(\w+):(\d+)$"),
    ("autofdo", r"^(\w+)-(\w+):(\d+)$", r"^(\w+)->(\w+):(\d+)$"),
], ids=["bolt", "llvm", "autofdo"])
def test_ranges_and_branches_give_the_counts(program, to, ranges, branches):
    text = export(to).stdout
    ranges, branches = pairs(text, ranges), pairs(text, branches)
    blocks = [row for row in report()["rows"] if row["dso"] == str(program)]
    assert len(blocks) > 20
    for block in blocks:
        address = int(block["address"], 16)
        assert sum(n for start, end, n in ranges if start <= address <= end) == block["count"]
    starts = symbols(program)
    assert {name: sum(n for _, to, n in branches if to == starts[name]) for name in CALLS} == CALLS
    if to != "bolt":
        lengths = [int(line) for line in text.splitlines() if line.isdigit()]
        assert lengths == [len(ranges), *[0] * (to == "autofdo"), len(branches)]


def test_each_format_has_its_own_address_base(workload):
    program = workload("known.c", "-no-pie")
    record(program)
    address = symbols(program)["rare"]
    assert f" {address:x} 100 0\n" in export("bolt").stdout
    assert f"->{address:x}:100\n" in export("llvm").stdout
    assert f"->{address - 0x400000:x}:100\n" in export("autofdo").stdout


def test_lcov_has_what_ran_and_what_did_not(program):
    lines, calls, branches = read_lcov(export("lcov").stdout)
    assert {line: lines[line] for line in LINES} == LINES
    assert calls == {**CALLS, "never": 0}
    assert sorted(branches[line_of("the choice")]) == ["100", "900"]
    assert branches[line_of("in never")] == ["-", "-"]


def read_callgrind(text):
    """Each function's own cost, its calls, and their cost."""
    names, own, calls, inclusive = {}, Counter(), Counter(), Counter()
    current, after_call = {}, False
    for line in text.splitlines():
        if match := re.fullmatch(r"(c?fn)=\((\d+)\)(?: (.*))?", line):
            current[match[1]] = names.setdefault(match[2], match[3])
        elif match := re.match(r"calls=(\d+)", line):
            calls[current["cfn"]] += int(match[1])
        elif match := re.fullmatch(r"0x\w+ \d+ (\d+)", line):
            costs, key = (inclusive, "cfn") if after_call else (own, "fn")
            costs[current[key]] += int(match[1])
        after_call = line.startswith("calls=")
    return own, calls, inclusive


def test_callgrind_has_costs_calls_and_jumps(program):
    text = export("callgrind").stdout
    own, calls, inclusive = read_callgrind(text)
    assert known(own) == own_instructions() and known(calls) == CALLS
    assert sum(own.values()) == report()["summary"]["instructions"]
    assert inclusive["choose"] == own["choose"] + own["rare"] + own["common"]
    assert inclusive["descend"] == own["descend"]
    assert re.search(rf"^jcnd=[19]00/1000 .*\n0x\w+ {line_of('the choice')}$", text, re.M)


def test_folded_and_pprof_have_the_stacks(program):
    stacks = read_folded(export("folded").stdout)
    assert sum(stacks.values()) == report()["summary"]["instructions"]
    assert [weight for stack, weight in stacks.items()
            if stack[-3:] == ("main", "choose", "rare")] == [own_instructions()["rare"]]
    assert max(stack.count("descend") for stack in stacks) == CALLS["descend"]
    export("pprof", "-o", "out")
    assert read_pprof("out") == stacks


def read_slices(text):
    """(name, begin, end, arguments) of each. Time never goes back, and every slice ends."""
    slices, stacks, times = [], defaultdict(list), Counter()
    for event in json.loads(text)["traceEvents"]:
        if event["ph"] == "M":
            continue
        stack = stacks[event["tid"]]
        assert event["ts"] >= times[event["tid"]]
        times[event["tid"]] = event["ts"]
        if event["ph"] == "B":
            stack.append(event)
        elif event["ph"] == "E":
            begin = stack.pop()
            slices.append((begin["name"], begin["ts"], event["ts"], event["args"]))
        else:
            assert event["name"].startswith("gap: ") and not stack
    assert not any(stacks.values())
    return slices


def test_perfetto_has_a_slice_for_each_call(program):
    slices = read_slices(export("perfetto").stdout)
    assert known(Counter(name for name, *_ in slices)) == CALLS
    assert sum(arguments["instructions"] for name, _, _, arguments in slices
               if name == "rare") == own_instructions()["rare"]
    assert all(end > begin for name, begin, end, _ in slices if name == "main")


def test_perfetto_filters_keep_the_slices_that_they_name(program):
    def slices(*flags):
        return read_slices(export("perfetto", *flags).stdout)

    def around(inner, outer):
        return [one for one in outer if one[1] <= inner[1] and inner[2] <= one[2]]

    every = slices()
    mains = [one for one in every if one[0] == "main"]
    assert slices("-S", "main,rare") == [one for one in every if one[0] in ("main", "rare")]
    assert known(Counter(one[0] for one in slices("--dsos", program.name))) == CALLS
    assert not set(CALLS) & {one[0] for one in slices("--dsos", "ld-*,libc*")}
    inside = slices("--graph-function", "main")
    assert inside == [one for one in every if around(one, mains)]
    assert slices("--graph-function", "main", "--max-stack", 1) == mains
    assert len(mains) < len(slices("--graph-function", "main", "--max-stack", 2)) < len(inside)
    lengths = sorted(round(1000 * (end - begin)) for _, begin, end, _ in every)
    assert slices("--min-duration", f"{lengths[-9]}ns") == \
        [one for one in every if round(1000 * (one[2] - one[1])) >= lengths[-9]]
    assert "nothing matches --graph-function absent" in \
        export("perfetto", "--graph-function", "absent").stderr
    assert "only with --to perfetto" in export("folded", "-S", "main", status=2).stderr


def test_perfetto_has_a_track_for_each_thread(x86):
    x86.record(x86.build("tasks.c", "-static"), "threads", 5)
    text = export("perfetto").stdout
    named = {event["tid"] for event in json.loads(text)["traceEvents"]
             if event.get("name") == "thread_name"}
    assert read_slices(text) and len(named) > 1
    assert named == {row["tid"] for row in report("--by", "thread")["rows"]}


@pytest.fixture
def gaps(workload):
    """A recording whose program is there, and whose libraries are not."""
    program = workload("known.c")
    record(program, flags=["-N"])
    copy = Path(f"root{program}")
    copy.parent.mkdir(parents=True)
    shutil.copy(program, copy)
    return ["--symfs", "root"]


def test_slices_are_closed_at_gaps(gaps):
    text = export("perfetto", *gaps).stdout
    assert "gap: no_code" in text
    assert any(arguments.get("cut") for name, *_, arguments in read_slices(text) if name == "main")


def test_every_format_warns_of_gaps_and_names_its_consumer(gaps):
    for to in FORMATS:
        result = export(to, *gaps, "-o", "it's out", "--strict", status=3)
        assert re.search(r"warning: the trace has \d+ gaps", result.stderr)
        assert any(word.endswith("it's out") for word in consumer(result))
        assert Path("it's out").stat().st_size and not result.stdout
        assert "warning" not in export(to, "-o", "out", "--strict").stderr


def test_dso_is_found_by_build_or_by_name(local):
    expected = export("bolt").stdout
    assert export("bolt", "--dso", shutil.copy(local, "renamed")).stdout == expected
    assert export("bolt", "--dso", "libc.so.6").stdout not in ("", expected)
    leaves = {stack[-1] for stack in read_folded(export("folded", "--dso", local).stdout)}
    assert "rare" in leaves and "printf" not in leaves
    assert "printf" not in read_callgrind(export("callgrind", "--dso", local).stdout)[0]
    assert "printf" not in {name for name, *_ in
                            read_slices(export("perfetto", "--dso", local).stdout)}


def test_a_wrong_dso_is_refused(local, workload):
    assert "another build" in export("llvm", "--dso", workload("known.c", "-O2"), status=1).stderr
    assert "no instructions of absent" in export("llvm", "--dso", "absent", status=1).stderr
    assert "every image" in export("profile", "--dso", local, "-o", "out", status=2).stderr


def test_the_default_dso_is_the_program_that_ran_most(workload):
    program = workload("known.c")
    record("env", program)
    result = export("bolt")
    assert str(program) in consumer(result) and "--dso FILE takes another" in result.stderr


def test_lcov_needs_lines(workload):
    record(workload("known.c", "-g0"))
    Path("out").write_text("earlier")
    assert "build it with -g" in export("lcov", "-o", "out", status=1).stderr
    assert [path.read_text() for path in Path().glob("out*")] == ["earlier"]


def test_hostile_names_stay_harmless(workload):
    name = '(1) a;b,"c"\nfn=d\x1b[2J'
    program = Path("$(x) 'y;z")
    run("objcopy", workload("known.c"), program)
    run("objcopy", "--redefine-sym", "rare=" + "r" * len(name), program)
    program.write_bytes(program.read_bytes().replace(b"r" * len(name), name.encode()))
    record(program.resolve())
    plain = name.replace("\n", r"\x0a").replace("\x1b", r"\x1b")
    for to in ("callgrind", "folded", "lcov", "perfetto"):
        result = export(to)
        assert "\x1b" not in result.stdout and "\nfn=d" not in result.stdout
    assert read_callgrind(export("callgrind").stdout)[1][plain] == 100
    assert any(stack[-2:] == ("choose", plain.replace(";", ":"))
               for stack in read_folded(export("folded").stdout))
    assert read_lcov(export("lcov").stdout)[1][plain.replace(",", "_")] == 100
    assert Counter(name for name, *_ in read_slices(export("perfetto").stdout))[name] == 100
    export("pprof", "-o", "out")
    assert any(stack[-1] == plain for stack in read_pprof("out"))
    command = export("bolt").stderr.splitlines()[-1]
    assert run("bash", "-c", f"set -- {command}; printf %s \"$2\"").stdout == str(program.resolve())


def test_where_the_output_may_not_go(local):
    master, terminal = pty.openpty()
    for to in ("pprof", "profile"):
        assert "terminal" in export(to, stdout=terminal, status=2).stderr
    os.close(terminal)
    os.close(master)
    assert "overwrite the input" in export("bolt", "-o", "./perf.data", status=2).stderr
    assert "No space left" in export("folded", "-o", "/dev/full", status=1).stderr
    assert "cannot create" in export("folded", "-o", "absent/out", status=1).stderr
    assert "--to FORMAT" in itrace("export", status=2).stderr
    assert "perfetto" in export("svg", status=2).stderr


def test_a_recording_comes_through_a_pipe(workload):
    stream = record(workload("standalone.c", "-nostdlib", "-static"), output="-", text=False,
                    status=None).stdout
    Path("perf.data").write_bytes(stream)
    for to in ("callgrind", "folded", "perfetto"):
        assert export(to, "-i", "-", input=stream, text=False).stdout.decode() == export(to).stdout


def test_samples_have_stacks_but_no_counts():
    samples = ["-i", corpus("perfdata/quipper-callgraph-3.8.data")]
    result = export("folded", *samples)
    assert "estimates" in result.stderr
    assert sum(read_folded(result.stdout).values()) == sum(
        row["samples"] for row in report(*samples)["rows"])
    for to in ("bolt", "callgrind", "perfetto"):
        assert "needs an instruction trace" in export(to, *samples, "-o", "out", status=1).stderr
