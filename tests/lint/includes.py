"""Checks that includes run one way between folders, and never in a circle."""

import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# What each folder builds on. It may also use whatever those may.
USES = {
    "util/base": [],
    "util/isa": ["util/base"],
    "util/elf": ["util/base"],
    "util/image": ["util/elf", "util/isa"],
    "util/space": ["util/image"],
    "util/perfdata": ["util/base"],
    "util/archive": ["util/space", "util/perfdata"],
    "util/flow": ["util/space", "util/isa"],
    "util/trace": ["util/flow", "util/perfdata"],
    "util/pt": ["util/trace"],
    "util/etm": ["util/trace"],
    "util/session": ["util/archive", "util/trace"],
    "util/profile": ["util/session"],
    "util/analysis": ["util/profile"],
    "util/output": ["util/analysis"],
    "util/tui": ["util/output"],
    "util/library": ["util/profile"],
    "util/record": ["util/image", "util/isa", "util/perfdata"],
    "arch": ["util/record"],
    "cmd": ["arch", "util/library", "util/tui"],
}

# The record side shares these with the decoders.
FORMAT_HEADERS = re.compile(r"util/(pt|etm)/(encoder|info|packet|protocol)\.h")
RECORD_SIDE = {"arch", "util/record"}
# On the decode side, only this file may name a format.
FORMAT_TABLE = "util/session/formats.c"
FORMATS = {"util/pt", "util/etm"}


def folder_of(path):
    return next((folder for folder in USES if path.startswith(folder + "/")), None)


def reachable(folder):
    return {folder}.union(*(reachable(used) for used in USES[folder]))


def is_allowed(source, header):
    folder = folder_of(source)
    if folder is None:
        return False
    return (folder_of(header) in reachable(folder)
            or header.startswith("itrace/") and "util/library" in reachable(folder)
            or source == FORMAT_TABLE and folder_of(header) in FORMATS
            or folder in RECORD_SIDE and bool(FORMAT_HEADERS.fullmatch(header)))


def main():
    includes = {str(path.relative_to(ROOT)): re.findall(r'^#include "(.*)"', path.read_text(), re.M)
                for top in ("arch", "cmd", "util") for path in (ROOT / top).rglob("*.[ch]")}
    faults = [f"{source} may not include {header}" for source, headers in sorted(includes.items())
              for header in headers if not is_allowed(source, header)]
    try:
        graphlib.TopologicalSorter(includes).prepare()
    except graphlib.CycleError as error:
        faults.append("includes go in a circle: " + " <- ".join(error.args[1]))
    sys.exit("\n".join(faults) or None)


main()
