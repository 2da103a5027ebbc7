"""What a person sees of report: the header, the terminal, errors, and names that mean harm."""

import csv
import io
import os
import re
from pathlib import Path

import pytest

from harness import itrace, record, report, run
from terminal import on_terminal
from timeline import BASE, PID, Elf, Timeline

VIEWS = "block function caller dso thread line edge loop".split()
STYLE = re.compile(r"\x1b\[\d+m")
HOSTILE = b'=1,"<b>\x1b[31m\n\xff'


@pytest.fixture(scope="module")
def data(workload, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "perf.data"
    record(workload("views/stacks.cc", "-O2"), "two\nlines", "long" * 100, output=path,
           env={"HOME": path.parent, "PATH": "/usr/bin"})
    return path


def test_header_and_columns(data):
    result = report("-i", data)
    summary, row = result["summary"], result["rows"][0]
    header, table = map(str.splitlines, itrace("report", "-i", data).stdout.split("\n\n"))
    assert re.fullmatch(r"Command +/.*\.\..*long", header[0]) and len(header[0]) == 100
    assert re.fullmatch(r"Recorded +intel_pt \(native\), full mode: .* of trace", header[1])
    assert [line for line in header[2:] if not line.startswith("Names ")] == [
        f"Counted   {summary['instructions']:,} instructions: exact, no gaps",
        "Blocks    {:,} distinct; {:,} cover 50%, {:,} cover 90%, {:,} cover 99%".format(
            summary["blocks"], *summary["coverage"].values())]
    assert table[0].split() == "Share Cumul. Count Len Revisit Place Source Image".split()
    words, share = table[1].split(), f"{100 * row['instructions'] / summary['instructions']:.2f}%"
    assert words[:5] == [share, share, "########", "100,000", str(row["length"])]
    assert words[7:] == [f"last+{row['offset']:#x}", f"stacks.cc:{row['line']}", "stacks"]


def test_perfs_flag_for_text(data):
    assert itrace("report", "-i", data, "--stdio").stdout == itrace("report", "-i", data).stdout


def test_a_name_that_matches_nothing(data):
    assert "A name must match whole" in itrace("report", "-i", data, "--dsos", "libc").stdout


def test_colour_only_on_a_terminal(data):
    coloured = on_terminal("-i", data)
    assert STYLE.search(coloured) and "█" in coloured
    assert on_terminal("-i", data, NO_COLOR="1") == STYLE.sub("", coloured)
    assert on_terminal("-i", data, NO_COLOR="") == coloured
    assert on_terminal("-i", data, LC_ALL="C").isascii()
    for plain in (on_terminal("-i", data, TERM="dumb"), on_terminal("-i", data, "--format=json"),
                  itrace("report", "-i", data).stdout):
        assert "\x1b" not in plain


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("columns", [80, 100])
def test_lines_fit_the_terminal(data, view, columns):
    text = on_terminal("-i", data, "--by", view, "-n100", columns=columns, NO_COLOR="1")
    assert max(map(len, text.splitlines())) <= columns


def test_progress_shows_on_a_terminal_and_is_wiped(data, workload):
    slow = dict(LD_PRELOAD=workload("views/fast_clock.c", "-shared", "-fPIC"),
                ASAN_OPTIONS="verify_asan_link_order=0")
    assert re.fullmatch(r"(\r\x1b\[Kdecoding \[#* *\] +\d+% of [^\r]+)+\r\x1b\[K",
                        on_terminal("-i", data, stream="stderr", **slow))
    assert on_terminal("-i", data, stream="stderr", TERM="dumb", **slow) == ""
    assert itrace("report", "-i", data, env=os.environ | slow).stderr == ""


@pytest.mark.parametrize("content", [b"", b"PERFILE", b"not a recording\n" * 20, None])
def test_a_file_that_is_no_recording(content):
    if content is not None:
        Path("perf.data").write_bytes(content)
    result = itrace("report", status=1)
    assert not result.stdout
    assert re.fullmatch(r"itrace: [^\n]*perf\.data[^\n]*\n", result.stderr)


def test_snapshot_mode_without_a_snapshot():
    record("true", flags=["-S"])
    assert "holds no snapshot\n  send the recorder SIGUSR2" in itrace("report", status=1).stderr


@pytest.mark.parametrize("flags", ["--by=nothing", "--sort=nothing", "--sort=count:up", "--sort=",
                                   "--by=loop --children", "--by=thread --dsos=a", "-n-1",
                                   "--percent-limit=many", "--format=xml"])
def test_wrong_usage(data, flags):
    result = itrace("report", "-i", data, *flags.split(), status=2)
    assert result.stderr.startswith("itrace: ") and not result.stdout


def test_a_full_disk_is_a_failure(data):
    with open("/dev/full", "w") as full:
        assert "cannot write" in itrace("report", "-i", data, stdout=full, status=1).stderr


@pytest.mark.parametrize("view, key", [("block", "symbol"), ("function", "symbol"),
                                       ("caller", "symbol"), ("line", "symbol"), ("dso", "dso"),
                                       ("edge", "symbol"), ("thread", "comm")])
def test_hostile_names_stay_text(view, key):
    library = Elf("library.so", victim=3)
    run("objcopy", "--redefine-sym", f"victim={os.fsdecode(HOSTILE * 9)}", library.path)
    library.path = bytes(library.path.rename(library.path.with_name(os.fsdecode(HOSTILE))))
    timeline = Timeline()
    timeline.comm(PID, HOSTILE)
    timeline.load(library)
    timeline.visit(BASE + library.addresses["victim"], 10).finish().write()

    shown = r'=1,"<b>\x1b[31m\x0a\xff'
    assert '=1,"<b>\x1b[31m\n\\xff' in report("--by", view)["rows"][0][key]
    table = itrace("report", "--by", view, "--format=csv", text=False).stdout.decode()
    line, = csv.DictReader(io.StringIO(table))
    assert shown in line[key] and not any(field.startswith("=") for field in line.values())
    text = itrace("report", "--by", view, text=False).stdout.decode()
    assert shown in text and text.replace("\n", "").isprintable()
    screen = on_terminal("--by", view, NO_COLOR="1").splitlines()
    assert all(line.isprintable() and len(line) <= 100 for line in screen)
