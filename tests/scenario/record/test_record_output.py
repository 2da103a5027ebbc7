"""Control while recording, and the forms of the output: rotation, limits, pipes and zstd."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import itrace, run
from recording import (CALLS, CODE, END, OBEDIENT_STATUS, SAMPLING, Recorder, calls,
                       notes, perf, reasons, records, require_perf_events, trace_sizes)

pytest_plugins = ["software_units"]

TERMINATED = 128 + signal.SIGTERM
COMPRESSED = 81


class Control:
    """A pair of FIFOs, and the flags that hand them to the recorder in either way."""

    def __init__(self, kind):
        os.mkfifo("ctl")
        os.mkfifo("ack")
        self.fds = os.open("ctl", os.O_RDWR), os.open("ack", os.O_RDWR)
        self.flags = "--control", "fifo:ctl,ack" if kind == "fifo" else "fd:%d,%d" % self.fds

    def send(self, text, acknowledgements=1):
        os.write(self.fds[0], text.encode())
        for _ in range(acknowledgements):
            assert os.read(self.fds[1], 5) == b"ack\n\0"


@pytest.fixture(params=["fifo", "fd"])
def control(request):
    channel = Control(request.param)
    yield channel
    for fd in channel.fds:
        os.close(fd)


def test_control_enables_and_disables(x86, obedient, control):
    with Recorder(*x86.event, "-D", "-1", *control.flags, obedient,
                  pass_fds=control.fds) as recorder:
        recorder.order("ra")
        control.send("enable\n")
        recorder.order("b")
        control.send(f"nonsense\nping\0evlist\ndisable {x86.name}//\n", acknowledgements=3)
        recorder.order("a")
        control.send("stop\n")
        assert notes(END), "the file is finished when 'stop' is acknowledged"
        said = recorder.wait(TERMINATED)
    assert "'nonsense' is not a command" in said and f"itrace: {x86.name}//\n" in said
    seen = calls()
    assert (seen["apple"], seen["banana"]) == (0, CALLS)


def test_control_takes_a_snapshot(x86, obedient, control):
    with Recorder(*x86.event, "-S", *control.flags, obedient, pass_fds=control.fds) as recorder:
        recorder.order("ra")
        control.send("snapshot\n")
        assert reasons() == ["control"] and trace_sizes()
        recorder.finish()


def test_the_end_of_the_control_channel_is_not_the_end_of_the_recording(x86, obedient):
    reader, writer = os.pipe()
    os.write(writer, b"enable")
    os.close(writer)
    with Recorder(*x86.event, "-D", "-1", "--control", f"fd:{reader}", obedient,
                  pass_fds=[reader]) as recorder:
        recorder.expect("events enabled")
        recorder.order("ra")
        recorder.finish()
    os.close(reader)
    assert calls()["apple"] == CALLS


def test_a_delay_holds_the_trace_back(x86, obedient):
    with Recorder(*x86.event, "-D", 20, obedient) as recorder:
        recorder.expect("events enabled")
        recorder.order("ra")
        recorder.finish()
    assert calls()["apple"] == CALLS
    assert "no trace was recorded" in x86.record("true", flags=["-D", "1h"]).stderr


def rotated():
    assert not Path("perf.data").exists()
    return sorted(Path().glob("perf.data." + "[0-9]" * 16))


def test_one_signal_snapshots_and_switches(x86, obedient):
    with Recorder(*x86.event, "-S8K", "--switch-output", "--switch-max-files", 3,
                  obedient) as recorder:
        recorder.order("r")
        for letter in "aab":
            recorder.order(letter * 4)
            recorder.snapshot()
            recorder.expect("wrote perf.data.2")
        recorder.finish()
    second, third, last = rotated()
    assert [reasons(path) for path in (second, third, last)] == [["SIGUSR2"], ["SIGUSR2"], []]
    assert calls(second)["apple"] and calls(third)["banana"] and not calls(third)["apple"]
    assert str(obedient) in perf("buildid-list", path=third)


def test_files_switch_by_size(x86, obedient):
    x86.record(obedient, flags=["-m,16K", "--switch-output=32K"], input="a\n" * 30,
               status=OBEDIENT_STATUS)
    counts = [calls(path)["apple"] for path in rotated()]
    assert len(counts) > 2 and all(counts[:-1]) and sum(counts) <= 30 * CALLS


def test_files_switch_by_time_and_keep_their_mappings(obedient):
    require_perf_events()
    with Recorder(*SAMPLING, "--switch-output=20ms", "--switch-max-files", 1,
                  "sh", "-c", f"{obedient}; exit") as recorder:
        recorder.order("r")
        for _ in range(5):
            recorder.expect("wrote perf.data.2")
        recorder.finish()
    last, = rotated()
    assert str(obedient) in perf("script", "--show-mmap-events", path=last)


def test_the_size_limit_stops_the_recording(x86, obedient):
    with Recorder(*x86.event, "-m,16K", "--max-size", "100K", obedient) as recorder:
        recorder.order("rl")
        assert "reached --max-size (100 KiB)" in recorder.wait(TERMINATED)
    assert 100 << 10 <= os.path.getsize("perf.data") < 160 << 10
    assert calls()["apple"]


def test_a_pipe_carries_the_recording_alone(x86, obedient):
    result = x86.record(obedient, output="-", input=b"a\n", text=False, status=OBEDIENT_STATUS)
    assert b"r\na\n" in result.stderr
    Path("piped").write_bytes(result.stdout)
    assert notes(END, "piped")
    with subprocess.Popen(["cat", "piped"], stdout=subprocess.PIPE) as cat:
        assert calls("-", stdin=cat.stdout)["apple"] == CALLS


def test_a_fifo_gets_the_pipe_form(x86, obedient):
    os.mkfifo("fifo")
    with Recorder(*x86.event, "-o", "fifo", obedient, stdin=subprocess.DEVNULL) as recorder:
        Path("piped").write_bytes(Path("fifo").read_bytes())
        recorder.wait(OBEDIENT_STATUS)
    assert notes(END, "piped") and Path("fifo").is_fifo()


@pytest.mark.parametrize("output", ["perf.data", "-"])
@pytest.mark.parametrize("flags", [[], ["-z"], ["-z19"]])
def test_perf_sees_every_sample(obedient, output, flags):
    require_perf_events()
    with open("stdout", "wb") as stdout:
        said = itrace("record", *SAMPLING, "-g", "-c", 50_000, *flags, "-o", output, obedient,
                      input="a\n" * 3000, stdout=stdout, status=OBEDIENT_STATUS).stderr
    path = "stdout" if output == "-" else output
    symbols = perf("script", "-G", "-F", "ip,sym", path=path).splitlines()
    assert f" {len(symbols):,} samples" in said and any("apple" in line for line in symbols)
    assert any(kind == COMPRESSED for kind, _ in records(path)) == bool(flags)


def test_a_trace_decodes_beside_compressed_records(x86, obedient):
    x86.record(obedient, flags=["-z"], input="a\n", status=OBEDIENT_STATUS)
    assert calls()["apple"] == CALLS


def test_the_vdso_is_saved():
    require_perf_events()
    itrace("record", *SAMPLING, "true")
    (pid, *_, name, code), = notes(CODE)
    copy, = Path("home/.debug").rglob("vdso")
    assert (pid, name) == (-1, "[vdso]") and copy.read_bytes() == code.encode("latin-1")
    assert copy.parent.name in run("readelf", "-n", copy).stdout


def test_lost_samples_are_reported(obedient):
    require_perf_events()
    with Recorder(*SAMPLING, "-m", 1, "-c", 20_000, obedient) as recorder:
        recorder.order("r")
        recorder.signal(signal.SIGSTOP)
        recorder.order("a" * 5000)
        recorder.signal(signal.SIGCONT)
        recorder.order("a" * 5000)
        assert "the data buffer was full" in recorder.finish()
