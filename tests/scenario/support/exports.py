"""What the tests of the exports know of tests/workloads/known.c, and readers for the formats."""

import gzip
import re
import shlex
from collections import Counter, defaultdict
from pathlib import Path

from harness import WORKLOADS, itrace, line_in, report

SOURCE = WORKLOADS / "known.c"
CALLS = {"main": 1, "choose": 1000, "rare": 100, "common": 900, "descend": 20, "farewell": 1}


def line_of(comment):
    return line_in(SOURCE, f"/* {comment} */")


LINES = {line_of("in rare"): 100, line_of("in common"): 900, line_of("in never"): 0,
         line_of("the choice"): 1000, line_of("after the choice"): 1000}


def export(to, *arguments, **options):
    return itrace("export", "--to", to, *arguments, **options)


def consumer(result):
    """The words of the command that an export printed."""
    return shlex.split(result.stderr.splitlines()[-1])


def own_instructions(*arguments):
    """Of each function of CALLS, as the report has them."""
    rows = report("--by", "function", *arguments)["rows"]
    return {row["symbol"]: row["instructions"] for row in rows if row["symbol"] in CALLS}


def known(counts):
    """The part of a mapping that is about the functions of CALLS."""
    return {name: counts.get(name) for name in CALLS}


def read_lcov(text):
    """The lines, functions and branches of known.c."""
    record = next(part for part in text.split("end_of_record") if f"SF:{SOURCE}\n" in part)
    lines = {int(line): int(count) for line, count in re.findall(r"^DA:(\d+),(\d+)", record, re.M)}
    calls = {name: int(count) for count, name in re.findall(r"^FNDA:(\d+),(.*)", record, re.M)}
    branches = defaultdict(list)
    for line, count in re.findall(r"^BRDA:(\d+),\d+,\d+,(.*)", record, re.M):
        branches[int(line)].append(count)
    return lines, calls, branches


def read_folded(text):
    stacks = Counter()
    for line in text.splitlines():
        stack, weight = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(weight)
    return stacks


def read_varint(data, position):
    value = shift = 0
    while data[position] & 0x80:
        value |= (data[position] & 0x7f) << shift
        position, shift = position + 1, shift + 7
    return value | data[position] << shift, position + 1


def read_message(data):
    """A protocol buffer, as the list of the values of each field."""
    fields, position = defaultdict(list), 0
    while position < len(data):
        tag, position = read_varint(data, position)
        value, position = read_varint(data, position)
        if tag & 7:
            value, position = data[position:position + value], position + value
        fields[tag >> 3].append(value)
    return fields


def read_pprof(path):
    """As read_folded() gives it."""
    profile = read_message(gzip.decompress(Path(path).read_bytes()))
    names = {function[1][0]: profile[6][function[2][0]].decode()
             for function in map(read_message, profile[5])}
    places = {place[1][0]: [names[read_message(line)[1][0]] for line in place[4]]
              for place in map(read_message, profile[4])}
    stacks = Counter()
    for sample in map(read_message, profile[2]):
        stack = [name for place in sample[1] for name in places[place]]
        stacks[tuple(reversed(stack))] += sample[2][-1]
    return +stacks
