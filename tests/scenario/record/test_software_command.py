"""A command on a software unit sees what it would see without it, and errors are clear."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, ITRACE, itrace, record, report, run

pytest_plugins = ["software_units"]


def script(name, text):
    path = Path(name).absolute()
    path.write_text(text)
    path.chmod(0o755)
    return path


def images():
    return {Path(row["dso"]).name for row in report()["rows"]}


def assert_as_native(unit, *command, **options):
    native = run(*command, status=None, **options)
    assert native.stdout
    assert unit.record(*command, status=native.returncode, **options).stdout == native.stdout


def test_arguments_streams_and_status(x86):
    result = x86.record("sh", "-c", 'printf "[%s]" "$0" "$@"; cat; echo oops >&2; exit 7', "-zero",
                        "", "a,b=c", "é", input="input", flags=["-q"], status=7)
    assert (result.stdout, result.stderr) == ("[-zero][][a,b=c][é]input", "oops\n")


@pytest.mark.parametrize("command", [
    ["env"], ["env", "A=new", "env"], ["cat", "/proc/self/environ"],
])
def test_environment(x86, command):
    assert_as_native(x86, *command, env={
        "Z": "1", "LD_LIBRARY_PATH": "/no,where", "QEMU_STRACE": "1", "A": "x=y\nz", "EMPTY": "",
        "QEMU_SET_ENV": "B=2", "PATH": os.environ["PATH"], "LD_BIND_NOW": "1"})


def test_only_the_commands_dynamic_linker_is_preloaded(x86):
    library = x86.build("library.c", "-shared", "-fPIC")
    result = x86.record("env", "LD_DEBUG=files", f"LD_PRELOAD={library}", "true")
    assert str(library) in result.stderr and "libglib" not in result.stderr


@pytest.mark.parametrize("command", [
    ["cat", "/proc/self/comm", "/proc/self/cmdline"],
    ["readlink", "/proc/self/exe"],
    ["bash", "-c", "exec -a other cat /proc/self/cmdline"],
    ["sh", "-c", "ls /proc/self/fd"],
])
def test_identity(x86, command):
    assert_as_native(x86, *command)


def test_signal_dispositions_pass_through_exec(x86):
    def ignore_and_block():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    result = x86.record("env", "env", "--list-signal-handling", "true", preexec_fn=ignore_and_block)
    assert "HUP        ( 1): IGNORE" in result.stderr and "USR1       (10): BLOCK" in result.stderr


def test_scripts(x86):
    inner = script("inner", "#! /bin/echo  two  words \n")
    outer = script("outer", f"#!{inner}\n")
    assert_as_native(x86, outer, "last")
    assert "echo" in images()
    assert_as_native(x86, "env", "./outer", "last")
    assert {"env", "echo"} <= images()
    assert x86.record(script("bare", "echo bare $1\n"), "script").stdout == "bare script\n"


@pytest.mark.parametrize("text", ["#!/no/such/interpreter\n", "#!./broken\n", "#!\n\0"])
def test_an_exec_fails_as_it_would(x86, text):
    script("broken", text)
    assert_as_native(x86, "sh", "-c", "./broken 2>&1; echo $?")


def test_a_program_that_cannot_be_traced_runs_and_is_reported(x86):
    if os.geteuid():
        pytest.skip("only root can make a program set-user-ID to another user")
    shutil.copy(shutil.which("echo"), "privileged")
    os.chown("privileged", 65534, -1)
    os.chmod("privileged", 0o4755)
    result = x86.record("env", "./privileged", "ran")
    assert result.stdout == "ran\n"
    assert "set-user-ID" in result.stderr and "without trace" in result.stderr
    assert not report()["exact"]


def install_under_an_odd_path(unit):
    """The prefix, and the words that record a shell command with the itrace there."""
    prefix = Path("a b,c=é").absolute()
    for file, folder in (ITRACE, "bin"), (BUILD / "itrace-plugin.so", "lib/itrace"):
        (prefix / folder).mkdir(parents=True)
        shutil.copy(file, prefix / folder)
    return prefix, (prefix / "bin/itrace", "record", *unit.event, "--", "env", "--", "sh", "-c")


def test_installed_under_an_odd_path(x86):
    prefix, command = install_under_an_odd_path(x86)
    program = shutil.copy(shutil.which("echo"), prefix / "e,ch o")
    assert run(*command, '"$0" hello', program).stdout == "hello\n"
    assert "e,ch o" in images()


def test_only_the_emulated_unit_needs_the_plugin(x86):
    prefix, command = install_under_an_odd_path(x86)
    (prefix / "lib/itrace/itrace-plugin.so").unlink()
    if x86.name == "emulated":
        assert "cannot find itrace-plugin.so" in run(*command, "true", status=1).stderr
    else:
        assert run(*command, "echo hello").stdout == "hello\n"


def test_qemu_is_missing_or_has_no_plugins():
    only_here = {"event": "emulated//", "env": {"PATH": os.getcwd()}, "status": 1}
    message = record("/bin/true", **only_here).stderr
    assert "qemu-x86_64" in message and "apt install qemu-user" in message

    script("qemu-x86_64", "#!/bin/sh\necho \"qemu: unknown option 'plugin'\" >&2\nexit 1\n")
    message = record("/bin/true", **only_here).stderr
    assert "cannot load plugins" in message and "apt install qemu-user" in message
    assert not Path("perf.data").exists()
    text = itrace("doctor", env=only_here["env"]).stdout
    assert "from 9.1 on\n" + 28 * " " + "on Debian 12" in text and "\\x" not in text
    assert re.search(r"software triggers +yes .*SYMBOL>DURATION, with -e native//\n", text)

    script("qemu-x86_64", "#!/bin/sh\necho 'plugin requires API version 2, but' >&2\nexit 1\n")
    message = record("/bin/true", **only_here).stderr
    assert "requires API version 2" in message and "plugin interface" in message
    assert "static" not in message


@pytest.mark.parametrize("event", [[], ["-e", "cpu-clock"]])
@pytest.mark.parametrize("sysroot, reason", [("nowhere", "No such"), ("/bin/true", "Not a dir")])
def test_a_sysroot_that_is_no_folder_is_an_error(event, sysroot, reason):
    message = itrace("record", *event, "--sysroot", sysroot, "--", "true", status=1).stderr
    assert f"--sysroot {sysroot}: {reason}" in message
    assert not Path("perf.data").exists()


def test_a_foreign_program_needs_its_sysroot(workload):
    program = workload("software/requests.c", compiler="aarch64-linux-gnu-gcc")
    if Path("/lib/ld-linux-aarch64.so.1").exists():
        pytest.skip("this machine has AArch64 libraries in their usual place")
    assert "--sysroot" in record(program, isa="aarch64", status=1).stderr


@pytest.mark.parametrize("name", ["native", "emulated"])
@pytest.mark.parametrize("event, complaint", [
    ("{}/fast/", "no term 'fast'"),
    ("{}/precise=2/", "precise"),
    ("{}//k", "user code only"),
    ("{}/precise", "{}/TERMS/"),
])
def test_bad_events(name, event, complaint):
    result = itrace("record", "-e", event.format(name), "--", "true", status=2)
    assert complaint.format(name) in result.stderr
