"""Full, snapshot and sampled recording, on each trace unit, as root and as a limited user."""

import pytest

import checks
from checks import ETR, PT, TRBE, UNITS
from perfdata import AUX_TRUNCATED, AUXTRACE, PerfData

each_unit = pytest.mark.parametrize("unit", UNITS)
each_user = pytest.mark.parametrize("user", ["", "paranoid 2; ulimit -l 64; as_user"],
                                    ids=["root", "user"])
KIB = 1024


@each_user
@each_unit
def test_full_trace_of_two_threads_that_change_cpu(guest, unit, user):
    result = guest(f"{user} itrace record -e $EVENT -- speller cpu=1 spell=101 pair=300", unit)
    checks.check_full(unit, result, range(701))


@each_unit
def test_full_trace_that_goes_round_a_small_ring(guest, unit):
    result = guest("itrace record -e $EVENT -m,32K -- speller cpu=1 spell=4000", unit)
    checks.check_full(unit, result, range(4000))

    chunks = PerfData(result.folder / "perf.data").chunks
    assert max(chunk.offset for chunk in chunks) > 2 * 32 * KIB


@each_unit
def test_children_are_followed(guest, unit):
    result = guest("itrace record -e $EVENT -- sh -c "
                   "'speller spell=50 & speller from=50 spell=50; wait; exit 7'", unit, status=7)
    checks.check_full(unit, result, range(100))


@each_unit
def test_the_hardware_is_the_default(guest, unit):
    result = guest("itrace record -- speller spell=20", unit)
    assert unit.event.split("/")[0] in result.stderr
    checks.check_full(unit, result, range(20))


@pytest.mark.parametrize("cpu", [0, 1])
@pytest.mark.parametrize("unit", [PT, TRBE])
def test_a_stalled_reader_resumes_and_reports_the_loss(guest, unit, cpu):
    """The speller keeps its CPU throughout, since being scheduled in would restart the unit."""
    result = guest(f"taskset -c {1 - cpu} itrace record -e $EVENT -m,32K -- speller own={cpu} "
                   "signal=STOP flood=3000 signal=CONT await=trace spell=500", unit)
    path, pairs = result.folder / "perf.data", checks.traced(result)
    numbers = checks.numbers_of(pairs)
    assert numbers[:500] == list(range(500)) and 2999 not in numbers and numbers[-1] == 3499
    assert "lost trace" in result.stderr and "-m" in result.stderr

    assert checks.stored(unit, path) == numbers
    assert checks.decoded_by_perf(path, losses=True) == pairs
    answer = checks.check_report(path, pairs)
    assert answer["summary"]["gaps"]["lost"] >= 1 and not answer["exact"]


@pytest.mark.parametrize("cpu", [0, 1])
def test_an_etr_that_overflows_keeps_the_newest_trace_and_resumes(guest, cpu):
    """The ETR is copied when the first shell exits. Two pings later the recorder has seen that."""
    result = guest(f"mkfifo ctl ack; taskset -c {1 - cpu} itrace record -e $EVENT -m,32K "
                   f"--control fifo:ctl,ack -- speller own={cpu} flood=3000 shell=true "
                   "shell='control ping; control ping' spell=100", ETR)
    path = result.folder / "perf.data"
    assert any(flags & AUX_TRUNCATED for flags in PerfData(path).aux_flags)
    assert "lost trace" in result.stderr

    numbers = checks.stored(ETR, path)
    assert 100 not in numbers and set(range(2600, 3000)) < set(numbers) and numbers[-1] == 3099
    answer = checks.check_overwritten(ETR, result)
    assert answer["summary"]["gaps"]["lost"] >= 1 and not answer["exact"]


@each_user
@each_unit
def test_snapshots_on_a_signal_before_and_after_the_ring_wraps(guest, unit, user):
    snapshot = "signal=USR2 await=read"
    result = guest(f"{user} taskset -c 0 itrace record -e $EVENT -S -m,32K -- speller own=1 "
                   f"flood=100 {snapshot} flood=100 {snapshot} flood=5000 {snapshot} flood=100",
                   unit)
    first, second, third = ([call.number for call in calls] for calls in
                            checks.stored_calls(unit, result.folder / "perf.data", cut=True))
    assert first == list(range(100)) and second == list(range(second[0], 200)) and 100 in second
    assert third == list(range(third[0], 5200))
    assert len(PerfData(result.folder / "perf.data").chunks[2].data) == 32 * KIB

    answer = checks.check_overwritten(unit, result)
    assert answer["mode"] == "snapshot" and answer["summary"]["snapshots"] == 3


@each_unit
def test_close_snapshots_of_a_wrapped_ring_count_nothing_twice(guest, unit):
    result = guest("mkfifo ctl ack; itrace record -e $EVENT -Se -m,64K --control fifo:ctl,ack -- "
                   "speller cpu=1 flood=4000 shell='control snapshot' flood=200 "
                   "shell='control snapshot' shell='control snapshot' flood=200", unit)
    assert set(range(3500, 4400)) < set(checks.reachable(unit, result.folder / "perf.data"))
    checks.check_overwritten(unit, result)


@each_unit
def test_a_snapshot_takes_both_cpus(guest, unit):
    result = guest("itrace record -e $EVENT -Se -- speller pair=300", unit)
    assert checks.stored(unit, result.folder / "perf.data") == list(range(600))
    checks.check_overwritten(unit, result)


@pytest.mark.parametrize("unit, size", [(PT, 20 * KIB), (TRBE, 20 * KIB), (ETR, 20 * KIB),
                                        (ETR, 20 * KIB + 8)])
def test_a_snapshot_size_keeps_the_newest_bytes_and_whole_frames(guest, unit, size):
    result = guest(f"itrace record -e $EVENT -Se{size} -m,256K -- speller own=1 flood=1500", unit)
    path = result.folder / "perf.data"
    assert [len(chunk.data) for chunk in PerfData(path).chunks] == [20 * KIB]
    numbers = checks.snapped(unit, path)
    assert numbers == list(range(numbers[0], 1500))
    checks.check_overwritten(unit, result)


def test_snapshots_of_a_large_ring_take_little_but_what_is_new(guest):
    result = guest("taskset -c 0 itrace record -e intel_pt/psb_period=0/u -S512K -m,1M -- "
                   "speller own=1 " + "flood=1000 signal=USR2 await=read " * 3)
    path = result.folder / "perf.data"
    assert checks.snapped(PT, path) == list(range(3000))
    assert max(len(chunk.data) for chunk in PerfData(path).chunks) < 32 * KIB
    checks.check_overwritten(PT, result)


def test_no_snapshot_means_no_trace(guest):
    result = guest("itrace record -e $EVENT -S -- speller flood=100")
    assert not PerfData(result.folder / "perf.data").chunks
    assert "no snapshot" in result.stderr.lower()


def test_a_shared_sink_is_read_after_all_cpus_have_stopped(guest):
    """Both CPUs are tracing, so the ETR gives up nothing until the second one stops."""
    result = guest("mkfifo ctl ack; itrace record -e $EVENT -a -S --control fifo:ctl,ack -- "
                   "speller pair=200 shell='control snapshot' pair=100", ETR)
    assert checks.stored(ETR, result.folder / "perf.data") == list(range(400))
    checks.check_overwritten(ETR, result)


ROUNDS = "speller own=1 " + "flood=1000 await=read " * 3


@each_user
@pytest.mark.parametrize("options, size", [
    ("-e $EVENT --aux-sample -F 50", 4 * KIB),
    ("-e \"{$EVENT,cpu-clock/period=20000000/u}\" --aux-sample=8192", 8 * KIB),
], ids=["default", "group"])
def test_the_kernel_samples_pt(guest, user, options, size):
    result = guest(f"{user} taskset -c 0 itrace record {options} -- {ROUNDS}")
    path = result.folder / "perf.data"
    assert not PerfData(path).bodies(AUXTRACE)
    assert {len(chunk.data) for chunk in PerfData(path).chunks} == {size}
    samples = [[call.number for call in calls]
               for calls in checks.stored_calls(PT, path, cut=True) if calls]
    assert all(numbers == list(range(numbers[0], numbers[-1] + 1)) for numbers in samples)
    assert {999, 1999, 2999} <= {numbers[-1] for numbers in samples}
    assert checks.check_overwritten(PT, result)["mode"] == "sample"


@each_user
@pytest.mark.parametrize("unit", [ETR, TRBE])
def test_coresight_is_sampled_by_periodic_snapshots(guest, unit, user):
    result = guest(f"{user} taskset -c 0 itrace record -e $EVENT --aux-sample=8K -F 10 -- {ROUNDS}",
                   unit)
    assert "snapshot" in result.stderr
    sizes = [len(chunk.data) for chunk in PerfData(result.folder / "perf.data").chunks]
    assert len(sizes) >= 2 and max(sizes) == 8 * KIB
    answer = checks.check_overwritten(unit, result)
    assert answer["mode"] == "sample"
