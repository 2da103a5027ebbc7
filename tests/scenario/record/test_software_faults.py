"""Neither the recorder nor a program on a software unit can take the other one down."""

import os
import resource
import signal
from pathlib import Path

import pytest

from software_units import check_calls, entries, exact_report
from harness import report

pytest_plugins = ["software_units"]

EVERYTHING = 1 << 30
MARKED_FOR_REMOVAL = 0o1000


def segments_made_by(pid):
    """Their modes."""
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    return [int(row[2], 8) for row in rows if int(row[4]) == pid]


@pytest.mark.parametrize("flags", [["-m,8K"], ["-Se", "-m,8K"]])
@pytest.mark.parametrize("byte, start, end", [
    (0, 0, EVERYTHING), (255, 0, EVERYTHING), (-1, 0, EVERYTHING), (-1, 0, 48), (255, 56, 64),
    (-1, 72, EVERYTHING),
])
def test_a_program_writes_over_its_ring(x86, flags, byte, start, end):
    result = x86.record(x86.build("scribble.c", "-static"), byte, start, end, flags=flags)
    assert result.stdout == "work 300000\n"
    if (start, end) == (0, EVERYTHING):
        assert "wrote over" in result.stderr
        assert not report()["exact"]
    assert entries(report())["work"] > 0


@pytest.mark.parametrize("flags", [["-m,8K"], ["-S"]])
def test_the_command_outlives_a_killed_recorder(x86, flags):
    with x86.start(x86.build("tasks.c", "-static"), "until-input-ends", 1, flags=flags) as recorder:
        assert recorder.stdout.readline() == "running\n"
        assert segments_made_by(recorder.pid)
        recorder.kill()
        output, _ = recorder.communicate()
    assert output.count("work") == 2
    # The command may not be quite gone yet, but each segment goes with it.
    assert all(mode & MARKED_FOR_REMOVAL for mode in segments_made_by(recorder.pid))


def test_no_shared_memory_stays_behind(x86):
    with x86.start(x86.build("tasks.c", "-static"), "threads", 5) as recorder:
        recorder.communicate()
    assert recorder.returncode == 0 and not segments_made_by(recorder.pid)


def test_a_child_outlives_the_recording(x86):
    os.mkfifo("gate")
    with x86.start("sh", "-c", "(read line <gate; LD_X=$line printenv LD_X) &") as recorder:
        assert recorder.wait() == 0
        Path("gate").write_text("free\n")
        assert recorder.stdout.read() == "free\n"
    assert [" outlived " in loss["reason"] for loss in report()["losses"]] == [True]


def test_a_stopped_command_does_not_hold_up_a_snapshot(x86):
    program = x86.build("tasks.c", "-static")
    with x86.start(program, "until-input-ends", 0, flags=["-S"]) as recorder:
        assert recorder.stdout.readline() == "running\n"
        command = int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())
        os.kill(command, signal.SIGSTOP)
        recorder.send_signal(signal.SIGUSR2)
        assert any("SIGUSR2" in line for line in recorder.stderr)
        os.kill(command, signal.SIGCONT)
        recorder.communicate()
    assert recorder.returncode == 0 and entries(exact_report())["work"] >= 1000


def test_rings_do_not_count_against_the_file_size_limit(x86):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))

    check_calls(x86.record(x86.build("tasks.c", "-static"), "work", 10, flags=["-N"],
                           preexec_fn=limit).stdout)
