"""The package, a clone and the source archive, each installed outside the checkout."""

import json
import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, require, run, software_event

COMMANDS = sorted(path.stem for path in (ROOT / "cmd").glob("*.c") if path.stem != "main")
IS_ROOT = os.geteuid() == 0


@pytest.fixture
def scratch():
    """A directory that every user can enter."""
    with tempfile.TemporaryDirectory(prefix="itrace-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def make(source, *arguments):
    result = run("make", f"-j{os.cpu_count()}", "-C", source, *arguments,
                 env={"PATH": os.environ["PATH"], "HOME": str(source.parent)})
    assert ".mk:" not in result.stderr


def check_main_job(program, scratch):
    """Records gzip and reports on it, as a user without privileges."""
    home = scratch / "hé, ü"
    home.mkdir()
    shutil.copy(ROOT / "LICENSE", home / "big.txt")
    options = {"cwd": home, "env": {"HOME": str(home), "PATH": "/usr/bin:/bin"}}
    if IS_ROOT:
        nobody = pwd.getpwnam("nobody")
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        options.update(user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[])
    run(program, "record", "-e", software_event(), "--", "gzip", "-k", "big.txt", **options)
    assert (home / "big.txt.gz").exists()
    report = json.loads(run(program, "report", "--format", "json", **options).stdout)
    assert report["exact"]
    assert any(row["dso"].endswith("/gzip") for row in report["rows"])


def test_the_package(scratch):
    package, = BUILD.glob("itrace_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(library in depends for library in ("libc6", "libdw1", "libzydis", "libzstd1"))
    assert "qemu" not in depends + run("dpkg-deb", "--field", package, "Recommends").stdout
    assert "qemu-user" in run("dpkg-deb", "--field", package, "Suggests").stdout
    version = run(BUILD / "itrace", "--version").stdout
    assert all((f"lib{name}" in depends) == (f"+{name}" in version)
               for name in ("capstone", "opencsd"))
    if not IS_ROOT:
        pytest.skip("installing a package needs root")
    if run("dpkg", "--status", "itrace", status=None).returncode == 0:
        pytest.skip("an itrace package is installed already, and would be replaced")
    run("dpkg", "--install", package)
    try:
        check_main_job("/usr/bin/itrace", scratch)
    finally:
        run("dpkg", "--purge", "itrace")


def test_a_clone_installs_anywhere_and_uninstalls(scratch):
    clone = scratch / "a clone, é"
    run(require("git"), "clone", "-q", ROOT.as_uri(), clone)
    odd = "/opt/it's a, ü & b"
    place = [f"DESTDIR={scratch}/staged", f"PREFIX={odd}"]
    make(clone, "install", *place)
    make(clone, "deb")
    assert run("git", "-C", clone, "status", "--porcelain").stdout == ""
    prefix = scratch / "moved, with é"
    shutil.copytree(f"{scratch}/staged{odd}", prefix, symlinks=True)
    make(clone, "uninstall", *place)
    assert [path for path in (scratch / "staged").rglob("*") if not path.is_dir()] == []
    shutil.rmtree(clone)

    flags = run("bash", "-c", r'''eval "printf '%s\n' $(pkg-config --cflags --libs libitrace)"''',
                env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}).stdout
    assert flags.splitlines() == [f"-I{odd}/include", f"-L{odd}/lib", "-litrace"]
    check_main_job(prefix / "bin/itrace", scratch)
    for command in COMMANDS:
        page = run(require("man"), "-l", prefix / f"share/man/man1/itrace-{command}.1").stdout
        assert "SYNOPSIS" in page and f"itrace {command}" in page
    assert "create_llvm_prof" in (prefix / "share/man/man1/itrace-export.1").read_text()
    assert (prefix / "share/bash-completion/completions/itrace").exists()


def test_the_source_archive_builds_without_the_optional_libraries(scratch):
    archive, = BUILD.glob("itrace-*.tar.gz")
    run("tar", "-C", scratch, "-xf", archive)
    source, = scratch.glob("itrace-*")
    make(source, "install", "PREFIX=~/prefix", "WERROR=1", "CFLAGS=-O1",
         "CAPSTONE=0", "LIBIBERTY=0", "OPENCSD=0")
    program = scratch / "prefix/bin/itrace"
    version = run(program, "--version").stdout
    assert all(f"-{name}" in version for name in ("capstone", "libiberty", "opencsd"))
    assert not any(name in program.read_bytes() for name in (b"cs_disasm", b"ocsd_dt_"))
    check_main_job(program, scratch)
