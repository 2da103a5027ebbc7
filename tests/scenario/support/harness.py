"""Runs itrace and other programs for the scenario tests."""

import functools
import json
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("ITRACE_BUILD", ROOT / "build"))
ITRACE = BUILD / "itrace"
WORKLOADS = ROOT / "tests" / "workloads"
HOST_ISA = platform.machine()

# Only ends a hung test; no test depends on how long something takes.
TIMEOUT = 600


def run(*command, status=0, **options):
    """Runs a command to its end and checks its exit status, unless that is None."""
    if options.setdefault("text", True):
        options.setdefault("errors", "backslashreplace")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    result = subprocess.run([str(word) for word in command], stderr=subprocess.PIPE,
                            timeout=TIMEOUT, **options)
    assert status in (None, result.returncode), f"status {result.returncode}: {result.stderr}"
    return result


def itrace(*arguments, **options):
    return run(ITRACE, *arguments, **options)


@functools.cache
def qemu_loads_plugins(qemu):
    """A QEMU that was built without plugins does not list the option. itrace has no say in that."""
    return "\n-plugin " in run(qemu, "-h").stdout


def require_emulator(isa=HOST_ISA):
    """Skips the test unless the emulated unit can run programs of an ISA."""
    qemu = shutil.which(f"qemu-{isa}")
    if not qemu:
        pytest.skip(f"needs QEMU's plugins: qemu-{isa} is not installed")
    if not qemu_loads_plugins(qemu):
        pytest.skip(f"needs QEMU's plugins: {qemu} cannot load them")


def software_event(isa=HOST_ISA):
    """The native unit's event where it can run programs of an ISA, or else the emulated unit's."""
    if isa == HOST_ISA == "x86_64":
        return "native//"
    require_emulator(isa)
    return "emulated//"


def record(*command, isa=HOST_ISA, event=None, flags=(), output="perf.data", **options):
    """Records a command on a software unit."""
    return itrace("record", "-e", event or software_event(isa), *flags, "-o", output, "--",
                  *command, **options)


def report(*arguments, **options):
    return json.loads(itrace("report", "--format", "json", *arguments, **options).stdout)


def line_in(source, text):
    """The number of the first line of a file that holds text."""
    before, found, _ = source.read_text().partition(text)
    assert found, f"{source} lacks {text!r}"
    return before.count("\n") + 1


def symbols(program):
    """The address of each symbol that an ELF file defines."""
    rows = (line.split() for line in run("nm", "--defined-only", program).stdout.splitlines())
    return {name: int(address, 16) for address, _, name in rows}


def require(program):
    """The path of a program; skips the test without it."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def header_version(header, prefix):
    """(major, minor) of an installed library, from the macros PREFIX_MAJOR and PREFIX_MINOR."""
    text = run("gcc", "-E", "-P", "-include", header, "-", input=f"{prefix}_MAJOR {prefix}_MINOR")
    return tuple(int(word, 0) for word in text.stdout.split()[-2:])


def corpus(name=""):
    """The path of a public capture; skips the test without the corpus."""
    if not os.environ.get("ITRACE_CORPUS"):
        pytest.skip("ITRACE_CORPUS does not name a folder of public captures")
    return Path(os.environ["ITRACE_CORPUS"]) / name
