"""Random programs with known runs: every way of decoding their trace gives just that run."""

from collections import Counter

import pytest

from arm_execution import Execution, Program
from coresight import frames, interleaved
from harness import report
from opencsd import assert_same_elements, opencsd_elements, own_elements, ranges_of, require_opencsd

FEATURES = [
    "",
    "exceptions syncs timing",
    "return_stack exceptions syncs timing",
    "broadcast exceptions syncs",
    "ete sources exceptions syncs",
    "ete sources return_stack exceptions syncs timing",
    "aarch32 exceptions syncs",
    "aarch32 return_stack exceptions syncs timing",
    "aarch32 ete sources broadcast exceptions",
]
NO_GAPS = {"overflow": 0, "lost": 0, "no_code": 0, "bad_packet": 0}


def execute(features, **options):
    if "aarch32" in features:
        require_opencsd()
    return Execution(*features.split(), **options)


def check_counts(result, counts):
    assert result["summary"]["gaps"] == NO_GAPS
    assert result["summary"]["instructions"] == sum(counts.values())
    for row in result["rows"]:
        start = int(row["address"], 16)
        ran = [counts[start + 4 * i] for i in range(row["length"])]
        assert (row["count"], row["instructions"]) == (ran[0], sum(ran)), row


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("features", FEATURES)
def test_ranges_and_counts_are_the_truth(features, seed):
    execution = execute(features, seed=seed)
    snapshot = execution.snapshot()
    for step in 65536, 1 + 20 * seed:
        elements = own_elements(snapshot, step)[0x10]
        assert_same_elements(ranges_of(elements), execution.ranges)
        assert Counter(elements)["exception"] == execution.exceptions
    check_counts(report("-i", snapshot), execution.counts)


@pytest.mark.parametrize("features", FEATURES)
def test_opencsd_agrees_with_the_truth(features):
    execution = execute(features)
    ranges = ranges_of(opencsd_elements(execution.snapshot())[0x10])
    assert_same_elements(ranges, execution.ranges)


@pytest.mark.parametrize("features", ["exceptions syncs timing", "return_stack exceptions syncs"])
def test_several_units_in_one_buffer(features):
    program = Program(7)
    executions = {trace_id: execute(features, seed=trace_id, program=program, steps=2000)
                  for trace_id in (0x01, 0x12, 0x6F)}
    trace = frames(*interleaved({trace_id: e.trace for trace_id, e in executions.items()}))
    snapshot = executions[0x12].snapshot(trace, form="coresight", trace_ids=executions)
    elements = own_elements(snapshot)
    for trace_id, execution in executions.items():
        assert_same_elements(ranges_of(elements[trace_id]), execution.ranges)
    check_counts(report("-i", snapshot), sum((e.counts for e in executions.values()), Counter()))


@pytest.mark.parametrize("features, framed", [
    ("exceptions syncs timing", True),
    ("ete sources return_stack exceptions syncs", False),
    ("aarch32 exceptions syncs", True),
])
def test_any_number_of_threads_gives_the_same_report(features, framed):
    execution = execute(features, seed=5)
    trace = frames((0x10, execution.trace)) if framed else execution.trace
    repeats = 3_000_000 // len(trace)
    snapshot = execution.snapshot(trace * repeats, form="coresight" if framed else "source_data")
    for by in "block", "edge":
        alone, *together = (report("-i", snapshot, "--by", by, "-j", jobs) for jobs in (1, 2, 5))
        assert together == [alone, alone]
        if by == "block":
            check_counts(alone, Counter({at: n * repeats for at, n in execution.counts.items()}))
