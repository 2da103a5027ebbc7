"""What releases recorded and stored of tests/workloads/standalone.c must open, whole, for ever."""

import pytest

from harness import ROOT, itrace, report, require, run

ARCHIVE = ROOT / "tests/scenario/fixtures/recording-v1.tar.zst"
# As single-stepping counted them.
INSTRUCTIONS = 45413

# A build with -O2 on the native unit, recorded without the kernel's vDSO, and its stored profile.
NATIVE_ARCHIVE = ARCHIVE.with_name("native-v1.tar.zst")
STACKS_PROFILE = ARCHIVE.with_name("stacks-v1.profile")
# As single-stepping counted them: in all, each function's calls and inclusive instructions, and
# the instructions of each stack without a recursion.
NATIVE_INSTRUCTIONS = 38009
FUNCTIONS = {"_start": (1, 38009), "main": (1, 38005), "ackermann": (1845, 29697),
             "sort": (1, 7105), "scramble": (40, 2838), "is_less": (500, 2000), "clear": (2, 8)}
STACKS = {"_start": 4, "_start;main": 301, "_start;main;ackermann": 25, "_start;main;clear": 8,
          "_start;main;scramble": 894, "_start;main;scramble;ackermann": 96,
          "_start;main;sort": 5105, "_start;main;sort;is_less": 2000}


@pytest.mark.parametrize("is_unpacked", [False, True])
def test_the_recording_gives_the_same_counts(is_unpacked):
    if is_unpacked:
        run("tar", "-I", require("zstd"), "-xf", ARCHIVE)
    result = report("--by", "function", *(["--symfs", "."] if is_unpacked else ["-i", ARCHIVE]))
    assert (result["exact"], result["emulated"], result["command"]) == (True, True, "./standalone")
    assert result["unit"] == "qemu"
    assert result["summary"]["instructions"] == INSTRUCTIONS
    assert {row["symbol"]: row["calls"] for row in result["rows"]}["scramble"] == 40


@pytest.mark.parametrize("path", [NATIVE_ARCHIVE, STACKS_PROFILE], ids=lambda path: path.name)
def test_the_native_recording_and_its_profile_give_the_same_stacks(path):
    result = report("-i", path, "--children", "--strict")
    assert (result["exact"], result["stacks_exact"], result["unit"]) == (True, True, "native")
    assert (result["command"], result["exit_status"]) == ("./standalone", 0)
    assert result["summary"]["instructions"] == NATIVE_INSTRUCTIONS
    assert {row["symbol"]: (row["calls"], row["inclusive"]) for row in result["rows"]} == FUNCTIONS

    folded = itrace("export", "-i", path, "--to", "folded").stdout
    stacks = {stack: int(count) for stack, count in map(str.split, folded.splitlines())}
    assert (len(stacks), sum(stacks.values())) == (126, NATIVE_INSTRUCTIONS)
    assert {stack: count for stack, count in stacks.items()
            if stack.count("ackermann") < 2} == STACKS


def test_the_stored_stacks_can_be_merged_with_a_profile_of_today():
    itrace("export", "-i", ARCHIVE, "--to", "profile", "-o", "today")
    itrace("merge", "-o", "sum", STACKS_PROFILE, "today")
    result = report("-i", "sum", "--by", "caller", "--symbols", "scramble")
    assert result["stacks_exact"]
    assert result["summary"]["instructions"] == NATIVE_INSTRUCTIONS + INSTRUCTIONS
    assert [(row["caller"], row["calls"]) for row in result["rows"]] == [("main", 40)] * 2
