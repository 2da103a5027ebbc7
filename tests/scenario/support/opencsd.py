"""The ranges that OpenCSD finds in a CoreSight input, and those that itrace's flow events give."""

from collections import defaultdict

import pytest

from harness import header_version, run
from oracles import TOOLS


def parse_elements(lines):
    """{trace id: [(start, end, "E" or "N") for a range, else the words of the element]}"""
    elements = defaultdict(list)
    for trace_id, kind, *words in map(str.split, lines):
        is_range = kind == "range"
        elements[int(trace_id)].append((int(words[0], 16), int(words[1], 16), words[3]) if is_range
                                       else " ".join([kind, *words]))
    return dict(elements)


def require_opencsd():
    if not (TOOLS / "opencsd").exists():
        pytest.skip("this build has no OpenCSD")
    return TOOLS / "opencsd"


def opencsd_version():
    return header_version("opencsd/ocsd_if_version.h", "OCSD_VER")


def opencsd_elements(path):
    return parse_elements(run(require_opencsd(), path).stdout.splitlines()[:-1])


def opencsd_totals(path):
    return run(require_opencsd(), "--count", path).stdout.strip()


def own_elements(path, step=65536):
    return parse_elements(run(TOOLS / "opencsd_flow", path, step).stdout.splitlines())


def ranges_of(elements):
    return [element for element in elements if isinstance(element, tuple)]


def assert_same_elements(actual, expected):
    """Says briefly where two lists differ, since they are too long to be printed."""
    assert expected, "there is nothing to compare with"
    for index, (ours, theirs) in enumerate(zip(actual, expected)):
        assert ours == theirs, f"element {index}, after {expected[max(index - 3, 0):index]}"
    assert len(actual) == len(expected)
