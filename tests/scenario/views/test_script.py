"""itrace script: the lines of stock perf, the stable formats, pipes, and --last."""

import csv
import functools
import io
import itertools
import json
import re
import resource
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from hardware import PID, Execution, perf_time, start_recording
from harness import (ITRACE, TIMEOUT, WORKLOADS, corpus, itrace, line_in, record, report, require,
                     run, software_event)
from perfdata import KERNEL, PER_CPU, TRACEPOINT, Recording, Sample

MAGIC_TRACE = ("--ns --itrace=bep "
               "-F pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period")
PSB, PSBEND = b"\x02\x82" * 8, b"\x02\x23"


def script(*arguments, **options):
    return itrace("script", *arguments, **options).stdout.splitlines()


def objects(*arguments, **options):
    return [json.loads(line) for line in script("--format", "jsonl", *arguments, **options)]


@functools.cache
def perf_version():
    return tuple(map(int, re.findall(r"\d+", run(require("perf"), "--version").stdout)[:2]))


def as_in_perf_6_1(line):
    """perf 6.12 pads ids to seven columns, not five, and adds to a branch stack's entries."""
    line = re.sub(r"^(?=.{7}/) *(\d+)/(\d+) *?(?<=/.{7}) ",
                  lambda ids: f"{ids[1]:>5}/{ids[2]:<5} ", line)
    if not re.match(r" *\d+/", line):
        line = re.sub(r"^(.{16}|\S+) (?=[ \d-]{6}\d ) *(-?\d+) ",
                      lambda task: f"{task[1]} {task[2]:>5} ", line)
    return re.sub(r"(0x\w+) (\(\S*\)/0x\w+) (\(\S*\)(?:/[^/ ]*){5})/\S*", r"\1\2\3", line)


def with_offsets_in_call_chains(lines):
    """perf 6.1 prints a frame's offset in its file, and 6.12 its address."""
    if not any(line.startswith("\t") for line in lines):
        return lines
    events = run("perf", "script", "-i", "perf.data", "--no-itrace", "--show-mmap-events").stdout
    mappings = [[int(number, 16) for number in numbers]
                for numbers in re.findall(r"\[(\w+)\((\w+)\) @ (\w+)", events)]

    def in_file(frame):
        address = int(frame[1], 16)
        offsets = (address - start + offset for start, size, offset in mappings
                   if 0 <= address - start < size)
        return f"\t{next(offsets, address):16x}"

    return [re.sub(r"^\t *(\w+)", in_file, line) for line in lines]


def perf(*arguments):
    lines = run(require("perf"), "script", "-i", "perf.data", *arguments).stdout.splitlines()
    if perf_version() <= (6, 1):
        return lines
    return with_offsets_in_call_chains([as_in_perf_6_1(line) for line in lines])


def assert_same_lines(ours, theirs):
    """Shows only where two long lists part."""
    assert theirs
    for number, (one, other) in enumerate(itertools.zip_longest(ours, theirs)):
        assert one == other, f"line {number + 1}"


@pytest.fixture
def traced(workload):
    """traced("aarch64") records a small program that has no library, and so no PLT."""
    def trace(isa="x86_64", source="nested_calls.c", flags=(), **options):
        program = workload(source, "-static", "-nostdlib", "-Wl,-e,main", "-fno-stack-protector",
                           compiler=f"{isa}-linux-gnu-gcc")
        return record(program, isa=isa, flags=flags, **options)
    return trace


@pytest.mark.parametrize("flags", [
    "", "--itrace=b", "--itrace=i1i", "--itrace=cr", "--call-trace", MAGIC_TRACE,
    "--call-ret-trace", "--insn-trace", "--itrace=i7i", "--itrace=i0ns -F+flags,+addr",
    "--itrace=i5ig3", "--itrace=i9il4 -F+brstack", "--itrace=bs11Z", "--itrace=c -F-dso,+srcline",
    "--itrace=c -F hw:ip,insnlen --show-mmap-events --show-task-events",
    "--itrace=b -S descend,leaf", "--insn-trace -S leaf", "--call-ret-trace --symbols main",
    "--call-trace --graph-function descend"])
def test_pt_gives_the_lines_of_perf(traced, flags):
    traced()
    assert_same_lines(script(*flags.split()), perf(*flags.split()))


def without_the_last_run(ours, theirs):
    """perf leaves out what the last packets of a CoreSight trace say."""
    assert len(ours) - len(theirs) < 10
    return ours[:len(theirs)], theirs


@pytest.mark.parametrize("flags", ["--itrace=b", "--itrace=i1i", "--itrace=i7i",
                                   MAGIC_TRACE.replace("time,", "")])
def test_coresight_gives_the_lines_of_perf(traced, flags):
    traced("aarch64")
    assert_same_lines(*without_the_last_run(script(*flags.split()), perf(*flags.split())))


def test_coresight_calls_are_those_among_the_branches_of_perf(traced):
    traced("aarch64")
    flags = ["--itrace=cr", "-F+flags"]
    theirs = [line for line in perf(*flags) if not re.search(" (jcc|jmp) ", line)]
    assert_same_lines(*without_the_last_run(script(*flags), theirs))


@pytest.mark.parametrize("isa", ["x86_64", "aarch64"])
def test_calls_are_indented_by_depth(traced, isa):
    traced(isa)
    calls = [line.split("\t")[1].rstrip() for line in script("--call-trace") if "\t" in line]
    assert calls[:6] == ["    leaf", "    descend", "        descend", "            leaf",
                         "        leaf", "    leaf"]


@pytest.mark.parametrize("isa", ["x86_64", "aarch64"])
def test_graph_function_keeps_all_that_its_calls_ran(traced, isa):
    traced(isa)
    rows = {row["symbol"]: row for row in report("--children")["rows"]}
    lines = objects("--insn-trace", "--graph-function", "desc*")
    assert len(lines) == rows["descend"]["inclusive"]
    branches = objects("--itrace=cr", "--graph-function", "descend")
    kinds = [line["kind"] for line in branches]
    assert kinds.count("call") == kinds.count("return") == 2 * rows["descend"]["calls"]
    assert (branches[0]["symbol"], branches[-1]["to_symbol"]) == ("main", "main")


def test_graph_function_follows_each_thread_and_calls_through_the_plt(workload):
    record(workload("software/tasks.c"), "threads", 5)
    calls = objects("--itrace=c", "--graph-function", "pthread_create", "--max-stack", 1,
                    "-F+callindent")
    entries = [line for line in calls if line["to_symbol"] == "pthread_create@plt"]
    assert entries and len({line["tid"] for line in calls}) == 1


@pytest.mark.parametrize("form", ["text", "jsonl"])
def test_max_stack_limits_levels_and_call_chains(traced, form):
    def called(*flags):
        if form == "jsonl":
            return [line["to_symbol"] for line in objects("--call-trace", *flags)
                    if line.get("kind") == "call"]
        return [name for line in script("--call-trace", *flags)
                for name in line.partition("\t")[2].split()]

    traced()
    assert called("--max-stack", 1)[:5] == ["leaf", "descend", "leaf", "enter_kernel", "descend"]
    assert called("--max-stack", 1, "--graph-function", "descend") == ["descend"] * 3
    assert called("--max-stack", 2, "--graph-function", "descend") == \
        ["descend", "descend", "leaf"] * 3
    assert max(len(line["callchain"]) for line in objects("--itrace=i1ig", "--max-stack", 3)) == 3


@pytest.mark.parametrize("flag", ["--graph-function", "--symbols", "--dsos"])
def test_a_list_that_matches_nothing_is_named(traced, flag):
    traced()
    result = itrace("script", flag, "absent")
    assert not result.stdout and f"nothing matches {flag} absent" in result.stderr
    assert not itrace("script", flag, "*").stderr


def test_instructions_are_disassembled_as_annotate_does(traced):
    traced()
    listing = itrace("annotate", "--stdio", "--no-source", "-s", "leaf").stdout
    lines = script("--insn-trace=disasm", "-S", "leaf")
    texts = [line.split("\t\t")[1] for line in lines]
    assert "ret" in texts and all(text in listing for text in texts)
    assert script("--xed", "--insn-trace", "-S", "leaf") == lines
    assert [line["disasm"] for line in objects("--insn-trace=disasm", "-S", "leaf")] == texts


def test_the_header_has_the_lines_of_perf(traced):
    traced()
    header = script("--header-only")
    assert any(line.startswith("# cmdline : ") for line in header)
    assert {line for line in header if "# event" not in line} <= set(perf("--header-only"))
    assert script("--header") == header + script()
    piped = record("true", output="-", text=False).stdout
    assert header[1].encode() in script("--header-only", "-i", "-", input=piped, text=False)


def test_a_reader_of_stacks_is_told_how_to_get_them(traced):
    traced()
    shutil.copy(shutil.which("sh"), "stackcollapse-perf.pl")
    with subprocess.Popen(["./stackcollapse-perf.pl", "-c", "echo; cat >/dev/null; :"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        flag, = re.findall(r"--itrace=\w+", itrace("script", stdout=reader.stdin).stderr)
        assert not itrace("script", flag, stdout=reader.stdin).stderr
    assert not itrace("script").stderr
    chains = itrace("script", flag.replace("1000", "10")).stdout
    assert re.search(r"\n\t.* leaf\+.*\n\t.* descend\+", chains)


def by_cpu(lines):
    """Within one nanosecond, and in a pipe, only each CPU has an order."""
    return sorted(lines, key=lambda line: re.search(r"\[0*(\d+)\]|cpu (\d+)", line).expand(r"\1\2"))


@pytest.mark.parametrize("features, flags", [
    ("tsc interrupts", "--ns --itrace=bi1ip -F+flags"),
    ("tsc mtc compress_returns interrupts", "--call-ret-trace --show-switch-events"),
    ("tsc mtc cyc overflows", "--ns --itrace=be"),
    ("tsc mtc overflows", "--itrace=be-o"),
    ("tsc mtc transactions", "--itrace=bx -F+flags,+addr")])
def test_hardware_trace_of_several_cpus_gives_the_lines_of_perf(features, flags):
    execution = Execution(*features.split(), seed=1, cpus=2, threads=3, rounds=6, steps=200)
    execution.per_cpu_recording().write()
    assert_same_lines(by_cpu(script(*flags.split())), by_cpu(perf(*flags.split())))


def test_ptwrite_and_power_events():
    def fup(address):
        return b"\x7d" + address.to_bytes(6, "little")

    trace = (PSB + b"\x19" + (10**12).to_bytes(7, "little") + b"\x02\x03\x0c\x00" + PSBEND
             + b"\x02\xb2" + b"hi there" + fup(0x1000) + b"\x02\x92\xff\x01\x00\x00" + fup(0x1004)
             + b"\x02\xc2" + struct.pack("<II", 0x21, 1) + b"\x02\x22\x80\x21" + b"\x02\xe2"
             + fup(0x1008) + b"\x02\xa2\x13\x04\x00\x00\x00")
    recording = start_recording([], "tsc", "ptw", "fup_on_ptw", "pwr_evt", branch=False)
    recording.auxtrace(trace, tid=PID, reference=10**12).write()

    flags = ["--itrace=wp", "-F", "event,synth"]
    assert_same_lines(sorted(script(*flags)), sorted(perf(*flags)))
    lines = {line["type"]: line for line in objects("--itrace=wp")}
    assert lines["ptwrite"].items() >= dict(payload="0x1ff", ip="0x1004", exact_ip=True).items()
    assert lines["cbr"].items() >= dict(ratio=12, mhz=1200, percent=50).items()
    assert lines["mwait"].items() >= dict(hints=0x21, extensions=1).items()
    assert lines["pwre"].items() >= dict(hw=1, cstate=2, sub_cstate=1).items()
    assert lines["pwrx"].items() >= dict(deepest_cstate=3, last_cstate=1, wake_reason=4).items()


def test_ptwrites_of_aux_samples_from_hardware():
    flags = ["-i", corpus("pt/memgaze-auxsample-ptw-5.5-a.data"), "--itrace=w", "-F-time", "-G"]
    lines = script(*flags)
    assert sum(" ptwrite: " in line for line in lines) == 85859
    assert_same_lines(lines, perf(*flags))


def sampled():
    recording = Recording()
    chained = recording.event("cpu-clock", sample_type=PER_CPU | Sample.PERIOD | Sample.CALLCHAIN,
                              flags=("sample_id_all", "mmap2", "comm", "task"))
    lbr = recording.event("cycles", type=0, sample_type=PER_CPU | Sample.BRANCH_STACK)
    recording.comm(7, "seven", time=1).mmap2(7, 0x4000, 0x1000, "/no/such", 0x2000, time=2)
    recording.fork(8, 7, time=3).comm(8, "eight", is_exec=True, time=3500)
    recording.sample(chained, ip=0x4010, pid=7, time=3000, period=9, cpu=1,
                     callchain=[-512, 0x4010, 0x4444, 0x9])
    recording.sample(lbr, ip=0x4020, pid=8, time=2000, branches=[(0x4001, 0x4002, True, 3)])
    recording.sample(lbr, ip=-4096, mode=KERNEL, pid=8, time=4000)
    recording.lost(3, pid=7, time=4100).switch(7, out=True, preempt=True, time=4200)
    recording.ksymbol(2**64 - 8192, 64, "bpf_prog_1", pid=7, time=4300)
    return recording.exit(8, 7, time=5000).finish_round()


@pytest.mark.parametrize("flags", [
    "", "-G", "--ns -F hw:+brstack", "-F pid,tid,ip", "--tid 8", "-C 1", "--time 0.0000025,",
    "--max-stack 2", "--dsos such",
    "--show-task-events --show-mmap-events --show-lost-events --show-switch-events"])
def test_samples_give_the_lines_of_perf(flags):
    sampled().write()
    assert_same_lines(script(*flags.split()), perf(*flags.split()))


@pytest.mark.parametrize("name", ["quipper-callgraph-3.8", "quipper-i686-3.4",
                                  "quipper-group_desc-4.14"])
def test_sampled_corpus_gives_the_lines_of_perf(name):
    flags = ["-i", corpus(f"perfdata/{name}.data"), "-G", "-F-sym,-symoff,-dso"]
    theirs = perf(*flags)
    if perf_version() > (6, 1):  # it has lost the name of one thread, for one sample
        theirs = [line.replace(" :10446 10446 ", " powerd 10446 ") for line in theirs]
    assert_same_lines(script(*flags), theirs)


def with_tracepoints():
    """Per-CPU trace, with a tracepoint in the middle of each slice."""
    execution = Execution("tsc", "mtc", seed=2, cpus=2, threads=2, rounds=4, steps=200)
    recording = execution.per_cpu_recording()
    recording.tracepoint_formats({"test": (
        "name: mark\nID: 5\nformat:\n\tfield:int common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
        '\tfield:int n;\toffset:4;\tsize:4;\tsigned:1;\n\nprint fmt: "n=%d", REC->n\n')})
    mark = recording.event("test:mark", type=TRACEPOINT, config=5, sample_type=PER_CPU | Sample.RAW)
    for number, part in enumerate(execution.slices):
        recording.sample(mark, pid=PID, tid=part.tid, cpu=part.cpu,
                         time=perf_time((part.begin + part.end) // 2),
                         raw=struct.pack("<Ii", 5, number))
    return execution, recording


def test_tracepoints_are_merged_in_time_order():
    execution, recording = with_tracepoints()
    recording.write()
    lines = objects("--itrace=i1i")
    assert [line["time"] for line in lines] == sorted(line["time"] for line in lines)
    assert {line["trace"] for line in lines if line["type"] == "sample"} == {
        f"n={number}" for number in range(len(execution.slices))}
    assert_same_lines(*([line for line in output("--itrace=b") if "test:mark" in line]
                        for output in (script, perf)))


def test_a_pipe_gives_the_lines_of_its_file():
    _, recording = with_tracepoints()
    recording.write()
    flags = ["--itrace=b", "--show-switch-events", "--ns"]
    from_pipe = itrace("script", "-i", "-", *flags, input=recording.pipe_form(), text=False)
    assert_same_lines(by_cpu(from_pipe.stdout.decode().splitlines()), by_cpu(script(*flags)))


def test_periods_of_time_sample_some_of_the_instructions():
    Execution("tsc", "mtc", seed=3, steps=3000).per_cpu_recording().write()
    every = objects("--itrace=i1i")
    often, seldom = objects("--itrace=i200ns"), objects("--itrace=i1us")
    assert len(every) > len(often) > len(seldom) > 1
    ends = itertools.accumulate(line["period"] for line in seldom)
    assert [line["ip"] for line in seldom] == [every[end - 1]["ip"] for end in ends]


def test_jsonl_and_csv_say_the_same(traced):
    traced()
    flags = ["--itrace=bi1i", "-F+srcline,+callindent"]
    lines = objects(*flags)
    rows = list(csv.DictReader(io.StringIO(itrace("script", "--format", "csv", *flags).stdout)))
    assert len(rows) == len(lines)
    for row, line in zip(rows, lines):
        del row["detail"]
        assert row == {key: "" if line.get(key) is None else str(line[key]) for key in row}
    assert sum(line["type"] == "instruction" for line in lines) == (
        report()["summary"]["instructions"])
    call = next(line for line in lines if line["type"] == "branch" and line["kind"] == "call")
    assert call.items() >= dict(schema=1, symbol="main", to_symbol="leaf", to_offset=0, depth=1,
                                file=str(WORKLOADS / "nested_calls.c")).items()


def test_names_cannot_break_a_line():
    recording = Recording()
    event = recording.event("cpu-clock")
    recording.comm(7, 'a,"b\n\x1b', time=1).sample(event, pid=7, time=2).write()
    [text] = script()
    assert r'a,"b\x0a\x1b' in text
    assert len(objects()) == 1
    header, row = csv.reader(script("--format", "csv"))
    assert len(row) == len(header)


def test_gaps_are_on_stdout_only_when_asked_for():
    execution = Execution("tsc", "overflows", seed=1, steps=2000)
    execution.per_cpu_recording().write()
    gaps = execution.truth().gaps["overflow"]
    quiet = itrace("script", "--itrace=b", "--strict", status=3)
    assert "error" not in quiet.stdout and f"({gaps} overflow)" in quiet.stderr
    assert sum("code 7: Overflow packet" in line for line in script("--itrace=be")) == gaps
    assert [line["kind"] for line in objects() if line["type"] == "gap"] == ["overflow"] * gaps


@pytest.mark.parametrize("flag, message", [
    ("--itrace=bq", "letter 'q' is not supported"), ("--itrace=G", "letter 'G'"),
    ("--itrace=g2000", "2000"), ("-F+iregs", "field 'iregs' is not supported"),
    ("-Fip,+sym", "every field"), ("-Fother:ip", "'other' is not a class"),
    ("--format=json", "text, jsonl, csv"), ("--last=0", "--last"),
    ("--insn-trace=asm", "raw, disasm"), ("--max-stack=0", "--max-stack")])
def test_what_is_not_supported_is_refused_by_name(flag, message):
    assert message in itrace("script", flag, status=2).stderr


def test_a_live_pipe_is_printed_as_it_arrives_and_ends_with_its_reader():
    """The command waits for its input, so lines can only come from a stream."""
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with subprocess.Popen([ITRACE, "record", "-e", software_event(), "-o", "-", "--", "cat"],
                          stdin=subprocess.PIPE, **pipes) as recorder, \
            subprocess.Popen([ITRACE, "script", "-i", "-", "--itrace=b"], stdin=recorder.stdout,
                             **pipes) as printer:
        recorder.stdout.close()
        assert b"branches" in printer.stdout.readline()
        printer.stdout.close()
        assert printer.wait(TIMEOUT) in (0, -signal.SIGPIPE)
        assert printer.stderr.read() == b""


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_failed_write_is_reported(jobs):
    sampled().write()
    with open("/dev/full", "w") as full:
        assert "No space left" in itrace("script", "-j", jobs, stdout=full, status=1).stderr


def test_a_long_output_is_the_same_from_the_writing_thread():
    Execution("tsc", seed=2, steps=20000).per_cpu_recording().write()
    alone, relayed = (itrace("script", "--itrace=bi1i", "-j", jobs).stdout for jobs in (1, 2))
    assert len(alone) > 6 * 2**20
    assert_same_lines(relayed.splitlines(), alone.splitlines())

    limit = 2**20 + 7
    with open("cut", "w") as file:
        result = itrace("script", "--itrace=bi1i", "-j", 2, stdout=file, status=1,
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2))
    assert result.stderr == "itrace: cannot write standard output: File too large\n"
    assert Path("cut").read_text() == alone[:limit]


@pytest.mark.parametrize("isa", ["x86_64", "aarch64"])
def test_last_branches_lead_to_the_wild_call(traced, isa):
    traced(isa, "wild_call.c", ["-S", "--snapshot-on", "crash"], status=128 + signal.SIGSEGV)
    site, caller = (line_in(WORKLOADS / "wild_call.c", text)
                    for text in ("the wild call", "leads to it"))
    text = "\n".join(script("--last", "3"))
    assert re.search(rf"call +dispatch\+0x\w+ at wild_call.c:{site} => 0xdead0000", text), text
    assert re.search(rf"#0 +0xdead0000.*\n +#1 +dispatch.*:{site}\n +#2 +serve.*:{caller}\n"
                     r" +#3 +main", text), text

    lines = objects("--last", "3")
    assert sum(line["type"] == "branch" for line in lines) == 3
    assert [(line["depth"], line["symbol"]) for line in lines if line["type"] == "frame"] == [
        (0, None), (1, "dispatch"), (2, "serve"), (3, "main")]


@pytest.mark.parametrize("isa", ["x86_64", "aarch64"])
def test_the_last_stack_has_no_call_that_longjmp_left(workload, isa):
    program = workload("crash_after_longjmp.c", "-static", compiler=f"{isa}-linux-gnu-gcc")
    record(program, isa=isa, flags=["-S", "--snapshot-on", "crash"], status=128 + signal.SIGSEGV)
    for branches in "b", "cr":
        lines = objects("--last", "1", f"--itrace={branches}")
        stack = [line["symbol"] for line in lines if line["type"] == "frame"]
        assert stack[:5] == [None, "recover", "recover", "recover", "main"], branches


def test_stacks_for_people_have_the_tail_calls_that_the_other_views_have(workload):
    record(workload("tail_call.c", "-O2", "-static"), status=128 + signal.SIGSEGV)
    stack = [line["symbol"] for line in objects("--last", "1") if line["type"] == "frame"]
    assert stack[:3] == ["leaf", "middle", "main"]
    assert ";".join(reversed(stack)) + " " in itrace("export", "--to", "folded").stdout
    assert [entry["symbol"] for entry in objects("--itrace=i1ig16")[-1]["callchain"]] == stack
    assert "middle" not in "".join(script("--itrace=i1ig16")).rpartition("leaf")[2]


def test_last_branches_are_kept_for_each_thread():
    Execution("tsc", "mtc", seed=4, cpus=2, threads=3, rounds=4, steps=100).per_cpu_recording(
        ).write()

    def branches(tid, *flags):
        return [(line["ip"], line["to_ip"]) for line in objects(*flags)
                if line["type"] == "branch" and line["tid"] == tid]

    for tid in range(PID, PID + 3):
        assert branches(tid, "--last", "7") == branches(tid, "--itrace=b")[-7:]
