"""A result with nothing in it says why."""

import pytest

from harness import itrace, record

PSB = b"\x02\x82" * 8


@pytest.mark.parametrize("selection", [["--tid", "1"], ["--time", "0.000001,0.000002"]])
def test_a_selection_that_matches_nothing(selection):
    record("true")
    assert "no instruction of the trace is in the selection" in itrace("report", *selection).stderr
    assert itrace("report", "--time", "0%-100%").stderr == ""


def test_raw_trace_without_code(tmp_path):
    psbend, enable, taken = b"\x02\x23", b"\x31\x00\x10", b"\x06"
    (tmp_path / "raw.pt").write_bytes(PSB + psbend + enable + taken)
    assert "--image FILE" in itrace("report", "--raw-pt", "raw.pt").stderr
