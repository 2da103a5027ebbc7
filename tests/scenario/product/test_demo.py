"""`make demo` shows the hot blocks of a full recording and of a snapshot."""

import re
from pathlib import Path

from harness import ITRACE, ROOT, run


def test_demo_prints_two_histograms_and_leaves_nothing(monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.home()))
    output = run(ROOT / "tests" / "demo" / "demo.sh", ITRACE).stdout
    full, snapshot = (part.split("\n== ")[0] for part in output.split("$ itrace report")[1:])
    assert "snapshot" in snapshot and "snapshot" not in full
    for histogram in (full, snapshot):
        assert len(re.findall(r"^ *[\d.]+%.*gzip", histogram, re.M)) == 10
    assert not list(Path.home().iterdir())
