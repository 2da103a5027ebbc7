"""ETMv3, which has an atom for every instruction. The corpus has none, so it is built here."""

import json
import struct

import pytest

from coresight import frames, write_snapshot
from harness import itrace, report
from opencsd import opencsd_totals, require_opencsd

REGISTERS = {"ETMCR": 0, "ETMIDR": 0x410CF250, "ETMCCER": 0, "ETMTRACEIDR": 0x10}
ASYNC = bytes(5) + b"\x80"
PERIODIC, TRACE_ON, AFTER_OVERFLOW = range(3)
IRQ = 14

VECTOR, MAIN, THUMB = 0x18, 0x8000, 0x9000
CODE = {
    VECTOR: struct.pack("<I", 0xE25EF004),  # subs pc, lr, #4
    # moveq r0, r0; blx r3; bne to the start; nop
    MAIN: struct.pack("<4I", 0x01A00000, 0xE12FFF33, 0x1AFFFFFC, 0xE320F000),
    # nop; nop.w; bx lr; and padding, since OpenCSD reads four bytes of every instruction
    THUMB: struct.pack("<5H", 0xBF00, 0xF3AF, 0x8000, 0x4770, 0),
}


def sync(address, reason=TRACE_ON):
    return b"\x08" + bytes([reason << 5 | 1]) + struct.pack("<I", address)


def atoms(executed, then_not=False):
    return bytes([0x80 | then_not << 6 | executed << 2])


def branch(address, thumb=False, exception=None):
    """A branch packet with the whole address."""
    bits = address >> (1 if thumb else 2) << 1 | 1
    low = bytes(bits >> shift & 0x7F | 0x80 for shift in range(0, 28, 7))
    last = bits >> 28 | (0x10 if thumb else 0x08)
    return low + bytes([last] if exception is None else [last | 0x40, exception << 1])


CALL = atoms(0, then_not=True) + atoms(1) + branch(THUMB, thumb=True) + atoms(3) + branch(MAIN + 8)
TURN = CALL + atoms(1)


def snapshot_of(trace, form="source_data"):
    require_opencsd()
    trace = ASYNC + trace if form == "source_data" else frames((0x10, ASYNC + trace))
    return write_snapshot(trace, CODE, form=form, registers=REGISTERS, kind="ETM3.5")


def blocks(result):
    return {int(row["address"], 16): (row["count"], row["length"]) for row in result["rows"]}


@pytest.mark.parametrize("form", ["source_data", "coresight"])
def test_a32_and_thumb_code(form):
    trace = sync(MAIN) + TURN * 3 + ASYNC + sync(MAIN, PERIODIC) + CALL
    snapshot = snapshot_of(trace + atoms(0, then_not=True) + atoms(1), form)
    result = report("-i", snapshot)
    assert result["exact"]
    assert blocks(result) == {MAIN: (4, 2), THUMB: (4, 3), MAIN + 8: (4, 1), MAIN + 12: (1, 1)}
    assert opencsd_totals(snapshot).startswith("instructions=25 ")
    assert "P_HDR" in itrace("dump", "-i", snapshot).stdout


def test_branches_come_in_order():
    lines = itrace("script", "-i", snapshot_of(sync(MAIN) + TURN + CALL), "--itrace=b", "--format",
                   "jsonl").stdout.splitlines()
    sources = [json.loads(line)["ip"] for line in lines][1:]
    assert sources == [hex(at) for at in (MAIN + 4, THUMB + 6, MAIN + 8, MAIN + 4, THUMB + 6)]


def test_an_interrupt():
    handler = branch(VECTOR, exception=IRQ) + atoms(1) + branch(MAIN)
    snapshot = snapshot_of(sync(MAIN) + TURN + handler + TURN)
    result = report("-i", snapshot)
    assert result["exact"]
    assert blocks(result) == {MAIN: (2, 2), THUMB: (2, 3), MAIN + 8: (2, 1), VECTOR: (1, 1)}
    assert opencsd_totals(snapshot).startswith("instructions=13 ")


@pytest.mark.parametrize("fault, gap", [(sync(MAIN, AFTER_OVERFLOW), "overflow"),
                                        (branch(0x100) + atoms(1) + branch(MAIN), "no_code")],
                         ids=["overflow", "no_code"])
def test_gaps(fault, gap):
    summary = report("-i", snapshot_of(sync(MAIN) + TURN + fault + TURN))["summary"]
    assert summary["instructions"] == 12
    assert {kind: count for kind, count in summary["gaps"].items() if count} == {gap: 1}
