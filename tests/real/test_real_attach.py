"""Programs under load are attached to again and again, and lose recorders to SIGKILL, unharmed."""

import os
import signal
from itertools import count
from pathlib import Path

import pytest

import servers
from attaching import (NATIVE, Service, attach_briefly, attached, footprint, is_translated,
                       kill_a_recorder, wait_until)
from harness import WORKLOADS, itrace, report, require, run
from software_units import entries, exact_report


@pytest.fixture(autouse=True)
def private_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def service():
    run("gcc", "-O2", "-D_GNU_SOURCE", "-pthread", "-o", "service",
        WORKLOADS / "software/service.c")
    return "./service"


def test_a_thousand_attaches(service):
    with Service(service, "busy") as busy:
        for _ in range(1000):
            attach_briefly(busy.pid)
            assert not footprint(busy.pid)["shared"]
        busy.finish()


def test_attaches_leak_nothing(service):
    with Service(service) as idle:
        before = footprint(idle.pid)
        for _ in range(50):
            attach_briefly(idle.pid)
        assert footprint(idle.pid) == before
        idle.finish()


def test_recorders_are_killed(service):
    with Service(service, "busy") as busy:
        for _ in range(300):
            kill_a_recorder(busy.pid, 0.03)
            busy.order("wt")
        busy.finish("addresses", "interruptions")


def test_a_recorder_is_killed_at_each_step_of_its_attach_and_detach(service):
    run("gcc", "-shared", "-fPIC", "-o", "die.so", WORKLOADS / "real/die_in_ptrace.c")
    for step in count(1):
        with Service(service, "busy") as busy:
            result = itrace("record", *NATIVE, "-N", "-p", busy.pid, "--", "true", status=None,
                            env=os.environ | {"LD_PRELOAD": "./die.so", "FATAL_REQUEST": str(step)})
            busy.order("wtnf")
            attach_briefly(busy.pid)
            busy.finish("addresses", "interruptions")
        if result.returncode != -signal.SIGKILL:
            break
    assert result.returncode == 0 and step > 200


def visit(pids):
    """Some recorders leave, and some are killed."""
    for _ in range(30):
        attach_briefly(pids, 0.02)
    for _ in range(30):
        kill_a_recorder(pids, 0.1)
    attach_briefly(pids)


def test_redis_under_load():
    with servers.redis() as server:
        with servers.load(servers.redis_requests, server.port):
            visit(server.pid)
        before = footprint(server.pid)
        with attached(server.pid):
            run("redis-cli", "-p", server.port, "-r", 2000, "incr", "hits")
            run("redis-cli", "-p", server.port, "bgsave")
            wait_until(Path("dump.rdb").exists)
        assert entries(exact_report())["incrCommand"] == 2000
        assert footprint(server.pid)["caught"] == before["caught"] and not is_translated(server.pid)


def test_a_slow_command_of_redis_is_caught():
    with servers.redis() as server:
        with attached(server.pid, "-S", "--snapshot-on", "processCommand>20ms") as recorder:
            run("redis-cli", "-p", server.port, "eval", "for i = 1, 1e7 do end", 0)
            recorder.expect("itrace: snapshot ")
    assert report()["summary"]["instructions"] > 10**5


def test_nginx_under_load():
    with servers.nginx() as server:
        children = Path(f"/proc/{server.pid}/task/{server.pid}/children")
        wait_until(lambda: len(children.read_text().split()) == 2)
        pids = ",".join([str(server.pid), *children.read_text().split()])
        with servers.load(servers.http_requests, server.port):
            visit(pids)
        with attached(pids):
            for _ in zip(range(200), servers.http_requests(server.port, 0)):
                pass
    assert entries(exact_report())["ngx_http_process_request"] == 200


def test_a_go_program(tmp_path_factory):
    run(require("go"), "build", "-o", "server", WORKLOADS / "real/server.go",
        env=os.environ | {"GOCACHE": str(tmp_path_factory.getbasetemp() / "go")})
    with Service("./server") as server:
        visit(server.pid)
        server.order("w")
        server.finish()
