"""Reads the numbers out of the test module's trace, and insists that it holds nothing else."""

import re
from collections import defaultdict
from dataclasses import dataclass

BITS = 24
LONGEST_CALL = 80
FRAME_SIZE = 16
BARRIER = b"\xff\xff\xff\x7f" * 4

PT = re.compile(rb"""
      \x00+                                               # PAD
    | (?P<sync>(?:\x02\x82){8} (?:\x19.{7})? \x02\x03\x19\x00 \x02\x23)  # PSB TSC CBR PSBEND
    | (?:\x19(?P<time>.{7}))? \x99\x01 \x71.{6}           # TSC MODE.Exec TIP.PGE
      (?P<branches>[\x80-\xfe]{8}) \x01                   # TNT TIP.PGD
    """, re.VERBOSE | re.DOTALL)

ETM = re.compile(rb"""
      \x70+ | \x00{1,7}\Z                                 # Ignore; the record's padding
    | (?P<sync>\x00{11}\x80 \x01\x00)                     # A-sync, Trace Info
    | \x04 \x85.{8} (?:\x30 | \xb0.{4})                   # Trace On, Address with Context
      (?:\x02(?P<time>[\x80-\xff]{8}.))?                  # Timestamp
      (?P<branches>[\xf8-\xff]{16}) \xf7                  # Atoms
      (?:\x02[\x80-\xff]{8}.)?                            # Timestamp
    """, re.VERBOSE | re.DOTALL)


@dataclass
class Call:
    number: int
    time: int
    # Whether a sync point comes before it in its chunk, so that a decoder can reach it.
    synced: bool


def read_call(grammar, match, synced):
    if grammar is PT:
        assert not any(byte & 1 for byte in match["branches"])
        taken = [byte >> bit & 1 for byte in match["branches"] for bit in range(6, 0, -1)]
        time = int.from_bytes(match["time"] or b"", "little")
    else:
        taken = [byte >> bit & 1 for byte in match["branches"] for bit in range(3)]
        time = sum((byte & 0x7f) << 7 * i for i, byte in enumerate(match["time"] or b""))
    assert taken[1::2] == [1] * (BITS - 1) + [0], "the loop's branches are wrong"
    return Call(sum(1 << bit for bit in range(BITS) if not taken[2 * bit]), time, synced)


def match_all(grammar, data, position):
    """The matches that cover the data from a position to its end, or None."""
    matches = []
    while position < len(data):
        matches.append(grammar.match(data, position))
        if not matches[-1]:
            return None
        position = matches[-1].end()
    return matches


def read_stream(grammar, data, cut):
    """`cut` lets the data begin inside a call, as the oldest part of an overwritten ring does."""
    tries = (match_all(grammar, data, start) for start in range(LONGEST_CALL if cut else 1))
    matches = next((matches for matches in tries if matches is not None), None)
    assert matches is not None, "the trace has bytes that the unit did not write there"
    calls, synced = [], False
    for match in matches:
        synced |= bool(match["sync"])
        if match["branches"]:
            calls.append(read_call(grammar, match, synced))
    assert [call.time for call in calls] == sorted(call.time for call in calls)
    return calls


def split_frames(data):
    """The streams in CoreSight frames: one for each trace id between two barriers."""
    assert len(data) % FRAME_SIZE == 0
    streams, barriers, source = defaultdict(bytearray), 0, None
    for start in range(0, len(data), FRAME_SIZE):
        frame = data[start:start + FRAME_SIZE]
        if frame == BARRIER:
            barriers, source = barriers + 1, None
            continue
        for pair in range(FRAME_SIZE // 2):
            first, second = frame[2 * pair], frame[2 * pair + 1:FRAME_SIZE - 1][:1]
            flag = frame[-1] >> pair & 1
            if first & 1:
                streams[barriers, source if flag else first >> 1] += second
                source = first >> 1
            else:
                streams[barriers, source] += bytes([first | flag]) + second
    assert not any(any(stream) for (_, source), stream in streams.items() if source == 0)
    return [bytes(stream) for (_, source), stream in streams.items() if source]


def read_pt(data, cut):
    return read_stream(PT, data, cut)


def read_raw_etm(data, cut):
    return read_stream(ETM, data, cut)


def read_formatted_etm(data, cut):
    """A call begins a frame and names its id, so what is left of one that was cut has none."""
    return [call for stream in split_frames(data) for call in read_stream(ETM, stream, False)]
