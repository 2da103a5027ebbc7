"""A software unit follows a program wherever it goes, and counts exactly."""

import re
import signal
import struct
from pathlib import Path

import pytest

from software_units import Unit, check_calls, check_perf_agrees, entries, exact_report
from harness import itrace, report
from oracles import Instruction, check_rows, libipt_profile, perf_counts, perf_script

pytest_plugins = ["software_units"]

A64_SIZE = 4
# The native unit's log and one register. A kill takes the log only while that is being encoded.
MOST_LOST_OUTCOMES = 33 * 62
ROUNDS = 50
WILD_ADDRESS = "12345678"


def thread_ids():
    return set(itrace("script", "--itrace=cr", "-F", "tid").stdout.split())


def instructions_in(result, symbol):
    return sum(row["instructions"] for row in result["rows"] if row["symbol"] == symbol)


@pytest.mark.parametrize("scene", ["timer", "timer chained", "late-handler", "stacked",
                                   "fault-and-resume", "fault-and-jump", "fault-and-jump wild"])
def test_signals(unit, scene):
    output = unit.record(unit.build("signals.c", "-static"), *scene.split()).stdout
    check_perf_agrees(check_calls(output))


def test_traps_of_x86(x86):
    result = check_calls(x86.record(x86.build("signals.c", "-static"), "traps").stdout)
    check_rows(result["rows"], libipt_profile())


def test_a_resumed_block_is_counted_once(unit):
    unit.record(unit.build("signals.c", "-static"), "fault-and-resume")
    rows = [row for row in exact_report()["rows"] if row["symbol"] == "store"]
    assert sum(row["length"] for row in rows) >= 5
    assert all(row["instructions"] == ROUNDS * row["length"] for row in rows)


@pytest.mark.parametrize("terms", ["", "precise"])
def test_a_block_is_counted_up_to_its_fault(unit, terms):
    program = unit.build("signals.c", "-static")
    # One store, which on AArch64 takes a move; the move for the next is before it or after.
    expected = {"x86_64": [1], "aarch64": [2, 3]}[unit.isa]

    result = unit.record(program, "fault", terms=terms, status=128 + signal.SIGSEGV)
    assert "qemu" not in result.stderr
    once = instructions_in(exact_report(), "store")
    assert once in expected
    unit.record(program, "fault-and-jump", terms=terms)
    assert instructions_in(exact_report(), "store") == ROUNDS * once


def test_a_wild_jump_ends_the_trace_with_its_target(unit):
    unit.record(unit.build("signals.c", "-static"), "fault", "wild", status=128 + signal.SIGSEGV)
    result = exact_report()
    assert entries(result)["work"] == 1
    check_perf_agrees(result)
    packets = re.findall(r"(?m)^ .* [0-9a-f]+: .*", itrace("dump").stdout)
    assert any(WILD_ADDRESS in packet for packet in packets[-20:])


@pytest.mark.parametrize("terms", ["", "precise"])
def test_the_trace_reaches_up_to_sigkill(unit, terms):
    unit.record(unit.build("signals.c", "-static"), "killed", "rounds", terms=terms,
                status=128 + signal.SIGKILL)
    rounds, = struct.unpack_from("q", Path("rounds").read_bytes())
    if unit.name == "emulated":
        assert entries(exact_report())["work"] - rounds in (0, 1)
        return
    result = report()
    assert result["summary"]["gaps"] == dict(overflow=0, lost=1, no_code=0, bad_packet=0)
    assert -MOST_LOST_OUTCOMES <= entries(result)["work"] - rounds <= 1


def test_threads(unit):
    output = unit.record(unit.build("tasks.c", "-static"), "threads", 40).stdout
    check_perf_agrees(check_calls(output))
    assert len(thread_ids()) == 41
    assert itrace("dump").stdout.count("helper") >= 40


def test_forks(unit):
    output = unit.record(unit.build("tasks.c", "-static"), "forks", 10).stdout
    check_perf_agrees(check_calls(output))
    assert len(thread_ids()) == 11


@pytest.mark.parametrize("program, scene", [
    (["tasks.c"], "work 50"),
    (["tasks.c", "-static"], "threads 3"),
    (["signals.c", "-static"], "stacked"),
])
def test_perf_counts_each_address_of_aarch64_the_same(workload, program, scene):
    unit = Unit("emulated", "aarch64", workload)
    unit.record(unit.build(*program), *scene.split())
    result, counts = exact_report(), perf_counts()
    assert result["summary"]["instructions"] == sum(counts.values())
    # The two have different names for the code by which QEMU returns from a signal handler.
    check_rows([row for row in result["rows"] if Path(row["dso"]).is_file()],
               {place: Instruction(A64_SIZE, is_branch=False, is_target=None, count=count)
                for place, count in counts.items() if place[0]})


def test_no_inherit(x86):
    x86.record(x86.build("tasks.c", "-static"), "forks", 3, flags=["--no-inherit"])
    assert len(thread_ids()) == 1


@pytest.mark.parametrize("scene", ["execs", "execs from-thread"])
def test_execs(unit, scene):
    output = unit.record(unit.build("tasks.c", "-static"), *scene.split()).stdout
    assert output.split() == "work 7 work 7 work 3 work 7".split()
    check_calls(output)


def test_libraries(unit):
    libraries = [unit.build("library.c", "-shared", "-fPIC", f"-DROUNDS={rounds}")
                 for rounds in (3, 5)]
    result = check_calls(unit.record(unit.build("tasks.c"), "libraries", 10, *libraries).stdout)
    assert [row["count"] for library in libraries for row in result["rows"]
            if (row["dso"], row["symbol"], row["offset"]) == (str(library), "step", 0)] == [30, 50]


def test_perf_knows_each_file_before_the_first_branch_into_it(x86):
    x86.record(x86.build("requests.c"))
    branches = perf_script("--itrace=be", "-F", "flags,ip,addr,dso")
    assert not [line for line in branches if "unknown" in line and " tr " not in f" {line}"]


def test_a_daemon_that_closes_all_and_changes_user(x86):
    check_calls(x86.record(x86.build("tasks.c", "-static"), "drop-all", 3).stdout)


@pytest.mark.parametrize("terms", ["", "noretcomp", "cyc", "precise,cyc=1"])
def test_the_smallest_ring_loses_nothing(unit, terms):
    output = unit.record(unit.build("tasks.c", "-static"), "work", 30000, flags=["-m,4K"],
                         terms=terms).stdout
    check_perf_agrees(check_calls(output))


def timestamps():
    """(position in its piece of trace, value) for each TSC packet."""
    found = re.findall(r"^ *(\w+):.* TSC 0x(\w+)", itrace("dump").stdout, re.M)
    return [(int(position, 16), int(value, 16)) for position, value in found]


def test_timestamps_are_frequent_and_increase(x86):
    x86.record(x86.build("tasks.c", "-static"), "work", 100000, flags=["-Se"])
    stamps = timestamps()
    assert len(stamps) > 100
    most = {"emulated": 256, "native": 1024}[x86.name]
    for (position, time), (next_position, next_time) in zip(stamps, stamps[1:]):
        assert 0 < next_position - position <= most and next_time > time


def test_cyc_stamps_every_call_and_return(x86):
    x86.record(x86.build("tasks.c", "-static"), "work", 5000, terms="cyc")
    assert len(timestamps()) >= 2 * 5000


VERSIONS = [(length, 100 * length) for length in range(2, 7)]


@pytest.mark.parametrize("scene, expected", [
    ("versions", VERSIONS),
    ("versions remapped", VERSIONS),
    ("two-threads", VERSIONS),
    ("own-page", [(5, 50)]),
])
def test_generated_code(unit, scene, expected):
    program = unit.build("rewrite.c", "-static")
    unit.record(program, *scene.split())
    result = exact_report()
    rows = [row for row in result["rows"] if row["dso"] != str(program)]
    assert sorted((row["length"], row["count"]) for row in rows) == expected
    assert all(row["instructions"] == row["length"] * row["count"] for row in rows)
    if unit.isa == "x86_64":  # perf decodes all ETM trace with the last mappings
        check_perf_agrees(result)


def test_code_keeps_its_count_when_more_is_written_beside_it(unit):
    program = unit.build("rewrite.c", "-static")
    unit.record(program, "appended")
    result = exact_report()
    rows = [row for row in result["rows"] if row["dso"] != str(program)]
    assert {(2, 200), (3, 300)} <= {(row["length"], row["count"]) for row in rows}
    assert sum(row["instructions"] for row in rows) == 2 * 200 + 3 * 300 + 4 * 400
    check_perf_agrees(result)


def test_patched_code(unit):
    unit.record(unit.build("rewrite.c", "-static"), "patch")
    rows = [row for row in exact_report()["rows"] if row["symbol"] == "patched"]
    assert sorted(row["count"] for row in rows if row["offset"] == 0) == [10, 300]


@pytest.mark.parametrize("number", [signal.SIGTRAP, signal.SIGBUS])
def test_the_signal_of_a_fault_may_also_come_from_a_timer(unit, number):
    instructions = int(unit.record(unit.build("pelted.c"), int(number)).stdout)
    rows = exact_report("--by", "function", "-S", "tight")["rows"]
    assert [row["instructions"] for row in rows] == [instructions]
