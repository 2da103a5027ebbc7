"""Sampled stacks that are unwound: against the program's known calls, and against stock perf."""

import re
import struct
from pathlib import Path

import pytest

from harness import itrace, report, require, require_emulator, run
from perfdata import PER_CPU, Recording, Sample
from recording import Recorder, perf, require_perf_events

SAMPLING = ("-e", "cpu-clock:u", "-F", "500")
CHAINS = [r"main;\w*qsort\w*;.*compare;spin", r"main;\w*raise;.*;handler;spin", "main;aligned;spin"]


def frameless(workload, *flags):
    require_perf_events()
    return workload("views/frameless.c", "-O2", "-fomit-frame-pointer", *flags)


def folded(path="perf.data"):
    result = itrace("export", "--to", "folded", "-i", path, "-o", "-")
    return [line.rsplit(" ", 1)[0] for line in result.stdout.splitlines()], result.stderr


def spinning(stacks):
    """Which of the known chains the stacks that end in spin() are. None may be another."""
    known = [f"_start;.*;{chain}" for chain in (*CHAINS, "main;bulky;spin")] + ["bulky;spin"]
    return sorted(next(index for index, chain in enumerate(known) if re.fullmatch(chain, stack))
                  for stack in stacks if stack.endswith("spin"))


def frames(script, within):
    """The addresses of each sample in a function. perf adds one of all ones where it gives up.

    perf 6.1 prints offsets in the file and 6.12 addresses, so only those in the page are kept.
    """
    return [[line.split()[0][-3:] for line in sample.strip().splitlines() if "f" * 16 not in line]
            for sample in script.split("\n\n") if sample.split()[1:2] == [within]]


def assert_stacks_are_perfs(within):
    ours = frames(itrace("script", "-F", "ip,sym").stdout, within)
    assert ours and ours == frames(perf("script", "--no-inline", "-F", "ip,sym"), within)


@pytest.mark.parametrize("recorder", ["itrace", "perf"])
def test_stacks_are_the_programs_and_perfs(workload, recorder):
    command = ("record", *SAMPLING, "--call-graph", "dwarf", "-o", "perf.data",
               frameless(workload))
    itrace(*command) if recorder == "itrace" else run(require("perf"), *command)
    stacks, said = folded()
    assert spinning(stacks) == [0, 1, 2, 4]
    assert "--call-graph dwarf,SIZE" in said
    assert_stacks_are_perfs("spin")
    rows = report("--by", "caller", "-S", "spin")["rows"]
    assert {row["caller"] for row in rows} == {"compare", "handler", "aligned", "bulky"}

    itrace("export", "--to", "profile", "-o", "stored")
    assert folded("stored") == (stacks, said)


@pytest.mark.parametrize("flags, event", [
    ([], ("-e", "cpu-clock/call-graph=dwarf,stack-size=16384/u")),
    (["-fno-asynchronous-unwind-tables"], ("-e", "cpu-clock:u", "--call-graph", "DWARF, 16K"))])
def test_a_larger_copy_reaches_the_start(workload, flags, event):
    itrace("record", *event, "-F", "500", frameless(workload, *flags))
    assert spinning(folded()[0]) == [0, 1, 2, 3]


def test_chains_by_frame_pointers_are_not_called_exact(workload):
    itrace("record", *SAMPLING, "-g", frameless(workload))
    itrace("export", "--to", "profile", "-o", "stored")
    for path in "perf.data", "stored":
        assert report("-i", path, "--children")["stacks_exact"] is False
        assert "by frame pointers" in itrace("report", "-i", path, "--children").stdout


def test_perf_unwinds_a_process_that_was_attached_to(workload):
    require_perf_events()
    with Recorder("-e", "cpu-clock:u", "-o", "outer.data", workload("obedient.c")) as outer:
        outer.order("r")
        pid = Path(f"/proc/{outer.process.pid}/task/{outer.process.pid}/children").read_text()
        with Recorder("-e", "cpu-clock:u", "--call-graph", "dwarf", "-p", pid.strip(), "--",
                      workload("obedient.c")) as recorder:
            recorder.order("r")
            outer.order("a" * 2000)
            recorder.finish()
    assert_stacks_are_perfs("apple")


@pytest.mark.parametrize("flags", [["-fomit-frame-pointer"], ["-mbranch-protection=pac-ret"]])
def test_aarch64(workload, flags):
    require_emulator("aarch64")
    program = workload("views/own_stack.c", "-static", *flags, compiler="aarch64-linux-gnu-gcc")
    state = run("qemu-aarch64", program, text=False).stdout
    registers = struct.unpack_from("<33Q", state)
    recording = Recording(arch="aarch64")
    event = recording.event(
        "cpu-clock", sample_type=PER_CPU | Sample.CALLCHAIN | Sample.REGS_USER | Sample.STACK_USER,
        flags=("sample_id_all", "exclude_callchain_user"), regs_user=2**33 - 1)
    recording.mmap2(7, 0x400000, 0x100000, program)
    recording.sample(event, pid=7, time=1, ip=registers[32], regs_user=registers,
                     stack=state[33 * 8:])
    recording.write()
    (stack,), said = folded()
    assert re.fullmatch(r"_start;.*;main;outer;inner", stack)
    assert "outer callers" not in said


@pytest.mark.parametrize("mode, cause", [("lbr", "not one of fp, dwarf"), ("dwarf,1M", "64K"),
                                         ("dwarf,0", "64K"), ("dwarf,", "--call-graph")])
def test_modes_that_are_refused(mode, cause):
    assert cause in itrace("record", "--call-graph", mode, "true", status=2).stderr
