"""A system call every few hundred instructions, in hardware's mix: report against libipt."""

from hardware import reencode
from measuring import race, report_timer, show_ratio
from peers import libipt_seconds
from programs import made_once

BLOCKS = 500000


def measure(programs):
    plain = programs.recording("dd", ["/usr/bin/dd", "if=/dev/zero", "bs=64", "conv=ucase",
                                      f"count={programs.scaled(BLOCKS)}", "status=none"])
    mixed = made_once("dd-mix.data", lambda path: reencode(plain, path))
    report = programs.report(mixed)
    distance = report["summary"]["instructions"] // (2 * programs.scaled(BLOCKS))
    show_ratio(f"one in {distance} instructions: libipt / report -j1",
               libipt_seconds(mixed, report), *race(report_timer(mixed)), least=20)
