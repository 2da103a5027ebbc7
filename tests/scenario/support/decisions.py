"""Inputs made from workloads/decisions.c, for the tests of annotated code and of the page."""

import os
from pathlib import Path

from harness import WORKLOADS, record, run, symbols
from perfdata import Recording

ROUNDS = 10000
SOURCE = WORKLOADS / "decisions.c"

# Markup, quotes, a formula, controls, a change of direction and invalid UTF-8; and how they show.
HOSTILE = b"=<img src=x onerror=alert(1)></script><!--\"'&lt;\\N{|}\x1b[31m\n\xe2\x80\xae\xff\\"
HOSTILE_SHOWN = (r"""=<img src=x onerror=alert(1)></script><!--"'&lt;\N{|}"""
                 r"\x1b[31m\x0a\xe2\x80\xae\xff" "\\")
HOSTILE_THREAD, HOSTILE_THREAD_SHOWN = b"=<b>\"\x1b\xff", r'=<b>"\x1b\xff'


def record_hostile():
    """The name of decide() and of often(), the paths, a source line and the thread are hostile."""
    name = os.fsdecode(HOSTILE)
    folder = Path(name.replace("/", "")).absolute()
    folder.mkdir()
    source = folder / "=<i>\"&.c"
    source.write_text(SOURCE.read_text())
    run("gcc", "-O0", "-g", "-o", "plain", source)
    source.write_bytes(source.read_bytes().replace(b"if (round % 10", HOSTILE.replace(b"\n", b"")))
    program = folder / "=<u>'"
    run("objcopy", "--redefine-sym", f"decide={name}", "--redefine-sym", f"often=often{name}",
        "plain", program)
    record(program, os.fsdecode(HOSTILE_THREAD))


def write_samples(program):
    """30 samples at the start of decide() and 10 in often(). The program must be a PIE."""
    base, address = 0x400000, symbols(program)
    recording = Recording()
    event = recording.event("cpu-clock")
    recording.comm(7, "decisions")
    recording.mmap2(7, base, 0x10000, str(program))
    for name, count in ("decide", 30), ("often", 10):
        for _ in range(count):
            recording.sample(event, pid=7, ip=base + address[name])
    recording.write()
