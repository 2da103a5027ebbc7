"""Takes a perf.data file apart, without any of itrace's code."""

import struct
from dataclasses import dataclass

SAMPLE, AUX, HW_ID, ATTR, TRACING_DATA, AUXTRACE_INFO, AUXTRACE = 9, 11, 21, 64, 66, 70, 71
AUX_TRUNCATED, AUX_OVERWRITE, AUX_COLLISION, AUX_RAW = 0x1, 0x2, 0x8, 0x100
SAMPLE_AUX = 1 << 20
# IP, TID, TIME, ADDR, ID, CPU, PERIOD, STREAM_ID and IDENTIFIER take one word each.
ONE_WORD_FIELDS = 0x103cf
PIPE_HEADER_SIZE = 16


@dataclass
class Chunk:
    """The trace of one AUXTRACE record or one sample."""
    data: bytes
    ring: int = None
    offset: int = None


class PerfData:
    def __init__(self, path):
        data = (path / "data" if path.is_dir() else path).read_bytes()
        self.records, self.chunks, self.attrs, self.sample_types = [], [], [], {}
        header_size, = struct.unpack_from("<Q", data, 8)
        self.piped = header_size == PIPE_HEADER_SIZE
        if self.piped:
            self.read_records(data[header_size:])
            return
        entry_size, attrs, attrs_size, start, size = struct.unpack_from("<5Q", data, 16)
        for entry in range(attrs, attrs + attrs_size, entry_size):
            ids, ids_size = struct.unpack_from("<2Q", data, entry + entry_size - 16)
            self.add_attr(data[entry:entry + entry_size - 16], data[ids:ids + ids_size])
        self.read_records(data[start:start + size])

    def add_attr(self, attr, ids):
        self.attrs.append(attr)
        for event_id, in struct.iter_unpack("<Q", ids):
            self.sample_types[event_id], = struct.unpack_from("<Q", attr, 24)

    def read_records(self, data):
        position = 0
        while position < len(data):
            kind, _, size = struct.unpack_from("<IHH", data, position)
            assert 8 <= size <= len(data) - position
            body = data[position + 8:position + size]
            position += size
            self.records.append((kind, body))
            if kind == AUXTRACE:
                size, offset, _, ring = struct.unpack_from("<3QI", body)
                self.chunks.append(Chunk(data[position:position + size], ring, offset))
                position += size
            elif kind == TRACING_DATA:
                position += struct.unpack_from("<I", body)[0]
            elif kind == ATTR:
                size, = struct.unpack_from("<I", body, 4)
                self.add_attr(body[:size], body[size:])
            elif kind == SAMPLE:
                self.read_sample(body)

    def read_sample(self, body):
        sample_type = self.sample_types.get(struct.unpack_from("<Q", body)[0], 0)
        if sample_type & SAMPLE_AUX:
            start = 8 * (sample_type & ONE_WORD_FIELDS).bit_count()
            size, = struct.unpack_from("<Q", body, start)
            assert start + 8 + size == len(body)
            self.chunks.append(Chunk(body[start + 8:]))

    def bodies(self, kind):
        return [body for record_kind, body in self.records if record_kind == kind]

    @property
    def aux_flags(self):
        return [struct.unpack_from("<3Q", body)[2] for body in self.bodies(AUX)]

    @property
    def info(self):
        """The trace format's number, then its words."""
        body, = self.bodies(AUXTRACE_INFO)
        return [word for word, in struct.iter_unpack("<Q", body)]
