"""Each view of report against the block report, on one thread."""

from measuring import report_command, report_seconds, seconds, show_ratio

MOST_TIMES_BLOCKS = {"function": 1.5, "dso": 1.5, "thread": 1.5, "line": 1.5, "edge": 1.5,
                     "loop": 1.5, "caller": 5, "function --children": 5}


def measure(programs):
    for name in programs.commands:
        data = programs.recording(name)
        blocks = report_seconds(data)
        for view, most in MOST_TIMES_BLOCKS.items():
            show_ratio(f"{name}: --by {view} / block",
                       seconds(*report_command(data, 1), "--by", *view.split()), blocks, most=most)
