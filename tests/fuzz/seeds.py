"""Builds the fuzzers' seeds in FOLDER/TARGET, and in FOLDER/stage the files that inputs refer to.

Recorded paths are as seen from the stage, which is the targets' --symfs.
"""

import os
import shutil
import sys
from pathlib import Path

import arm_execution
import coresight
import hardware
import timeline
from hardware import PID
from harness import itrace, run
from perfdata import KERNEL, PER_CPU, TRACEPOINT, Record, Recording, Sample

# These shape the program, which all PT inputs share.
PT_PROGRAM = ["kernel", "modes", "filter", "far", "transactions", "ptwrite", "interrupts"]
PT_ENCODINGS = [
    "compress_returns tsc",
    "compress_returns deferred_tips long_tnt padding loose_addresses",
    "tsc mtc cyc power overflows virtualized",
    "compress_returns stale_returns pebs event_trace damage tsc cyc",
]
# The features of each unit of the etm target, and whether its trace is in frames.
ETM_UNITS = [
    ("exceptions syncs timing", False),
    ("return_stack exceptions syncs", True),
    ("broadcast exceptions syncs", False),
    ("ete sources return_stack exceptions syncs timing", False),
    ("ete sources exceptions syncs", True),
    ("aarch32 exceptions syncs", False),
]
INI_FILES = ["snapshot.ini", "trace.ini", "cpu_16.ini", "etm_16.ini"]
PROFILE_HEADER_SIZE = 32
STRINGS = [
    "intel_pt/cyc,psb_period=2,name='a,b'/u", "cs_etm/@tmc_etr0,timestamp/uk", "r01c4:pp",
    "cycles:u,cpu-clock/freq=99/", "sched:sched_*", "mem:0x401000/8:w", "L1-dcache-load-misses",
    "{intel_pt//,branch-misses/aux-sample-size=8192/}:u", "filter first #1 / second @ code.so",
    "filter * @code.so, start 0x10 @ code.so tracestop 0xffffffff81000000/0x40", "stop schedule #0",
    "filter 0x1000/0x40@/bin/ls,stop 0x20", "first@code.so>1.5ms", "crash", "e4M", "0,2-5",
    "1.5,2.25 3,", "10%/2,0%-10%", "i100usg16l8bcrxwpe-o-ls5Z", "sw:comm,tid,ip", "+insn,-event",
]
TRACEPOINT_FORMAT = """name: wake
ID: 300
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:int target;\toffset:8;\tsize:4;\tsigned:1;

print fmt: "target=%d", REC->target
"""


def save(target, name, content):
    Path("..", target).mkdir(exist_ok=True)
    Path("..", target, str(name)).write_bytes(content)


def save_recording(name, recording):
    save("perfdata", name, recording.file_form())
    save("perfdata", f"{name}-pipe", recording.pipe_form())


def execute_pt(encodings, **numbers):
    execution = hardware.Execution(*PT_PROGRAM, *encodings.split(), seed=1, functions=12, **numbers)
    execution.mappings = [(start, size, "/" + Path(path).name, offset)
                          for start, size, path, offset in execution.mappings]
    return execution


def make_pt():
    for number, encodings in enumerate(PT_ENCODINGS):
        for steps in 100, 3000:
            save("pt", f"{number}-{steps}", execute_pt(encodings, steps=steps, rounds=1).traces[0])
    execution = execute_pt(PT_ENCODINGS[0], steps=100, rounds=2, cpus=2, threads=2)
    save_recording("per-cpu", execution.per_cpu_recording())
    save_recording("compressed", execution.per_cpu_recording().compress(start=2))
    trace = execute_pt(PT_ENCODINGS[0], steps=400, rounds=2, sync_most=60).traces[0]
    third = len(trace) // 3
    snapshots = execution.recording(snapshot=True).auxtrace(trace[:2 * third], tid=PID, offset=0)
    save_recording("snapshots", snapshots.auxtrace(trace[third:], tid=PID, offset=0))
    save_recording("per-thread", execution.recording().auxtrace(trace, tid=PID)
                   .aux(0, third, 1, pid=PID))


def make_etm():
    program = arm_execution.Program(1)
    for number, (features, is_framed) in enumerate(ETM_UNITS):
        for steps in 40, 400:
            execution = arm_execution.Execution(*features.split(), program=program, steps=steps)
            trace = coresight.frames((0x10, execution.trace)) if is_framed else execution.trace
            save("etm", f"{number}-{steps}", bytes([number]) + trace)
        form = "coresight" if is_framed else "source_data"
        unit = execution.snapshot(trace, form=form, path=f"unit{number}")
        save("snapshot", number, b"\f".join((unit / name).read_bytes() for name in INI_FILES))
        (unit / "trace.bin").unlink()
        (unit / "trace.bin").symlink_to("../input")

    execution = arm_execution.Execution("exceptions", "syncs", program=program, steps=40)
    execution.snapshot(path="snapshot")
    trace = coresight.frames((0x10, execution.trace))
    for per_cpu in False, True:
        recording = Recording(arch="aarch64")
        recording.cs_etm((0x10, 0x12), per_cpu=per_cpu, snapshot=not per_cpu)
        for address in program.code:
            recording.mmap2(PID, address, 4096, f"/snapshot/{address:x}.bin")
        recording.itrace_start(PID).hardware_id(0x10 << 4).aux(0, len(trace), pid=PID)
        recording.auxtrace(trace, **(dict(cpu=0) if per_cpu else dict(tid=PID)))
        save_recording(f"etm-{per_cpu}", recording)


def make_samples(library):
    for big_endian in False, True:
        recording = Recording(big_endian=big_endian)
        everything = recording.event("cycles", sample_type=sum(Sample) & ~Sample.AUX, regs_user=1)
        wake = recording.event("sched:wake", type=TRACEPOINT, config=300,
                               sample_type=PER_CPU | Sample.RAW)
        recording.tracepoint_formats({"sched": TRACEPOINT_FORMAT})
        recording.build_id("/code.so", library.build_id).comm(PID, "test", is_exec=True)
        recording.mmap2(PID, 0x10000, 0x4000, "/code.so").fork(PID + 1, PID, time=2)
        recording.mmap(-1, 1 << 63, 0x1000, "[kernel.kallsyms]_text", mode=KERNEL)
        recording.ksymbol(1 << 63, 16, "bpf_prog").text_poke(1 << 63, b"\x90", b"\xcc")
        first, second = (0x10000 + library.addresses[name] for name in ("first", "second"))
        recording.sample(everything, PID, ip=first, time=3, callchain=[first, second],
                         branches=[(second, first)], regs_user=[1], stack=bytes(8))
        recording.sample(wake, PID + 1, ip=second, time=4, raw=recording.pack("HHii", 300, 0, 1, 2))
        recording.lost(3).exit(PID + 1, time=5).finish_round()
        save_recording(f"samples-{big_endian}", recording)
    save_recording("samples-compressed", recording.compress(kind=Record.COMPRESSED2))


def make_jit():
    for counts_cycles in False, True:
        dump = timeline.Jitdump(10, counts_cycles)
        dump.load(100, timeline.BASE, "slow", timeline.code(10))
        dump.move(300, dump.load(200, timeline.BASE, "fast", timeline.code(3)), timeline.BASE + 64)
        save("jitdump", counts_cycles, dump.path.read_bytes())
    recording = timeline.Timeline().mmap2(timeline.PID, 4096, 4096, "/" + dump.path.name, time=10)
    recording.mmap2(timeline.PID, timeline.BASE, timeline.SIZE, "//anon", time=50)
    recording.save_code(timeline.BASE + 128, timeline.code(4), time=60)
    for tsc, offset in (150, 0), (250, 0), (350, 64), (450, 128):
        recording.visit(timeline.BASE + offset, tsc)
    recording.note(timeline.NOTE_FILE, [timeline.PID, 8192, 1], b"/code.so")
    recording.mmap2(timeline.PID, 8192, 4096, "/code.so", time=70)
    recording.finish().write("jit.data")
    save_recording("jit", recording)


def make_archives():
    itrace("archive", "-i", "jit.data", "--symfs", ".", "-o", "jit.tar.zst")
    save("archive", "own", run("zstd", "-dc", "jit.tar.zst", text=False).stdout)
    shutil.copy("jit.data", "perf.data")
    long_name = Path("long" * 20, "name" * 20)
    long_name.parent.mkdir()
    os.link("perf.data", long_name)
    for form in "gnu", "pax":
        save("archive", form, run("tar", "-cb1", f"--format={form}", "--mtime=@0",
                                  *["--pax-option=delete=?time"] * (form == "pax"),
                                  long_name, "perf.data", text=False).stdout)
    shutil.rmtree(long_name.parent)


def save_profile_records(name, path):
    frame = path.read_bytes()[PROFILE_HEADER_SIZE:]
    save("profile", name, run("zstd", "-d", input=frame, text=False).stdout)


def make_profiles():
    for name, flags in ("shard", ["--shard", "1/2"]), ("other", ["--shard", "2/2"]), ("whole", []):
        for source in "per-cpu", "snapshots":
            path = Path(f"{name}.profile")
            itrace("export", "--to", "profile", "-i", f"../perfdata/{source}", "--symfs", ".",
                   "--unit-size", "64", "-o", path, *flags)
            save_profile_records(f"{name}-{source}", path)
    save("profile", "file", path.read_bytes())
    itrace("merge", "-o", "joined.profile", "shard.profile", "other.profile")
    itrace("export", "--to", "profile", "-i", "../perfdata/samples-False", "--symfs", ".",
           "-o", "samples.profile")
    for name in "joined", "samples":
        save_profile_records(name, Path(f"{name}.profile"))


def main(folder):
    Path(folder, "stage").mkdir()
    os.chdir(Path(folder, "stage"))
    os.environ["HOME"] = os.getcwd()
    os.environ.pop("DEBUGINFOD_URLS", None)
    make_pt()
    make_etm()
    make_samples(timeline.Elf("code.so", first=3, second=5))
    make_jit()
    make_archives()
    make_profiles()
    for number, text in enumerate(STRINGS):
        save("strings", number, text.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
