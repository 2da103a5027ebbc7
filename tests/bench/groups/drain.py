"""The recorder's ring reader and file writer against a plain write of the same bytes."""

from pathlib import Path

import oracles
from measuring import MIB, race, show, timer

SIZE = 1024 * MIB


def measure(programs):
    size, output = programs.scaled(SIZE), Path("drained")
    plain, ring = race(*(timer(oracles.TOOLS / "drain", way, size, output,
                               before=lambda: output.unlink(missing_ok=True))
                         for way in ("plain", "ring")))
    assert output.stat().st_size >= size
    output.unlink()
    show("rate of draining / of a plain write", 100 * plain / ring, "%", least=80,
         detail=f"{size / MIB / ring:.0f} MiB/s / {size / MIB / plain:.0f} MiB/s")
