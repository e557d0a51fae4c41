"""Writes sessions in OProfile's layout, from the format's description and apart from our reader."""

import dataclasses
import struct
import subprocess
from pathlib import Path

EVENT = "CPU_CLK_UNHALTED"


@dataclasses.dataclass(frozen=True)
class Machine:
    """A release of OProfile on a kind of machine."""

    version: int = 0x13
    order: str = "<"
    # Of 64-bit fields, and the size of a time_t.
    alignment: int = 8
    time_size: int = 8

    def layout(self):
        """The header's fields, each with its offset and format, and the header's size."""
        time = "I" if self.version == 0x11 and self.time_size == 4 else "Q"
        cell = [] if self.version == 0x13 else [("spu_profile", "I"), ("embedded_offset", "Q")]
        reserve = [] if self.version == 0x13 else [("reserved", "I")]
        fields, offset = {}, 0
        for name, code in [("magic", "4s"), ("version", "I"), ("cpu_type", "I"), ("ctr_event", "I"),
                           ("ctr_um", "I"), ("ctr_count", "I"), ("is_kernel", "I"),
                           ("cpu_speed", "d"), ("mtime", time), ("cg_to_is_kernel", "I"), *cell,
                           ("anon_start", "Q"), ("cg_to_anon_start", "Q"), *reserve]:
            size = struct.calcsize(code)
            offset += -offset % min(size, self.alignment)
            fields[name] = offset, code
            offset += size
        return fields, offset + -offset % self.alignment

    def abi(self):
        fields, size = self.layout()
        sizes = {"double": 8, "time_t": self.time_size, "u8": 1, "u32": 4, "int": 4,
                 "odb_key_t": 8, "odb_index_t": 4, "odb_value_t": 4, "odb_node_nr_t": 4,
                 "odb_descr_t": 32, "odb_node_t": 16, "struct_opd_header": size}
        offsets = {"node_key": 0, "node_value": 8, "node_next": 12, "descr_size": 0,
                   "descr_current_size": 4,
                   **{f"header_{name}": offset for name, (offset, _) in fields.items()}}
        return "".join([*(f"sizeof_{name} {value}\n" for name, value in sizes.items()),
                        *(f"offsetof_{name} {value}\n" for name, value in offsets.items()),
                        f"little_endian {int(self.order == '<')}\n"])

    def sample_file(self, counts, **header):
        """`counts` is a dictionary, or a list of pairs in which a key may come again."""
        fields, size = self.layout()
        content = bytearray(size)
        header = {"magic": b"DAE\n", "version": self.version, "cpu_type": 4, "cpu_speed": 2400.5,
                  **header}
        for name, value in header.items():
            struct.pack_into(self.order + fields[name][1], content, fields[name][0], value)
        pairs = list(counts.items() if isinstance(counts, dict) else counts)
        capacity = max(128, 1 << len(pairs).bit_length())
        nodes, buckets = bytearray(16 * capacity), [0] * capacity
        for number, (key, count) in enumerate(pairs, 1):
            halves = (key >> 32) ^ (key & 0xffffffff)
            bucket = (halves ^ halves >> 8) % capacity
            struct.pack_into(self.order + "QII", nodes, 16 * number, key, count, buckets[bucket])
            buckets[bucket] = number
        return bytes(content + struct.pack(self.order + "II24x", capacity, len(pairs) + 1) + nodes
                     + struct.pack(f"{self.order}{capacity}I", *buckets))


def image_path(image):
    """A path is a file, a text in braces stands as it is, and any other name is the kernel's."""
    image = str(image)
    return {"/": "{root}", "{": ""}.get(image[0], "{kern}/") + image


class Session:
    """`directory` is the session directory, and `path` the session in it."""

    def __init__(self, directory, name="current", machine=Machine()):
        self.machine = machine
        self.path = Path(directory) / "samples" / name
        self.path.mkdir(parents=True, exist_ok=True)
        (Path(directory) / "abi").write_text(machine.abi())
        (self.path.parent / "operf.log").touch()

    def add(self, image, counts, application=None, callee=None, event=EVENT, count=100000,
            unit_mask=0, tgid="all", tid="all", cpu="all", **header):
        """Write a file, and return its path. With a `callee`, keys are (caller, callee)."""
        path = self.path / image_path(application or image) / "{dep}" / image_path(image)
        if callee:
            path = path / "{cg}" / image_path(callee)
            counts = {caller << 32 | called: n for (caller, called), n in counts.items()}
        if str(image).startswith("/") and Path(image).is_file():
            header.setdefault("mtime", int(Path(image).stat().st_mtime))
        path.mkdir(parents=True, exist_ok=True)
        path /= f"{event}.{count}.{unit_mask}.{tgid}.{tid}.{cpu}"
        path.write_bytes(self.machine.sample_file(counts, ctr_count=count, ctr_um=unit_mask,
                                                  **header))
        return path


def addresses(program):
    """The link-time address of each function."""
    lines = subprocess.check_output(["nm", "--defined-only", program], text=True).splitlines()
    return {name: int(address, 16) for address, kind, name in map(str.split, lines)
            if kind in "tTwW"}


def offsets(program):
    """The file offset of each function, which is its key."""
    headers = subprocess.check_output(["readelf", "-lW", program], text=True).splitlines()
    offset, address = next(line.split()[1:3] for line in headers
                           if "LOAD" in line and " E " in line)
    return {name: start - int(address, 16) + int(offset, 16)
            for name, start in addresses(program).items()}
