"""The trace is decoded with the code that ran, whatever its name or its build id suggests."""

import os
import shutil
from pathlib import Path

import pytest

from harness import itrace, report, run
from software_units import exact_report

pytest_plugins = ["software_units"]

SAME_ID = "-Wl,--build-id=0x" + "5a" * 20
MAX_CACHED_PIECES = 2048


@pytest.fixture(params=[(), ("-static",)], ids=["small", "large"])
def twins(request, x86):
    """Two programs with one build id and the same branches. A large one is hashed by a thread."""
    for nops in 9, 99:
        shutil.copy(x86.build("twin.c", f"-DNOPS={nops}", SAME_ID, *request.param), f"twin{nops}")


def straight(*arguments):
    rows = exact_report("--by", "function", "-S", "straight", *arguments)["rows"]
    return sorted(row["instructions"] for row in rows)


def test_two_files_with_one_build_id(x86, twins):
    x86.record("sh", "-c", "./twin99; ./twin9")
    assert straight() == [10_000, 100_000]
    itrace("export", "--to", "profile", "-o", "stored")
    assert not itrace("report", "-i", "stored").stderr
    itrace("archive", "-o", "packed.tar.zst")
    os.remove("twin9")
    os.remove("twin99")
    assert straight() == [10_000, 100_000], "from the cache"
    shutil.rmtree("home/.debug")
    assert straight("-i", "packed.tar.zst") == straight("-i", "stored") == [10_000, 100_000]


def test_a_file_that_is_patched_between_recordings(x86, twins):
    for nops in 9, 99:
        shutil.copy(f"twin{nops}", "program")
        x86.record("./program", output=f"with{nops}")
    assert (straight("-i", "with9"), straight("-i", "with99")) == ([10_000], [100_000])
    shutil.rmtree("home/.debug")
    result = report("-i", "with9")
    assert not result["exact"] and "that build id, but other code" in result["missing"][0]["reason"]


def test_a_stripped_copy_is_the_same_code(x86, twins):
    x86.record("./twin9", flags=["-N"])
    whole = exact_report()["summary"]["instructions"]
    run("strip", "twin9")
    assert exact_report()["summary"]["instructions"] == whole


def generated(result):
    return sum(row["instructions"] for row in result["rows"] if row["dso"].startswith("/tmp/perf-"))


def test_a_file_of_code_that_is_rewritten(x86):
    x86.record(x86.build("generate.c"), "code-file")
    os.remove("code.bin")
    assert generated(exact_report("--by", "dso")) == 110_000


def test_generated_code_does_not_pile_up_in_the_cache(native):
    """The pieces that were used longest ago make way."""
    pieces = Path("home/.debug/itrace-generated-code")

    def record_pieces(first):
        native.record(native.build("generate.c"), "mappings", 10, first)

    record_pieces(0)
    record_pieces(10)
    for number in range(MAX_CACHED_PIECES - 20):
        (pieces / f"{number:040x}").mkdir()
    record_pieces(0)
    record_pieces(20)
    assert len(list(pieces.iterdir())) == MAX_CACHED_PIECES
    assert {piece.read_bytes()[1] for piece in pieces.glob("*/elf")} >= {*range(10), *range(20, 30)}
    assert all(link.exists() for link in pieces.parent.glob(".build-id/*/*"))


def test_many_mappings_of_code(x86):
    x86.record(x86.build("generate.c"), "mappings", 300, 0, flags=["-N"])
    assert generated(exact_report("--by", "dso")) == 600
