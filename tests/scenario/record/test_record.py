"""Starting and ending a recording: the choice of source, errors, signals and the output's name."""

import fcntl
import os
import pty
import shutil
import signal
import stat
import struct
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from harness import ITRACE, itrace, require, run
from recording import (CALLS, END, OBEDIENT_STATUS, RECORDING, SAMPLING, Recorder, calls,
                       notes, perf, reasons, require_perf_events)

pytest_plugins = ["software_units"]

UNIT_NUMBERS = {"emulated": 1, "native": 2}
HAS_HARDWARE = any(Path("/sys/bus/event_source/devices", pmu).exists()
                   for pmu in ("intel_pt", "cs_etm"))
without_hardware = pytest.mark.skipif(HAS_HARDWARE, reason="the default is the trace hardware")


def files():
    return sorted(set(os.listdir()) - {"home"})


def check_refusal(arguments, status, message):
    Path("perf.data").write_text("earlier")
    result = itrace("record", *arguments, status=status)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert files() == ["perf.data"] and Path("perf.data").read_text() == "earlier"


def test_a_full_trace_is_read_by_perf(x86, obedient):
    result = x86.record(obedient, "it's", input="a\nb\nb\n", status=OBEDIENT_STATUS)
    assert result.stdout == "r\na\nb\nb\n"
    assert result.stderr.startswith("itrace: wrote perf.data (")
    seen = calls()
    assert (seen["apple"], seen["banana"]) == (CALLS, 2 * CALLS)
    assert f"# cmdline : itrace record -e {x86.name}//" in perf("report", "--header-only")
    (unit, mode, *_, command), = notes(RECORDING)
    assert (unit, mode, command) == (UNIT_NUMBERS[x86.name], 1, f"{obedient} 'it'\\''s'")
    assert len(notes(END)) == 1


@without_hardware
def test_a_command_runs_on_the_native_unit_by_default():
    choice, summary = itrace("record", "true").stderr.splitlines()
    assert "native unit" in choice and "no trace hardware" in choice
    assert notes(RECORDING)[0][0] == UNIT_NUMBERS["native"]


@without_hardware
def test_a_running_process_is_sampled_by_default():
    require_perf_events()
    result = itrace("record", "-p", os.getpid(), "--", "true")
    assert "sampling with cpu-clock: no trace hardware" in result.stderr
    assert "-e native//" in result.stderr
    assert "-S needs a trace unit" in itrace("record", "-S", "-a", "--", "true", status=1).stderr


@without_hardware
def test_a_named_source_is_not_replaced():
    assert "intel_pt" in itrace("record", "-e", "intel_pt//u", "--", "true", status=1).stderr
    assert files() == []


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "nothing to record"),
    (["no-such-command"], 1, "cannot run no-such-command: command not found"),
    (["./missing"], 1, "cannot run ./missing: No such file"),
    (["/etc/passwd"], 1, "cannot run /etc/passwd: Permission denied"),
    (["/"], 1, "cannot run /: Is a directory"),
    (["-o", "nowhere/x", "true"], 1, "cannot write nowhere/x: No such file"),
    (["-o", "home", "true"], 1, "cannot write home: Is a directory"),
    (["-o", "", "true"], 1, "cannot write"),
    (["-o", "-", "--switch-output", "true"], 2, "needs a file"),
    (["-S", "--aux-sample", "true"], 2, "exclude each other"),
    ([*SAMPLING, "-S", "true"], 2, "-S needs an instruction trace"),
    (["-m", "4,", "true"], 2, "-m"),
    (["-m,999999G", "true"], 2, "over the limit"),
    (["-z23", "true"], 2, "-z"),
    (["-p", "1", "-a"], 2, "cannot go with"),
    (["--filter", "x", "true"], 2, "must follow"),
    (["--snapshot-on", "crash", "true"], 2, "needs -S"),
    (["--switch-output=10", "true"], 2, "a size as 10M"),
    (["--switch-max-files", "2", "true"], 2, "needs --switch-output"),
    (["--control", "x", "true"], 2, "fifo:CTL"),
    (["--control", "fd:3", "true"], 1, "descriptor 3"),
    (["--control", "fifo:/etc/passwd", "true"], 1, "not a FIFO"),
])
def test_an_error_is_one_line_and_changes_nothing(arguments, status, message):
    check_refusal(arguments, status, message)


@pytest.mark.parametrize("arguments, message", [
    (["-Sx", "true"], "-S"),
    (["-S0", "true"], "-S"),
    (["-a"], "-a or -C"),
])
def test_so_is_an_error_of_a_software_unit(x86, arguments, message):
    check_refusal([*x86.event, *arguments], 2, message)


def test_a_failed_exec_changes_nothing():
    require_perf_events()
    Path("perf.data").write_text("earlier")
    Path("garbage").write_text("#!/no/interpreter\n")
    Path("garbage").chmod(0o755)
    result = itrace("record", *SAMPLING, "./garbage", status=1)
    assert result.stderr == "itrace: cannot run ./garbage: No such file or directory\n"
    assert files() == ["garbage", "perf.data"] and Path("perf.data").read_text() == "earlier"


def test_an_earlier_recording_becomes_old(x86):
    Path("perf.data").write_text("earlier")
    Path("perf.data.old").write_text("oldest")
    x86.record("true", umask=0)
    assert files() == ["perf.data", "perf.data.old"]
    assert Path("perf.data.old").read_text() == "earlier"
    assert stat.S_IMODE(os.stat("perf.data").st_mode) == 0o600


def test_nothing_is_written_through_a_link(x86):
    Path("precious").write_text("precious")
    for target in ("precious", "absent"):
        os.symlink(target, "perf.data")
        assert "symbolic link" in x86.record("true", status=1).stderr
        os.rename("perf.data", "perf.data.old")
    os.link("precious", "perf.data")
    x86.record("true")
    assert Path("precious").read_text() == "precious" and not Path("absent").exists()


def test_a_device_is_not_replaced(x86):
    x86.record("true", output=os.devnull)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


def test_a_terminal_is_refused(x86):
    controller, terminal = pty.openpty()
    assert "terminal" in x86.record("true", output="-", stdout=terminal, status=2).stderr
    os.close(controller)
    os.close(terminal)


def test_closed_standard_descriptors_do_not_spoil_the_file(x86, obedient):
    run("sh", "-c", '"$@" <&- >&- 2>&-', "sh", ITRACE, "record", *x86.event, "-Se", obedient,
        status=OBEDIENT_STATUS)
    assert Path("perf.data").read_bytes().startswith(b"PERFILE2") and calls()["exit"] == 1


def test_the_command_inherits_signals_and_descriptors_unchanged():
    require_perf_events()

    def unusual_signals():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    for command in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        alone = run(*command, preexec_fn=unusual_signals).stdout
        assert itrace("record", *SAMPLING, *command, preexec_fn=unusual_signals).stdout == alone
    itrace("record", *SAMPLING, "false", preexec_fn=unusual_signals, status=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_finishes_the_file(x86, obedient, number, send):
    with Recorder(*x86.event, obedient,
                  preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as recorder:
        recorder.order("ra")
        send(recorder.process.pid, number)
        assert "died of" not in recorder.wait(128 + number)
    assert calls()["apple"] == CALLS and notes(END)


def test_ctrl_c_reaches_the_command_once(x86):
    controller, terminal = pty.openpty()
    script = "trap 'echo interrupted' INT; trap 'exit 9' TERM; echo r; while :; do read line; done"

    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)

    with Recorder(*x86.event, "sh", "-c", script, preexec_fn=take_terminal) as recorder:
        recorder.order("r")
        os.write(controller, b"\3")
        assert recorder.process.stdout.readline() == "interrupted\n"
        recorder.wait(9)
        assert recorder.process.stdout.read() == ""
    os.close(controller)
    os.close(terminal)
    assert notes(END)


@pytest.mark.parametrize("flags, names", [
    ((), "USR1 WINCH"),
    (("--forward-signals", "hup, SIGTERM,3", "--forward-signals=RTMIN+2,usr2"),
     "HUP TERM QUIT RTMIN+2 USR2 USR1")])
def test_signals_are_passed_on_and_the_recording_goes_on(flags, names):
    numbers = [signal.SIGRTMIN + 2 if "+" in name else signal.Signals["SIG" + name]
               for name in names.split()]
    script = f"""if True:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted := {[int(each) for each in numbers]})
        print("r", flush=True)
        for _ in wanted:
            print(int(signal.sigwait(wanted)), flush=True)
        input()"""
    with Recorder("-Se", *flags, sys.executable, "-IS", "-c", script) as recorder:
        recorder.order("r")
        for number in numbers:
            recorder.signal(number)
            assert int(recorder.process.stdout.readline()) == number
        recorder.process.stdin.write("\n")
        recorder.finish(0)
    assert reasons() == ["SIGUSR2"] * ("USR2" in names) + ["exit"]


def test_death_by_a_forwarded_signal_is_no_crash(obedient):
    with Recorder("-Se", "--snapshot-on", "crash", obedient) as recorder:
        recorder.order("ra")
        recorder.signal(signal.SIGUSR1)
        recorder.wait(128 + signal.SIGUSR1)
    assert reasons() == ["exit"]


@pytest.mark.parametrize("arguments, words", [
    ("--forward-signals HOP true", "'HOP' is not a signal"),
    ("--forward-signals 0 true", "'0' is not a signal"),
    ("--forward-signals kill true", "SIGKILL cannot be passed on"),
    ("--forward-signals , true", "needs a list"),
    ("--forward-signals HUP -a", "needs a command")])
def test_signals_that_cannot_be_forwarded_are_refused(arguments, words):
    assert words in itrace("record", *arguments.split(), status=2).stderr


def test_ids_that_pidof_has_separated_with_spaces():
    assert "separate ids with commas" in \
        itrace("record", "-S", "-p", os.getpid(), os.getpid(), status=2).stderr


def test_a_command_that_ignores_the_signal_does_not_hold_the_file(x86, obedient):
    with Recorder(*x86.event, "-m,16K", obedient) as recorder:
        recorder.order("ria")
        recorder.signal(signal.SIGTERM)
        recorder.expect("wrote perf.data")
        assert calls()["apple"] == CALLS
        recorder.order("b" * 8)
        recorder.signal(signal.SIGTERM)
        assert recorder.process.wait() == 128 + signal.SIGTERM


def cached_images(cache):
    return {path.parts[-3]: path for path in Path(cache).rglob("elf")}


def test_a_rebuilt_program_decodes_from_the_cache(x86, obedient):
    shutil.copy(obedient, "program")
    x86.record("./program", input="a\n", status=OBEDIENT_STATUS)
    with open("program", "r+b") as program:
        program.write(Path(shutil.which("gzip")).read_bytes())
    copy = cached_images("home/.debug")["program"]
    assert copy.read_bytes() == obedient.read_bytes()
    assert f"{copy.parent.name} {Path('program').resolve()}" in perf("buildid-list")
    assert calls()["apple"] == CALLS


def test_the_cache_can_be_moved_or_left_out(x86):
    x86.record("true", flags=["-N"])
    x86.record("true", flags=["--buildid-dir", "elsewhere"])
    assert os.listdir("home") == [] and "true" in cached_images("elsewhere")


def test_an_unwritable_cache_is_one_warning(x86):
    result = x86.record("true", flags=["--buildid-dir", "/etc/passwd/cache"])
    assert result.stderr.count("images are not saved") == 1


def test_a_deleted_program_is_caught_through_proc(obedient):
    require_perf_events()
    shutil.copy(obedient, "program")
    with subprocess.Popen("./program", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as deleted:
        deleted.stdout.readline()
        os.unlink("program")
        shutil.copy(shutil.which("gzip"), "program")
        itrace("record", *SAMPLING, "-p", deleted.pid, "--", "true")
    copies = [path.read_bytes() for path in Path("home/.debug").rglob("elf")]
    assert copies == [obedient.read_bytes()]


def test_a_program_replaced_before_it_was_seen_is_not_mistaken(obedient):
    require_perf_events()
    shutil.copy(shutil.which("true"), "program")
    shutil.copy(obedient, "other")
    script = "echo r; read line; ./program; mv other program; echo a"
    with Recorder(*SAMPLING, "sh", "-c", script) as recorder:
        recorder.order("r")
        recorder.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, recorder.process.pid, os.WSTOPPED)
        recorder.order("a")
        recorder.signal(signal.SIGCONT)
        assert "could not read the file behind 1 mapping" in recorder.finish(0)
    assert "program" not in cached_images("home/.debug")
    if os.major(os.stat("program").st_dev):
        assert b"replaced".hex() in perf("buildid-list")


def test_a_program_in_a_container_is_caught_through_proc(obedient):
    private = require("unshare"), "--map-root-user", "--mount", "sh", "-c"
    os.mkdir("box")
    if run(*private, "mount -t tmpfs tmpfs box", status=None).returncode:
        pytest.skip("no private mount namespace")
    require_perf_events()
    shutil.copy(shutil.which("gzip"), "box/program")
    script = f"mount -t tmpfs tmpfs box && cp {obedient} box/program && exec box/program"
    with subprocess.Popen([*private, script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as contained:
        contained.stdout.readline()
        itrace("record", *SAMPLING, "-p", contained.pid, "--", "true")
    assert cached_images("home/.debug")["program"].read_bytes() == obedient.read_bytes()


def test_the_header_has_attrs_of_the_size_that_perf_knows(x86):
    x86.record("true")
    assert struct.unpack_from("Q", Path("perf.data").read_bytes(), 16) == (128 + 16,)
