"""A program that Linux's uprobes interrupt decodes as if they had not.

The traces are those of the three ways in which the kernel runs a probed instruction, and of its two
trampolines for return probes.
"""

import json
import struct
from pathlib import Path

import pytest

from coresight import TRACE_ON, Packets
from harness import itrace, report, run, symbols
from hardware import addresses, script
from perfdata import AUX_RAW, Recording
from timeline import (BASE, KERNEL_LINKED, KERNEL_LOADED, MODE_64, PID, PSB, PSBEND, SIZE, TIP_PGD,
                      Timeline)

NOTE_PROBE = 8
UPROBES = 0x7FFFFFFFE000
SLOT, AFTER_SYSTEM_CALL = UPROBES + 128, UPROBES + 13
TAKEN = b"\x06"
CALLS = 3
BREAKPOINT, STEP = 0x6, 0x7


def assemble(path, functions, *flags, compiler="gcc"):
    """functions is {name: instructions}. Each instruction gets the label NAME_INDEX."""
    source = "".join(
        f".type {name}, @function\n{name}:\n"
        + "".join(f".L{name}{index}: {line}\n" for index, line in enumerate(lines))
        + f".size {name}, . - {name}\n.pushsection .data\n"
        + "".join(f".set {name}_{index}, .L{name}{index} - .L{name}0\n"
                  for index in range(len(lines))) + ".popsection\n"
        for name, lines in functions.items())
    run(compiler, "-nostdlib", *(flags or ["-shared"]), "-o", path, "-x", "assembler", "-",
        input=source)
    found = symbols(path)
    return {name: [found[name] + found[f"{name}_{index}"] for index in range(len(lines))]
            for name, lines in functions.items()}


def load(functions, **options):
    places = assemble("program", functions, **options)
    return [[BASE + address for address in place] for place in places.values()]


def ip_packet(opcode):
    return lambda address: bytes([opcode | 0xC0]) + struct.pack("<Q", address)


tip, pge, fup = map(ip_packet, (0x0D, 0x11, 0x1D))


class UserTrace:
    """The packets for a way into the kernel and out of it."""

    def __init__(self, between=b""):
        self.between = between

    def trap(self, source, target):
        return fup(source) + TIP_PGD + self.between + pge(target)

    def system_call(self, target):
        return TIP_PGD + self.between + pge(target)


class KernelTrace:
    def __init__(self):
        places = assemble("vmlinux", dict(_text=["nop"], trap=["iretq"], call=["sysretq"]),
                          "-static", "-Wl,-e0", f"-Wl,-Ttext={KERNEL_LINKED:#x}")
        self.entries = {name: place[0] - KERNEL_LINKED + KERNEL_LOADED
                        for name, place in places.items()}

    def trap(self, source, target):
        return fup(source) + tip(self.entries["trap"]) + tip(target)

    def system_call(self, target):
        return tip(self.entries["call"]) + tip(target)


def way_back(kernel, trampoline, address):
    if trampoline == "breakpoint":
        return tip(UPROBES) + kernel.trap(UPROBES, address)
    if trampoline == "system call":
        return tip(UPROBES) + kernel.system_call(AFTER_SYSTEM_CALL) + tip(address)
    return tip(address)


def finish(recording, probe):
    path = Path("program").resolve()
    recording.mmap2(PID, BASE, SIZE, path).mmap2(PID, UPROBES, 4096, "[uprobes]")
    Timeline.note(recording, NOTE_PROBE, [probe - BASE], bytes(path))
    return recording


def write_pt(probe, trace, kernel=False):
    recording = Timeline(kernel=kernel)
    if kernel:
        recording.load_kernel()
    finish(recording, probe).auxtrace(PSB + PSBEND + MODE_64 + trace, tid=PID).write()


def check(flow, *options):
    """Every decoder finds this flow in user space, and each call of `probed` is whole."""
    assert [address for address in addresses(script(*options)) if address < 2**63] == flow
    for split in (["-j", "1"], ["-j", "2", "--unit-size", "1"]):
        result = report(*options, *split, "--by", "function")
        assert result["exact"]
        assert sum(row["instructions"] for row in result["rows"]
                   if "program" in row["dso"]) == len(flow)
    calls = json.loads(itrace("latency", "--format", "json", "probed", *options).stdout)
    assert (calls["calls"], calls["cut_calls"]) == (CALLS, 0)
    folded = itrace("export", "--to", "folded", *options).stdout
    assert "uprobes" not in folded
    assert "probed;probed" not in folded and "probed;main" not in folded


MAIN = ["call probed"] * CALLS + ["syscall"]


@pytest.mark.parametrize("trampoline", [None, "breakpoint", "system call"])
@pytest.mark.parametrize("first", ["push %rbp", "endbr64"])
@pytest.mark.parametrize("level", ["user", "user with sync points", "kernel"])
def test_a_probed_function(level, first, trampoline):
    main, probed = load(dict(main=MAIN, probed=[first, "nop", "ret"]))
    kernel = KernelTrace() if level == "kernel" else \
        UserTrace((PSB + PSBEND + MODE_64) * ("sync" in level))
    trace, flow = pge(main[0]), []
    for call, after in zip(main, main[1:]):
        if first == "endbr64":
            trace += kernel.trap(probed[0], SLOT) + kernel.trap(SLOT + 4, probed[1])
        else:
            trace += kernel.trap(probed[0], probed[1])
        trace += way_back(kernel, trampoline, after)
        flow += [call, *probed]
    write_pt(probed[0], trace + TIP_PGD, kernel=level == "kernel")
    check(flow + main[-1:], *["-k", "vmlinux"] * (level == "kernel"))


def test_other_interrupts_at_and_after_a_probe_add_nothing():
    main, probed = load(dict(main=MAIN, probed=["push %rbp", "nop", "ret"]))
    kernel = UserTrace()
    call = (kernel.trap(probed[0], probed[0]) + kernel.trap(probed[0], probed[1])
            + kernel.trap(probed[1], probed[1]) + TAKEN)
    write_pt(probed[0], pge(main[0]) + call * CALLS + TIP_PGD)
    check([address for site in main[:-1] for address in (site, *probed)] + main[-1:])


@pytest.mark.parametrize("first", ["jmp other", "call other", "jmp *%rax", "ret"])
def test_a_probed_branch(first):
    main, probed, other = load(dict(main=MAIN, probed=[first, "ret"], other=["nop", "ret"]))
    kernel, trace, flow = UserTrace(), pge(main[0]), []
    for call, after in zip(main, main[1:]):
        flow += [call, probed[0], *other * (first != "ret"), *probed[1:] * (first == "call other")]
        if first == "jmp other":
            trace += kernel.trap(probed[0], other[0]) + TAKEN
        elif first == "call other":
            # The unit has not seen the call, so its return takes the other's place on the stack.
            trace += kernel.trap(probed[0], other[0]) + tip(probed[1]) + tip(after)
        elif first == "ret":
            trace += kernel.trap(probed[0], SLOT) + TAKEN + kernel.trap(after, after)
        else:
            trace += (kernel.trap(probed[0], SLOT) + tip(other[0])
                      + kernel.trap(other[0], other[0]) + TAKEN)
    write_pt(probed[0], trace + TIP_PGD)
    check(flow + main[-1:])


@pytest.mark.parametrize("first", ["sub sp, sp, 16", "cbz x0, .+8"])
def test_a_probed_function_on_aarch64(first):
    main, probed = load(dict(main=["bl probed"] * CALLS + ["ret"], probed=[first, "nop", "ret"]),
                        compiler="aarch64-linux-gnu-gcc")
    packets, flow = Packets().start(main[0]), []

    def trap(kind, source, target):
        packets.exception(kind, source).raw(TRACE_ON).place(target)

    for call, after in zip(main, main[1:]):
        packets.atoms("E")
        if first.startswith("cbz"):
            trap(BREAKPOINT, probed[0], probed[2])
            flow += [call, probed[0], probed[2]]
        else:
            trap(BREAKPOINT, probed[0], UPROBES + 4)
            trap(STEP, UPROBES + 8, probed[1])
            flow += [call, *probed]
        packets.atoms("E").address(UPROBES)
        trap(BREAKPOINT, UPROBES, after)
    trace = bytes(packets.atoms("E"))
    recording = Recording(arch="aarch64")
    recording.cs_etm()
    finish(recording.comm(PID, "test"), probed[0]).aux(0, len(trace), AUX_RAW, pid=PID)
    recording.auxtrace(trace, tid=PID).write()
    check(flow + main[-1:])
