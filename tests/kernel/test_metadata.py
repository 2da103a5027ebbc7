"""What the files say about the trace: PT's as stock perf's does, CoreSight's as sysfs does."""

import re

import pytest

import checks
from checks import ETR, TRBE
from harness import run
from machine import SPELLER
from perfdata import AUX_RAW, HW_ID, PerfData


def events(path):
    """Each event's name and attr, as perf prints them."""
    return sorted(run("perf", "evlist", "-f", "-v", "-i", path).stdout.splitlines())


# itrace gives every record a time, and with rings by CPU a CPU. perf must sometimes be asked to.
@pytest.mark.parametrize("user, options, for_perf", [
    ("", "-e intel_pt//u", ""),
    ("", "-e intel_pt// -a", ""),
    ("", "-e intel_pt/cyc,cyc_thresh=2,noretcomp,psb_period=1,mtc_period=6/u -C 1 -m,64", ""),
    ("", "-e intel_pt/tsc=0/u --per-thread -S", "-T"),
    ("", "-e '{intel_pt//u,cpu-clock/period=10000000/u}' --aux-sample=8192", "--sample-cpu"),
    ("as_user", f"-e intel_pt//u -m,32 --filter 'filter spell_odd @ {SPELLER}'", ""),
], ids=["default", "all-cpus", "terms", "snapshot", "sampled", "filter"])
def test_pt_attrs_and_info_are_those_of_stock_perf(guest, user, options, for_perf):
    """The kernel's symbols do not matter here, and perf would spend most of the time on them."""
    result = guest(f"""
        paranoid 2
        mount -o bind /dev/null /proc/kallsyms
        trap 'umount /proc/kallsyms' EXIT
        {user} perf record -B -N -o theirs {options} {for_perf} -- true
        {user} itrace record -o ours {options} -- true""")
    ours, theirs = result.folder / "ours", result.folder / "theirs"
    assert events(ours) == events(theirs)
    assert sorted(PerfData(ours).attrs) == sorted(PerfData(theirs).attrs)
    assert {len(attr) for attr in PerfData(ours).attrs} == {128}
    assert PerfData(ours).info == PerfData(theirs).info


CS_ETM, HEADER_VERSION = 3, 1
ETM3_MAGIC, ETM4_MAGIC, ETE_MAGIC = (0x3030303030303030, 0x4040404040404040, 0x5050505050505050)
CONFIG_BROADCAST, CONFIG_CYCLES, CONFIG_CONTEXT, CONFIG_TIME, CONFIG_RETURNS = (
    1 << bit for bit in (3, 4, 6, 11, 12))
PER_CPU_CONFIG = CONFIG_CONTEXT | CONFIG_TIME
ETM4_REGISTERS = [0x28000ea1, 0x4100f403, 0x488, 0, 0xcc]
ETE_REGISTERS = [0x2801cea1, 0x4100fff0, 0xd0001088, 0, 0x88, 0x47705a13]
NO_TS_SOURCE = 2**64 - 1


def cpu_blocks(result, snapshot=False):
    """{cpu: (magic, parameters)}"""
    kind, version, cpus, is_snapshot, *words = PerfData(result.folder / "perf.data").info
    assert (kind, version, is_snapshot) == (CS_ETM, HEADER_VERSION, snapshot)
    assert cpus >> 32 == int(result.stdout)
    blocks = {}
    while words:
        magic, cpu, count, *words = words
        blocks[cpu], words = (magic, words[:count]), words[count:]
    assert len(blocks) == cpus & 0xffffffff
    return blocks


def record_coresight(guest, model, options, steps=""):
    return guest(f"itrace record {options} -- speller {steps}\n"
                 "cat /sys/bus/event_source/devices/cs_etm/type", model=model)


@pytest.mark.parametrize("model, magic, registers", [
    ("etm4", ETM4_MAGIC, [*ETM4_REGISTERS, NO_TS_SOURCE]),
    ("ete", ETE_MAGIC, [*ETE_REGISTERS, 1]),
], ids=["etm4", "ete"])
def test_each_cpu_has_its_registers_and_trace_id(guest, model, magic, registers):
    assert cpu_blocks(record_coresight(guest, model, "-e cs_etm//u")) == {
        cpu: (magic, [PER_CPU_CONFIG, 0x10 + 2 * cpu, *registers]) for cpu in (0, 1)}


def test_terms_become_the_configuration_register(guest):
    result = record_coresight(guest, "etm4", "-e cs_etm/cycacc,retstack,branch_broadcast/u -C 1 -S")
    (cpu, (_, parameters)), = cpu_blocks(result, snapshot=True).items()
    assert cpu == 1
    assert parameters[0] == PER_CPU_CONFIG | CONFIG_CYCLES | CONFIG_RETURNS | CONFIG_BROADCAST


def test_etm3_has_its_own_registers(guest):
    result = record_coresight(guest, "etm3", "-e cs_etm/cycacc/u --per-thread")
    assert cpu_blocks(result) == {
        cpu: (ETM3_MAGIC, [1 << 12, 0x10 + 2 * cpu, 0x344008f2, 0x410cf250]) for cpu in (0, 1)}
    assert "ETMCCER" in run("perf", "report", "-f", "-D", "-i", result.folder / "perf.data").stdout


@pytest.mark.parametrize("unit", [ETR, TRBE])
def test_allocated_trace_ids_replace_the_fixed_ones(guest, unit):
    result = record_coresight(guest, f"{unit.model} hw_id=1", "-e cs_etm//u", "pair=100")
    assert len(PerfData(result.folder / "perf.data").bodies(HW_ID)) == 2
    assert [parameters[1] for _, parameters in cpu_blocks(result).values()] == [1, 2]
    checks.check_full(unit, result, range(200))


@pytest.mark.parametrize("options", ["--per-thread", "-z", "-o - >perf.data"])
def test_allocated_trace_ids_reach_every_kind_of_file(guest, options):
    result = record_coresight(guest, "etm4 hw_id=1", f"-e cs_etm//u {options}",
                              "cpu=0 spell=50 cpu=1 spell=50")
    assert checks.stored(ETR, result.folder / "perf.data") == list(range(100))
    checks.check_report(result.folder / "perf.data", checks.traced(result))


@pytest.mark.parametrize("sink, sink_id, unit", [
    ("tmc_etr0", "0x5e1f0a3c", ETR),
    ("trbe0", "0x7b0e1d20", TRBE),
], ids=["etr", "trbe"])
def test_a_named_sink(guest, sink, sink_id, unit):
    result = record_coresight(guest, "ete", f"-e cs_etm/@{sink}/u", "cpu=0 spell=100")
    path = result.folder / "perf.data"
    assert re.search(f"config2 }}: {sink_id}", events(path)[0])
    assert {bool(flags & AUX_RAW) for flags in PerfData(path).aux_flags} == {unit is TRBE}
    checks.check_full(unit, result, range(100))
