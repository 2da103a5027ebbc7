"""Counts and times stay right where the decoder's cache is settled or emptied in mid-trace."""

import random
import struct
from pathlib import Path

import pytest

from harness import itrace, report
from timeline import BASE, MODE_64, PID, PSB, PSBEND, TIP_PGD, Timeline

JZ_NEXT, JZ_SELF, JMP_RAX, RET = b"\x74\x00", b"\x74\xfe", b"\xff\xe0", b"\xc3"
CALL_PAST_JMP = b"\xe8" + struct.pack("<i", len(JMP_RAX))
NOWHERE = 0x1000
CALL_NS = 7654321


def tsc(time):
    return b"\x19" + time.to_bytes(7, "little")


def tip(address):
    return b"\xcd" + struct.pack("<Q", address)


def tnt(*outcomes):
    return bytes(4 | 2 * taken for taken in outcomes)


def write(code, packets):
    Path("code").write_bytes(code)
    timeline = Timeline()
    timeline.mmap2(PID, BASE, len(code), Path("code").resolve())
    timeline.traces[PID] = (PSB + tsc(1000) + MODE_64 + PSBEND + b"\xd1" + struct.pack("<Q", BASE) +
                            packets + TIP_PGD)
    timeline.finish().write()


def test_revisits_after_a_gap_in_a_hot_loop():
    turns, other_loop = tnt(*[True] * 100), BASE + len(JZ_SELF + JMP_RAX)
    write(2 * (JZ_SELF + JMP_RAX),
          b"".join(turns + tsc(time) for time in (2000, 3000, 4000, 5000)) +
          turns + tnt(False) + tip(NOWHERE) + tip(BASE) + turns + tsc(6000) +
          tnt(False) + tip(other_loop) +
          b"".join(tsc(time) + tnt(True) for time in range(7000, 12000, 1000)) + tnt(False))
    result = report()
    loop = result["rows"][0]
    assert result["summary"]["gaps"]["no_code"] == 1 and loop["count"] == 602
    assert loop["revisit_ns"] == pytest.approx((4000 + 1000) / 600, abs=0.001)


def write_long_function(branches, calls):
    """Its branches go either way at random, and it returns by a compressed return."""
    dice = random.Random(1)
    six_outcomes = bytes(0x80 | value & 0x7E for value in range(256))
    write(CALL_PAST_JMP + JMP_RAX + JZ_NEXT * branches + RET,
          tip(BASE).join(dice.randbytes(branches // 6).translate(six_outcomes) +
                         tsc(1000 + CALL_NS * call) + tnt(True) for call in range(1, calls + 1)))


@pytest.mark.parametrize("branches, calls", [(1200000, 2), (240000, 60)],
                         ids=["too many nodes", "too many paths"])
def test_a_full_cache(branches, calls):
    write_long_function(branches, calls)
    total = calls * (branches + 3)
    result = report("-n", "1", "-j", "1")
    assert result["exact"] and result["summary"]["instructions"] == total
    assert result["rows"][0]["count"] == calls
    assert result["summary"]["blocks"] == branches + 3
    rows = report("--children", "--weight", "time", "-j", "1")["rows"]
    assert rows[0]["inclusive_time_ns"] == sum(row["time_ns"] for row in rows) == calls * CALL_NS
    assert sum(row["instructions"] for row in rows) == total


def test_a_full_cache_keeps_the_sizes_of_instructions():
    write_long_function(1200000, 1)
    lines = itrace("script", "--itrace=i100000i", "-F", "ip").stdout.split()
    assert [int(line, 16) - BASE for line in lines] == [
        len(CALL_PAST_JMP + JMP_RAX) + 2 * (count - 2) for count in range(100000, 1200001, 100000)]
