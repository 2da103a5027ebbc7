"""Any number of threads gives the same output, on a trace so long that they share it out."""

import pytest

from harness import itrace, record, require

QUERY = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
select count(distinct printf('%x', i * i)) from n;"""
LONG_ENOUGH = 4 << 20


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    path = tmp_path_factory.mktemp("workers") / "perf.data"
    record(require("sqlite3"), ":memory:", QUERY, flags=["-N"], output=path)
    assert path.stat().st_size > LONG_ENOUGH
    return path


@pytest.mark.parametrize("words", [
    *(f"report --format json --by {view}" for view in ("block", "caller", "line", "edge")),
    "script --itrace=i1000i",
])
def test_threads_do_not_change_the_output(long_trace, words):
    alone, together = (itrace(*words.split(), "-i", long_trace, "-j", jobs).stdout
                       for jobs in (1, 4))
    assert alone.count("sqlite3") > 100
    assert together.splitlines() == alone.splitlines()
