"""Whatever happens to the recorder, what it wrote stays readable and the command runs on."""

import json
import os
import resource
import select
import signal
import time
from pathlib import Path

import pytest

from harness import ITRACE, itrace, report, require, run
from recording import CALLS, Recorder, perf, reasons

pytest_plugins = ["software_units"]

POLL_SECONDS = 0.01
SMALL_RING = "-m,16K"
MANY_RINGS_OF_TRACE = "b" * 30


def recovered_calls(function, path="perf.data"):
    itrace("report", "-i", path, "--strict", status=3)
    rows = report("-i", path)["rows"]
    return sum(row["count"] for row in rows if (row["symbol"], row["offset"]) == (function, 0))


def test_confirmed_snapshots_survive_sigkill(x86, obedient):
    with Recorder(*x86.event, "-S", obedient) as recorder:
        for letters in ("ra", "b"):
            recorder.order(letters)
            recorder.snapshot()
        recorder.signal(signal.SIGKILL)
        recorder.process.wait()
        recorder.order("a")
    assert reasons() == ["SIGUSR2"] * 2
    assert perf("script", "--itrace=re", "-F", "ip,sym").count("banana") == CALLS
    assert (recovered_calls("apple"), recovered_calls("banana")) == (CALLS, CALLS)


def test_a_killed_recorder_leaves_nothing_behind_or_blocked(x86, obedient, monkeypatch):
    os.mkdir("temporary")
    monkeypatch.setenv("TMPDIR", os.path.abspath("temporary"))
    with Recorder(*x86.event, SMALL_RING, obedient) as recorder:
        recorder.order("r" + MANY_RINGS_OF_TRACE)
        recorder.signal(signal.SIGKILL)
        recorder.order(MANY_RINGS_OF_TRACE)
    assert sorted(os.listdir()) == ["home", "perf.data", "temporary"]
    assert os.listdir("temporary") == [] and recovered_calls("banana") > CALLS


def test_a_file_size_limit_ends_the_recording_but_not_the_command(x86, obedient):
    with Recorder(*x86.event, SMALL_RING, "-N", obedient) as recorder:
        recorder.order("r")
        resource.prlimit(recorder.process.pid, resource.RLIMIT_FSIZE, (50_001, 50_001))
        recorder.order(MANY_RINGS_OF_TRACE)
        recorder.expect("cannot write perf.data: File too large")
        recorder.order(MANY_RINGS_OF_TRACE)
        recorder.finish(status=1)
    assert os.path.getsize("perf.data") == 50_001 and recovered_calls("banana") > CALLS


def test_a_full_disk_keeps_what_was_written(x86, obedient):
    private = (require("unshare"), "--map-root-user", "--mount", "sh", "-c")
    mount = "mount -t tmpfs -o size=64k tmpfs disk"
    os.mkdir("disk")
    if run(*private, mount, status=None).returncode:
        pytest.skip("no private mount namespace, so no small file system")
    result = run(*private, mount + ' && "$@"; echo "status $?"; cp disk/perf.data .', "sh",
                 ITRACE, "record", *x86.event, SMALL_RING, "-o", "disk/perf.data", obedient,
                 input=MANY_RINGS_OF_TRACE)
    assert "No space left on device" in result.stderr
    assert result.stdout == "r\n" + "b\n" * len(MANY_RINGS_OF_TRACE) + "status 1\n"
    assert recovered_calls("banana") > CALLS


def test_an_output_that_is_full_at_once_runs_nothing(x86):
    result = itrace("record", *x86.event, "-o", "/dev/full", "touch", "ran", status=1)
    assert "No space left" in result.stderr and not Path("ran").exists()


@pytest.fixture
def piped(x86, obedient):
    """A recorder, and the reading end of the pipe that it records to."""
    reader, writer = os.pipe()
    with open(reader, "rb") as stream, Recorder(*x86.event, SMALL_RING, "-o", f"/dev/fd/{writer}",
                                                obedient, pass_fds=[writer]) as recorder:
        os.close(writer)
        recorder.order("r")
        yield recorder, stream


def test_a_closed_pipe_ends_the_recording_but_not_the_command(piped):
    recorder, stream = piped
    stream.close()
    recorder.order(MANY_RINGS_OF_TRACE)
    assert "Broken pipe" in recorder.finish(status=1)


def test_a_stalled_pipe_does_not_make_the_recorder_deaf(piped):
    recorder, stream = piped
    recorder.order("l")
    with open(f"/proc/self/fd/{stream.fileno()}", "wb") as probe:
        while select.select([], [probe], [], 0)[1]:
            time.sleep(POLL_SECONDS)
    while recorder.process.poll() is None:
        recorder.signal(signal.SIGTERM)
        time.sleep(POLL_SECONDS)
    assert "its reader has stalled" in recorder.wait(status=1)
    cut = itrace("report", "-i", "-", "--format", "json", stdin=stream)
    assert json.loads(cut.stdout)["summary"]["instructions"]


def test_waiting_for_a_fifo_can_be_interrupted():
    def leave_pending():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)

    os.mkfifo("fifo")
    result = itrace("record", "-o", "fifo", "touch", "ran", preexec_fn=leave_pending, status=1)
    assert "Interrupted" in result.stderr and not Path("ran").exists()
