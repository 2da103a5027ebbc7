"""What a recording does not hold is said: the command's end, its children, or any trace at all."""

import json
import os
import signal
import subprocess

import pytest

from harness import itrace, record, report
from recording import (LOSS, OBEDIENT_STATUS, SAMPLING, Recorder, notes, require_perf_events,
                       trace_sizes)
from software_units import exact_report

pytest_plugins = ["software_units"]


@pytest.fixture
def open_stdin():
    reading, writing = os.pipe()
    yield reading
    os.close(reading)
    os.close(writing)


def test_a_child_that_outlives_the_command_is_named(unit, open_stdin):
    result = unit.record(unit.build("daemon.c"), flags=["-q"], stdin=open_stdin)
    named = f"process {int(result.stdout)} (daemon) outlived the command"
    assert named in result.stderr
    itrace("export", "--to", "profile", "-o", "stored")
    for path in "perf.data", "stored":
        text = itrace("report", "-i", path, "--strict", status=3).stdout
        assert named in text and "not exact" in text and "larger ring" not in text
        assert [named in loss["reason"] for loss in report("-i", path)["losses"]] == [True]


def test_a_child_that_ends_first_is_not(unit):
    result = unit.record(unit.build("daemon.c"), "wait", flags=["-q"], stdin=subprocess.DEVNULL)
    assert result.stderr == "" and exact_report()["losses"] == []


def test_the_kernel_tells_of_such_a_child_too(workload, open_stdin):
    require_perf_events()
    result = itrace("record", *SAMPLING, workload("software/daemon.c"), stdin=open_stdin)
    assert f"process {int(result.stdout)} (daemon) outlived" in result.stderr and not notes(LOSS)


@pytest.mark.parametrize("command", [["report"], ["report", "--format", "json"], ["annotate"],
                                     ["export", "--to", "folded"], ["script"],
                                     ["diff", "perf.data", "perf.data"]], ids=" ".join)
def test_an_empty_trace_is_an_error(command):
    record("true", flags=["-D", "1h"])
    result = itrace(*command, status=1)
    assert "its trace is empty" in result.stderr and not result.stdout


def test_the_records_beside_an_empty_trace_are_shown():
    record("true", flags=["-D", "1h"])
    assert "PERF_RECORD_MMAP" in itrace("script", "--show-mmap-events").stdout


def test_the_profile_of_an_empty_trace_is_written_with_a_warning():
    record("true", flags=["-D", "1h"])
    said = itrace("export", "--to", "profile", "-o", "idle.profile").stderr
    assert "has no instructions" in said and "samples" not in said
    assert "0 instructions" in itrace("merge", "-o", "sum.profile", "idle.profile").stderr


def test_a_snapshot_command_that_comes_early_waits_for_trace(x86, obedient):
    commands, sender = os.pipe()
    acks, acker = os.pipe()
    os.write(sender, b"snapshot\n")
    with Recorder(*x86.event, "-S", "--control", f"fd:{commands},{acker}", obedient,
                  pass_fds=(commands, acker)) as recorder:
        assert os.read(acks, 5).startswith(b"ack")
        assert trace_sizes(), "it is on disk when it is acknowledged"
        recorder.finish()
    for fd in commands, sender, acks, acker:
        os.close(fd)


@pytest.mark.parametrize("script, status, words", [
    ("exit 0", 0, None), ("exit 3", 3, "ended with status 3\n"),
    ("kill -TERM $$", 128 + signal.SIGTERM, "ended with status 143 (SIGTERM)\n")])
def test_the_exit_status_is_kept(x86, script, status, words):
    x86.record("sh", "-c", script, status=status)
    itrace("export", "--to", "profile", "-o", "stored")
    for path in "perf.data", "stored":
        assert report("-i", path)["exit_status"] == status
        text = itrace("report", "-i", path).stdout
        assert f"Status    the command {words}" in text if words else "Status" not in text


def test_the_gate_fails_when_the_statuses_differ():
    for name, status in ("good", 0), ("bad", 3), ("also-bad", 3):
        record("sh", "-c", f"exit {status}", output=name, status=status)
    for inputs in ("good", "bad"), ("bad", "good"):
        assert "cannot pass: the command of" in \
            itrace("diff", "--fail-above", "50", *inputs, status=1).stderr
    plain = itrace("diff", "--format", "json", "good", "bad")
    assert "that of bad ended with status 3" in plain.stderr
    assert [json.loads(plain.stdout)[side]["exit_status"] for side in ("before", "after")] == [0, 3]
    itrace("diff", "--fail-above", "50", "bad", "also-bad")


def test_the_gate_fails_on_a_recording_that_was_stopped(x86, obedient):
    x86.record(obedient, input="a\n" * 3, output="whole", status=OBEDIENT_STATUS)
    x86.record(obedient, input="l\n", flags=["--max-size", "100K"], status=128 + signal.SIGTERM)
    assert report()["exit_status"] is None
    assert "still running when the recording ended" in itrace("report").stdout
    assert "cannot pass" in \
        itrace("diff", "--fail-above", "100000", "whole", "perf.data", status=1).stderr


def test_diff_says_that_rep_counts_once(x86):
    x86.record("true")
    gate = "diff", "--fail-above", "1", "perf.data", "perf.data"
    assert "a rep instruction" in itrace(*gate).stdout
    assert "a rep instruction" in itrace(*gate, "--format", "json").stderr
