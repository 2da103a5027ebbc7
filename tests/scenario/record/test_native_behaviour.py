"""On the native unit a program does as it does without it, or runs on untraced and says so."""

import os
import re
import resource
import shutil
import signal
import struct
import tempfile
from pathlib import Path

import pytest

from harness import ITRACE, WORKLOADS, itrace, report, require, run
from oracles import perf_script
from software_units import check_calls, entries, exact_report

pytest_plugins = ["software_units"]

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")


@pytest.fixture
def faithful(native):
    return native.build("faithful.c", "-mno-red-zone")


@pytest.fixture
def untraceable(native):
    return native.build("untraceable.c", "-mno-red-zone")


def instructions_of(**wanted):
    return sum(row["instructions"] for row in exact_report()["rows"]
               if wanted.items() <= row.items())


@pytest.mark.parametrize("scene", ["handlers", "faults", "queued", "restarts", "spawns", "machine",
                                   "limits", "rival-execs"])
def test_it_sees_what_it_sees_natively(native, faithful, scene):
    plain = run(faithful, scene).stdout
    assert plain and native.record(faithful, scene).stdout == plain
    assert exact_report()["unit"] == "native"


@pytest.mark.parametrize("scene, length", [
    ("two-views", 2), ("flips", 2), ("flips unreadable", 2), ("through-proc", 2),
    ("next-instruction", 3)])
def test_changed_code_runs_as_it_is_now(native, faithful, scene, length):
    command = faithful, *scene.split()
    assert native.record(*command).stdout == run(*command).stdout
    result = exact_report()
    assert sum(row["instructions"] for row in result["rows"]
               if not Path(row["dso"]).is_file() and row["dso"] != "[vdso]") == 100 * length
    assert len(perf_script("--itrace=i1ie", "-F", "ip")) == result["summary"]["instructions"]


@pytest.mark.parametrize("number", [signal.SIGPROF, signal.SIGTRAP, signal.SIGSEGV])
def test_signals_around_system_calls_leave_the_counts_right(native, faithful, number):
    result = check_calls(native.record(faithful, "hail", int(number)).stdout)
    assert instructions_of(symbol="own_id") == 3 * entries(result)["work"]


def test_a_full_cache_is_cleared(native, faithful):
    check_calls(native.record("sh", "-c", 'ulimit -v 1000000; exec "$0" much-code', faithful,
                              flags=["-N"]).stdout)


@pytest.mark.parametrize("how, status", [("exit", 0), ("exec", 0), ("signal", 128 + signal.SIGTERM),
                                         ("crash", 128 + signal.SIGSEGV)])
def test_a_running_thread_is_traced_to_the_end_of_its_process(native, faithful, how, status):
    native.record(faithful, "ends-beside-thread", how, "rounds", status=status)
    rounds, = struct.unpack_from("q", Path("rounds").read_bytes())
    assert entries(exact_report())["work"] - rounds in (0, 1)


def test_a_thread_does_not_outlive_the_signal_that_it_sends(native, faithful):
    native.record(faithful, "killed-by-thread", status=128 + signal.SIGTERM)
    assert entries(exact_report())["_exit"] == 0


def test_a_fork_does_not_take_the_ring_of_a_new_thread(native, faithful):
    check_calls(native.record(faithful, "forks-beside-threads").stdout)


def test_a_forked_child_keeps_the_place_of_a_large_ring(native):
    check_calls(native.record(native.build("tasks.c"), "forks", 2, flags=["-m,512M"]).stdout)


def test_a_core_file_has_the_programs_own_addresses(native, faithful):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    if not re.fullmatch(r"core[^/]*\n", pattern) or not resource.getrlimit(resource.RLIMIT_CORE)[1]:
        pytest.skip("core files do not go to the working directory")
    native.record("sh", "-c", 'ulimit -c $(ulimit -Hc); exec "$0" ends-beside-thread crash rounds',
                  faithful, status=128 + signal.SIGSEGV)
    core, = Path().glob("core*")
    stacks = run(require("gdb"), "-nx", "-batch", "-ex", "thread apply all bt", faithful,
                 core).stdout
    assert re.search(r"#0 .* bad_load .*\n#1 .* ends_beside_thread ", stacks), stacks
    assert re.search(r" work_for_ever .*\n#\d .* start_thread ", stacks), stacks


def test_the_clock_is_read_in_the_vdso(native):
    native.record("date")
    assert instructions_of(dso="[vdso]") > 0
    assert any("[vdso]" in line for line in perf_script("--itrace=be", "-F", "ip,dso"))


@pytest.mark.parametrize("scene, reason", [
    ("use-gs", "uses %gs"), ("gs-prefix", "uses %gs"), ("far-return", "far branch"),
    ("critical-section", "rseq"), ("single-steps", "single steps"), ("debugged", "debugger"),
    ("sandbox", "seccomp"), ("trapped-fork", "seccomp")])
def test_what_cannot_be_traced_runs_on_and_is_reported(native, untraceable, scene, reason):
    result = native.record(untraceable, scene)
    assert result.stdout == run(untraceable, scene).stdout
    assert re.search(f"untraceable [^\n]*{reason}[^\n]*; it runs without trace", result.stderr)
    found = report()
    assert not found["exact"] and entries(found)["work"] >= 1
    assert found["summary"]["gaps"] == dict(overflow=0, lost=1, no_code=0, bad_packet=0)


def test_a_file_with_rseq_sections_is_not_traced(native):
    Path("marked.c").write_text('__attribute__((section("__rseq_cs"))) long cs = 1; int main() {}')
    run(require("gcc"), "-o", "marked", "marked.c")
    assert "marked has rseq critical sections" in native.record("./marked").stderr
    assert not report()["exact"]


def test_a_32_bit_program(native):
    Path("old.s").write_text(".globl _start; _start: mov $1, %eax; mov $7, %ebx; int $0x80\n")
    run(require("gcc"), "-m32", "-nostdlib", "-static", "-o", "old", "old.s")
    if run("sh", "-c", "./old", status=None).returncode != 7:
        pytest.skip("this kernel runs no 32-bit programs")
    assert "32-bit program; it runs without" in native.record("env", "./old", status=7).stderr
    assert not report()["exact"]
    assert "not an x86-64" in native.record("./old", status=1).stderr


def test_in_a_container(native, untraceable):
    threads = native.build("tasks.c"), "threads", 3
    check_calls(run(untraceable, "contain", "plain", ITRACE, "record", "--", *threads).stdout)
    assert report()["unit"] == "native"
    # A filter that the traced program installs itself is as good.
    assert native.record(untraceable, "contain", "plain", *threads).stdout == "work 300\n"
    assert entries(exact_report())["work"] == 1 + 300


def test_without_ptrace_the_cure_is_named(untraceable, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # it needs ptrace too
    contained = untraceable, "contain", "no-ptrace", ITRACE
    message = run(*contained, "record", "-e", "native//", "true", status=1).stderr
    assert "ptrace is refused" in message and "seccomp profile" in message
    assert not Path("perf.data").exists()
    assert re.search(r"native unit +no .*ptrace", run(*contained, "doctor").stdout)
    assert "ptrace is refused" in run(*contained, "record", "true", status=None).stderr


@needs_root
def test_as_another_user(native):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        programs = [shutil.copy(path, folder) for path in (ITRACE, native.build("tasks.c"))]
        result = run(programs[0], "record", "--", "env", programs[1], "forks", 3, cwd=folder,
                     user=NOBODY, group=NOBODY, env=os.environ | {"HOME": folder})
        shutil.copy(f"{folder}/perf.data", ".")
        check_calls(result.stdout)


@needs_root
def test_processes_in_pid_namespaces_are_told_apart(x86):
    if run(require("unshare"), "-pf", "true", status=None).returncode:
        pytest.skip("no private PID namespace")
    check_calls(x86.record("sh", "-c", 'unshare -pf "$0" forks 2; unshare -pf "$1" threads 2',
                           x86.build("tasks.c", "-static"), x86.build("tasks.c")).stdout)
    ids = set(itrace("script", "--itrace=cr", "-F", "pid,tid").stdout.split())
    assert len(ids) == 1 + 2 * (2 + 2)


@needs_root
def test_another_time_namespace(native):
    if run(require("unshare"), "-T", "true", status=None).returncode:
        pytest.skip("no private time namespace")
    check_calls(native.record("unshare", "-Tf", "--monotonic", 1000, "env", native.build("tasks.c"),
                              "threads", 2).stdout)


def test_a_process_that_outlives_the_recording_runs_its_own_code_again(native):
    os.mkfifo("gate")
    script = "(read line <gate; while read key mask; do echo $key$mask; done </proc/self/status) &"
    with native.start("sh", "-c", script) as recorder:
        assert recorder.wait() == 0
        Path("gate").write_text("go\n")
        caught = re.search(r"SigCgt:(\w+)", recorder.stdout.read())[1]
    assert not int(caught, 16) >> (signal.SIGSEGV - 1) & 1


def test_a_preempted_go_program(native, tmp_path_factory):
    run(require("go"), "build", "-o", "sorter", WORKLOADS / "real/sorter.go",
        env=os.environ | {"GOCACHE": str(tmp_path_factory.getbasetemp() / "go")})
    assert native.record("./sorter", 5000).stdout == run("./sorter", 5000).stdout
    counts = entries(exact_report())
    # Go calls a function again from its start when its stack has to grow.
    assert counts["main.spell"] >= 4 * 5000 and counts["runtime.asyncPreempt.abi0"] > 0
