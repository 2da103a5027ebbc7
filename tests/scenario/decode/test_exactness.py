"""Recordings of real programs give the counts that libipt, stock perf and the real CPU give."""

import copy
from pathlib import Path

import pytest

import oracles
from hardware import reencode
from harness import BUILD, ITRACE, itrace, record, report, require, require_emulator, run

pytest_plugins = ["software_units"]

QUERY = """create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 20)
insert into t select i, printf('%x', i * i) from n;
select b, count(*) from t group by b order by 2, 1 limit 3;"""

PROGRAMS = {
    "gzip": lambda workload: [require("gzip"), "-c", oracles.__file__],
    "sqlite3": lambda workload: [require("sqlite3"), ":memory:", QUERY],
    "python3": lambda workload: [require("/usr/bin/python3"), "-S", "-I", "-c", "print(7 ** 77)"],
    "c++": lambda workload: [workload("tangle.cc")],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_counts_equal_those_of_libipt_and_perf(x86, name, workload):
    x86.record(*PROGRAMS[name](workload))
    profile = oracles.libipt_profile()
    result = report()
    assert result["exact"]
    oracles.check_report(result, profile)
    assert report("-j", "1")["rows"] == report("-j", "3", "--unit-size", "4096")["rows"]
    oracles.assert_same_counts(oracles.perf_counts(sizes_from=profile), oracles.counts_of(profile))


def test_the_other_decoders_of_libipt_and_perf_agree(x86, workload):
    x86.record(*PROGRAMS["gzip"](workload))
    oracles.assert_same_counts(oracles.counts_of(oracles.libipt_profile(decoder="blocks")),
                               oracles.perf_counts())
    oracles.check_report(report(), oracles.libipt_profile(decoder="blocks"))


@pytest.mark.parametrize("action", ["reencode", "long"])
def test_the_same_execution_with_the_packets_of_hardware(x86, workload, action):
    x86.record(*PROGRAMS["c++"](workload))
    reencode("perf.data", "hardware.data", action)
    oracles.check_report(report("-i", "hardware.data"), oracles.libipt_profile())


@pytest.mark.skipif("-fsanitize" in (BUILD / "flags").read_text(),
                    reason="a sanitizer cannot run under QEMU")
def test_every_processor_decodes_a_long_trace_alike():
    """The inner loops have versions for AVX-512, which QEMU lacks, for AVX2, and for neither."""
    require_emulator()
    record(require("sqlite3"), ":memory:", QUERY.replace("i < 20", "i < 600"))
    reencode("perf.data", "hardware.data")
    assert report("-i", "hardware.data")["summary"]["trace_bytes"] > 1 << 20
    for view in (["-i", "hardware.data"], ["-i", "hardware.data", "--children"],
                 ["--weight", "time"]):
        arguments = "report", "--format", "json", "-j", 1, *view
        expected = itrace(*arguments).stdout
        for cpu in "max", "qemu64":
            assert run("qemu-x86_64", "-cpu", cpu, ITRACE, *arguments).stdout == expected


@pytest.fixture
def standalone(workload):
    return workload("standalone.c", "-static", "-nostdlib", "-fno-stack-protector")


def test_counts_equal_single_stepping(x86, standalone):
    x86.record(standalone)
    oracles.check_report(report(), oracles.ptrace_profile(standalone))


def test_functions_of_a_static_program_equal_single_stepping(x86, workload):
    program = workload("standalone.c", "-static", "-DWITH_LIBC")
    x86.record(program)
    own = {"ackermann", "scramble", "is_less", "sort", "clear", "main"}
    rows = [row for row in report()["rows"] if row["symbol"] in own]
    assert {row["symbol"] for row in rows} == own
    ranges = oracles.function_ranges(program, own)
    oracles.check_rows(rows, {place: instruction
                              for place, instruction in oracles.ptrace_profile(program).items()
                              if any(place[1] in addresses for addresses in ranges)})


def split(rows):
    """Cuts the first instruction off a block, and keeps every count right."""
    row = next(row for row in rows if row["length"] > 1)
    size = oracles.disassemble(Path(row["dso"]))[int(row["address"], 16)][0]
    rows.append(dict(row, address=hex(int(row["address"], 16) + size), length=row["length"] - 1,
                     instructions=row["instructions"] - row["count"]))
    row.update(length=1, instructions=row["count"])


def test_the_check_notices_wrong_rows(standalone):
    record(standalone)
    rows, profile = report()["rows"], oracles.libipt_profile()
    for spoil in (list.pop, split,
                  lambda rows: rows.append(rows[0]),
                  lambda rows: rows[0].update(count=rows[0]["count"] + 1),
                  lambda rows: rows[0].update(length=rows[0]["length"] + 1),
                  lambda rows: rows[0].update(instructions=rows[0]["instructions"] - 1)):
        spoilt = copy.deepcopy(rows)
        spoil(spoilt)
        with pytest.raises(AssertionError):
            oracles.check_rows(spoilt, profile)
