"""Events that pause and resume the trace, in the kernels that have that."""

import pytest

import checks
from checks import ETR, PT
from machine import SERIES

ENTER, EXIT = "syscalls:sys_enter_getsid", "syscalls:sys_enter_sync"
RESUME, PAUSE = f"{ENTER}/aux-action=resume/", f"{EXIT}/aux-action=pause/"
STEPS = "speller spell=10 getsid=0 spell=10 sync spell=10 getsid=0 spell=10"
PT_CAN_PAUSE = SERIES != "6.1"


@pytest.mark.skipif(not PT_CAN_PAUSE, reason="Linux 6.1 cannot pause a trace")
@pytest.mark.parametrize("events, numbers", [
    (f"-e intel_pt/aux-action=start-paused/u,{RESUME},{PAUSE}", [*range(10, 20), *range(30, 40)]),
    (f"-e '{{intel_pt//u,{RESUME},{PAUSE}}}'", [*range(20), *range(30, 40)]),
    (f"-e {PAUSE} -e intel_pt//u -e cpu-clock/period=9000000000/ -e {RESUME} --per-thread",
     [*range(20), *range(30, 40)]),
], ids=["list", "group", "apart"])
def test_the_trace_has_what_ran_between_resume_and_pause(guest, events, numbers):
    checks.check_full(PT, guest(f"itrace record {events} -- taskset -c 1 {STEPS}"), numbers)


@pytest.mark.parametrize("unit", [ETR] if PT_CAN_PAUSE else [PT, ETR])
def test_a_kernel_or_driver_without_it_says_so(guest, unit):
    for events in (unit.event.replace("//", "/aux-action=start-paused/") + f",{RESUME}",
                   f"$EVENT,{PAUSE}"):
        result = guest(f"itrace record -e {events} -- {STEPS}", unit, status=1)
        assert "aux-action needs" in result.stderr and not (result.folder / "traced").exists()


@pytest.mark.parametrize("events, words", [
    ("intel_pt/aux-action=pause/u", "takes only aux-action=start-paused"),
    (f"intel_pt//u,{ENTER}/aux-action=start-paused/", "is for the trace event"),
    (f"intel_pt//u,{ENTER}/aux-action=stop/", "start-paused, pause or resume"),
    (f"cpu-clock,{PAUSE}", "no trace to pause"),
    (f"'intel_pt//u,{{cpu-clock,{PAUSE}}}'", "group that the trace event leads"),
], ids=["trace", "other", "value", "no-trace", "group"])
def test_a_misplaced_action(guest, events, words):
    assert words in guest(f"itrace record -e {events} -- {STEPS}", status=2).stderr
