"""Where export, merge and archive put their result, and what they leave after a failure."""

import os
import resource
import signal
import stat
from pathlib import Path

import pytest

from harness import ITRACE, itrace, require, run
from timeline import BASE, PID, SIZE, Elf, Timeline, instructions

COMMANDS = {"export": ["export", "--to", "profile"], "merge": ["merge", "part"],
            "archive": ["archive"]}
OUT = Path("folder/out")


@pytest.fixture(autouse=True)
def recording():
    library = Elf(Path("lib.so").absolute(), first=3)
    timeline = Timeline().mmap2(PID, BASE, SIZE, str(library.path))
    timeline.visit(BASE + library.addresses["first"], 10).finish().write()
    itrace("export", "--to", "profile", "-o", "part")
    OUT.parent.mkdir()


@pytest.fixture(params=COMMANDS)
def command(request):
    return COMMANDS[request.param]


def contents():
    return {path: path.read_bytes() for path in OUT.parent.iterdir()}


def assert_is_the_result(path):
    assert instructions("-i", path) == {"first": 3}


def with_fault(fault, *command, only=(), **options):
    """Runs itrace with a system call made to fail. LeakSanitizer cannot run under a tracer."""
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    result = run(require("strace"), "-o", "calls", *only, "-e", f"inject={fault}", ITRACE, *command,
                 env=environment, **options)
    assert "INJECTED" in Path("calls").read_text() or result.returncode == -signal.SIGKILL
    return result


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))


@pytest.mark.parametrize("earlier", [{}, {OUT: b"earlier"}], ids=["new", "replacing"])
def test_a_killed_writer_leaves_nothing(command, earlier):
    for path, content in earlier.items():
        path.write_bytes(content)
    with_fault("write:signal=KILL", *command, "-o", OUT, status=-signal.SIGKILL)
    assert contents() == earlier


def test_a_failed_write_keeps_the_earlier_file(command):
    OUT.write_bytes(b"earlier")
    result = itrace(*command, "-o", OUT, preexec_fn=limit_file_size, status=1)
    assert result.stderr == f"itrace: cannot write {OUT}: File too large\n"
    assert contents() == {OUT: b"earlier"}


def test_an_archive_is_on_the_disk_before_it_has_its_name():
    assert "Input/output" in with_fault("fsync:error=EIO", "archive", "-o", OUT, status=1).stderr
    assert contents() == {}


def test_a_file_system_without_unnamed_files(command):
    with_fault("openat:error=EOPNOTSUPP", *command, "-o", OUT, only=["-P", OUT.parent])
    assert list(contents()) == [OUT]
    assert_is_the_result(OUT)


@pytest.mark.parametrize("target", ["victim", "absent"])
def test_a_symbolic_link_is_replaced_and_not_followed(command, target):
    Path("victim").write_text("precious")
    OUT.symlink_to(Path(target).absolute())
    assert "symbolic link" in itrace(*command, "-o", OUT).stderr
    assert Path("victim").read_text() == "precious" and not Path("absent").exists()
    assert not OUT.is_symlink() and list(contents()) == [OUT]
    assert_is_the_result(OUT)


def test_descriptors_and_fifos_are_written_as_they_are(command):
    with open("file", "wb") as file:
        itrace(*command, "-o", f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
    assert_is_the_result("file")
    os.mkfifo(OUT)
    with open(os.open(OUT, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        itrace(*command, "-o", OUT)
        Path("piped").write_bytes(reader.read())
    assert OUT.is_fifo()
    assert_is_the_result("piped")


def test_permissions(command):
    def mode():
        itrace(*command, "-o", OUT, umask=0o027)
        return stat.S_IMODE(OUT.stat().st_mode)

    is_private = command == ["archive"]
    assert mode() == (0o600 if is_private else 0o640)
    OUT.chmod(0o664)
    assert mode() == (0o600 if is_private else 0o664)


def test_the_longest_name(command):
    for _ in "new", "replacing":
        itrace(*command, "-o", "n" * 255)
    assert_is_the_result("n" * 255)
