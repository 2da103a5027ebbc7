"""Real servers on loopback, and clients that check each answer."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Event

from attaching import wait_until
from harness import TIMEOUT, require

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def connect(port):
    return socket.create_connection((LOOPBACK, port), TIMEOUT)


@contextmanager
def listening(port, *command):
    def answers():
        assert server.poll() is None
        with socket.socket() as probe:
            return not probe.connect_ex((LOOPBACK, port))

    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL,
                          start_new_session=True) as server:
        try:
            wait_until(answers)
            server.port = port
            yield server
            assert server.poll() is None
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def redis():
    port = free_port()
    return listening(port, require("redis-server"), "--bind", LOOPBACK, "--port", port,
                     "--save", "")


def nginx():
    port, here = free_port(), os.getcwd()
    Path("nginx.conf").write_text(f"""
        daemon off; worker_processes 2; pid {here}/pid; events {{}}
        http {{ access_log off; server {{ listen {LOOPBACK}:{port}; return 200 $uri; }} }}""")
    return listening(port, require("nginx"), "-e", "stderr", "-c", f"{here}/nginx.conf")


def redis_requests(port, name):
    with connect(port) as client, client.makefile("rb") as answers:
        for number in count(1):
            client.sendall(b"INCR %d\r\n" % name)
            assert answers.readline() == b":%d\r\n" % number
            yield


def http_requests(port, name):
    for number in count():
        with connect(port) as client, client.makefile("rb") as answer:
            client.sendall(b"GET /%d/%d HTTP/1.0\r\n\r\n" % (name, number))
            assert answer.read().endswith(b"\n/%d/%d" % (name, number))
        yield


@contextmanager
def load(requests, port, clients=2):
    """Clients make requests without a pause. One that fails, fails the block."""
    done = Event()

    def keep_asking(name):
        return next(number for number, _ in enumerate(requests(port, name)) if done.is_set())

    with ThreadPoolExecutor(clients) as pool:
        results = [pool.submit(keep_asking, name) for name in range(clients)]
        try:
            yield
        finally:
            done.set()
    assert all(result.result() for result in results)
