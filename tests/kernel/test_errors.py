"""Errors that name the cure, and `itrace doctor`."""

import re

import pytest

import checks
from checks import ETR, PT, UNITS
from machine import SPELLER
from perfdata import PerfData

FAILED = 1
TIGHT_MEMORY = "paranoid 2; ulimit -l 64"


def check_refusal(result, *words):
    """The command never ran, no file is left, and the message has these words."""
    for word in words:
        assert word in result.stderr
    assert not (result.folder / "traced").exists() and not (result.folder / "perf.data").exists()


@pytest.mark.parametrize("event, reason", [("intel_pt", "virtual machine"), ("cs_etm", "Arm")])
def test_no_pmu(guest, event, reason):
    result = guest(f"itrace record -e {event}//u -- speller", status=FAILED, model="none")
    check_refusal(result, event, reason, "emulated//")


@pytest.mark.parametrize("level, options, cure", [
    (3, "-e intel_pt//u", 2),
    (2, "-e intel_pt//k", 1),
    (2, "-e intel_pt//u -a", 0),
    (1, "-e intel_pt//u -C 0", 0),
])
def test_paranoia_and_its_cure(guest, level, options, cure):
    command = f"as_user itrace record {options} -- speller cpu=0 spell=5 kernel=5"
    result = guest(f"paranoid {level}; {command}", status=FAILED)
    check_refusal(result, f"perf_event_paranoid is {level}", f"perf_event_paranoid={cure}")
    result = guest(f"paranoid {cure}; {command}")
    assert len(checks.stored(PT, result.folder / "perf.data")) == 5


def test_a_limited_user_gets_user_space_where_no_level_is_named(guest):
    result = guest("paranoid 2; as_user itrace record -e intel_pt// -- speller spell=5 kernel=5")
    checks.check_full(PT, result, range(5))


@pytest.mark.parametrize("mode", ["", "-Se", "--aux-sample"])
def test_default_sizes_shrink_to_the_locked_memory_limit(guest, mode):
    result = guest(f"""
        {TIGHT_MEMORY}
        trap 'echo 516 >/proc/sys/kernel/perf_event_mlock_kb' EXIT
        echo 32 >/proc/sys/kernel/perf_event_mlock_kb
        as_user itrace record -e $EVENT {mode} -- speller spell=100""")
    assert len(checks.traced(result)) == 100
    assert PerfData(result.folder / "perf.data").info


def test_default_sizes_shrink_when_another_recording_holds_the_allowance(guest):
    result = guest(f"""
        {TIGHT_MEMORY}
        as_user itrace record -e cpu-clock -F 1 -m 64 -o outer -- \
            itrace record -e $EVENT -- speller spell=100""")
    checks.check_full(PT, result, range(100))


@pytest.mark.parametrize("unit", [PT, ETR])
def test_an_explicit_size_is_refused_with_one_that_fits(guest, unit):
    command = TIGHT_MEMORY + "; as_user itrace record -e $EVENT {} -- speller spell=10"
    result = guest(command.format("-m,64M"), unit, status=FAILED)
    check_refusal(result, "locked-memory limit", "ulimit -l")
    option = re.search(r"use (-m\S+)", result.stderr)[1]
    checks.check_full(unit, guest(command.format(option), unit), range(10))


@pytest.mark.parametrize("target", ["", "-a"])
def test_a_busy_pmu(guest, target):
    result = guest(f"itrace record -e $EVENT {target} -o outer -- "
                   "itrace record -e $EVENT -- speller", status=FAILED)
    check_refusal(result, "busy", "other perf")


def test_a_sink_that_another_recording_owns_is_reported_as_loss(guest):
    result = guest("itrace record -e $EVENT -C 0 -o outer -- "
                   "itrace record -e $EVENT -C 1 -- speller cpu=1 spell=10 2>inner", ETR)
    assert not checks.traced(result)
    assert "lost trace" in result.text("inner") and "sink" in result.text("inner")


@pytest.mark.parametrize("unit, options, words", [
    (ETR, "-e cs_etm/@tmc_etf9/u", ["tmc_etf9", "tmc_etr0"]),
    (ETR, "-e cs_etm/contextid2/u", ["contextid2"]),
    (PT, "-e intel_pt/@tmc_etr0/u", ["sink"]),
    (PT, "-e intel_pt/bogus/u", ["bogus", "noretcomp", "psb_period"]),
    (PT, "-e intel_pt/mtc_period=4/u", ["mtc_period", "0, 3, 6, 9"]),
    (PT, "-e intel_pt/psb_period=9/u", ["psb_period", "5"]),
    (PT, "-e intel_pt/psb_period=99/u", ["psb_period"]),
    (PT, "-e intel_pt/ptw/u", ["ptw"]),
    (PT, "-e intel_pt//u -S --aux-sample", ["--aux-sample"]),
    (PT, "-e intel_pt//u --aux-sample=64K", ["60"]),
    (PT, f"-e intel_pt//u --filter 'filter nothing @ {SPELLER}'", ["nothing"]),
    (PT, f"-e intel_pt//u --filter 'start main @ {SPELLER}'", ["start"]),
    (PT, "-e intel_pt//u --filter '" + f"filter main @ {SPELLER} " * 3 + "'", ["2"]),
    (PT, "-e intel_pt//u -C 7", ["7"]),
], ids=lambda value: value[:40] if isinstance(value, str) else None)
def test_a_bad_event(guest, unit, options, words):
    result = guest(f"! itrace record {options} -- speller", unit)
    check_refusal(result, *words)


def test_a_sink_that_the_driver_refuses(guest):
    result = guest("itrace record -e cs_etm/sinkid=1/u -- speller", ETR, status=FAILED)
    check_refusal(result, "cs_etm/@SINK/")


def test_too_few_descriptors_and_the_number_that_is_enough(guest):
    command = ("paranoid 2; as_user sh -c "
               "'ulimit -n {}; itrace record -e intel_pt//u -- speller spell=5'")
    result = guest(command.format(10), status=FAILED)
    check_refusal(result, "descriptors")
    enough = re.search(r"ulimit -n (\d+)", result.stderr)[1]
    checks.check_full(PT, guest(command.format(enough)), range(5))


@pytest.mark.parametrize("option", ["-p", "-t"])
def test_a_target_that_has_exited(guest, option):
    result = guest(f"true & wait; echo $!; itrace record -e $EVENT {option} $!", status=FAILED)
    check_refusal(result, result.stdout.strip(), "exited")


def test_a_target_of_another_user(guest):
    result = guest("paranoid 2; sleep 100 & as_user itrace record -e $EVENT -p $!", status=FAILED)
    check_refusal(result, "root")


@pytest.mark.parametrize("unit", UNITS)
def test_doctor_names_the_unit_and_what_a_user_lacks(guest, unit):
    result = guest("itrace doctor >as-root; as_user itrace doctor >as-user || :", unit)
    assert unit.event.split("/")[0] in result.text("as-root")
    assert unit is PT or "tmc_etr0" in result.text("as-root")
    assert "perf_event_paranoid=2" not in result.text("as-root")
    assert "perf_event_paranoid=2" in result.text("as-user")


@pytest.mark.parametrize("unit", UNITS)
def test_doctors_test_fails_on_a_unit_that_misses_the_routine(guest, unit):
    """The module traces only the speller, so each mode records, and has none of the routine."""
    result = guest("TMPDIR=. itrace doctor --test", unit, status=FAILED)
    pmu = unit.event.split("/")[0]
    modes = ["full", "per-thread", "filter", "snapshot", "wrapped", "sampled"]
    assert re.findall(rf"^{pmu} +(\S+) +[\d,]+ +0 +\d+  MISMATCH$", result.stdout, re.M) == modes
    kept, = result.folder.glob("itrace-test-*")
    assert kept.name in result.stderr
    assert {path.name for path in kept.iterdir()} >= {
        "short-run", *(f"{pmu}-{mode}.data" for mode in modes)}
