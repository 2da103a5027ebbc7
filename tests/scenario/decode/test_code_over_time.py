"""The code that a trace is decoded against: where it is found, and how it changes."""

import functools
import http.server
import os
import shutil
import struct
import threading
from pathlib import Path

import pytest

from harness import itrace, report, run
from perfdata import KERNEL, Record
from timeline import (BASE, KERNEL_LINKED, KERNEL_LOADED, PID, SIZE, Elf, Jitdump, Timeline, code,
                      instructions, kallsyms, vmlinux, write_kcore_directory)

pytest_plugins = ["software_units"]

MODULE = 0xFFFFFFFFC0100000
PROGRAM = 0xFFFFFFFFC0200000
BPF_PROG_INFO = 25

AS_SAVED = [
    *(lambda text, end=end: text.replace("\n", end).encode() for end in ("\r\n", "\r", " \t\n")),
    *(lambda text, gap=gap: text.replace(" ", gap).encode() for gap in ("\t", "   ")),
    *(lambda text, name=name: text.encode(name) for name in ("utf-8-sig", "utf-16")),
]


def complaints(*arguments):
    result = itrace("report", *arguments)
    return result.stdout + result.stderr


@pytest.fixture
def library():
    """perf.data visits the three instructions of `first` in a library."""
    elf = Elf("lib/a.so", first=3)
    Timeline().load(elf).visit(BASE + elf.addresses["first"], 10).finish().write()
    return elf


@pytest.mark.parametrize("pipe", [False, True])
def test_libraries_take_turns_at_one_address(pipe):
    a, b = Elf("a.so", first=3), Elf("b.so", second=10)
    timeline, entry = Timeline(), BASE + a.addresses["first"]
    for turn, elf in enumerate([a, b, a, b, a], 1):
        timeline.load(elf, time=100 * turn).visit(entry, 100 * turn + 50)
    timeline.finish().write(pipe=pipe)
    assert instructions() == {"first": 9, "second": 20}


@pytest.mark.parametrize("second_base, exact", [(BASE, False), (BASE + SIZE, True)])
def test_without_time_it_is_unknown_which_of_them_ran(second_base, exact):
    a, b = Elf("a.so", first=3), Elf("b.so", second=10)
    timeline = Timeline(terms=()).load(a, time=100).load(b, second_base, time=200)
    timeline.visit(BASE + a.addresses["first"], 0).finish().write()
    assert report()["exact"] == exact
    assert ("has no time to tell" in complaints()) != exact


def test_a_child_inherits_code_until_it_execs():
    a, b = Elf("a.so", first=3), Elf("b.so", second=10)
    entry = BASE + a.addresses["first"]
    timeline = Timeline().load(a, time=1).fork(8, PID, time=100).fork(PID, PID, tid=9, time=110)
    timeline.comm(8, "other", is_exec=True, time=200).load(b, pid=8, time=290)
    timeline.visit(entry, 150, tid=8).visit(entry, 250, tid=8).visit(entry, 400, tid=9)
    timeline.finish().write()
    assert instructions() == {"first": 6, "second": 10}


@pytest.mark.parametrize("identify, flags", [(True, []), (False, []),
                                             (False, ["-shared", "-Wl,--build-id=none"])])
def test_copies_of_one_build_are_one_image(identify, flags):
    a, copy = (Elf(path, *flags, first=3) for path in ("a.so", "copy.so"))
    timeline = Timeline().load(a, identify=identify).load(copy, 2 * SIZE, identify=identify)
    timeline.visit(BASE + a.addresses["first"], 10).visit(2 * SIZE + a.addresses["first"], 20)
    timeline.finish().write()
    [row] = report()["rows"]
    assert (row["dso"], row["count"]) == (str(a.path), 2)
    assert row["address"] == hex(a.addresses["first"])


def test_another_build_is_refused_by_name(library):
    rebuilt = Elf(library.path, first=4)
    assert instructions(gaps=1) == {}
    for word in str(library.path), library.build_id.hex(), rebuilt.build_id.hex(), "--symfs":
        assert word in complaints()


@pytest.mark.parametrize("kind", ["missing", "fifo", "device", "debug file"])
def test_what_is_not_code_is_not_read(library, kind):
    library.path.rename("original")
    if kind == "fifo":
        os.mkfifo(library.path)
    elif kind == "device":
        library.path.symlink_to("/dev/zero")
    elif kind == "debug file":
        run("objcopy", "--only-keep-debug", "original", library.path)
    assert instructions(gaps=1) == {}
    assert str(library.path) in complaints()


@pytest.mark.parametrize("place", ["home", "buildid-dir", "symfs", "flat symfs", "perf"])
def test_a_file_is_found_elsewhere(library, place):
    target, flags = {
        "home": lambda: (library.entry("home/.debug") / "elf", []),
        "buildid-dir": lambda: (library.entry("cache") / "elf", ["--buildid-dir", "cache"]),
        "symfs": lambda: (Path(f"root{library.path}"), ["--symfs", "root"]),
        "flat symfs": lambda: (Path("root/a.so"), ["--symfs", "root"]),
        "perf": lambda: (Path("unused"), []),
    }[place]()
    if place == "perf":
        run("perf", "buildid-cache", "--add", library.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(library.path, target)
    library.path.unlink()
    Elf(library.path, first=4)
    assert instructions(*flags) == {"first": 3}


@pytest.mark.parametrize("path", ["/memfd:plugin (deleted)", "/none/a.so (deleted)"])
def test_a_file_without_a_path_is_found_by_its_build_id(path):
    elf = Elf("a.so", first=3)
    elf.path.rename(elf.entry("home/.debug") / "elf")
    elf.path = path
    Timeline().load(elf).visit(BASE + elf.addresses["first"], 10).finish().write()
    assert instructions() == {"first": 3}


def test_debuginfod_supplies_code_and_symbols(monkeypatch):
    if "libdebuginfod.so.1" not in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("libdebuginfod1 is not installed")
    elf = Elf("program", "-pie", "-Wl,-e0", first=3)
    Timeline().load(elf).visit(BASE + elf.addresses["first"], 10).finish().write()
    served = Path("server/buildid", elf.build_id.hex())
    served.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", elf.path, served / "debuginfo")
    run("strip", "-o", served / "executable", elf.path)
    elf.path.unlink()
    assert instructions(gaps=1) == {}

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="server")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", os.path.abspath("downloads"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert instructions() == {"first": 3}
        server.shutdown()


def test_the_vdso_comes_from_the_cache_and_never_from_another_kernel():
    vdso = Elf("vdso", clock=5)
    timeline = Timeline().mmap2(PID, BASE, SIZE, "[vdso]")
    timeline.visit(BASE + vdso.addresses["clock"], 10).finish().write()
    assert instructions(gaps=1) == {}
    timeline.build_id("[vdso]", vdso.build_id).write()
    assert instructions(gaps=1) == {}
    assert "--buildid-dir" in complaints()
    shutil.copy(vdso.path, vdso.entry("home/.debug") / "vdso")
    assert instructions() == {"clock": 5}


def kernel_timeline(kernel):
    """Visits `schedule` in a kernel that has moved."""
    entry = kernel.addresses["schedule"] - KERNEL_LINKED + KERNEL_LOADED
    return Timeline(kernel=True).load_kernel(kernel.build_id).visit(entry, 10), entry


def test_vmlinux_is_relocated_and_checked():
    kernel = vmlinux("image", schedule=4)
    kernel_timeline(kernel)[0].finish().write()
    [row] = report("-k", "image")["rows"]
    assert (row["dso"], row["symbol"], row["length"]) == ("[kernel.kallsyms]", "schedule", 4)
    assert row["address"] == hex(kernel.addresses["schedule"])

    assert instructions(gaps=1) == {}
    assert "-k FILE" in complaints()
    vmlinux("other", schedule=5)
    assert instructions("-k", "other", gaps=1) == {}
    assert "other is not the file that was recorded" in complaints("-k", "other")

    Path("symbols").write_text(kallsyms({"_text": 0xFFFF000000, "renamed": 0xFFFF000040}))
    assert instructions("-k", "image", "--kallsyms", "symbols") == {"renamed": 4}
    clean = Path("symbols").read_text()
    for save in AS_SAVED:
        Path("symbols").write_bytes(save(clean))
        assert instructions("-k", "image", "--kallsyms", "symbols") == {"renamed": 4}


@pytest.mark.parametrize("place", ["recording", "cache", "cache of another boot"])
def test_kcore_has_the_kernel_and_its_modules(place, monkeypatch):
    kernel = vmlinux("image", schedule=4)
    timeline, entry = kernel_timeline(kernel)
    timeline.mmap(-1, MODULE, 0x1000, "/lib/modules/net.ko", mode=KERNEL).visit(MODULE + 16, 20)
    memory = {KERNEL_LOADED: bytes(entry - KERNEL_LOADED) + code(6), MODULE: bytes(16) + code(9)}
    symbols = {"_text": KERNEL_LOADED, "schedule": entry, "transmit\t[net]": MODULE + 16}
    if place == "recording":
        write_kcore_directory(timeline.finish().write_directory() / "kcore_dir", memory, symbols)
    else:
        timeline.finish().write()
        symbols["_text"] -= 0x200000 * (place != "cache")
        write_kcore_directory(f"[a]*/[kernel.kcore]/{kernel.build_id.hex()}/2025", memory, symbols)
        monkeypatch.setenv("PERF_BUILDID_DIR", "[a]*")
    if place == "cache of another boot":
        assert instructions("-k", "image", gaps=1) == {"schedule": 4}
        assert "net.ko" in complaints("-k", "image")
    else:
        assert instructions() == instructions("-k", "image") == {"schedule": 6, "transmit": 9}


def test_text_pokes_hold_from_their_time_on():
    kernel = vmlinux("image", schedule=9)
    timeline, entry = kernel_timeline(kernel)
    one_nop, five_nops, jump = b"\x0f\x1f\x44\x00\x00", b"\x90" * 5, b"\xe9\x01\x00\x00\x00"
    timeline.text_poke(entry + 2, one_nop, jump, time=100).visit(entry, 110)
    timeline.text_poke(entry + 2, jump, five_nops, time=200).visit(entry, 210)
    timeline.text_poke(entry + 2, five_nops, one_nop, time=300).visit(entry, 310)
    timeline.finish().write()
    assert instructions("-k", "image") == {"schedule": 5 + 4 + 9 + 5}


def test_a_trampoline_has_its_name_from_ksymbol_and_its_code_from_a_poke():
    timeline = Timeline(kernel=True).load_kernel()
    for time, name, length in [(100, "ftrace_trampoline", 3), (200, "kprobe_insn_page", 8)]:
        timeline.ksymbol(PROGRAM, 64, name, kind=2, time=time)
        timeline.text_poke(PROGRAM, b"", code(length), time=time + 1).visit(PROGRAM, time + 10)
        timeline.ksymbol(PROGRAM, 64, name, kind=2, unregister=True, time=time + 20)
    timeline.finish().write()
    assert instructions() == {"ftrace_trampoline": 3, "kprobe_insn_page": 8}


def bpf_program(number, functions):
    """An entry of the feature BPF_PROG_INFO, from {address: code}."""
    text = b"".join(functions.values())
    data = struct.pack(f"<{len(functions)}Q{len(functions)}I", *functions,
                       *map(len, functions.values())) + text
    info = struct.pack("<4xI8xI4xQ72xIIQQ", number, len(text), 12 * len(functions),
                       len(functions), len(functions), 0, 8 * len(functions))
    return struct.pack("<IIQ", len(info), len(data), 0b11001) + info + data


def test_bpf_programs_have_their_code_in_the_recording():
    timeline = Timeline(kernel=True).load_kernel()
    programs = {1: {PROGRAM: code(3), PROGRAM + 64: code(4)}, 2: {PROGRAM: code(10)}}
    timeline.features[BPF_PROG_INFO] = (
        struct.pack("<I", 2) + b"".join(bpf_program(*item) for item in programs.items()))
    for number, functions in {**programs, 3: {PROGRAM: code(2)}}.items():
        for address, text in functions.items():
            timeline.ksymbol(address, len(text), f"bpf_prog_{len(text) - 1}", time=100 * number)
            timeline.visit(address, 100 * number + 50)
        timeline.add_kernel(Record.BPF_EVENT, struct.pack("<HHI8x", 1, 0, number),
                            time=100 * number + 1)
    timeline.finish().write()
    assert instructions(gaps=1) == {"bpf_prog_3": 3, "bpf_prog_4": 4, "bpf_prog_10": 10}
    assert "bpf_prog_2" in complaints()


@pytest.mark.parametrize("counts_cycles", [True, False])
def test_jitdump_gives_each_version_of_jit_code(counts_cycles):
    """The trace's clock is a counter that is 5000 behind; the other clock has its own start."""
    start = 0 if counts_cycles else 10**12
    dump = Jitdump(start + 10, counts_cycles)
    dump.load(start + 100, BASE, "slow", code(10))
    fast = dump.load(start + 200, BASE, "fast", code(3))
    dump.add(2, start + 250, bytes(16))
    dump.move(start + 300, fast, BASE + 64)
    dump.path.write_bytes(dump.path.read_bytes() + b"\0\0\0\0\xff")

    timeline = Timeline(time_conv=(0, 1, 5000)).mmap2(PID, SIZE, 4096, dump.path, time=5010)
    timeline.mmap2(PID, BASE, SIZE, "//anon", time=5050).mmap2(PID, BASE, SIZE, "//anon", time=5140)
    timeline.visit(BASE, 150).visit(BASE, 250).visit(BASE + 64, 350).finish().write()
    assert instructions() == {"slow": 10, "fast": 6}

    dump.path.unlink()
    assert instructions(gaps=3) == {}
    assert dump.path.name in complaints()


def test_a_perf_map_names_code_but_does_not_supply_it():
    Path("root/tmp").mkdir(parents=True)
    Path(f"root/tmp/perf-{PID}.map").write_text(f"nonsense\n{BASE:x} 20 LazyCompile:*add a.js\n")
    timeline = Timeline().mmap2(PID, BASE, SIZE, "//anon")
    timeline.visit(BASE, 10).finish().write()
    assert instructions("--symfs", "root", gaps=1) == {}
    assert "jitdump" in complaints()

    timeline.save_code(BASE, code(4), time=5).write()
    assert instructions("--symfs", "root") == {"LazyCompile:*add a.js": 4}
    for save in AS_SAVED:
        Path(f"root/tmp/perf-{PID}.map").write_bytes(save(f"{BASE:x} 20 gamma\n"))
        assert instructions("--symfs", "root") == {"gamma": 4}


def test_saved_code_is_applied_in_time_order():
    timeline = Timeline().save_code(BASE, code(10), time=200).save_code(BASE, code(3), time=100)
    timeline.mmap2(PID, BASE, SIZE, "//anon", time=50).fork(8, PID, time=150)
    timeline.visit(BASE, 110).visit(BASE, 210).visit(BASE, 300, tid=8).finish().write()
    assert [(row["length"], row["count"]) for row in report()["rows"]] == [(10, 1), (3, 2)]


@pytest.mark.parametrize("flags", [[], ["-z"], ["-N"]])
@pytest.mark.parametrize("linking", ["-pie", "-static"], ids=["small", "hashed by a thread"])
def test_a_rebuild_without_a_build_id_is_told_by_its_content(x86, workload, flags, linking):
    old, new = (workload("known.c", "-Wl,--build-id=none", level, linking)
                for level in ("-O1", "-O0"))
    program = Path(shutil.copy(old, "program")).absolute()
    x86.record(program, flags=flags)
    before = report()
    assert before["exact"]
    shutil.copy(new, program)
    if flags == ["-N"]:
        assert report()["summary"]["gaps"]["no_code"]
        assert f"{program} is not the file that was recorded" in complaints()
        return
    assert report() == before
    itrace("archive", "-o", "archive")
    shutil.rmtree("home/.debug")
    assert report("-i", "archive") == before


def test_a_trusted_file_that_is_newer_than_the_recording_is_doubted():
    library = Elf("a.so", first=3)
    timeline = Timeline().load(library, identify=False).visit(BASE + library.addresses["first"], 10)
    recorded_at = timeline.finish().write().stat().st_mtime
    assert not itrace("report").stderr
    os.utime(library.path, (recorded_at + 1, recorded_at + 1))
    assert f"{library.path} is newer than the recording" in itrace("report").stderr
