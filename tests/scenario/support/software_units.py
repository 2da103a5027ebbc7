"""Runs the workloads of tests/workloads/software on each software trace unit.

Tests import this before pytest loads it for its fixtures, hence PYTEST_DONT_REWRITE.
"""

import subprocess
from collections import Counter
from contextlib import contextmanager

import pytest

from harness import ITRACE, TIMEOUT, itrace, report, require_emulator
from oracles import perf_script

ARM_SYSROOT = "/usr/aarch64-linux-gnu"


class Unit:
    """The one that `-e NAME//` asks for, with programs of an ISA."""

    def __init__(self, name, isa, workload):
        if name == "emulated":
            require_emulator(isa)
        self.name = name
        self.event = ("-e", f"{name}//")
        self.isa = isa
        self.workload = workload

    def build(self, source, *flags):
        return self.workload(f"software/{source}", "-O2", *flags,
                             compiler=f"{self.isa}-linux-gnu-gcc")

    def arguments(self, command, flags, terms):
        sysroot = ["--sysroot", ARM_SYSROOT] if self.isa == "aarch64" else []
        return ["record", "-e", f"{self.name}/{terms}/", *sysroot, *flags, "--", *command]

    def record(self, *command, flags=(), terms="", output=None, **options):
        flags = [*flags, "-o", output] if output else flags
        return itrace(*self.arguments(command, flags, terms), **options)

    @contextmanager
    def start(self, *command, flags=(), **options):
        """The recorder, with pipes for all three streams."""
        words = [str(word) for word in (ITRACE, *self.arguments(command, flags, ""))]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, text=True, **options) as recorder:
            try:
                yield recorder
                recorder.wait(TIMEOUT)
            finally:
                recorder.kill()


@pytest.fixture(params=["native x86_64", "emulated x86_64", "emulated aarch64"])
def unit(request, workload):
    return Unit(*request.param.split(), workload)


@pytest.fixture(params=["native", "emulated"])
def x86(request, workload):
    return Unit(request.param, "x86_64", workload)


@pytest.fixture
def native(workload):
    return Unit("native", "x86_64", workload)


@pytest.fixture
def emulated(workload):
    return Unit("emulated", "x86_64", workload)


def exact_report(*arguments):
    result = report(*arguments)
    assert result["exact"], result["summary"]
    return result


def entries(result):
    """How often each function's first instruction ran."""
    counts = Counter()
    for row in result["rows"]:
        if row["offset"] == 0:
            counts[row["symbol"]] += row["count"]
    return counts


def check_calls(output):
    """The recording has each function as often as the workload's processes say they called it."""
    said = Counter()
    for line in output.splitlines():
        name, calls = line.split()
        said[name] += int(calls)
    result = exact_report()
    counted = {name: entries(result)[name] for name in said}
    assert said and counted == said, f"counted {counted}, not {said}"
    return result


def check_perf_agrees(result):
    """Stock perf decodes as many instructions, without errors."""
    lines = perf_script("--itrace=i1ie", "-F", "ip", "--dlfilter",
                        ITRACE.parent / "oracle" / "perf_counts.so")
    by_perf = sum(int(line.split()[0]) for line in lines)
    assert by_perf == result["summary"]["instructions"], f"perf: {by_perf}; {result['summary']}"
