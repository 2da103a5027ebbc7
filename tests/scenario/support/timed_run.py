"""One run of a small program in which the time and the cycles of each function are known.

main calls spin, miss and nap in turn, by register, so that every call and return has a packet and
a cycle count. miss calls spin too. nap makes a system call, and spin is sometimes interrupted.
"""

import random
import struct
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import coresight
from coresight import CALL, IRQ, TRACE_ON, Packets, continued
from hardware import PAGE_SIZE, PID, SAPPHIRE_RAPIDS
from harness import HOST_ISA, require, run, symbols
from perfdata import Feature, Recording

# A cycle is half a nanosecond.
NOMINAL_RATIO, TURBO_RATIO = 10, 20
START_TIME = 10**9
FUNCTIONS = ("main", "spin", "miss", "nap")

X86 = """
        .macro function name
        .type \\name, @function
\\name:
        .endm
        .globl main
        function main
        nop
        call *%rax
after_spin:
        call *%rbx
after_miss:
        call *%rcx
after_nap:
        jmp *%rdx
        .size main, . - main
        function spin
        nop
turn:   nop
late:   nop
        jnz turn
        ret
        .size spin, . - spin
        function miss
        mov (%rsi), %rsi
        call *%rax
back:   ret
        .size miss, . - miss
        function nap
        nop
        syscall
awake:  ret
        .size nap, . - nap
"""

NOP, BLR, BR, RET, SVC = 0xD503201F, 0xD63F0000, 0xD61F0000, 0xD65F03C0, 0xD4000001
BACK_BY_TWO = 0x54FFFFC1  # b.ne
A64_BASE = 0x400000
A64 = {"main": [NOP, BLR], "after_spin": [BLR], "after_miss": [BLR], "after_nap": [BR],
       "spin": [NOP], "turn": [NOP], "late": [NOP, BACK_BY_TWO, RET],
       "miss": [NOP, BLR], "back": [RET], "nap": [NOP, SVC], "awake": [RET]}


class Run:
    """Has, by chain of calls, what each function took by itself. A subclass writes the packets."""

    def __init__(self, rounds=300, seed=0):
        self.dice = random.Random(seed)
        self.truth = defaultdict(Counter)
        self.time = START_TIME
        self.stack = ("main",)
        self.begin("main")
        for _ in range(rounds):
            self.round()
        self.end("main")

    def spend(self, instructions, most_cycles=20):
        cycles = 2 * self.dice.randint(2, most_cycles)
        self.time += cycles // 2
        self.truth[self.stack].update(instructions=instructions, cycles=cycles, time_ns=cycles // 2)
        return cycles

    def wait(self, kind, label):
        length = self.dice.randint(1000, 10**7)
        self.truth[self.stack].update({kind: length, "time_ns": length})
        self.resume(length, label)

    def go(self, label, cycles, stack, outcomes=""):
        self.branch(outcomes, cycles, label)
        self.stack = stack
        if self.dice.random() < 0.1:
            self.sync(label)

    def call(self, function, instructions, most_cycles=20):
        self.go(function, self.spend(instructions, most_cycles), self.stack + (function,))

    def leave(self, label, instructions, most_cycles=20, outcomes=""):
        self.go(label, self.spend(instructions, most_cycles), self.stack[:-1], outcomes)

    def spin(self, label):
        turns, done = self.dice.randint(1, 60), 0
        if self.dice.random() < 0.05:
            self.interrupt(self.spend(2), "late")
            self.wait("off_cpu_ns", "late")
            done = 2
        self.leave(label, 2 + 3 * turns - done, 2 + turns, "T" * (turns - 1) + "N")

    def round(self):
        self.call("spin", 2)
        self.spin("after_spin")
        self.call("miss", 1)
        self.call("spin", 2, 2000)
        self.spin("back")
        self.leave("after_miss", 1)
        self.call("nap", 1)
        self.system_call(self.spend(2), "awake")
        self.wait("system_call_ns", "awake")
        self.leave("after_nap", 1)
        self.go("main", self.spend(1), self.stack)

    def own(self, key):
        sums = Counter()
        for stack, costs in self.truth.items():
            sums[stack[-1]] += costs[key]
        return +sums

    def inclusive(self, key):
        sums = Counter()
        for stack, costs in self.truth.items():
            sums.update(dict.fromkeys(stack, costs[key]))
        return +sums


class PtRun(Run):
    """Writes perf.data. With several CPUs, the thread may wake up on another."""

    def __init__(self, cpus=0, **options):
        if HOST_ISA != "x86_64":
            pytest.skip("needs an assembler for x86-64")
        run(require("gcc"), "-nostdlib", "-static", "-no-pie", "-Wl,-e,main,-Ttext=0x401000",
            "-x", "assembler", "-o", "known", "-", input=X86)
        self.labels = symbols("known")
        run("strip", *(f"--keep-symbol={name}" for name in FUNCTIONS), "known")
        self.traces, self.cpu = [bytearray() for _ in range(cpus or 1)], 0
        self.recording = Recording()
        self.recording.features[Feature.CPUID] = self.recording.string(SAPPHIRE_RAPIDS)
        self.recording.intel_pt("tsc", "cyc", "noretcomp", per_cpu=bool(cpus),
                                max_nonturbo_ratio=NOMINAL_RATIO)
        self.recording.comm(PID, "known")
        self.recording.mmap2(PID, 0x401000, PAGE_SIZE, str(Path("known").resolve()), PAGE_SIZE)
        self.per_cpu = bool(cpus)
        super().__init__(**options)
        for cpu, trace in enumerate(self.traces):
            self.recording.auxtrace(bytes(trace), tid=PID, cpu=cpu if cpus else -1,
                                    reference=self.time)
        self.recording.finish_round().write()

    def write(self, *packets):
        self.traces[self.cpu] += b"".join(packets)

    def ip(self, opcode, label):
        return bytes([opcode | 0x60]) + self.labels[label].to_bytes(6, "little")

    @staticmethod
    def cyc(cycles):
        packet = [(cycles & 0x1F) << 3 | 3 | 4 * (cycles > 0x1F)]
        cycles >>= 5
        while cycles:
            packet.append((cycles & 0x7F) << 1 | (cycles > 0x7F))
            cycles >>= 7
        return bytes(packet)

    def sync(self, label=None):
        self.write(b"\x02\x82" * 8, b"\x19" + self.time.to_bytes(7, "little"),
                   bytes([2, 3, TURBO_RATIO, 0]),
                   b"\x99\x01" + self.ip(0x1D, label) if label else b"", b"\x02\x23")

    def switch(self, out):
        if self.per_cpu:
            self.recording.switch(PID, out=out, time=self.time, cpu=self.cpu)

    def begin(self, label):
        self.switch(out=False)
        self.sync()
        self.write(b"\x99\x01", self.ip(0x11, label))

    def end(self, label):
        self.write(self.ip(0x1D, label), b"\x01")

    def branch(self, outcomes, cycles, label):
        for start in range(0, len(outcomes), 6):
            bits = outcomes[start:start + 6].replace("T", "1").replace("N", "0")
            self.write(bytes([int(f"1{bits}0", 2)]))
        self.write(self.cyc(cycles), self.ip(0x0D, label))

    def system_call(self, cycles, label):
        self.write(self.cyc(cycles), b"\x01")

    def interrupt(self, cycles, label):
        self.write(self.cyc(cycles))
        self.end(label)

    def resume(self, length, label):
        """A short wait is spent in the kernel, and cycles are counted there too."""
        if length < 3 * 10**6:
            self.time += length
            self.write(self.cyc(2 * length), self.ip(0x11, label))
            return
        self.time += 100
        self.switch(out=True)
        self.time += length - 100
        self.cpu = self.dice.randrange(len(self.traces))
        self.begin(label)


class EtmRun(Run):
    """Writes an Arm snapshot, in which functions have no names. A tick is a nanosecond."""

    def __init__(self, config=0, **options):
        self.labels, words = {}, []
        for label, code in A64.items():
            self.labels[label] = A64_BASE + 4 * len(words)
            words += code
        self.packets = Packets()
        super().__init__(**options)
        self.path = coresight.write_snapshot(
            self.packets, {A64_BASE: struct.pack(f"<{len(words)}I", *words)},
            config=coresight.TIMESTAMPS | coresight.CYCLES | config)
        with open(self.path / "trace.ini", "a") as file:
            print("[timestamp]\nfrequency=1000000000", file=file)

    def function_at(self, address):
        return max(FUNCTIONS, key=lambda name: self.labels[name] * (self.labels[name] <= address))

    def stamp(self, cycles):
        self.packets.raw(b"\x0e" + continued(cycles)).timestamp(self.time)

    def sync(self, label):
        self.packets.sync().place(self.labels[label]).timestamp(self.time)

    def begin(self, label):
        self.packets.start(self.labels[label]).timestamp(self.time)

    def end(self, label):
        self.packets.exception(IRQ, self.labels[label])

    def branch(self, outcomes, cycles, label):
        """The count comes before the target or after it."""
        self.packets.atoms(outcomes.replace("T", "E") + "E")
        if self.dice.random() < 0.5:
            self.stamp(cycles)
            self.packets.address(self.labels[label])
        else:
            self.packets.address(self.labels[label])
            self.stamp(cycles)

    def system_call(self, cycles, label):
        self.packets.exception(CALL, self.labels[label])
        self.stamp(cycles)

    def interrupt(self, cycles, label):
        self.end(label)
        self.stamp(cycles)

    def resume(self, length, label):
        self.time += length
        if self.dice.random() < 0.3:
            self.begin(label)
        else:
            self.packets.raw(TRACE_ON).place(self.labels[label]).timestamp(self.time)
