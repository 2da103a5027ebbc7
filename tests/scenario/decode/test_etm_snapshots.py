"""Arm snapshot directories, and what the decoders make of unusual trace."""

import json
import re
import struct

import pytest

import coresight
from coresight import BARRIER, CALL, ETE, OVERFLOW, RESERVED, Packets, frames, write_snapshot
from harness import itrace, report
from opencsd import opencsd_elements, own_elements, require_opencsd

START = 0x8000
# nop; b.ne to the start; bl to the ret; nop; ret
LOOP = {START: struct.pack("<5I", 0xD503201F, 0x54FFFFE1, 0x94000002, 0xD503201F, 0xD65F03C0)}
TURN = (START, START + 8, "E")
FULL_SYNC = BARRIER[:4]


def turns(count):
    return bytes(Packets().start(START).atoms("E" * count))


def summary(snapshot):
    """The number of instructions, and the gaps that there are."""
    totals = report("-i", snapshot)["summary"]
    return totals["instructions"], {kind: n for kind, n in totals["gaps"].items() if n}


@pytest.mark.parametrize("rewrite", [
    lambda text: text.replace("\n", "\r\n").encode(),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: text.encode("utf-8-sig"),
    lambda text: text.encode("utf-16"),
    lambda text: text.upper().encode(),
    lambda text: text.lower().encode(),
    lambda text: re.sub(r"([][=\n(])", " \\1\t", text).encode(),
    lambda text: ("; by hand\n\n" + text.replace("\n", " ; note\n# more\n")).encode(),
    lambda text: re.sub(r"=(.*)", r'="\1"', text).rstrip().encode(),
    lambda text: text.replace("file=", "file=.\\").encode(),
], ids=["crlf", "cr", "bom", "utf-16", "upper", "lower", "spaces", "comments", "quotes", "windows"])
def test_ini_files_read_the_same_however_they_were_saved(rewrite):
    snapshot = write_snapshot(frames((0x10, turns(9))), LOOP, form="coresight")
    expected = report("-i", snapshot)
    assert expected["summary"]["instructions"] == 18
    for path in snapshot.glob("*.ini"):
        path.write_bytes(rewrite(path.read_text()))
    assert report("-i", snapshot) == expected


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("name, old, new, message", [
    ("etm_16.ini", "0x10", "ten", "etm_16.ini:7: TRCTRACEIDR is not a number: 'ten'"),
    ("etm_16.ini", "TRCIDR2", "TRCIDR3", "etm_16.ini: [regs] has no TRCIDR2"),
    ("etm_16.ini", "ETM4", "STM", "no buffer holds the trace of an ETM"),
    ("cpu_16.ini", "address=", "address ", "cpu_16.ini:7: expected [SECTION] or KEY=VALUE"),
    ("trace.ini", "etm_16=", "etm_17=", "'sink' has no frames, so it needs one source, not 0"),
    ("trace.ini", "source_data", "zip", "unknown format 'zip'"),
    ("trace.ini", "trace.bin", "gone.bin", "gone.bin: No such file"),
    ("snapshot.ini", "cpu_16.ini", "gone.ini", "gone.ini: No such file"),
])
def test_a_faulty_snapshot_is_refused_with_the_reason(name, old, new, message):
    snapshot = write_snapshot(turns(1), LOOP)
    edit(snapshot / name, old, new)
    assert message in itrace("report", "-i", snapshot, status=1).stderr


def test_all_buffers_are_read():
    snapshot = write_snapshot(turns(3), LOOP, trace_ids=(0x10, 0x11))
    (snapshot / "second.bin").write_bytes(turns(4))
    edit(snapshot / "trace.ini", "etm_17=sink", "etm_17=other")
    edit(snapshot / "trace.ini", "buffers=buffer0\n",
         "buffers=buffer0, b1\n[b1]\nname=other\nfile=second.bin\nformat=source_data\n")
    assert summary(snapshot) == summary(snapshot / "snapshot.ini") == (14, {})


def test_a_dump_may_be_part_of_a_file():
    snapshot = write_snapshot(bytes(Packets().start(START).atoms("ENE")), {START: b""})
    (snapshot / "8000.bin").write_bytes(b"junk" + LOOP[START])
    edit(snapshot / "cpu_16.ini", "address=", "offset=4\nlength=0x8\naddress=")
    assert summary(snapshot) == (4, {"no_code": 1})
    assert [row["address"] for row in report("-i", snapshot)["rows"]] == [hex(START)]


def test_missing_and_contradicting_dumps_are_reported():
    snapshot = write_snapshot(turns(2), {**LOOP, START + 4: bytes(8), 0x9000: b""})
    (snapshot / "9000.bin").unlink()
    result = itrace("report", "-i", snapshot, "--format", "json")
    assert "different code from 0x8004" in result.stderr and "9000.bin" in result.stderr
    assert json.loads(result.stdout)["summary"]["instructions"] == 4


@pytest.mark.parametrize("form", ["coresight", "dstream_coresight"])
def test_captures_from_a_trace_port(form):
    data = frames((0x10, turns(9000)))
    port = b"\x07\x01\x02" + b"".join(FULL_SYNC * (at % 5) + data[at:at + 6] + b"\xff\x7f"
                                      + data[at + 6:at + 16] for at in range(0, len(data), 16))
    port = port[:3] + FULL_SYNC + port[3:]
    if form == "dstream_coresight":
        port = b"".join(port[at:at + 504] + b"trailer!" for at in range(0, len(port), 504))[:-8]
    assert summary(write_snapshot(port, LOOP, form=form)) == (18000, {})


def test_nothing_carries_over_a_barrier():
    trace = frames((0x10, turns(2))) + BARRIER + frames((0x10, b"\xf7\xf7" + turns(3)))
    assert summary(write_snapshot(trace, LOOP, form="coresight")) == (10, {})


def test_a_buffer_whose_source_is_not_listed_is_reported():
    snapshot = write_snapshot(frames((0x10, turns(2))), LOOP, form="coresight")
    edit(snapshot / "trace.ini", "etm_16=sink", "etm_99=sink")
    assert summary(snapshot) == (0, {"lost": 1})


def test_an_unknown_trace_id_is_reported():
    snapshot = write_snapshot(frames((0x10, turns(2)), (0x22, turns(2))), LOOP, form="coresight")
    assert "no trace unit has the id 0x22" in itrace("report", "-i", snapshot).stderr
    assert summary(snapshot) == (4, {"lost": 1})


@pytest.mark.parametrize("fault, gap", [
    (OVERFLOW + b"\xf7", "overflow"),
    (RESERVED + b"\xf7", "bad_packet"),
    (b"\x06\x05\xf7", "bad_packet"),  # an exception without its address
    (b"\x06\x05\x95\x04\xf7", "bad_packet"),  # one whose address lies beyond a branch
])
def test_decoding_resumes_after_a_fault(fault, gap):
    snapshot = write_snapshot(turns(2) + fault + turns(1), LOOP)
    assert own_elements(snapshot)[0x10] == [TURN, TURN, f"gap {gap}", TURN]
    assert summary(snapshot) == (6, {gap: 1})


def test_a_return_without_an_address_contradicts_the_code():
    trace = Packets().start(START).atoms("NEEE").address(START).atoms("E")
    assert summary(write_snapshot(trace, LOOP)) == (6, {"bad_packet": 1})


def test_an_overflow_may_follow_its_sync_point():
    trace = turns(1) + bytes(Packets().sync().raw(OVERFLOW + b"\x04").place(START).atoms("E"))
    assert summary(write_snapshot(trace, LOOP)) == (4, {"overflow": 1})


def test_an_exception_may_give_the_target_of_a_return():
    trace = Packets().start(START).atoms("NEE").exception(CALL, START, is_target=True)
    snapshot = write_snapshot(trace, LOOP, config=coresight.RETURN_STACK)
    assert summary(snapshot) == (4, {})


def test_a_source_address_ends_a_gap():
    trace = Packets().start(0x100).atoms("E").address(START + 4, source=True).atoms("E")
    assert summary(write_snapshot(trace, LOOP, registers=ETE)) == (3, {"no_code": 1})


def test_an_exception_in_missing_code_is_seen():
    trace = Packets().start(0x100).atoms("E").exception(CALL, 0x200).address(START).atoms("E")
    elements = own_elements(write_snapshot(trace, LOOP))[0x10]
    assert elements == ["gap no_code", "gap no_code", "exception", TURN]


def test_a_failed_transaction_goes_on_at_its_handler():
    trace = Packets().start(START).raw(b"\x0a").atoms("E").raw(b"\x06\x31\x70")
    snapshot = write_snapshot(bytes(trace) + bytes(Packets().address(START).atoms("E")), LOOP,
                              registers=ETE)
    assert own_elements(snapshot)[0x10] == [TURN, "abort", TURN]


def test_instrumentation_packets_are_passed_over():
    trace = Packets().start(START).atoms("E").raw(b"\x09" + b"\xf7" * 9).atoms("E")
    assert summary(write_snapshot(trace, LOOP, registers=ETE)) == (4, {})


def test_cancelled_speculation_is_not_counted():
    require_opencsd()
    trace = Packets().start(START).atoms("EEEEE").raw(b"\x2e\x02\x2d\x03")
    assert summary(write_snapshot(trace, LOOP, registers={**ETE, "TRCIDR8": 32})) == (6, {})


@pytest.mark.parametrize("packet, committed", [
    (b"\x0e\x04\x01", 4), (b"\x0f\x03", 3), (b"\x0f\x01\x0f\x00", 1),  # format 1
    (b"\x0c\x30", 4), (b"\x0c\x31", 4), (b"\x0d\x10", 2),  # format 2; the last from the depth
    (b"\x1c", 4), (b"\x11\x15", 3),  # format 3
])
def test_a_cycle_count_commits(packet, committed):
    require_opencsd()
    trace = Packets().start(START).atoms("EEEEE").raw(packet)
    registers = {**ETE, "TRCIDR0": ETE["TRCIDR0"] & ~(1 << 29), "TRCIDR8": 16}
    snapshot = write_snapshot(trace, LOOP, registers=registers, config=coresight.CYCLES)
    assert summary(snapshot) == (2 * committed, {})


@pytest.mark.parametrize("speculation", [0, 16], ids=["own decoder", "opencsd"])
@pytest.mark.parametrize("branch, is_indirect", [
    (0xD6FF03E0, True), (0x5500003F, True), (0xD65F0BE1, True), (0xF4C10060, False),
    (0x54000071, False),
], ids=["texit", "retaasppc", "retaasppcr", "cbeq", "bc.ne"])
def test_branches_that_are_newer_than_opencsd(branch, is_indirect, speculation):
    """Each passes over two instructions, to a nop and a branch back to that."""
    if speculation:
        require_opencsd()
    nop, back = 0xD503201F, 0x17FFFFFF
    trace = Packets().start(START).atoms("E")
    if is_indirect:
        trace.address(START + 16)
    trace.atoms("E").raw(b"\x2d\x02" if speculation else b"")
    code = {START: struct.pack("<6I", nop, branch, nop, back, nop, back)}
    snapshot = write_snapshot(trace, code, registers={**ETE, "TRCIDR8": speculation})
    assert summary(snapshot) == (4, {})


@pytest.mark.parametrize("fault", [
    b"\x06\x05\x2d\x01",  # an exception is committed before its address
    b"\xac\x01\x2d\x01",  # and so is a Q element
    b"\x06\x05\x90\x30\x2d\x01",  # a mispredict takes an exception's address
    b"\xf7\x90\x90\x71\x71\x71\x30",  # one that reaches past events for addresses
    b"\x90\x30",  # one whose atom is committed
    coresight.ASYNC + b"\x01\x04\x7f",  # more is speculated than can be
])
def test_trace_that_would_crash_opencsd_is_a_gap(fault):
    require_opencsd()
    commit = b"\x2d\x01"
    trace = turns(1) + commit + fault + turns(1) + commit
    snapshot = write_snapshot(trace, LOOP, registers={**ETE, "TRCIDR8": 32})
    assert summary(snapshot) == (4, {"bad_packet": 1})


def test_an_empty_return_stack_does_not_crash_opencsd():
    require_opencsd()
    trace = Packets().start(START + 16).atoms("E").exception(CALL, START)
    snapshot = write_snapshot(bytes(trace) + turns(1), LOOP, registers=ETE,
                              config=coresight.RETURN_STACK | coresight.Q_ELEMENTS)
    assert summary(snapshot) == (3, {"bad_packet": 1})


def test_a_q_element_without_a_path_is_a_gap():
    require_opencsd()
    trace = Packets().start(START).atoms("E").raw(b"\xa0\x20").atoms("E")
    assert summary(write_snapshot(trace, LOOP, registers=ETE)) == (4, {"lost": 1})


def test_a_range_that_runs_through_a_branch_is_rejected():
    """A Q element passes the nop, and then an exception returns to it."""
    to_the_branch = bytes([0xAA, 4 >> 2, START >> 9, 0, 0, 1])
    trace = Packets().start(START).raw(to_the_branch).exception(2, START)
    snapshot = write_snapshot(trace, LOOP, registers=ETE)
    runs_on = (START + 4, START + 20, "E") in opencsd_elements(snapshot)[0x10]  # version 1.3 does
    assert summary(snapshot) == (1, {"bad_packet": 1} if runs_on else {})


def test_ptm_trace_of_a32_code():
    require_opencsd()
    code = {START: struct.pack("<2I", 0xE320F000, 0x1AFFFFFD)}  # nop; bne to the start
    trace = bytes(5) + b"\x80\x08" + struct.pack("<I", START) + b"\x20" + b"\x84" * 3
    registers = {"ETMCR": 0, "ETMIDR": 0x411CF301, "ETMCCER": 0, "ETMTRACEIDR": 0x10}
    assert summary(write_snapshot(trace, code, registers=registers, kind="PTM1.0")) == (6, {})


def test_a_unit_that_no_decoder_supports_is_reported():
    snapshot = write_snapshot(turns(2), LOOP, config=1 << 8)  # traces conditional instructions
    assert "id 0x10 is not decoded" in itrace("report", "-i", snapshot).stderr
    assert summary(snapshot) == (0, {"lost": 1})


def test_timestamps_are_time_if_their_frequency_is_known():
    trace = Packets().start(START)
    for turn in range(5):
        trace.timestamp(100 + 10 * turn).atoms("E")
    snapshot = write_snapshot(trace, LOOP, config=coresight.TIMESTAMPS)
    assert report("-i", snapshot)["rows"][0].get("revisit_ns") is None
    edit(snapshot / "trace.ini", "[buffer0]", "[timestamp]\nfrequency=25000000\n[buffer0]")
    assert report("-i", snapshot)["rows"][0]["revisit_ns"] == 400
