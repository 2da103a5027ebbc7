"""Large programs give their usual results on the native unit, and an exact trace."""

import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import ITRACE, ROOT, TIMEOUT, WORKLOADS, itrace, report, require, run

RECORD = "record", "-e", "native//", "--"


@pytest.fixture(autouse=True)
def private_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    yield
    Path("perf.data").unlink(missing_ok=True)


def check_exact():
    result = report("-n", 1)
    assert result["exact"], result["summary"]


def check_as_native(*command):
    expected = run(*command)
    result = itrace("record", "-q", "-N", *RECORD[1:], *command)
    assert expected.stdout and (result.stdout, result.stderr) == (expected.stdout, expected.stderr)
    check_exact()


def calls_of(function):
    return sum(row["count"] for row in report("-S", function)["rows"] if row["offset"] == 0)


@pytest.mark.parametrize("name", ["signal", "threading", "subprocess", "mmap"])
def test_cpython_passes_its_own_tests(name):
    result = itrace(*RECORD, "/usr/bin/python3", "-m", "test", f"test_{name}")
    assert "SUCCESS" in result.stdout
    # Some of them kill a child while it runs, which takes that child's last branches.
    killed = result.stderr.count("itrace: a thread was killed as it ran")
    left_behind = result.stderr.count(" outlived the command")
    assert report("-n", 1)["summary"]["gaps"] == dict(overflow=0, lost=killed + left_behind,
                                                      no_code=0, bad_packet=0)
    assert name == "subprocess" or not killed


def test_node():
    check_as_native(require("node"), "-e", """
        const counts = new Map();
        for (let i = 0; i < 1e6; i++) {
            const word = (i * 7919 % 10007).toString(36).replace(/[aeiou]/g, "-");
            counts.set(word, (counts.get(word) || 0) + 1);
        }
        require("child_process").exec("echo child", (_, text) => console.log(counts.size, text));
        """)


def test_the_jvm():
    run(require("javac"), "-d", ".", WORKLOADS / "real/Sorter.java")
    check_as_native("java", "Sorter", 50000)


def test_make_running_gcc():
    Path("Makefile").write_text(
        "all: hashmap.o units.o error.o\n\tcksum $^; rm $^\n"
        f"%.o: {ROOT}/util/base/%.c\n\tgcc -O2 -D_GNU_SOURCE -I{ROOT} -c $<\n")
    check_as_native("make", "-s", "-j2")


@contextmanager
def serving(*command):
    """Records a server that listens on ./socket, until it is told to stop."""
    with subprocess.Popen([ITRACE, *RECORD, *command], stdout=subprocess.DEVNULL) as recorder:
        try:
            while not Path("socket").exists():
                with pytest.raises(subprocess.TimeoutExpired):
                    recorder.wait(0.05)
            yield
            assert recorder.wait(TIMEOUT) == 0
        finally:
            recorder.terminate()
    check_exact()


def test_redis():
    def ask(*words):
        return run("redis-cli", "-s", "socket", *words).stdout.strip()

    with serving(require("redis-server"), "--port", "0", "--unixsocket", "socket"):
        assert ask("-r", 2000, "incr", "hits").endswith("\n2000")
        assert ask("bgsave") == "Background saving started"
        assert ask("eval", "return redis.call('get', 'hits') * 2", 0) == "4000"
        while "rdb_bgsave_in_progress:0" not in ask("info", "persistence"):
            pass
        ask("shutdown", "nosave")
    assert calls_of("incrCommand") == 2000 and Path("dump.rdb").exists()


def test_nginx():
    here = os.getcwd()
    Path("nginx.conf").write_text(f"""
        daemon off; worker_processes 2; pid {here}/pid; events {{}}
        http {{ access_log off; server {{ listen unix:{here}/socket; return 200 $uri; }} }}""")
    command = require("nginx"), "-e", "stderr", "-c", f"{here}/nginx.conf"
    with serving(*command):
        for number in range(200):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect("socket")
                client.sendall(b"GET /%d HTTP/1.0\r\n\r\n" % number)
                assert client.makefile().read().endswith(f"\n/{number}")
        run(*command, "-s", "quit")
    assert calls_of("ngx_http_process_request") == 200
