"""Help, the version and wrong usage."""

import pytest

from harness import ITRACE, ROOT, itrace, record, run

COMMANDS = sorted(path.stem for path in (ROOT / "cmd").glob("*.c") if path.stem != "main")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_examples(command):
    assert f"\n  {command} " in itrace("--help").stdout
    text = itrace(command, "--help").stdout
    assert text.startswith(f"usage: itrace {command}")
    assert "Examples:\n" in text
    assert itrace("help", command).stdout == text


@pytest.mark.parametrize("command", COMMANDS)
def test_unknown_option_is_one_line(command):
    result = itrace(command, "--no-such-option", status=2)
    assert result.stderr == \
        f"itrace: unknown option '--no-such-option'; see 'itrace {command} --help'\n"


def test_unknown_command_is_one_line():
    assert itrace("recrod", status=2).stderr == \
        "itrace: 'recrod' is not a command; see 'itrace --help'\n"


def test_version_lists_the_optional_features():
    text = itrace("--version").stdout
    assert text.startswith("itrace 0.")
    assert "opencsd" in text


@pytest.mark.parametrize("line, expected", [
    ("re", ["record", "report"]),
    ("--v", ["--version"]),
    ("report --stri", ["--strict"]),
    ("report --format j", ["json"]),
    ("export --to = p", ["perfetto", "pprof", "profile"]),
    ("record -- gzi", ["gzip"]),
    ("record -- gzip --st", []),
])
def test_bash_completes(line, expected):
    script = f'''source "$1"; COMP_WORDS=("$2" {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        _itrace "$2" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}"'''
    words = run("bash", "-c", script, "bash", ROOT / "util/package/completion.bash", ITRACE)
    assert sorted(set(words.stdout.split())) == expected


@pytest.mark.parametrize("first, second", [("-i", "--raw-pt"), ("--raw-pt", "-i"), ("-i", "-i")])
def test_an_input_that_is_ignored_is_named(first, second):
    stderr = itrace("script", first, "one", second, "two", status=1).stderr
    assert f"{first} one is ignored" in stderr and "two: No such file" in stderr


def test_a_build_id_cache_that_is_not_there_is_named():
    record("true")
    assert "absent: No such file" in itrace("script", "--buildid-dir", "absent").stderr
    assert "perf.data: Not a directory" in itrace("script", "--buildid-dir", "perf.data").stderr
    assert itrace("script", "--buildid-dir", ".").stderr == ""


def test_a_file_in_place_of_an_option_gets_a_hint():
    assert "with -i" in itrace("report", ITRACE, status=2).stderr
    assert "with -i" not in itrace("report", "nothing", status=2).stderr
