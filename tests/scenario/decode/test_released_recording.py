"""What release 0.1.0 recorded of tests/workloads/standalone.c must open, whole, for ever."""

import pytest

from harness import ROOT, report, require, run

ARCHIVE = ROOT / "tests/scenario/fixtures/recording-v1.tar.zst"
# As single-stepping counted them.
INSTRUCTIONS = 45413


@pytest.mark.parametrize("is_unpacked", [False, True])
def test_the_recording_gives_the_same_counts(is_unpacked):
    if is_unpacked:
        run("tar", "-I", require("zstd"), "-xf", ARCHIVE)
    result = report("--by", "function", *(["--symfs", "."] if is_unpacked else ["-i", ARCHIVE]))
    assert (result["exact"], result["emulated"], result["command"]) == (True, True, "./standalone")
    assert result["unit"] == "qemu"
    assert result["summary"]["instructions"] == INSTRUCTIONS
    assert {row["symbol"]: row["calls"] for row in result["rows"]}["scramble"] == 40
