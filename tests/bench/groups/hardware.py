"""Traces from hardware, as they are and repeated: report against libipt and OpenCSD.

ITRACE_PT_TRACES names a folder of NAME.pt, each with NAME.image, the memory from 0x400000 on.
ITRACE_BASELINE may name another build of itrace to compare with. The CoreSight capture is in
ITRACE_CORPUS.
"""

import os
import shutil
from pathlib import Path

import harness
from measuring import cpu_timer, note, race, report_timer, show_ratio
from peers import libipt_raw_seconds, race_opencsd
from programs import made_once

IMAGE_ADDRESS = 0x400000
PT_SIZE = 200_000_000
PT_SIZE_FOR_LIBIPT = 50_000_000
CAPTURE_SIZE = 50_000_000
# Against the release, commit f920b69.
LEAST_TIMES_BASELINE = {"mruby": 2.8, "unzip": 1.5}


def repeat(source, size, path):
    content = source.read_bytes()
    path.write_bytes(content * max(round(size / len(content)), 1))


def raw_input(trace, size):
    repeated = made_once(f"{trace.stem}-{size}.pt", lambda path: repeat(trace, size, path))
    return "--raw-pt", repeated, "--image", trace.with_suffix(".image")


def measure_pt(programs, trace):
    arguments = raw_input(trace, programs.scaled(PT_SIZE_FOR_LIBIPT))
    instructions = harness.report(*arguments)["summary"]["instructions"]
    note(f"{arguments[1]}: {instructions / 1e6:,.0f} M instructions")
    libipt = libipt_raw_seconds(arguments[1], f"{arguments[3]}@{IMAGE_ADDRESS:#x}", instructions)
    show_ratio(f"{trace.stem}: libipt / report -j1", libipt,
               *race(cpu_timer(harness.ITRACE, "report", "-j", 1, *arguments)))

    if not os.environ.get("ITRACE_BASELINE"):
        return
    arguments = raw_input(trace, programs.scaled(PT_SIZE))
    times = race(*(cpu_timer(itrace, "report", "-j", 1, *arguments)
                   for itrace in (os.environ["ITRACE_BASELINE"], harness.ITRACE)), least_runs=3)
    show_ratio(f"{arguments[1]}: baseline / report -j1", *times,
               least=LEAST_TIMES_BASELINE.get(trace.stem))


def repeat_capture(capture, size, folder):
    folder.mkdir(exist_ok=True)
    for file in capture.iterdir():
        shutil.copyfile(file, folder / file.name)
    repeat(capture / "cstrace.bin", size, folder / "cstrace.bin")


def measure_coresight(programs):
    capture = harness.corpus("coresight/bugfix-exact-match")
    repeated = made_once(f"{capture.name}-repeated", lambda path: repeat_capture(
        capture, programs.scaled(CAPTURE_SIZE), path))
    for folder, least in (capture, 20), (repeated, 50):
        times = race_opencsd(folder, harness.report("-i", folder), report_timer(folder))
        show_ratio(f"{folder.name}: OpenCSD / -j1", *times, least=least)


def measure(programs):
    if not os.environ.get("ITRACE_PT_TRACES"):
        note("ITRACE_PT_TRACES is not set, so Intel PT from hardware is left out")
    elif not (traces := sorted(Path(os.environ["ITRACE_PT_TRACES"]).glob("*.pt"))):
        note("ITRACE_PT_TRACES has no NAME.pt, so Intel PT from hardware is left out")
    else:
        for trace in traces:
            measure_pt(programs, trace)
    if os.environ.get("ITRACE_CORPUS"):
        measure_coresight(programs)
    else:
        note("ITRACE_CORPUS is not set, so CoreSight from hardware is left out")
