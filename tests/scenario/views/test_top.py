"""itrace top, under tmux, on a terminal that nobody reads, and without one."""

import os
import pty
import re
import shlex
import signal
import subprocess
import termios
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import ITRACE, TIMEOUT, itrace, run
from recording import require_perf_events
from terminal import Terminal, wait_until

pytest_plugins = ["software_units"]

TOP = [str(ITRACE), "top", "-d", "0.1", "-F", "200"]
CLEARS = "\033[2J\033[?1049l\033[H"


def first_row(symbol):
    return rf"Image\n[^\n]* {symbol}"


def command_pid():
    return int(wait_until(lambda: Path("pid").exists() and Path("pid").read_text()))


def state_of(pid):
    """The state and the parent of a process; "Z" if it is gone."""
    try:
        state, parent = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[:2]
        return state, int(parent)
    except OSError:
        return "Z", 0


def top_pid():
    return state_of(state_of(command_pid())[1])[1]


class TopTerminal(Terminal):
    def snapshots(self):
        return int(self.wait_for(r"from ([\d,]+) snapshot")[1].replace(",", ""))

    def check_ended(self, status):
        super().check_ended(status)
        assert not list(Path("tmp").iterdir())


@pytest.fixture
def program(workload, monkeypatch):
    Path("tmp").mkdir()
    Path("phases").symlink_to(workload("phases.c"))
    monkeypatch.setenv("TMPDIR", str(Path("tmp").resolve()))
    monkeypatch.setenv("SHELL", "/bin/sh")
    yield "./phases"
    Path("stop").touch()


@pytest.fixture
def terminal(program):
    with TopTerminal() as terminal:
        yield terminal


@pytest.fixture
def watching(x86, terminal, program):
    terminal.start(*TOP, *x86.event, program)
    terminal.wait_for(first_row("apple"))
    assert terminal.ask("#{alternate_on} #{cursor_flag}") == "1 0"
    assert terminal.settings() != terminal.mode
    return terminal


@contextmanager
def started(*words, **options):
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_list_follows_the_command_and_keys_change_the_view(x86, watching):
    watching.wait_for(rf"an estimate from \d+ snapshots of {x86.name} (intel_pt|cs_etm)\n")
    watching.press("b")
    watching.wait_for(first_row(r"apple\+0x"))
    watching.press("d")
    watching.wait_for(r"Instructions +Image\n.* phases\n")
    watching.press("Tab")
    Path("banana").touch()
    watching.wait_for(first_row("banana ") + r"(.*\n)+.* apple ")
    watching.press("s")
    watching.wait_for("itrace top.*, overall")
    watching.press("r")
    wait_until(lambda: "banana" in (text := watching.text()) and "apple" not in text)
    pid = command_pid()
    watching.press("q")
    watching.check_ended(0)
    assert state_of(pid)[0] == "Z"


def waiting_pieces():
    return [name for folder in Path("tmp").iterdir() for name in os.listdir(folder)
            if re.fullmatch(r"top\.data\.\d+", name)]


def wait_for_pieces(count):
    """Until the recorder has finished at least so many more files."""
    seen = set()
    wait_until(lambda: seen.update(waiting_pieces()) or len(seen) > count)


def test_a_pause_holds_the_picture_but_not_the_counting(watching):
    watching.press("p")
    watching.wait_for(r"\[paused\](.*\n)+.* apple ")
    count = watching.snapshots()
    Path("banana").touch()
    wait_for_pieces(5)
    assert watching.snapshots() == count and "banana" not in watching.text()
    watching.press("p")
    watching.wait_for("banana")


def test_the_picture_fits_the_window(watching):
    many_blocks = r"Instructions +Block.*\n(.*%.*\n){10}"
    watching.press("b")
    watching.wait_for(many_blocks)
    watching.press("p")
    watching.wait_for("paused")
    watching.tmux("resize-window", "-x", 36, "-y", 7)
    watching.wait_for(r"\Aitrace top.*(\.\.|…).*\n(.*\n){3}.*Block.*\n.*apple\+0x.*\n.*\n\Z")
    watching.tmux("resize-window", "-x", 2, "-y", 2)
    watching.tmux("resize-window", "-x", 120, "-y", 40)
    watching.wait_for(many_blocks)


def test_the_commands_end_leaves_a_last_frame_and_its_status(watching):
    watching.tmux("resize-window", "-y", 14)
    Path("stop").touch()
    watching.check_restored()
    assert re.search(r"itrace top, overall(.*\n){2}.*" + first_row("apple"), watching.text())
    watching.check_ended(7)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_restores_the_terminal_and_ends_the_command(watching, name):
    pid = command_pid()
    os.kill(top_pid(), signal.Signals[name])
    watching.check_ended(128 + signal.Signals[name])
    assert state_of(pid)[0] == "Z"


def test_a_sudden_end_restores_the_terminal_and_ends_the_command(watching):
    pid = command_pid()
    os.kill(top_pid(), signal.SIGUSR1)
    watching.check_restored()
    wait_until(lambda: state_of(pid)[0] == "Z" and not os.listdir("tmp"))


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_sigkill_leaves_no_directory(x86, program, kill):
    with started(*TOP, *x86.event, program, stdout=subprocess.PIPE, start_new_session=True) as top:
        assert top.stdout.readline() and os.listdir("tmp")
        kill(top.pid, signal.SIGKILL)
        wait_until(lambda: not os.listdir("tmp"))


def test_control_z_and_control_c(watching):
    watching.press("C-z")
    watching.check_restored()
    wait_until(lambda: state_of(command_pid())[0] == "T")
    watching.press("bg", "Enter")
    wait_for_pieces(2)
    assert watching.ask("#{alternate_on}") == "0" and watching.settings() == watching.mode
    Path("banana").touch()
    watching.press("fg", "Enter")
    watching.wait_for(first_row("banana"))
    watching.press("C-c")
    watching.check_ended(130)


def test_errors_restore_the_terminal(watching):
    os.kill(state_of(command_pid())[1], signal.SIGKILL)
    watching.check_ended(1)
    assert "itrace: the recorder died of SIGKILL" in watching.text()


def test_the_recorders_refusal_is_shown(terminal):
    terminal.start(*TOP, "-p", 2**22 + 1)
    terminal.wait_for("itrace: .*4194305")
    terminal.check_ended(1)


def test_the_commands_output_is_kept_off_the_screen_until_the_end(x86, terminal, program):
    Path("noisy").write_text(f"exec {shlex.join([*TOP, *x86.event, program, CLEARS + 'noise'])}")
    terminal.start("sh", "noisy")
    terminal.wait_for(r"\Aitrace top(.*\n){3}.*\\x1b\[2J.*\n.*" + first_row("apple"))
    assert terminal.ask("#{alternate_on}") == "1"
    Path("stop").touch()
    terminal.check_ended(7)
    assert re.search(r"^noise \d+", terminal.text(), re.M)


def test_an_unknown_terminal_is_taken_for_an_xterm(native, terminal, program):
    terminal.start("env", "TERM=no-such-type", *TOP, *native.event, program)
    terminal.wait_for(first_row("apple"))
    assert terminal.ask("#{alternate_on}") == "1"
    terminal.press("q")
    terminal.check_ended(0)


def test_a_blocked_terminal_stalls_nothing(x86, program):
    master, slave = pty.openpty()
    mode = termios.tcgetattr(slave)
    flood = "until [ -e go ]; do sleep 0.02; done; head -c 3000000 /dev/zero; exec ./phases"
    with started(*TOP, *x86.event, "sh", "-c", flood, stdout=slave, stderr=slave,
                 env=os.environ | {"TERM": "xterm"}) as top:
        wait_until(lambda: termios.tcgetattr(slave) != mode)
        termios.tcflow(slave, termios.TCOOFF)
        Path("go").touch()
        command_pid()
        wait_for_pieces(5)
        top.terminate()
        wait_until(lambda: termios.tcgetattr(slave) == mode)
        os.set_blocking(master, False)
        wait_until(lambda: drain(master) or top.poll() is not None)
        assert top.returncode == 128 + signal.SIGTERM
    os.close(master)
    os.close(slave)


def drain(fd):
    try:
        while os.read(fd, 65536):
            pass
    except BlockingIOError:
        pass


def test_a_full_pipe_stalls_nothing(x86, program):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    os.write(writer, bytes(2**20))
    os.set_blocking(writer, True)
    with started(*TOP, *x86.event, program, stdout=writer) as top:
        command_pid()
        wait_for_pieces(12)
        assert len(waiting_pieces()) <= 9
        top.terminate()
        assert top.wait(TIMEOUT) == 128 + signal.SIGTERM
    assert not list(Path("tmp").iterdir())
    os.close(reader)
    os.close(writer)


def read_until(stream, pattern):
    text = ""
    while not re.search(pattern, text):
        line = stream.readline()
        assert line, text
        text += line
    return text


def test_without_a_terminal_frames_are_plain(x86, program):
    with open("errors", "w") as errors, \
            started(*TOP, *x86.event, "-n", "2", program, "noise", stdout=subprocess.PIPE,
                    stderr=errors, text=True) as top:
        text = read_until(top.stdout, f"(?s:{first_row('apple')}.*){{2}}")
        Path("stop").touch()
        text += top.stdout.read()
        assert top.wait() == 7
    assert "\033" not in text and not re.search("^noise", text, re.M)
    assert max(len(re.findall("%.*\n", frame)) for frame in text.split("\n\n")) <= 2
    assert text.split("\n\n")[-1].startswith("itrace top, overall")
    assert Path("errors").read_text().count("noise 0\n") == 2


def test_a_running_process_is_sampled_and_left_alone(program):
    require_perf_events()
    with started(program) as target, \
            started(*TOP, "-e", "cpu-clock", "-p", str(command_pid()), stdout=subprocess.PIPE,
                    text=True) as top:
        assert " samples of cpu-clock" in read_until(top.stdout, r"samples of.*\n.*"
                                                     + first_row("apple"))
        target.send_signal(signal.SIGSTOP)
        read_until(top.stdout, r"\[idle\]")
        top.stdout.close()
        assert top.wait(TIMEOUT) == 0
        assert target.poll() is None


def test_samples_can_be_weighed_by_their_periods(program):
    require_perf_events()
    with started(*TOP, "-e", "cpu-clock", "--weight", "period", program, stdout=subprocess.PIPE,
                 text=True) as top:
        text = read_until(top.stdout, first_row("apple"))
    events = re.search(r"Events .*\n.* ([\d,]+) +apple", text)[1]
    assert int(events.replace(",", "")) >= 10**9 // 200


def test_output_that_cannot_be_written_is_an_error(x86, program):
    for redirection in (">&-", ">/dev/full"):
        command = shlex.join([*TOP, *x86.event, program])
        result = run("sh", "-c", f"{command} {redirection}", status=1)
        assert result.stderr.startswith("itrace: cannot write standard output")


@pytest.mark.parametrize("words, status, message", [
    ([], 2, "nothing to record"),
    (["-d", "0", "true"], 2, "is not from 50ms to 60s"),
    (["-p", "x"], 2, "-p"),
    (["no-such-command"], 1, "command not found"),
])
def test_wrong_usage(words, status, message):
    assert message in itrace("top", *words, status=status).stderr
