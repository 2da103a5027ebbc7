"""Command lines that users bring from perf work, or name what takes their place."""

import pytest

from harness import itrace, record, report


@pytest.mark.parametrize("keys, view", [("comm,dso,sym", "function"), ("comm, DSO", "dso"),
                                        ("pid", "thread"), ("overhead,srcline", "line")])
def test_sort_keys_that_group_pick_the_view(workload, keys, view):
    record(workload("known.c"))
    result = itrace("report", "--stdio", "--sort", keys)
    assert result.stdout == itrace("report", "--by", view).stdout
    assert f"--by {view}" in result.stderr


def test_sort_keys_of_the_view_still_order_it(workload):
    record(workload("known.c"))
    assert report("--sort", "dso,sym")["by"] == "block"
    assert "--by function" in itrace("report", "--sort", "sym").stderr
    assert "--by function" in itrace("report", "--itrace=i1i", status=2).stderr
    assert "no key 'comm'" in itrace("report", "--by", "loop", "--sort", "comm", status=2).stderr
