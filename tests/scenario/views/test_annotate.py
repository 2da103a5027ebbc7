"""itrace annotate, against known counts, objdump and Graphviz."""

import csv
import io
import json
import os
import platform
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from decisions import HOSTILE_SHOWN, ROUNDS, SOURCE, record_hostile, write_samples
from harness import corpus, itrace, line_in, record, report, require, run, symbols

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86-64 code")


def annotate(*arguments):
    return json.loads(itrace("annotate", "--format", "json", *arguments).stdout)


def rows_of_line(rows, text):
    return [row for row in rows if row["line"] == line_in(SOURCE, text)]


def graphviz(form, *arguments):
    result = run(require("dot"), "-T" + form,
                 input=itrace("annotate", "--format", "dot", *arguments).stdout)
    assert "syntax" not in result.stderr and "Warning:" not in result.stderr
    return result.stdout


@pytest.fixture
def program(workload):
    program = workload("decisions.c", "-O0")
    record(program)
    return program


@pytest.mark.parametrize("isa", ["x86_64", "aarch64"])
def test_counts_ratios_and_targets_are_exact(workload, isa):
    record(workload("decisions.c", "-O0", "-static", compiler=f"{isa}-linux-gnu-gcc"), isa=isa)
    result = annotate()
    rows = result["rows"]
    assert result["exact"] and [found["symbol"] for found in result["functions"]] == ["decide"]
    assert {row["count"] for row in rows_of_line(rows, "one in ten")} == {ROUNDS // 10}
    assert {row["count"] for row in rows_of_line(rows, "not once")} == {0}
    assert any(row["text"].endswith("<never>") for row in rows_of_line(rows, "not once"))

    test = rows_of_line(rows, "the test")[-1]
    assert (test["branch"], test["taken"], test["not_taken"]) == ("conditional", 9000, 1000)
    assert test["code"].strip() == "if (round % 10 == 0) /* the test */"
    assert test["file"] == str(SOURCE)
    assert [(target["symbol"], target["count"], target["share"])
            for target in rows_of_line(rows, "the dispatch")[-1]["targets"]] == \
        [("often", 7500, 75), ("seldom", 2500, 25)]

    total = next(row for row in report("--by", "function")["rows"] if row["symbol"] == "decide")
    assert sum(row["count"] for row in rows) == total["instructions"]
    assert sum(row["size"] for row in rows) == result["functions"][0]["size"]


def test_text_has_source_ratios_and_targets(program):
    text = itrace("annotate").stdout
    assert "exact, no gaps" in text and f"\ndecide in {program}: " in text
    line = line_in(SOURCE, "one in ten")
    assert re.search(rf"decisions.c:{line}  sink \+= 4;.*\n +[\d.]+% +1,000 ", text)
    assert re.search(r"<decide\+0x\w+> +taken 90.00% \(9,000\)\n", text)
    assert re.search(r"-> +75.00% \(7,500\) often\n +-> +25.00% \(2,500\) seldom\n", text)
    assert "sink" not in itrace("annotate", "--no-source").stdout


def test_csv_has_the_rows_of_json(program):
    table = list(csv.DictReader(io.StringIO(itrace("annotate", "--format", "csv").stdout)))
    rows = annotate()["rows"]
    assert list(table[0]) == list(rows[0])
    for key in rows[0].keys() - {"targets", "code", "frames"}:
        assert [row[key] for row in table] == \
            ["" if row[key] is None else str(row[key]) for row in rows]
    assert [row["targets"] for row in table if row["targets"]] == ["often=7500;seldom=2500"]


def test_the_graph_conserves_flow(program):
    graph = json.loads(graphviz("json0"))
    nodes = {node["_gvid"]: int(node["label"].split()[0].replace(",", ""))
             for node in sorted(graph["objects"], key=lambda node: node["name"])
             if node["name"].startswith("n")}
    assert list(nodes.values()) == [ROUNDS, ROUNDS // 10, ROUNDS, 0, ROUNDS]

    def flow(end, node):
        return sum(int((edge.get("label") or "0").split()[0].replace(",", ""))
                   for edge in graph["edges"] if edge[end] == node)

    assert [flow("head", node) for node in nodes][1:] == list(nodes.values())[1:]
    assert [flow("tail", node) for node in nodes][:-1] == list(nodes.values())[:-1]
    assert sum(edge.get("style") == "dashed" for edge in graph["edges"]) == 2


@x86_only
@pytest.mark.parametrize("name", ["__vfprintf_internal", "__memmove_evex_unaligned_erms",
                                  "__strcmp_evex", "__strlen_avx2", "_int_malloc", "__libc_fork"])
def test_x86_reads_as_in_objdump(workload, name):
    program = workload("decisions.c", "-O0", "-static", "-Wl,-u,fork")
    record(program)
    result = annotate(name)
    start, size = int(result["functions"][0]["address"], 16), result["functions"][0]["size"]
    listed = run("objdump", "-d", "--no-show-raw-insn", f"--start-address={start}",
                 f"--stop-address={start + size}", program).stdout

    def words(text):
        return text.split(" <")[0].split()

    assert [(row["address"], words(row["text"])) for row in result["rows"]] == \
        [("0x" + address, words(text))
         for address, text in re.findall(r"^ +(\w+):\t(.*)", listed, re.M)]


def test_arm_has_mnemonics_or_a_notice(workload):
    record(workload("decisions.c", "-O0", "-static", compiler="aarch64-linux-gnu-gcc"),
           isa="aarch64")
    result = itrace("annotate", "decide")
    if "without Capstone" in result.stderr:
        assert ".inst  0xd65f03c0\n" in result.stdout
    else:
        assert re.search(r":  b\.ne +[0-9a-f]+ <decide\+0x", result.stdout)
        assert result.stdout.endswith(":  ret\n")


def test_thumb_code_has_counts_but_no_graph():
    capture = corpus("coresight/tc2-ptm-rstk-t32")
    assert any(row["count"] and row["size"] == 2 for row in annotate("-i", capture)["rows"])
    assert "32-bit Arm" in itrace("annotate", "-i", capture, "--format", "dot", status=1).stderr


def test_functions_are_found_by_name_file_and_address(program):
    address = symbols(program)["often"] + 1
    for query in "often", "often@decisions", f"often@{program}", f"{address:#x}@decisions":
        assert [(found["symbol"], found["dso"]) for found in annotate(query)["functions"]] == \
            [("often", str(program))]
    assert {row["count"] for row in annotate("never")["rows"]} == {0}
    assert annotate("prctl@plt")["functions"][0]["symbol"] == "prctl@plt"


@pytest.mark.parametrize("arguments, status, message", [
    (["absent"], 1, "has no symbol 'absent'"),
    (["often@libc.so.6"], 1, "has no symbol"),
    (["0x7654321000"], 1, "nothing was counted at"),
    (["0xnot"], 2, "the address"),
    (["often", "seldom"], 2, "seldom"),
])
def test_a_wrong_query_is_an_error(program, arguments, status, message):
    result = itrace("annotate", *arguments, status=status)
    assert message in result.stderr and not result.stdout


def test_stripped_code_has_the_same_counts(program):
    def counts(result):
        return [(row["address"], row["count"], row["taken"]) for row in result["rows"]]

    named = annotate()
    run("strip", "-R", ".note.gnu.build-id", "-o", "bare", program)
    record("./bare")
    bare = annotate()
    assert bare["functions"][0]["symbol"] is None
    assert counts(bare) == counts(named) == counts(annotate(named["rows"][5]["address"] + "@bare"))


@pytest.mark.parametrize("replace", [lambda path: None, os.mkfifo,
                                     lambda path: os.symlink("/dev/zero", path)],
                         ids=["missing", "fifo", "device"])
def test_only_a_regular_source_file_is_read(replace):
    shutil.copy(SOURCE, "copy.c")
    run("gcc", "-O0", "-g", "-o", "copy", "copy.c")
    record("./copy")
    Path("copy.c").unlink()
    replace("copy.c")
    text = itrace("annotate").stdout
    assert "No source: cannot open" in text and f"copy.c:{line_in(SOURCE, 'the test')}\n" in text
    assert '"code":null' in itrace("report", "--format", "html").stdout


def test_samples_are_a_labelled_estimate(workload):
    write_samples(workload("decisions.c", "-O0"))
    result = annotate()
    assert not result["exact"] and result["functions"][0]["samples"] == 30
    assert [row["samples"] for row in result["rows"]][:2] == [30, 0]
    assert {row["taken"] for row in result["rows"]} == {None}
    assert "30 samples, 75.00% of all (an estimate)" in itrace("annotate").stdout
    assert "an estimate" in graphviz("svg")


def test_hostile_names_stay_text():
    record_hostile()
    outputs = {form: itrace("annotate", "--format", form, text=False).stdout.decode()
               for form in ("text", "json", "csv", "dot")}
    for text in outputs.values():
        assert not re.search("[\0-\x08\x0b-\x1f\u202e]", text)
    assert f"\n{HOSTILE_SHOWN} in " in outputs["text"]
    assert json.loads(outputs["json"])["rows"][0]["symbol"].endswith("\x1b[31m\n\u202e\\xff\\")

    table = list(csv.reader(io.StringIO(outputs["csv"])))
    assert len({len(row) for row in table}) == 1 and table[1][2] == "'" + HOSTILE_SHOWN
    assert not any(field.lstrip().startswith(tuple("=+-@")) for row in table for field in row)

    picture = ElementTree.fromstring(graphviz("svg"))
    assert not any(node.tag.endswith(("img", "script")) for node in picture.iter())
    assert "=<img src=x onerror=alert(1)></script>" in "".join(picture.itertext())
    assert len(json.loads(graphviz("json0"))["edges"]) == 6


@pytest.mark.parametrize("start, end", [("\ufeff", "\r\n"), ("", "\r")])
def test_source_from_other_editors(start, end):
    lines = ["int main(void) { /* café */", "return 0;", "}"]
    Path("program.c").write_bytes((start + end.join(lines)).encode())
    run("gcc", "-g", "-o", "program", "program.c")
    record("./program")
    rows = json.loads(itrace("annotate", "--format", "json", "main").stdout)["rows"]
    assert {row["line"]: row["code"] for row in rows} == dict(enumerate(lines, 1))
