import pytest

pytest.register_assert_rewrite("harness")

from harness import HOST_ISA, record, run  # noqa: E402
from exports import SOURCE  # noqa: E402


@pytest.fixture
def build_and_record(tmp_path, monkeypatch):
    """Gives the test a directory of its own, and a way to make "known" and perf.data in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)

    def make(compiler, *flags, isa=HOST_ISA):
        # AutoFDO 0.19 does not read DWARF 5, and BOLT needs relocations to move functions.
        run(compiler, "-O1", "-gdwarf-4", "-Wl,--emit-relocs", *flags, "-o", "known", SOURCE)
        record("./known", isa=isa, flags=["--sysroot", f"/usr/{isa}-linux-gnu"] * (isa != HOST_ISA))
    return make


@pytest.fixture(params=["x86_64-pie", "x86_64-no-pie", "aarch64-pie", "aarch64-no-pie"])
def recorded(request, build_and_record):
    """On Intel PT or on CoreSight."""
    isa, linking = request.param.split("-", 1)
    build_and_record(f"{isa}-linux-gnu-gcc", f"-{linking}", f"-f{linking}", isa=isa)
