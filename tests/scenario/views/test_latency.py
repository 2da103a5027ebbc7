"""itrace latency on calls whose lengths are known."""

import json
import re
import shlex
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest

from software_units import unit, x86  # noqa: F401
from hardware import PAGE_SIZE, PID, start_recording
from harness import HOST_ISA, itrace, record, report, run, symbols

NOTE = 65


@pytest.fixture
def recorded(unit, workload):  # noqa: F811
    program = workload("calls_of_known_length.c", compiler=f"{unit.isa}-linux-gnu-gcc")
    unit.record(program, terms="cyc")


def latency(*arguments):
    return json.loads(itrace("latency", "--format", "json", *arguments).stdout)


def test_every_call_is_measured_and_a_long_loop_is_named(recorded):
    result = latency("spin@calls_of_known_length", "-n", "0")
    lengths = Counter(row["instructions"] for row in result["rows"])
    (short, short_count), (long, _) = lengths.most_common()
    assert (result["calls"], result["cut_calls"], short_count) == (100, 0, 99)
    assert len({row["tid"] for row in result["rows"]}) == 2
    assert 99 * short + long == \
        sum(row["instructions"] for row in report()["rows"] if row["symbol"] == "spin")
    spread = result["instructions"]
    assert (spread["p50"], spread["p99"], spread["max"]) == (short, short, long)
    assert sum(bucket["calls"] for bucket in result["duration_ns"]["histogram"]) == 100
    assert result["resolution_ns"] > 0

    explained, = [call for call in result["slowest"] if call["branches"]]
    branch, = explained["branches"]
    assert explained["instructions"] == long
    assert (branch["reason"], branch["count"], branch["typical_count"]) == ("repeated", 99999, 9)


@pytest.mark.parametrize("name", ["spin", "descend"])
def test_the_printed_command_shows_just_the_slowest_call(recorded, name):
    flags = ["-i", shutil.copy("perf.data", "it's.data"), "--time", "0%-100%", name]
    slowest = latency(*flags)["slowest"][0]
    command = shlex.split(itrace("latency", *flags).stdout.splitlines()[-1])[1:]
    assert name in itrace(*command).stdout.splitlines()[-1]
    lines = itrace(*command, "--insn-trace", "--format", "jsonl").stdout
    assert lines.count('"type":"instruction"') == slowest["instructions"]
    assert "no call starts" in itrace(*command[:-1], 10**12).stderr


def test_empty_buckets_in_a_row_are_one_line(recorded):
    text = itrace("latency", "spin").stdout
    counts = [int(line.split()[5]) for line in text.splitlines() if " .. " in line]
    buckets = latency("spin")["duration_ns"]["histogram"]
    assert counts == [bucket["calls"] for before, bucket in zip([None, *buckets], buckets)
                      if bucket["calls"] or before["calls"]]


def test_recursive_calls_count_and_cut_ones_are_set_apart(unit, recorded):  # noqa: F811
    lengths = [row["instructions"] for row in latency("descend")["rows"]]
    assert len(lengths) == 10
    assert len({outer - inner for inner, outer in zip(lengths[1:], lengths[2:])}) == 1

    result = latency("quit_if")
    assert (result["calls"], result["cut_calls"]) == (3, 1)
    text = itrace("latency", "quit_if").stdout
    assert "1 set apart" in text
    assert {"emulated": "emulated time is not native time",
            "native": "times include the native unit's own work"}[unit.name] in text


def test_a_function_that_never_ran_is_an_error(recorded):
    assert "no function named 'spin' ran in the trace from libc.so.6" in \
        itrace("latency", "spin@libc.so.6", status=1).stderr
    assert "name the function" in itrace("latency", status=2).stderr


def test_calls_too_short_to_time_are_said_to_be(unit, workload):  # noqa: F811
    unit.record(workload("branchless.c", compiler=f"{unit.isa}-linux-gnu-gcc"), terms="cyc")
    untimed = sum(row["duration_ns"] == 0 for row in latency("add")["rows"])
    assert untimed == (10 if unit.isa == "x86_64" else 0)
    assert ("10 calls too short" in itrace("latency", "add").stdout) == bool(untimed)


def test_a_stored_profile_is_refused_as_what_it_is(recorded):
    itrace("export", "--to", "profile", "-o", "counts")
    for command in ["latency", "spin"], ["script"]:
        assert "counts is a stored profile" in itrace(*command, "-i", "counts", status=1).stderr


def test_the_cold_part_of_a_function_is_no_call_of_it(x86, workload):  # noqa: F811
    x86.record(workload("cold_part.cc", "-O2", compiler="g++"))
    assert len(report("--by", "function", "--symbols", "input::check")["rows"]) == 2
    result = latency("input::check")
    assert (result["calls"], result["cut_calls"]) == (10, 0)


def triggered(unit, workload, function, *arguments, flags=()):  # noqa: F811
    """The result, and the slow request in it. On a busy machine other requests may fire too."""
    program = workload("slow_request.c", "-O2", compiler=f"{unit.isa}-linux-gnu-gcc")
    unit.record(program, *arguments, flags=["-S", "--snapshot-on", f"{function} > 240ms",
                                            "--snapshot-interval", "0s", *flags])
    result = latency(function, "-n", "0", "--strict")
    fired = [call for call in result["slowest"] if call["trigger"]]
    assert result["slowest"][:len(fired)] == fired
    assert result["duration_ns"]["max"] >= fired[0]["duration_ns"] >= 250_000_000
    return result, fired


def chains(call):
    """Each chain of blamed callees, and every start of one."""
    for callee in call["callees"]:
        yield (callee["symbol"],)
        yield from ((callee["symbol"], *rest) for rest in chains(callee))


def test_a_call_that_slept_is_blamed_on_its_system_call(unit, workload):  # noqa: F811
    result, fired = triggered(unit, workload, "handle")
    call, wait = next((call, wait) for call in fired for wait in call["waits"]
                      if wait["kind"] == "system_call" and wait["duration_ns"] >= 250_000_000)
    assert "nanosleep" in wait["function"] and wait["count"] == 1
    assert call["trigger"]["whole"] and call["trigger"]["ring_bytes_needed"] is None
    assert ("look_up", "fetch") in chains(call)
    assert len(result["slowest"]) == result["calls"]
    assert wait["system_call"] in ("clock_nanosleep", None)
    assert re.search(r"waited .* in 1 system call .*nanosleep", itrace("latency", "handle").stdout)


@pytest.mark.parametrize("function", ["handle", "forward"], ids=["returns", "tail call"])
def test_a_call_that_outlasted_the_ring_is_explained(unit, workload, function):  # noqa: F811
    result, fired = triggered(unit, workload, function, "scan", flags=["-m,64K"])
    call, = [call for call in fired if not call["trigger"]["whole"]]
    trigger = call["trigger"]
    assert result["symbol"] == function and ("look_up", "scan") in chains(call)
    snapshot = report()["snapshots"][trigger["snapshot"] - 1]
    assert 0 <= snapshot["threads"][0]["instructions"] - call["instructions"] < 10
    rings = call["duration_ns"] / trigger["traced_ns"]
    assert 1.25 * rings * 2**16 - 1 <= trigger["ring_bytes_needed"] < 2.5 * rings * 2**16
    text = itrace("latency", function).stdout
    assert re.search(r"-m,\d+[KM] would have held it all", text)
    if call == result["slowest"][0]:
        assert text.endswith(f" --tid {call['tid']} --snapshot {trigger['snapshot']}\n")


def test_without_a_call_there_is_advice_and_strict_fails(workload):
    record(workload("branchless.c"))
    assert "measure one of its callees" in itrace("latency", "exit").stderr
    assert "no call to explain" in itrace("latency", "exit", "--strict", status=1).stderr


def start_program(source):
    """The addresses of its labels, and a recording that has it mapped."""
    if HOST_ISA != "x86_64":
        pytest.skip("the trace is of x86-64 code")
    run("gcc", "-nostdlib", "-static", "-x", "assembler", "-o", "program", "-", input=source)
    at = symbols("program")
    mapping = (at["_start"], PAGE_SIZE, str(Path("program").resolve()), PAGE_SIZE)
    return at, start_recording([mapping])


def write_hardware_trace(is_interrupted, notes=()):
    """PT as hardware writes it, of 21 calls. A millisecond passes within the eleventh."""
    at, recording = start_program("""
        .globl _start; .type _start, @function; .type handle, @function
        _start: call handle; jmp _start; .size _start, . - _start
        handle: jz 1f; 1: jz 2f; 2: ret; .size handle, . - handle""")
    at["middle"] = at["handle"] + 2

    def ip(opcode, label):
        return bytes([opcode | 3 << 5]) + at[label].to_bytes(6, "little")

    def stamp(ticks=240):
        nonlocal now
        now += ticks
        return b"\x19" + now.to_bytes(7, "little")

    now, taken, fup, pge, pgd = 10**10, b"\x06", 0x1D, 0x11, b"\x01"
    trace = b"\x02\x82" * 8 + stamp() + b"\x99\x01" + ip(fup, "_start") + b"\x02\x23"
    for call in range(21):
        trace += stamp() + taken
        if call == 10:
            pause = stamp(2_400_000)
            off, on = ip(fup, "middle") + pgd, ip(pge, "middle")
            trace += off + pause + on if is_interrupted else pause
        trace += taken + stamp() + taken
    for body in notes:
        recording.add(NOTE, body)
    recording.auxtrace(trace + ip(fup, "_start") + pgd, tid=PID).write()


@pytest.mark.parametrize("is_interrupted", [True, False], ids=["trace off", "time jumps"])
def test_a_call_that_ran_as_usual_was_off_the_cpu(is_interrupted):
    write_hardware_trace(is_interrupted)
    slow, usual = latency("handle", "-n", "2")["slowest"]
    wait, = slow["waits"]
    assert (wait["kind"], wait["function"], wait["count"]) == ("off_cpu", "handle", 1)
    assert wait["duration_ns"] == pytest.approx(1_000_000, abs=10)
    assert (slow["usual_instructions"], usual["usual_instructions"]) == (True, False)
    assert usual["waits"] == []
    assert "waited  1.00 ms (typically 0.00 ns) off the CPU" in itrace("latency", "handle").stdout


@pytest.mark.parametrize("place", [0, 1], ids=["at the call", "after the return"])
def test_blame_does_not_depend_on_where_in_a_loop_the_timestamps_fall(place):
    """step() has eight of the loop's ten instructions. Every tenth round has a timestamp."""
    at, recording = start_program("""
        .globl _start; .type _start, @function; .type handle, @function; .type step, @function
        _start: call handle; jmp _start; .size _start, . - _start
        handle: call step; jz handle; ret; .size handle, . - handle
        step: .rept 7; nop; .endr; ret; .size step, . - step""")
    taken, not_taken, fup = b"\x06", b"\x04", b"\x7d" + at["_start"].to_bytes(6, "little")
    stamps = (b"\x19" + (10**10 + 2400 * i).to_bytes(7, "little") for i in range(101))
    trace = b"\x02\x82" * 8 + next(stamps) + b"\x99\x01" + fup + b"\x02\x23"
    trace += b"".join(taken * (18 + place) + stamp + taken * (2 - place) for stamp in stamps)
    recording.auxtrace(trace + taken + not_taken + taken + fup + b"\x01", tid=PID).write()
    call, = latency("handle")["slowest"]
    step, = call["callees"]
    assert step["duration_ns"] == pytest.approx(0.8 * call["duration_ns"], rel=0.02)


def test_the_thread_may_run_on_after_its_trigger():
    """As on hardware: the probe's time is a little late, and ten more calls are in the snapshot."""
    write_hardware_trace(True)
    rows = latency("handle")["rows"]
    numbers = 1, rows[-1]["time_ns"] + 1000, 5, PID, 1_000_500, rows[12]["time_ns"]
    strings = b"".join(struct.pack("<I", len(text)) + text + b"\0" for text in (b"slow", b"handle"))
    note = b"itrace\0\xff" + struct.pack("<4H6Q", 1, 2, 6, 2, *numbers) + strings
    write_hardware_trace(True, [note + bytes(-len(note) % 8)])
    slow, other = latency("handle", "-n", "2")["slowest"]
    assert (slow["time_ns"], slow["duration_ns"]) == (rows[10]["time_ns"], 1_000_500)
    assert slow["trigger"]["whole"] and other["trigger"] is None
