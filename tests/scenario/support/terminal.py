"""Runs report on a terminal of a given width."""

import fcntl
import os
import pty
import struct
import subprocess
import termios

import pytest

from harness import ITRACE, TIMEOUT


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
