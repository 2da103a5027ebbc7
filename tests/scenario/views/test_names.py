"""The names of C++ and Rust code: how they are shown, told apart and asked for."""

import json
import re

import pytest

from harness import itrace, record, report, symbols
from terminal import on_terminal
from timeline import BASE, Elf, Timeline

LONG = "store::Table<std::pair<int, long>, std::less<std::pair<int, long> >, store::Heap>::insert"
NAMES = {"_ZN5store5TableISt4pairIilESt4lessIS2_ENS_4HeapEE6insertEv": LONG,
         "_ZN3BoxIPicE4openEv": "Box<int*, char>::open",
         "_ZN3BoxIicE4openEv": "Box<int, char>::open",
         "_ZN3BoxIilE4openEv": "Box<int, long>::open",
         "_Z4areai": "area", "_Z4aread": "area"}


@pytest.fixture
def library():
    library = Elf("library.so", **dict.fromkeys(NAMES, 2))
    timeline = Timeline()
    timeline.load(library)
    for time, name in enumerate(NAMES, 1):
        timeline.visit(BASE + library.addresses[name], time)
    timeline.finish().write()
    return library


def reported(symbols):
    return [row["symbol"] for row in report("--by", "function", "--symbols", symbols)["rows"]]


def annotated(symbol):
    result = json.loads(itrace("annotate", "--format", "json", symbol).stdout)
    return [function["symbol"] for function in result["functions"]]


@pytest.mark.parametrize("choose", [reported, annotated])
def test_lists_and_patterns(library, choose):
    assert choose(LONG) == choose("*::insert") == choose("store::Table<*>::*") == [LONG]
    assert choose("Box<int*, char>::open") == ["Box<int*, char>::open"]
    assert choose("Box<int, *>::open") == ["Box<int, char>::open", "Box<int, long>::open"]
    assert choose("Box<int, long>::open, _Z4aread") == ["Box<int, long>::open", "area"]


def test_a_part_of_a_name_leads_to_a_pattern(library):
    assert "'*insert*' gives those that have it in their name, as store::Table<..>::insert" in \
        itrace("annotate", "insert", status=1).stderr


def test_template_arguments_give_way_first(library):
    narrow = on_terminal(columns=80, NO_COLOR="1")
    assert " store::Table<…>::insert+0x0 " in narrow and " Box<int, char>::open+0x0 " in narrow
    assert " …Table<…>::insert+0x0 " in on_terminal(columns=67, NO_COLOR="1")
    assert LONG in on_terminal(columns=200) and LONG in itrace("report").stdout


@pytest.mark.parametrize("view", ["function", "caller"])
def test_overloads_show_their_addresses(library, view):
    text = itrace("report", "--by", view).stdout
    assert re.findall(r"(\S+) +library.so +(0x\w+)", text) == [
        ("area", hex(library.addresses[name])) for name in ("_Z4areai", "_Z4aread")]
    assert "Address" not in itrace("report", "--by", view, "--symbols", "Box*").stdout


def test_a_cold_part_has_its_own_name_and_comes_with_its_function(workload):
    program = workload("cold_part.cc", "-O2")
    if not any("check" in name and name.endswith(".cold") for name in symbols(program)):
        pytest.skip("this compiler splits off no cold part")
    record(program)
    for choose in reported, annotated:
        assert sorted(choose("input::check")) == ["input::check", "input::check.cold"]
        assert choose("input::check.cold") == ["input::check.cold"]
    assert [name.split("@")[0] for name in reported("__libc_start_main")] == ["__libc_start_main"]


def test_short_names_in_a_pipe_are_accepted_back(library):
    assert " store::Table<..>::insert " in \
        itrace("report", "--by", "function", "--short-names").stdout.replace("…", "..")
    for short in "store::Table<..>::insert", "store::Table<…>::insert", "…Table<…>::insert":
        assert reported(short) == annotated(short) == [LONG]
        assert LONG in itrace("latency", short).stdout


def test_latency_takes_overloads_together_and_lists_them(library):
    notice = itrace("latency", "area").stderr
    assert re.findall(r"library.so\+(\w+)", notice) == [
        hex(library.addresses[name]) for name in ("_Z4areai", "_Z4aread")]
