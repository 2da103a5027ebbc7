"""Counts instructions without itrace's decoder, and holds a report against such counts.

A place is (path of an image, ELF virtual address). Counts map a place to how often it ran. A
profile maps a place to an Instruction, which also tells where blocks begin and end.
"""

import itertools
import re
import struct
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import BUILD, require, run

TOOLS = BUILD / "oracle"
STEPPER_UNSUPPORTED = 77
PT_LOAD = 1
GENERATED_CODE = "/itrace-generated-code-"


@dataclass
class Instruction:
    size: int
    is_branch: bool
    is_target: bool | None = False  # whether a branch went to it; None if that is not known
    count: int = 0


def counts_of(profile):
    return {place: instruction.count for place, instruction in profile.items()}


def profile_of(flow, code, targets):
    """The profile of a list of places, where code[place] is (size, is_branch)."""
    return {place: Instruction(*code[place], place in targets, count)
            for place, count in Counter(flow).items()}


class Places:
    """Turns offsets in ELF files into places. Generated code has no file, and so no path."""

    def __init__(self):
        self.segments = {}

    @staticmethod
    def read_segments(path):
        with open(path, "rb") as file:
            table, entry_size, count = struct.unpack("<32xQ14xHH", file.read(58))
            file.seek(table)
            headers = [struct.unpack_from("<I4xQQ8xQ", file.read(entry_size)) for _ in range(count)]
        return [header[1:] for header in headers if header[0] == PT_LOAD]

    def at(self, path, offset):
        if path.startswith(GENERATED_CODE):
            return None, offset
        if path == "[vdso]":  # linked at 0
            return path, offset
        if path not in self.segments:
            self.segments[path] = self.read_segments(path)
        for start, address, size in self.segments[path]:
            if start <= offset < start + size:
                return path, address + offset - start
        raise AssertionError(f"{path} loads nothing from offset {offset:#x}")


def parse_libipt_profile(text):
    places, profile = Places(), {}
    for line in text.splitlines():
        count, offset, size, is_branch, is_target, path = line.split(" ", 5)
        instruction = profile.setdefault(places.at(path, int(offset)),
                                         Instruction(int(size), is_branch == "1"))
        instruction.count += int(count)
        instruction.is_target = instruction.is_target or {"0": False, "1": True}.get(is_target)
    return profile


def libipt_profile(data="perf.data", decoder="instructions"):
    """By libipt's "instructions" decoder, or by "blocks", which is faster but has no targets.

    The recording must be a full one that decodes without errors, from files that are still there.
    """
    return parse_libipt_profile(run(TOOLS / "libipt", decoder, data).stdout)


def perf_script(*arguments, data="perf.data"):
    """The lines that stock perf prints. It reports decoding errors among them, and exits with 0."""
    output = run(require("perf"), "script", "-i", data, *arguments).stdout
    errors = re.findall(r".*instruction trace error.*", output)
    assert not errors, f"perf cannot decode {data}: {errors[:5]}"
    return output.splitlines()


def perf_counts(data="perf.data", sizes_from=None):
    """By stock perf, which takes a second for two million instructions.

    With a profile to take the sizes of instructions from, it needs only perf's branches, which is
    several times faster.
    """
    places, counts = Places(), Counter()
    for line in perf_script("--itrace=be" if sizes_from else "--itrace=i1ie", "-F", "ip",
                            "--dlfilter", TOOLS / "perf_counts.so", data=data):
        *numbers, path = line.split(" ", 3)
        count, offset, end = map(int, numbers)
        while offset < end:
            place = places.at(path, offset)
            counts[place] += count
            offset += sizes_from[place].size if sizes_from else 1
    return dict(counts)


def disassemble(program):
    """{address: (size, text)}, by objdump."""
    listing = run(require("objdump"), "-d", "--insn-width=15", program).stdout
    return {int(address, 16): (len(code.split()), text)
            for address, code, text in re.findall(r"^ *(\w+):\t(.*?)\t(.*)", listing, re.M)}


def function_ranges(program, names):
    symbols = re.findall(r"(\w+) (\w+) [tT] (\w+)", run(require("nm"), "-S", program).stdout)
    return [range(int(start, 16), int(start, 16) + int(size, 16))
            for start, size, name in symbols if name in names]


def single_steps(*command, **options):
    """The address of each step of a command on the real CPU."""
    result = run(TOOLS / "stepper", "steps", *command, status=None, **options)
    if result.returncode == STEPPER_UNSUPPORTED:
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr
    return [int(line, 16) for line in Path("steps").read_text().split()]


def ptrace_counts(*command, **options):
    """By single-stepping any program, its dynamic linker too. Nothing in it may jump to itself."""
    steps = Counter(address for address, _ in itertools.groupby(single_steps(*command, **options)))
    mappings = [(int(start, 16), int(end, 16), int(offset, 16), path) for start, end, offset, path
                in re.findall(r"(\w+)-(\w+) ..x. (\w+) \S+ \d+ +(.*)",
                              Path("steps.maps").read_text())]
    places = Places()
    return {next(places.at(path, address - start + offset)
                 for start, end, offset, path in mappings if start <= address < end): count
            for address, count in steps.items()}


def ptrace_profile(program, *arguments):
    """By single-stepping a static program, which is not position-independent, on the real CPU."""
    listing = disassemble(program)
    steps = single_steps(program, *arguments)
    flow = [(str(program), address) for previous, address in zip([None] + steps, steps)
            if address != previous or not listing[address][1].startswith("rep")]
    branch = re.compile(r"(\w+ )?(j\w+|call|ret|loop\w*|syscall|int)\b")
    code = {(str(program), address): (size, bool(branch.match(text)))
            for address, (size, text) in listing.items()}
    return profile_of(flow, code, {to for source, to in zip(flow, flow[1:]) if code[source][1]})


def describe(place):
    return f"{place[0]} at {place[1]:#x}"


def assert_same_counts(actual, expected):
    """Says briefly where two sets of counts differ, since they are too large to be printed."""
    assert expected, "there are no counts to compare with"
    wrong = sorted(place for place in actual.keys() | expected.keys()
                   if actual.get(place, 0) != expected.get(place, 0))
    assert not wrong, f"{len(wrong)} counts differ:\n" + "\n".join(
        f"{describe(place)}: {actual.get(place, 0)}, not {expected.get(place, 0)}"
        for place in wrong[:10])


class BlockChecker:
    """Holds rows against the definition of a block."""

    def __init__(self, profile):
        self.profile = profile
        self.covered = set()
        self.falls_from = defaultdict(list)
        for (path, address), instruction in profile.items():
            if not instruction.is_branch:
                self.falls_from[path, address + instruction.size].append((path, address))

    def may_start_block(self, place):
        # Two instructions fall into one after a jump over a prefix, and blocks cannot overlap.
        sources = self.falls_from[place]
        return (self.profile[place].is_target is not False or len(sources) != 1
                or not self.profile[sources[0]].count)

    def walk(self, place, length):
        """The instructions of a row. One that was left half way may have a tail that never ran."""
        instructions = []
        while len(instructions) < length and place in self.profile:
            instruction = self.profile[place]
            assert place not in self.covered, f"{describe(place)} is in two blocks"
            if instructions:
                assert not instructions[-1].is_branch, f"a branch precedes {describe(place)}"
                assert not instruction.is_target, f"a branch went to {describe(place)}"
            self.covered.add(place)
            instructions.append(instruction)
            place = place[0], place[1] + instruction.size
        return instructions

    def check_row(self, row):
        place = row["dso"], int(row["address"], 16)
        assert place in self.profile, f"this never ran: {row}"
        assert self.may_start_block(place), f"nothing makes a block start here: {row}"
        instructions = self.walk(place, row["length"])
        assert len(instructions) == row["length"] or not instructions[-1].is_branch, row
        counts = [instruction.count for instruction in instructions]
        assert any(counts), f"this never ran: {row}"
        assert (row["count"], row["instructions"]) == (counts[0], sum(counts)), f"{row}: {counts}"


def check_rows(rows, profile):
    """The rows are exactly the blocks of the profile."""
    assert profile, "there is no profile to compare with"
    checker = BlockChecker(profile)
    for row in rows:
        checker.check_row(row)
    missing = sorted(place for place in profile.keys() - checker.covered if profile[place].count)
    assert not missing, f"{len(missing)} instructions are in no block: {describe(missing[0])}, ..."


def check_report(report, profile):
    """A whole report by block, from `report --format json`, says exactly what the profile does."""
    check_rows(report["rows"], profile)
    assert report["summary"]["instructions"] == sum(counts_of(profile).values())
    sizes = [row["instructions"] for row in report["rows"]]
    assert sizes == sorted(sizes, reverse=True), "the rows are not sorted"
