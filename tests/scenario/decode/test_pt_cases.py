"""Short traces for what random ones do not reach: errata, contradictions, and odd corners.

Each case holds the packets, the instructions that they mean, and the gaps.
"""

import struct
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from hardware import (PAGE_SIZE, PID, addresses, libipt_flow, payloads, perf_time, script,
                      start_recording, write_elf)
from harness import header_version, itrace, report
from perfdata import AUX_PARTIAL, AUX_TRUNCATED, PER_THREAD, Record, Sample, c_string

BASE = 0x401000
NOP = b"\x90"
# Label, bytes, and the label that a displacement of 4 bytes after them leads to.
PROGRAM = [
    ("start", NOP, None),
    ("second", NOP, None),
    ("branch", b"\x0f\x84", "taken"),
    ("untaken", NOP, None),
    ("indirect", b"\xff\xe0", None),
    ("taken", NOP, None),
    ("call", b"\xe8", "function"),
    ("returned", NOP, None),
    ("syscall", b"\x0f\x05", None),
    ("resumed", NOP, None),
    ("leave", b"\xe9", "outside"),
    ("function", NOP, None),
    ("ret", b"\xc3", None),
    ("launch", b"\x0f\x01\xc2", None),
    ("write", b"\xf3\x0f\xae\xe0", None),
    ("spin", NOP, None),
    ("again", b"\xe9", "spin"),
    ("recurse", b"\xe8", "recurse"),
    ("invalid", b"\x06", None),
    ("outside", NOP, None),
    ("far", b"\x0f\x05", None),
]
SIX_BYTES = 3 << 5
UNMAPPED = 0x900000
BROADWELL, SKYLAKE, SKYLAKE_SERVER, APOLLO_LAKE = (
    f"GenuineIntel,6,{model},4" for model in (61, 94, 85, 92))


def assemble():
    labels, address = {}, BASE
    for label, opcode, target in PROGRAM:
        labels[label] = address
        address += len(opcode) + 4 * bool(target)
    return labels, b"".join(
        opcode + struct.pack("<i", labels[target] - labels[label] - len(opcode) - 4) if target
        else opcode for label, opcode, target in PROGRAM)


LABELS, CODE = assemble()


def ip_packet(opcode):
    def encode(ip=None):
        if not ip:
            return bytes([opcode])
        return bytes([opcode | SIX_BYTES]) + LABELS.get(ip, ip).to_bytes(6, "little")
    return encode


tip, pge, pgd, fup = map(ip_packet, (0x0D, 0x11, 0x01, 0x1D))
PSB, PSBEND, OVF, STOP = b"\x02\x82" * 8, b"\x02\x23", b"\x02\xf3", b"\x02\x83"
MODE_64, TSX_BEGIN, TSX_ABORT = b"\x99\x01", b"\x99\x21", b"\x99\x22"
CYC, BAD = b"\x2b", b"\x02\xff"


def tnt(outcomes):
    return bytes([int("1" + outcomes.translate({ord("T"): "1", ord("N"): "0"}) + "0", 2)])


def tsc(value):
    return b"\x19" + value.to_bytes(7, "little")


def ptw(payload):
    return b"\x02\x32" + struct.pack("<Q", payload)


def sync(ip=None):
    return PSB + (MODE_64 + fup(ip) if ip else b"") + PSBEND


def stop(ip):
    return fup(ip) + pgd()


@dataclass
class Case:
    packets: list
    flow: str
    gaps: dict = field(default_factory=dict)
    cpu: str = SKYLAKE
    libipt: bool = False  # whether libipt decodes it without an error, and must agree
    libipt_2_1: str = ""  # the flow that libipt finds from that version on, if it is another


TO_BRANCH = "start second branch"
OVERFLOW, BAD_PACKET = {"overflow": 1}, {"bad_packet": 1}
# What follows a fault, to show that decoding goes on.
RECOVERY = sync("returned") + pgd()
RECOVERED = "returned syscall"

ERRATA = {
    "BDM70: a FUP in PSB+ just before tracing is enabled": Case(
        [sync("start"), pge("start"), stop("branch")], "start second", cpu=BROADWELL, libipt=True),
    "BDM70: the same after tracing was disabled": Case(
        [sync("returned"), pgd(), sync("resumed"), pge("resumed"), stop("leave")],
        "returned syscall resumed", cpu=BROADWELL, libipt=True),
    "BDM64: a wrong TIP before an abort": Case(
        [PSB, MODE_64, TSX_BEGIN, fup("untaken"), PSBEND, tip("start"),
         TSX_ABORT, fup("function"), tip("returned"), pgd()],
        "untaken indirect returned syscall", BAD_PACKET, BROADWELL, libipt=True),
    "BDM64: a wrong TNT before an abort": Case(
        [PSB, MODE_64, TSX_BEGIN, fup("start"), PSBEND, tnt("N"),
         TSX_ABORT, fup("taken"), tip("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", BAD_PACKET, BROADWELL, libipt=True),
    "SKD007: an OVF cuts a CYC short": Case(
        [sync("start"), tnt("N"), b"\x0f", OVF, fup("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW, libipt=True),
    "SKD010: a TIP in place of the FUP after an OVF": Case(
        [sync("start"), tnt("N"), OVF, tip("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW, libipt=True),
    "SKD010: a TIP.PGD in place of it": Case(
        [sync("start"), tnt("N"), OVF, pgd(), pge("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW, libipt=True),
    "SKD010: a PSB in place of it": Case(
        [sync("start"), tnt("N"), OVF, RECOVERY], f"{TO_BRANCH} {RECOVERED}", OVERFLOW,
        libipt=True),
    "SKD010: an abort in place of it": Case(
        [sync("start"), tnt("N"), OVF, TSX_ABORT, fup("function"), tip("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW, libipt=True,
        libipt_2_1=f"{TO_BRANCH} function ret returned syscall"),
    "SKD010: a TNT in place of it": Case(
        [sync("start"), tnt("N"), OVF, tnt("TN"), tip("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW),
    "SKD022: a FUP at a VM entry that turns tracing off": Case(
        [sync("launch"), stop("launch"), pge("returned"), pgd()], "launch returned syscall",
        libipt=True),
    "SKL168: the CYC and MTC before a PSB are dropped": Case(
        [sync("start"), CYC, tnt("N"), sync("untaken"), CYC, tip("returned"), pgd()],
        f"{TO_BRANCH} untaken indirect returned syscall", libipt=True),
    "SKZ84: a garbled TMA, and a stray byte after it": Case(
        [PSB, tsc(10**10), b"\x02\x73" + b"\xff" * 5, tnt("T"), MODE_64, fup("start"), PSBEND,
         tnt("N"), tip("returned"), pgd()],
        f"{TO_BRANCH} untaken indirect returned syscall", cpu=SKYLAKE_SERVER),
    "APL11: a TIP.PGD after an OVF": Case(
        [sync("start"), tnt("N"), OVF, pgd("far"), pge("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW, APOLLO_LAKE, libipt=True),
    "APL12: a FUP after an OVF while tracing is disabled": Case(
        [sync("start"), tnt("N"), OVF, fup("outside"), pge("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW, APOLLO_LAKE, libipt=True),
    "APL12: the same before a PSB": Case(
        [sync("start"), tnt("N"), OVF, fup("outside"), sync(), MODE_64, pge("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW, APOLLO_LAKE, libipt=True),
}

WITHOUT_THE_ERRATUM = {
    "no BDM70: tracing is enabled twice": Case(
        [sync("start"), pge("start"), stop("branch"), RECOVERY], RECOVERED, BAD_PACKET,
        APOLLO_LAKE),
    "no SKD022: an interrupt before a VM entry": Case(
        [sync("launch"), stop("launch"), pge("returned"), pgd()], "returned syscall",
        cpu=BROADWELL, libipt=True),
    "no APL12: tracing is enabled twice": Case(
        [sync("start"), tnt("N"), OVF, fup("outside"), pge("returned"), pgd(), RECOVERY],
        f"{TO_BRANCH} {RECOVERED}", OVERFLOW | BAD_PACKET),
}

CORNERS = {
    "an OVF inside PSB+": Case(
        [sync("start"), tnt("N"), PSB, MODE_64, OVF, fup("returned"), pgd()],
        f"{TO_BRANCH} returned syscall", OVERFLOW),
    "an OVF between a FUP and its TIP": Case(
        [sync("branch"), tnt("N"), fup("untaken"), OVF, fup("returned"), pgd()],
        "branch returned syscall", OVERFLOW),
    "an OVF in place of a deferred TIP": Case(
        [sync("branch"), tnt("NT"), OVF, fup("returned"), pgd()],
        "branch returned syscall", OVERFLOW),
    "TraceStop": Case(
        [sync("resumed"), pgd("outside"), STOP, sync(), MODE_64, pge("returned"), pgd()],
        "resumed leave returned syscall", libipt=True),
    "an interrupt in a loop that takes no packet": Case(
        [sync("spin"), stop("again")], "spin", libipt=True),
    "two interrupts before one instruction": Case(
        [sync("start"), stop("second"), pge("second"), stop("second"), pge("second"),
         stop("branch")], "start second", libipt=True),
    "the bytes before the first PSB look like its beginning": Case(
        [b"\x2d\x02\x82", sync("returned"), pgd()], "returned syscall", libipt=True),
    "a TIP ends in the bytes that a PSB begins with": Case(
        [sync("returned"), b"\x21\x02\x82", sync(), MODE_64, pge("returned"), pgd()],
        "returned syscall returned syscall", libipt=True),
    "a PSB at each instruction": Case(
        [sync("start"), sync("second"), sync("second"), sync("branch"), tnt("N"),
         stop("indirect")], f"{TO_BRANCH} untaken", libipt=True),
}

FAULTS = {
    "an unknown opcode": Case(
        [sync("start"), tnt("N"), BAD, tip("start"), tnt("T"), RECOVERY],
        f"{TO_BRANCH} {RECOVERED}", BAD_PACKET),
    "a reserved form of address": Case(
        [sync("start"), tnt("N"), b"\xad", RECOVERY], f"{TO_BRANCH} {RECOVERED}", BAD_PACKET),
    "a TIP for a conditional branch": Case(
        [sync("branch"), tip("start"), RECOVERY], RECOVERED, BAD_PACKET),
    "a TNT for an indirect branch": Case(
        [sync("indirect"), tnt("T"), RECOVERY], RECOVERED, BAD_PACKET),
    "a return that is not taken": Case(
        [sync("branch"), tnt("TN"), RECOVERY], f"branch taken call {RECOVERED}", BAD_PACKET),
    "a compressed return whose call was before the PSB": Case(
        [sync("call"), sync("ret"), tnt("T"), RECOVERY], f"call function ret {RECOVERED}",
        BAD_PACKET),
    "a FUP that the code never reaches": Case(
        [sync("branch"), stop("function"), RECOVERY], RECOVERED, BAD_PACKET),
    "a PSB at an address that the code never reaches": Case(
        [sync("branch"), RECOVERY], RECOVERED, BAD_PACKET),
    "a TNT while tracing is disabled": Case(
        [sync("returned"), pgd(), tnt("T"), RECOVERY], f"returned syscall {RECOVERED}", BAD_PACKET),
    "a branch to where nothing is mapped": Case(
        [sync("indirect"), tip(UNMAPPED), tnt("TTN"), tip("returned"), pgd()],
        "indirect returned syscall", {"no_code": 1}),
}


def start_case(**options):
    return start_recording([write_elf("program", BASE, CODE)], "cyc", **options)


def labelled(flow):
    names = {address: label for label, address in LABELS.items()}
    return " ".join(names.get(address, hex(address)) for address in flow)


def assert_decodes_to(flow, gaps):
    assert labelled(addresses(script())) == flow
    for split in (["-j", "1"], ["-j", "2", "--unit-size", "1"]):
        summary = report(*split)["summary"]
        assert (summary["instructions"], +Counter(summary["gaps"])) == (len(flow.split()), gaps)


CASES = ERRATA | WITHOUT_THE_ERRATUM | CORNERS | FAULTS


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = CASES[name]
    start_case(cpuid=case.cpu).auxtrace(b"".join(case.packets), tid=PID).write()
    if case.libipt_2_1 and header_version("intel-pt.h", "LIBIPT_VERSION") >= (2, 1):
        assert labelled(libipt_flow("perf.data")) == case.libipt_2_1
    elif case.libipt:
        assert labelled(libipt_flow("perf.data")) == case.flow
    assert_decodes_to(case.flow, case.gaps)


def raw_summary(code, *packets):
    Path("code").write_bytes(code)
    Path("trace").write_bytes(sync(BASE) + b"".join(packets))
    summary = report("--raw-pt", "trace", "--image", f"code@{BASE:#x}")["summary"]
    return summary["instructions"], +Counter(summary["gaps"])


def test_missing_code_is_listed_by_its_hottest_ranges():
    places = [UNMAPPED, UNMAPPED + 0x2008] * 2 + [0xA00000] * 5 + [0xB00000] * 2 + [0xC00000]
    visits = b"".join(tip(place) + tip("indirect") for place in places)
    start_case().auxtrace(sync("indirect") + visits + stop("indirect"), tid=PID).write()
    missing, = report()["missing"]
    assert missing["gaps"] == len(places)
    assert [tuple(found.values()) for found in missing["ranges"]] == [
        ("0xa00000", "0xa00000", 5), ("0x900000", "0x902008", 4), ("0xb00000", "0xb00000", 2)]
    text = itrace("report").stdout
    assert "4 gaps at 0x900000-0x902008\n" in text and "--image FILE@ADDR" in text

    itrace("export", "--to", "profile", "-o", "counts")
    assert report("-i", "counts")["missing"] == [missing]
    Path("code").write_bytes(b"\xff\xe0")
    assert report("--image", "code@0xa00000")["summary"]["gaps"]["no_code"] == len(places) - 5


@pytest.mark.parametrize("linked_at, given, advice, right", [
    (BASE, "@0x400000", "leave @ADDR out", ""),
    (0x1000, f"@{BASE:#x}", "use @0x400000", "@0x400000"),
    (0x1000, "", "add @ADDR", "@0x400000"),
])
def test_an_image_at_the_wrong_address_is_explained(linked_at, given, advice, right):
    write_elf("program", linked_at, CODE)
    Path("trace").write_bytes(RECOVERY)
    result = itrace("report", "--raw-pt", "trace", "--image", "program" + given)
    assert f"1 gap at {LABELS['returned']:#x}" in result.stdout
    assert f"at {linked_at + int(given[1:] or '0', 0):#x}-" in result.stderr
    assert advice in result.stderr
    assert report("--raw-pt", "trace", "--image", "program" + right)["exact"]


def test_an_abort_in_missing_code_is_not_taken_for_bdm64():
    three_nops_and_away = NOP * 3 + b"\xe9" + struct.pack("<i", 0x1000 - 8)
    assert raw_summary(three_nops_and_away + NOP * 2, TSX_BEGIN, fup(BASE + 1), TSX_ABORT,
                       fup(BASE + 0x1004), tip(BASE + 8), stop(BASE + 9)) == (5, {"no_code": 1})


@pytest.mark.parametrize("encoding, branches", [
    ("d5 18 89 c0", False),
    ("62 f4 f4 18 01 d8", False),
    ("d5 00 a1" + struct.pack("<Q", BASE + 13).hex(), True),
    ("f3 0f 01 ca", True),
], ids=["rex2", "promoted evex", "jmpabs", "eretu"])
def test_instructions_that_are_newer_than_zydis(encoding, branches):
    before = NOP + bytes.fromhex(encoding) + b"\xcc" * branches
    after = BASE + len(before)
    assert raw_summary(before + NOP * 2, tip(after) * branches, stop(after + 1)) == (3, {})


def test_skl014_a_direct_jump_out_of_the_filter_has_no_target():
    recording = start_case(cpuid=SKYLAKE)
    text = f"filter {PAGE_SIZE:#x}/{LABELS['outside'] - BASE:#x}@{Path('program').resolve()}"
    info, *later = recording.take_records(1)
    without_filter = info[8:-16]
    recording.add(Record.AUXTRACE_INFO, without_filter + recording.words([len(text)])
                  + c_string(text) + recording.words([0]))
    recording.records += later
    recording.auxtrace(sync("resumed") + pgd() + pge("returned") + pgd(), tid=PID).write()
    assert_decodes_to("resumed leave returned syscall", {})


@pytest.mark.parametrize("label", ["spin", "recurse", "invalid"])
@pytest.mark.parametrize("packet", [tnt("T"), tip("start"), stop("start"), pgd(), b""],
                         ids=["TNT", "TIP", "FUP", "PGD", "PSB"])
def test_code_that_never_takes_the_next_packet_is_a_gap(label, packet):
    start_case().auxtrace(sync(label) + packet + RECOVERY, tid=PID).write()
    summary = report()["summary"]
    flow = labelled(addresses(script())).split()
    assert sum(summary["gaps"].values()) == 1
    assert flow[-2:] == RECOVERED.split()
    assert summary["instructions"] == len(flow) < 10, "nothing says how often the loop ran"


@pytest.mark.parametrize("label, packets", [
    ("spin", stop("again")), ("spin", stop("spin")), ("recurse", stop("recurse")),
    ("spin", fup("again") + tip("returned") + pgd()), ("spin", sync("again"))])
def test_a_cycle_without_packets_is_named_and_not_called_exact(label, packets):
    start_case().auxtrace(sync(label) + packets, tid=PID).write()
    itrace("export", "--to", "profile", "-o", "stored")
    for path in "perf.data", "stored":
        result = report("-i", path)
        assert not result["exact"] and not any(result["summary"]["gaps"].values())
        assert [int(loop["address"], 16) for loop in result["uncounted_loops"]] == [LABELS[label]]
    assert "the turns of the loop at" in itrace("report", "--strict", status=3).stdout


def test_lost_trace_is_a_gap_and_nothing_is_joined_across_it():
    before, after = sync("start") + tnt("T"), tnt("T") + pgd() + RECOVERY
    recording = start_case()
    recording.aux(0, len(before), AUX_TRUNCATED, pid=PID, time=1).auxtrace(before, tid=PID)
    recording.aux(len(before), len(after), pid=PID, time=2).auxtrace(after, tid=PID).write()
    assert_decodes_to(f"{TO_BRANCH} {RECOVERED}", {"lost": 1})


@pytest.mark.parametrize("snapshot", [False, True])
def test_a_run_that_kvm_kept_from_being_traced_is_a_gap_that_costs_no_other_trace(snapshot):
    before, after = sync("start") + stop("branch"), pge("returned") + pgd()
    recording = start_case(snapshot=snapshot).aux(0, len(before), AUX_PARTIAL, pid=PID, time=1)
    recording.auxtrace(before + after, tid=PID).write()
    assert_decodes_to(f"start second {RECOVERED}", {"lost": 1})
    assert "KVM" in itrace("report").stderr


@pytest.mark.parametrize("now", [10**10, 2**56 - 50, 2**56 + 10**10, 3 * 2**56 + 7])
def test_an_aux_sample_has_the_top_byte_of_the_tsc_from_its_time(now):
    recording = start_recording([write_elf("program", BASE, CODE)], "tsc")
    event = recording.event("cycles:u", sample_type=PER_THREAD | Sample.AUX, aux_sample_size=64)
    trace = PSB + tsc(now % 2**56) + MODE_64 + fup("start") + PSBEND + stop("branch")
    recording.sample(event, pid=PID, time=perf_time(now + 100), aux=trace).write()
    times = [line["time"] for line in script() if line["type"] == "instruction"]
    assert times == [perf_time(now)] * 2


@pytest.mark.parametrize("stale", [tnt("T") + pgd(), tip("start"), b"\x2d\x00"],
                         ids=["return", "TIP", "half a packet"])
def test_no_state_leaks_from_one_snapshot_to_the_next(stale):
    """The first ends in a call, in 32-bit mode; the second begins with what could continue it."""
    recording = start_case(snapshot=True)
    first = sync("call") + stop("ret") + b"\x99\x02" + pge("ret")
    recording.auxtrace(first, tid=PID).auxtrace(stale + RECOVERY, tid=PID, offset=4096).write()
    assert_decodes_to(f"call function {RECOVERED}", {})


@pytest.mark.parametrize("size", [7, 231])
def test_a_trace_without_a_sync_point_is_all_skipped(size):
    Path("trace.pt").write_bytes(b"x" * size)
    result = report("--raw-pt", "trace.pt", "--strict", status=3)
    assert (result["exact"], result["summary"]["skipped_bytes"]) == (False, size)


def test_snapshots_that_are_the_same_count_once():
    recording = start_case(snapshot=True)
    for _ in range(3):
        recording.auxtrace(sync("start") + tnt("T") + stop("call"), tid=PID, offset=0)
    recording.write()
    assert_decodes_to(f"{TO_BRANCH} taken", {})
    assert report()["summary"]["duplicate_bytes"] > 0


def test_two_processes_on_one_cpu_have_different_code_at_one_address():
    other, start = PID + 100, 10**10
    recording = start_recording([write_elf("program", BASE, CODE)], "tsc", per_cpu=True)
    recording.comm(other, "other").mmap2(other, *write_elf("other", BASE, NOP * len(CODE)))
    trace = PSB + tsc(start + 500) + PSBEND + MODE_64
    for number, pid in enumerate([PID, other] * 2):
        now = start + 3000 * number
        recording.switch(pid, time=perf_time(now)).switch(pid, out=True, time=perf_time(now + 2000))
        trace += tsc(now + 1000) + pge("start") + tnt("N") * (pid == PID) + stop("indirect")
    recording.auxtrace(trace, cpu=0, reference=start).write()

    totals = Counter()
    for row in report()["rows"]:
        totals[Path(row["dso"]).name] += row["instructions"]
    assert totals == {"program": 2 * 4, "other": 2 * (LABELS["indirect"] - BASE)}
    assert labelled(addresses(script("--pid", PID))) == " ".join([f"{TO_BRANCH} untaken"] * 2)


def test_without_branches_there_are_payloads_but_no_instructions():
    packets = [PSB, tsc(10**10), PSBEND, ptw(7), b"\x02\xb2", bytes(8), fup("write"), ptw(2**63)]
    recording = start_recording([write_elf("program", BASE, CODE)], "tsc", "ptw", branch=False)
    recording.auxtrace(b"".join(packets), tid=PID).write()
    lines = script()
    assert (payloads(lines), len(lines)) == ([7, 0, 2**63], 3)
    result = report()
    assert (result["rows"], sum(result["summary"]["gaps"].values())) == ([], 0)
    text = itrace("report")
    assert "branch" in text.stdout + text.stderr, "an empty report says why"
