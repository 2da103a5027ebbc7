"""Snapshots and triggers on the emulated unit."""

import signal

import pytest

from software_units import check_perf_agrees, entries, exact_report
from harness import report

pytest_plugins = ["software_units"]

RARE_REQUEST = 700


def request(recorder, rounds):
    print(rounds, file=recorder.stdin, flush=True)
    assert recorder.stdout.readline() == f"{rounds}\n"


def take_snapshot(recorder):
    recorder.send_signal(signal.SIGUSR2)
    assert any("SIGUSR2" in line for line in recorder.stderr)


def test_snapshots_that_meet_count_everything_once(unit):
    with unit.start(unit.build("tasks.c", "-static"), "on-request", flags=["-S"]) as recorder:
        for rounds in 1000, 20000, 300:
            request(recorder, rounds)
            take_snapshot(recorder)
        request(recorder, 5)
        recorder.communicate()
    result = exact_report()
    assert (result["summary"]["snapshots"], entries(result)["work"]) == (3, 21300)
    check_perf_agrees(result)


@pytest.mark.parametrize("flags", [["-Se", "-m,16K"], ["-Se16K"]])
def test_a_snapshot_keeps_the_newest_trace(unit, flags):
    unit.record(unit.build("tasks.c", "-static"), "work", 300000, flags=flags)
    result = exact_report()
    assert 15 * 1024 < result["summary"]["trace_bytes"] <= 16 * 1024
    assert 1000 < entries(result)["work"] < 300000
    assert (entries(result)["main"], entries(result)["_exit"]) == (0, 1)
    check_perf_agrees(result)


def test_snapshots_of_a_thread_that_runs(unit):
    with unit.start(unit.build("tasks.c", "-static"), "until-input-ends", 0,
                    flags=["-S", "-m,8K"]) as recorder:
        assert recorder.stdout.readline() == "running\n"
        for _ in range(5):
            take_snapshot(recorder)
        recorder.communicate()
    result = exact_report()
    assert result["summary"]["snapshots"] == 5 and entries(result)["work"] > 0


def test_a_snapshot_has_the_threads_that_have_ended(unit):
    unit.record(unit.build("tasks.c", "-static"), "threads", 10, flags=["-Se"])
    assert entries(exact_report())["work"] == 1000


def test_periodic_snapshots(unit):
    unit.record(unit.build("tasks.c", "-static"), "work", 3000000, flags=["--aux-sample=8K"])
    result = report()
    assert not any(result["summary"]["gaps"].values())
    assert 0 < entries(result)["work"] < 3000000


def trigger(unit, what, *arguments, flags=()):
    program = unit.build("requests.c")
    return unit.record(program, *arguments,
                       flags=["-S", "--snapshot-on", what.format(program=program), *flags])


@pytest.mark.parametrize("what", ["rare", "rare@{program}", "rare@requests"])
def test_a_function_trigger_ends_the_snapshot_at_that_call(unit, what):
    trigger(unit, what)
    result = exact_report()
    assert result["summary"]["snapshots"] == 1
    assert [entries(result)[name] for name in ("parse", "rare", "reply")] == [
        RARE_REQUEST, 1, RARE_REQUEST - 1]


def test_a_trigger_in_a_library(unit):
    trigger(unit, "nanosleep@libc.so.6")
    assert entries(exact_report())["parse"] == RARE_REQUEST


def test_a_trigger_that_fires_all_the_time(unit):
    trigger(unit, "parse", flags=["--max-snapshots", 3, "--snapshot-interval", "0s"])
    result = exact_report()
    assert (result["summary"]["snapshots"], entries(result)["parse"]) == (3, 3)


def test_a_duration_trigger_ends_the_snapshot_at_that_return(unit):
    assert trigger(unit, "serve>900ms", 1000).stderr.count("took") == 1
    counts = entries(exact_report())
    assert (counts["parse"], counts["reply"]) == (RARE_REQUEST, RARE_REQUEST)


def test_a_trigger_on_no_function_is_refused(x86):
    result = x86.record(x86.build("requests.c"), flags=["-S", "--snapshot-on", "absent"], status=1)
    assert "no function 'absent'" in result.stderr


def test_a_crash_trigger(unit):
    result = unit.record(unit.build("signals.c", "-static"), "fault", "wild",
                         flags=["-S", "--snapshot-on", "crash"], status=128 + signal.SIGSEGV)
    assert "crash (SIGSEGV)" in result.stderr
    assert entries(exact_report())["work"] == 1


def test_a_crash_trigger_sees_a_child(x86):
    x86.record("sh", "-c", '"$0" fault; true', x86.build("signals.c", "-static"),
               flags=["-S", "--snapshot-on", "crash"])
    assert entries(exact_report())["store"] == 1
