"""Debian's own x86-64 kernel under QEMU, in software emulation and without a network."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / "build/vm"
# Seconds after which we call it a hang.
PATIENCE = 120
# The guest hands files back as a tar archive on this disk, whose driver is built in.
DISK = "/dev/nvme0n1"

INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
cd /out
# The console shows how far a script that hangs has come.
: >stderr
tail -f stderr &
sh -eux /script </dev/null >stdout 2>>stderr
echo $? >status
until [ -b {DISK} ]; do sleep 0.1; done
tar -cf {DISK} .
sync
poweroff -f
"""


def ask(*argv, cwd=None):
    """The output of a command without which there can be no guest."""
    done = subprocess.run(argv, cwd=cwd, env={**os.environ, "LC_ALL": "C"}, text=True,
                          capture_output=True)
    if done.returncode:
        raise unittest.SkipTest(f"'{' '.join(argv)}' failed: {done.stderr.strip()}")
    return done.stdout


def package(name, is_meta=False, cache=CACHE, apt=()):
    """A directory with the files of a package, or of the one that a metapackage stands for."""
    if not (cache / name).is_dir():
        real = name
        if is_meta:
            real = re.search(r"Depends: (\S+)", ask("apt-cache", *apt, "depends", name))[1]
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            ask("apt-get", *apt, "download", real, cwd=scratch)
            subprocess.run(["dpkg-deb", "-x", *Path(scratch).glob("*.deb"), "files"], cwd=scratch,
                           check=True)
            Path(scratch, "files").rename(cache / name)
    return cache / name


class Guest:
    """A machine whose file system is a copy of `root`, made afresh for each boot.

    Raises SkipTest if this host cannot run one."""

    KERNEL = "linux-image-cloud-amd64"
    QEMU = ("qemu-system-x86_64",)
    CONSOLE = "ttyS0"
    package = staticmethod(package)

    def __init__(self, directory):
        if platform.machine() != "x86_64":
            raise unittest.SkipTest("the guest runs this host's programs, so that must be x86-64")
        for tool in (self.QEMU[0], "cpio", "apt-get"):
            if not shutil.which(tool):
                raise unittest.SkipTest(f"needs {tool}; see the group [vm] in packages.txt")
        self.kernel = self.package(self.KERNEL, is_meta=True)
        self.dir = Path(tempfile.mkdtemp(dir=directory))
        self.root = self.dir / "root"
        self.root.mkdir()

    def add(self, source, path):
        target = self.root / Path(path).relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if Path(source).is_dir() else shutil.copy)(source, target)

    def add_program(self, source, name=None):
        """Put it on the PATH, with its libraries."""
        self.add(source, f"/usr/local/bin/{name or source.name}")
        listing = subprocess.run(["ldd", source], text=True, capture_output=True).stdout
        for library in re.findall(r"(/\S+) \(0x", listing):
            self.add(library, library)

    def add_modules(self, *names):
        """Each becomes /modules/NAME.ko."""
        for name in names:
            (module,) = self.kernel.rglob(f"{name}.ko")
            self.add(module, f"/modules/{name}.ko")

    def boot(self, *kernel_arguments):
        """Run /init until it powers off. Returns a directory with what it wrote to DISK."""
        out = Path(tempfile.mkdtemp(dir=self.dir))
        with open(self.dir / "initrd", "wb") as initrd:
            subprocess.run("find . | cpio --quiet -o -H newc -R 0:0", shell=True, cwd=self.root,
                           stdout=initrd, check=True)
        with open(self.dir / "disk", "wb") as disk:
            disk.truncate(1 << 30)
        (image,) = self.kernel.glob("boot/vmlinuz-*")
        try:
            subprocess.run(
                [*self.QEMU, "-accel", "tcg", "-smp", "2", "-m", "1024", "-nodefaults",
                 "-nic", "none", "-display", "none", "-no-reboot", "-serial", "file:console",
                 "-drive", "file=disk,format=raw,if=none,id=out",
                 "-device", "nvme,drive=out,serial=out", "-kernel", image, "-initrd", "initrd",
                 "-append", f"console={self.CONSOLE} quiet panic=-1 {' '.join(kernel_arguments)}"],
                cwd=self.dir, stdin=subprocess.DEVNULL, timeout=PATIENCE, check=True)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the guest hangs:\n{self.console()}") from None
        subprocess.run(["tar", "-xf", self.dir / "disk", "--no-same-owner"], cwd=out, check=True)
        if not any(out.iterdir()):
            raise AssertionError(f"the guest handed nothing back:\n{self.console()}")
        return out

    def console(self):
        return (self.dir / "console").read_text(errors="replace")

    def run(self, script):
        """Boot, and run a busybox shell script as root, in which every command has to succeed.

        Returns its working directory, which also has its `stdout` and `stderr`."""
        self.add(self.package("busybox-static") / "bin/busybox", "/bin/busybox")
        for name in ("dev", "out", "proc", "sys", "tmp"):
            (self.root / name).mkdir(exist_ok=True)
        (self.root / "script").write_text(script)
        (self.root / "init").write_text(INIT)
        (self.root / "init").chmod(0o755)
        out = self.boot()
        if int((out / "status").read_text()):
            trace = (out / "stderr").read_text(errors="replace")
            raise AssertionError(f"the script failed:\n{trace}\n{self.console()}")
        return out
