"""Each view of report against the block report, on one thread; stacks on two threads; and views by
time against the same by instructions."""

from statistics import geometric_mean

from measuring import race, report_command, report_timer, show, show_ratio, timer

MOST_TIMES_BLOCKS = {"function": 1.5, "dso": 1.5, "thread": 1.5, "line": 1.5, "edge": 1.5,
                     "loop": 1.5, "caller": 2.5, "function --children": 2.5}
TIMED_VIEWS = ["block", "function", "line", "function --children", "tree"]


def measure_time(name, data):
    for view in TIMED_VIEWS:
        command = *report_command(data, 1), "--by", *view.split()
        show_ratio(f"{name}: --by {view}, time / instructions",
                   *race(timer(*command, "--weight", "time"), timer(*command)), most=2)


def measure(programs):
    speedups = []
    for name in programs.commands:
        data = programs.recording(name)
        blocks, *times = race(report_timer(data),
                              *(timer(*report_command(data, 1), "--by", *view.split())
                                for view in MOST_TIMES_BLOCKS))
        for (view, most), taken in zip(MOST_TIMES_BLOCKS.items(), times):
            show_ratio(f"{name}: --by {view} / block", taken, blocks, most=most)
        measure_time(name, data)
        alone, paired = race(*(timer(*report_command(data, jobs), "--children") for jobs in (1, 2)))
        speedups.append(show_ratio(f"{name}: --children -j1 / -j2", alone, paired))
    show("geometric mean: --children -j1 / -j2", geometric_mean(speedups), least=1.6)
