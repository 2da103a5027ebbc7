"""Redis with the flight recorder attached: its pauses, and its CPU time for pipelined requests."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from threading import Event

import servers
from attaching import attached, command
from harness import run
from measuring import note, paired_ratio, show, show_ratio

RUNS = 5
REQUESTS = 10**6
PAIRS = 200
REQUESTS_IN_PAIR = 50000
PIPELINE = 16
SETTLING_SECONDS = 0.1


def longest_wait(server, action):
    """In milliseconds, of a client that sends one request after another during the action."""
    began, done = Event(), Event()

    def keep_asking():
        longest, last = 0, None
        with servers.connect(server.port) as client:
            while not done.is_set():
                client.sendall(b"PING\r\n")
                assert client.recv(16) == b"+PONG\r\n"
                now = time.perf_counter()
                longest, last = max(longest, now - (last or now)), now
                began.set()
        return longest * 1000

    with ThreadPoolExecutor() as pool:
        result = pool.submit(keep_asking)
        began.wait()
        try:
            action()
            time.sleep(SETTLING_SECONDS)
        finally:
            done.set()
    return result.result()


def cpu_seconds(pids):
    return sum(int(stat.read_text().split()[0]) for pid in pids
               for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 10**9


def serve(server, requests, *others):
    """The CPU time of the server, and of the other processes."""
    pids = server.pid, *others
    before = cpu_seconds(pids)
    run("redis-benchmark", "-h", servers.LOOPBACK, "-p", server.port, "-t", "set,get", "-n",
        requests, "-P", PIPELINE, "-q")
    return cpu_seconds(pids) - before


def visit(server, requests):
    with ExitStack() as stack:
        recorders = []
        alone = serve(server, requests)
        attach = longest_wait(server, lambda: recorders.append(
            stack.enter_context(attached(server.pid, "-S", "-o", "redis.data"))))
        traced = serve(server, requests, recorders[0].process.pid)
        snapshot = longest_wait(server, lambda: command(recorders[0], "snapshot"))
        detach = longest_wait(server, stack.close)
    return attach, snapshot, detach, alone, traced


def measure(programs):
    if not shutil.which("redis-server"):
        note("Redis is not installed")
        return
    requests = programs.scaled(REQUESTS)
    with servers.redis() as server, servers.redis() as untouched:
        def against_untouched():
            """Two servers differ a little by chance, so this is taken before the attach too."""
            size = programs.scaled(REQUESTS_IN_PAIR)
            return paired_ratio(lambda: serve(server, size), lambda: serve(untouched, size),
                                programs.scaled(PAIRS))

        before = against_untouched()
        attach, snapshot, detach, alone, traced = map(
            median, zip(*(visit(server, requests) for _ in range(RUNS))))
        idle = longest_wait(untouched, lambda: None)
        after = against_untouched()
    for name, pause in ("attach", attach), ("a snapshot", snapshot), ("detach", detach):
        show(f"longest wait of a client at {name}", pause, " ms", most=20,
             detail=f"{idle:.2f} ms without a recorder")
    show_ratio("pipelined: record -S -p / alone", traced, alone, most=3)
    show("pipelined: after the detach / before the attach", after / before, most=1.03,
         detail=f"{after:.3f} / {before:.3f}, against a server that is left alone")
    Path("redis.data").unlink()
