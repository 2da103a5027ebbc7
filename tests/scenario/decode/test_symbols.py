"""Symbols, PLT stubs and source lines, against binutils."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, WORKLOADS, require, run

LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")


def show(*arguments):
    output = run(BUILD / "tests" / "show_image", *arguments).stdout
    return [line.split("\t") for line in output.splitlines()]


def names(path):
    return {int(address, 16): name for address, _, _, name in show(path, "symbols")}


def instruction_addresses(path):
    listing = run("objdump", "-d", "-j", ".text", "--no-show-raw-insn", path).stdout
    return re.findall(r"^ +([0-9a-f]+):", listing, re.M)


def addr2line(path, addresses, *flags):
    """[address, file:line] for each frame that has a line."""
    frames = []
    for line in run("addr2line", "-a", *flags, "-e", path, *addresses).stdout.splitlines():
        if line.startswith("0x"):
            address = f"{int(line, 16):x}"
        elif re.search(r":[1-9]", line):
            frames.append([address, line.split(" (")[0]])
    return frames


def lines(path, question, addresses):
    return [[address, source] for address, _, source in show(path, question, *addresses)]


def test_names_are_demangled_and_aliases_chosen_as_perf_does(workload):
    program = workload("inlined.cc")
    found = set(names(program).values())
    assert {"main", "second"} <= found and not {"__first", "a_long_weak_name"} & found
    assert show(program, "named", "a_long_weak_name")[0][3] == "second"
    assert show(program, "named", "rand") == []
    if "-DHAVE_LIBIBERTY=0" in (BUILD / "flags").read_text():
        pytest.skip("built without libiberty")
    assert {"shapes::box::volume", "core::fmt::write", "mycrate::foo::bar"} <= found
    assert show(program, "named", "shapes::box::volume")[0][2] == "_ZNK6shapes3box6volumeEv"


@pytest.mark.parametrize("prefix, flags", [
    ("", []),
    ("", ["-no-pie"]),
    ("", ["-Wl,-z,now"]),
    ("", ["-fcf-protection", "-Wl,-z,ibtplt"]),
    ("", ["-m32", "-fPIC", "-shared", "-nostdlib"]),
    ("aarch64-linux-gnu-", []),
    ("aarch64-linux-gnu-", ["-no-pie", "-Wl,-z,force-bti,-z,pac-plt"]),
])
def test_plt_stubs_are_named_as_objdump_names_them(prefix, flags):
    Path("calls.c").write_text("int rand(void), puts(const char *), atoi(const char *);\n"
                               "int main(int n, char **v) { return rand() + puts(*v) + atoi(*v); }")
    run(require(prefix + "gcc"), "-s", "-o", "calls", "calls.c", *flags)
    listing = run(prefix + "objdump", "-d", "calls").stdout
    stubs = {int(address, 16): name
             for address, name in re.findall(r"^([0-9a-f]+) <(\w+@plt)>:", listing, re.M)}
    assert {"rand@plt", "puts@plt", "atoi@plt"} <= set(stubs.values())
    assert stubs.items() <= names("calls").items()


@pytest.mark.parametrize("flags", [["-gdwarf-5"], ["-gdwarf-4", "-no-pie"], ["-gdwarf-5", "-gz"],
                                   ["-gdwarf-4", "-gz"]])
def test_lines_and_inlined_frames_agree_with_addr2line(workload, flags):
    program = workload("inlined.cc", "-O2", *flags)
    addresses = instruction_addresses(program)
    assert lines(program, "line", addresses) == addr2line(program, addresses)
    assert lines(program, "frames", addresses) == addr2line(program, addresses, "-i")

    chains = {}
    for address, function, _ in show(program, "frames", *addresses):
        chains.setdefault(address, []).append(function.split("::")[-1])
    assert ["square<int>", "cube", "volume"] in chains.values()

    table = [(int(start, 16), int(end, 16), line) for start, end, line in show(program, "table")]
    assert lines(program, "line", addresses) == [
        [address, line] for address in addresses for start, end, line in table
        if start <= int(address, 16) < end]


def test_a_relative_source_name_is_made_absolute():
    Path("src").mkdir()
    shutil.copy(WORKLOADS / "inlined.cc", "src")
    run(require("g++"), "-g", "-o", "program", "src/inlined.cc")
    [[address, *_]] = show("program", "named", "main")
    assert lines("program", "line", [address])[0][1].startswith(f"{os.getcwd()}/src/inlined.cc:")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("folder", [".", ".debug"])
def test_a_debug_link_is_followed_only_to_the_right_file(workload, build_id, folder):
    Path(folder).mkdir(exist_ok=True)
    debug, program = Path(folder, "program.dbg"), Path("program").resolve()
    original = workload("inlined.cc", f"-Wl,--build-id={build_id}")
    run("objcopy", "--only-keep-debug", original, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", original, program)
    assert show(program, "symbols") == show(original, "symbols")
    assert show(program, "table") == show(original, "table") != []

    other = workload("inlined.cc", "-O0", f"-Wl,--build-id={build_id}")
    run("objcopy", "--only-keep-debug", other, debug)
    assert "main" not in names(program).values()


def test_libc_has_symbols_and_lines_from_its_debug_package():
    notes = run(require("readelf"), "-n", LIBC, status=None).stdout
    found = re.search(r"Build ID: (\w\w)(\w+)", notes)
    if not found or not Path(f"/usr/lib/debug/.build-id/{found[1]}/{found[2]}.debug").exists():
        pytest.skip("libc6-dbg is not installed")
    [[address, *_]] = show(LIBC, "named", "_int_malloc")
    [(_, ours)], [(_, theirs)] = lines(LIBC, "line", [address]), addr2line(LIBC, [address])
    assert Path(ours).name == Path(theirs).name
    assert "strlen@plt" in names(LIBC).values()


def test_a_damaged_file_gives_what_it_can(workload):
    whole = workload("inlined.cc", "-O2", "-gdwarf-5", "-gz").read_bytes()
    answered = 0
    for step in range(1, 40):
        damaged = bytearray(whole[:len(whole) - (step % 8 == 0) * 97 * step])
        damaged[step * 13::331 + step] = bytes([step * 37 % 256]) * len(
            damaged[step * 13::331 + step])
        Path("damaged").write_bytes(damaged)
        answered += bool(show("damaged", "symbols") + show("damaged", "frames", "1060", "1180"))
    assert answered
