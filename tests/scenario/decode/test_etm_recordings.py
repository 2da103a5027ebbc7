"""CoreSight trace in perf.data, as the kernel's drivers, perf and simpleperf lay it out."""

import json
import struct
from pathlib import Path

import pytest

import coresight
from coresight import BARRIER, CALL, TRACE_ON, Packets, frames
from harness import itrace, report
from perfdata import TRACE_PMU, Recording, Sample, padded
from recording import CHECKSUM, NOTE, crc32c

START = 0x400000
PID, OTHER_PID = 70, 80
TRUNCATED, OVERWRITE, COLLISION, RAW = 0x1, 0x2, 0x8, 0x100
ETMV4_MAGIC, ETE_MAGIC = 0x4040404040404040, 0x5050505050505050
THREAD_FIELDS = Sample.IP | Sample.TID | Sample.TIME | Sample.CPU | Sample.IDENTIFIER


def loop(length):
    """A loop of so many instructions: nops, and b.ne to the first."""
    branch = 0x54000001 | (1 - length & 0x7FFFF) << 5
    return struct.pack(f"<{length}I", *[0xD503201F] * (length - 1), branch)


def turns(count, **context):
    return bytes(Packets().start(START, **context).atoms("E" * count))


def map_loop(recording, pid, length, **sample_id):
    path = Path(f"loop{length}").absolute()
    path.write_bytes(loop(length))
    recording.mmap2(pid, START, 4096, path, **sample_id)


def start(trace_ids=(0x10,), version=1, config=0, snapshot=False, ete=False, timed=False):
    """PID has a loop of 2 instructions, and OTHER_PID one of 3 at the same address."""
    recording = Recording(arch="aarch64")
    recording.trace_events("cs_etm", 0, THREAD_FIELDS, False, False)
    recording.time_conv(0, 2, 1000)
    registers = list((coresight.ETE if ete else coresight.ETMV4).values())
    words = [version, TRACE_PMU << 32 | len(trace_ids), snapshot]
    for cpu, trace_id in enumerate(trace_ids):
        parameters = [config, trace_id, *registers[:4], 0xCC, *registers[4:]] + [1] * timed
        words += [ETE_MAGIC if ete else ETMV4_MAGIC, cpu] + [len(parameters)] * bool(version)
        words += parameters
    recording.auxtrace_info(3, words)
    for pid, length in (PID, 2), (OTHER_PID, 3):
        recording.comm(pid, f"loop{length}", time=1)
        map_loop(recording, pid, length, time=2)
    return recording


def add_runs(recording, *runs, cpu=0, pid=PID, flags=0, offset=0, per_thread=False):
    """One read of a ring, and then the AUX records of the runs in it."""
    ring = {"tid": pid} if per_thread else {"cpu": cpu}
    recording.auxtrace(b"".join(runs), offset=offset, **ring).finish_round()
    for run in runs:
        recording.aux(offset, len(run), flags, pid=pid, cpu=cpu, time=10 + offset)
        offset += len(run)
    return offset


def summary(recording):
    """The number of instructions, and the gaps that there are; the same from a file and a pipe."""
    totals = report("-i", recording.write())["summary"]
    piped = report("-i", "-", input=recording.pipe_form(), text=False)["summary"]
    assert (piped["instructions"], piped["gaps"]) == (totals["instructions"], totals["gaps"])
    return totals["instructions"], {kind: n for kind, n in totals["gaps"].items() if n}


def by_thread(recording):
    rows = report("-i", recording.write(), "--by", "thread")["rows"]
    return {row["tid"]: row["instructions"] for row in rows}


@pytest.mark.parametrize("version", [0, 1, 2])
@pytest.mark.parametrize("per_thread", [False, True])
def test_header_versions(version, per_thread):
    recording = start((0x10, 0x80000012), version)
    add_runs(recording, frames((0x12, turns(5))), cpu=1, per_thread=per_thread)
    assert summary(recording) == (10, {})


def test_an_unknown_header_version_is_refused():
    assert "unknown version 3" in itrace("report", "-i", start(version=3).write(), status=1).stderr


@pytest.mark.parametrize("raw", [False, True])
def test_each_aux_record_starts_afresh(raw):
    runs = [turns(2) + b"\x9a\x00", b"\xf7\xf7" + turns(3)]  # the first ends in half a packet
    recording = start(ete=raw)
    first, second, third = (run if raw else frames((0x10, run)) for run in runs + [turns(4)])
    end = add_runs(recording, first, second, flags=RAW * raw)
    add_runs(recording, third, flags=RAW * raw, offset=end)
    assert summary(recording) == (18, {})


def test_only_trace_before_a_sync_point_counts_as_skipped():
    recording = start(ete=True)
    add_runs(recording, b"\x70" * 96, b"\xf7" * 5 + turns(1), flags=RAW)
    assert report("-i", recording.write())["summary"]["skipped_bytes"] == 5


def test_a_run_may_span_two_reads():
    trace = frames((0x10, turns(900)))
    recording = start().aux(0, len(trace), pid=PID, time=9)
    recording.auxtrace(trace[:64], cpu=0).auxtrace(trace[64:], cpu=0)
    assert summary(recording) == (1800, {})


def test_trace_without_an_aux_record_is_decoded():
    assert summary(start().auxtrace(frames((0x10, turns(4))), tid=PID)) == (8, {})


def test_runs_belong_to_the_threads_of_their_records():
    recording = start()
    end = add_runs(recording, frames((0x10, turns(5))))
    add_runs(recording, frames((0x10, turns(7))), pid=OTHER_PID, offset=end)
    assert by_thread(recording) == {PID: 10, OTHER_PID: 21}


@pytest.mark.parametrize("config, field", [(coresight.CONTEXT_ID, "context_id"),
                                           (coresight.VMID_IS_THREAD, "vmid")])
def test_context_ids_name_the_threads_of_several_cpus_in_one_buffer(config, field):
    first = Packets().start(START, **{field: PID}).atoms("EE").exception(CALL, START + 4)
    first.raw(TRACE_ON).place(START, **{field: OTHER_PID}).atoms("EEE")
    recording = start((0x10, 0x12), config=config)
    streams = {0x10: first, 0x12: turns(50, **{field: PID})}
    add_runs(recording, frames(*coresight.interleaved(streams)))
    assert by_thread(recording) == {PID: 105, OTHER_PID: 9}


def test_an_unknown_thread_is_reported():
    recording = start(config=coresight.CONTEXT_ID)
    add_runs(recording, frames((0x10, turns(2, context_id=4321) + turns(3, context_id=PID))))
    assert "thread 4321" in itrace("report", "-i", recording.write()).stdout
    assert summary(recording) == (6, {"no_code": 1})


def test_hardware_ids_are_unique_only_in_their_sink():
    recording = start((0x10, 0x12, 0x14), version=2)
    for cpu, (sink, trace_id) in enumerate([(0xA, 1), (0xB, 1), (0xB, 2)]):
        recording.hardware_id(1 << 56 | sink << 8 | trace_id, cpu=cpu, time=3)
    add_runs(recording, frames((1, turns(1)), (2, turns(100))), cpu=0)
    add_runs(recording, frames((1, turns(10)), (0x14, turns(100))), cpu=1)
    result = itrace("report", "-i", recording.write())
    assert "the id 0x2\n" in result.stderr and "the id 0x14\n" in result.stderr
    assert summary(recording) == (22, {"lost": 2})
    assert report("-i", "perf.data", "-C", 1)["summary"]["instructions"] == 20


def test_an_unknown_hardware_id_version_is_refused():
    recording = start(version=2).hardware_id(1 << 60 | 1, time=3)
    assert "HW_ID" in itrace("report", "-i", recording.write(), status=1).stderr


@pytest.mark.parametrize("flags", [TRUNCATED, COLLISION])
def test_flags_tell_of_lost_trace(flags):
    recording = start()
    end = add_runs(recording, BARRIER + frames((0x10, turns(2))), flags=flags)
    add_runs(recording, frames((0x10, turns(3))), offset=end)
    assert summary(recording) == (10, {"lost": 1})


def test_runs_without_trace_are_lost():
    recording = start().aux(0, 0, pid=PID, time=4).aux(0, 32, pid=PID, time=5)
    end = add_runs(recording, frames((0x10, turns(2))), offset=32)
    recording.aux(end, 64, pid=PID, time=999).aux(end + 64, 0, TRUNCATED, pid=PID, time=1000)
    assert summary(recording) == (4, {"lost": 3})


def test_what_two_snapshots_share_is_counted_once():
    overwritten = bytes(48)
    tail, shared, last = (frames((0x10, turns(count))) for count in (2, 4, 8))
    recording, end = start(snapshot=True), 0
    for run in overwritten, overwritten + tail, shared, last:
        end += len(run)
        recording.aux(end, len(run), OVERWRITE, pid=PID, time=10 + end)
    recording.auxtrace(tail + shared, cpu=0, offset=2 * len(overwritten)).finish_round()
    recording.auxtrace(shared + last, cpu=0, offset=end - len(shared + last))
    assert summary(recording) == (28, {})
    result = report("-i", "perf.data")
    assert (result["mode"], result["summary"]["duplicate_bytes"]) == ("snapshot", len(shared))


def test_the_padding_of_a_snapshot_is_not_the_start_of_the_next():
    run = turns(2).ljust(41, b"\x70")
    recording = start(snapshot=True, ete=True)
    for end in 41, 82:
        recording.aux(end, 41, OVERWRITE | RAW, pid=PID, time=end)
        recording.auxtrace(run, cpu=0, offset=end - 41).finish_round()
    assert summary(recording) == (8, {})
    assert report("-i", "perf.data")["summary"]["duplicate_bytes"] == 0


@pytest.mark.parametrize("timed, instructions, revisit", [(True, 17, 20), (False, 25, None)])
def test_timestamps_count_only_on_the_clock_of_the_records(timed, instructions, revisit):
    trace = Packets().sync().timestamp(100).raw(TRACE_ON).place(START)
    for turn in range(4):
        trace.timestamp(100 + 10 * turn).atoms("E")
    trace.timestamp(1000).atoms("E")
    recording = start(config=coresight.TIMESTAMPS, timed=timed)
    recording.auxtrace(frames((0x10, trace)), cpu=0)
    map_loop(recording, PID, 9 if timed else 5, time=2000)
    recording.aux(0, len(frames((0x10, trace))), pid=PID, time=4000)
    assert summary(recording) == (instructions, {})
    assert report("-i", "perf.data")["rows"][-1].get("revisit_ns") == revisit


@pytest.mark.parametrize("trace_ids, snapshot, revisit", [
    ((0x10,), False, 200), ((0x10, 0x12), False, 20), ((0x10,), True, 20)])
def test_revisits_span_runs_where_the_thread_ran_nowhere_else(trace_ids, snapshot, revisit):
    runs = [frames((0x10, Packets().sync().timestamp(ticks).raw(TRACE_ON).place(START).atoms("E")
                    .timestamp(ticks + 10).atoms("E"))) for ticks in (100, 390)]
    recording = start(trace_ids, config=coresight.TIMESTAMPS, timed=True, snapshot=snapshot)
    add_runs(recording, *runs, per_thread=True)
    assert report("-i", recording.write())["rows"][0]["revisit_ns"] == revisit


@pytest.mark.parametrize("second_id, snapshot, inclusive, depth", [
    (0x10, False, 103, 2), (0x12, False, 103, 2), (0x10, True, 3, 1)])
def test_calls_stay_open_between_the_runs_of_a_full_trace(second_id, snapshot, inclusive, depth):
    recording = start((0x10, 0x12), snapshot=snapshot)
    Path("caller").write_bytes(struct.pack("<I", 0x94000000 | -1024 & 0x3FFFFFF))  # bl START
    recording.mmap2(PID, START + 4096, 4096, Path("caller").absolute(), time=2)
    add_runs(recording, frames((0x10, Packets().start(START + 4096).atoms("EE"))),
             frames((second_id, turns(50))), per_thread=True)
    caller, = (row for row in report("-i", recording.write(), "--by", "function",
                                     "--children")["rows"] if row["dso"].endswith("caller"))
    assert caller["inclusive"] == inclusive
    lines = itrace("script", "--itrace=i50ig", "--format", "jsonl").stdout.splitlines()
    assert [len(json.loads(line)["callchain"]) for line in lines] == [depth, depth]


def test_frames_that_fail_their_checksum_are_a_gap():
    block, run = 16384, frames((0x10, turns(4))).ljust(1024, b"\0")
    trace = run * 128
    crcs = struct.pack("<I", crc32c(trace[:block])) * (len(trace) // block)
    note = b"itrace\0\xff" + struct.pack("<4H3QI", 1, CHECKSUM, 3, 1, 0, len(trace), block,
                                         len(crcs)) + crcs + b"\0"

    def decode(content):
        recording = start().add(NOTE, padded(note))
        recording.auxtrace(content, tid=PID).write()
        result = report()
        return result["summary"]["instructions"], [loss["reason"] for loss in result["losses"]]

    whole, _ = decode(trace)
    kept, reasons = decode(bytes(1024) + trace[1024:])
    assert (whole, kept) == (128 * 8, 64 * 8) and "fails its checksum" in reasons[0]


def test_a_recording_without_its_trace_is_an_error():
    assert "its trace is empty" in itrace("report", "-i", start().write(), status=1).stderr
