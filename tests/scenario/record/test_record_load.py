"""Many threads, processes and libraries are all counted, and a long recording does not grow."""

import os
import re
from pathlib import Path

from software_units import check_calls, entries, exact_report
from harness import require
from recording import Recorder

pytest_plugins = ["software_units"]

RING_KIB = 256
CALLS_THAT_WRAP_THE_RING = 1_000_000


def test_500_threads_at_once(x86):
    output = x86.record(x86.build("tasks.c", "-static"), "threads", 500).stdout
    assert output == "work 50000\n"
    check_calls(output)


def test_short_processes(x86):
    output = x86.record(x86.build("tasks.c", "-static"), "forks", 200).stdout
    assert len(output.splitlines()) == 201
    check_calls(output)


def test_libraries_that_come_and_go(x86):
    libraries = [x86.build("library.c", "-shared", "-fPIC", f"-DROUNDS={rounds}")
                 for rounds in (3, 5)]
    result = check_calls(x86.record(x86.build("tasks.c"), "libraries", 500, *libraries).stdout)
    assert {row["dso"]: row["count"] for row in result["rows"]
            if (row["symbol"], row["offset"]) == ("step", 0)} == {
                str(libraries[0]): 1500, str(libraries[1]): 2500}


def test_a_parallel_build(x86):
    for name in "one", "two":
        Path(f"{name}.c").write_text(f"int {name};\n")
    x86.record(require("make"), "-j2", "CC=" + require("gcc"), "one.o", "two.o", flags=["-N"],
               env={"PATH": os.defpath})
    assert Path("one.o").exists() and Path("two.o").exists()
    assert [row["count"] for row in exact_report()["rows"]
            if (Path(row["dso"]).name, row["symbol"], row["offset"]) == ("cc1", "main", 0)] == [2]


def holdings(pid):
    """A process's private memory in KiB, and how many descriptors it has."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]), len(os.listdir(f"/proc/{pid}/fd"))


def test_snapshots_of_passing_processes_leave_nothing_in_memory(x86, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=0")
    with Recorder(*x86.event, "-S", f"-m,{RING_KIB}K", "sh", "-c",
                  'while read calls; do "$0" work $calls; done',
                  x86.build("tasks.c", "-static")) as recorder:
        def hold_after(processes):
            for _ in range(processes):
                print(CALLS_THAT_WRAP_THE_RING, file=recorder.process.stdin, flush=True)
                assert recorder.process.stdout.readline() == f"work {CALLS_THAT_WRAP_THE_RING}\n"
                recorder.snapshot()
            return holdings(recorder.process.pid)

        (early, early_descriptors), (late, late_descriptors) = hold_after(5), hold_after(30)
        recorder.finish(status=0)
    assert late - early < 10 * RING_KIB and late_descriptors - early_descriptors < 10
    assert 0 < entries(exact_report())["work"] < 35 * CALLS_THAT_WRAP_THE_RING
