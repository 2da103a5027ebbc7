"""An AArch64 host decodes every public capture to the very output of this one."""

import csv
import os
from pathlib import Path

import pytest

from harness import ITRACE, corpus, run

MOST_LINES = 20000


def captures():
    folder = os.environ.get("ITRACE_CORPUS")
    if not folder:
        return ["without a corpus"]
    with Path(folder, "MANIFEST.tsv").open() as manifest:
        return [row["file"] for row in csv.DictReader(manifest, delimiter="\t")]


@pytest.mark.parametrize("name", captures())
def test_the_report_and_the_script_are_the_same(name, tmp_path, monkeypatch):
    source = ["--raw-pt" if name.endswith(".pt") else "-i", corpus(name)]
    monkeypatch.setenv("HOME", str(tmp_path))
    for command in (["report", "--format", "json", "-j", "2"], ["script"]):
        here, there = (run("sh", "-c", f'"$@" | head -n {MOST_LINES}', "sh", program, *command,
                           *source) for program in (os.environ["ITRACE_NATIVE"], ITRACE))
        assert there.stdout == here.stdout
        assert here.stdout or command == ["script"], here.stderr
