"""Public CoreSight captures give what OpenCSD finds in them."""

import csv
import re

import pytest

from harness import corpus, itrace, report
from opencsd import (assert_same_elements, opencsd_elements, opencsd_totals, opencsd_version,
                     own_elements, require_opencsd)

OWN = ["001-ack_test", "a57_single_step", "bugfix-exact-match", "ete-bc-instr", "ete-wfet",
       "juno_r1_1", "src_addr", "tme_simple", "trace_file_cid_vmid", "ts_marker"]
WITH_OPENCSD = ["Snowball", "ete_ip", "ete_spec_1", "tc2-ptm-rstk-t32"]
ONLY_OURS = ("gap bad_packet", "gap lost")
END_OF_Q_ELEM_CODE = 0x301C0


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


def with_one_hole_before_exceptions(elements):
    hole = "gap no_code"
    kept = []
    for element in elements:
        while element == "exception" and kept[-2:] == [hole, hole]:
            kept.pop()
        kept.append(element)
    return kept


@pytest.mark.parametrize("name", OWN + WITH_OPENCSD)
def test_ranges_exceptions_and_holes_equal_those_of_opencsd(name):
    path = corpus("coresight") / name
    theirs, ours, expected = opencsd_elements(path), own_elements(path), manifest_values(name)
    # Before three exceptions, OpenCSD 1.5 tells of one hole fewer than 1.3 and the manifest do.
    has_fewer_holes = name == "juno_r1_1" and opencsd_version() >= (1, 5)
    expected["unreadable_addresses"] -= 3 * has_fewer_holes
    assert opencsd_totals(path) == " ".join(f"{key}={value}" for key, value in expected.items())
    assert sum(elements.count("exception") for elements in ours.values()) == expected["exceptions"]
    assert ours.keys() == theirs.keys()
    for trace_id, elements in ours.items():
        elements = [element for element in elements if element not in ONLY_OURS]
        normal = with_one_hole_before_exceptions if has_fewer_holes else list
        assert_same_elements(normal(elements), normal(theirs[trace_id]))


def test_q_elements_count_only_what_ran():
    """OpenCSD 1.3 twice runs on to the end of the code, and the manifest has that mistake."""
    path = corpus("coresight/q_elem")
    theirs, = opencsd_elements(path).values()
    runaways = [at for at, element in enumerate(theirs) if element[1] == END_OF_Q_ELEM_CODE]
    for at in reversed(runaways):
        assert theirs[at + 1] == "gap no_code"
        del theirs[at:at + 2]
    ours, = own_elements(path).values()
    assert_same_elements([element for element in ours if element not in ONLY_OURS], theirs)
    assert ours.count("exception") == manifest_values("q_elem")["exceptions"]

    result = report("-i", path, "-n", 1)
    assert (result["summary"]["instructions"], result["exact"]) == (2277, False)
    gaps = result["summary"]["gaps"]
    assert (gaps["lost"], gaps["no_code"], gaps["bad_packet"]) == (9, 0, len(runaways))


@pytest.mark.parametrize("name", ["neoverse-n1-sort.data", "simpleperf-trbe-raw.data"])
def test_recordings_without_their_code_have_only_such_gaps(name):
    gaps = report("-i", corpus("coresight") / name)["summary"]["gaps"]
    assert gaps.pop("no_code") > 0
    assert not any(gaps.values())


def test_aux_records_without_trace_are_lost():
    path = corpus("coresight/simpleperf-missing-aux.data")
    assert report("-i", path)["summary"]["gaps"]["lost"] == 6
    itrace("report", "-i", path, "--strict", status=3)
