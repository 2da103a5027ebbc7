"""Starts a program, and attaches the native unit to it."""

import os
import random
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import ITRACE, TIMEOUT, itrace
from recording import Recorder

NATIVE = "-e", "native//"
CALLS = 1000  # of work(), for each order to service.c


class Service:
    """service.c, or a command that ends in running it, in a process group of its own."""

    def __init__(self, *command, **options):
        self.process = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, text=True, start_new_session=True,
                                        **options)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "r\n"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.__exit__(None, None, None)

    def order(self, letters):
        """After 'x' and 'm' it begins anew, and says so."""
        for letter in letters:
            print(letter, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == ("r" if letter in "xm" else letter) + "\n"

    def finish(self, *tolerated):
        """Ends it, and checks that nothing has gone wrong in it, but for the tolerated kinds."""
        words = self.process.communicate(timeout=TIMEOUT)[0].split()
        assert self.process.returncode == 0
        wrong = {kind: int(count) for kind, count in zip(words[::2], words[1::2])}
        assert wrong and not any(wrong[kind] for kind in wrong.keys() - tolerated), wrong


@contextmanager
def attached(pid, *flags, event=NATIVE):
    """A recorder that has attached. It gets Ctrl-C at the end, unless it has ended."""
    with Recorder(*event, *flags, "--control", "fd:0,1", "-p", pid) as recorder:
        command(recorder, "ping")
        yield recorder
        if recorder.process.poll() is None:
            recorder.signal(signal.SIGINT)
            assert "cannot" not in recorder.wait(0)


def command(recorder, text):
    print(text, file=recorder.process.stdin, flush=True)
    assert recorder.process.stdout.readline().strip("\0") == "ack\n", recorder.process.stderr.read()


def attach_briefly(pid, seconds=0.002):
    result = itrace("record", "-q", "-N", "-Se", "-m,64K", "-p", pid, "--", "sleep", seconds)
    assert not result.stderr


def kill_a_recorder(pid, longest):
    """SIGKILL comes at a random moment, of which most are before the attach is complete."""
    words = ITRACE, "record", "-q", "-N", "-o", "killed.data", *NATIVE, "-p", str(pid)
    with subprocess.Popen(words) as recorder:
        while recorder.poll() is None and not has_begun(recorder.pid):
            pass
        time.sleep(longest * random.random() ** 4)
        recorder.kill()
    assert recorder.returncode == -signal.SIGKILL


def has_begun(recorder):
    """The recorder has a thread for its doorbell, and then one for ptrace."""
    with suppress(OSError):
        threads = len(os.listdir(f"/proc/{recorder}/task"))
        return threads > 1


def status(pid, key):
    return re.search(f"^{key}:\\s*(.*)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def footprint(pid):
    """What an attach changes, and a detach must put back."""
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return dict(size=status(pid, "VmSize"), caught=status(pid, "SigCgt"),
                ignored=status(pid, "SigIgn"), tracer=status(pid, "TracerPid"),
                shared=[line for line in maps if line.split()[1].endswith("s")],
                descriptors=sorted(os.listdir(f"/proc/{pid}/fd")))


def is_translated(pid):
    """The code cache is the only shared memory that is both anonymous and executable."""
    return bool(re.search(r" r-xs .*/dev/zero", Path(f"/proc/{pid}/maps").read_text()))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
