"""Runs the commands of the README and the guide, and checks what the worked examples find."""

import json
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, itrace, line_in, report, run

EXAMPLES = ROOT / "Documentation/examples"

# A reader sleeps to let the command get going. A test waits until it has.
PRELUDE = "sleep() { until grep -qs libc moment.data; do command sleep 0.01; done; }\n"


def sections(page):
    """The shell commands under each heading."""
    parts = re.split(r"^#+ (.*)\n", (ROOT / page).read_text(), flags=re.M)
    found = {title: "".join(re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S))
             for title, text in zip(parts[1::2], parts[2::2])}
    return {title: commands for title, commands in found.items() if commands}


SECTIONS = sections("README.md") | sections("Documentation/guide.md")
WORKED_EXAMPLES = {"Trace a crash to its cause", "Catch the one slow request",
                   "Count generated code"}


def follow(title):
    Path("Documentation").symlink_to(ROOT / "Documentation")
    return run("bash", "-e", "-c", PRELUDE + SECTIONS[title],
               env=os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}).stdout


@pytest.mark.parametrize("title", sorted(SECTIONS.keys() - WORKED_EXAMPLES))
def test_the_commands_succeed(title):
    follow(title)
    assert report()["exact"]


def test_links_lead_to_files():
    for page in (ROOT / "README.md", *(ROOT / "Documentation").glob("*.md")):
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_a_corrupted_pointer_is_traced_to_its_call_site_from_the_archive_alone():
    assert "status 139" in follow("Trace a crash to its cause")
    shutil.rmtree(Path.home() / ".debug")
    text = itrace("script", "-i", "crash.tar.zst", "--last", "4").stdout
    site = line_in(EXAMPLES / "crash.c", "/* the call site */")
    assert re.search(r"return +set_name\+", text)
    assert re.search(rf"call +welcome\+0x\w+ at crash.c:{site} => 0x414141414141 ", text)
    assert re.search(r"#1 +welcome\+.*\n +#2 +main\+", text)


def test_the_slow_request_is_caught_and_its_branch_is_named():
    text = follow("Catch the one slow request")
    line = line_in(EXAMPLES / "server.c", "/* the slow branch */")
    assert re.search(rf"branch +handle\+0x\w+ \(server.c:{line}\)", text)
    assert sum("handle>100ms" in snapshot["reason"] for snapshot in report()["snapshots"]) >= 3

    result = json.loads(itrace("latency", "handle", "-n", "20", "--format", "json").stdout)
    slow = [call for call in result["slowest"] if call["branches"]]
    assert len(slow) == 3
    for call in slow:
        assert call["duration_ns"] > 100_000_000
        assert [branch["line"] for branch in call["branches"]] == [line]
        assert call["callees"][0]["symbol"] == "refill_cache"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the example generates x86-64 code")
def test_rewritten_code_is_counted_version_by_version():
    follow("Count generated code")
    result = report()
    new, old = result["rows"][:2]
    assert result["exact"]
    assert new["address"] == old["address"]
    assert (old["length"], old["count"], new["length"], new["count"]) == (10, 50000, 20, 70000)
