"""The test module and the checks themselves, with stock perf as the recorder."""

import pytest

import checks
from checks import PT
from perfdata import PerfData


def test_stock_perf_records_every_number_and_a_wrong_byte_is_noticed(guest):
    result = guest("perf record -B -N --no-bpf-event -e $EVENT -m,4 -- speller spell=700 pair=100")
    path = result.folder / "perf.data"
    checks.check_full(PT, result, range(900))

    data = max((chunk.data for chunk in PerfData(path).chunks), key=len)
    middle = data.index(b"\x99\x01\x71", len(data) // 2)
    for damaged in (data[:middle] + data[middle + 1:], data[:middle] + b"\0" + data[middle + 1:]):
        with pytest.raises(AssertionError):
            PT.read(damaged, cut=True)
