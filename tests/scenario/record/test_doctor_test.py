"""itrace doctor --test, on the software units. tests/kernel has it fail on the others."""

import os
import re
from pathlib import Path

import pytest

from harness import itrace

pytest_plugins = ["software_units"]

ROW = re.compile(r"^(\w+) +([a-z-]+) +([\d,]+) +([\d,]+) +(\d+)  (\w+)$", re.M)


@pytest.fixture
def scratch(monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", "scratch")


def test_each_mode_has_the_known_counts_and_nothing_is_left_behind(x86, scratch):
    result = itrace("doctor", "--test")
    rows = [row[1:] for row in ROW.findall(result.stdout) if row[0] == x86.name]
    assert [row[0] for row in rows] == ["full", "snapshot", "wrapped", "sampled"]
    assert [row[1:3] for row in rows[:2]] == [("160,000", "160,000")] * 2
    assert {row[3:] for row in rows} == {("0", "ok")}
    assert result.stdout.startswith("itrace ") and not result.stderr
    assert not os.listdir("scratch") and not os.listdir("home")


def test_a_folder_that_cannot_be_made_is_an_error(monkeypatch):
    monkeypatch.setenv("TMPDIR", "missing")
    assert "cannot create a folder in missing" in itrace("doctor", "--test", status=1).stderr


def test_it_has_no_json():
    assert "only text" in itrace("doctor", "--test", "--format", "json", status=2).stderr
