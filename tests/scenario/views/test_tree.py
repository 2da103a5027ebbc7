"""The call tree, on a program whose calls are known."""

from collections import Counter

from harness import itrace, report

# Of nested_calls.c: descend(1), descend(3) and descend(5) each call leaf at every level.
CALLS = [(0, "main", 1), *((depth, "descend", calls) for depth, calls in
                           enumerate([3, 3, 2, 2, 1, 1], 1)),
         *((7 - level, "leaf", calls) for level, calls in enumerate([1, 1, 2, 2, 3, 3])),
         (1, "enter_kernel", 5), (1, "leaf", 3)]


def shape(rows):
    return [(row["depth"], row["symbol"], row["calls"]) for row in rows]


def folded(rows):
    chain, weights = [], Counter()
    for row in rows:
        assert row["depth"] <= len(chain)
        chain[row["depth"]:] = [row["symbol"]]
        weights[";".join(chain)] += row["instructions"]
    return weights


def text_rows(*arguments):
    return itrace("report", *arguments).stdout.split("\n\n")[1].splitlines()


def test_rows_are_depth_first_and_add_up(calls):
    result = report("-i", calls, "-g")
    rows = result["rows"]
    assert result["by"] == "tree" and result["stacks_exact"] and shape(rows) == CALLS
    assert rows[0]["inclusive"] == result["summary"]["instructions"]
    weights = folded(rows)
    for row, chain in zip(rows, weights):
        assert row["inclusive"] == sum(weight for other, weight in weights.items()
                                       if f"{other};".startswith(f"{chain};"))
    lines = itrace("export", "-i", calls, "--to", "folded").stdout.splitlines()
    assert weights == {line.split()[0]: int(line.split()[1]) for line in lines}


def test_a_function_as_the_root_joins_its_outermost_calls(calls):
    functions = report("-i", calls, "--children")["rows"]
    inclusive = {row["symbol"]: row["inclusive"] for row in functions}
    leaf = report("-i", calls, "-g", "-S", "leaf")["rows"]
    assert shape(leaf) == [(0, "leaf", 15)] and leaf[0]["inclusive"] == inclusive["leaf"]
    descend = report("-i", calls, "-g", "-S", "descend")["rows"]
    assert shape(descend) == [(depth - 1, name, count) for depth, name, count in CALLS[1:-2]]
    assert descend[0]["inclusive"] == inclusive["descend"]


def test_limits_keep_the_heaviest_rows_with_their_callers(calls):
    rows = report("-i", calls, "-g")["rows"]
    assert (report("-i", calls, "-g", "--percent-limit", 9)["rows"] ==
            [row for row in rows if row["inclusive_share"] >= 9])
    heaviest = sorted(rows, key=lambda row: -row["inclusive"])[:6]
    assert report("-i", calls, "-g", "-n", 6)["rows"] == [row for row in rows if row in heaviest]
    assert (folded(report("-i", calls, "-g", "-n", 6, "--sort", "symbol:desc")["rows"]) ==
            folded([row for row in rows if row in heaviest]))
    assert report("-i", calls, "-g", "--dsos", "libc*")["rows"] == []


def test_sort_orders_the_callees_of_each_row(calls):
    rows = report("-i", calls, "-g", "--sort", "symbol:desc")["rows"]
    assert ([row["symbol"] for row in rows if row["depth"] == 1] ==
            ["leaf", "enter_kernel", "descend"])
    assert folded(rows) == folded(report("-i", calls, "-g")["rows"])


def test_text_is_indented(calls):
    titles, *lines = text_rows("-i", calls, "-g")
    assert ([line[titles.index("Function"):] for line in lines] ==
            ["  " * depth + name for depth, name, _ in CALLS])


def test_perfs_argument_is_answered_with_its_equivalent(calls):
    assert "--percent-limit" in itrace("report", "-i", calls, "-g", "graph,0.5", status=2).stderr
