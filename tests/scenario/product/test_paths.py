"""Awkward names work as every command's input and output, and only regular files are read."""

import os
import shutil
from pathlib import Path

import pytest

from arm_execution import Execution
from harness import itrace, record, report
from timeline import BASE, PID, SIZE, Elf, Timeline, instructions

ODD = "a b, çü=日本"


@pytest.fixture
def folder(monkeypatch):
    """An awkward name, in a directory of the same name that also is home and TMPDIR."""
    folder = Path(ODD).absolute()
    folder.mkdir()
    for name in "HOME", "TMPDIR":
        monkeypatch.setenv(name, str(folder))
    return folder


def test_from_recording_to_every_reader(folder, workload):
    program = shutil.copy(workload("calls_of_known_length.c", "-static"), folder / ODD)
    data, archive, part, profile = (folder / f"{ODD}.{end}" for end in ("data", "tar", "1", "sum"))
    record(program, output=data)
    rows = report("-i", data)["rows"]
    assert rows[0]["dso"] == str(program)

    assert str(program) in itrace("dump", "-i", data).stdout
    assert str(program) in itrace("script", "-i", data, "--itrace=i100000i").stdout
    for command in "annotate", "latency":
        assert "spin" in itrace(command, "-i", data, f"spin@{program}").stdout
    assert "spin" in itrace("diff", "--format", "json", data, data).stdout
    for form in "bolt", "autofdo", "llvm", "lcov", "callgrind", "folded", "pprof", "perfetto":
        output = folder / f"{ODD}.{form}"
        itrace("export", "-i", data, "--to", form, "--dso", program, "-o", output)
        assert output.stat().st_size

    itrace("export", "-i", data, "--to", "profile", "-o", part)
    itrace("merge", "-o", profile, part)
    assert report("-i", profile)["rows"] == rows
    itrace("archive", "-i", data, "-o", archive)
    program.unlink()
    assert report("-i", archive, "--buildid-dir", "none")["rows"] == rows
    assert report("-i", data, "--buildid-dir", folder / ".debug")["rows"] == rows


def test_symfs_and_bare_trace(folder):
    library = Elf(folder / "lib.so", first=3)
    timeline = Timeline().mmap2(PID, BASE, SIZE, "/lib.so")
    timeline.visit(BASE + library.addresses["first"], 10)
    (folder / ODD).write_bytes(timeline.traces[PID])
    timeline.finish().write()
    assert instructions("--symfs", folder) == {"first": 3}
    assert instructions("--raw-pt", folder / ODD, "--image", f"{library.path}@{BASE:#x}") == \
        {"first": 3}


def test_an_arm_snapshot(folder):
    execution = Execution(steps=10)
    summary = report("-i", execution.snapshot(path=folder / ODD))["summary"]
    assert summary["instructions"] == sum(execution.counts.values())


@pytest.fixture(params=["fifo", "device"])
def plant(request):
    """Puts at a path what would block its reader, or never end."""
    def replace(path):
        path.unlink(missing_ok=True)
        os.mkfifo(path) if request.param == "fifo" else path.symlink_to("/dev/zero")
    return replace


@pytest.mark.parametrize("name", [f"jit-{PID}.dump", f"tmp/perf-{PID}.map", "lib.so"])
def test_a_recorded_path_to_a_special_file_is_not_read(plant, name):
    Path("tmp").mkdir()
    plant(Path(name))
    timeline = Timeline().mmap2(PID, SIZE, 4096, f"/jit-{PID}.dump")
    timeline.mmap2(PID, BASE, SIZE, "//anon").mmap2(PID, 2 * SIZE, SIZE, "/lib.so")
    timeline.visit(BASE, 10).visit(2 * SIZE, 20).finish().write()
    assert instructions("--symfs", ".", gaps=2) == {}
    itrace("archive", "--symfs", ".", "-o", "archive")
    assert instructions("-i", "archive", gaps=2) == {}


@pytest.mark.parametrize("name", ["trace.ini", "cpu_16.ini", "trace.bin", "400000.bin"])
def test_a_special_file_in_an_arm_snapshot_is_not_read(plant, name):
    snapshot = Execution(steps=10).snapshot()
    plant(snapshot / name)
    result = itrace("report", "-i", snapshot, status=None)
    assert f"{name}: not a regular file" in result.stderr
