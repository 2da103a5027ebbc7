"""Call stacks across stack switches, pauses and odd returns, however the trace is cut or stored."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

import hardware
from exports import export, read_folded
from harness import WORKLOADS, itrace, record, report, require, run

pytest_plugins = ["software_units"]

ROUNDS = 100  # of switches.c
OWN = set("main enter first second step transfer work serve left right phase before after "
          "call_through push_return spawn fault divert rescue".split())


def folded(*arguments):
    return read_folded(export("folded", *arguments).stdout)


def stacks_of(leaf):
    """The weight of each stack that ends in a function, by the workload's own frames."""
    stacks = Counter()
    for stack, weight in folded().items():
        if stack[-1] == leaf:
            stacks[" ".join(name for name in stack if name in OWN)] += weight
    return stacks


def calls(function):
    """The calls that are whole, and those that are set apart."""
    return re.search(r"^Calls +(.*)", itrace("latency", function).stdout, re.M)[1]


def inclusive(*arguments):
    return {row["symbol"]: row["inclusive"]
            for row in report("--by", "function", "--children", *arguments)["rows"]}


def stack_views(*arguments):
    return (report("--by", "caller", "--children", *arguments), folded(*arguments),
            sorted(re.findall(r"^calls=(\d+) .*\n.* (\d+)$", export("callgrind", *arguments).stdout,
                              re.M)))


def assert_cuts_do_not_matter(shard_count=2):
    whole = stack_views("-j1")
    assert sum(whole[1].values()) == whole[0]["summary"]["instructions"]
    assert stack_views("-j3", "--unit-size", "64") == whole
    parts = [f"{i}.part" for i in range(1, shard_count + 1)]
    for i, part in enumerate(parts, 1):
        export("profile", "-o", part, "--shard", f"{i}/{shard_count}")
        assert report("-i", part)["summary"]["instructions"]
    itrace("merge", "-o", "merged", *reversed(parts))
    assert stack_views("-i", "merged") == whole


@pytest.mark.parametrize("switch", [[], ["handwritten"]])
def test_each_coroutine_lies_under_its_own_entry(unit, switch):
    unit.record(unit.build("switches.c", "-static"), "ring", *switch)
    assert set(stacks_of("transfer")) == {
        "main enter transfer", "first step transfer", "second step transfer"}
    work = stacks_of("work")
    assert set(work) == {"first step work", "second step work"} and len(set(work.values())) == 1
    assert report("--children")["stacks_exact"] is True
    assert calls("enter") == f"{ROUNDS} whole" and calls("main") == "1 whole"
    assert calls("step") == f"{2 * ROUNDS - 2} whole; 2 set apart, cut by a stack switch"


def test_callers_are_unknown_where_two_stacks_may_have_come_back(unit):
    unit.record(unit.build("switches.c", "-static"), "twins")
    assert set(stacks_of("work")) == {"serve step work"}
    assert report("--children")["stacks_exact"] is False
    assert f"{ROUNDS - 2} with unknown callers" in itrace("report", "--children").stdout


def test_a_coroutine_from_another_thread_is_not_taken_for_ones_own(unit):
    unit.record(unit.build("switches.c", "-static"), "migrate")
    assert set(stacks_of("work")) == {"serve step work"}
    assert report("--children")["stacks_exact"] is False
    assert stack_views("-j3", "--unit-size", "64") == stack_views("-j1")


def test_a_selection_of_times_starts_in_mid_stack(x86):
    """Even if it takes in the whole trace: a coroutine may have been left before it."""
    x86.record(x86.build("switches.c", "-static"), "ring")
    assert "1 restarted" in itrace("report", "--children", "--time", "0%-100%").stdout
    assert "cut by a stack switch" in itrace("latency", "enter", "--time", "0%-100%").stdout


def test_the_child_of_a_fork_starts_in_mid_stack(unit):
    unit.record(unit.build("switches.c", "-static"), "fork")
    assert set(stacks_of("work")) == {"spawn work"}
    assert "1 restarted" in itrace("report", "--children").stdout


def test_a_handler_that_moves_the_thread_is_no_caller_afterwards(unit):
    unit.record(unit.build("switches.c", "-static"), "divert")
    assert set(stacks_of("work")) == {"main fault rescue work"}


def test_goroutines(x86, tmp_path_factory):
    run(require("go"), "build", "-o", "pair", WORKLOADS / "real/goroutines.go",
        env=os.environ | {"GOCACHE": str(tmp_path_factory.getbasetemp() / "go")})
    # A goroutine that a signal preempts inside burn() could be either of the two.
    x86.record("./pair", env=os.environ | {"GODEBUG": "asyncpreemptoff=1"})
    burn = Counter()
    for stack, weight in folded().items():
        assert not {"main.producer", "main.consumer"} <= set(stack)
        if stack[-1] == "main.burn":
            burn[stack[-3:-1]] += weight
    produced, consumed = (burn["main.producer", "main.produce"],
                          burn["main.consumer", "main.consume"])
    assert produced + consumed == pytest.approx(burn.total(), rel=0.1)
    assert consumed == pytest.approx(3 * produced, rel=0.1)


def test_a_return_to_a_pushed_address_is_a_jump(unit):
    unit.record(unit.build("switches.c", "-static"), "plain")
    assert set(stacks_of("push_return")) == {"main push_return"}
    assert calls("push_return") == f"{ROUNDS} whole" and calls("main") == "1 whole"


@pytest.mark.parametrize("thunk", ["thunk", "thunk-inline"])
def test_retpolines(x86, thunk):
    x86.record(x86.build("switches.c", "-static", "-fcf-protection=none",
                         f"-mfunction-return={thunk}", f"-mindirect-branch={thunk}"), "plain")
    assert set(stacks_of("work")) == {"main call_through work"}
    assert calls("work") == calls("call_through") == f"{ROUNDS} whole"
    assert report("--children")["stacks_exact"] is True


def test_deep_recursion(unit):
    program = unit.build("switches.c", "-static")
    unit.record(program, "deep")
    assert calls("walk") == "100,001 whole" and calls("main") == "1 whole"
    counts = inclusive()
    assert counts["main"] > counts["walk"] > 100000
    assert "shortened" in export("folded").stderr

    unit.record(program, "deep", env=os.environ | {"STOP_AT_THE_BOTTOM": "1"})
    stack = itrace("script", "--last", "1").stdout.partition("call stack")[2]
    assert "walk x100,001" in stack and " main+" in stack and stack.count("\n") < 20


def test_a_long_jump_into_a_recursion_is_a_guess(unit):
    unit.record(unit.build("switches.c", "-static"), "dive")
    assert report("--children")["stacks_exact"] is False
    assert "1 guessed" in itrace("report", "--children").stdout
    assert "stacks_exact" not in report() and calls("main") == "1 whole"


def test_a_pause_cuts_the_stack(unit):
    os.mkfifo("control")
    os.mkfifo("ack")
    unit.record(unit.build("switches.c", "-static"), "pause",
                flags=["--control", "fifo:control,ack"])
    assert set(stacks_of("work")) == {"main phase after work"}
    assert calls("phase") == "2 whole; 4 set apart, cut by a pause"
    assert "2 restarted" in itrace("report", "--children").stdout


def test_stacks_do_not_depend_on_threads_or_shards(unit):
    program = unit.build("switches.c", "-static")
    for scene in "ring", "twins":
        unit.record(program, scene, "handwritten", env=os.environ | {"MANY_ROUNDS": "1"})
        assert_cuts_do_not_matter()


@pytest.mark.parametrize("seed", [1, 2])
def test_the_same_with_a_kernel_and_threads_that_migrate(seed):
    execution = hardware.Execution("kernel", "interrupts", "compress_returns", "tsc", "overflows",
                                   seed=seed, functions=30, steps=2000, rounds=4, cpus=2,
                                   threads=3, sync_most=60)
    execution.per_cpu_recording().write("perf.data")
    assert_cuts_do_not_matter()


def test_merged_profiles_add_up_their_stacks(native):
    program = native.build("switches.c", "-static")
    both = Counter()
    for scene in "ring", "plain":
        native.record(program, scene)
        export("profile", "-o", scene)
        assert stack_views("-i", scene) == stack_views()
        both += folded()
    itrace("merge", "-o", "both", "ring", "plain")
    assert folded("-i", "both") == both
    assert report("-i", "both", "--by", "caller")["stacks_exact"] is True


def callgrind_inclusive(program):
    """Instructions by function, with those of all that it called."""
    run(require("valgrind"), "--tool=callgrind", "--callgrind-out-file=out", "--skip-plt=no",
        "--compress-strings=no", program)
    counts, function = Counter(), None
    for line in Path("out").read_text().splitlines():
        function = line[3:] if line.startswith("fn=") else function
        if re.match(r"[-+*\d]\S* \d", line):
            counts[function] += int(line.split()[1])
    return counts


def test_inclusive_counts_match_callgrind(workload, monkeypatch):
    # Valgrind's processor is not this one, and the C library must choose the same code on both.
    tunables = ("glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX2,-AVX,-ERMS,-FSRM,-RTM,"
                "-AVX_Fast_Unaligned_Load,-SSSE3,-SSE4_1,-SSE4_2")
    program = workload("views/containers.cc", "-O2", "-static")
    monkeypatch.setenv("GLIBC_TUNABLES", tunables)
    record(program)
    theirs = callgrind_inclusive(program)
    ours = inclusive()
    for name in "main", "count_words", "sort_numbers", "sum_shapes":
        assert ours[name] == pytest.approx(theirs[name], rel=0.001), name
    assert_cuts_do_not_matter()
