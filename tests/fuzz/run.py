"""Runs the fuzz targets, each in a temporary copy of the stage that seeds.py built.

A target first replays its seeds and the inputs in tests/fuzz/inputs/TARGET, each of which once
showed a fault. Then it makes a fixed number of runs from a fixed seed. With --seconds it runs for
that long instead, from a new seed, and keeps its corpus for the next time.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

KEPT = Path(__file__).resolve().parent / "inputs"
RUNS = dict(perfdata=2000, pt=1000, etm=1000, snapshot=2000, jitdump=2000, archive=2000,
            profile=2000, strings=10000)
# The time is there to end a hang. No input of 16 KiB has a reason to ask for a gibibyte at once.
LIMITS = ["-max_len=16384", "-timeout=120", "-malloc_limit_mb=1024", "-rss_limit_mb=3072"]
REPORT_LINES = 60


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(build, seconds, target):
    """Returns whether the target passed."""
    findings, started = build / "findings" / target, cpu_seconds()
    findings.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="itrace-fuzz-") as folder:
        stage = shutil.copytree(build / "seeds" / "stage", Path(folder, "stage"), symlinks=True)
        corpus = (build if seconds else Path(folder)) / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={RUNS[target]}"]
        environment = dict(PATH=os.environ["PATH"], HOME=stage, UBSAN_OPTIONS="print_stacktrace=1")
        result = subprocess.run(
            [build / "itrace-fuzz", f"--target={target}", *length, *LIMITS, "-close_fd_mask=3",
             "-reload=0", "-print_funcs=0", "-print_final_stats=1", f"-artifact_prefix={findings}/",
             corpus, build / "seeds" / target, *KEPT.glob(target)],
            cwd=stage, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
            errors="replace")
    (build / f"{target}.log").write_text(result.stderr)
    runs, edges = ((re.findall(pattern, result.stderr) or ["?"])[-1]
                   for pattern in (r"number_of_executed_units: (\d+)", r" cov: (\d+)"))
    print(f"{target}: {'FAILED' if result.returncode else 'passed'}, {runs} runs, {edges} edges, "
          f"{cpu_seconds() - started:.0f} s of CPU", flush=True)
    if result.returncode:
        print(*result.stderr.splitlines()[-REPORT_LINES:], sep="\n", flush=True)
    return not result.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int)
    options = parser.parse_args()
    if not set(options.targets) <= set(RUNS):
        parser.error(f"the targets are {', '.join(RUNS)}")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(fuzz, options.build.resolve(), options.seconds),
                                options.targets or RUNS))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
