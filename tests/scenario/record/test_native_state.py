"""What a snapshot of the native unit knows of each thread: registers, system call, real stack."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness import itrace, report
from recording import Recorder, perf

pytest_plugins = ["software_units"]


@pytest.fixture
def stops(native):
    return native.build("stops.c", "-g", "-pthread", "-fno-ipa-cp", "-fno-ipa-sra")


def own_functions(state):
    return [frame["symbol"] for frame in state["stack"] if "stops" in frame["dso"]]


def last_lines(*flags):
    lines = itrace("script", "--last", 2, "--format", "jsonl", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def last_frames(*flags):
    return [line["symbol"] for line in last_lines(*flags)
            if line["type"] == "frame" and "stops" in line["dso"]]


@pytest.mark.parametrize("ending", ["snapshot", "signal"])
def test_the_real_stack_has_the_callers_that_left_the_ring(stops, ending):
    with Recorder("-e", "native//", "-Se", "-m,4K", stops, "spin") as recorder:
        recorder.order("r")
        if ending == "snapshot":
            recorder.snapshot()
        recorder.signal(signal.SIGTERM)
        recorder.wait(128 + signal.SIGTERM)
    state, = report("--snapshot", 1)["states"]
    assert own_functions(state) == ["spin", "wait_until_released", "main", "_start"]
    assert state["whole_stack"] and state["signal"] == {"signal": signal.SIGTERM}.get(ending)
    assert "main" not in {row["symbol"] for row in report()["rows"]}
    assert last_frames("--snapshot", 1) == own_functions(state)
    # The thread may still be in write(), whose frames move the line break.
    folded = itrace("export", "--to", "folded", "--snapshot", 1).stdout
    assert re.search(r"_start;.*;main;wait_until_released;spin \d+$", folded, re.MULTILINE)
    assert all(";main;wait_until_released;spin" in line for line in folded.splitlines())
    itrace("export", "--to", "profile", "--snapshot", 1, "-o", "stored")
    assert itrace("export", "--to", "folded", "-i", "stored").stdout == folded
    assert "spin < wait_until_released < main" in " ".join(itrace("report").stdout.split())


def test_a_deadlock_shows_the_futex_that_each_thread_awaits(stops):
    with Recorder("-e", "native//", "-S", stops, "deadlock") as recorder:
        locks = recorder.process.stdout.readline().split()
        pid = int(Path("/proc/{0}/task/{0}/children".format(recorder.process.pid)).read_text())
        calls = {}
        while sorted(words[1] for words in calls.values()) != sorted(["0x0", *locks]):
            assert recorder.process.poll() is None
            calls = {int(path.parent.name): (path.read_text() + " -").split()
                     for path in Path(f"/proc/{pid}/task").glob("*/syscall")}
        recorder.snapshot()
        recorder.snapshot()
        recorder.finish(0)
    # The second snapshot has no trace, as nothing has run since the first.
    states = report("--snapshot", 2)["states"]
    assert len(states) == 3
    for state in states:
        number, *arguments = calls[state["tid"]]
        call = state["system_call"]
        assert call["number"] == int(number) and call["name"] in ("read", "futex")
        assert call["arguments"] == arguments[:len(call["arguments"])]
        assert state["registers"]["rsp"] == arguments[6] and state["whole_stack"]
        assert own_functions(state)[0] == {"read": "deadlock", "futex": "take_both"}[call["name"]]
    for text in (itrace("report").stdout, itrace("script", "--last", 1).stdout,
                 itrace("script", "--last", 1, "--snapshot", 2).stdout):
        assert all(f"waits in futex({lock}, 128, 2," in text for lock in locks), text
    one = report("--tid", states[1]["tid"], "--snapshot", 1)["states"]
    assert [state["tid"] for state in one] == [states[1]["tid"]]
    assert b"secretsecretsecret" not in Path("perf.data").read_bytes()
    perf("script", "--itrace=e")


@pytest.mark.parametrize("mode", ["", "-Se", "-S --snapshot-on crash"])
@pytest.mark.parametrize("way, base, cause", [("store", 0, "not mapped"),
                                              ("protected", 1 << 32, "access denied"),
                                              ("store", 0x5a5a5a5a5a5a5a00, "not canonical")])
def test_a_crash_has_its_faulting_address(native, stops, mode, way, base, cause):
    native.record(stops, way, base, flags=mode.split(), status=128 + signal.SIGSEGV)
    state, = report()["states"]
    assert (state["signal"], state["fault_address"]) == (signal.SIGSEGV, hex(base + 16))
    assert int(state["registers"]["rdi"], 16) == base
    assert own_functions(state) == ["store", "main", "_start"]
    assert last_frames() == own_functions(state)
    line, = (line for line in last_lines() if line["type"] == "state")
    assert line["registers"] == state["registers"]
    words = f"died of SIGSEGV at address {hex(base + 16)} ({cause})"
    assert words in itrace("report").stdout and words in itrace("script", "--last", 1).stdout


def test_a_child_that_crashes_has_one_state_in_its_snapshot(native, stops):
    native.record("sh", "-c", f"{stops} store 0; true", flags=["-Se", "--snapshot-on", "crash"])
    crashed = [state for state in report()["states"] if own_functions(state)]
    assert [(state["snapshot"], state["signal"]) for state in crashed] == [(1, signal.SIGSEGV)]


def test_an_overflowed_stack_is_unwound_to_main(native, stops):
    native.record("prlimit", "--stack=1048576", stops, "overflow", flags=["-Se", "-m,4K"],
                  status=128 + signal.SIGSEGV)
    state, = report()["states"]
    assert state["whole_stack"] and own_functions(state)[-1] == "_start"
    depth = sum(frame["count"] for frame in state["stack"] if frame["symbol"] == "descend")
    assert depth > 5000 and abs(depth - int(state["registers"]["rdi"], 16)) <= 1
    assert re.search(rf"descend x{depth:,} < ", itrace("report").stdout)


def test_unwinding_goes_on_from_an_alternate_stack(native, stops):
    native.record(stops, "handler", 0, flags=["-Se"], status=128 + signal.SIGABRT)
    state, = report()["states"]
    assert state["fault_address"] is None
    assert own_functions(state)[1:] == ["store", "main", "_start"]
    assert last_frames()[-3:] == ["store", "main", "_start"]


def test_a_trigger_shows_the_arguments_of_its_function(native, stops):
    native.record(stops, "protected", 1 << 32, flags=["-S", "--snapshot-on", "store"],
                  status=128 + signal.SIGSEGV)
    state, = report()["states"]
    assert state["registers"]["rdi"] == hex(1 << 32) and own_functions(state)[0] == "store"
