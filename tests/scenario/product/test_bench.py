"""The benchmark runs, and prints its figures beside their targets. What they are is not tested."""

import re
import sys

from harness import ROOT, require_emulator, run


def bench(*groups, **options):
    return run(sys.executable, "-B", ROOT / "tests" / "bench" / "main.py", "--scale", "quick",
               "--folder", "bench", *groups, **options)


def test_the_chosen_groups_print_their_figures(monkeypatch):
    require_emulator()
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "scenario" / "support"))
    output = bench("drain", "length").stdout
    assert re.findall(r"^(\w+): [A-Z]", output, re.M) == ["drain", "length"]
    assert re.findall(r"[\d.]+[x%] +([<>]= \S+) +(?:met|MISSED)", output) == [
        ">= 80%", "<= 11x", "<= 1.2x"]
    assert "decode" in bench("nothing", status=2).stderr.split("there are:")[1].split()


def test_the_stalls_are_measured(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "scenario" / "support"))
    targets = re.findall(r"[\d.]+ (?:MB|ms) +(<= \S+ \S+) +(?:met|MISSED)", bench("stalls").stdout)
    assert targets == ["<= 0 MB", "<= 0 MB", "<= 1 ms"]
