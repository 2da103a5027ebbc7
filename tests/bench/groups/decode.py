"""Intel PT: report against libipt, on two threads, and against the program itself."""

from statistics import geometric_mean

from measuring import (MIB, private_memory, race, report_command, report_timer, show, show_ratio,
                       timer)
from peers import libipt_seconds

MOST_TIMES_NATIVE = {"gzip": 1, "cc1": 1.5}


def measure(programs):
    against_libipt, speedups = [], []
    for name, command in programs.commands.items():
        data = programs.recording(name)
        libipt = libipt_seconds(data, programs.report(data))
        alone, paired, native = race(report_timer(data, 1), report_timer(data, 2), timer(*command))
        against_libipt.append(show_ratio(f"{name}: libipt / report -j1", libipt, alone, least=20))
        speedups.append(show_ratio(f"{name}: report -j1 / -j2", alone, paired))
        show_ratio(f"{name}: report -j2 / native run", paired, native,
                   most=MOST_TIMES_NATIVE.get(name))
    show("geometric mean: libipt / report -j1", geometric_mean(against_libipt), least=45)
    show("geometric mean: report -j1 / -j2", geometric_mean(speedups), least=1.7)
    show("cc1: peak private memory with -j2",
         private_memory(*report_command(programs.recording("cc1"), 2)) / MIB, " MiB", most=256)
