"""Runs itrace on a terminal: a bare one of a given width, or one of tmux, which has a screen."""

import fcntl
import os
import pty
import re
import shlex
import struct
import subprocess
import termios
import time

import pytest

from harness import ITRACE, TIMEOUT, require, run


def on_terminal(*arguments, columns=100, stream="stdout", **environment):
    """What report writes to a terminal."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    environment = os.environ | dict(TERM="xterm", LC_ALL="C.UTF-8") | environment
    streams = dict(stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) | {stream: slave}
    with subprocess.Popen([ITRACE, "report", *arguments], env=environment, **streams) as process:
        os.close(slave)
        text = b""
        with open(master, "rb", buffering=0) as screen, pytest.raises(OSError):
            while True:
                text += screen.read(65536)
        assert process.wait(TIMEOUT) == 0
    return text.decode().replace("\r\n", "\n")


def wait_until(condition, describe=lambda: "it never happened"):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.02)
    return result


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self):
        self.tmux("-f", "/dev/null", "new-session", "-d", "-x", 100, "-y", 30,
                  "PS1='ready> ' exec dash -i")
        self.wait_for("ready>")
        self.mode = self.settings()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        run("tmux", "-S", "socket", "kill-server", status=None)

    def tmux(self, *words):
        return run(require("tmux"), "-u", "-S", "socket", *words).stdout

    def ask(self, question):
        return self.tmux("display-message", "-p", question).strip()

    def settings(self):
        return run("stty", "-g", "-F", self.ask("#{pane_tty}")).stdout

    def text(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern):
        return wait_until(lambda: re.search(pattern, self.text()), self.text)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def start(self, *words):
        self.press(shlex.join(map(str, words)), "Enter")

    def check_restored(self):
        wait_until(lambda: self.ask("#{pane_current_command}") == "dash", self.text)
        self.wait_for(r"ready>\s*\Z")
        assert self.ask("#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1"
        assert self.settings() == self.mode

    def check_ended(self, status):
        self.check_restored()
        self.press("echo status=$?.", "Enter")
        assert self.wait_for(r"status=(\d+)\.")[1] == str(status)
