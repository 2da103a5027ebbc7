"""With ITRACE_STRICT_SKIPS=1, a skip that is not expected is a failure."""

import os
from pathlib import Path

import pytest

LIST = Path(__file__).with_name("expected-skips.txt")
EXPECTED = tuple(line for line in LIST.read_text().splitlines() if line and line[0] != "#")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("ITRACE_STRICT_SKIPS") == "1":
        reason = report.longrepr[2].removeprefix("Skipped: ")
        if not reason.startswith(EXPECTED):
            report.outcome = "failed"
            report.longrepr = f"skipped for a reason that {LIST.name} does not list: {reason}"
