"""The native unit computes what the real CPU does, and counts what single steps on it count."""

import ctypes
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, require, run
from oracles import (assert_same_counts, check_report, counts_of, libipt_profile, perf_counts,
                     ptrace_counts)
from random_x86 import random_assembly
from software_units import exact_report

pytest_plugins = ["software_units"]

SEEDS = range(int(os.environ.get("ITRACE_SEEDS", 1)))
ADDR_NO_RANDOMIZE = 0x40000
# String functions take other ways for other alignments, so both runs get the same addresses.
REPEATABLE = dict(env={"HOME": "home", "LC_ALL": "C"},
                  preexec_fn=lambda: ctypes.CDLL(None).personality(ADDR_NO_RANDOMIZE))


def check_against_oracles(native, *command, terms=""):
    """Gives the output."""
    output = native.record(*command, terms=terms, **REPEATABLE).stdout
    profile = libipt_profile()
    check_report(exact_report(), profile)
    assert_same_counts(counts_of(profile), ptrace_counts(*command, **REPEATABLE))
    assert_same_counts(perf_counts(sizes_from=profile), counts_of(profile))
    return output


@pytest.mark.parametrize("command", [["tac", "text"], ["base32", "text"]])
def test_whole_programs_with_their_dynamic_linker(native, command):
    Path("text").write_text(" ".join(map(str, range(30))))
    check_against_oracles(native, shutil.which(command[0]), *command[1:])


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_a_program_of_musl(native, workload, flags):
    program = workload("software/tasks.c", *flags, compiler="musl-gcc")
    assert check_against_oracles(native, program, "work", 100) == "work 100\n"


def build_random(seed, layout):
    """The code cache is out of reach of all but a position-independent program's data."""
    Path("random.s").write_text(random_assembly(seed, is_shared=layout == "library"))
    inputs = {"static": ["-static", "-no-pie", "random.s"], "pie": ["-pie", "random.s"],
              "library": [Path("random.so").absolute()]}[layout]
    if layout == "library":
        run(require("gcc"), "-shared", "-o", "random.so", "random.s")
    run(require("gcc"), "-O1", "-fPIC", "-D_GNU_SOURCE", "-Wl,-z,now", "-o", "random",
        WORKLOADS / "software/random_main.c", *inputs)
    return Path("random").absolute()


CASES = pytest.mark.parametrize("seed, layout, terms, arguments", [
    (f"{seed} {layout} {way}", layout, *way) for seed in SEEDS for layout, way in [
        ("static", ("", [])), ("static", ("cyc", ["writable"])), ("pie", ("noretcomp", [])),
        ("pie", ("", ["writable"])), ("library", ("", [])), ("library", ("", ["writable"]))]])


@CASES
def test_random_code(native, seed, layout, terms, arguments):
    command = build_random(seed, layout), 1, *arguments
    assert check_against_oracles(native, *command, terms=terms) == run(*command).stdout


def counts_in_random_code():
    return {(row["symbol"], row["dso"]): row["instructions"]
            for row in exact_report("--by", "function")["rows"]
            if "random" in (row["symbol"] or "")}


@CASES
def test_signals_at_any_point_change_nothing(native, seed, layout, terms, arguments):
    command = build_random(f"signals {seed}", layout), 500, *arguments
    native.record(*command)
    undisturbed = counts_in_random_code()

    result = native.record(*command, "timer", terms=terms)
    assert result.stdout == run(*command).stdout
    assert re.search(r"^[1-9]\d* signals, 0 strays", result.stderr, re.M)
    assert undisturbed and counts_in_random_code() == undisturbed
