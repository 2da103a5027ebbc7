"""Past a limit of Documentation/limits.md the refusal is clear, also with little memory."""

import array
import os
import resource
import struct
import tarfile
from pathlib import Path

import pytest

from arm_execution import Execution
from coresight import write_snapshot
from harness import BUILD, itrace, report, run
from perfdata import Feature, Record, Recording
from timeline import BASE, NOTE_COUNTER, PID, PSB, SIZE, Elf, Timeline, code

MIB, GIB = 1 << 20, 1 << 30
MEMORY_CAP = 512 * MIB

pytestmark = pytest.mark.skipif("-fsanitize" in (BUILD / "flags").read_text(),
                                reason="a sanitizer cannot run under a limit on memory")


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))


def refusal(path="perf.data"):
    return itrace("report", "-i", path, status=1, preexec_fn=cap_memory).stderr


def announce_trace(recording, size, offset=0):
    """An AUXTRACE record without its payload."""
    return recording.add(Record.AUXTRACE, recording.pack("QQQIiiI", size, offset, 0, 0, PID, -1, 0))


def repeat_compressed(recording, start, times):
    """Has the records from index start on come so many times, in a small file."""
    recording.records += recording.take_records(start) * 2**13
    recording.finish_round().compress(start, piece_size=GIB)
    recording.records += recording.records[start:] * (times // 2**13)
    assert recording.write().stat().st_size < MIB


def test_an_ordinary_report_needs_little_memory():
    library = Elf("lib.so", first=3)
    timeline = Timeline().load(library).visit(BASE + library.addresses["first"], 10)
    timeline.traces[PID] *= 100000
    timeline.finish().write()
    for view in "block", "caller":
        result = report("--by", view, "-j", "64", preexec_fn=cap_memory)
        assert result["summary"]["instructions"] == 300000


def test_too_many_events():
    recording = Recording()
    attr = recording.encode(Record.ATTR, recording.attr(recording.event("cpu-clock")))
    Path("perf.data").write_bytes(recording.pipe_form() + attr * 65536)
    assert "more than 65,536 events" in refusal()


def test_too_many_sample_ids():
    recording = Recording()
    attr = recording.attr(recording.event("cpu-clock"))
    for first in range(0, 2**22 + 1, 4096):
        recording.add(Record.ATTR, attr + array.array("Q", range(first, first + 4096)).tobytes())
    recording.write(pipe=True)
    assert "more than 4,194,304 sample ids" in refusal()


def test_a_huge_attr():
    recording = Recording(attr_size=4104)
    recording.event("cpu-clock")
    recording.write()
    assert "attr is over the limit of 4 KiB" in refusal()


def test_too_many_build_ids():
    timeline = Timeline().build_id("/a", bytes(20))
    timeline.records.append(timeline.features.pop(Feature.BUILD_ID))
    repeat_compressed(timeline, len(timeline.records) - 1, 2**20)
    assert "more than 1,048,576 build ids" in refusal()


def test_huge_tracepoint_formats():
    timeline = Timeline()
    timeline.add(Record.TRACING_DATA, timeline.pack("II", 129 * MIB, 0)).write(pipe=True)
    assert "over the limit of 128 MiB" in refusal()


def test_too_many_files_in_a_directory():
    Timeline().write_directory(thread_files=[[]] * 4097)
    assert "more than 4096 files" in refusal()


def test_a_directory_may_have_more_files_than_the_soft_limit():
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 256))

    Timeline().visit(BASE, 10).finish().write_directory(thread_files=[[]] * 64)
    assert report(preexec_fn=few_files)["summary"]["trace_bytes"]


def test_too_many_members_in_an_archive():
    member = tarfile.TarInfo("folder")
    member.type = tarfile.DIRTYPE
    run("zstd", "-o", "archive", input=member.tobuf() * 100001, text=False)
    assert "more than 100000 members" in refusal("archive")


def test_counters_past_the_limit_are_left_out():
    timeline = Timeline()
    for cpu in [*range(2**16 + 1), 0]:
        timeline.note(NOTE_COUNTER, [0, 0, cpu, 5, 5], b"cycles")
    timeline.visit(BASE, 10).finish().write()
    counters = report(preexec_fn=cap_memory)["counters"]
    assert len(counters) == 2**16 and counters[0]["value"] == 10
    text = itrace("report")
    assert "more than 65,536 counters" in text.stderr
    assert f"Counter   cycles: {5 * (2**16 + 1):,}\n" in text.stdout


def test_a_huge_perf_map_is_not_read():
    Path("tmp").mkdir()
    Path(f"tmp/perf-{PID}.map").write_text(f"{BASE:x} 10 stub\n")
    Timeline().save_code(BASE, code(3)).visit(BASE, 10).finish().write()
    assert report("--symfs", ".")["rows"][0]["symbol"] == "stub"
    os.truncate(f"tmp/perf-{PID}.map", 3 * GIB)
    assert report("--symfs", ".", preexec_fn=cap_memory)["rows"][0]["symbol"] is None


def test_too_many_threads():
    timeline = Timeline()
    start = timeline.itrace_start(PID).take_records(-1)[0]
    timeline.records += [start[:12] + struct.pack("<i", tid) + start[16:]
                         for tid in range(2**20 + 1)]
    timeline.write()
    assert "over the limit of 1,048,576 threads" in refusal()


def test_too_many_mappings_in_a_small_file():
    timeline = Timeline()
    start = len(timeline.records)
    repeat_compressed(timeline.mmap(PID, BASE, SIZE, "/a"), start, 2**22)
    assert "over the limit of 4,194,304 mappings" in refusal()


def test_too_many_cpus():
    timeline = Timeline()
    header = timeline.auxtrace(PSB).take_records(-1)[0]
    timeline.records += [header[:32] + struct.pack("<Iii", cpu, PID, cpu) + header[44:]
                         for cpu in range(2**18 + 1)]
    timeline.write(pipe=True)
    for message in refusal(), itrace("dump", "--stats", status=1, preexec_fn=cap_memory).stderr:
        assert "over the limit of 262,144 traced CPUs or threads" in message


def test_a_huge_payload_inside_compression():
    timeline = Timeline()
    announce_trace(timeline, 65 * MIB).compress(-1).write()
    assert "over the limit of 64 MiB" in refusal()


def test_a_huge_zstd_window():
    frame = run("zstd", "--long=30", "-c", input=bytes(8), text=False).stdout
    Timeline().add(Record.COMPRESSED, frame).write()
    assert "bad compressed record: Frame requires too much memory" in refusal()


def test_a_huge_snapshot_is_not_joined():
    recording, size = Recording(), GIB + 8
    recording.intel_pt(snapshot=True)
    path = announce_trace(recording.auxtrace(PSB, tid=PID), size).write(pipe=True)
    with path.open("ab") as sparse:
        sparse.truncate(sparse.tell() + size)
    assert "over the limit of 1 GiB" in refusal()
    assert report("--snapshot", "1", preexec_fn=cap_memory)["mode"] == "snapshot"


def test_a_huge_profile():
    Path("profile").write_bytes(b"\x89ITRPROF" + struct.pack("<IIQQ", 1, 0, 100, GIB + 1))
    assert "over the limit of 1 GiB" in refusal("profile")


def test_a_huge_ini_file():
    snapshot = Execution(steps=10).snapshot()
    with (snapshot / "trace.ini").open("ab") as sparse:
        sparse.truncate(GIB)
    assert "over the limit of 4194304 bytes" in refusal(snapshot)


def test_a_large_ini_file_that_is_listed_again_and_again():
    snapshot = Execution(steps=10).snapshot()
    (snapshot / "large.ini").write_text("key=a value\n" * 300000)
    with (snapshot / "snapshot.ini").open("a") as index:
        index.write("[device_list]\n" + "device=large.ini\n" * 4000)
    assert "over the limit of 32 MiB" in refusal(snapshot)


def test_too_many_dumps_in_all_cores_together():
    snapshot = write_snapshot(b"", {}, trace_ids=(1, 2), form="coresight")
    for core in 1, 2:
        with (snapshot / f"cpu_{core}.ini").open("a") as ini:
            ini.writelines(f"[dump]\nfile=a\naddress={core}{n:04}\n" for n in range(2049))
    assert "more than 4096 memory dumps" in refusal(snapshot)
