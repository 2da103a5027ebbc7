"""Drives a running 'itrace record', and looks into its files without itrace's own reader."""

import collections
import contextlib
import os
import re
import signal
import struct
import subprocess
import threading
from pathlib import Path

import pytest

from harness import ITRACE, TIMEOUT, require, run

SAMPLING = ("-e", "cpu-clock:u")
CALLS = 5000  # of apple() or banana(), for each order to obedient.c
OBEDIENT_STATUS = 7

NOTE, TRACING_DATA, FINISHED_ROUND, AUXTRACE_INFO, AUXTRACE = 65, 66, 68, 70, 71
RECORDING, SNAPSHOT, COUNTER, CODE, LOSS, END, FILE, PROBE, CHECKSUM = range(1, 10)


class Recorder:
    """'itrace record FLAGS -- obedient', in a process group of its own."""

    def __init__(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([str(word) for word in (ITRACE, "record", *arguments)],
                                        text=True, start_new_session=True, **(pipes | options))
        self.said = ""
        self.watchdog = threading.Timer(TIMEOUT, self.kill_group)
        self.watchdog.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.watchdog.cancel()
        self.kill_group()
        self.process.__exit__(None, None, None)

    def kill_group(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def order(self, letters):
        """Has the command obey each letter; 'r' only waits for it to be ready."""
        for letter in letters:
            if letter != "r":
                print(letter, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == letter + "\n"

    def expect(self, text):
        """Reads the recorder's messages up to a line with this text."""
        while line := self.process.stderr.readline():
            self.said += line
            if text in line:
                return line
        raise AssertionError(f"no {text!r} in {self.said!r}")

    def signal(self, number):
        os.kill(self.process.pid, number)

    def snapshot(self):
        self.signal(signal.SIGUSR2)
        return self.expect("itrace: snapshot ")

    def wait(self, status):
        self.said += self.process.stderr.read()
        assert self.process.wait() == status, self.said
        return self.said

    def finish(self, status=OBEDIENT_STATUS):
        self.process.stdin.close()
        return self.wait(status)


def require_perf_events(*flags, event="cpu-clock:u", prefix=()):
    """Skips the test unless stock perf can count the event. itrace has no say in that."""
    probe = run(*prefix, require("perf"), "stat", "-x,", "-e", event, *flags, "true", status=None)
    if probe.returncode or "<not supported>" in probe.stderr:
        pytest.skip(f"perf cannot open {' '.join((event, *flags))}: {probe.stderr}")


def places(path="perf.data"):
    """(position, type, body) of each record of either form."""
    data = Path(path).read_bytes()
    start, end = 16, len(data)
    if struct.unpack_from("Q", data, 8)[0] != start:
        start, size = struct.unpack_from("QQ", data, 40)
        end = start + size if size else end
    while start < end:
        kind, _, size = struct.unpack_from("IHH", data, start)
        body = data[start + 8:start + size]
        yield start, kind, body
        if kind in (AUXTRACE, TRACING_DATA):
            start += struct.unpack_from("Q" if kind == AUXTRACE else "I", body)[0]
        start += size


def records(path):
    return ((kind, body) for _, kind, body in places(path))


def crc32c(data, crc=0):
    crc ^= 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def seal(path):
    """Computes the checksums of the records anew, as file-format.md describes them."""
    data, crc = bytearray(Path(path).read_bytes()), 0
    for at, kind, body in places(path):
        note = body[10] if kind == NOTE else None
        if note == CHECKSUM:
            struct.pack_into("<Q", data, at + 24, crc)
            crc = 0
        elif note != FILE and kind not in (FINISHED_ROUND, AUXTRACE_INFO):
            crc = crc32c(data[at:at + 8 + len(body)], 0 if note == RECORDING else crc)
    Path(path).write_bytes(data)


def notes(wanted, path="perf.data"):
    """The numbers and strings of each note of a kind, read as file-format.md describes them."""
    found = []
    for body in (body for kind, body in records(path) if kind == NOTE):
        magic, version, kind, numbers, strings = struct.unpack_from("<8s4H", body)
        assert (magic, version) == (b"itrace\0\xff", 1)
        items, at = list(struct.unpack_from(f"<{numbers}q", body, 16)), 16 + 8 * numbers
        for _ in range(strings):
            size, = struct.unpack_from("<I", body, at)
            items.append(body[at + 4:at + 4 + size].decode("latin-1"))
            at += 4 + size + 1
        if kind == wanted:
            found.append(items)
    return found


def reasons(path="perf.data"):
    """The first string of each snapshot's note."""
    return [next(item for item in note if isinstance(item, str)) for note in notes(SNAPSHOT, path)]


def trace_sizes(path="perf.data"):
    return [struct.unpack_from("Q", body)[0] for kind, body in records(path) if kind == AUXTRACE]


def perf(command, *flags, path="perf.data", **options):
    """The output of stock perf, which must have nothing to complain of."""
    result = run(require("perf"), command, "-i", path, *flags, **options)
    assert "trace error" not in result.stdout and not re.search("(?i)error|fail", result.stderr)
    return result.stdout


def calls(path="perf.data", **options):
    """How often stock perf sees each function called."""
    lines = perf("script", "--itrace=ce", "-F", "ip,addr,sym", path=path, **options).splitlines()
    return collections.Counter(line.split()[-1] for line in lines)
