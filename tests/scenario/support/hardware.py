"""Intel PT as hardware writes it, from the tools of tests/oracle, and recordings made of it."""

import json
import struct
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import oracles
from harness import itrace, run
from perfdata import Feature, Recording

PID = 4000
PAGE_SIZE = 4096
# The clocks of tests/oracle/hardware/port.h, with a TSC of 2.4 GHz that began before perf's clock.
CLOCKS = dict(mtc_period=3, tsc_ctc_ratio=(100, 1), max_nonturbo_ratio=24,
              time_conv=(31, 894784853, -10**9))
SAPPHIRE_RAPIDS = "GenuineIntel,6,143,8"


def perf_time(tsc):
    shift, multiplier, zero = CLOCKS["time_conv"]
    return zero + (tsc * multiplier >> shift)


def write_elf(path, address, code):
    """An executable that has nothing but this code. Returns the arguments that map it."""
    offset = PAGE_SIZE + address % PAGE_SIZE
    header = b"\x7fELF\2\1\1" + struct.pack("<9xHHIQQQIHHHHHH", 2, 62, 1, address, 64, 0, 0, 64, 56,
                                            1, 64, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 5, offset, address, address, len(code), len(code),
                          PAGE_SIZE)
    Path(path).write_bytes((header + segment).ljust(offset, b"\0") + code)
    start, end = address & -PAGE_SIZE, address + len(code) + PAGE_SIZE - 1 & -PAGE_SIZE
    return start, end - start, str(Path(path).resolve()), PAGE_SIZE


def start_recording(mappings, *terms, cpuid=SAPPHIRE_RAPIDS, threads=1, **options):
    """A recording of one process, with all but the trace."""
    recording = Recording()
    recording.features[Feature.CPUID] = recording.string(cpuid)
    recording.intel_pt(*terms, **CLOCKS, **options)
    for thread in range(threads):
        recording.comm(PID, f"thread-{thread}", tid=PID + thread)
    for mapping in mappings:
        recording.mmap2(PID, *mapping)
    return recording


@dataclass
class Slice:
    """A thread's time on a CPU: from which TSC to which, and which bytes of the CPU's trace."""
    cpu: int
    tid: int
    begin: int
    end: int = 0
    bytes: range = range(0)
    events: range = range(0)


@dataclass
class Schedule:
    """What tests/oracle/hardware/slice.h prints, with the lines inside the slices as events."""
    slices: list = field(default_factory=list)
    events: list = field(default_factory=list)
    preamble: list = field(default_factory=list)

    @classmethod
    def parse(cls, text):
        schedule, offsets, first_event = cls(), Counter(), 0
        for kind, *words in map(str.split, text.splitlines()):
            if kind == "in":
                cpu, thread, tsc = (int(word, 16) for word in words)
                schedule.slices.append(Slice(cpu, PID + thread, tsc))
                first_event = len(schedule.events)
            elif kind == "out":
                last = schedule.slices[-1]
                last.end, offset = (int(word, 16) for word in words)
                last.bytes, offsets[last.cpu] = range(offsets[last.cpu], offset), offset
                last.events = range(first_event, len(schedule.events))
            else:
                (schedule.events if schedule.slices else schedule.preamble).append((kind, *words))
        return schedule

    def per_cpu_recording(self, mappings, traces, *terms, cpu_wide=False, snapshot=False):
        """With switch records, and each slice's trace, unless the caller is to add snapshots."""
        recording = start_recording(mappings, *terms, per_cpu=True, cpu_wide=cpu_wide,
                                    snapshot=snapshot,
                                    threads=max(part.tid for part in self.slices) - PID + 1)
        idle = (0, 0) if cpu_wide else None
        for part in self.slices:
            begin, end = (dict(time=perf_time(tsc), cpu=part.cpu) for tsc in (part.begin, part.end))
            if cpu_wide:
                recording.switch(0, out=True, other=(PID, part.tid), **begin)
            recording.switch(PID, part.tid, other=idle, **begin)
            if not part.bytes.start:
                recording.itrace_start(PID, part.tid, **begin)
            recording.switch(PID, part.tid, out=True, other=idle, **end)
            if cpu_wide:
                recording.switch(0, other=(PID, part.tid), **end)
            if not snapshot:
                recording.auxtrace(traces[part.cpu][part.bytes.start:part.bytes.stop],
                                   cpu=part.cpu, tid=-1 if cpu_wide else PID, reference=part.end)
        return recording.finish_round()


def reencode(data, path, action="reencode"):
    """Writes the execution of a recording again, with hardware's mix of packets, on two CPUs.

    The action is one of tests/oracle/libipt/main.c.
    """
    schedule = Schedule.parse(run(oracles.TOOLS / "libipt", action, data).stdout)
    mappings = [(int(address, 16), int(size, 16), " ".join(name), int(offset, 16))
                for _, address, size, offset, *name in schedule.preamble]
    files = [Path("cpu0.pt"), Path("cpu1.pt")]
    traces = [file.read_bytes() for file in files]
    recording = schedule.per_cpu_recording(mappings, traces, "tsc", "mtc",
                                           *["cyc"] * (action != "long"))
    # The vDSO is in no file, so its code is found by its id, in the cache that recording filled.
    for vdso in Path.home().glob(".debug/[[]vdso]/*"):
        recording.build_id("[vdso]", bytes.fromhex(vdso.name))
    recording.write(path)
    for file in files:
        file.unlink()


class Execution:
    """A random program and a run of it, in the working directory; see tests/oracle/generator."""

    def __init__(self, *features, cpus=1, **numbers):
        self.features = features
        words = [f"{name}={value}" for name, value in dict(numbers, cpus=cpus).items()]
        self.schedule = Schedule.parse(run(oracles.TOOLS / "generator", *features, *words).stdout)
        self.slices, self.events = self.schedule.slices, self.schedule.events
        self.traces = [Path(f"cpu{cpu}.pt").read_bytes() for cpu in range(cpus)]
        self.segments, self.code = {}, {}
        for kind, address, *rest in self.schedule.preamble:
            if kind == "segment":
                self.segments[rest[0]] = int(address, 16)
            else:
                self.code[int(address, 16)] = int(rest[0], 16), rest[1] == "1"
        self.mappings = [write_elf(f"{name}.elf", address, Path(f"{name}.code").read_bytes())
                         for name, address in self.segments.items()]

    def terms(self):
        terms = [term for term in ("tsc", "mtc", "cyc") if term in self.features]
        return terms + ["noretcomp"] * ("compress_returns" not in self.features)

    def recording(self, **options):
        return start_recording(self.mappings, *self.terms(), **options)

    def per_cpu_recording(self, **options):
        return self.schedule.per_cpu_recording(self.mappings, self.traces, *self.terms(),
                                               cpu_wide="always_on" in self.features, **options)

    def raw_images(self):
        return [f"{name}.code@{address:#x}" for name, address in self.segments.items()]

    def syncs(self, cpu=0):
        """{offset of a PSB: index of its event}"""
        return {int(self.events[index][1], 16): index
                for part in self.slices if part.cpu == cpu
                for index in part.events if self.events[index][0] == "sync"}

    def truth(self, *ranges):
        """What the events in these ranges of indices say, or all of them."""
        indices = sorted(set().union(*ranges)) if ranges else range(len(self.events))
        return Truth(self.code, [self.events[index] for index in indices])


class Truth:
    """What a decoder must find."""

    def __init__(self, code, events):
        steps = [event for event in events if event[0] == "step"]
        self.flow = [int(step[1], 16) for step in steps]
        self.ptwrites = [int(event[1], 16) for event in events if event[0] == "ptwrite"]
        self.gaps = Counter(event[1] for event in events if event[0] == "gap")
        # The code that never ran is there too, for the blocks that were entered or left half way.
        targets, counts = {int(step[2], 16) for step in steps}, Counter(self.flow)
        self.profile = {(None, address): oracles.Instruction(*shape, address in targets,
                                                             counts[address])
                        for address, shape in code.items()}

    def check_report(self, report):
        assert +Counter(report["summary"]["gaps"]) == self.gaps
        assert report["exact"] == (not self.gaps and report["mode"] != "sample")
        # No two segments share an address, so the images need not be told apart.
        oracles.check_report(dict(report, rows=[dict(row, dso=None) for row in report["rows"]]),
                             self.profile)

    def check_script(self, lines):
        assert_same_flow(addresses(lines), self.flow)
        assert Counter(line["kind"] for line in lines if line["type"] == "gap") == self.gaps
        assert payloads(lines) == self.ptwrites


def script(*arguments, events="i1iwe"):
    """The lines of the ordered path."""
    output = itrace("script", "--format", "jsonl", f"--itrace={events}", *arguments).stdout
    return json.loads("[" + ",".join(output.splitlines()) + "]")


def addresses(lines):
    return [int(line["ip"], 16) for line in lines if line["type"] == "instruction"]


def payloads(lines):
    return [int(line["payload"], 16) for line in lines if line["type"] == "ptwrite"]


def libipt_flow(*arguments):
    output = run(oracles.TOOLS / "libipt", "flow", *arguments).stdout
    return [int(line, 16) for line in output.split()]


def assert_same_flow(actual, expected):
    """Shows only where two long lists of addresses part."""
    if actual != expected:
        index = next(index for index, (one, other)
                     in enumerate(zip(actual + [None], expected + [None])) if one != other)
        around = [" ".join(map(hex, flow[max(index - 3, 0):index + 3]))
                  for flow in (actual, expected)]
        raise AssertionError(f"instruction {index} of {len(expected)}: {around[0]}, "
                             f"not {around[1]}")
