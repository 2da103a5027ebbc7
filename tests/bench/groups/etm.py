"""CoreSight ETMv4: report against OpenCSD, on AArch64 programs."""

import os
import re
from pathlib import Path
from statistics import geometric_mean

import harness
import oracles
from measuring import note, race, report_timer, show, show_ratio, timer


def race_opencsd(data, report):
    """Its seconds, and ours on one thread and on two."""
    times = race(timer(oracles.TOOLS / "opencsd", "--count", data, output="opencsd.out"),
                 report_timer(data, 1), report_timer(data, 2))
    counted = int(re.search(r"instructions=(\d+)", Path("opencsd.out").read_text())[1])
    assert counted == report["summary"]["instructions"], f"OpenCSD counts {counted}"
    return times


def measure_capture():
    if not os.environ.get("ITRACE_CORPUS"):
        note("ITRACE_CORPUS is not set, so a capture from hardware is left out")
        return
    capture = harness.corpus("coresight/bugfix-exact-match")
    opencsd, alone, _ = race_opencsd(capture, harness.report("-i", capture))
    show_ratio("capture from hardware: OpenCSD / report -j1", opencsd, alone, least=8)


def measure(programs):
    against_opencsd = []
    for name, command in programs.arm_commands().items():
        data = programs.recording(f"arm-{name}", command)
        opencsd, alone, paired = race_opencsd(data, programs.report(data))
        against_opencsd.append(
            show_ratio(f"{name}: OpenCSD / report -j1", opencsd, alone, least=20))
        show_ratio(f"{name}: report -j1 / -j2", alone, paired)
    show("geometric mean: OpenCSD / report -j1", geometric_mean(against_opencsd), least=40)
    measure_capture()
