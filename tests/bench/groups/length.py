"""Time and memory for a trace ten times as long."""

from measuring import MIB, private_memory, race, report_command, report_timer, show, show_ratio


def compare_with_tenfold(programs, times):
    """gzip packs its input so many times, and then ten times as often."""
    short, long = (programs.recording("gzip" if count == 1 else f"gzip-x{count}",
                                      programs.gzip(count)) for count in (times, 10 * times))
    counts = [programs.report(data)["summary"]["instructions"] for data in (short, long)]
    assert 9 < counts[1] / counts[0] < 10.1, counts
    seconds = race(report_timer(long, 2), report_timer(short, 2), least_runs=5)
    show_ratio("time with -j2, long / short", *seconds, most=11)
    more, less = (private_memory(*report_command(data, 2)) / MIB for data in (long, short))
    show("private memory with -j2, long / short", more / less, most=1.2,
         detail=f"{more:.1f} MiB / {less:.1f} MiB")
    return long


def measure(programs):
    compare_with_tenfold(programs, 1)
