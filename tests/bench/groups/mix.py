"""The same executions with hardware's mix: timing, padding, filters, interrupts, two CPUs."""

from statistics import geometric_mean

from hardware import reencode
from measuring import race, report_command, report_timer, show, show_ratio, timer
from peers import libipt_seconds
from programs import made_once


def outside_libc(report):
    return sum(row["instructions"] for row in report["rows"] if "libc.so" not in row["dso"])


def measure(programs):
    against_libipt = []
    for name in programs.commands:
        plain = programs.recording(name)
        mixed = made_once(f"{name}-filtered-mix.data", lambda path: reencode(plain, path, "filter"))
        report = programs.report(mixed)
        assert report["summary"]["instructions"] == outside_libc(programs.report(plain))
        taken, paired, unmixed = race(report_timer(mixed), report_timer(mixed, 2),
                                      report_timer(plain))
        show_ratio(f"{name}: report -j1, mix / plain", taken, unmixed, most=1.5)
        against_libipt.append(show_ratio(f"{name}: libipt / report -j1",
                                         libipt_seconds(mixed, report), taken, least=15))
        show_ratio(f"{name}: report -j1 / -j2", taken, paired)
        show_ratio(f"{name}: time / instructions, with CYC",
                   *race(timer(*report_command(mixed, 1), "--weight", "time")), taken, most=2)
    show("geometric mean: libipt / report -j1", geometric_mean(against_libipt), least=30)
