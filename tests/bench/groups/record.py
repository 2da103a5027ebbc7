"""Emulated recording against QEMU alone, and against callgrind."""

from pathlib import Path
from statistics import geometric_mean

from harness import ITRACE
from measuring import race, show, show_ratio, timer


def remove_output():
    Path("timed.data").unlink(missing_ok=True)


def measure(programs):
    costs, gains = [], []
    for name, command in programs.commands.items():
        recording, qemu, callgrind = race(
            timer(ITRACE, "record", "-e", "emulated//", "-o", "timed.data", "--", *command,
                  before=remove_output),
            timer("qemu-x86_64", *command),
            timer("valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out", *command))
        remove_output()
        costs.append(show_ratio(f"{name}: record / QEMU alone", recording, qemu))
        gains.append(show_ratio(f"{name}: callgrind / record", callgrind, recording))
    show("geometric mean: record / QEMU alone", geometric_mean(costs), most=2)
    show("geometric mean: callgrind / record", geometric_mean(gains), least=3)
