"""Where the real drivers are stricter than their interface: shared sinks, refusals, namespaces."""

import struct

import pytest

import checks
from checks import ETR, PT, TRBE
from harness import itrace
from machine import A64_ROUTINES
from perfdata import AUX, AUX_TRUNCATED, PerfData

each_sink = pytest.mark.parametrize("unit", [ETR, TRBE])
REFUSALS = "/sys/module/trace_units/parameters/refusals"
CONTROLLED = "mkfifo ctl ack; itrace record -e $EVENT --control fifo:ctl,ack"


def test_the_rings_are_drained_while_the_cache_cannot_be_written(guest):
    """The floods would overflow the ring together, and a ping needs the recorder's loop."""
    result = guest(f"""
        truncate -s 32M ../disk; mke2fs -F ../disk >/dev/null; mkdir -p ../cache
        mount -o loop ../disk ../cache
        trap 'fsfreeze --unfreeze ../cache 2>/dev/null || :; umount ../cache; rm ../disk' EXIT
        fsfreeze --freeze ../cache
        {CONTROLLED} -m,32K --buildid-dir ../cache -- speller cpu=1 \
            {"flood=500 shell='control ping; control ping' " * 4} \
            shell='fsfreeze --unfreeze ../cache'
        find ../cache -name elf""")
    checks.check_full(PT, result, range(2000))
    assert "/speller/" in result.stdout


@pytest.mark.parametrize("unit, event", [(ETR, "cs_etm//u"), (TRBE, "cs_etm/@tmc_etr0/u")])
def test_threads_with_rings_of_their_own_cannot_share_a_sink(guest, unit, event):
    result = guest(f"""
        mkfifo gate
        speller gate=gate pair=200 &
        await_lines waiting 2
        timeout 20 itrace record -e {event} --per-thread -p $!""", unit, status=2)
    assert "shared sink" in result.stderr and "leave out --per-thread" in result.stderr
    assert not (result.folder / "perf.data").exists()


def test_a_target_in_a_pid_namespace_is_warned_of(guest):
    result = guest("""
        mkfifo gate
        unshare -pf speller gate=gate spell=10 &
        await_lines waiting 1
        itrace record -e $EVENT -p $(pidof speller) -- sh -c 'exec 4>gate; sleep 0.1'""", ETR)
    assert "PID namespace" in result.stderr


def test_a_child_that_enters_a_pid_namespace_is_warned_of(guest):
    result = guest(f"{CONTROLLED} -- unshare -pf speller spell=10 "
                   "shell='control ping; control ping'", ETR)
    assert result.stderr.count("PID namespace") == 1
    assert checks.stored(ETR, result.folder / "perf.data") == list(range(10))


def test_a_target_outside_pid_namespaces_is_not(guest):
    assert "namespace" not in guest("itrace record -e $EVENT -- speller shell=true", ETR).stderr


def test_a_pmu_without_units_is_not_the_default(guest):
    result = guest("itrace record -- true", model="empty")
    assert "no trace hardware" in result.stderr and (result.folder / "perf.data").exists()


def test_trace_that_kvm_suppresses_is_a_gap_and_kvm_is_named(guest):
    result = guest("itrace record -e $EVENT -- speller own=1 spell=10 vmx=1 spell=10 vmx=0 spell=9")
    assert "KVM" in result.stderr and "-m" not in result.stderr
    path, pairs = result.folder / "perf.data", checks.traced(result)
    assert checks.numbers_of(pairs) == [*range(10), *range(20, 29)]
    answer = checks.check_report(path, pairs)
    assert answer["summary"]["gaps"]["lost"] >= 1 and not answer["exact"]


@pytest.mark.parametrize("model, options, words", [
    ("ete", "-e cs_etm/contextid2/u", ["contextid2", "EL2"]),
    ("etm4-small", "-e cs_etm/timestamp/u", ["timestamp", "counter"]),
    ("etm4", "-e cs_etm//u --filter '" + f"filter spell_odd @ {A64_ROUTINES} " * 5 + "'",
     ["4", "comparator"]),
], ids=["contextid2", "timestamp", "filters"])
def test_what_the_driver_would_refuse_at_the_start_is_refused_before(guest, model, options, words):
    result = guest(f"! itrace record {options} -- speller spell=1", model=model)
    assert all(word in result.stderr for word in words), result.stderr
    assert not (result.folder / "traced").exists()


def test_a_unit_without_counters_is_traced_without_timestamps(guest):
    result = guest("itrace record -e $EVENT -- speller cpu=1 spell=10", ETR, model="etm4-small")
    assert checks.stored(ETR, result.folder / "perf.data") == list(range(10))
    assert checks.check_report(result.folder / "perf.data", checks.traced(result))["exact"]


def refused_starts(result):
    """The time of each, in seconds."""
    runs = (struct.unpack_from("<3Q8xQ", body)
            for body in PerfData(result.folder / "perf.data").bodies(AUX))
    return [time / 10**9 for _, size, flags, time in runs if not size and flags & AUX_TRUNCATED]


@each_sink
@pytest.mark.parametrize("mode", ["", "-Se"])
def test_a_refused_start_is_tried_again_and_named(guest, unit, mode):
    result = guest(f"echo 3 >{REFUSALS}; taskset -p 2 $$; {CONTROLLED} {mode} -- speller "
                   "await=trace shell='control ping; control ping' await=trace spell=10", unit)
    assert checks.stored(unit, result.folder / "perf.data") == list(range(10))
    assert len(refused_starts(result)) == 3
    assert "refused to start" in result.stderr and "-m" not in result.stderr


@each_sink
def test_starts_that_are_always_refused_are_tried_ever_less_often(guest, unit):
    """The kernel itself tries at every tick until the recorder has seen a refusal, so their number
    depends on the load. The recorder's waits, which double up to a second, can only be longer."""
    result = guest(f"""
        trap 'echo 0 >{REFUSALS}' EXIT
        echo 1000000 >{REFUSALS}
        taskset -c 0 itrace record -e $EVENT -C 1 -- sleep 4""", unit)
    times = refused_starts(result)
    assert max(later - earlier for earlier, later in zip(times, times[1:])) >= 0.5


def test_periodic_snapshots_grow_with_the_cpus_that_share_a_sink(guest):
    result = guest("itrace record -e $EVENT --aux-sample -F 1 -- speller own=1 flood=2000", ETR)
    assert "of 32 KiB" in result.stderr and "sync point" not in result.stderr
    assert "of 16 KiB" in guest("itrace record -e $EVENT --aux-sample -- true", TRBE).stderr


def test_pieces_that_are_too_small_to_decode_are_warned_of(guest):
    command = "itrace record -e $EVENT --aux-sample=8K -- true"
    assert "sync point" in guest(command, ETR).stderr
    assert "sync point" not in guest(command, TRBE).stderr


HYBRID = "pt hybrid=1"
ON_BOTH = "speller cpu=0 spell=3 cpu=1 spell=5"


def samples_of(result):
    text = itrace("script", "-i", result.folder / "perf.data", "--no-itrace", "-F", "event").stdout
    return text.split()


@pytest.mark.parametrize("target", ["", "--per-thread"])
@pytest.mark.parametrize("event", ["instructions", "r01c4"])
def test_both_kinds_of_core_are_sampled_and_counted(guest, event, target):
    result = guest(f"itrace record -e {event} -c 1 --counters {event} {target} -- {ON_BOTH}",
                   model=HYBRID)
    assert samples_of(result) == [f"{event}:"] * 8
    counters = checks.report("-i", result.folder / "perf.data")["counters"]
    assert sum(row["value"] for row in counters) == 8


@pytest.mark.parametrize("target", ["", "--per-thread"])
def test_a_member_of_one_kind_of_core_is_left_out_on_the_other(guest, target):
    result = guest("itrace record -e '{instructions,cpu_core/event=1,name=big/}' -c 1 "
                   f"{target} -- {ON_BOTH}", model=HYBRID)
    assert sorted(samples_of(result)) == ["big:"] * 3 + ["instructions:"] * 8


def test_a_thread_on_a_hybrid_cpu_has_its_trace_sampled_by_a_clock(guest):
    result = guest("itrace record -e $EVENT --aux-sample -F 50 --per-thread -- "
                   "speller own=1 flood=1000 await=read", model=HYBRID)
    assert "cpu-clock:u:" in samples_of(result)
    assert 999 in checks.snapped(PT, result.folder / "perf.data")


def test_a_group_that_would_leave_out_one_kind_of_core_is_refused(guest):
    result = guest("itrace record -e '{intel_pt//u,instructions}' --per-thread -- true",
                   model=HYBRID, status=2)
    assert "one kind of core" in result.stderr
