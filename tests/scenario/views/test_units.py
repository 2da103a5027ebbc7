"""Every view says which trace unit made a trace."""

import struct
from pathlib import Path

import pytest

from harness import itrace, record, report
from recording import seal

UNITS = {"hardware": 0, "qemu": 1, "native": 2}
RECORDING_NOTE = b"itrace\0\xff" + struct.pack("<HH", 1, 1)


@pytest.fixture
def made_by(workload):
    """made_by(unit) writes a new recording that claims to come from it, and gives its name."""
    def make(unit):
        record(workload("known.c"), output=unit)
        data = bytearray(Path(unit).read_bytes())
        struct.pack_into("<q", data, data.index(RECORDING_NOTE) + 16, UNITS[unit])
        Path(unit).write_bytes(data)
        seal(unit)
        return unit
    return make


@pytest.mark.parametrize("unit, label, remark", [
    ("hardware", "", None), ("qemu", " (emulated)", "emulated"), ("native", " (native)", "native")])
def test_the_unit_is_named_and_stored(made_by, unit, label, remark):
    itrace("export", "-i", made_by(unit), "--to", "profile", "-o", "stored")
    for path in unit, "stored":
        result = report("-i", path)
        assert (result["unit"], result["emulated"]) == (unit, unit != "hardware")
        assert f"{result['source']}{label}, full mode" in itrace("report", "-i", path).stdout
    said = itrace("latency", "-i", unit, "main").stdout
    assert f"-e {remark}/cyc/" in said if remark else "/cyc/" not in said


def test_different_units_are_pointed_out(made_by):
    for unit in "qemu", "native":
        itrace("export", "-i", made_by(unit), "--to", "profile", "-o", unit + ".profile")
    assert "different trace units (qemu, native)" in itrace("diff", "qemu", "native").stderr
    assert "different" not in itrace("diff", "native", "native.profile").stderr
    itrace("merge", "-o", "both", "qemu.profile", "native.profile")
    result = report("-i", "both")
    assert (result["unit"], result["emulated"]) == (None, True)
    assert "(mixed units)" in itrace("report", "-i", "both").stdout
