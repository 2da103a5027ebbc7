"""Records on this machine's own Intel PT or CoreSight, and compares the result with stock perf's.

ITRACE_HARDWARE_EVENT names another event, such as cs_etm/@tmc_etr0/u.
"""

import os
import platform
from collections import Counter
from pathlib import Path

import pytest

from checks import instructions
from harness import ROOT, itrace, report, require, run

PROGRAMS = ROOT / "tests" / "kernel" / "programs"
COUNT = 2000
EXPECTED = {"spell_even": instructions(range(0, COUNT, 2)),
            "spell_odd": instructions(range(1, COUNT, 2))}


@pytest.fixture(scope="module")
def event():
    events = [f"{pmu}//u" for pmu in ("intel_pt", "cs_etm")
              if Path("/sys/bus/event_source/devices", pmu).exists()]
    return (os.environ.get("ITRACE_HARDWARE_EVENT") or next(iter(events), None)
            or pytest.skip("this machine has no intel_pt or cs_etm PMU; 'itrace doctor' says why"))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "count_up"
    routines = "routines_a64.S" if platform.machine() == "aarch64" else "routines_x86.S"
    run("gcc", "-O1", "-static", "-I", ROOT, "-o", path, PROGRAMS / "count_up.c",
        PROGRAMS / routines)
    return path


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def counted_by_itrace(data):
    rows = report("-i", data, "--by", "function")["rows"]
    return {row["symbol"]: row["instructions"] for row in rows if row["symbol"] in EXPECTED}


def counted_by_perf(data):
    output = run(require("perf"), "script", "-i", data, "--itrace=i1i", "-F", "event,ip,sym").stdout
    return Counter(line.split()[-1] for line in output.splitlines()
                   if "instructions" in line and line.split()[-1] in EXPECTED)


@pytest.mark.parametrize("options", [[], ["--per-thread"], ["-z"], ["-Se"]],
                         ids=["full", "per-thread", "compressed", "snapshot"])
def test_both_decoders_count_every_instruction(event, program, data, options):
    itrace("record", "-e", event, *options, "-o", data, "--", program, COUNT)
    assert counted_by_itrace(data) == EXPECTED
    assert counted_by_perf(data) == EXPECTED


@pytest.mark.parametrize("options", [["-Se", "-m,128K"], ["--aux-sample=8K", "-F", "50"]],
                         ids=["wrapped-snapshot", "sampled"])
def test_both_decoders_agree_on_parts_of_a_long_run(event, program, data, options):
    itrace("record", "-e", event, *options, "-o", data, "--", program, 3_000_000)
    ours, theirs = (sum(counts(data).values()) for counts in (counted_by_itrace, counted_by_perf))
    assert ours > 0
    if event.startswith("cs_etm"):
        # perf drops a run whose beginning was overwritten.
        assert ours >= theirs
    else:
        # The decoders may stop a few instructions apart where a piece of trace ends.
        assert ours == pytest.approx(theirs, rel=0.01)


def test_an_address_filter(event, program, data):
    itrace("record", "-e", event, "--filter", f"filter spell_odd @ {program}", "-o", data, "--",
           program, COUNT)
    assert counted_by_itrace(data) == {"spell_odd": EXPECTED["spell_odd"]}


def test_a_recording_by_stock_perf(event, program, data):
    run(require("perf"), "record", "-e", event, "-o", data, "--", program, COUNT)
    assert counted_by_itrace(data) == EXPECTED
