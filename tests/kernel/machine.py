#!/usr/bin/python3 -B
"""Boots Debian's kernel under QEMU and runs shell scripts in it.

By hand, after `make guest-programs`:  tests/kernel/machine.py MODEL FOLDER <SCRIPT
ITRACE_GUEST_KERNEL chooses the kernel's series.
"""

import base64
import io
import lzma
import os
import re
import shutil
import socket
import stat
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("ITRACE_BUILD", HERE.parents[1] / "build")).absolute()
GUEST = BUILD / "guest"
SERIES = os.environ.get("ITRACE_GUEST_KERNEL", "6.1")
KERNEL, MODULE = GUEST / SERIES / "kernel", GUEST / SERIES / "module" / "trace_units.ko"
SPELLER = GUEST / "speller"
A64_ROUTINES = GUEST / "routines-a64"

# Only ends a hung script. A guest that is silent for twice as long is hung itself.
TIMEOUT = int(os.environ.get("ITRACE_GUEST_TIMEOUT", 150))

# perf records Intel PT only where CPUID says Intel. A loaded host spoils the kernel's timer checks
# and its calibration of the TSC, without which a trace has no time. With a thread for each CPU,
# QEMU can leave one with a stale translation of code that the kernel has patched on the other.
QEMU = ["qemu-system-x86_64", "-accel", "tcg,thread=single", "-smp", "2", "-m", "1G", "-nodefaults",
        "-display", "none", "-no-reboot", "-smbios", "type=1,product=itrace-test-guest",
        "-cpu", "qemu64,vendor=GenuineIntel,family=6,model=85,level=0x16",
        "-kernel", KERNEL / "vmlinuz",
        "-append", "console=ttyS0 loglevel=5 panic=-1 oops=panic mitigations=off no_timer_check "
                   "tsc=reliable tsc_early_khz=2500000 nowatchdog cryptomgr.notests "
                   "rcupdate.rcu_cpu_stall_suppress=1 rcupdate.rcu_expedited=1",
        "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=host"]


def libraries(program):
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return re.findall(r"(/.*) \(0x", listing)


def guest_files():
    """Programs have the same path as on the host, so that recordings decode here.

    That path can be any, so the guest keeps what it writes and deletes in /.guest.
    """
    programs = [BUILD / "itrace", SPELLER, Path(shutil.which("perf"))]
    for path in {A64_ROUTINES, *programs, *(path for p in programs for path in libraries(p))}:
        yield path, stat.S_IFREG, Path(path).read_bytes()
    for program in programs:
        yield f"/bin/{program.name}", stat.S_IFLNK, bytes(program)
    for module in [MODULE, *KERNEL.glob("**/virtio*.ko*"), *KERNEL.glob("**/loop.ko*")]:
        content = module.read_bytes()
        yield (f"/.guest/modules/{module.name.removesuffix('.xz')}", stat.S_IFREG,
               lzma.decompress(content) if module.suffix == ".xz" else content)
    yield "/bin/busybox", stat.S_IFREG, Path(shutil.which("busybox")).read_bytes()
    yield "/bin/sh", stat.S_IFLNK, b"busybox"
    yield "/init", stat.S_IFREG, (HERE / "programs" / "init.sh").read_bytes()
    yield "/.guest/functions", stat.S_IFREG, (HERE / "programs" / "functions.sh").read_bytes()
    yield "/.guest/loaded", stat.S_IFREG, b"\n"
    yield "/etc/passwd", stat.S_IFREG, b"root::0:0::/:/bin/sh\nuser::1000:1000::/:/bin/sh\n"
    yield "/etc/group", stat.S_IFREG, b"root::0:\nuser::1000:\n"


def write_initramfs(path):
    files = [(Path(name), kind, data) for name, kind, data in guest_files()]
    folders = {Path("/proc"), Path("/sys"), Path("/tmp"), Path("/dev"), Path("/dev/shm")}
    folders.update(folder for name, _, _ in files for folder in name.parents[:-1])
    entries = [(folder, stat.S_IFDIR, b"") for folder in sorted(folders)] + files
    with open(path, "wb") as cpio:
        for inode, (name, kind, data) in enumerate([*entries, (Path("TRAILER!!!"), 0, b"")]):
            name = bytes(name).lstrip(b"/") + b"\0"
            fields = (inode, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
            for part in (b"070701" + b"%08x" * len(fields) % fields + name, data):
                cpio.write(part + bytes(-len(part) % 4))


@dataclass
class Result:
    """What a script left in its working directory."""
    folder: Path
    status: int

    def text(self, name):
        return (self.folder / name).read_text(errors="backslashreplace")

    @property
    def stdout(self):
        return self.text("stdout")

    @property
    def stderr(self):
        return self.text("stderr")


class Machine:
    """Boots when it is first needed, and again after it has hung or died."""

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory(prefix="itrace-guest-")
        self.console = Path(self.folder.name) / "console"
        self.qemu = self.channel = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        self.folder.cleanup()

    def boot(self):
        initramfs = Path(self.folder.name) / "initramfs"
        write_initramfs(initramfs)
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self.qemu = subprocess.Popen(
                [*QEMU, "-initrd", initramfs, "-serial", f"file:{self.console}",
                 "-chardev", f"socket,id=host,fd={theirs.fileno()}"],
                stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
            ours.settimeout(2 * TIMEOUT)
            self.channel = ours.makefile("rwb")
        self.read_line()

    def stop(self):
        if self.qemu:
            self.qemu.kill()
            self.qemu.wait()
            self.channel.close()
        self.qemu = None

    def console_text(self):
        return self.console.read_text(errors="replace")

    def read_line(self):
        line = self.channel.readline()
        if not line:
            raise ConnectionError("the guest has died")
        return line

    def exchange(self, script):
        if not self.qemu:
            self.boot()
        self.channel.write(b"%d %s\n" % (TIMEOUT, base64.b64encode(script.encode())))
        self.channel.flush()
        status, size = map(int, self.read_line().split())
        files = self.channel.read(size)
        # One CPU may still answer while the other one is printing its oops.
        if "Call Trace:" in self.console_text():
            raise OSError("the guest's kernel has complained")
        return status, files

    def run(self, script, model, folder):
        """Runs a script as root under `sh -e`, and brings what it wrote to a folder.

        `model` is the module's model and any further parameters, or "none" for no trace unit.
        """
        parameters = "" if model == "none" else f"model={model}"
        try:
            status, files = self.exchange(
                f". /.guest/functions\ntrace_units {parameters}\nparanoid 3\n{script}\n")
        except OSError as error:
            self.stop()
            raise RuntimeError(f"{error}\n{self.console_text()[-8000:]}") from None
        with tarfile.open(fileobj=io.BytesIO(files)) as tar:
            for member in filter(tarfile.TarInfo.isfile, tar):
                tar.extract(member, folder, set_attrs=False)
        return Result(Path(folder), status)


def main(model, folder):
    with Machine() as machine:
        result = machine.run(sys.stdin.read(), model, folder)
    sys.stdout.write(result.stdout)
    sys.stderr.write(result.stderr)
    return result.status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 3 else __doc__)
