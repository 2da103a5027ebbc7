"""What is traced: running processes and threads, CPUs, address ranges, the kernel."""

import pytest

import checks
from checks import PT, UNITS
from machine import A64_ROUTINES, SPELLER

each_unit = pytest.mark.parametrize("unit", UNITS)


def attach(target, user=""):
    """Records a speller whose two threads exist already, until it exits."""
    return f"""
        mkfifo -m 666 ctl ack gate
        {user} speller gate=gate pair=200 &
        await_lines waiting 2
        PID=$(sort -n waiting | head -1) THREAD=$(sort -n waiting | tail -1)
        {user} itrace record -e $EVENT {target} --control fifo:ctl,ack &
        control ping
        exec 4>gate
        wait $!"""


@pytest.mark.parametrize("user", ["", "as_user"], ids=["root", "user"])
@each_unit
def test_a_running_process(guest, unit, user):
    checks.check_full(unit, guest("paranoid 2" + attach("-p $PID", user), unit), range(400))


@each_unit
def test_one_thread_of_a_running_process(guest, unit):
    checks.check_full(unit, guest(attach("-t $THREAD"), unit), range(200, 400))


@pytest.mark.parametrize("unit", [PT, checks.TRBE])
def test_a_ring_for_each_running_thread(guest, unit):
    checks.check_full(unit, guest(attach("-p $PID --per-thread"), unit), range(400))


@each_unit
def test_a_ring_that_follows_the_command_from_cpu_to_cpu(guest, unit):
    result = guest("paranoid 2; as_user itrace record -e $EVENT --per-thread -- "
                   "speller cpu=0 spell=100 cpu=1 spell=100 cpu=0 spell=100", unit)
    checks.check_full(unit, result, range(300))


@each_unit
def test_all_cpus_with_a_process_from_before(guest, unit):
    result = guest("""
        mkfifo gate finished
        (speller gate=gate pair=100; echo >finished) &
        await_lines waiting 2
        itrace record -e $EVENT -a -- sh -c 'exec 4>gate; speller from=200 spell=50; cat finished'
        """, unit)
    checks.check_full(unit, result, range(250))


@each_unit
def test_one_cpu_with_mappings_made_on_the_other(guest, unit):
    result = guest("taskset -c 0 itrace record -e $EVENT -C 1 -- "
                   "speller spell=100 cpu=1 spell=100 cpu=0 spell=100", unit)
    checks.check_full(unit, result, range(100, 200))


def test_no_inherit_leaves_children_out(guest):
    result = guest("itrace record -e $EVENT -i -- speller spell=10 shell='speller from=10 spell=9'")
    checks.check_full(PT, result, range(10))


@each_unit
def test_a_filter_by_symbol(guest, unit):
    file = SPELLER if unit is PT else A64_ROUTINES
    result = guest(f"itrace record -e $EVENT --filter 'filter spell_odd @ {file}' -- "
                   "speller pair=50", unit)
    checks.check_full(unit, result, range(1, 100, 2))


def test_a_filter_by_offset(guest):
    symbols = checks.run("nm", SPELLER).stdout.split()
    offset = symbols[symbols.index("spell_even") - 2]
    result = guest(f"itrace record -e $EVENT --filter 'filter 0x{offset} / 8 @ {SPELLER}' -- "
                   "speller spell=100")
    checks.check_full(PT, result, range(0, 100, 2))


def test_kernel_trace_decodes_from_the_copy_of_kcore(guest):
    """The routine is in a module, and its return was patched when that was loaded."""
    result = guest("itrace record -e intel_pt// --kcore -- speller spell=10 kernel=30 spell=10")
    for name in ("kcore", "kallsyms", "modules"):
        assert (result.folder / "perf.data" / "kcore_dir" / name).stat().st_size
    checks.check_full(PT, result, range(50))
    rows = checks.report("-i", result.folder / "perf.data", "--by", "function")["rows"]
    counts = {row["symbol"]: row["instructions"] for row in rows}
    assert counts["spell_in_kernel"] == checks.instructions(range(10, 40))


@pytest.mark.parametrize("options, numbers", [
    ("-e intel_pt//u", range(5)),
    ("-e intel_pt//k", range(5, 10)),
    ("-e intel_pt//k --filter 'filter spell_in_kernel'", range(5, 10)),
    ("-e intel_pt//k --filter 'filter schedule'", range(0)),
])
def test_privilege_levels_and_kernel_filters(guest, options, numbers):
    result = guest(f"itrace record {options} -- speller spell=5 kernel=5")
    assert checks.stored(PT, result.folder / "perf.data") == list(numbers)
