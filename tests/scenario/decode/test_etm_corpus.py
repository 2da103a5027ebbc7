"""Public CoreSight captures give what OpenCSD finds in them."""

import csv
import re

import pytest

from harness import corpus, itrace, report
from opencsd import (assert_same_elements, opencsd_elements, opencsd_totals, own_elements,
                     require_opencsd)

OWN = ["001-ack_test", "a57_single_step", "bugfix-exact-match", "ete-bc-instr", "ete-wfet",
       "juno_r1_1", "src_addr", "tme_simple", "trace_file_cid_vmid", "ts_marker"]
WITH_OPENCSD = ["Snowball", "ete_ip", "ete_spec_1", "q_elem", "tc2-ptm-rstk-t32"]
ONLY_OURS = ("gap bad_packet", "gap lost")


def manifest_values(name):
    with open(corpus("MANIFEST.tsv")) as manifest:
        row, = (row for row in csv.DictReader(manifest, delimiter="\t")
                if row["file"] == f"coresight/{name}")
    return {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", row["expected"])}


@pytest.mark.parametrize("name", OWN + WITH_OPENCSD)
def test_report_has_the_values_of_the_manifest(name):
    if name in WITH_OPENCSD:
        require_opencsd()
    expected = manifest_values(name)
    result = report("-i", corpus("coresight") / name, "-n", 1)
    assert result["source"] == "cs_etm"
    assert result["summary"]["instructions"] == expected["instructions"]
    assert result["summary"]["gaps"]["no_code"] == expected["unreadable_addresses"]
    # The kernel that ran on the Juno is not quite the one in its dump.
    assert bool(result["summary"]["gaps"]["bad_packet"]) == (name == "juno_r1_1")
    assert result["exact"] == (not expected["unreadable_addresses"])


@pytest.mark.parametrize("name", OWN + WITH_OPENCSD)
def test_ranges_exceptions_and_holes_equal_those_of_opencsd(name):
    path = corpus("coresight") / name
    theirs, ours, expected = opencsd_elements(path), own_elements(path), manifest_values(name)
    assert opencsd_totals(path) == " ".join(f"{key}={value}" for key, value in expected.items())
    assert sum(elements.count("exception") for elements in ours.values()) == expected["exceptions"]
    assert ours.keys() == theirs.keys()
    for trace_id, elements in ours.items():
        elements = [element for element in elements if element not in ONLY_OURS]
        assert_same_elements(elements, theirs[trace_id])


@pytest.mark.parametrize("name", ["neoverse-n1-sort.data", "simpleperf-trbe-raw.data"])
def test_recordings_without_their_code_have_only_such_gaps(name):
    gaps = report("-i", corpus("coresight") / name)["summary"]["gaps"]
    assert gaps.pop("no_code") > 0
    assert not any(gaps.values())


def test_aux_records_without_trace_are_lost():
    path = corpus("coresight/simpleperf-missing-aux.data")
    assert report("-i", path)["summary"]["gaps"]["lost"] == 6
    itrace("report", "-i", path, "--strict", status=3)
