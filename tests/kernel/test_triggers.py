"""--snapshot-on with the kernel's probes, breakpoints and tracepoints."""

import json
import signal

import pytest

import checks
from checks import PT, UNITS
from harness import itrace
from machine import SPELLER

each_unit = pytest.mark.parametrize("unit", UNITS)
GETSID = "syscalls:sys_enter_getsid"


def record(options, steps, user=""):
    return (f"paranoid 2; {user} taskset -c 0 itrace record -e $EVENT -S {options} -- "
            f"speller own=1 {steps}")


def check_snapshots(unit, result, numbers, reasons):
    """The snapshots hold these numbers, and each says which trigger took it."""
    assert checks.snapped(unit, result.folder / "perf.data") == list(numbers)
    snapshots = checks.check_overwritten(unit, result)["snapshots"]
    assert len(snapshots) == len(reasons)
    for snapshot, reason in zip(snapshots, reasons):
        assert reason in snapshot["reason"]


@each_unit
def test_a_crash(guest, unit):
    result = guest(record("--snapshot-on crash", "flood=100 crash", "as_user"), unit,
                   status=128 + signal.SIGILL)
    check_snapshots(unit, result, range(100), ["crash"])
    assert "itrace script" in result.stderr and "--last" in result.stderr


def test_an_ordinary_exit_is_no_crash(guest):
    result = guest(record("--snapshot-on crash", "flood=100"))
    assert not checks.stored(PT, result.folder / "perf.data")


@pytest.mark.parametrize("unit, trigger", [
    *((unit, "milestone") for unit in UNITS),
    (PT, f"milestone@{SPELLER}"),
], ids=["pt", "etr", "trbe", "file"])
def test_a_function_is_entered(guest, unit, trigger):
    result = guest(record(f"--snapshot-on {trigger}", "flood=100 milestone=0 await=read flood=100")
                   + "; cat /sys/kernel/tracing/uprobe_events", unit)
    check_snapshots(unit, result, range(100), ["milestone"])
    assert not result.stdout


@pytest.mark.parametrize("trigger", ["spell_even", "'spell_even>1000s'"], ids=["entry", "duration"])
def test_the_watched_function_has_whole_calls_and_exact_counts(guest, trigger):
    """The trace tells of the breakpoints, steps and trampolines that the kernel really used."""
    result = guest(f"""
        mkfifo ctl ack
        itrace record -e $EVENT -Se --snapshot-on {trigger} --snapshot-interval 1000s -D -1 \
            --control fifo:ctl,ack -- speller own=1 call=1 \
            shell='control ping; control ping; control enable' from=0 call=100""")
    path = result.folder / "perf.data"
    answer = checks.report("-i", path, "--by", "function")
    assert answer["exact"]
    assert {row["symbol"]: row["instructions"] for row in answer["rows"]} == {
        "spell_even": checks.instructions(range(100)), "call_spell_even": 200}
    calls = json.loads(itrace("latency", "-i", path, "--format", "json", "spell_even").stdout)
    assert (calls["calls"], calls["cut_calls"]) == (100, 0)
    assert "[uprobes]" in itrace("script", "-i", path, "--itrace=b").stdout or ">" not in trigger


def test_probes_that_a_killed_recorder_left_are_removed_by_the_next(guest):
    result = guest(f"""
        {record("--snapshot-on milestone", "signal=KILL")} || :
        cat /sys/kernel/tracing/uprobe_events >left
        {record("--snapshot-on main", "")}
        cat /sys/kernel/tracing/uprobe_events""")
    assert result.text("left") and not result.stdout


def test_a_limited_user_gets_a_breakpoint(guest):
    """It is set when the recorder sees the mapping, which two pings wait for."""
    result = guest("mkfifo -m 666 ctl ack; " + record(
        "--snapshot-on milestone --control fifo:ctl,ack",
        "shell='control ping; control ping' flood=100 milestone=0 await=read flood=100", "as_user"))
    check_snapshots(PT, result, range(100), ["milestone"])


def test_a_function_of_a_library(guest):
    result = guest(record("--snapshot-on getsid@/lib/x86_64-linux-gnu/libc.so.6",
                          "flood=100 getsid=0 await=read flood=100"))
    check_snapshots(PT, result, range(100), ["getsid"])


def test_a_function_of_a_running_process(guest):
    result = guest("""
        mkfifo ctl ack gate
        speller own=1 gate=gate flood=100 milestone=0 await=read flood=100 &
        await_lines waiting 1
        taskset -c 0 itrace record -e $EVENT -S --snapshot-on milestone -p $! \
            --control fifo:ctl,ack &
        control ping
        exec 4>gate
        wait $!""")
    check_snapshots(PT, result, range(100), ["milestone"])


@each_unit
def test_a_tracepoint(guest, unit):
    result = guest(record(f"--snapshot-on {GETSID}", "flood=100 getsid=0 await=read flood=100"),
                   unit)
    check_snapshots(unit, result, range(100), [GETSID])


@each_unit
def test_only_the_slow_call_fires(guest, unit):
    result = guest(record("--snapshot-on 'milestone>1s'",
                          "flood=50 milestone=0 flood=50 milestone=0 flood=50 milestone=1050000 "
                          "await=read flood=50 milestone=0"), unit)
    check_snapshots(unit, result, range(150), ["milestone"])


def test_several_triggers_up_to_the_most_snapshots(guest):
    result = guest(record(f"--snapshot-on milestone --snapshot-on {GETSID} --max-snapshots 2 "
                          "--snapshot-interval 0",
                          "flood=10 getsid=0 await=read flood=10 milestone=0 await=read "
                          "flood=10 getsid=0 milestone=100000"))
    check_snapshots(PT, result, range(20), [GETSID, "milestone"])


def test_the_least_interval_quiets_a_trigger_that_fires_all_the_time(guest):
    result = guest(record("--snapshot-on milestone --snapshot-interval 1000s",
                          "flood=10 milestone=0 await=read " + "flood=10 milestone=10000 " * 10))
    check_snapshots(PT, result, range(10), ["milestone"])


@pytest.mark.parametrize("trigger", ["nothing", "syscalls:nothing"])
def test_a_trigger_that_does_not_exist(guest, trigger):
    result = guest(f"! itrace record -e $EVENT -S --snapshot-on {trigger} -- speller")
    assert "nothing" in result.stderr and not (result.folder / "traced").exists()
