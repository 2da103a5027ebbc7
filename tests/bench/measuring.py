"""Times commands, watches their memory, and prints results."""

import re
import resource
import subprocess
import time
from pathlib import Path
from statistics import median

from harness import ITRACE

MIB = 2**20
# A command is run again until it has had this many runs or seconds.
MOST_RUNS = 9
ENOUGH_SECONDS = 6
MEMORY_POLL_SECONDS = 0.001


def start(command, output):
    with open(output, "wb") as stdout, open("stderr", "wb") as stderr:
        return subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL,
                                stdout=stdout, stderr=stderr)


def finish(process):
    assert process.wait() == 0, f"{' '.join(process.args)}: {Path('stderr').read_text()}"


def timer(*command, output="/dev/null", before=lambda: None, clock=time.perf_counter):
    """A function that runs the command once, and returns its seconds."""
    def run():
        before()
        began = clock()
        finish(start(command, output))
        return clock() - began
    return run


def cpu_timer(*command, **options):
    """The same in user and system time, of the command and of all that it has waited for."""
    return timer(*command, clock=lambda: sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]),
                 **options)


def race(*timers, least_runs=1):
    """The median of each. They take turns, so that a slow spell of the machine meets them all."""
    results = [[] for _ in timers]
    for _ in range(MOST_RUNS):
        for run, times in zip(timers, results):
            if len(times) < least_runs or sum(times) < ENOUGH_SECONDS:
                times.append(run())
    return [median(times) for times in results]


def paired_ratio(first, second, pairs):
    """For a difference of a few percent: the median ratio of many runs that are next to each other,
    in either order."""
    ratios = []
    for turn in range(pairs):
        times = [run() for run in ((second, first) if turn % 2 else (first, second))]
        ratios.append(times[turn % 2] / times[1 - turn % 2])
    return median(ratios)


def report_command(data, threads):
    return ITRACE, "report", "-i", data, "-j", threads


def report_timer(data, threads=1):
    return timer(*report_command(data, threads))


def private_memory(*command):
    """The most bytes that were in memory and not those of a file. The kernel keeps no such peak."""
    process, peak = start(command, "/dev/null"), 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max(peak, sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))))
        time.sleep(MEMORY_POLL_SECONDS)
    finish(process)
    return peak * 1024


def note(text):
    print(f"  {text}", flush=True)


def show(label, value, unit="x", least=None, most=None, detail=""):
    target = verdict = ""
    if least is not None:
        target, verdict = f">= {least}{unit}", "met" if value >= least else "MISSED"
    if most is not None:
        target, verdict = f"<= {most}{unit}", "met" if value <= most else "MISSED"
    note(f"{label:46} {value:8.2f}{unit:4} {target:10} {verdict:6} {detail}".rstrip())
    return value


def show_ratio(label, numerator, denominator, **target):
    """Of two times. Returns it."""
    return show(label, numerator / denominator, detail=f"{numerator:.3f} s / {denominator:.3f} s",
                **target)
