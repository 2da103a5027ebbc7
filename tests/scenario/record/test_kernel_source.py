"""Ordinary events and counters on this machine's kernel. Stock perf reads every recording."""

import collections
import contextlib
import json
import os
import re
import resource
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import ITRACE, itrace, require, run
from recording import COUNTER, Recorder, notes, perf, reasons, records, require_perf_events

pytest_plugins = ["software_units"]

PAGES = 200  # that each function of toucher.c touches
EVERYONE = {"in_main", "in_early_thread", "in_late_thread", "in_child"}
FAULTS = ("-N", "-e", "page-faults:u", "-c", 1)
LOST = 2
CPU = min(os.sched_getaffinity(0))


@pytest.fixture
def toucher(workload):
    require_perf_events()
    return workload("toucher.c", "-no-pie", "-O0")


@pytest.fixture
def running(toucher):
    """A toucher that waits, with the id of its early thread."""
    with subprocess.Popen([toucher], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.thread = int(process.stdout.readline())
        yield process


def assert_touched(functions):
    """A function's own code may cost one more fault."""
    counts = collections.Counter(perf("script", "-F", "ip,sym").split())
    assert set(counts) & EVERYONE == functions
    assert all(counts[function] in (PAGES, PAGES + 1) for function in functions), counts


@contextlib.contextmanager
def attached(*flags):
    """A recorder that has started, as its answer to a ping shows."""
    for name in ("control", "ack"):
        os.mkfifo(name)
    with (open("control", "r+b", 0) as control, open("ack", "r+b", 0) as ack,
          Recorder(*flags, "--control", "fifo:control,ack") as recorder):
        control.write(b"ping\n")
        assert ack in select.select([ack, recorder.process.stdout], [], [])[0], recorder.wait(0)
        yield recorder


@pytest.mark.parametrize("flags, functions", [
    ((), EVERYONE), (("-i",), {"in_main"}), (("--per-thread",), {"in_main"})])
def test_a_command(toucher, flags, functions):
    itrace("record", *FAULTS, *flags, "--", toucher)
    assert_touched(functions)


@pytest.mark.parametrize("flags, functions", [
    ((), EVERYONE), (("--per-thread",), {"in_main", "in_early_thread"})])
def test_a_process_is_followed_until_it_exits(running, flags, functions):
    with attached(*FAULTS, *flags, "-p", running.pid) as recorder:
        running.stdin.close()
        recorder.wait(0)
    assert_touched(functions)
    assert set(perf("script", "-F", "comm").split()) == {"toucher"}


def test_one_thread(running):
    with attached(*FAULTS, "-t", running.thread) as recorder:
        running.stdin.close()
        recorder.wait(0)
    assert_touched({"in_early_thread"})


@pytest.mark.parametrize("flags", [("-a",), ("-C", CPU)])
def test_whole_cpus_include_a_process_that_was_running(running, flags):
    require_perf_events("-a")
    os.sched_setaffinity(running.pid, {CPU})
    with attached(*FAULTS, *flags, "-m", "16M") as recorder:
        running.stdin.close()
        running.wait()
        recorder.signal(signal.SIGINT)
        recorder.process.wait()
    lines = perf("script", "--tid", running.pid, "-F", "ip,sym").splitlines()
    assert sum(line.endswith(" in_main") for line in lines) in (PAGES, PAGES + 1)
    if "-C" in flags:
        assert set(perf("script", "-F", "cpu").split()) == {f"[{CPU:03}]"}


def test_a_period_and_call_graphs(toucher):
    itrace("record", "-N", "-e", "page-faults:u", "-c", 10, "-g", "--", "taskset", "-c", CPU,
           toucher)
    samples = perf("script", "-F", "period,ip,sym").split("\n\n")
    chains = [sample.split() for sample in samples if "in_main" in sample]
    assert len(chains) in (PAGES // 10, PAGES // 10 + 1)
    assert all(words[0] == "10" and words[2:5:2] == ["in_main", "main"] for words in chains)


def test_groups_and_frequencies(toucher):
    said = itrace("record", "-N", "-e", "{cpu-clock,faults/period=1/}:u", "-F", 10**9, "--",
                  toucher).stderr
    assert "perf_event_max_sample_rate" in said
    assert "{cpu-clock,faults/period=1/}" in perf("evlist", "-g")
    assert re.search(r"cpu-clock: .*freq: 1", perf("evlist", "-v"))


def test_a_breakpoint_sees_every_store(toucher):
    symbols = run(require("nm"), toucher).stdout
    event = "mem:0x" + re.search(r"(\w+) B stores", symbols)[1] + "/8:w:u"
    require_perf_events(event=event)
    itrace("record", "-N", "-e", event, "--", toucher)
    assert perf("script", "-F", "ip,sym").split()[1::2] == ["main"] * PAGES


def test_kernel_code_has_names(toucher):
    require_perf_events(event="cpu-clock:k")
    itrace("record", "-N", "-e", "context-switches", "-c", 1, "--", toucher)
    lines = perf("script", "-F", "ip,sym,dso").splitlines()
    assert lines and all("sched" in line and "([kernel.kallsyms])" in line for line in lines)


def test_a_loss_at_the_very_end_is_counted(toucher):
    if int(os.uname().release.split(".")[0]) < 6:
        pytest.skip("before Linux 6.0 the kernel keeps no count of lost records")
    with Recorder(*FAULTS, "-m", 1, "--per-thread", "--", "sh", "-c",
                  f"echo $$; exec {toucher}") as recorder:
        pid = int(recorder.process.stdout.readline())
        recorder.process.stdout.readline()
        with open(os.pidfd_open(pid)) as exited:
            recorder.signal(signal.SIGSTOP)
            os.waitid(os.P_PID, recorder.process.pid, os.WSTOPPED)
            recorder.process.stdin.close()
            select.select([exited], [], [])
        recorder.signal(signal.SIGCONT)
        assert "lost" in recorder.wait(0)
    lost = sum(int.from_bytes(body[8:16], "little") for kind, body in records("perf.data")
               if kind == LOST)
    kept = perf("script", "-F", "ip,sym").count("in_main")
    assert kept < PAGES <= kept + lost


def counted(event):
    return [note for note in notes(COUNTER) if note[-1] == event]


def test_counters_agree_with_the_samples(toucher):
    itrace("record", *FAULTS, "--counters", "faults:u,major-faults:u,task-clock:u", "--", toucher)
    by_cpu = collections.Counter(map(int, re.findall(r"\d+", perf("script", "-F", "cpu"))))
    totals = collections.Counter()
    for _, _, cpu, value, unscaled, *_ in counted("faults:u"):
        totals[cpu] += value
        assert value == unscaled
    assert totals == by_cpu and len(totals) == os.sysconf("SC_NPROCESSORS_ONLN")
    assert counted("major-faults:u")


def test_a_counter_of_another_pmu_is_not_scaled_for_time_on_other_cpus(toucher):
    require_perf_events(event="cpu-clock:k")
    if not Path("/sys/bus/event_source/devices/msr/events/tsc").exists():
        pytest.skip("no msr PMU")
    said = itrace("record", *FAULTS, "--counters", "msr/tsc/", "--", toucher).stderr
    assert "estimate" not in said
    assert sum(note[3] for note in counted("msr/tsc/")) > 0
    assert all(note[3] == note[4] for note in counted("msr/tsc/"))
    assert "--counters" in itrace("record", "-e", "msr/tsc/", "--", "true", status=1).stderr


@pytest.fixture
def with_tracefs():
    """A prefix that runs a command with tracefs, mounted where only it can see it."""
    prefix = (require("unshare"), "-m", "sh", "-c", "test -d /sys/kernel/tracing/events || "
              'mount -t tracefs tracefs /sys/kernel/tracing && exec "$@"', "sh")
    if run(*prefix, "true", status=None).returncode:
        pytest.skip("cannot mount tracefs in a private namespace")
    require_perf_events(event="sched:sched_switch", prefix=prefix)
    return prefix


def test_tracepoints_carry_their_formats(toucher, with_tracefs):
    run(*with_tracefs, ITRACE, "record", "-N", "-e", "sched:sched_process_ex*", "-e",
        "sched:sched_process_fork", "--filter", "child_pid == 0", "--", toucher)
    lines = perf("script", "-F", "event,trace").splitlines()
    assert collections.Counter(line.split()[0] for line in lines) == {
        "sched:sched_process_exec:": 1, "sched:sched_process_exit:": 4}
    assert f"filename={toucher}" in lines[0]


@pytest.mark.parametrize("flags, status, words", [
    (("-e", "sched:no_such"), 2, "available_events"),
    (("-e", "sched:sched_switch", "--filter", "speed == 1"), 1, "prev_pid")])
def test_bad_tracepoints(with_tracefs, flags, status, words):
    assert words in run(*with_tracefs, ITRACE, "record", *flags, "--", "true", status=status).stderr


@pytest.mark.parametrize("flags, status, words", [
    (("-e", "cpu-clock:u", "-C", 9999), 1, "not online|not allowed"),
    (("-e", "cpu-clock:u", "-a", "--per-thread"), 2, "--per-thread"),
    (("-e", "cpu-clock:u", "--filter", "x"), 2, "takes no filter"),
    (("-e", "cpu-clock/aux-sample-size=8/u"), 2, "no trace to sample"),
    (("-e", "cpu-clock:u", "--counters", "nothing"), 2, "--counters: there is no event")])
def test_a_mistake_runs_nothing(toucher, flags, status, words):
    assert re.search(words, itrace("record", *flags, "--", "touch", "ran", status=status).stderr)
    assert not Path("ran").exists() and not Path("perf.data").exists()


def test_a_target_that_has_exited(running):
    running.stdin.close()
    os.waitid(os.P_PID, running.pid, os.WEXITED | os.WNOWAIT)
    assert "has exited" in itrace("record", *FAULTS, "-p", running.pid, status=1).stderr
    running.wait()
    assert "has exited" in itrace("record", *FAULTS, "-p", running.pid, status=1).stderr


def test_descriptors_are_raised_for_itrace_alone(toucher):
    flags = ("record", "-N", "-e", ",".join(["dummy:u"] * 40), "--", "sh", "-c", "ulimit -n")
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]

    def limited(*limits):
        return dict(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
    assert itrace(*flags, **limited(32, hard)).stdout == "32\n"
    said = itrace(*flags, status=1, **limited(32, 32)).stderr
    needed = int(re.search(r"ulimit -n (\d+)", said)[1])
    itrace(*flags, **limited(needed, needed))


@pytest.fixture
def without_privilege():
    """A prefix that takes away all capabilities, and most locked memory."""
    prefix = (require("prlimit"), "--memlock=1048576")
    if not os.geteuid():
        prefix += (require("setpriv"), "--bounding-set=-all", "--inh-caps=-all")
    require_perf_events(prefix=prefix)
    if Path("/proc/sys/kernel/perf_event_paranoid").read_text() != "2\n":
        pytest.skip("kernel.perf_event_paranoid is not 2")
    return prefix


def test_a_limited_user_is_told_the_cure(without_privilege):
    def said(*flags, status=1):
        return run(*without_privilege, ITRACE, "record", "-N", *flags, "--", "true",
                   status=status).stderr
    assert "user code only" in said("-e", "cpu-clock", status=0)
    assert "perf_event_paranoid=1" in said("-e", "cpu-clock:k")
    assert "perf_event_paranoid=0" in said("-e", "cpu-clock:u", "-a")
    assert re.search(r"locked-memory limit.*\n *use -m\d+[KM] ", said("-e", "cs:u", "-m", "1G"))


def test_doctor_is_right_about_this_machine():
    checks = json.loads(itrace("doctor", "--format", "json").stdout)["checks"]
    for check, event in (("intel_pt", "intel_pt//u"), ("cs_etm", "cs_etm//u"),
                         ("sampling", "cpu-clock:u"), ("hardware_counters", "cycles:u"),
                         ("tracepoints", "sched:sched_switch"), ("emulated_x86_64", "emulated//")):
        if check == "emulated_x86_64" and os.uname().machine != "x86_64":
            continue
        result = itrace("record", "-N", "-e", event, "--", "true", status=None)
        assert checks[check]["available"] == (result.returncode == 0), result.stderr
    text = itrace("doctor").stdout
    for found in checks.values():
        assert found["available"] or all(line in text for line in found["cure"].splitlines())


def test_call_chains_need_no_privileges(toucher, without_privilege):
    for event in "cpu-clock", "page-faults/period=1/":
        run(*without_privilege, ITRACE, "record", "-N", "-e", event, "-g", "--", toucher)
    assert "in_main" in perf("script", "-F", "ip,sym")


def test_a_tracepoint_triggers_a_snapshot_of_a_software_unit(x86, toucher, with_tracefs):
    run(*with_tracefs, ITRACE, "record", "-N", *x86.event, "-S", "--snapshot-on",
        "sched:sched_process_wait", "--", toucher)
    assert set(reasons()) == {"sched:sched_process_wait"}


def test_call_graphs_without_an_event_are_sampled():
    require_perf_events()
    assert "sampling with cpu-clock, since -g" in \
        itrace("record", "-N", "-F", 99, "-g", "--", "true").stderr
    events = perf("evlist", "-v")
    assert "cpu-clock" in events and "CALLCHAIN" in events and "sample_freq }: 99" in events
