"""itrace archive, and archives as input."""

import io
import os
import re
import shutil
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness import ITRACE, TIMEOUT, itrace, record, report, require, run
from perfdata import KERNEL
from timeline import (BASE, KERNEL_LINKED, KERNEL_LOADED, PID, SIZE, Elf, Jitdump, Timeline, code,
                      instructions, vmlinux, write_kcore_directory)

ARCHIVE = "perf.data.tar.zst"


def keep_only_the_archive():
    for path in Path().iterdir():
        if path.name != ARCHIVE:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def unpack():
    Path("unpacked").mkdir()
    run("tar", "-C", "unpacked", "--zstd", "-xf", ARCHIVE)
    return ["-i", "unpacked/perf.data", "--symfs", "unpacked"]


def check_alone(expected, *flags):
    """The archive decodes with nothing else present, and so does its unpacked content."""
    itrace("archive", *flags)
    keep_only_the_archive()
    assert instructions("-i", ARCHIVE) == expected
    assert instructions(*unpack()) == expected


def write_tar(members, form=tarfile.GNU_FORMAT):
    """members are (name, content) or TarInfo."""
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w", format=form) as tar:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                tar.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size = len(member[1])
                tar.addfile(info, io.BytesIO(member[1]))
    compress(plain.getvalue())


def compress(plain):
    run("zstd", "-qf", "-o", ARCHIVE, input=plain, text=False)


def special(name, kind, target=""):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


@pytest.fixture
def library():
    elf = Elf("lib/" + "long-" * 16 + "/a.so", first=3)
    Timeline().load(elf).visit(BASE + elf.addresses["first"], 10).finish().write()
    return elf


def test_a_deleted_program_decodes_from_the_archive_here_and_in_perf(workload):
    shutil.copy(workload("inlined.cc", "-Wl,--as-needed"), "program")
    record("./program")
    before = report()
    itrace("archive")
    assert stat.S_IMODE(os.stat(ARCHIVE).st_mode) == 0o600
    keep_only_the_archive()
    assert before["exact"] and report("-i", ARCHIVE) == before

    calls = run(require("perf"), "script", *unpack(), "--itrace=ce", "-F", "addr,sym,ip").stdout
    assert "error" not in calls and re.search(r"main => .* shapes::box::volume", calls)


def test_two_builds_at_one_path_and_files_without_build_ids():
    old = Elf("a.so", first=3)
    shutil.copy(old.path, old.entry("home/.debug") / "elf")
    new = Elf("a.so", second=10)
    plain = Elf("plain.so", "-shared", "-Wl,--build-id=none", third=5)
    unlisted, copy = (Elf(path, fourth=7) for path in ("unlisted.so", "copy.so"))
    timeline = Timeline()
    for turn, elf in enumerate([old, new, plain, unlisted, copy], 1):
        timeline.load(elf, time=100 * turn, identify=elf in (old, new))
        timeline.visit(BASE + min(elf.addresses.values()), 100 * turn + 50)
    timeline.finish().write(pipe=True)
    check_alone({"first": 3, "second": 10, "third": 5, "fourth": 14})


def test_jit_code_and_its_names():
    dump = Jitdump(counts_cycles=True)
    dump.load(5, BASE, "compiled", code(4))
    root = Path("root")
    (root / "tmp").mkdir(parents=True)
    dump.path.rename(root / "tmp" / dump.path.name)
    (root / f"tmp/perf-{PID}.map").write_text(f"{BASE + 64:x} 10 stub\n")
    timeline = Timeline().mmap2(PID, SIZE, 4096, f"/tmp/{dump.path.name}")
    timeline.save_code(BASE + 64, code(6)).visit(BASE, 10).visit(BASE + 64, 20).finish().write()
    check_alone({"compiled": 4, "stub": 6}, "--symfs", root)


@pytest.mark.parametrize("source", ["recording", "cache", "vmlinux"])
def test_the_kernel(source):
    kernel, module = vmlinux("image", schedule=4), 0xFFFFFFFFC0100000
    entry = kernel.addresses["schedule"] - KERNEL_LINKED + KERNEL_LOADED
    timeline = Timeline(kernel=True).load_kernel(kernel.build_id).visit(entry, 10)
    if source == "vmlinux":
        timeline.finish().write()
        return check_alone({"schedule": 4}, "-k", "image")

    timeline.mmap(-1, module, 0x1000, "[net]", mode=KERNEL).visit(module, 20).finish()
    if source == "recording":
        directory = timeline.write_directory(thread_files=[timeline.take_records(-2)]) / "kcore_dir"
    else:
        timeline.write()
        directory = f"home/.debug/[kernel.kcore]/{kernel.build_id.hex()}/2025"
    write_kcore_directory(
        directory, {KERNEL_LOADED: bytes(entry - KERNEL_LOADED) + code(6), module: code(9)},
        {"_text": KERNEL_LOADED, "schedule": entry, "transmit\t[net]": module})
    check_alone({"schedule": 6, "transmit": 9})


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("flags, symbol", [([], None), (["--debug-files"], "first")])
def test_debug_files_are_optional(build_id, flags, symbol):
    elf = Elf("program", "-pie", "-Wl,-e0", f"-Wl,--build-id={build_id}", first=3)
    run("objcopy", "--only-keep-debug", "program", "program.dbg")
    run("objcopy", "--strip-all", "--add-gnu-debuglink=program.dbg", "program")
    Timeline().load(elf).visit(BASE + elf.addresses["first"], 10).finish().write()
    check_alone({symbol: 3}, *flags)


def test_recorded_paths_stay_inside_and_other_files_stay_out():
    elf = Elf("a.so", first=3)
    Path("notes.txt").write_text("private")
    timeline = Timeline().mmap2(PID, BASE, SIZE, f"/../..{elf.path}")
    timeline.mmap2(PID, SIZE, SIZE, Path("notes.txt").resolve()).mmap2(PID, 0, SIZE, "/none/gone")
    timeline.visit(BASE + elf.addresses["first"], 10).finish().write()
    warnings = itrace("archive").stderr
    assert "notes.txt is left out" in warnings and "/none/gone is left out" in warnings
    names = run("tar", "--zstd", "-tf", ARCHIVE).stdout.split()
    assert len(names) == 3 and str(elf.path)[1:] in names
    check_alone({"first": 3})


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_archives_of_other_writers_are_read(library, form):
    write_tar([special(".", tarfile.DIRTYPE), special("elsewhere", tarfile.SYMTYPE, "/"),
               ("./perf.data", Path("perf.data").read_bytes()), special("pipe", tarfile.FIFOTYPE),
               ("content", library.path.read_bytes()),
               special(f".{library.path}", tarfile.LNKTYPE, "content")], form)
    keep_only_the_archive()
    assert instructions("-i", ARCHIVE) == {"first": 3}


@pytest.mark.parametrize("folder", ["e\u0301" * 50, "\udcff" * 120], ids=["nfd", "bytes"])
def test_long_names_keep_their_bytes(folder):
    """Release 0.1.0 wrote such names as pax records, without converting them."""
    elf = Elf(f"{folder}/a.so", "-shared", "-Wl,--build-id=none", first=3)
    Timeline().load(elf).visit(BASE + elf.addresses["first"], 10).finish().write()
    members = [("perf.data", Path("perf.data").read_bytes()),
               (str(elf.path)[1:], elf.path.read_bytes())]
    check_alone({"first": 3})
    write_tar(members, tarfile.PAX_FORMAT)
    assert instructions("-i", ARCHIVE) == {"first": 3}


def test_reading_leaves_nothing_behind_even_when_killed(library, monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", "scratch")
    timeline = Timeline().mmap2(PID, BASE, SIZE, "//anon").save_code(BASE, code(1) * 8000)
    for block in range(8000):
        timeline.visit(BASE + 2 * block, 10 + block)
    timeline.finish().write()
    itrace("archive")
    with subprocess.Popen([ITRACE, "report", "-i", ARCHIVE, "--format", "json"],
                          stdout=subprocess.PIPE) as reader:
        assert reader.stdout.read(1) == b"{" and reader.poll() is None
        reader.kill()
        reader.wait(TIMEOUT)
    assert os.listdir("scratch") == []


@pytest.mark.parametrize("members, complaint", [
    (lambda: [("../outside", b"x")], "lies outside"),
    (lambda: [(os.path.abspath("outside"), b"x")], "lies outside"),
    (lambda: [special("perf.data", tarfile.LNKTYPE, os.path.abspath("perf.data"))], "not in it"),
    (lambda: [special("up", tarfile.SYMTYPE, ".."), ("up/outside", b"x")], "without a perf.data"),
    (lambda: [("n" * 100000, b"x")], "too long"),
])
def test_no_member_leads_outside(library, monkeypatch, members, complaint):
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", "scratch")
    write_tar(members())
    assert complaint in itrace("report", "-i", ARCHIVE, status=1).stderr
    assert not Path("outside").exists() and os.listdir("scratch") == []


def test_a_member_that_cannot_fit_is_refused_at_once():
    info = tarfile.TarInfo("perf.data")
    info.size = 1 << 60
    for form in tarfile.GNU_FORMAT, tarfile.PAX_FORMAT:
        compress(info.tobuf(form))
        assert "TMPDIR" in itrace("report", "-i", ARCHIVE, status=1).stderr


@pytest.mark.parametrize("end", [b"", b"after the hole"])
def test_a_hole_is_not_unpacked(end):
    with open("perf.data", "wb") as file:
        file.truncate(1 << 26)
        file.seek(1 << 26)
        file.write(end)
    compress(run("tar", "--sparse", "-c", "perf.data", text=False).stdout)
    assert "sparse member" in itrace("report", "-i", ARCHIVE, status=1).stderr


def test_a_damaged_archive_is_an_error(library):
    itrace("archive")
    whole = Path(ARCHIVE).read_bytes()
    for damaged in whole[:5], whole[:len(whole) // 2], whole[:-1], whole[:-2] + b"??":
        Path(ARCHIVE).write_bytes(damaged)
        assert "is not a whole archive" in itrace("report", "-i", ARCHIVE, status=1).stderr
    compress(b"not a tar" * 100)
    assert "not a tar file" in itrace("report", "-i", ARCHIVE, status=1).stderr


def test_outputs_and_inputs_that_will_not_do(library):
    recording = Path("perf.data").read_bytes()
    assert "overwrite the input" in itrace("archive", "-o", "./perf.data", status=2).stderr
    assert "cannot create" in itrace("archive", "-o", "none/x", status=1).stderr
    assert "Is a directory" in itrace("archive", "-o", "lib", status=1).stderr
    assert "--pid" in itrace("archive", "--pid", "7", status=2).stderr
    assert Path("perf.data").read_bytes() == recording
    pipe = Timeline().pipe_form()
    assert b"pipe" in itrace("archive", "-i", "-", input=pipe, text=False, status=1).stderr

    Path(ARCHIVE).write_bytes(itrace("archive", "-o", "-", text=False).stdout)
    assert instructions("-i", ARCHIVE) == {"first": 3}
    assert "already" in itrace("archive", "-i", ARCHIVE, "-o", "again", status=1).stderr


def test_an_archive_in_a_pipe_is_refused_with_the_cure(library):
    with subprocess.Popen([ITRACE, "archive", "-o", "-"], stdout=subprocess.PIPE) as packer:
        assert "save it" in itrace("report", "-i", "-", stdin=packer.stdout, status=1).stderr
