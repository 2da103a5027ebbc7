"""itrace diff, on programs whose changes are known."""

import csv
import ctypes
import io
import json
import shutil
from pathlib import Path

import pytest

from harness import itrace, record, report, run
from recording import require_perf_events

STEP = 10  # instructions
ADDR_NO_RANDOMIZE = 0x40000


def fix_addresses():
    """How long libc's string functions take depends on where their strings lie."""
    assert ctypes.CDLL(None).personality(ADDR_NO_RANDOMIZE) != -1


@pytest.fixture
def trace(workload):
    """trace("a", 100) records 100 steps into the file a."""
    def record_steps(output, *arguments, flags=(), name="program"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).unlink(missing_ok=True)
        shutil.copy(workload("regression.c", *flags), name)
        record(f"./{name}", *arguments, output=output, preexec_fn=fix_addresses)
    return record_steps


def diff(*arguments, **options):
    result = json.loads(itrace("diff", "--format", "json", *arguments, **options).stdout)
    for side in ("before", "after"):
        assert sum(row[side] for row in result["rows"]) == result[side]["total"]
    assert sum(row["change"] for row in result["rows"]) == result["change"]
    return result


def rows_of(result, symbol):
    return [row for row in result["rows"] if row["symbol"] == symbol]


@pytest.mark.parametrize("view", ["function", "block"])
def test_two_runs_of_one_program_differ_by_zero(trace, view):
    trace("perf.data", 100)
    trace("perf.data", 100)
    result = diff("--by", view)
    assert result["exact"] and result["before"]["input"] == "perf.data.old"
    assert result["after"]["total"] == report()["summary"]["instructions"]
    assert {row["change"] for row in result["rows"]} == {0}
    gate = itrace("diff", "--by", view, "--fail-above", "0")
    assert "change  0; 0 of" in gate.stdout
    assert gate.stderr == "itrace: instructions changed by +0%, within the limit of 0%\n"


@pytest.mark.parametrize("name", ["program", "elsewhere/program", "renamed"])
def test_a_rebuilt_program_is_compared_by_function(trace, name):
    trace("a", 1000)
    trace("b", 1000, flags=["-DSTEP_NOPS=14"], name=name)
    result = diff("a", "b")
    assert result["rows"][0] == {
        "symbol": "step", "before": 1000 * STEP, "after": 15000, "change": 5000, "percent": 50,
        "dso_before": str(Path("program").resolve()), "dso": str(Path(name).resolve()),
        "address": None}
    assert [row["change"] for row in rows_of(result, "main")] == [0]
    assert diff("a", "b", "--dsos", "program")["change"] == 5000


def test_functions_weigh_what_report_says(trace):
    trace("a", 10)
    trace("b", 20)
    expected = {}
    for row in report("-i", "b", "--by", "function")["rows"]:
        key = row["dso"], row["symbol"]
        expected[key] = expected.get(key, 0) + row["instructions"]
    assert {(row["dso"], row["symbol"]): row["after"] for row in diff("a", "b")["rows"]
            if row["after"]} == expected


def test_blocks_are_cut_wherever_either_side_cuts_them(trace):
    trace("a", 10)
    trace("b", 10, "middle")
    blocks = {row["offset"] > 0: (row["length"], row["count_before"], row["count_after"],
                                  row["change"])
              for row in rows_of(diff("--by", "block", "a", "b"), "straight")}
    assert blocks == {False: (4, 1, 1, 0), True: (3, 1, 2, 3)}


def test_another_build_has_no_blocks(trace):
    trace("a", 10)
    trace("b", 10, flags=["-DSTEP_NOPS=14"])
    text = itrace("diff", "--by", "block", "a", "b")
    assert "program is not the same build" in text.stderr
    assert "all of it: not the same build" in text.stdout
    rows = [row for row in diff("--by", "block", "a", "b")["rows"] if "program" in row["dso"]]
    assert [(row["address"], row["change"]) for row in rows] == [(None, 50)]
    refusal = itrace("diff", "--by", "block", "--dsos", "program", "a", "b", status=1)
    assert "no blocks to compare" in refusal.stderr and not refusal.stdout


def test_the_gate(trace):
    trace("a", 200)
    trace("b", 220)

    def gate(limit, *arguments, status):
        return itrace("diff", "--fail-above", limit, *arguments, status=status).stderr

    assert gate("9.99", "-S", "step", "a", "b", status=1) == \
        "itrace: instructions grew by 10%, from 2,000 to 2,200, over the limit of 9.99%\n"
    gate("10%", "-S", "step", "a", "b", status=0)
    gate("1", "a", "b", status=0)
    gate("0", "a", "b", status=1)
    gate("0", "b", "a", status=0)
    assert "nothing that ran" in gate("10", "-S", "stpe", "a", "b", status=1)
    trace("none", 0)
    assert "grew from 0" in gate("1000", "-S", "step", "none", "a", status=1)


def test_the_gate_does_not_pass_what_is_not_exact(trace):
    trace("a", 100000)
    whole = Path("a").read_bytes()
    Path("cut").write_bytes(whole[:len(whole) * 3 // 4])
    assert "cut is not exact" in itrace("diff", "a", "cut").stderr
    assert not diff("a", "cut")["exact"]
    itrace("diff", "--strict", "a", "cut", status=3)
    for inputs in (("a", "cut"), ("cut", "a")):
        assert "cannot pass: cut is not exact" in \
            itrace("diff", "--fail-above", "1000", *inputs, status=1).stderr


def test_samples_compare_only_with_samples(trace, workload):
    trace("a", 10)
    require_perf_events()
    itrace("record", "-e", "cpu-clock", "-o", "s", "--", workload("regression.c"), 100_000_000)
    result = diff("s", "s")
    assert (result["unit"], result["exact"], result["change"]) == ("samples", False, 0)
    assert rows_of(result, "step")[0]["after"] > 0
    assert "cannot compare instructions" in itrace("diff", "a", "s", status=1).stderr
    assert "no blocks" in itrace("diff", "--by", "block", "s", "s", status=1).stderr
    assert "cannot pass" in itrace("diff", "--fail-above", "5", "s", "s", status=1).stderr


def test_the_formats_agree_and_names_stay_harmless(trace):
    name = '=<b>"\033[31m,\udcff'
    trace("a", 10)
    trace("b", 30)
    run("objcopy", "--redefine-sym", f"step={name}", "-R", ".note.gnu.build-id", "program", name)
    record(f"./{name}", 30, output="c")
    rows = diff("a", "c")["rows"]
    assert (rows[0]["after"], rows[0]["percent"]) == (30 * STEP, None)
    assert rows[0]["symbol"].startswith('=<b>"')
    table = list(csv.DictReader(io.StringIO(itrace("diff", "--format", "csv", "a", "c").stdout)))
    assert [int(row["change"]) for row in table] == [row["change"] for row in rows]
    assert table[0]["symbol"].startswith("'=")
    text = itrace("diff", "a", "c", text=False).stdout.decode()
    assert "\033" not in text and "\\x1b[31m,\\xff" in text

    lines = itrace("diff", "-n", "1", "-d", "program", "a", "b").stdout.splitlines()
    assert lines[-2].split() == ["+200", "200.00%", "100", "300", "step", "program"]
    assert lines[-1].split()[0] == f"+{diff('-d', 'program', 'a', 'b')['change'] - 200}"


def test_any_input_will_do(trace):
    trace("a", 10)
    trace("b", 20)
    itrace("archive", "-i", "a", "-o", "a.tar.zst")
    with open("b") as stream:
        assert diff("-i", "a.tar.zst", "-", stdin=stream)["rows"] == diff("a", "b")["rows"]
    assert "third input" in itrace("diff", "a", "b", "a", status=2).stderr
    assert "standard input" in itrace("diff", "-", "-", status=2).stderr
    assert "missing" in itrace("diff", "a", "missing", status=1).stderr
