"""Against stock perf, on traces small enough for it."""

from functools import partial
from pathlib import Path

import oracles
from harness import ITRACE
from measuring import MIB, race, report_timer, show_ratio, timer
from programs import made_once

SNAPSHOT_SIZE = 4 * MIB


def gzip_recording(programs, fraction):
    text = programs.text.read_bytes()
    text = text[:len(text) // fraction]
    part = made_once(f"text-{fraction}", lambda path: path.write_bytes(text))
    return programs.recording(f"gzip-{fraction}", ["/usr/bin/gzip", "-6", "-c", part])


def count_lines(path):
    with open(path, "rb") as file:
        return sum(1 for _ in file)


def measure_report(programs):
    data = gzip_recording(programs, 5)
    programs.report(data)
    ours, = race(report_timer(data))
    perf, = race(timer("perf", "report", "-i", data, "--itrace=be", "--stdio", output="perf.out"))
    assert "trace error" not in Path("perf.out").read_text() + Path("stderr").read_text()
    show_ratio("gzip: perf report --itrace=b / report -j1", perf, ours, least=300)


def measure_script(programs):
    data = gzip_recording(programs, 50)
    profile = oracles.libipt_profile(data)
    oracles.check_report(programs.report(data), profile)
    oracles.assert_same_counts(oracles.perf_counts(data, profile), oracles.counts_of(profile))

    outputs = {"perf": Path("perf.out"), ITRACE: Path("script.out")}
    times = race(*(timer(program, "script", "-i", data, "--itrace=b", output=output,
                         before=partial(output.unlink, missing_ok=True))
                   for program, output in outputs.items()))
    lines = [count_lines(output) for output in outputs.values()]
    for output in outputs.values():
        output.unlink()
    assert lines[0] == lines[1], f"perf has {lines[0]} branches, and itrace {lines[1]}"
    show_ratio("gzip: script --itrace=b, perf / itrace", *times, least=15)


def measure_snapshots(programs):
    for name in ("gzip", "cc1"):
        data = programs.recording(f"{name}-snapshot", programs.commands[name],
                                  flags=[f"-Se{SNAPSHOT_SIZE}", f"-m,{SNAPSHOT_SIZE // MIB}M"])
        programs.report(data)
        times = race(timer(ITRACE, "report", "-i", data),
                     timer("perf", "script", "-i", data, "--itrace=e", output="perf.out"))
        assert not Path("perf.out").read_text(), "perf has decoding errors"
        show_ratio(f"{name}: 4 MiB snapshot, report / perf script e", *times, most=0.1)


def measure(programs):
    measure_report(programs)
    measure_script(programs)
    measure_snapshots(programs)
