"""The AArch64 routine of `itrace doctor --test` runs the instructions that doctor expects."""

import os

from harness import BUILD, run


def test_its_counts_are_those_that_doctor_expects(tmp_path):
    program, other, data = (tmp_path / name for name in ("program", "other", "perf.data"))
    run(BUILD / "routine", program)
    run(os.environ["ITRACE_NATIVE"], "record", "-N", "-e", "emulated//", "-o", data, program)
    assert run(BUILD / "routine", program, data).stdout == "160000 right\n"
    assert run(BUILD / "routine", other, data).stdout == "0 wrong\n"
