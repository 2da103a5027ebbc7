"""Past a limit of Documentation/limits.md the refusal is clear, also with little memory."""

import resource
import struct
from pathlib import Path

import pytest

from arm_execution import Execution
from harness import BUILD, itrace, report, run
from perfdata import Record, Recording
from timeline import BASE, PID, PSB, SIZE, Elf, Timeline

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


def test_an_ordinary_report_needs_little_memory():
    library = Elf("lib.so", first=3)
    timeline = Timeline().load(library).visit(BASE + library.addresses["first"], 10)
    timeline.traces[PID] *= 100000
    timeline.finish().write()
    for view in "block", "caller":
        result = report("--by", view, "-j", "2", preexec_fn=cap_memory)
        assert result["summary"]["instructions"] == 300000


def test_too_many_events():
    recording = Recording()
    attr = recording.encode(Record.ATTR, recording.attr(recording.event("cpu-clock")))
    Path("perf.data").write_bytes(recording.pipe_form() + attr * 65536)
    assert "more than 65,536 events" in refusal()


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
    timeline.records += timeline.mmap(PID, BASE, SIZE, "/a").take_records(start) * 2**13
    timeline.finish_round().compress(start, piece_size=GIB)
    timeline.records += timeline.records[start:] * 2**9
    assert timeline.write().stat().st_size < MIB
    assert "over the limit of 4,194,304 mappings" in refusal()


def test_too_many_cpus():
    timeline = Timeline()
    header = timeline.auxtrace(PSB).take_records(-1)[0]
    timeline.records += [header[:40] + struct.pack("<i", cpu) + header[44:]
                         for cpu in range(2**18 + 1)]
    timeline.write(pipe=True)
    assert "over the limit of 262,144 traced CPUs or threads" in refusal()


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
