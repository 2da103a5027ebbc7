import functools

import pytest

pytest.register_assert_rewrite("harness")

from harness import WORKLOADS, record, require, run  # noqa: E402


@pytest.fixture(autouse=True)
def private_directory(tmp_path, monkeypatch):
    """Each test has its own working directory, and its own home for the build-id cache."""
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("DEBUGINFOD_URLS", "PERF_BUILDID_DIR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    """workload("loop.c", "-static") compiles a file of tests/workloads once, and gives its path."""
    @functools.cache
    def compile_once(source, *flags, compiler=None):
        source = WORKLOADS / source
        compiler = require(compiler or ("g++" if source.suffix == ".cc" else "gcc"))
        program = tmp_path_factory.mktemp("workload") / source.stem
        run(compiler, "-O1", "-g", "-D_GNU_SOURCE", "-pthread", "-o", program, source, *flags)
        return program
    return compile_once


@pytest.fixture
def obedient(workload):
    return workload("obedient.c", "-static")


@pytest.fixture(scope="session")
def calls(workload, tmp_path_factory):
    """A recording of nested_calls.c, which runs nothing but its own few functions."""
    folder = tmp_path_factory.mktemp("calls")
    record(workload("nested_calls.c", "-O0", "-static", "-nostdlib", "-Wl,-e,main"),
           output=folder / "perf.data", env={"HOME": folder, "PATH": "/usr/bin"})
    return folder / "perf.data"
