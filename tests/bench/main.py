"""Measures itrace beside its peers, on the same traces, and prints each ratio beside its target.

A missed target is printed as such. Only a failed command or counts that disagree are errors.
Each module in groups/ has a function measure(programs), and sets OPTIONAL if it must be asked for.
"""

import argparse
import importlib
import os
import platform
import re
import shutil
from pathlib import Path

from harness import BUILD, ITRACE, run
from programs import Programs

GROUPS = {path.stem: importlib.import_module(f"groups.{path.stem}")
          for path in sorted(Path(__file__).with_name("groups").glob("*.py"))}


def summary(module):
    return module.__doc__.splitlines()[0]


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(f"  {name:10} {summary(module)}" for name, module in GROUPS.items()))
    parser.add_argument("--scale", choices=["full", "quick"], default="full",
                        help="quick only shows that the benchmark works")
    parser.add_argument("--folder", type=Path, default=BUILD / "bench",
                        help="where the recordings are kept for the next run")
    parser.add_argument("groups", nargs="*", metavar="GROUP")
    arguments = parser.parse_args()
    for name in set(arguments.groups) - GROUPS.keys():
        parser.error(f"there is no group {name}; there are: {' '.join(GROUPS)}")
    return arguments


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    print(f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, "
          f"{memory / 2**30:.0f} GiB, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}")
    print(", ".join(run(program, "--version").stdout.split("\n")[0].split(" (")[0]
                    for program in (ITRACE, "perf", "qemu-x86_64", "valgrind")
                    if shutil.which(program)))


def main():
    arguments = parse_arguments()
    folder = arguments.folder.resolve() / arguments.scale
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    os.environ["HOME"] = str(folder)  # for the build-id cache
    os.environ.pop("DEBUGINFOD_URLS", None)

    describe_machine()
    print(f"Scale: {arguments.scale}. Times are medians of whole processes by the wall clock, but "
          "libipt's is its CPU time for counting.")
    programs = Programs(quick=arguments.scale == "quick")
    for name in arguments.groups or [name for name, module in GROUPS.items()
                                     if not hasattr(module, "OPTIONAL")]:
        print(f"\n{name}: {summary(GROUPS[name])}", flush=True)
        GROUPS[name].measure(programs)


if __name__ == "__main__":
    main()
