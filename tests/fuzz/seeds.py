"""The seeds that the program cannot make itself: texts, and builds of the test programs."""

import lzma
import struct
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STAT = "{} (a (b) c) S 1 7 7 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 2 0 1234 0 0\n"
CGROUPS = "2:cpu,perf_event:/\n1:name=systemd:/a.service\n0::/a.service\n"
POD = "0123abcd_0123_4567_89ab_0123456789ab"
MODULE = "loop 4096 0 - Live 0xffffffffc0000000\n"

TEXTS = {
    "demangle": [
        "_ZNSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS5_EE9push_backERKS5_",
        "_ZNKSt3mapIiiSt4lessIiESaISt4pairIKiiEEE4findERS3_.cold", "_ZZ4mainENKUliE_clEi@plt",
        "La/B;run([[ILa/C;)J",
        "_ZN5words5count17h0123456789abcdefE", "_RNvCs1234_5words5count", "_ZltIiEbRK1AIT_ES4_"],
    "kallsyms": [
        "ffffffff81000000 T _stext\nffffffff81000000 T start\nffffffff81000040 t inner\n"
        "ffffffff81000080 W weak\nffffffff81001000 T _etext\nffffffff82000000 D data\n"
        "ffffffffc0000000 t lo_open\t[loop]\nffffffffc0000100 T lo_close\t[loop]\n"],
    "proc-tasks": [
        STAT.format(7) + "\f1000-2000 r-xp 00001000 08:01 12    /bin/a\\012b (deleted)\n"
        "3000-4000 rwxp 00000000 00:00 0 \n5000-6000 r-xp 00000000 00:00 0   [vdso]\n\f"
        + STAT.format(8) + "\f" + CGROUPS,
        "7 (kworker/0:1-events) I 2 0 0 0 -1 69238880 0 0 0 0 0 0 0 0 20 0 1 0 5 0 0\n"],
    "proc-modules": [MODULE + "\f" + MODULE + "fuse 8192 1 a,b, Loading 0xffffffffc0002000 (E)\n"],
    "proc-cmdline": ["cc\0-c\0\0" + "long" * 20 + ".c\0\0\0"],
    "cgroup-layout": [CGROUPS + "\f30 20 0:26 /a\\040b /cg rw - cgroup2 none rw\n\f"
                      "#name\nperf_event\t0\t1\t1\n\fcpu\n"],
    "cgroup-moves": ["\nID: 7\nfield:int dst_root;\toffset:1;\nfield:int pid;\toffset:5;\nfield:"
                     "__data_loc char[] dst_path;\toffset:9;\f-\0\0\0\0\7\0\0\0\15\0\3\0/a\0"],
    "cgroup-path": [
        "/user.slice/user-1.slice/user@1.service/app.slice/a\\x2db@c.service\fa-b",
        f"/kubepods.slice/kubepods-pod{POD}.slice/cri-containerd-{'0f' * 32}.scope\f0f0f",
        f"/kubepods/burstable/pod{POD.replace('_', '-')}/{'0f' * 32}\f/sys/fs/cgroup/a/.."],
    "perf-map": ["1000 40 JS:*hot /a.js:1\n0x1040 0x10 two words\r\n\nnonsense\n2000 8 cut"],
    "file-names": [
        "0000000001-0000000004.10-50.60000.rollup\n0000000001-0000000004.10-50.60000.flat\n"
        "0000000002-0000000002.slice\n0000000005-0000000005.slice\n0000000005.0.live\n"
        "0000000006.1.live.damaged\n0123456789abcdef0123456789abcdef.symbols"],
    "daemonrc": [
        (ROOT / "daemon/service/daemonrc").read_text().replace("\n#", "\n"),
        "\ufeffFrequency = '49' # c\r\nSEPARATE_LIB=1\nCHOSEN_EVENTS_0=cpu-clock:100000\n"
        "NR_CHOSEN=1\nCALLGRAPH=\"8\"\nSESSION_DIR=/a\nIMAGE_FILTER=\nVMLINUX=none"],
    "settings": ["event=cpu-clock,page-faults:1\nimage=/a\\,b,/c\nseparate=lib,cpu\nverbose=all\n",
                 "roll-up=1m:10s,1h:1m\nkeep=2h\nmax-cpu=0.5%\nexclude-cgroup=/a,/b\n"],
    "tiers": ["1h:1m,2d:10m", "500ms:1s,2s:4s,1m:8s,1h:16s", "none"],
    "request": [f"action={action}\n" for action in (
        "start", "stop", "dump", "reset", "shutdown", "settings", "status", "reload",
        "save\nname=before", "setup\nfrequency=49\nslice=1s")],
    "event": ["cpu-clock:250000:0:0:1", "cycles", "default", "r1a8:upp", "LLC-loads:9:k",
              "RETIRED_INSTRUCTIONS:9:1", "software/config=2,name=a/u"],
    "event-vendor": ["L2_RQSTS:MISS:c=2:i:pp:9", "L2_RQSTS:9:0x21:0:1", "INST_RETIRED.ANY_P"],
    "event-pmus": ["big/e,event=0x1ff/pp:9,cpu/e,period=3,name=n/,e,s:t:2,cycles,small/cycles/"
                   "\f4\n\f0-1\n\fconfig:0-7,32-35\n\fevent=?,config1=3\n"
                   "\f10\n\f2,3\n\fconfig=1\n\f316\n"],
    "numbers": ["0x10", "1500ms", "30d", "512K", "0,2-5", "a\\,b,c"],
    "text": ["/a/../b/./c//d", "caf\u00e9;\033[0m\u0085\u202e"],
    "times": ["10m\n\n", "02:30\n03:12:05\n", "yesterday\ntoday\n", "1h30m\nnow\n",
              "2023-10-29T02:30:00+01:00\n2023-10-29 04:00\n", "yesterday 03:12\n\n",
              "4046-05-02\n02:30\n"],
    "specification": ["event:cpu-clock\ncount:1000\ntgid:7,8\n*program\nimage-exclude:/a*\n",
                      "comm:w*\napp:program\n{\nsince:2h\nuntil:1h\n}\n{\nsession:a\n}\n",
                      "unit:a.service\ncontainer:0123\ncgroup:/a\n"],
    "http-question": [
        "/\fsince\f1h\funtil\f10m\fsession\fa,b\funit\fa.service\fimage\f/a*",
        "/debug/pprof/profile\fseconds\f10\fevent\fcpu-clock\ftgid\f7,8", "/metrics",
        "/\fsession\fa,../b", "/\farchive\f/a"],
    "http-headers": ["localhost:80\fBearer 0123456789abcdef", "[::1]:7\fbearer  x", "a.test\f"],
    "lists": ["app,unit,container,cgroup,comm,pid,tid,image,symbol,line", "f(int\\, int),g"],
}

# Without padding and start-up code, most mutations fall into the tables.
SMALL = ("-O1", "-D_GNU_SOURCE", "-shared", "-fPIC", "-nostdlib", "-Wl,--build-id",
         "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16")
BUILDS = {
    "oprofile-symbols": [("split.c",)],
    "elf-identity": [("named.c", "-s")],
    "elf-symbols": [("stubs.c",), ("stubs.c", "-s"), ("named.c", "-fno-plt")],
    "elf-lines": [("lines.c", "-gdwarf-5"), ("lines.c", "-gdwarf-4"),
                  ("lines.c", "-g", "-gsplit-dwarf")],
    "elf-packed": [("lines.c", "-g", "-gz")],
    "eh-frame": [("stacks.c", "-s", "-fvisibility=hidden"),
                 ("stacks.c", "-s", "-fvisibility=hidden", "-Wl,--no-eh-frame-hdr")],
    "frame-programs": [("awkward.c", "-s", "-fvisibility=hidden"),
                       ("stacks.c", "-g1", "-fno-asynchronous-unwind-tables")],
    "go-functions": [("../fuzz/go_table.s", "-s")],
}


def build(directory, source, *flags):
    subprocess.run(["cc", *SMALL, *flags, ROOT / "tests/programs" / source, "-o", "built"],
                   cwd=directory, check=True)
    return (directory / "built").read_bytes()


def with_section(directory, name, content):
    """A stripped program with one more section."""
    build(directory, "stacks.c", "-s", "-fvisibility=hidden")
    (directory / "section").write_bytes(content)
    subprocess.run(["objcopy", f"--add-section={name}=section", "built"], cwd=directory, check=True)
    return (directory / "built").read_bytes()


def recordings():
    """A file, pipes with and without branch traces, and a compressed pipe, each with two events."""
    def record(kind, body, misc=2):
        return struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def side(kind, body, time, misc=2):
        return record(kind, body + struct.pack("<IIQQ", 7, 7, time, 1), misc)

    # The address, the task, the time, the chain and the id; and sample_id_all.
    attrs = [struct.pack("<IIQQQQQ", 1, 128, config, 1000, 0x10027, 0, 1 << 18).ljust(128, b"\0")
             for config in (0, 2)]
    records = b"".join([
        side(1, struct.pack("<iiQQQ", -1, 0, 1 << 63, 4096, 1 << 63) + b"[kernel.k]_text\0", 0, 1),
        side(3, struct.pack("<II8s", 7, 7, b"a"), 0),
        side(1, struct.pack("<IIQQQ8s", 7, 7, 4096, 4096, 0, b"/a"), 5),
        *(record(9, struct.pack("<QQIIQQqQQ", 1 + time % 2, 4100, 7, 7, time, 3, -512, 4100, 4200))
          for time in (9, 8, 10**11)),
        record(68, b""), side(2, struct.pack("<QQ", 1, 3), 20),
        record(71, struct.pack("<Q32x", 8)) + bytes(8)])
    build_id = record(67, struct.pack("<i24s8s", -1, b"id", b"/a"))
    start = 104 + 16 + 2 * 144
    yield (struct.pack("<8s8Q32s", b"PERFILE2", 104, 144, 120, 288, start, len(records), 0, 0,
                       b"\4")
           + struct.pack("<QQ", 1, 2)
           + b"".join(attr + struct.pack("<QQ", 104 + 8 * i, 8) for i, attr in enumerate(attrs))
           + records + struct.pack("<QQ", start + len(records) + 16, len(build_id)) + build_id)
    pipe = struct.pack("<8sQ", b"PERFILE2", 16) + build_id + b"".join(
        record(64, attr + struct.pack("<Q", 1 + i)) for i, attr in enumerate(attrs))
    yield pipe + records
    traces = [b"\2\x82" * 8 + b"\x99\1\2\x23\x31\4\x10\6", struct.pack("<3Q", 4100, 4200, 0)]
    for kind, trace in enumerate(traces, 1):
        yield (pipe + record(70, struct.pack("<7Q", kind, 1, 0, 1, 0, 1, 0)) + records[:-56]
               + record(71, struct.pack("<3QIIi4x", len(trace), 0, 0, 0, 7, -1)) + trace)
    # With an address, a raw record, branches, a weight, a source, a transaction and registers.
    formats = b"\nID: 0\nformat:\n\tfield:int a;\toffset:4;\tsize:4;\tsigned:1;\n".ljust(64)
    for pmu in (2, 11):
        attr = struct.pack("<IIQQQ64xQ", pmu, 104, 0, 1, 0x6cc0f, 3)
        yield (pipe[:16] + record(64, attr + bytes(8)) + record(66, struct.pack("<Q", 64)) + formats
               + record(80, struct.pack("<QIII12s", 16, 1, 11, 12, b"ibs_op"))
               + record(1, struct.pack("<IIQQQ8s", 7, 7, 4096, 4096, 0, b"/a"))
               + record(9, struct.pack("<QIIQQI60s10Q", 4100, 7, 7, 9, 5000, 60, b"\xff" * 60,
                                       1, 4100, 4200, 1, 30, 0x142, 0x3a, 2, 5, 6)))
    # A zstd frame of one block that is stored as it is.
    block = records[:-56]
    frame = b"\x28\xb5\x2f\xfd\0\0" + (len(block) << 3).to_bytes(3, "little") + block
    yield pipe + record(81, frame[:50]) + record(81, frame[50:])


def seeds_for(target, directory):
    yield from (text.encode() for text in TEXTS.get(target, []))
    yield from (build(directory, *arguments) for arguments in BUILDS.get(target, []))
    if target in ("perf-data", "import"):
        yield from recordings()
    if target == "elf-packed":
        symbols = lzma.compress(build(directory, "stacks.c", "-fvisibility=hidden"),
                                check=lzma.CHECK_NONE)
        yield with_section(directory, ".gnu_debugdata", symbols)
        yield with_section(directory, ".gnu_debuglink", b"built.debug\0\1\2\3\4")
