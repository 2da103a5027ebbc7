"""Snapshots: by signal, at exit, on a timer and by triggers."""

import os
import signal

import pytest

from recording import (CALLS, COUNTER, OBEDIENT_STATUS, RECORDING, SNAPSHOT, Recorder,
                       calls, notes, reasons, require_perf_events, trace_sizes)

pytest_plugins = ["software_units"]

CRASHED = 128 + signal.SIGSEGV


def test_a_snapshot_holds_the_latest_trace(x86, obedient):
    with Recorder(*x86.event, "-S8K", "-m,64K", obedient) as recorder:
        recorder.order("raaaabbbb")
        assert "snapshot 1: SIGUSR2: saved 8 KiB" in recorder.snapshot()
        assert trace_sizes() == [8192], "it is on disk when it is confirmed"
        recorder.order("a")
        assert "1 snapshot)" in recorder.finish()
    seen = calls()
    assert seen["banana"] and not seen["apple"]


def test_snapshots_are_numbered_and_timed(x86, obedient):
    with Recorder(*x86.event, "-Se", obedient) as recorder:
        recorder.order("ra")
        recorder.snapshot()
        recorder.snapshot()
        recorder.order("b")
        recorder.finish()
    numbers, times, *_ = zip(*notes(SNAPSHOT))
    assert numbers == (1, 2, 3) and reasons() == ["SIGUSR2", "SIGUSR2", "exit"]
    assert 0 < times[0] < times[1] < times[2]
    seen = calls()
    assert (seen["apple"], seen["banana"]) == (CALLS, CALLS)


def test_a_run_without_a_snapshot_says_so(x86):
    assert "no snapshot was taken" in x86.record("true", flags=["-S"]).stderr
    assert trace_sizes() == []


def test_a_signal_from_before_the_start_is_served(x86, obedient):
    def leave_pending():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        os.kill(os.getpid(), signal.SIGUSR2)

    x86.record(obedient, flags=["-S"], preexec_fn=leave_pending, status=OBEDIENT_STATUS)
    assert reasons() == ["SIGUSR2"] and trace_sizes()


def test_a_burst_of_signals_is_survived(x86, obedient):
    with Recorder(*x86.event, "-q", "-S4K", obedient) as recorder:
        recorder.order("ra")
        for _ in range(10_000):
            recorder.signal(signal.SIGUSR2)
        recorder.order("b")
        recorder.signal(signal.SIGUSR2)
        assert recorder.finish() == ""
    numbers = [note[0] for note in notes(SNAPSHOT)]
    assert numbers and numbers == list(range(1, len(numbers) + 1))
    calls()


def test_the_signal_is_harmless_without_snapshot_mode(x86, obedient):
    with Recorder(*x86.event, obedient) as recorder:
        recorder.order("r")
        recorder.signal(signal.SIGUSR2)
        recorder.expect("SIGUSR2 does nothing without -S")
        recorder.finish()


def test_aux_sample_takes_periodic_snapshots(x86, obedient):
    with Recorder(*x86.event, "--aux-sample=8K", "-F", 200, obedient) as recorder:
        recorder.expect("periodic snapshots, of 8 KiB every 5")
        recorder.order("r")
        while trace_sizes().count(8192) < 4:
            recorder.order("aaaa")
        recorder.finish()
    assert notes(RECORDING)[0][1:4] == [4, 8192, 5_000_000]
    assert set(reasons()) == {"timer"} and len(reasons()) > 3 and max(trace_sizes()) == 8192


def test_counters_are_read_at_each_snapshot(x86, obedient):
    require_perf_events()
    with Recorder(*x86.event, "-S", "--counters", "page-faults:u", obedient) as recorder:
        recorder.order("r")
        recorder.snapshot()
        recorder.finish()
    gains = {}
    for _, snapshot, _, value, *_, event in notes(COUNTER):
        assert event == "page-faults:u"
        gains[snapshot] = gains.get(snapshot, 0) + value
    assert list(gains) == [1, 0] and gains[1] > gains[0]
    calls()


def test_a_crash_is_caught_and_explained(x86, obedient):
    result = x86.record(obedient, flags=["-S", "--snapshot-on", "crash"], output="my file",
                        input="a\nc\n", status=CRASHED)
    assert "died of SIGSEGV" in result.stderr
    assert "itrace script --last 20 -i 'my file'" in result.stderr
    assert reasons("my file") == ["crash (SIGSEGV)"] and trace_sizes("my file")


def test_a_missed_crash_says_how_to_catch_it(x86, obedient):
    result = x86.record(obedient, flags=["-S"], input="c\n", status=CRASHED)
    assert "--snapshot-on crash would" in result.stderr


def test_a_requested_end_is_no_crash(x86, obedient):
    with Recorder(*x86.event, "-S", "--snapshot-on", "crash", obedient) as recorder:
        recorder.order("r")
        recorder.signal(signal.SIGTERM)
        recorder.wait(128 + signal.SIGTERM)
    assert reasons() == []


def test_a_slow_call_is_caught(x86, obedient):
    x86.record(obedient, flags=["-S", "--snapshot-on", "serve>500ms"], input="q\ns\n",
               status=OBEDIENT_STATUS)
    reason, = reasons()
    assert reason.startswith("serve>500ms (took ") and calls()["serve"] == 2


@pytest.mark.parametrize("flags, count, remark", [
    (["--snapshot-interval", "0"], 4, "4 snapshots"),
    (["--snapshot-interval", "0", "--max-snapshots", "2"], 2, "reached --max-snapshots"),
    (["--snapshot-interval", "1h"], 1, "1 snapshot)"),
])
def test_a_trigger_that_keeps_firing_is_bounded(x86, obedient, flags, count, remark):
    result = x86.record(obedient, flags=["-S", "--snapshot-on", "serve", *flags], input="q\n" * 4,
                        status=OBEDIENT_STATUS)
    assert reasons() == ["serve"] * count and remark in result.stderr
