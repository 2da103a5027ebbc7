"""A random A64 program, one run of it, and the trace that a unit would write of that run.

The features are:
  return_stack, broadcast   the unit's options
  exceptions    interrupts whose handlers are traced, and system calls that turn tracing off
  syncs         periodic ones, in the orders that hardware has
  timing        timestamps, cycle counts, events and padding
  ete           wfi takes an atom, and there are transactions
  sources       source address packets in place of some atoms (needs ete)
  aarch32       some handlers are A32 code (needs exceptions)
"""

import random
import struct
from collections import Counter

import coresight
from coresight import CALL, IRQ, TRACE_ON, Packets, continued

BASES = (0x400000, 0x7F12345F00, 0xFFFF800008001000)
LENGTH = 200
RETURN_STACK_DEPTH = 15
# Ignore, an event, the same context, and cycle counts in each format
NOISE = [b"\x70", b"\x73", b"\x80", b"\x12", b"\x0c\x05", b"\x0e" + continued(3000), b"\x0f"]

# A32: nop; nop; bne to the start; nop
A32_BASE = 0x10000
A32_CODE = struct.pack("<4I", 0xE320F000, 0xE320F000, 0x1AFFFFFC, 0xE320F000)

# kind: its encodings, each with the width and the place of the distance if it has one
ENCODINGS = {
    "plain": [(0xD503201F, 0, 0), (0x91000400, 0, 0), (0xD503233F, 0, 0)],  # nop, add, paciasp
    "conditional": [(0x54000001, 19, 5), (0x54000011, 19, 5),  # b.ne, bc.ne
                    (0xB4000000, 19, 5), (0x37000000, 14, 5)],  # cbz, tbnz
    "jump": [(0x14000000, 26, 0)],
    "call": [(0x94000000, 26, 0)],
    "indirect": [(0xD61F0020, 0, 0), (0xD71F0822, 0, 0), (0xD69F03E0, 0, 0)],  # br, braa, eret
    "indirect_call": [(0xD63F0020, 0, 0), (0xD73F0822, 0, 0), (0xD63F0C3F, 0, 0)],  # blr, blraa...
    "return": [(0xD65F03C0, 0, 0), (0xD65F0BFF, 0, 0), (0xD65F0FFF, 0, 0)],  # ret, retaa, retab
    "isb": [(0xD5033FDF, 0, 0)],
    "wfi": [(0xD503207F, 0, 0)],
}
WEIGHTS = (50, 22, 3, 7, 2, 3, 9, 1, 1)


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.instructions = {}  # address: (kind, targets, how likely it is to branch)
        self.code = {base: b"".join(self.add_instruction(base, i) for i in range(LENGTH))
                     for base in BASES}
        self.code[A32_BASE] = A32_CODE

    def any_address(self, base=None):
        return (base or self.random.choice(BASES)) + 4 * self.random.randrange(LENGTH)

    def add_instruction(self, base, index):
        address = base + 4 * index
        kind, = self.random.choices(list(ENCODINGS), WEIGHTS) if index < LENGTH - 1 else ["return"]
        word, width, place = self.random.choice(ENCODINGS[kind])
        targets = [self.any_address(base)] if width else [self.any_address() for _ in range(3)]
        if kind in ("jump", "call"):  # forwards, so that every loop has a way out
            targets = [base + 4 * self.random.randrange(index + 1, LENGTH)]
        self.instructions[address] = kind, targets, self.random.choice((0.03, 0.5, 0.95))
        return struct.pack("<I", word | ((targets[0] - address) // 4 & (1 << width) - 1) << place)


class Execution:
    """Has the trace, the ranges as (start, end, "E" or "N"), and the counts by address."""

    def __init__(self, *features, seed=0, steps=6000, program=None, **context):
        self.features, self.context = set(features), context
        self.program = program or Program(seed)
        self.random = random.Random(seed)
        self.packets = Packets(seed)
        self.ranges, self.counts, self.exceptions = [], Counter(), 0
        self.calls, self.returns = [], []  # the program's, and the unit's
        self.time = 1000
        self.registers = coresight.ETE if "ete" in features else coresight.ETMV4
        self.config = (coresight.RETURN_STACK * ("return_stack" in features)
                       | coresight.BROADCAST * ("broadcast" in features)
                       | (coresight.TIMESTAMPS | coresight.CYCLES) * ("timing" in features))
        self.address = self.program.any_address()
        self.packets.start(self.address, **context)
        for _ in range(steps):
            self.step()
        self.interrupt(CALL)
        self.trace = bytes(self.packets)

    def chance(self, feature, probability):
        return feature in self.features and self.random.random() < probability

    def run(self, start, end, atom):
        self.counts.update(range(start, end, 4))
        if start != end:
            self.ranges.append((start, end, atom))

    def next_branch(self):
        address = self.address
        silent = ("plain",) if "ete" in self.features else ("plain", "wfi")
        while self.program.instructions[address][0] in silent:
            address += 4
        return address

    def pick_target(self, kind, targets):
        if kind == "return" and self.calls and self.random.random() < 0.95:
            return self.calls.pop()
        return self.random.choice(targets)

    def take_branch(self):
        """Runs through the next branch. Returns its address, kind and atom."""
        branch = self.next_branch()
        kind, targets, likelihood = self.program.instructions[branch]
        atom = "E" if kind != "conditional" or self.random.random() < likelihood else "N"
        self.run(self.address, branch + 4, atom)
        falls_through = atom == "N" or kind in ("isb", "wfi")
        self.address = branch + 4 if falls_through else self.pick_target(kind, targets)
        if kind.endswith("call"):
            self.calls = self.calls[-40:] + [branch + 4]
            self.returns = self.returns[1 - RETURN_STACK_DEPTH:] + [branch + 4]
        return branch, kind, atom

    def trace_branches(self, may_use_source):
        """Returns the kind of the last branch, and whether it needs an address."""
        branch, kind, atom = self.take_branch()
        if may_use_source and self.chance("sources", 0.2):
            while atom == "N":
                branch, kind, atom = self.take_branch()
            self.packets.address(branch, source=True)
        else:
            self.packets.atoms(atom)
        is_indirect = kind in ("indirect", "indirect_call", "return")
        return kind, is_indirect or (atom == "E" and "broadcast" in self.features)

    def is_on_return_stack(self, kind):
        return ("return_stack" in self.features and kind in ("return", "indirect")
                and self.returns[-1:] == [self.address])

    def step(self):
        kind, needs_address = self.trace_branches(may_use_source=True)
        while self.is_on_return_stack(kind):
            self.returns.pop()
            if self.chance("exceptions", 0.05):
                return self.take_exception()
            self.add_noise()
            # OpenCSD does not pop its return stack for a source address.
            kind, needs_address = self.trace_branches(may_use_source=False)
        # Nor does it expect an exception to stand in for an address when the stack is on.
        may_stand_in = needs_address and "return_stack" not in self.features
        if may_stand_in and self.chance("exceptions", 0.03):
            return self.take_exception(is_target=True)
        if self.chance("syncs", 0.005):
            return self.synchronise(needs_address)
        if needs_address:
            self.packets.address(self.address)
        self.add_noise()
        if self.chance("exceptions", 0.02):
            self.take_exception()

    def synchronise(self, needs_address):
        self.returns.clear()
        self.packets.sync()
        if not needs_address and "return_stack" not in self.features and self.random.random() < 0.4:
            self.trace_branches(may_use_source=False)
        self.packets.place(self.address, **self.context)

    def add_noise(self):
        if self.chance("timing", 0.2):
            self.time += self.random.randrange(5000)
            self.packets.raw(self.random.choice(NOISE))
            if self.random.random() < 0.2:
                self.packets.timestamp(self.time)
        if self.chance("ete", 0.005):
            self.packets.raw(self.random.choice([b"\x0a", b"\x0b"]))

    def interrupt(self, number, is_target=False):
        end = self.address
        if not is_target:
            end = self.random.randrange(self.address, self.next_branch() + 4, 4)
        self.run(self.address, end, "E")
        self.packets.exception(number, end, is_target)
        self.exceptions += 1
        self.address = end

    def run_aarch32(self):
        self.packets.place(A32_BASE, aarch64=False, **self.context)
        for atom in "E" * self.random.randrange(5) + "N":
            self.packets.atoms(atom)
            self.run(A32_BASE, A32_BASE + 12, atom)
        self.run(A32_BASE + 12, A32_BASE + 16, "E")
        self.packets.exception(CALL, A32_BASE + 16)
        self.exceptions += 1

    def take_exception(self, is_target=False):
        self.interrupt(self.random.choice((CALL, IRQ)), is_target)
        if self.chance("aarch32", 0.05):
            self.run_aarch32()
        if self.random.random() < 0.5:
            self.address = self.program.any_address()
        else:
            if self.random.random() < 0.5:
                self.packets.place(0xFFFF000000000400, **self.context)  # a vector without code
            self.packets.raw(TRACE_ON)
            self.returns.clear()
        self.packets.place(self.address, **self.context)

    def snapshot(self, trace=None, **options):
        return coresight.write_snapshot(trace or self.trace, self.program.code,
                                        registers=self.registers, config=self.config, **options)
