"""The native unit attaches to a running process, counts exactly, and leaves it as it was."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from attaching import (CALLS, NATIVE, Service, attach_briefly, attached, command, footprint,
                       is_translated, kill_a_recorder, status, wait_until)
from harness import ITRACE, TIMEOUT, itrace, report, require, run
from recording import Recorder, reasons
from software_units import check_perf_agrees, entries, exact_report

pytest_plugins = ["software_units"]

NOBODY = 65534
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
MAY_TRACE_ANY = int(status(os.getpid(), "CapEff"), 16) >> 19 & 1  # CAP_SYS_PTRACE
pytestmark = pytest.mark.skipif(not MAY_TRACE_ANY and YAMA.exists() and int(YAMA.read_text()),
                                reason="Yama lets this user attach only to descendants")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")


@pytest.fixture
def program(native):
    return native.build("service.c")


@pytest.fixture
def service(program):
    with Service(program) as started:
        # The C library keeps the memory of a thread that has ended.
        started.order("n")
        yield started


def calls():
    return entries(exact_report())["work"]


def refusal(pid, *prefix, **options):
    before = footprint(pid)
    message = run(*(prefix or [ITRACE]), "record", *NATIVE, "-p", pid, "--", "touch", "ran",
                  status=1, **options).stderr
    assert f"cannot attach to process {pid}: " in message
    assert footprint(pid) == before and not {"perf.data", "ran"} & set(os.listdir())
    return message


def test_old_and_new_threads_and_children_are_counted(service):
    before = footprint(service.pid)
    service.order("wp")
    with attached(service.pid):
        service.order("wtnf")
    assert footprint(service.pid) == before
    service.order("wtP")
    service.finish()
    assert calls() == 4 * CALLS
    check_perf_agrees(report())


def test_no_inherit_leaves_new_tasks_out(service):
    with attached(service.pid, "--no-inherit"):
        service.order("wtnf")
    service.finish()
    assert calls() == 2 * CALLS


def test_two_processes(program, service):
    with Service(program) as other:
        with attached(f"{service.pid},{other.pid}"):
            service.order("w")
            other.order("tw")
        other.finish()
    assert calls() == 3 * CALLS


def test_an_exec_is_followed(service):
    with attached(service.pid):
        service.order("wxt")
    assert not footprint(service.pid)["shared"]
    service.finish()
    assert calls() == 2 * CALLS


def test_a_process_whose_main_thread_has_exited(service):
    service.order("m")
    wait_until(lambda: status(service.pid, "State").startswith("Z"))
    with attached(service.pid):
        service.order("wt")
    service.finish()
    assert calls() == 2 * CALLS


def test_code_that_was_patched_before_is_counted_as_it_ran(service):
    service.order("h")
    with attached(service.pid):
        service.order("Hw")
    rows = exact_report("--by", "function")["rows"]
    assert [row["instructions"] for row in rows if row["symbol"] == "patched"] == [1]
    assert calls() == CALLS


@pytest.mark.parametrize("trigger", ["slow", "slow@old", "slow@./old"])
def test_a_program_that_has_been_upgraded_meanwhile(program, trigger):
    with Service(shutil.copy(program, "./old")) as service:
        os.replace(shutil.copy("/bin/true", "new"), "old")
        with attached(service.pid, "-S", "--snapshot-on", trigger):
            service.order("ws")
    assert entries(report())["work"] == CALLS


def test_a_command_that_sets_the_duration_is_not_what_was_recorded(program, service):
    result = itrace("record", "-Se", "--snapshot-on", "crash", "-p", service.pid,
                    "--", "sh", "-c", "ulimit -c 0; kill -SEGV $$", status=128 + signal.SIGSEGV)
    assert "died" not in result.stderr and reasons() == ["exit"]
    summary = report()
    assert shlex.split(summary["command"]) == [str(program)] and summary["exit_status"] is None


def test_a_process_that_does_not_exist():
    message = itrace("record", "-S", "-p", 2**31 - 1, status=1).stderr
    assert message.startswith(f"itrace: there is no process {2**31 - 1}")


def test_the_recording_ends_with_the_process(service):
    with attached(service.pid) as recorder:
        service.order("w")
        service.finish()
        recorder.wait(0)
    assert calls() == CALLS


def test_control_commands(service):
    with attached(service.pid, "-D", "-1") as recorder:
        for letters, then in ("ww", "enable"), ("t", "disable"), ("ww", "stop"):
            service.order(letters)
            command(recorder, then)
        recorder.wait(0)
    service.finish()
    assert calls() == CALLS


def test_a_flight_recorder_attaches_by_default_and_catches_a_slow_call(service):
    with attached(service.pid, "-S", "--snapshot-on", "slow>20ms", event=()):
        service.order("ws")
    message = itrace("record", "-S", "--snapshot-on", "absent", "-p", service.pid, status=1).stderr
    assert "no function 'absent'" in message
    service.finish()
    assert len(reasons()) == 1 and "slow" in reasons()[0]
    assert entries(report())["work"] == CALLS


def test_a_crash(service):
    with attached(service.pid, "-S", "--snapshot-on", "crash") as recorder:
        service.process.communicate("c\n", timeout=TIMEOUT)
        assert "a process crashed" in recorder.wait(0)
    assert service.process.returncode == -signal.SIGSEGV
    assert "obey" in itrace("script", "--last", 1).stdout


def test_top(program):
    with Service(program, "busy") as busy:
        frames = itrace("top", *NATIVE, "-p", busy.pid, "--", "sleep", 0.3).stdout
        assert "native" in frames and not is_translated(busy.pid)
        busy.finish()


def test_a_busy_program_notices_nothing(program):
    with Service(program, "busy") as busy:
        for _ in range(10):
            attach_briefly(busy.pid)
        assert not footprint(busy.pid)["shared"]
        busy.finish()


def test_a_signal_during_the_attach_ends_a_blocked_call():
    with subprocess.Popen(["sh", "-c", "trap 'exit 7' USR1; echo; read line"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        wait_until(lambda: status(shell.pid, "State").startswith("S"))
        with Recorder(*NATIVE, "-p", shell.pid) as recorder:
            # As a rule this is in the moment in which the call has been broken off.
            while "SYSV" not in Path(f"/proc/{shell.pid}/maps").read_text():
                assert recorder.process.poll() is None
            shell.send_signal(signal.SIGUSR1)
            assert shell.wait(TIMEOUT) == 7
            recorder.wait(0)


def test_without_its_recorder_the_program_leaves_by_itself(service):
    before = footprint(service.pid)
    with attached(service.pid) as recorder:
        recorder.signal(signal.SIGKILL)
        recorder.wait(-signal.SIGKILL)

    def has_its_handlers():
        service.order("t")
        return status(service.pid, "SigCgt") == before["caught"]

    wait_until(has_its_handlers)
    # One thread has slept through it, with all signals blocked.
    with attached(service.pid):
        service.order("w")
    assert not is_translated(service.pid)
    service.finish()
    assert calls() == CALLS


def all_sleep_in_one_place(pid):
    """The unit makes all of the program's system calls with one instruction."""
    places = {path.read_text().split()[-1] for path in Path(f"/proc/{pid}/task").glob("*/syscall")}
    return len(places) == 1 and "running" not in places


def test_the_next_recorder_removes_what_a_killed_one_has_left(service):
    before = footprint(service.pid)
    with attached(service.pid) as recorder:
        wait_until(lambda: all_sleep_in_one_place(service.pid))
        recorder.signal(signal.SIGKILL)
        recorder.wait(-signal.SIGKILL)
    attach_briefly(service.pid)
    assert footprint(service.pid) == before
    service.finish()


def test_sigkill_at_any_moment_does_no_harm(program):
    with Service(program, "busy") as busy:
        for _ in range(10):
            kill_a_recorder(busy.pid, 0.02)
            busy.order("wt")
        busy.finish("addresses", "interruptions")


def test_a_command_with_threads_that_outlives_the_recording(program):
    with Service(program) as plain:
        before = footprint(plain.pid)
    os.mkfifo("gate")
    script = 'exec 3<&0; "$0" <&3 & read line <gate; echo $! >pid'
    with Service(ITRACE, "record", "-q", *NATIVE, "sh", "-c", script, program) as started:
        Path("gate").write_text("go\n")
        assert started.process.wait(TIMEOUT) == 0
        after = footprint(int(Path("pid").read_text()))
        assert not after["shared"] and after["caught"] == before["caught"]
        started.order("wtnf")
        started.finish()


def test_a_command_that_cannot_run_changes_nothing(service):
    before = footprint(service.pid)
    Path("garbage").write_text("#!/no/interpreter\n")
    Path("garbage").chmod(0o755)
    itrace("record", *NATIVE, "-p", service.pid, "--", "./garbage", status=1)
    assert footprint(service.pid) == before
    service.finish()


def test_a_stopped_process_is_refused(service):
    service.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: status(service.pid, "State").startswith("T"))
    assert "kill -CONT" in refusal(service.pid)
    wait_until(lambda: status(service.pid, "State").startswith("T"))
    service.process.send_signal(signal.SIGCONT)
    service.order("w")


def test_a_process_with_a_debugger_is_refused(service):
    with subprocess.Popen([require("gdb"), "-nx", "-q", "-p", str(service.pid)],
                          stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as debugger:
        wait_until(lambda: status(service.pid, "TracerPid") != "0")
        assert f"process {debugger.pid} is tracing it" in refusal(service.pid)


def test_a_second_recorder_is_refused(service):
    with attached(service.pid, "-o", "first.data") as first:
        service.order("w")
        message = itrace("record", *NATIVE, "-p", service.pid, status=1).stderr
        assert f"process {first.process.pid} is recording it" in message
        service.order("t")
    service.finish()
    assert entries(exact_report("-i", "first.data"))["work"] == 2 * CALLS


def test_too_little_memory_changes_nothing(service):
    size = int(status(service.pid, "VmSize").split()[0])
    run(require("prlimit"), "-p", service.pid, f"--as={(size + 1024) * 1024}")
    assert "-m," in refusal(service.pid)
    service.order("wt")
    service.finish()


@pytest.mark.parametrize("flags, mode, reason", [
    ((), "gs", "uses %gs"), ((), "sandbox", "seccomp filter"), (("-DHAS_RSEQ",), "", "rseq")])
def test_what_cannot_be_traced_safely_is_refused(native, flags, mode, reason):
    with Service(native.build("service.c", *flags), mode) as service:
        assert reason in refusal(service.pid)
        service.order("wt")
        service.finish()


@needs_root
def test_another_user(program):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        recorder, copy = (shutil.copy(path, folder) for path in (ITRACE, program))
        nobody = dict(user=NOBODY, group=NOBODY, cwd=folder, env=os.environ | {"HOME": folder})
        with Service(copy) as roots:
            assert "sudo" in refusal(roots.pid, recorder, **nobody)
        with Service(copy, **nobody) as service:
            with attached(service.pid):
                service.order("wtnf")
            service.finish()
    assert calls() == 4 * CALLS


@needs_root
def test_in_a_container_from_the_host(native):
    namespaces = "env", "PATH=/usr/bin:/usr/sbin", require("unshare"), "-mipf", "--kill-child"
    os.mkdir("root")
    enter = "set -e; mount --rbind root root; cd root; mkdir -p old; pivot_root . old"
    if run(*namespaces, "sh", "-c", enter, status=None).returncode:
        pytest.skip("no private mount namespace with a root of its own")
    shutil.copy(native.build("service.c", "-static"), "root/service")
    shutil.copy(native.build("untraceable.c", "-mno-red-zone", "-static"), "root/filter")
    with Service(*namespaces, "sh", "-c",
                 f"{enter}; exec /filter contain plain /service") as service:
        pid = int(Path(f"/proc/{service.pid}/task/{service.pid}/children").read_text())
        with Recorder("-S", "--snapshot-on", "slow", "-p", pid, "--", "sh", "-c",
                      "readlink /proc/self/ns/ipc; read line") as recorder:
            assert recorder.process.stdout.readline().strip() == os.readlink("/proc/self/ns/ipc")
            service.order("wtnfs")
            recorder.finish(1)
        assert not footprint(pid)["shared"]
        service.finish()
    assert entries(report())["work"] == 4 * CALLS
