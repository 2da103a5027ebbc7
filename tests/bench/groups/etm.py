"""CoreSight ETMv4: report against OpenCSD, on AArch64 programs."""

from statistics import geometric_mean

from measuring import report_timer, show, show_ratio
from peers import race_opencsd


def measure(programs):
    against_opencsd = []
    for name, command in programs.arm_commands().items():
        data = programs.recording(f"arm-{name}", command)
        opencsd, alone, paired = race_opencsd(data, programs.report(data), report_timer(data, 1),
                                              report_timer(data, 2))
        against_opencsd.append(
            show_ratio(f"{name}: OpenCSD / report -j1", opencsd, alone, least=20))
        show_ratio(f"{name}: report -j1 / -j2", alone, paired)
    show("geometric mean: OpenCSD / report -j1", geometric_mean(against_opencsd), least=40)
