"""The same for a trace of over 4 GiB. It takes that much disk, and runs only when it is named."""

from groups.length import compare_with_tenfold

OPTIONAL = True


def measure(programs):
    long = compare_with_tenfold(programs, 10)
    assert programs.quick or long.stat().st_size > 4 * 2**30
