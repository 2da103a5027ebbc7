"""Damage to a file of itrace's own is a gap, since each part of it has a checksum."""

import random
import struct
from pathlib import Path

import pytest

from harness import itrace, report
from recording import (AUXTRACE, CHECKSUM, CODE, NOTE, OBEDIENT_STATUS, crc32c, notes, places,
                       seal)
from software_units import check_perf_agrees, exact_report

pytest_plugins = ["software_units"]

BLOCK = 16384
MMAP2 = 10
DAMAGED = "fails its checksum"


def record_orders(unit, count, *flags, **options):
    program = unit.workload("obedient.c", "-static", compiler=f"{unit.isa}-linux-gnu-gcc")
    return unit.record(program, input="a\n" * count, flags=flags, status=OBEDIENT_STATUS, **options)


def traces(path="perf.data"):
    """Where the trace of each AUXTRACE record lies."""
    return [range(at + 8 + len(body), at + 8 + len(body) + struct.unpack_from("Q", body)[0])
            for at, kind, body in places(path) if kind == AUXTRACE]


def damage(at, replacement, path="perf.data"):
    data = bytearray(Path(path).read_bytes())
    data[at:at + len(replacement)] = replacement
    Path("damaged").write_bytes(data)


def flip(at, path="perf.data"):
    damage(at, [Path(path).read_bytes()[at] ^ 2], path)


def damaged_report(*arguments, **options):
    result = report("-i", "damaged", *arguments, **options)
    assert not result["exact"] and result["summary"]["gaps"]["lost"]
    assert any(DAMAGED in loss["reason"] for loss in result["losses"])
    return result


def test_the_checksums_are_as_documented(x86):
    record_orders(x86, 3, "-m,16K")
    data = Path("perf.data").read_bytes()
    of_trace = [note for note in notes(CHECKSUM) if note[1]]
    assert len(of_trace) == len(traces()) > 1
    for (_, size, block, crcs), trace in zip(of_trace, traces()):
        assert (size, block) == (len(trace), BLOCK)
        assert crcs.encode("latin-1") == b"".join(
            struct.pack("<I", crc32c(data[at:min(at + block, trace.stop)]))
            for at in trace[::block])
    seal("perf.data")
    assert Path("perf.data").read_bytes() == data
    check_perf_agrees(exact_report())


def test_a_zeroed_page_is_one_gap_with_any_number_of_threads(unit):
    record_orders(unit, 100, "-m,4M")
    whole = exact_report()["summary"]["instructions"]
    trace = max(traces(), key=len)
    damage(trace.start + len(trace) // BLOCK // 2 * BLOCK, bytes(4096))
    result = damaged_report("-j1")
    assert result["summary"]["gaps"] == {"overflow": 0, "lost": 1, "no_code": 0, "bad_packet": 0}
    assert 0.8 * whole < result["summary"]["instructions"] < whole
    assert damaged_report("-j2")["summary"] == result["summary"]
    for shard in range(1, 8):
        itrace("export", "-i", "damaged", "--to", "profile", "--shard", f"{shard}/7", "-o", shard)
    itrace("merge", *range(1, 8), "-o", "merged")
    merged = report("-i", "merged")
    assert (merged["summary"], merged["losses"]) == (result["summary"], result["losses"])
    text = itrace("report", "-i", "damaged", "--strict", status=3).stdout
    assert DAMAGED in text and "larger ring" not in text
    assert "1 lost" in itrace("script", "-i", "damaged", "--itrace=e").stderr


def test_no_flipped_bit_of_the_trace_goes_unnoticed(native):
    record_orders(native, 10, "-m,64K")
    first, *_, last = traces()
    chosen = random.Random(1)
    for at in first[0], first[-1], last[0], last[-1], *(chosen.choice(t) for t in traces()[:8]):
        flip(at)
        damaged_report()


@pytest.mark.parametrize("flags", [["-z"], ["-Se"], ["--switch-output=1G"]], ids=" ".join)
def test_other_modes_have_checksums(native, flags):
    record_orders(native, 10, *flags)
    path = max(Path().glob("perf.data*"))
    exact_report("-i", path)
    flip(max(traces(path), key=len)[100], path)
    damaged_report()


def test_so_have_a_pipe_and_an_archive(native):
    with open("piped", "wb") as output:
        record_orders(native, 10, "-m,64K", output="-", stdout=output)

    def through_pipe(path):
        return report("-i", "-", input=Path(path).read_bytes(), text=False)

    assert through_pipe("piped")["exact"]
    flip(max(traces("piped"), key=len)[100], "piped")
    summary = damaged_report()["summary"]
    assert through_pipe("damaged")["summary"] == summary
    itrace("archive", "-i", "damaged", "-o", "packed.tar.zst")
    assert report("-i", "packed.tar.zst")["summary"] == summary


def test_the_records_beside_the_trace_are_covered(native):
    record_orders(native, 1)
    listed = list(places())
    mapping = next(at for at, kind, _ in listed if kind == MMAP2)
    trace = next(at for at, kind, _ in listed if kind == AUXTRACE)
    code = next(at for at, kind, body in listed if kind == NOTE and body[10] == CODE)
    for at in mapping + 32, trace + 16, code + 200:
        flip(at)
        damaged_report()


def test_reading_goes_on_after_a_zeroed_record(native):
    record_orders(native, 50, "-m,64K")
    whole = exact_report()["summary"]["instructions"]
    damage(traces()[len(traces()) // 2].start - 2048, bytes(4096))
    assert 0.7 * whole < damaged_report()["summary"]["instructions"] < whole
    assert "is damaged" in itrace("dump", "-i", "damaged", status=None).stderr
