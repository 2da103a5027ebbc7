import pytest

pytest.register_assert_rewrite("harness", "checks", "perfdata", "streams")

from checks import PT, Unit  # noqa: E402
from machine import Machine  # noqa: E402


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Unit) else None


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """Each test has its own build-id cache."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PERF_BUILDID_DIR", raising=False)
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture(scope="session")
def machine():
    with Machine() as guest:
        yield guest


@pytest.fixture
def guest(machine, tmp_path):
    """guest(script, unit) runs a script and checks its status. $EVENT is the unit's event."""
    def run(script, unit=PT, status=0, model=None):
        result = machine.run(f"EVENT='{unit.event}'\n{script}", model or unit.model, tmp_path)
        assert result.status == status, result.stderr
        return result
    return run
