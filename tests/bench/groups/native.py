"""Recording on the native unit against the program's own run, in CPU time of all processes."""

import shutil
from pathlib import Path
from statistics import geometric_mean

from harness import ITRACE, ROOT, WORKLOADS, report, run
from measuring import cpu_timer, note, race, show, show_ratio
from programs import made_once

WORD_COUNT = r"""open my $file, "<", "text"; read $file, my $text, %d; my (%%count, %%index);
for my $line (split /\n/, $text) { $count{$_}++, $index{ucfirst reverse $_} .= length $line
for $line =~ /(\w+)/g } print scalar(sort { $count{$b} <=> $count{$a} || $a cmp $b } keys %%count);
"""
BUILT_FILES = "util/base/hashmap.c util/base/units.c util/pt/packet.c util/isa/arm.c".split()


def remove_output():
    Path("timed.data").unlink(missing_ok=True)


def costs(name, command, most=None):
    """Of snapshot mode and of full mode."""
    snapshot, full, alone = race(
        *(cpu_timer(ITRACE, "record", "-e", "native//", *mode, "-o", "timed.data", "--", *command,
                    before=remove_output) for mode in (["-Se"], [])),
        cpu_timer(*command))
    return (show_ratio(f"{name}: record -S / alone", snapshot, alone, most=most),
            show_ratio(f"{name}: record / alone", full, alone))


def main_commands(programs):
    return programs.commands | {
        "xz": ["xz", "-6", "-c", made_once("part", lambda path: path.write_text(
            programs.text.read_text()[:programs.scaled(1200000)]))],
        "perl": ["perl", "-e", WORD_COUNT % programs.scaled(4000000)],
    }


def other_commands(programs):
    real = WORKLOADS / "real"
    Path("Makefile").write_text("all: " + " ".join(BUILT_FILES[:1 if programs.quick else None]) +
                                f"\n%.c:\n\tgcc -O2 -D_GNU_SOURCE -I{ROOT} -c {ROOT}/$@\n")
    commands = {"make and gcc": ["make", "-rs"], "true": ["/bin/true"]}
    if shutil.which("go"):
        commands["Go"] = [made_once("sorter", lambda path: run(
            "go", "build", "-o", path, real / "sorter.go")).resolve(), programs.scaled(400000)]
    if shutil.which("javac"):
        run("javac", "-d", ".", real / "Sorter.java")
        commands["JVM"] = ["java", "Sorter", programs.scaled(100000)]
    for name in {"Go", "JVM"} - commands.keys():
        note(f"{name} is not installed")
    return commands


def measure(programs):
    results = []
    for name, command in main_commands(programs).items():
        results.append(costs(name, command, most=4))
        assert report("-i", "timed.data", "-n", 1)["exact"], f"the trace of {name} has gaps"
    snapshot, full = zip(*results)
    show("geometric mean: record -S / alone", geometric_mean(snapshot), most=2.5)
    show("geometric mean: record / alone", geometric_mean(full), most=3)
    for name, command in other_commands(programs).items():
        costs(name, command)
    remove_output()
