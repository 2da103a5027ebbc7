"""What keeps the recorder from a producer that does not wait: a cold program, and a snapshot."""

import os
import shutil
from pathlib import Path
from statistics import median

import oracles
from harness import run
from measuring import show

PROGRAM_SIZE = 100 * 10**6
RINGS = 16
RUNS = 5


def build_program(size, build_id):
    path = Path(f"large-{build_id}").resolve()
    run("gcc", f"-Wl,--build-id={build_id}", "-o", path, "-xc", "-", input="int main(void) {}")
    with path.open("ab") as file:
        file.write(os.urandom(size))
    return path


def record_cold(program, milliseconds):
    """The bytes of trace that were lost, and the recorder's longest round in nanoseconds."""
    shutil.rmtree("cache", ignore_errors=True)
    Path("cold.data").unlink(missing_ok=True)
    with program.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    output = run(oracles.TOOLS / "cold_image", program, "cache", "cold.data", milliseconds).stdout
    copy, = Path("cache").rglob("elf")
    assert copy.stat().st_size == program.stat().st_size
    return [int(word) for word in output.split()]


def measure(programs):
    for build_id, title in ("sha1", "with"), ("none", "without"):
        program = build_program(programs.scaled(PROGRAM_SIZE), build_id)
        lost, rounds = zip(*(record_cold(program, programs.scaled(1000)) for _ in range(RUNS)))
        program.unlink()
        show(f"lost at 100 MB/s, cold program {title} an id", max(lost) / 10**6, " MB", most=0,
             detail=f"worst of {RUNS} runs; the longest round took {max(rounds) / 10**6:.1f} ms")
    shutil.rmtree("cache")
    Path("cold.data").unlink()
    pause = median(int(run(oracles.TOOLS / "idle_snapshot", RINGS).stdout) for _ in range(RUNS))
    show("pause for each idle PT ring of 64 MiB", pause / RINGS / 10**6, " ms", most=1)
