"""Times other decoders, and checks that they count what itrace counts."""

import re
from pathlib import Path

import oracles
from harness import run
from measuring import race, timer


def counting_seconds(result):
    return float(re.search(r"counted in (\S+) seconds", result.stderr)[1])


def libipt_seconds(data, report):
    """Its block decoder with its section cache. Every row of the report is checked against it.

    Only its CPU time up to the last block is taken, not that of the listing for the check.
    """
    result = run(oracles.TOOLS / "libipt", "blocks", data)
    oracles.check_report(report, oracles.parse_libipt_profile(result.stdout))
    return counting_seconds(result)


def libipt_raw_seconds(trace, image, instructions):
    """The same for raw trace, of which only the total is checked."""
    result = run(oracles.TOOLS / "libipt", "blocks", trace, image)
    counted = sum(int(line.split()[0]) for line in result.stdout.splitlines())
    assert counted == instructions, f"libipt counts {counted}"
    return counting_seconds(result)


def race_opencsd(data, report, *timers):
    """Its seconds, and those of the timers."""
    times = race(timer(oracles.TOOLS / "opencsd", "--count", data, output="opencsd.out"), *timers)
    counted = int(re.search(r"instructions=(\d+)", Path("opencsd.out").read_text())[1])
    assert counted == report["summary"]["instructions"], f"OpenCSD counts {counted}"
    return times
