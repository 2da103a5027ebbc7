"""Three views of a recording from the guest: its bytes, stock perf's and itrace's."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Callable

import streams
from harness import report, run
from perfdata import PerfData


@dataclass(frozen=True)
class Unit:
    name: str
    model: str
    event: str
    read: Callable


PT = Unit("pt", "pt", "intel_pt//u", streams.read_pt)
ETR = Unit("etr", "etm4", "cs_etm//u", streams.read_formatted_etm)
TRBE = Unit("trbe", "ete", "cs_etm//u", streams.read_raw_etm)
UNITS = [PT, ETR, TRBE]

BRANCH = re.compile(r"\s*(\d+)\s+\w+ (\S+) =>\s+\w+ (\S+)")


def instructions(numbers):
    """What the routine runs for these numbers, on either architecture."""
    return sum(3 + 4 * streams.BITS + number.bit_count() for number in numbers)


def traced(result):
    """The sorted (number, thread) pairs that the speller says a trace unit took."""
    lines = map(str.split, result.text("traced").splitlines())
    return sorted((int(number), int(tid)) for tid, number in lines)


def numbers_of(pairs):
    return [number for number, _ in pairs]


def stored_calls(unit, path, cut=False):
    """The calls in each chunk of a file. Every byte of trace must belong to one."""
    return [unit.read(chunk.data, cut) for chunk in PerfData(path).chunks]


def stored(unit, path):
    return sorted(call.number for calls in stored_calls(unit, path) for call in calls)


def snapped(unit, path):
    """The numbers in an overwritten trace, each once, since snapshots may overlap."""
    return sorted({call.number for calls in stored_calls(unit, path, cut=True) for call in calls})


def reachable(unit, path):
    """Those of them that follow a sync point."""
    chunks = stored_calls(unit, path, cut=True)
    return sorted({call.number for calls in chunks for call in calls if call.synced})


def spelled_by(branches):
    """The number that a call's taken branches spell. A forward branch skips a bit that is 0."""
    number, bit = (1 << streams.BITS) - 1, 0
    for source, target in branches:
        if target > source:
            number &= ~(1 << bit)
        else:
            bit += 1
    assert bit == streams.BITS - 1
    return number


def perf_branches(path):
    """perf reads the trace of a piped recording only from a pipe."""
    piped = PerfData(path).piped
    return run("perf", "script", "-f", "-i", "-" if piped else path, "--itrace=be", "-F",
               "tid,ip,addr,sym,symoff", input=path.read_bytes() if piped else b"",
               text=False).stdout.decode()


def decoded_by_perf(path, losses=False):
    """The sorted (number, thread) pairs in stock perf's branches."""
    calls, current = [], {}
    for line in perf_branches(path).splitlines():
        if "trace error" in line:
            assert losses and "Lost trace data" in line
        elif match := BRANCH.match(line):
            tid = int(match[1])
            (routine, _, source), (next_routine, _, target) = (
                place.partition("+") for place in match.group(2, 3))
            if target == "0x0":
                current[tid] = []
                calls.append((tid, next_routine, current[tid]))
            elif source and routine == next_routine:
                current[tid].append((int(source, 16), int(target, 16)))
    pairs = [(spelled_by(branches), tid) for tid, _, branches in calls]
    for (number, _), (_, routine, _) in zip(pairs, calls):
        assert routine in ("spell_in_kernel", "spell_odd" if number % 2 else "spell_even")
    return sorted(pairs)


def check_report(path, pairs):
    """itrace must give each thread the instructions of its numbers. Returns its report."""
    expected = Counter()
    for number, tid in pairs:
        expected[tid] += instructions([number])
    answer = report("-i", path, "--by", "thread")
    assert {row["tid"]: row["instructions"] for row in answer["rows"]} == expected
    assert answer["summary"]["instructions"] == expected.total()
    assert not answer["emulated"]
    return answer


def check_full(unit, result, numbers, name="perf.data"):
    """All three views show these numbers and no others, each with its thread."""
    path, pairs = result.folder / name, traced(result)
    assert numbers_of(pairs) == list(numbers)
    assert stored(unit, path) == list(numbers)
    assert decoded_by_perf(path) == pairs
    answer = check_report(path, pairs)
    assert answer["mode"] == "full" and answer["source"] == unit.event.split("/")[0]
    assert answer["exact"] or unit is TRBE, answer["summary"]
    assert "lost" not in result.stderr
    return answer


def check_overwritten(unit, result, name="perf.data"):
    """Both decoders find each number that follows a sync point, once. Returns itrace's report."""
    path = result.folder / name
    numbers = set(reachable(unit, path))
    pairs = [pair for pair in traced(result) if pair[0] in numbers]
    assert pairs and len(pairs) == len(numbers)
    by_perf = decoded_by_perf(path)
    if unit is PT:
        assert by_perf == pairs
    else:
        # perf drops a CoreSight run whose beginning was overwritten.
        assert by_perf and set(by_perf) <= set(pairs)
    return check_report(path, pairs)
