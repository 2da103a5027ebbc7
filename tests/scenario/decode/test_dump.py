"""itrace dump, and through it the reader of perf.data in all its forms."""

import csv
import functools
import json
import os
import re
import resource
import subprocess
from pathlib import Path

import pytest

from harness import ITRACE, corpus, itrace, require, run
from perfdata import PER_CPU, TRACEPOINT, Record, Recording, Sample

PSB = b"\x02\x82" * 8
PSBEND = b"\x02\x23"
TNT = b"\x0a"
TIP = b"\x6d" + (0x401000).to_bytes(6, "little")

WAKE_FORMAT = """name: wake
ID: 42
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned short common_flags;\toffset:2;\tsize:2;\tsigned:0;

\tfield:int cpu;\toffset:4;\tsize:4;\tsigned:1;
\tfield:__data_loc char[] who;\toffset:8;\tsize:4;\tsigned:1;

print fmt: "who=%s cpu=%03d", __get_str(who), REC->cpu
"""


def dump(path="perf.data", *flags, **options):
    return json.loads(itrace("dump", "-i", path, "--format", "json", *flags, **options).stdout)


def stats(path="perf.data", *flags, **options):
    return dump(path, "--stats", *flags, **options)


def records(listing, *types):
    """The records of some types, without what depends on the form of the file."""
    return [{key: value for key, value in record.items() if key not in ("position", "size")}
            for record in listing.get("records", []) if record["type"] in types]


def piped(data, *flags, **options):
    return itrace("dump", "-i", "-", "--format", "json", *flags, input=data, text=False, **options)


def manifest():
    if not os.environ.get("ITRACE_CORPUS"):
        return [pytest.param("", "", id="no corpus")]
    with corpus("MANIFEST.tsv").open() as rows:
        return [pytest.param(row["file"], row["expected"], id=row["file"])
                for row in csv.DictReader(rows, delimiter="\t")]


@pytest.mark.parametrize("name, expected", manifest())
def test_corpus(name, expected):
    path = corpus(name)
    found = stats(path, "--raw-pt", path) if name.endswith(".pt") else stats(path)
    if match := re.search(r"samples=(\d+)", expected):
        assert found["records"]["SAMPLE"] == int(match[1])
    elif "samples > 0" in expected:
        assert found["records"]["SAMPLE"] > 0 and found["records"]["COMPRESSED2"] > 0
    elif name.startswith("pt/"):
        found["packets"].pop("PAD", None)
        assert found["packets"] == {packet: int(count) for packet, count in
                                    re.findall(r"([\w.]+)=(\d+)", expected)}
    elif "without trace data" in expected:
        assert found["records"]["AUX"] == 6 and not found["packets"]
    else:
        assert any("ASYNC" in packet or "A_SYNC" in packet for packet in found["packets"])
    if match := re.search(r"offset (\d+)", expected):
        assert found["skipped_bytes"] == int(match[1])


def side_band(**form):
    recording = Recording(**form)
    trace = recording.intel_pt(per_cpu=True)
    recording.comm(7, "naïve", tid=8, is_exec=True, time=10, cpu=1)
    recording.mmap(7, 0x1000, 0x2000, "/a b", time=11)
    recording.mmap2(7, 0x4000, 0x1000, "/c", offset=0x3000, build_id=b"\x01\x02\x03", time=12)
    recording.fork(9, 7, time=13).exit(9, 7, time=14)
    recording.switch(7, out=True, preempt=True, other=(9, 10), time=15, cpu=3)
    recording.aux(16, 32, flags=1, pid=7, time=16).lost(5, pid=7, time=17)
    recording.ksymbol(0xFFFF0000, 64, "bpf_prog", time=18)
    recording.text_poke(0xFFFF0010, b"\x90", b"\xcc\xcc", time=19)
    recording.sample(trace, ip=0x4010, pid=7, tid=8, cpu=2, time=20)
    recording.auxtrace(PSB + PSBEND + TIP + TNT, cpu=2).finish_round()
    return recording.build_id("/c", b"\x01\x02\x03")


SIDE_BAND = [
    dict(type="COMM", time=10, cpu=1, pid=7, tid=8, exec=True, comm="naïve"),
    dict(type="MMAP", time=11, cpu=0, pid=7, tid=7, start="0x1000", length="0x2000",
         file_offset="0x0", protection="r-x", path="/a b"),
    dict(type="MMAP2", time=12, cpu=0, pid=7, tid=7, start="0x4000", length="0x1000",
         file_offset="0x3000", protection="r-x", build_id="010203", path="/c"),
    dict(type="FORK", time=13, cpu=0, pid=9, tid=9, parent_pid=7, parent_tid=7),
    dict(type="EXIT", time=14, cpu=0, pid=9, tid=9, parent_pid=7, parent_tid=7),
    dict(type="SWITCH_CPU_WIDE", time=15, cpu=3, pid=7, tid=7, out=True, preempted=True,
         other_pid=9, other_tid=10),
    dict(type="AUX", time=16, cpu=0, pid=7, tid=7, trace_offset=16, trace_size=32, flags="0x1"),
    dict(type="LOST", time=17, cpu=0, pid=7, tid=7, lost=5),
    dict(type="KSYMBOL", time=18, cpu=0, pid=0, tid=0, start="0xffff0000", length="0x40",
         unregister=False, name="bpf_prog"),
    dict(type="TEXT_POKE", time=19, cpu=0, pid=0, tid=0, start="0xffff0010", old="90", new="cccc"),
    dict(type="SAMPLE", time=20, cpu=2, pid=7, tid=8, event="intel_pt//u", ip="0x4010"),
]


def check_side_band(listing):
    assert records(listing, *(record["type"] for record in SIDE_BAND)) == SIDE_BAND
    [trace] = records(listing, "AUXTRACE")
    assert [(packet["name"], packet["text"]) for packet in trace["packets"]] == [
        ("PSB", ""), ("PSBEND", ""), ("TIP", "0x401000"), ("TNT", "NT"), ("PAD", "")]
    assert listing["arch"] == "x86_64" and listing["cpuid"] == "GenuineIntel,6,85,4"
    assert listing["build_ids"] == [{"build_id": "010203", "path": "/c"}]
    assert [event["name"] for event in listing["events"]] == ["intel_pt//u", "dummy:u"]


@pytest.mark.parametrize("pipe", [False, True], ids=["file", "pipe"])
@pytest.mark.parametrize("form", [
    {}, dict(big_endian=True), dict(long_size=4), dict(big_endian=True, long_size=4),
    dict(attr_size=64), dict(attr_size=256)], ids=str)
def test_every_writer_gives_the_same_records(form, pipe):
    path = side_band(**form).write(pipe=pipe)
    check_side_band(dump(path))
    check_side_band(json.loads(piped(path.read_bytes()).stdout))
    with path.open() as redirected:
        check_side_band(dump("-", stdin=redirected))


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("kind", [Record.COMPRESSED, Record.COMPRESSED2], ids=lambda k: k.name)
def test_records_split_across_compressed_ones(kind, big_endian):
    require("zstd")
    recording = side_band(big_endian=big_endian).compress(piece_size=101, kind=kind)
    check_side_band(dump(recording.write()))
    check_side_band(json.loads(piped(recording.pipe_form()).stdout))
    assert stats()["records"][kind.name] == len(recording.records)


def test_directory_with_a_file_for_each_thread():
    recording = side_band()
    second, first = recording.take_records(8), recording.take_records(4)
    check_side_band(dump(recording.write_directory(thread_files=[first, second])))


@pytest.mark.parametrize("big_endian", [False, True])
def test_every_sample_field(big_endian):
    recording = Recording(big_endian=big_endian)
    event = recording.event("all", sample_type=sum(Sample), read_format=0b11111, regs_user=0b101,
                            regs_intr=0b1, branch_sample_type=1 << 17 | 1 << 19)
    numbers = dict(time=2, stream_id=4, period=5, weight=6, cgroup=10, data_page_size=11,
                   code_page_size=12, pid=13, tid=14, cpu=15)
    addresses = dict(ip=1, addr=3, data_src=7, transaction=8, phys_addr=9)
    lists = dict(read=[2, 20, 21, 22, 23, 24, 25, 26, 27], callchain=[30, 31], regs_user=[40, 41],
                 regs_intr=[50])
    recording.sample(event, raw=b"abcd", branches=[(60, 61, True, 300)], stack=bytes(16),
                     aux=bytes(24), **numbers, **addresses, **lists)
    assert records(dump(recording.write()), "SAMPLE") == [dict(
        type="SAMPLE", event="all", raw="61626364", stack_size=16, trace_size=24,
        branches=[{"from": "0x3c", "to": "0x3d", "mispredicted": True, "cycles": 300}], **numbers,
        **{name: hex(value) for name, value in addresses.items()},
        **{name: list(map(hex, values)) for name, values in lists.items()})]


def test_events_are_told_apart_by_an_id_in_the_middle():
    recording = Recording()
    layout = PER_CPU & ~Sample.IDENTIFIER | Sample.ID
    events = [recording.event(name, sample_type=layout) for name in ("a", "b")]
    recording.sample(events[1]).sample(events[0])
    assert [sample["event"] for sample in records(dump(recording.write()), "SAMPLE")] == ["b", "a"]


def test_an_aux_sample_without_a_cpu_has_that_of_its_id():
    recording = Recording()
    event = recording.event("a", sample_type=Sample.IDENTIFIER | Sample.AUX)
    recording.add(Record.ID_INDEX, recording.words([1, event.id, 0, 3, -1])).sample(event, aux=PSB)
    assert records(dump(recording.write()), "SAMPLE")[0]["cpu"] == 3


def test_unknown_records_and_features_are_skipped():
    recording = side_band()
    recording.records.insert(3, recording.encode(55, bytes(8)) + recording.encode(40000, b"odd"))
    recording.features.update({15: b"?" * 9, 200: b"?" * 40})
    for pipe in (False, True):
        check_side_band(dump(recording.write(pipe=pipe)))
        assert stats()["records"]["UNKNOWN"] == 2


@pytest.mark.parametrize("big_endian", [False, True])
def test_tracepoints_are_printed_by_their_format(big_endian):
    recording = Recording(big_endian=big_endian).tracepoint_formats({"test": WAKE_FORMAT})
    event = recording.event("test:wake", type=TRACEPOINT, config=42,
                            sample_type=PER_CPU | Sample.RAW)
    recording.sample(event, raw=recording.pack("HHiI", 42, 0, 3, 3 << 16 | 12) + b"me\0")
    recording.sample(event, raw=recording.pack("HHiI", 42, 0, 4, 0xFFFFFFF0))
    recording.sample(event, raw=recording.pack("H", 42))
    for pipe in (False, True):
        samples = records(dump(recording.write(pipe=pipe)), "SAMPLE")
        assert [sample.get("trace") for sample in samples] == [
            "who=me cpu=003", "who= cpu=004", None]


def test_a_format_that_crashes_the_library_leaves_the_raw_bytes():
    recording = Recording().tracepoint_formats(
        {"test": WAKE_FORMAT.replace("REC->cpu", "REC->cpu / 0")})
    event = recording.event("test:wake", type=TRACEPOINT, config=42,
                            sample_type=PER_CPU | Sample.RAW)
    raw = recording.pack("HHiI", 42, 0, 3, 0)
    [sample] = records(dump(recording.sample(event, raw=raw).write()), "SAMPLE")
    assert sample["raw"] == raw.hex()


def test_packets_go_on_across_the_payloads_of_a_ring():
    recording = Recording()
    recording.intel_pt(per_cpu=True)
    stream = PSB + PSBEND + TIP * 3 + TNT
    recording.auxtrace(stream[:24], cpu=0).auxtrace(TNT * 8, cpu=1).auxtrace(stream[24:], cpu=0)
    found = stats(recording.write())
    assert found["packets"] == {"PSB": 1, "PSBEND": 1, "TIP": 3, "TNT": 1}
    assert (found["trace_bytes"], found["skipped_bytes"]) == (48, 8)


def test_raw_pt_is_listed_from_each_sync_point():
    Path("trace").write_bytes(TNT * 3 + PSB + TIP + b"\x2d\x34\x12" + b"\x02\xff" + TNT + PSB)
    lines = itrace("dump", "--raw-pt", "trace").stdout.splitlines()[1:]
    assert [(line[:10].strip(), line[61:]) for line in lines] == [
        ("3", "PSB"), ("13", "TIP 0x401000"), ("1a", "TIP 0x401234"), ("1d", "BAD"), ("20", "PSB")]


def test_coresight_packets_of_a_raw_buffer():
    recording = Recording(arch="aarch64")
    recording.cs_etm()
    trace = bytes(11) + b"\x80" + b"\x01\x00" + b"\xf7\xf6"
    recording.auxtrace(trace, tid=7).aux(0, len(trace), flags=0x100, pid=7)
    assert stats(recording.write())["packets"] == {"I_ASYNC": 1, "I_TRACE_INFO": 1, "I_ATOM_F1": 2}


def test_an_unfinished_file_keeps_its_records():
    recording = side_band()
    Path("perf.data").write_bytes(recording.file_form(finished=False) + bytes(100))
    result = itrace("dump", "--stats", "--format", "json")
    assert sum(json.loads(result.stdout)["records"].values()) == len(recording.records)
    assert f"was not finished: kept {len(recording.records)} records" in result.stderr
    assert "dropped 100 B" in result.stderr


def test_a_cut_payload_keeps_its_whole_packets():
    recording = side_band()
    recording.records.pop()
    end = recording.data_offset() + len(b"".join(recording.records))
    Path("perf.data").write_bytes(recording.file_form()[:end - 10])
    [trace] = records(dump(), "AUXTRACE")
    assert (trace["trace_size"], trace["missing"]) == (22, 10)
    assert [packet["name"] for packet in trace["packets"]] == ["PSB", "PSBEND"]


def damaged(kind, body):
    recording = Recording()
    recording.event("a")
    recording.event("b")
    return recording.add(kind, body).file_form()


@pytest.mark.parametrize("content, message", [
    (b"", "perf.data is empty"),
    (b"#!/bin/sh\necho hello\n", "perf.data is not a perf.data file"),
    (b"PERFILE2" + (40).to_bytes(8, "little"), "impossible size 40"),
    (side_band().file_form()[:150], "the file ends before"),
    (damaged(Record.MMAP2, bytes(16)), "a MMAP2 record of 24 bytes is too short"),
    (damaged(Record.SAMPLE, b"\xff" * 64), "belongs to none of the recording's events"),
    (damaged(Record.COMPRESSED, b"not zstd at all!"), "bad compressed record"),
    (damaged(Record.AUXTRACE, b"\xff" * 40), "runs past the end of the data"),
    (Recording().pipe_form() + bytes(8), "impossible size 0"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_bad_input_gets_one_clear_line(content, message):
    Path("perf.data").write_bytes(content)
    result = itrace("dump", "--stats", status=1)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert not result.stdout


def test_a_huge_payload_in_a_pipe_is_refused_before_it_is_read():
    recording = Recording().add(Record.AUXTRACE, (1 << 40).to_bytes(8, "little") + bytes(32))
    assert b"over the limit of 2 GiB" in piped(recording.pipe_form(), status=1).stderr


def test_memory_does_not_grow_with_the_recording():
    if b"__asan_init" in ITRACE.read_bytes() or b"__tsan_init" in ITRACE.read_bytes():
        pytest.skip("a sanitizer cannot run under a limit on memory")
    require("zstd")
    recording = Recording()
    recording.add(1000, bytes(65520)).compress(piece_size=1 << 16)
    recording.records *= 4000
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_DATA, (32 << 20, 32 << 20))
    assert stats(recording.write(), preexec_fn=limit)["records"]["UNKNOWN"] == 4000


def test_a_pipe_is_listed_as_it_arrives():
    with subprocess.Popen([ITRACE, "dump", "-i", "-"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        process.stdin.write(side_band().pipe_form())
        process.stdin.flush()
        assert any(b"SAMPLE" in line for line in process.stdout)
        process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize("flags", [[], ["-z"], ["--threads"], ["--call-graph", "dwarf,64", "-d"]],
                         ids=str)
def test_what_stock_perf_records(flags):
    perf = require("perf")
    if run(perf, "record", "-e", "cpu-clock:u", "-c", "100000", "-N", "-o", "perf.data", *flags,
           "sh", "-c", "i=0; while [ $i -lt 9000 ]; do i=$((i+1)); done", status=None).returncode:
        pytest.skip("perf cannot record here")
    samples = run(perf, "script", "-i", "perf.data", "-G", "-F", "ip").stdout.split()
    assert samples
    assert sorted(sample["ip"][2:] for sample in records(dump(), "SAMPLE")) == sorted(samples)
