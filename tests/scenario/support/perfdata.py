"""Builds perf.data recordings, record by record, in any form and byte order.

    recording = Recording()
    clock = recording.event("cpu-clock")
    recording.comm(7, "loop").mmap2(7, 0x400000, 0x1000, "/bin/loop")
    recording.sample(clock, ip=0x400010, pid=7, time=1000)
    recording.write("perf.data")

Methods that add a record return the recording. Those for kernel records take the fields of the
sample_id as keywords: time, cpu and event, and pid and tid where the record has none of its own.
Stock perf 6.1 reads what intel_pt() and cs_etm() set up.
"""

import dataclasses
import enum
import os
import struct
import subprocess
from pathlib import Path

Record = enum.IntEnum("Record", dict(
    MMAP=1, LOST=2, COMM=3, EXIT=4, FORK=7, SAMPLE=9, MMAP2=10, AUX=11, ITRACE_START=12,
    LOST_SAMPLES=13, SWITCH=14, SWITCH_CPU_WIDE=15, KSYMBOL=17, BPF_EVENT=18, TEXT_POKE=20,
    AUX_OUTPUT_HW_ID=21, CALLCHAIN_DEFERRED=22, ATTR=64, TRACING_DATA=66, BUILD_ID=67,
    FINISHED_ROUND=68, ID_INDEX=69, AUXTRACE_INFO=70, AUXTRACE=71, AUXTRACE_ERROR=72, TIME_CONV=79,
    FEATURE=80, COMPRESSED=81, COMPRESSED2=83))
Feature = enum.IntEnum("Feature", dict(
    TRACING_DATA=1, BUILD_ID=2, HOSTNAME=3, ARCH=6, NRCPUS=7, CPUID=9, CMDLINE=11, EVENT_DESC=12,
    AUXTRACE=18, DIR_FORMAT=24, COMPRESSED=27))
Sample = enum.IntFlag("Sample", """IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW
    BRANCH_STACK REGS_USER STACK_USER WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX
    CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE""")

ATTR_FLAGS = dict(exclude_user=4, exclude_kernel=5, exclude_hv=6, mmap=8, comm=9, freq=10, task=13,
                  sample_id_all=18, exclude_callchain_user=22, mmap2=23, comm_exec=24,
                  context_switch=26)
PT_TERMS = dict(pt=1, cyc=1 << 1, pwr_evt=1 << 4, fup_on_ptw=1 << 5, mtc=1 << 9, tsc=1 << 10,
                noretcomp=1 << 11, ptw=1 << 12, branch=1 << 13)
PT_MTC_PERIOD_SHIFT = 14

MAGIC = 0x32454C4946524550
FILE_HEADER_SIZE = 104
SOFTWARE, TRACEPOINT, TRACE_PMU = 1, 2, 8
DUMMY = 9
KERNEL, USER = 1, 2
MISC_EXEC = MISC_SWITCH_OUT = 1 << 13
MISC_BUILD_ID = MISC_PREEMPT = 1 << 14
MISC_BUILD_ID_SIZE = 1 << 15
AUX_TRUNCATED, AUX_OVERWRITE, AUX_PARTIAL, AUX_RAW = 1, 2, 4, 0x100
ETMV4_MAGIC = 0x4040404040404040
PER_THREAD = Sample.IDENTIFIER | Sample.IP | Sample.TID | Sample.TIME
PER_CPU = PER_THREAD | Sample.CPU


def padded(data, alignment=8):
    return data + bytes(-len(data) % alignment)


def c_string(text, alignment=8):
    return padded((text if isinstance(text, bytes) else os.fsencode(str(text))) + b"\0", alignment)


@dataclasses.dataclass
class Event:
    name: str
    id: int
    type: int = SOFTWARE
    config: int = 0
    period: int = 1
    sample_type: int = PER_CPU
    flags: tuple = ("sample_id_all",)
    read_format: int = 0
    branch_sample_type: int = 0
    regs_user: int = 0
    regs_intr: int = 0
    aux_sample_size: int = 0


class Recording:
    def __init__(self, arch="x86_64", big_endian=False, attr_size=128, long_size=8, cpus=4):
        self.big_endian, self.attr_size, self.long_size = big_endian, attr_size, long_size
        self.events = []
        self.records = []
        self.aux_offsets = {}
        self.features = {
            Feature.HOSTNAME: self.string("test"),
            Feature.ARCH: self.string(arch),
            Feature.NRCPUS: self.pack("II", cpus, cpus),
        }

    def pack(self, layout, *values):
        return struct.pack((">" if self.big_endian else "<") + layout, *values)

    def words(self, values):
        return b"".join(self.pack("Q", value % 2**64) for value in values)

    def bit_fields(self, *fields):
        """One word from (first bit, width, value), laid out as the writer's compiler would."""
        return self.words([sum(value << (64 - start - width if self.big_endian else start)
                               for start, width, value in fields)])

    def string(self, text):
        data = c_string(text, 64)
        return self.pack("I", len(data)) + data

    # Events

    def event(self, name, **fields):
        self.events.append(Event(name, 100 + len(self.events), **fields))
        return self.events[-1]

    def trace_events(self, name, config, sample_type, kernel, switches, aux_sample_size=0):
        flags = ("sample_id_all", "exclude_hv") + (() if kernel else ("exclude_kernel",))
        trace = self.event(name + ("//" if kernel else "//u"), type=TRACE_PMU, config=config,
                           sample_type=sample_type, flags=flags, aux_sample_size=aux_sample_size)
        flags += ("mmap", "mmap2", "comm", "comm_exec", "task") + ("context_switch",) * switches
        self.event("dummy:u", config=DUMMY, sample_type=sample_type, flags=flags)
        return trace

    def intel_pt(self, *terms, per_cpu=False, snapshot=False, kernel=False, cpu_wide=False,
                 branch=True, mtc_period=0, tsc_ctc_ratio=(0, 0), max_nonturbo_ratio=0,
                 time_conv=(0, 1, 0)):
        """Adds a PT event with terms such as "tsc", a tracking event, and the AUXTRACE_INFO.

        time_conv is (shift, multiplier, zero); by default a TSC tick is a nanosecond. Per-CPU
        trace expects switch() records, which are of the CPU-wide kind if cpu_wide is set.
        """
        config = sum(PT_TERMS[term] for term in {"pt", *terms, *["branch"] * branch})
        event = self.trace_events("intel_pt", config | mtc_period << PT_MTC_PERIOD_SHIFT,
                                  PER_CPU if per_cpu else PER_THREAD, kernel, per_cpu)
        self.features.setdefault(Feature.CPUID, self.string("GenuineIntel,6,85,4"))
        self.time_conv(*time_conv)
        self.auxtrace_info(1, [
            TRACE_PMU, *time_conv, 1, PT_TERMS["tsc"], PT_TERMS["noretcomp"],
            per_cpu * (3 if cpu_wide else 2), snapshot, per_cpu, PT_TERMS["mtc"],
            0xF << PT_MTC_PERIOD_SHIFT, *tsc_ctc_ratio, PT_TERMS["cyc"], max_nonturbo_ratio, 0, 0])
        return event

    def cs_etm(self, trace_ids=(0x10,), config=0, trcconfigr=0, per_cpu=False, snapshot=False,
               idr=(0x28000EA1, 0x4100F403, 0x488, 0)):
        """Adds a CoreSight event with one ETMv4 for each trace id; idr is TRCIDR0, 1, 2 and 8."""
        sample_type = PER_CPU if per_cpu else PER_THREAD & ~Sample.TIME
        event = self.trace_events("cs_etm", config, sample_type, False, per_cpu)
        words = [1, TRACE_PMU << 32 | len(trace_ids), snapshot]
        for cpu, trace_id in enumerate(trace_ids):
            words += [ETMV4_MAGIC, cpu, 7, trcconfigr, trace_id, *idr, 0xCC]
        self.auxtrace_info(3, words)
        return event

    # Records

    def encode(self, kind, body, misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def add(self, kind, body=b"", misc=0, payload=b""):
        self.records.append(self.encode(kind, body, misc) + payload)
        return self

    def add_kernel(self, kind, body, misc=0, pid=0, tid=None, time=0, cpu=0, event=None):
        event = event or self.events[0]
        fields = [(Sample.TID, self.thread(pid, tid)), (Sample.TIME, self.words([time])),
                  (Sample.ID, self.words([event.id])), (Sample.STREAM_ID, self.words([event.id])),
                  (Sample.CPU, self.pack("iI", cpu, 0)),
                  (Sample.IDENTIFIER, self.words([event.id]))]
        if "sample_id_all" in event.flags:
            body += b"".join(data for bit, data in fields if event.sample_type & bit)
        return self.add(kind, body, misc)

    def thread(self, pid, tid):
        return self.pack("ii", pid, pid if tid is None else tid)

    def add_for_thread(self, kind, pid, tid, body, misc=0, **sample_id):
        return self.add_kernel(kind, self.thread(pid, tid) + body, misc, pid, tid, **sample_id)

    def comm(self, pid, name, tid=None, is_exec=False, **sample_id):
        return self.add_for_thread(Record.COMM, pid, tid, c_string(name), MISC_EXEC * is_exec,
                                   **sample_id)

    def mmap(self, pid, start, size, path, offset=0, tid=None, mode=USER, **sample_id):
        body = self.words([start, size, offset]) + c_string(path)
        return self.add_for_thread(Record.MMAP, pid, tid, body, mode, **sample_id)

    def mmap2(self, pid, start, size, path, offset=0, tid=None, protection=5, build_id=None,
              **sample_id):
        identity = self.pack("B3x20s", len(build_id), build_id) if build_id else bytes(24)
        body = self.words([start, size, offset]) + identity + self.pack("II", protection, 2)
        return self.add_for_thread(Record.MMAP2, pid, tid, body + c_string(path),
                                   USER | MISC_BUILD_ID * bool(build_id), **sample_id)

    def task(self, kind, pid, tid, parent, parent_tid, time, **sample_id):
        tid = pid if tid is None else tid
        body = self.pack("iiiiQ", pid, parent, tid, parent_tid or parent, time)
        return self.add_kernel(kind, body, 0, pid, tid, time, **sample_id)

    def fork(self, pid, parent, tid=None, parent_tid=None, time=0, **sample_id):
        return self.task(Record.FORK, pid, tid, parent, parent_tid, time, **sample_id)

    def exit(self, pid, parent=1, tid=None, time=0, **sample_id):
        return self.task(Record.EXIT, pid, tid, parent, None, time, **sample_id)

    def itrace_start(self, pid, tid=None, **sample_id):
        return self.add_for_thread(Record.ITRACE_START, pid, tid, b"", **sample_id)

    def switch(self, pid, tid=None, out=False, preempt=False, other=None, **sample_id):
        """A thread arrives or leaves. With other=(pid, tid) the record is of the CPU-wide kind."""
        kind = Record.SWITCH_CPU_WIDE if other else Record.SWITCH
        misc = MISC_SWITCH_OUT * out | MISC_PREEMPT * preempt
        return self.add_kernel(kind, self.thread(*other) if other else b"", misc, pid, tid,
                               **sample_id)

    def aux(self, offset, size, flags=0, **sample_id):
        return self.add_kernel(Record.AUX, self.words([offset, size, flags]), **sample_id)

    def hardware_id(self, value, **sample_id):
        return self.add_kernel(Record.AUX_OUTPUT_HW_ID, self.words([value]), **sample_id)

    def user_chain(self, cookie, addresses, **sample_id):
        body = self.words([cookie, len(addresses), *addresses])
        return self.add_kernel(Record.CALLCHAIN_DEFERRED, body, USER, **sample_id)

    def lost(self, count, **sample_id):
        return self.add_kernel(Record.LOST, self.words([self.events[0].id, count]), **sample_id)

    def ksymbol(self, address, size, name, kind=1, unregister=False, **sample_id):
        body = self.pack("QIHH", address, size, kind, unregister) + c_string(name)
        return self.add_kernel(Record.KSYMBOL, body, **sample_id)

    def text_poke(self, address, old, new, **sample_id):
        body = padded(self.pack("QHH", address, len(old), len(new)) + old + new)
        return self.add_kernel(Record.TEXT_POKE, body, KERNEL, **sample_id)

    def sample(self, event, pid=0, tid=None, cpu=0, mode=USER, callchain=(), branches=(), raw=b"",
               aux=b"", read=(0,), regs_user=(), regs_intr=(), stack=b"", **numbers):
        """numbers are the one-word fields, by their lower-case names: ip, time, period, addr, ...

        A branch is (from, to) or (from, to, mispredicted, cycles).
        """
        numbers = {"identifier": event.id, "id": event.id, "period": event.period, **numbers}
        raw += bytes((4 - len(raw)) % 8)
        composite = {
            "TID": self.thread(pid, tid),
            "CPU": self.pack("iI", cpu, 0),
            "READ": self.words(read),
            "CALLCHAIN": self.words([len(callchain), *callchain]),
            "RAW": self.pack("I", len(raw)) + raw,
            "BRANCH_STACK": self.branch_stack(event, branches),
            "REGS_USER": self.words([2 * bool(regs_user), *regs_user]),
            "STACK_USER": self.words([len(stack)]) + stack + self.words([len(stack)] * bool(stack)),
            "REGS_INTR": self.words([2 * bool(regs_intr), *regs_intr]),
            "AUX": self.words([len(padded(aux))]) + padded(aux),
        }
        order = """IDENTIFIER IP TID TIME ADDR ID STREAM_ID CPU PERIOD READ CALLCHAIN RAW
            BRANCH_STACK REGS_USER STACK_USER WEIGHT DATA_SRC TRANSACTION REGS_INTR PHYS_ADDR CGROUP
            DATA_PAGE_SIZE CODE_PAGE_SIZE AUX""".split()
        return self.add(Record.SAMPLE, b"".join(
            composite.get(name, self.words([numbers.get(name.lower(), 0)]))
            for name in order if event.sample_type & Sample[name]), mode)

    def branch_stack(self, event, branches):
        has_index, has_counters = (event.branch_sample_type >> bit & 1 for bit in (17, 19))
        data = self.words([len(branches)] + [0] * has_index)
        for source, target, *rest in branches:
            missed, cycles = rest or (False, 0)
            data += self.words([source, target])
            data += self.bit_fields((0, 1, missed), (1, 1, not missed), (4, 16, cycles))
        return data + self.words([0] * len(branches) * has_counters)

    def auxtrace_info(self, kind, words):
        return self.add(Record.AUXTRACE_INFO, self.pack("II", kind, 0) + self.words(words))

    def auxtrace(self, trace, tid=-1, cpu=-1, index=None, offset=None, reference=0):
        """By default the ring is numbered by its CPU, and the trace follows the ring's last."""
        index = max(cpu, 0) if index is None else index
        offset = self.aux_offsets.get(index, 0) if offset is None else offset
        self.aux_offsets[index] = offset + len(trace)
        body = self.pack("QQQIiiI", len(padded(trace)), offset, reference, index, tid, cpu, 0)
        return self.add(Record.AUXTRACE, body, payload=padded(trace))

    def time_conv(self, shift, multiplier, zero):
        body = self.words([shift, multiplier, zero, 0, 0]) + self.pack("BB6x", 1, 0)
        return self.add(Record.TIME_CONV, body)

    def finish_round(self):
        return self.add(Record.FINISHED_ROUND)

    def build_id(self, path, build_id, mode=USER):
        """Adds an entry to the BUILD_ID feature."""
        body = self.pack("i20sB3x", -1, build_id, len(build_id)) + c_string(path, 64)
        entry = self.encode(Record.BUILD_ID, body, mode | MISC_BUILD_ID_SIZE)
        self.features[Feature.BUILD_ID] = self.features.get(Feature.BUILD_ID, b"") + entry
        return self

    def tracepoint_formats(self, formats):
        """Sets the TRACING_DATA feature from {system: text of a format file}."""
        def sized(text):
            return self.words([len(text)]) + text.encode()

        page = "".join(f"\tfield: {name};\toffset:{offset};\tsize:{size};\tsigned:0;\n" for
                       name, offset, size in [("u64 timestamp", 0, 8), ("local_t commit", 8, 8),
                                              ("int overwrite", 8, 1), ("char data", 16, 4080)])
        data = b"\x17\x08Dtracing0.6\0" + self.pack("BBI", self.big_endian, self.long_size, 4096)
        data += b"header_page\0" + sized(page) + b"header_event\0" + sized("")
        data += self.pack("II", 0, len(formats))
        for system, text in formats.items():
            data += c_string(system, 1) + self.pack("I", 1) + sized(text)
        self.features[Feature.TRACING_DATA] = data + self.pack("IIQ", 0, 0, 0)
        return self

    def compress(self, start=0, piece_size=60000, kind=Record.COMPRESSED):
        """Replaces the records from index start on by pieces of one zstd stream.

        The stream has a frame for each piece_size bytes, wherever that falls in a record.
        """
        plain = b"".join(self.records[start:])
        del self.records[start:]
        for at in range(0, len(plain), piece_size):
            piece = subprocess.run(["zstd", "-c"], input=plain[at:at + piece_size], check=True,
                                   stdout=subprocess.PIPE).stdout
            self.add(kind, piece if kind == Record.COMPRESSED else
                     self.words([len(piece)]) + padded(piece))
        self.features[Feature.COMPRESSED] = self.pack("5I", 0, 1, 1, 1, 1 << 20)
        return self

    # The forms

    def attr(self, event):
        data = self.pack("IIQQQQ", event.type, self.attr_size, event.config, event.period,
                         event.sample_type, event.read_format)
        data += self.bit_fields(*((ATTR_FLAGS[flag], 1, 1) for flag in event.flags))
        data += self.pack("24xQQ8xQ8xI", event.branch_sample_type, event.regs_user,
                          event.regs_intr, event.aux_sample_size)
        return data.ljust(self.attr_size, b"\0")[:self.attr_size]

    def all_features(self):
        names = self.pack("II", len(self.events), self.attr_size) + b"".join(
            self.attr(event) + self.pack("I", 1) + self.string(event.name) + self.words([event.id])
            for event in self.events)
        return {Feature.EVENT_DESC: names, **self.features}

    def auxtrace_index(self, position):
        entries = []
        for record in self.records:
            if record.startswith(self.pack("I", Record.AUXTRACE)):
                entries += [position, 48]
            position += len(record)
        return {Feature.AUXTRACE: self.words([len(entries) // 2, *entries])} if entries else {}

    def feature_bitmap(self, features):
        bits, width = sum(1 << feature for feature in features), 8 * self.long_size
        return b"".join(self.pack("Q" if width == 64 else "I", bits >> shift & 2**width - 1)
                        for shift in range(0, 256, width))

    def data_offset(self):
        return FILE_HEADER_SIZE + len(self.events) * (8 + self.attr_size + 16)

    def file_form(self, finished=True):
        ids = self.words(event.id for event in self.events)
        attrs = b"".join(self.attr(event) + self.words([FILE_HEADER_SIZE + 8 * index, 8])
                         for index, event in enumerate(self.events))
        data, start = b"".join(self.records), self.data_offset()
        features = dict(sorted({**self.auxtrace_index(start), **self.all_features()}.items()))
        header = self.words([MAGIC, FILE_HEADER_SIZE, self.attr_size + 16, start - len(attrs),
                             len(attrs), start, len(data) * finished, 0, 0])
        content = header + self.feature_bitmap(features) + ids + attrs + data
        if not finished:
            return content
        position = len(content) + 16 * len(features)
        for feature in features.values():
            content += self.words([position, len(feature)])
            position += len(feature)
        return content + b"".join(features.values())

    def pipe_form(self):
        records = [self.encode(Record.ATTR, self.attr(event) + self.words([event.id]))
                   for event in self.events]
        for feature, content in sorted(self.all_features().items()):
            if feature == Feature.TRACING_DATA:
                size = self.pack("II", len(padded(content)), 0)
                records += [self.encode(Record.TRACING_DATA, size), padded(content)]
            elif feature == Feature.BUILD_ID:
                records.append(content)
            else:
                records.append(self.encode(Record.FEATURE, self.words([feature]) + padded(content)))
        return self.words([MAGIC, 16]) + b"".join(records + self.records)

    def write(self, path="perf.data", pipe=False):
        Path(path).write_bytes(self.pipe_form() if pipe else self.file_form())
        return Path(path)

    def write_directory(self, path="perf.data", thread_files=()):
        """thread_files are lists of records, as take_records() gives, for data.0, data.1, ..."""
        Path(path).mkdir()
        if thread_files:
            self.features[Feature.DIR_FORMAT] = self.words([1])
        self.write(Path(path, "data"))
        for number, records in enumerate(thread_files):
            Path(path, f"data.{number}").write_bytes(b"".join(records))
        return Path(path)

    def take_records(self, start=0):
        """Removes the records from index start on, and returns them."""
        taken, self.records = self.records[start:], self.records[:start]
        return taken
