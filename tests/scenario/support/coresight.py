"""CoreSight trace as hardware writes it, built without itrace: packets, frames and snapshots."""

import random
import struct
from pathlib import Path

ASYNC = bytes(11) + b"\x80"
TRACE_ON, OVERFLOW, RESERVED = b"\x04", b"\x00\x05", b"\x84"
BARRIER = b"\xff\xff\xff\x7f" * 4
CALL, IRQ = 0x2, 0xE

# TRCCONFIGR
BROADCAST, CYCLES, CONTEXT_ID, TIMESTAMPS, RETURN_STACK = 1 << 3, 1 << 4, 1 << 6, 1 << 11, 1 << 12
Q_ELEMENTS, VMID_IS_THREAD = 1 << 13, 1 << 7 | 1 << 15

ETMV4 = {"TRCIDR0": 0x28000EA1, "TRCIDR1": 0x4100F433, "TRCIDR2": 0x20001088, "TRCIDR8": 0}
ETE = {"TRCIDR0": 0x2801CEA1, "TRCIDR1": 0x4100FFF0, "TRCIDR2": 0xD0001088, "TRCIDR8": 0,
       "TRCDEVARCH": 0x47715A13}


def atom_headers():
    """{atoms, oldest first: header}"""
    headers = {"NEEE": 0xDC, "NNNN": 0xDD, "NENE": 0xDE, "ENEN": 0xDF,
               "NNNNN": 0xD5, "NENEN": 0xD6, "ENENE": 0xD7, "NEEEE": 0xF5}
    for count, first in (1, 0xF6), (2, 0xD8), (3, 0xF8):
        for bits in range(1 << count):
            headers["".join("NE"[bits >> i & 1] for i in range(count))] = first | bits
    for extra in range(21):
        headers["E" * (extra + 4)] = 0xC0 | extra
        headers["E" * (extra + 3) + "N"] = 0xE0 | extra
    return headers


ATOM_HEADERS = atom_headers()


def continued(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + continued(value >> 7)


def long_address(address, size):
    low = bytes([address >> 2 & 0x7F, address >> 9 & 0x7F])
    return low + address.to_bytes(8, "little")[2:size]


class Packets:
    """Writes one unit's packets. Where there are several ways to say a thing, it picks any."""

    def __init__(self, seed=0):
        self.random = random.Random(seed)
        self.written = bytearray()
        self.waiting_atoms = ""
        self.history = [None] * 3

    def __bytes__(self):
        return bytes(self.raw(b"").written)

    def raw(self, data):
        while atoms := self.waiting_atoms:
            fits = [n for n in range(1, min(len(atoms), 24) + 1) if atoms[:n] in ATOM_HEADERS]
            count = self.random.choice(fits + fits[-1:] * 2)
            self.written.append(ATOM_HEADERS[atoms[:count]])
            self.waiting_atoms = atoms[count:]
        self.written += data
        return self

    def atoms(self, atoms):
        self.waiting_atoms += atoms
        return self

    def sync(self):
        self.history = [None] * 3
        return self.raw(ASYNC + b"\x01\x01\x00")

    def start(self, address, **context):
        return self.sync().raw(TRACE_ON).place(address, **context)

    def address_forms(self, address):
        """The packets that give an address, with their headers counted from that of a match."""
        forms = [bytes([i]) for i in range(3) if self.history[i] == address]
        differing = 64 if self.history[0] is None else (self.history[0] ^ address).bit_length()
        if differing <= 9:
            forms.append(bytes([5, address >> 2 & 0x7F]))
        if differing <= 17:
            forms.append(bytes([5, address >> 2 & 0x7F | 0x80, address >> 9 & 0xFF]))
        if differing <= 32:
            forms.append(b"\x0a" + long_address(address, 4))
        return forms + [b"\x0d" + long_address(address, 8)]

    def address(self, address, source=False):
        forms = self.address_forms(address)
        form = self.random.choice(forms + forms[:1] * 4)
        header = 0xB0 + {5: 4, 10: 6, 13: 8}.get(form[0], form[0]) if source else 0x90 + form[0]
        self.history = [address] + self.history[:2]
        return self.raw(bytes([header]) + form[1:])

    @staticmethod
    def context_payload(aarch64=True, context_id=None, vmid=None):
        flags = 0x20 | 0x10 * aarch64 | 0x40 * (vmid is not None) | 0x80 * (context_id is not None)
        return bytes([flags]) + b"".join(struct.pack("<I", value) for value in (vmid, context_id)
                                         if value is not None)

    def context(self, **context):
        return self.raw(b"\x81" + self.context_payload(**context))

    def place(self, address, **context):
        """An address and its context, in one packet or in two."""
        if self.random.random() < 0.3 and context.get("aarch64", True):
            return self.context(**context).address(address)
        self.history = [address] + self.history[:2]
        return self.raw(b"\x85" + long_address(address, 8) + self.context_payload(**context))

    def exception(self, number, address, is_target=False):
        return self.raw(bytes([0x06, number << 1 | (0x40 if is_target else 1)])).address(address)

    def timestamp(self, ticks):
        groups = bytes(ticks >> shift & 0x7F | 0x80 for shift in range(0, 56, 7))
        return self.raw(b"\x02" + groups + bytes([ticks >> 56]))


def frames(*parts):
    """Formats (trace id, bytes) pairs, in their order, and pads the last frame."""
    waiting = [(trace_id, byte) for trace_id, data in parts for byte in bytes(data)]
    waiting += [(0, 0)] * 16
    output, at, current = bytearray(), 0, None
    while waiting[at][0]:
        frame, flags = [], 0
        for pair in range(8):
            (first_id, first), (second_id, second) = waiting[at:at + 2]
            has_odd_byte = pair < 7
            if first_id != current:
                frame += [first_id << 1 | 1, first]
                current, at = first_id, at + has_odd_byte
            elif second_id != current and has_odd_byte:
                frame += [second_id << 1 | 1, first]
                current, at, flags = second_id, at + 1, flags | 1 << pair
            else:
                frame += [first & 0xFE, second]
                at, flags = at + 1 + has_odd_byte, flags | (first & 1) << pair
        output += bytes(frame[:15] + [flags])
    return bytes(output)


def interleaved(streams, seed=0):
    """Cuts {trace id: bytes} into parts for frames(), as a funnel would."""
    choose, parts = random.Random(seed), []
    rest = {trace_id: memoryview(bytes(data)) for trace_id, data in streams.items()}
    while rest:
        trace_id, size = choose.choice(list(rest)), choose.choice((1, 2, 7, 40, 300))
        parts.append((trace_id, rest[trace_id][:size]))
        rest[trace_id] = rest[trace_id][size:]
        if not rest[trace_id]:
            del rest[trace_id]
    return parts


def write_ini(path, sections):
    with open(path, "w") as file:
        for name, keys in sections.items():
            print(f"[{name}]", *(f"{key}={value}" for key, value in keys.items()), sep="\n",
                  file=file)


def write_snapshot(trace, code, trace_ids=(0x10,), form="source_data", registers=ETMV4, config=0,
                   kind=None, path="snapshot"):
    """An Arm snapshot directory with one buffer. code is {address: bytes}."""
    path = Path(path).absolute()
    path.mkdir()
    (path / "trace.bin").write_bytes(bytes(trace))
    dumps = {}
    for address, data in code.items():
        (path / f"{address:x}.bin").write_bytes(data)
        dumps[f"dump{len(dumps)}"] = {"file": f"{address:x}.bin", "address": hex(address)}
    for n in trace_ids:
        core = {"name": f"cpu_{n}", "class": "core", "type": "Cortex-A53"}
        source = {"name": f"etm_{n}", "class": "trace_source",
                  "type": kind or ("ETE" if "TRCDEVARCH" in registers else "ETM4")}
        values = {"TRCCONFIGR": config, "TRCTRACEIDR": n, **registers}
        write_ini(path / f"cpu_{n}.ini", {"device": core, **dumps})
        write_ini(path / f"etm_{n}.ini", {
            "device": source, "regs": {f"{name}(size:32)": hex(v) for name, v in values.items()}})
    devices = [f"{kind}_{n}.ini" for kind in ("cpu", "etm") for n in trace_ids]
    write_ini(path / "snapshot.ini", {
        "snapshot": {"version": "1.0"},
        "device_list": {f"device{i}": name for i, name in enumerate(devices)},
        "trace": {"metadata": "trace.ini"}})
    write_ini(path / "trace.ini", {
        "trace_buffers": {"buffers": "buffer0"},
        "buffer0": {"name": "sink", "file": "trace.bin", "format": form},
        "source_buffers": {f"etm_{n}": "sink" for n in trace_ids},
        "core_trace_sources": {f"cpu_{n}": f"etm_{n}" for n in trace_ids}})
    return path
