"""--weight time and cycles: known costs, sums that add up, and one result however it is counted."""

import json
import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest

import arm_execution
import coresight
from exports import export, read_folded, read_pprof
from hardware import PID, Execution
from harness import ROOT, corpus, itrace, record, report
from opencsd import require_opencsd
from oracles import perf_script
from timed_run import EtmRun, PtRun

KEYS = ("time_ns", "system_call_ns", "off_cpu_ns", "cycles")
TIME, CYCLES = ("--weight", "time"), ("--weight", "cycles")
FINELY = ("-j", 3, "--unit-size", 200)


def seeds(count):
    return pytest.mark.parametrize("seed", range(int(os.environ.get("ITRACE_SEEDS", count))))


def sums(rows, key, name=lambda row: row["symbol"]):
    result = Counter()
    for row in rows:
        result[name(row)] += row[key] or 0
    return +result


def address_of(row):
    return int(row["address"], 16)


def merge_shards(*arguments, count=3):
    for shard in range(1, count + 1):
        export("profile", *arguments, "--shard", f"{shard}/{count}", "-o", f"{shard}.part")
    itrace("merge", "-o", "merged", *(f"{shard}.part" for shard in range(count, 0, -1)))
    return "-i", "merged"


def check_functions(known, *arguments):
    rows = report("--children", *TIME, *arguments)["rows"]
    for key in KEYS:
        assert sums(rows, key) == known.own(key), key
        assert sums(rows, "inclusive_" + key) == known.inclusive(key), key


@pytest.mark.parametrize("cpus", [0, 3])
def test_each_function_has_its_known_time_and_cycles_on_pt(cpus):
    known = PtRun(cpus)
    check_functions(known)
    check_functions(known, *FINELY)
    check_functions(known, "--inline")
    check_functions(known, *merge_shards())
    export("profile", "-o", "whole")
    check_functions(known, "-i", "whole")


@pytest.mark.parametrize("decoder", ["own", "OpenCSD"])
def test_each_function_has_its_known_time_and_cycles_on_coresight(decoder):
    if decoder == "OpenCSD":
        require_opencsd()
    known = EtmRun(config=coresight.Q_ELEMENTS * (decoder == "OpenCSD"))
    whole = "-i", known.path
    for arguments in whole, whole + FINELY, merge_shards(*whole):
        rows = report(*CYCLES, *arguments)["rows"]
        for key in KEYS:
            assert sums(rows, key, lambda row: known.function_at(address_of(row))) == \
                known.own(key), key


def test_every_view_has_the_known_costs():
    known = PtRun()
    for weight, key in (TIME, "time_ns"), (CYCLES, "cycles"):
        for view in "block", "function", "caller", "line", "tree":
            assert sums(report("--by", view, *weight)["rows"], key) == known.own(key), view
        for view in "dso", "thread":
            result = report("--by", view, *weight)
            assert [row[key] for row in result["rows"]] == [known.own(key).total()]
            assert result["summary"][key] == known.own(key).total()

    rows = report("--by", "function", *CYCLES)["rows"]
    assert [row["symbol"] for row in rows] == list(dict(known.own("cycles").most_common()))
    for row in rows:
        assert row["ipc"] == pytest.approx(known.own("instructions")[row["symbol"]] / row["cycles"],
                                           abs=1e-3)
    callers = report("--by", "caller", *TIME, "-S", "spin")["rows"]
    assert {row["caller"]: row["time_ns"] for row in callers} == {
        stack[-2]: costs["time_ns"] for stack, costs in known.truth.items() if stack[-1] == "spin"}


def write_random_trace(seed):
    execution = Execution("tsc", "cyc", "mtc", "compress_returns", "interrupts", seed=seed,
                          steps=1000)
    execution.recording().auxtrace(execution.traces[0], tid=PID,
                                   reference=execution.slices[-1].end).write()


def perf_ipc_totals(samples):
    """Instructions and cycles."""
    text = "\n".join(perf_script(f"--itrace={samples}e", "-F", "+ipc"))
    counts = re.findall(r"IPC: \S+ \((\d+)/(\d+)\)", text)
    return tuple(sum(map(int, column)) for column in zip(*counts))


@pytest.mark.parametrize("trace", ["known", "random"])
def test_cycles_and_instructions_agree_with_perf(trace):
    """Both traces end at a taken branch with a cycle count, so perf leaves nothing out."""
    if trace == "known":
        PtRun(rounds=100)
    else:
        write_random_trace(seed=2)
    summary = report(*CYCLES)["summary"]
    assert (summary["instructions"], summary["cycles"]) == perf_ipc_totals("b")


def test_perfs_branch_samples_lack_the_cycles_after_the_last_of_them():
    """This trace ends with counts of 71 and 28 cycles, both at branches that are not taken."""
    write_random_trace(seed=3)
    cycles = report(*CYCLES)["summary"]["cycles"]
    assert (perf_ipc_totals("i1i")[1], perf_ipc_totals("b")[1]) == (cycles, cycles - 71 - 28)


def test_a_wait_is_on_the_instruction_that_waited():
    known = PtRun()
    for function, key, label in ("nap", "system_call_ns", "awake"), ("spin", "off_cpu_ns", "late"):
        result = json.loads(itrace("annotate", function, "--format", "json", *TIME).stdout)
        (row,) = [row for row in result["rows"] if row[key]]
        assert row[key] == known.own(key)[function]
        assert int(row["address"], 16) + row["size"] * (function == "nap") == known.labels[label]
        assert result["functions"][0]["time_ns"] == known.own("time_ns")[function]
    assert re.search(r"\d s +300 .*syscall +[\d.]+ s in system calls",
                     itrace("annotate", *TIME).stdout)
    assert "instructions per cycle" in itrace("annotate", *CYCLES).stdout


def test_exports_have_the_known_costs():
    known = PtRun()
    expected = Counter()
    for stack, costs in known.truth.items():
        expected[stack] = costs["cycles"] // 2
        expected[stack + ("[system call]",)] = costs["system_call_ns"]
        expected[stack + ("[off CPU]",)] = costs["off_cpu_ns"]
    assert read_folded(export("folded", *TIME).stdout) == +expected
    for weight, key in (TIME, "time_ns"), (CYCLES, "cycles"):
        export("pprof", *weight, "-o", "out.pb.gz")
        assert read_pprof("out.pb.gz") == {stack: own[key] for stack, own in known.truth.items()}

    text = export("callgrind", *TIME).stdout
    totals = (known.own(key).total() for key in (*KEYS[:3], "instructions"))
    assert "events: Ns SyscallNs OffCpuNs Ir\n" in text
    assert text.endswith(f"totals: {' '.join(map(str, totals))}\n")
    calls = map(int, re.findall(r"calls=.*\n\S+ \d+ (\d+)", text))
    assert sum(calls) == known.inclusive("time_ns").total() - known.own("time_ns").total()


def test_the_calls_of_a_timeline_last_their_known_time():
    known, starts, lengths = PtRun(), [], Counter()
    for event in json.loads(export("perfetto").stdout)["traceEvents"]:
        if event["ph"] == "B":
            starts.append(event)
        elif event["ph"] == "E":
            start = starts.pop()
            lengths[start["name"]] += round(1000 * (event["ts"] - start["ts"]))
    assert lengths == known.inclusive("time_ns")


def test_diff_and_merge_take_the_weight():
    before = PtRun(rounds=50)
    Path("perf.data").rename("perf.data.old")
    after = PtRun(rounds=60, seed=1)
    for view in "function", "block":
        rows = json.loads(itrace("diff", "--by", view, "--format", "json", *CYCLES).stdout)["rows"]
        assert (sums(rows, "before"), sums(rows, "after")) == (before.own("cycles"),
                                                               after.own("cycles"))
    assert "time grew by" in itrace("diff", "--fail-above", 1, *TIME, status=1).stderr

    export("profile", "-i", "perf.data.old", "-o", "old")
    export("profile", "-o", "new")
    itrace("merge", "-o", "both", "old", "new")
    rows = report("-i", "both", "--children", *TIME)["rows"]
    assert sums(rows, "inclusive_time_ns") == (before.inclusive("time_ns")
                                               + after.inclusive("time_ns"))


def check_sums(*arguments, weight=TIME):
    """Returns the tree and the blocks."""
    tree = report("-g", *weight, *arguments, "-j", 1)
    blocks = report(*weight, *arguments, "-j", 1)
    assert report("-g", *weight, *arguments, *FINELY) == tree
    assert report(*weight, *arguments, *FINELY) == blocks
    others = [report(*view, *weight, *arguments)
              for view in (["--by", "caller"], ["-g", "--inline"])]
    for key in *KEYS, "instructions":
        for result in blocks, tree, *others:
            assert sums(result["rows"], key).total() == (blocks["summary"][key] or 0), key
    return tree, blocks


def check_shards(tree, blocks, *arguments):
    merged = merge_shards(*arguments)
    assert report(*TIME, *merged)["rows"] == blocks["rows"]
    assert report("-g", *TIME, *merged)["rows"] == tree["rows"]


@seeds(6)
def test_any_pt_trace_adds_up_however_it_is_counted(seed):
    dice = random.Random(seed)
    features = [feature for feature in (
        "compress_returns", "deferred_tips", "long_tnt", "padding", "far", "interrupts",
        "transactions", "ptwrite", "power", "kernel", "overflows") if dice.random() < 0.6]
    clocks = [["tsc", "mtc", "cyc"], ["tsc", "mtc"], ["tsc", "cyc"]][seed % 3]
    whole_system = ["always_on", "kernel"] * (seed % 4 == 3)
    execution = Execution(*features, *clocks, *whole_system, seed=seed, cpus=2, threads=3,
                          rounds=10, steps=400)
    execution.per_cpu_recording().write()
    tree, blocks = check_sums()
    check_shards(tree, blocks)
    assert sums(blocks["rows"], "revisit_ns", address_of) == sums(report()["rows"], "revisit_ns",
                                                                  address_of)

    threads = {row["tid"]: row for row in report("--by", "thread", *TIME)["rows"]}
    assert report("--tid", PID + 1, *TIME)["summary"]["time_ns"] == threads[PID + 1]["time_ns"]
    if seed % 3 == 0:
        check_sums("--time", "10%-40%,60%-90%")


@seeds(3)
def test_any_coresight_trace_adds_up_however_it_is_counted(seed):
    features = ["exceptions", "syncs", "timing"] + ["return_stack"] * (seed % 2)
    snapshot = arm_execution.Execution(*features, seed=seed, steps=3000).snapshot()
    with open(snapshot / "trace.ini", "a") as file:
        print("[timestamp]\nfrequency=25000000", file=file)
    check_shards(*check_sums("-i", snapshot), "-i", snapshot)


def test_a_recorded_thread_has_all_the_time_from_its_first_stamp_to_its_last(workload):
    record(workload("decisions.c", "-O0"), flags=["-Se"])
    result = report("--by", "thread", *TIME)
    (thread,) = result["snapshots"][0]["threads"]
    assert result["summary"]["time_ns"] == thread["last_ns"] - thread["first_ns"]
    assert result["summary"]["system_call_ns"] and result["summary"]["cycles"] is None
    check_sums()
    assert re.search(r"Clock +a timestamp every .*\n +(the native unit|QEMU)",
                     itrace("report", *TIME).stdout)
    assert "cover 99% of the instructions\n" in itrace("report", *TIME).stdout
    assert "only trace hardware counts cycles" in itrace("report", *CYCLES, status=1).stderr


def test_a_capture_from_hardware_adds_up():
    check_sums("-i", corpus("coresight/src_addr"), weight=CYCLES)


def test_timestamps_without_a_clock_say_what_they_need():
    snapshot = arm_execution.Execution("timing", seed=0, steps=200).snapshot()
    assert "frequency under [timestamp]" in itrace("report", "-i", snapshot, *TIME, status=1).stderr


def test_what_has_no_time_says_so():
    execution = Execution("cyc", seed=1, steps=200)
    execution.recording().auxtrace(execution.traces[0], tid=PID).write()
    assert "needs timestamps" in itrace("report", *TIME, status=1).stderr
    result = report(*CYCLES)
    assert result["summary"]["cycles"] and result["rows"][0]["time_ns"] is None
    assert "not go with --by loop" in itrace("report", "--by", "loop", *CYCLES, status=2).stderr
    assert "folded, pprof or callgrind" in export("lcov", *CYCLES, status=2).stderr

    released = ROOT / "tests/scenario/fixtures/known-v1-shard1.profile"
    export("profile", "-o", "timed")
    itrace("merge", "-o", "mixed", "timed", released)
    for profile in released, "mixed":
        assert "stored without time" in itrace("report", "-i", profile, *CYCLES, status=1).stderr
