"""What a name means in latency, -S and triggers: IFUNCs, copies in ld.so, and namesakes."""

import json
import re

import pytest

from harness import WORKLOADS, itrace, record, report, run
from software_units import Unit

IFUNCS = "memcpy", "strlen", "crunch", "listed"


@pytest.fixture(params=["native x86_64", "emulated aarch64"])
def machine(request, workload):
    return Unit(*request.param.split(), workload)


def latency(name):
    return json.loads(itrace("latency", "--format", "json", name).stdout)


@pytest.mark.parametrize("flags", [(), ("-fno-plt", "-no-pie", "-fno-pic")], ids=["plt", "got"])
def test_an_ifunc_is_the_implementation_that_ran(machine, flags):
    machine.record(machine.build("names/ifuncs.c", "-fno-builtin", *flags))
    for name in IFUNCS:
        calls = latency(name)
        [row] = report("--by", "function", "-S", name)["rows"]
        assert calls["calls"] == row["calls"] == 100 and not calls["cut_calls"]
        assert calls["address"] == row["address"] and "/ld-" not in row["dso"]
    assert calls["symbol"] == "listed_fast"
    branches = itrace("script", "--itrace=b", "-F", "ip,sym", "-S", "crunch").stdout
    assert re.findall(r"^ *\w+ (\S+)", branches, re.M) == ["crunch_fast"] * 100


@pytest.mark.parametrize("name", IFUNCS)
def test_a_trigger_on_an_ifunc_fires_at_the_programs_call(machine, name):
    machine.record(machine.build("names/ifuncs.c", "-fno-builtin"),
                   flags=["-S", "--snapshot-on", name])
    assert [row["calls"] for row in report("--by", "function", "-S", f"main,{name}")["rows"]] == \
        [1, 1]


def test_every_name_of_a_report_is_accepted_back(workload):
    program = workload("software/names/ifuncs.c", "-fno-builtin")
    record(program)
    rows = report("--by", "function")["rows"]
    names = [row["symbol"] for row in rows if "@" in (row["symbol"] or "")]
    assert "memcpy@plt" in names
    for name in names:
        assert report("--by", "function", "-S", name)["rows"]
    start = next(row["symbol"] for row in rows if "__libc_start_main" in (row["symbol"] or ""))
    assert latency(start)["symbol"] == start
    assert latency("memcpy@plt@ifuncs")["calls"] == 100
    assert latency("main+0x4")["symbol"] == "main"
    for name in start, "memcpy@plt":
        assert f"snapshot 1: {name}:" in \
            record(program, flags=["-S", "--snapshot-on", name], output="moment").stderr


def test_names_with_commas_are_accepted_whole_or_cut(tmp_path):
    (tmp_path / "a.cc").write_text("""
        volatile long x;
        struct F { template <class A, class B> void operator()(A a, B b) { x = a + b; } };
        template <class A, class B> [[gnu::always_inline]] inline void operator<<(F, A *) { x++; }
        int main() { F()(1, 2L); operator<< <int, char>(F(), (int *)0); }""")
    run("g++", "-g", "-o", "a", "a.cc")
    record("./a")
    names = [row["symbol"] for row in report("--inline", "-d", "a")["rows"]]
    operators = [name for name in names if "operator" in name]
    assert len(operators) == 2 and all(", " in name for name in operators)
    for name in operators:
        for typed in name, name[:name.index(", ") + 3] + "..", ".." + name[name.index(", ") - 2:]:
            rows = report("--by", "function", "-S", typed)["rows"]
            assert [row["symbol"] for row in rows] == [name]


def test_an_ambiguous_name_lists_the_choices():
    source = WORKLOADS / "software/names/namesakes.c"
    run("gcc", "-O1", "-g", "-c", "-DOTHER", "-o", "other.o", source)
    run("gcc", "-O1", "-g", "-o", "twins", source, "other.o")
    record("./twins")
    choices = re.findall(r"(twins\+0x\w+)  helper \(namesakes.c:",
                         itrace("latency", "helper", status=1).stderr)
    assert sorted(latency(choice)["calls"] for choice in choices) == [3, 7]
    notice = record("./twins", flags=["-S", "--snapshot-on", "helper"]).stderr
    assert re.findall(r"twins\+0x\w+", notice) == choices
