"""`make demo` shows the hot blocks of a full recording and of a snapshot, or else of samples."""

import os
import re
from pathlib import Path

import pytest

from harness import ITRACE, ROOT, require, run, software_event
from recording import require_perf_events

DEMO = ROOT / "tests" / "demo" / "demo.sh"
NAMED_IN_BASH = r"^ *[\d.]+%.* [a-z_]\w+(\+0x\w+)? .* bash$"


@pytest.fixture(autouse=True)
def nothing_is_left(private_directory, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.home()))
    yield
    assert not list(Path.home().iterdir())


def script(name, text):
    Path(name).write_text("#!/bin/sh\n" + text)
    Path(name).chmod(0o755)


def test_demo_prints_two_histograms_and_the_first_has_names():
    software_event()
    output = run(DEMO, ITRACE).stdout
    full, snapshot = (part.split("\n== ")[0] for part in output.split("$ itrace report")[1:])
    assert "snapshot" in snapshot and "snapshot" not in full
    assert len(re.findall(r"^ *[\d.]+%", full, re.M)) == 10
    assert re.search(NAMED_IN_BASH, full, re.M)
    assert len(re.findall(r"^ *[\d.]+%.*gzip", snapshot, re.M)) == 10


def test_without_a_unit_it_says_so_and_shows_sampling(monkeypatch):
    """The native unit cannot take over a child that strace traces already."""
    if any(Path("/sys/bus/event_source/devices", pmu).exists() for pmu in ("intel_pt", "cs_etm")):
        pytest.skip("the default is the trace hardware")
    require_perf_events()
    script(f"qemu-{os.uname().machine}", "exit 1\n")
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # it needs ptrace too
    output = run(require("strace"), "-f", "--seccomp-bpf", "-e", "trace=chdir", "-o", os.devnull,
                 DEMO, ITRACE).stdout
    notice, histogram = output.split("$ itrace report")
    assert "No trace unit can serve" in notice and "itrace doctor" in notice
    assert "estimate" in histogram and re.search(NAMED_IN_BASH, histogram, re.M)


def test_a_recorder_that_ends_early_is_an_error_with_its_message():
    script("itrace", 'if [ "$*" = "record -S -- gzip" ]; then echo "no memory" >&2; exit 1; fi\n')
    assert run(DEMO, "./itrace", status=1).stderr == "no memory\ndemo: the recorder ended early\n"
