"""CoreSight ETMv4: report against OpenCSD, on AArch64 programs."""

import os
import re
from pathlib import Path
from statistics import geometric_mean

import harness
import oracles
from measuring import note, report_seconds, seconds, show, show_ratio


def opencsd_seconds(data, report):
    taken = seconds(oracles.TOOLS / "opencsd", "--count", data, output="opencsd.out")
    counted = int(re.search(r"instructions=(\d+)", Path("opencsd.out").read_text())[1])
    assert counted == report["summary"]["instructions"], f"OpenCSD counts {counted}"
    return taken


def measure_capture():
    if not os.environ.get("ITRACE_CORPUS"):
        note("ITRACE_CORPUS is not set, so a capture from hardware is left out")
        return
    capture = harness.corpus("coresight/bugfix-exact-match")
    show_ratio("capture from hardware: OpenCSD / report -j1",
               opencsd_seconds(capture, harness.report("-i", capture)), report_seconds(capture),
               least=8)


def measure(programs):
    against_opencsd = []
    for name, command in programs.arm_commands().items():
        data = programs.recording(f"arm-{name}", command)
        opencsd = opencsd_seconds(data, programs.report(data))
        alone = report_seconds(data)
        against_opencsd.append(
            show_ratio(f"{name}: OpenCSD / report -j1", opencsd, alone, least=20))
        show_ratio(f"{name}: report -j1 / -j2", alone, report_seconds(data, 2))
    show("geometric mean: OpenCSD / report -j1", geometric_mean(against_opencsd), least=40)
    measure_capture()
