"""Intel PT has no packet for a cycle of direct branches. The software units mark each turn."""

import resource

import pytest

from harness import report
from software_units import check_perf_agrees, entries, exact_report

pytest_plugins = ["software_units"]


def small_stack():
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))


def run_cycle(x86, name, **options):
    program = x86.build("cycles.c")
    return int(x86.record(program, name, preexec_fn=small_stack, **options).stdout)


@pytest.mark.parametrize("name", ["spin", "relax", "hop", "ping", "copy", "straddle"])
def test_each_turn_is_counted(x86, name):
    turns = run_cycle(x86, name)
    assert turns >= 1000 and entries(exact_report())[name] == turns


@pytest.mark.parametrize("terms", ["cyc", "noretcomp"])
def test_so_it_is_with_other_terms(x86, terms):
    turns = run_cycle(x86, "ping", terms=terms)
    assert entries(exact_report())["ping"] == turns


def test_perf_counts_the_same_turns(x86):
    run_cycle(x86, "hop")
    check_perf_agrees(exact_report())


def test_a_call_of_itself_is_counted_by_the_stack_that_it_used(x86):
    calls = run_cycle(x86, "sink")
    assert calls > 1000 and entries(exact_report())["sink"] == calls


def test_a_jump_to_itself_is_counted(x86):
    """It has no effect that could count its turns, but it has run for 20 ms."""
    run_cycle(x86, "hang")
    counted = entries(exact_report())["hang"]
    assert counted > 20 and entries(report("-j1"))["hang"] == counted
