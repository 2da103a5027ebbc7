"""What the checksums cost: report on a recording, against a copy that has none."""

import shutil
from pathlib import Path

from measuring import cpu_timer, paired_ratio, report_command, show
from recording import CHECKSUM, NOTE, places

PAIRS = 50
KIND_OFFSET = 18
NO_KIND = b"\0"


def copy_without_checksums(data, copy):
    shutil.copy(data, copy)
    with open(copy, "r+b") as file:
        for at, kind, body in places(data):
            if kind == NOTE and body[KIND_OFFSET - 8] == CHECKSUM:
                file.seek(at + KIND_OFFSET)
                file.write(NO_KIND)


def measure(programs):
    plain = Path("without-checksums")
    for name in programs.commands:
        data = programs.recording(name)
        copy_without_checksums(data, plain)
        ratio = paired_ratio(*(cpu_timer(*report_command(path, 1)) for path in (data, plain)),
                             programs.scaled(PAIRS))
        show(f"{name}: CPU time that checksums add", 100 * (ratio - 1), "%", most=3)
    plain.unlink()
