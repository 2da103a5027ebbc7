"""Builds PT recordings in which code comes and goes.

Each function is some NOPs and an indirect jump, so the number of instructions in a visit tells
which code was decoded.
"""

import collections
import re
import struct
from pathlib import Path

from harness import report, require, run
from perfdata import KERNEL, Recording, padded

PID = 7
BASE = 0x7F0000000000
SIZE = 0x10000
KERNEL_LINKED = 0xFFFFFFFF81000000
KERNEL_LOADED = 0xFFFFFFFF9A000000

NOTE, NOTE_COUNTER, NOTE_CODE, NOTE_FILE = 65, 3, 4, 7
PSB, PSBEND, MODE_64, TIP_PGD = b"\x02\x82" * 8, b"\x02\x23", b"\x99\x01", b"\x01"


def code(instructions):
    return b"\x90" * (instructions - 1) + b"\xff\xe0"


class Elf:
    """A file of functions, given as name=number of instructions."""

    def __init__(self, path, *flags, **functions):
        self.path = Path(path).resolve()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        source = "".join(f".globl {name}\n.type {name}, @function\n.balign 64\n{name}:\n" +
                         "nop\n" * (count - 1) + f"jmp *%rax\n.size {name}, . - {name}\n"
                         for name, count in functions.items())
        run(require("gcc"), "-nostdlib", "-Wl,--build-id", *(flags or ["-shared"]), "-o", path,
            "-x", "assembler", "-", input=source)
        self.addresses = {name: int(address, 16) for address, name in
                          re.findall(r"(\w+) T (\S+)", run("nm", path).stdout)}
        found = re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)
        self.build_id = found and bytes.fromhex(found[1])

    def entry(self, cache):
        """Its directory in a build-id cache."""
        directory = Path(cache, ".build-id", self.build_id.hex()[:2], self.build_id.hex()[2:])
        directory.mkdir(parents=True, exist_ok=True)
        return directory


def vmlinux(path, **functions):
    return Elf(path, "-static", "-Wl,-e0", f"-Wl,-Ttext={KERNEL_LINKED:#x}", _text=1, **functions)


def kcore(segments):
    """An ELF core file from {address: bytes}."""
    header = struct.pack("<4s3B9xHHIQQQI3H6x", b"\x7fELF", 2, 1, 1, 4, 62, 1, 0, 64, 0, 0, 64, 56,
                         len(segments))
    offset = len(header) + 56 * len(segments)
    for address, content in segments.items():
        header += struct.pack("<II6Q", 1, 7, offset, address, 0, len(content), len(content), 1)
        offset += len(content)
    return header + b"".join(segments.values())


def write_kcore_directory(path, segments, symbols):
    Path(path).mkdir(parents=True)
    Path(path, "kcore").write_bytes(kcore(segments))
    Path(path, "kallsyms").write_text(kallsyms(symbols))
    Path(path, "modules").write_text("")


def kallsyms(symbols):
    return "".join(f"{address:016x} T {name}\n" for name, address in symbols.items())


class Jitdump:
    def __init__(self, created=0, counts_cycles=False):
        self.path = Path(f"jit-{PID}.dump").resolve()
        self.path.write_bytes(struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, PID, created,
                                          counts_cycles))
        self.loads = 0

    def add(self, kind, time, body):
        with self.path.open("ab") as file:
            file.write(struct.pack("<IIQ", kind, 16 + len(body), time) + body)

    def load(self, time, address, name, content):
        self.loads += 1
        self.add(0, time, struct.pack("<II4Q", PID, PID, address, address, len(content),
                                      self.loads) + name.encode() + b"\0" + content)
        return self.loads

    def move(self, time, index, address):
        self.add(1, time, struct.pack("<II5Q", PID, PID, address, 0, address, 0, index))


class Timeline(Recording):
    def __init__(self, kernel=False, time_conv=(0, 1, 0), terms=("tsc",)):
        super().__init__()
        self.intel_pt(*terms, kernel=kernel, time_conv=time_conv)
        self.traces = collections.defaultdict(bytes)
        self.comm(PID, "test")

    def load(self, elf, base=BASE, pid=PID, time=0, identify=True):
        return self.mmap2(pid, base, SIZE, elf.path, time=time, build_id=identify and elf.build_id)

    def load_kernel(self, build_id=None):
        if build_id:
            self.build_id("[kernel.kallsyms]", build_id, KERNEL)
        return self.mmap(-1, KERNEL_LOADED, SIZE, "[kernel.kallsyms]_text", KERNEL_LOADED,
                         mode=KERNEL)

    def note(self, kind, numbers, *strings):
        body = b"itrace\0\xff" + struct.pack("<4H", 1, kind, len(numbers), len(strings))
        body += b"".join(struct.pack("<Q", number % 2**64) for number in numbers)
        body += b"".join(struct.pack("<I", len(text)) + text + b"\0" for text in strings)
        return self.add(NOTE, padded(body))

    def save_code(self, address, content, time=0, pid=PID, name=b""):
        """The note in which itrace saves code from memory."""
        return self.note(NOTE_CODE, [pid, time, address, len(content), 0], name, content)

    def visit(self, address, tsc, tid=PID):
        """The thread runs the function at an address once."""
        self.traces[tid] += (PSB + b"\x19" + tsc.to_bytes(7, "little") + MODE_64 + PSBEND +
                             MODE_64 + b"\xd1" + struct.pack("<Q", address) + TIP_PGD)
        return self

    def finish(self):
        for index, (tid, trace) in enumerate(self.traces.items()):
            self.auxtrace(trace, tid=tid, index=index)
        self.traces.clear()
        return self


def instructions(*arguments, gaps=0):
    """{symbol: instructions} from a report that has so many gaps, all for want of code."""
    result = report(*arguments)
    assert result["summary"]["gaps"] == dict(overflow=0, lost=0, no_code=gaps, bad_packet=0)
    totals = collections.Counter()
    for row in result["rows"]:
        totals[row["symbol"]] += row["instructions"]
    return dict(totals)
