"""The options that a perf user expects beside a hardware trace."""

from itertools import dropwhile

import pytest

import checks
from checks import ETR, PT, UNITS
from harness import itrace, run

each_unit = pytest.mark.parametrize("unit", UNITS)
CONTROLLED = "mkfifo ctl ack; itrace record -e $EVENT --control fifo:ctl,ack"


@each_unit
def test_enable_and_disable(guest, unit):
    result = guest(f"{CONTROLLED} -D -1 -- speller spell=10 shell='control enable' spell=10 "
                   "shell='control disable' spell=10 shell='control ping' shell='control enable' "
                   "spell=10", unit)
    assert result.text("acks") == "ack\n\0" * 4
    checks.check_full(unit, result, [*range(10, 20), *range(30, 40)])


def test_stop_through_descriptors(guest):
    result = guest("""
        mkfifo ctl ack
        itrace record -e $EVENT -a --control fd:5,6 5<>ctl 6<>ack &
        control ping
        speller spell=10
        control stop
        wait $!
        speller spell=10""")
    checks.check_full(PT, result, range(10))


def test_a_snapshot_does_not_enable_what_was_disabled(guest):
    result = guest(f"{CONTROLLED} -Se -- speller flood=10 shell='control disable' "
                   "shell='control snapshot' flood=10")
    assert checks.numbers_of(checks.traced(result)) == list(range(10))
    checks.check_overwritten(PT, result)


def test_a_delay_ends_by_itself(guest):
    """The CPUs are enabled in turn, so the speller must not move to one that is still off."""
    result = guest("itrace record -e $EVENT -D 200 -- speller cpu=1 await=trace spell=10")
    checks.check_full(PT, result, range(10))


def test_an_interrupt_ends_the_recording_with_all_its_trace(guest):
    result = guest("itrace record -e $EVENT -- speller spell=100 signal=INT shell='sleep 100' || :")
    checks.check_full(PT, result, range(100))


@each_unit
def test_compressed(guest, unit):
    result = guest("itrace record -e $EVENT -z -- speller pair=100", unit)
    path = result.folder / "perf.data"
    assert "COMPRESSED" in run("perf", "report", "-f", "--stats", "-i", path).stdout
    checks.check_full(unit, result, range(200))


@pytest.mark.parametrize("unit", [PT, ETR])
def test_to_a_pipe(guest, unit):
    result = guest("set -o pipefail; itrace record -e $EVENT -o - -- speller pair=100 | cat >piped",
                   unit)
    checks.check_full(unit, result, range(200), "piped")


@each_unit
def test_each_switched_file_decodes_alone(guest, unit):
    result = guest("taskset -c 0 itrace record -e $EVENT -S --switch-output -- speller own=1 "
                   + "flood=100 signal=USR2 await=read " * 3, unit)
    files = [path for path in sorted(result.folder.glob("perf.data.*"))
             if checks.snapped(unit, path)]
    assert [checks.snapped(unit, path)[-100:] for path in files] == [
        list(range(first, first + 100)) for first in (0, 100, 200)]
    for path in files:
        checks.check_overwritten(unit, result, path.name)
        assert "speller" in run("perf", "buildid-list", "-f", "-i", path).stdout


@each_unit
def test_switching_by_size_loses_nothing(guest, unit):
    result = guest("itrace record -e $EVENT -m,32K --switch-output=30K -- speller cpu=1 spell=3000",
                   unit)
    files = sorted(result.folder.glob("perf.data.*"))
    assert len(files) >= 2
    assert [number for path in files for number in checks.stored(unit, path)] == list(range(3000))
    for path in files:
        # A file's chunks continue one another, but it may begin between two sync points.
        calls = [call for calls in checks.stored_calls(unit, path) for call in calls]
        numbers = {call.number for call in dropwhile(lambda call: not call.synced, calls)}
        pairs = [pair for pair in checks.traced(result) if pair[0] in numbers]
        assert checks.decoded_by_perf(path) == pairs
        # The last file is empty if the switch comes after the last trace.
        if pairs:
            checks.check_report(path, pairs)


def test_a_size_limit_ends_the_recording(guest):
    result = guest("itrace record -e $EVENT -m,16K --max-size 20K -- speller cpu=1 spell=9000 || :")
    numbers = checks.stored(PT, result.folder / "perf.data")
    assert 300 < len(numbers) < 3000 and numbers == list(range(len(numbers)))
    assert checks.numbers_of(checks.decoded_by_perf(result.folder / "perf.data")) == numbers


@pytest.mark.parametrize("unit", [PT, ETR])
def test_counters_beside_a_trace(guest, unit):
    result = guest("itrace record -e $EVENT --counters syscalls:sys_enter_getsid,page-faults -- "
                   "speller cpu=0 getsid=0 spell=10 cpu=1 getsid=0 getsid=0", unit)
    counters = checks.check_full(unit, result, range(10))["counters"]
    values = {(row["event"], row["cpu"]): row["value"] for row in counters}
    assert [values["syscalls:sys_enter_getsid", cpu] for cpu in (0, 1)] == [1, 2]
    assert values["page-faults", 0] + values["page-faults", 1] > 0


@pytest.mark.parametrize("unit", [PT, ETR])
def test_a_tracepoint_beside_a_trace(guest, unit):
    result = guest("itrace record -e $EVENT -e syscalls:sys_enter_getsid -- "
                   "speller spell=10 getsid=1 spell=10 getsid=2", unit)
    path = result.folder / "perf.data"
    checks.check_full(unit, result, range(20))
    for output in (run("perf", "script", "-f", "--no-itrace", "-i", path).stdout,
                   itrace("script", "--no-itrace", "-i", path).stdout):
        assert [line.split("sys_enter_getsid: ")[1].strip() for line in output.splitlines()] == [
            "pid: 0x00000001", "pid: 0x00000002"]


def test_samples_beside_a_trace(guest):
    result = guest("itrace record -e $EVENT -e cpu-clock:u -F 100 -g -- "
                   "speller spell=10 milestone=300000")
    path = result.folder / "perf.data"
    assert "cpu-clock" in run("perf", "script", "-f", "--no-itrace", "-i", path).stdout
    assert checks.stored(PT, path) == list(range(10))
    checks.check_report(path, checks.traced(result))
