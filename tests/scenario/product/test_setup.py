"""What `make setup` installs, on systems whose package tools are played by scripts."""

import shutil
from pathlib import Path

import pytest

from harness import ROOT, require, run

DEBIAN_12 = {"qemu-user": "Depends: libc6 (>= 2.34)", "libdebuginfod1": ""}
DEBIAN_13 = {"qemu-user": "Recommends: qemu-user-binfmt", "libdebuginfod1t64": ""}


def script(name, text):
    Path("bin", name).write_text(f"#!/bin/sh\n{text}\n")
    Path("bin", name).chmod(0o755)


@pytest.fixture(autouse=True)
def bare_path(private_directory):
    """No real package tool can be reached."""
    Path("bin").mkdir()
    for name in "as awk cat dirname env grep id ld mktemp rm".split():
        Path("bin", name).symlink_to(shutil.which(name))


def set_up(*goals, status=0):
    return run(ROOT / "tests/setup.sh", *goals, env={"PATH": str(Path("bin").resolve())},
               status=status)


def installs(release, *goals, machine="x86_64"):
    """The packages that apt is asked for. It knows none before its first update."""
    Path("lists").mkdir(exist_ok=True)
    for name, fields in release.items():
        Path("lists", name).write_text(f"Package: {name}\n{fields}\n")
    Path("installed").touch()
    before = Path("installed").read_text().split()
    script("uname", f"echo {machine}")
    script("sudo", 'exec "$@"')
    script("dpkg-query", """awk '{ print $1, "install ok installed" }' installed""")
    script("apt-cache", '[ -e updated ] && cat "lists/$3"')
    script("apt-get", 'if [ "$1" = update ]; then : >updated; exit; fi\n'
                      'shift 4; printf "%s\\n" "$@" >>installed')
    set_up(*goals)
    return Path("installed").read_text().split()[len(before):]


@pytest.mark.parametrize("goal, with_qemu", [
    ("all", False), ("demo", False), ("lint", False), ("fuzz", False), ("test-browser", False),
    ("test-install", False), ("test-debian13", False),
    ("test", True), ("test-interop", True), ("test-aarch64", True), ("bench", True)])
def test_qemu_is_installed_only_for_the_goals_that_use_it(goal, with_qemu):
    packages = installs(DEBIAN_12, goal)
    assert "libzydis-dev" in packages and ("qemu-user" in packages) == with_qemu


def test_the_demo_needs_qemu_where_there_is_no_native_unit():
    assert "qemu-user" in installs(DEBIAN_12, "demo", machine="aarch64")


def test_a_qemu_without_plugins_is_only_for_running_programs():
    assert "qemu-user" not in installs(DEBIAN_13, "test")
    assert installs(DEBIAN_13, "test-aarch64") == ["qemu-user"]


@pytest.mark.parametrize("release, name", [(DEBIAN_12, "libdebuginfod1"),
                                           (DEBIAN_13, "libdebuginfod1t64")])
def test_each_release_gets_its_own_names_and_only_once(release, name):
    assert [package for package in installs(release, "test") if "debuginfod" in package] == [name]
    script("apt-get", "exit 100")
    assert set_up("test").stdout == ""


def test_without_dpkg_it_goes_on_if_the_libraries_are_there():
    script("cc", f'exec {require("gcc")} "$@"')
    assert "the required libraries are there" in set_up("test").stdout


def test_without_dpkg_it_names_what_is_missing():
    assert "install a C compiler" in set_up("all", status=1).stderr
    for header in "zstd.h", "cmocka.h":
        Path("hidden").mkdir(exist_ok=True)
        Path("hidden", header).write_text("#error not installed\n")
    script("cc", f'exec {require("gcc")} -Ihidden "$@"')
    assert set_up("demo", status=1).stderr.endswith("files of: libzstd (zstd.h)\n")
    assert set_up("test", status=1).stderr.endswith(": libzstd (zstd.h) libcmocka (cmocka.h)\n")
