"""An arm64 guest, whose emulated PMU counts cycles, and a cross build of the commands for it."""

import functools
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import guest

SOURCE = Path(__file__).resolve().parents[2]
CACHE = guest.CACHE / "arm64"
SYSROOT = CACHE / "sysroot"
TRIPLE = "aarch64-linux-gnu"
CC = ("clang", f"--target={TRIPLE}", f"--sysroot={SYSROOT}")
LIBRARIES = """binutils-dev libbinutils libbpf-dev libbpf1 libbz2-1.0 libbz2-dev libc6 libc6-dev
    libdw-dev libdw1 libelf-dev libelf1 libgcc-12-dev libgcc-s1 libiberty-dev libjson-c-dev
    libjson-c5 liblzma-dev liblzma5 libpopt-dev libpopt0 libseccomp-dev libseccomp2 libxxhash-dev
    libxxhash0 libzstd-dev libzstd1 linux-libc-dev zlib1g zlib1g-dev""".split()


@functools.cache
def apt_options():
    """With lists of its own, so that the host needs no second architecture."""
    for name in ("lists/partial", "cache/archives/partial"):
        (CACHE / name).mkdir(parents=True, exist_ok=True)
    (CACHE / "status").touch()
    options = ("-oAPT::Architecture=arm64", "-oAPT::Architectures=arm64",
               f"-oDir::State::Lists={CACHE}/lists", f"-oDir::State::status={CACHE}/status",
               f"-oDir::Cache={CACHE}/cache")
    guest.ask("apt-get", *options, "update")
    return options


def package(name, is_meta=False):
    is_there = (CACHE / name).is_dir()
    return guest.package(name, is_meta, CACHE, () if is_there else apt_options())


def make_sysroot():
    options = apt_options()
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        guest.ask("apt-get", *options, "download", *LIBRARIES, cwd=scratch)
        files = Path(scratch, "files")
        for archive in list(Path(scratch).glob("*.deb")):
            subprocess.run(["dpkg-deb", "-x", archive, files], check=True)
        for link in [path for path in files.rglob("*") if path.is_symlink()]:
            target = link.readlink()
            if target.is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(files / target.relative_to("/"), link.parent))
        files.rename(SYSROOT)


def build(*names):
    """These commands. The build is kept, and is not optimised, which makes it quicker."""
    directory = CACHE / "build"
    environment = {"PATH": os.environ["PATH"], "PKG_CONFIG_SYSROOT_DIR": SYSROOT,
                   "PKG_CONFIG_LIBDIR": f"{SYSROOT}/usr/lib/{TRIPLE}/pkgconfig"}

    def run(*argv):
        done = subprocess.run(argv, cwd=directory, env=environment, text=True, capture_output=True)
        if done.returncode:
            raise AssertionError(f"the cross build failed:\n{done.stderr}")

    directory.mkdir(exist_ok=True)
    if not (directory / "Makefile").exists():
        run(SOURCE / "configure", f"--host={TRIPLE}",
            *(f"--without-{name}"
              for name in ("curl", "debuginfod", "microhttpd", "ncurses", "pfm", "protobuf")),
            f"CC={' '.join(CC)}", "CFLAGS=-O0", "LDFLAGS=-fuse-ld=lld", "AR=llvm-ar",
            "RANLIB=llvm-ranlib")
    run("make", f"-j{os.cpu_count()}", *(f"bin/{name}" for name in names),
        f"BPF_TARGET_FLAGS=-DOP_FOR_ARM64 -idirafter {SYSROOT}/usr/include/{TRIPLE}")
    return [directory / "bin" / name for name in names]


class Guest(guest.Guest):
    KERNEL = "linux-image-cloud-arm64"
    QEMU = ("qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a57")
    CONSOLE = "ttyAMA0"
    package = staticmethod(package)

    def __init__(self, directory):
        for tool in ("clang", "ld.lld", "llvm-ar"):
            if not shutil.which(tool):
                raise unittest.SkipTest(f"needs {tool}; see the group [test] in packages.txt")
        super().__init__(directory)
        if not SYSROOT.is_dir():
            make_sysroot()
        self.add(SYSROOT / "lib/ld-linux-aarch64.so.1", "/lib/ld-linux-aarch64.so.1")

    def add_program(self, source, name=None):
        self.add(source, f"/usr/local/bin/{name or source.name}")
        self.add_libraries(source)

    def add_libraries(self, program):
        for line in guest.ask("llvm-readelf", "--needed-libs", program).splitlines():
            name = line.strip()
            if ".so" in name and not (self.root / "lib" / name).exists():
                library = next(SYSROOT.glob(f"**/lib/{TRIPLE}/{name}"))
                self.add(library, f"/lib/{name}")
                self.add_libraries(library)

    def add_test_program(self, source, *flags):
        program = self.dir / Path(source).stem
        subprocess.run([*CC, "-fuse-ld=lld", "-O1", "-D_GNU_SOURCE", *flags,
                        SOURCE / "tests/programs" / source, "-o", program], check=True)
        self.add_program(program)
