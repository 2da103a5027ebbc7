"""Long TNT packets and deferred TIPs, in hardware's mix without CYC: report against libipt."""

from hardware import reencode
from measuring import race, report_timer, show_ratio
from peers import libipt_seconds
from programs import made_once


def measure(programs):
    for name in "gzip", "python3":
        plain = programs.recording(name)
        data = made_once(f"{name}-long-mix.data", lambda path: reencode(plain, path, "long"))
        show_ratio(f"{name}: libipt / report -j1", libipt_seconds(data, programs.report(data)),
                   *race(report_timer(data)))
