"""Times other decoders, and checks that they count what itrace counts."""

import re

import oracles
from harness import run


def libipt_seconds(data, report):
    """Its block decoder with its section cache. Every row of the report is checked against it.

    Only its CPU time up to the last block is taken, not that of the listing for the check.
    """
    result = run(oracles.TOOLS / "libipt", "blocks", data)
    oracles.check_report(report, oracles.parse_libipt_profile(result.stdout))
    return float(re.search(r"counted in (\S+) seconds", result.stderr)[1])
