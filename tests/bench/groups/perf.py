"""Against stock perf, on traces small enough for it."""

from pathlib import Path

import oracles
from harness import ITRACE
from measuring import MIB, report_seconds, seconds, show_ratio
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
    perf = seconds("perf", "report", "-i", data, "--itrace=be", "--stdio", output="perf.out")
    assert "trace error" not in Path("perf.out").read_text() + Path("stderr").read_text()
    show_ratio("gzip: perf report --itrace=b / report -j1", perf, report_seconds(data), least=300)


def measure_script(programs):
    data = gzip_recording(programs, 50)
    profile = oracles.libipt_profile(data)
    oracles.check_report(programs.report(data), profile)
    oracles.assert_same_counts(oracles.perf_counts(data, profile), oracles.counts_of(profile))

    output, times, lines = Path("script.out"), [], []
    for program in ("perf", ITRACE):
        times.append(seconds(program, "script", "-i", data, "--itrace=b", output=output,
                             before=lambda: output.unlink(missing_ok=True)))
        lines.append(count_lines(output))
    output.unlink()
    assert lines[0] == lines[1], f"perf has {lines[0]} branches, and itrace {lines[1]}"
    show_ratio("gzip: script --itrace=b, perf / itrace", *times, least=15)


def measure_snapshots(programs):
    for name in ("gzip", "cc1"):
        data = programs.recording(f"{name}-snapshot", programs.commands[name],
                                  flags=[f"-Se{SNAPSHOT_SIZE}", f"-m,{SNAPSHOT_SIZE // MIB}M"])
        programs.report(data)
        perf = seconds("perf", "script", "-i", data, "--itrace=e", output="perf.out")
        assert not Path("perf.out").read_text(), "perf has decoding errors"
        show_ratio(f"{name}: 4 MiB snapshot, report / perf script e",
                   seconds(ITRACE, "report", "-i", data), perf, most=0.1)


def measure(programs):
    measure_report(programs)
    measure_script(programs)
    measure_snapshots(programs)
