"""itrace latency on calls whose lengths are known."""

import json
from collections import Counter

import pytest

from software_units import unit, x86  # noqa: F401
from harness import itrace, report


@pytest.fixture
def recorded(unit, workload):  # noqa: F811
    program = workload("calls_of_known_length.c", compiler=f"{unit.isa}-linux-gnu-gcc")
    unit.record(program, terms="cyc")


def latency(*arguments):
    return json.loads(itrace("latency", "--format", "json", *arguments).stdout)


def test_every_call_is_measured_and_a_long_loop_is_named(recorded):
    result = latency("spin@calls_of_known_length", "-n", "0")
    lengths = Counter(row["instructions"] for row in result["rows"])
    (short, short_count), (long, _) = lengths.most_common()
    assert (result["calls"], result["cut_calls"], short_count) == (100, 0, 99)
    assert len({row["tid"] for row in result["rows"]}) == 2
    assert 99 * short + long == \
        sum(row["instructions"] for row in report()["rows"] if row["symbol"] == "spin")
    spread = result["instructions"]
    assert (spread["p50"], spread["p99"], spread["max"]) == (short, short, long)
    assert sum(bucket["calls"] for bucket in result["duration_ns"]["histogram"]) == 100
    assert result["resolution_ns"] > 0

    explained, = [call for call in result["slowest"] if call["branches"]]
    branch, = explained["branches"]
    assert explained["instructions"] == long
    assert (branch["reason"], branch["count"], branch["typical_count"]) == ("repeated", 99999, 9)


def test_empty_buckets_in_a_row_are_one_line(recorded):
    text = itrace("latency", "spin").stdout
    counts = [int(line.split()[5]) for line in text.splitlines() if " .. " in line]
    buckets = latency("spin")["duration_ns"]["histogram"]
    assert counts == [bucket["calls"] for before, bucket in zip([None, *buckets], buckets)
                      if bucket["calls"] or before["calls"]]


def test_recursive_calls_count_and_cut_ones_are_set_apart(unit, recorded):  # noqa: F811
    lengths = [row["instructions"] for row in latency("descend")["rows"]]
    assert len(lengths) == 10
    assert len({outer - inner for inner, outer in zip(lengths[1:], lengths[2:])}) == 1

    result = latency("quit_if")
    assert (result["calls"], result["cut_calls"]) == (3, 1)
    text = itrace("latency", "quit_if").stdout
    assert "1 set apart" in text
    assert {"emulated": "emulated time is not native time",
            "native": "times include the native unit's own work"}[unit.name] in text


def test_a_function_that_never_ran_is_an_error(recorded):
    assert "no function named 'spin' ran in the trace from libc.so.6" in \
        itrace("latency", "spin@libc.so.6", status=1).stderr
    assert "name the function" in itrace("latency", status=2).stderr


def test_calls_too_short_to_time_are_said_to_be(unit, workload):  # noqa: F811
    unit.record(workload("branchless.c", compiler=f"{unit.isa}-linux-gnu-gcc"), terms="cyc")
    untimed = sum(row["duration_ns"] == 0 for row in latency("add")["rows"])
    assert untimed == (10 if unit.isa == "x86_64" else 0)
    assert ("10 calls too short" in itrace("latency", "add").stdout) == bool(untimed)


def test_a_stored_profile_is_refused_as_what_it_is(recorded):
    itrace("export", "--to", "profile", "-o", "counts")
    for command in ["latency", "spin"], ["script"]:
        assert "counts is a stored profile" in itrace(*command, "-i", "counts", status=1).stderr


def test_the_cold_part_of_a_function_is_no_call_of_it(x86, workload):  # noqa: F811
    x86.record(workload("cold_part.cc", "-O2", compiler="g++"))
    assert len(report("--by", "function", "--symbols", "input::check")["rows"]) == 2
    result = latency("input::check")
    assert (result["calls"], result["cut_calls"]) == (10, 0)
