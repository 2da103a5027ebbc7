"""libitrace, as it is installed."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, WORKLOADS, itrace, record, report, require, run
from timeline import BASE, PID, Elf, Timeline

INSTALLED = BUILD / "tests" / "installed"
LIBRARIES = INSTALLED / "lib"
EXAMPLE = ROOT / "Documentation/examples/hot_blocks.c"


def build(source, static, *flags):
    """With the compiler and the sanitizers that the library was built with."""
    compiler, *used = (BUILD / "flags").read_text().split(" -")
    sanitizers = [f"-{flag.strip()}" for flag in used if flag.startswith("fsanitize")]
    libraries = run(require("pkg-config"), "--cflags", "--libs", *["--static"] * static,
                    "libitrace", env={**os.environ, "PKG_CONFIG_PATH": LIBRARIES / "pkgconfig"})
    libraries = libraries.stdout.replace("-litrace", "-l:libitrace.a" if static else "-litrace")
    run(*compiler.split(), "-Wall", "-Wextra", "-Werror", *flags, *sanitizers, "-o", "user", source,
        *libraries.split(), f"-Wl,-rpath,{LIBRARIES}")
    assert ("[libitrace.so.0]" in run("readelf", "-d", "user").stdout) != static
    return "./user"


@pytest.mark.parametrize("static", [False, True])
def test_the_example_agrees_with_report_and_perf(workload, static):
    example = build(EXAMPLE, static, "-std=c99", "-pedantic")
    record(workload("inlined.cc", "-static"))
    itrace("archive")
    expected = report("-n", 10)
    total, *blocks, calls = run(example, "perf.data.tar.zst").stdout.splitlines()
    assert total == f"{expected['summary']['instructions']} instructions"
    assert [line.split()[:2] for line in blocks] == [
        [str(row["instructions"]), f"{row['symbol']}+{row['offset']}"] for row in expected["rows"]]

    flags = run(require("perf"), "script", "--itrace=b", "-F", "ip,flags").stdout.split()
    assert calls == f"{flags.count('call')} calls" != "0 calls"
    assert "No such file" in run(example, "none", status=1).stderr


@pytest.mark.parametrize("static", [False, True])
def test_events_options_and_warnings(static):
    elf = Elf("a.so", first=3)
    timeline = Timeline().load(elf).visit(BASE + elf.addresses["first"], 10).visit(0x1000, 20)
    Path("perf.data").write_bytes(timeline.finish().file_form(finished=False))
    Path("root").mkdir()
    shutil.move(elf.path, "root")

    user = build(WORKLOADS / "library_user.c", static)
    refusal, warning, *events = run(user, "perf.data", "root").stdout.splitlines()
    assert "newer libitrace" in refusal and warning.startswith("warning")
    assert events[:4] == [f"event 1 gap 0 tid {PID} time 10 instructions 0 first+0",
                          f"event 0 gap 0 tid {PID} time 10 instructions 3 first+2",
                          f"event 1 gap 0 tid {PID} time 20 instructions 0 ?+0",
                          f"event 4 gap 2 tid {PID} time 20 instructions 0 ?+0"]


def test_the_example_shows_lines_and_gaps():
    elf = Elf("a.so", "-shared", "-g", first=3)
    entry = elf.addresses["first"]
    Timeline().load(elf).visit(BASE + entry, 10).visit(0x1000, 20).finish().write()
    line = run("addr2line", "-e", elf.path, hex(entry)).stdout.strip()
    words = run(build(EXAMPLE, False)).stdout.split()
    assert words == f"3 instructions, with gaps 3 first+0 {line} {elf.path} 0 calls".split()


def test_exactly_the_header_is_exported():
    header = INSTALLED / "include/itrace/itrace.h"
    run(require("g++"), "-fsyntax-only", "-Wall", "-Werror", "-x", "c++", header)
    declared = set(re.findall(r"^[a-z].*\b(itrace_\w+)\(", header.read_text(), re.M))
    shared = run("nm", "-D", "--defined-only", LIBRARIES / "libitrace.so").stdout
    static = run("nm", "-g", "--defined-only", LIBRARIES / "libitrace.a").stdout
    assert set(re.findall(r" [^A] (\S+)", shared)) == {f"{name}@@ITRACE_0.1" for name in declared}
    assert set(re.findall(r" \w (\S+)", static)) == declared


def test_an_empty_trace_has_a_count_of_zero():
    """`itrace doctor --test` needs that for a unit that traces nothing."""
    Timeline().load(Elf("a.so", first=3)).finish().write()
    assert "no instructions" in itrace("report", status=1).stderr
    assert run(build(EXAMPLE, False)).stdout.startswith("0 instructions")
