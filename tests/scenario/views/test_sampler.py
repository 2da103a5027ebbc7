"""report on samples: made-up ones with known answers, real ones, and public captures."""

import gzip
import json
import os
import re
from collections import Counter

import pytest

from harness import corpus, itrace, report, require, run
from perfdata import KERNEL, PER_CPU, Record, Recording, Sample
from recording import Recorder, require_perf_events
from timeline import BASE, PID, SIZE, Elf, Timeline

CONTEXT_KERNEL, CONTEXT_USER = -128, -512
KERNEL_ADDRESS = 0xFFFFFFFF81000010
FORMAT_TIME_ENABLED, FORMAT_ID, FORMAT_GROUP = 1, 4, 8
SECOND = 10**9
LENGTH = 4  # of each function, in bytes


class Sampled(Recording):
    def __init__(self, chains=True, clock="cpu-clock:u"):
        super().__init__()
        self.event("dummy:u")
        self.clock = self.event(
            clock, sample_type=PER_CPU | Sample.PERIOD | Sample.CALLCHAIN * chains)
        self.faults = self.event("page-faults")
        self.library = Elf("library.so", top=LENGTH - 1, middle=LENGTH - 1, bottom=LENGTH - 1)
        self.comm(PID, "test")
        self.mmap2(PID, BASE, SIZE, self.library.path)
        self.time = SECOND

    def at(self, name):
        return BASE + self.library.addresses[name]

    def hit(self, count, name, *callers, event=None, **fields):
        """Each caller's call is its last instruction, so it returns to just past its end."""
        chain = [CONTEXT_USER, self.at(name), *(self.at(caller) + LENGTH for caller in callers)]
        for _ in range(count):
            self.time += SECOND
            self.sample(event or self.clock, **dict(pid=PID, ip=self.at(name), time=self.time,
                                                    callchain=chain) | fields)
        return self


def column(result, value, *keys):
    return {tuple(row[key] for key in keys) if keys[1:] else row[keys[0]]: row[value]
            for row in result["rows"]}


@pytest.fixture
def sampled():
    recording = Sampled()
    recording.hit(2, "top", event=recording.faults)
    recording.hit(5, "bottom", "middle", "middle", "top").hit(3, "bottom", "top", tid=PID + 1)
    recording.hit(1, "middle", "top").hit(4, "top", pid=0)
    recording.hit(2, "top", ip=KERNEL_ADDRESS, mode=KERNEL,
                  callchain=[CONTEXT_KERNEL, KERNEL_ADDRESS, CONTEXT_USER, recording.at("top")])
    recording.write()
    return recording


@pytest.mark.parametrize("pipe", [False, True])
def test_functions_are_ranked_without_the_idle_task(sampled, pipe):
    result = report("-i", "-", input=sampled.pipe_form(), text=False) if pipe else report()
    assert [result[key] for key in ("source", "mode", "exact", "by")] == [
        "cpu-clock:u", "sample", False, "function"]
    assert (result["summary"]["samples"], result["summary"]["asleep"]) == (15, 4)
    assert result["summary"]["off_cpu_ns"] is None
    assert list(column(result, "samples", "symbol").items()) == [
        ("bottom", 8), (None, 2), ("middle", 1)]


def test_it_is_always_called_an_estimate(sampled):
    assert "15 samples, 4 asleep; an estimate" in itrace("report").stdout
    assert "estimates" in itrace("report", "--format", "csv").stderr


def test_call_chains(sampled):
    assert column(report("--by", "caller"), "samples", "caller", "symbol") == {
        ("middle", "bottom"): 5, ("top", "bottom"): 3, ("top", None): 2, ("top", "middle"): 1}
    assert column(report("--children"), "inclusive", "symbol") == {
        "top": 11, "bottom": 8, "middle": 6, None: 2}


@pytest.mark.parametrize("view", "block function caller dso thread line".split())
def test_totals_add_up(sampled, view):
    assert sum(row["samples"] for row in report("--by", view)["rows"]) == 11


@pytest.fixture
def uneven():
    recording = Sampled().hit(6, "bottom", "middle", "top", period=10).hit(9, "top", pid=0)
    recording.hit(1, "bottom", "top", period=40, tid=PID + 1).hit(3, "middle", "top", period=100)
    recording.write()


@pytest.mark.parametrize("view", "block function caller dso thread line".split())
def test_periods_add_up(uneven, view):
    result = report("--by", view)
    assert sum(row["period"] for row in result["rows"]) == result["summary"]["period"] == 400
    assert all(row["period_share"] == row["period"] / 4 for row in result["rows"])


def test_periods_stand_beside_the_samples(uneven):
    assert list(column(report(), "share", "symbol").items()) == [("bottom", 70), ("middle", 30)]
    assert list(column(report("--sort", "period"), "period", "symbol").items()) == [
        ("middle", 300), ("bottom", 100)]
    assert column(report("--by", "thread"), "period", "tid") == {PID: 360, PID + 1: 40}
    assert column(report("--children"), "inclusive_period_share", "symbol") == dict(
        top=100, middle=90, bottom=25)
    callers = report("--by", "caller", "--children")
    assert column(callers, "inclusive_period", "caller", "symbol") == {
        (None, "top"): 400, ("top", "middle"): 360, ("middle", "bottom"): 60, ("top", "bottom"): 40}
    assert re.search(r"Events +400;.* By period .* 7 +25.00% +bottom",
                     itrace("report").stdout, re.S)


@pytest.mark.parametrize("view", "block function caller dso thread line".split())
def test_every_view_can_weigh_by_period(uneven, view):
    result = report("--by", view, "--weight", "period")
    periods = [row["period"] for row in result["rows"]]
    assert result["weight"] == "period" and periods == sorted(periods, reverse=True)
    assert [row["share"] for row in result["rows"]] == [period / 4 for period in periods]
    assert sum(row["samples"] for row in result["rows"]) == 10


def test_every_other_command_can_weigh_by_period(uneven):
    def weighed(*arguments):
        return itrace(*arguments, "--weight", "period", text=False).stdout
    assert column(report("--children", "--weight", "period"), "inclusive", "symbol") == dict(
        top=400, middle=360, bottom=100)
    assert sorted(weighed("export", "--to", "folded").splitlines()) == [
        b"top;bottom 40", b"top;middle 300", b"top;middle;bottom 60"]
    assert b"period" in gzip.decompress(weighed("export", "--to", "pprof"))
    hottest, = json.loads(weighed("annotate", "--format", "json"))["functions"]
    assert (hottest["symbol"], hottest["period"]) == ("middle", 300)
    assert b"before  400 events" in weighed("diff", "perf.data")
    page = weighed("report", "--format", "html").split(b'id="data">')[1].split(b"</script>")[0]
    assert json.loads(page)["variants"][0]["flame"]["nodes"][0][2] == 400
    assert "needs an instruction trace" in itrace("report", "--weight", "instructions",
                                                  status=1).stderr


def store(recording, *flags):
    itrace("export", "--to", "profile", "-i", recording, "-o", f"{recording}.profile", *flags)
    return f"{recording}.profile"


@pytest.mark.parametrize("command", [
    *(f"report --format json --by {view}" for view in "block function dso thread line".split()),
    "report --format json --by caller --children", "report --format html", "report",
    "annotate --format json", "export --to folded", "export --to folded --weight period"])
def test_stored_samples_give_what_the_recording_gives(sampled, command):
    sampled.hit(2, "middle", period=70)
    sampled.switch(PID, PID, out=True, time=40 * SECOND).switch(PID, PID, time=42 * SECOND).write()
    assert itrace(*command.split(), "-i", store("perf.data")).stdout == \
        itrace(*command.split()).stdout


def test_stored_samples_add_up_without_their_files():
    Sampled().hit(2, "bottom", "top", period=10).hit(1, "top", pid=0).write("one")
    Sampled().hit(3, "bottom", "top", period=20).hit(1, "middle", "top", period=20).write("two")
    said = itrace("merge", "-o", "sum", store("one"), store("two")).stderr
    assert "6 samples of 2 recordings" in said
    os.remove("library.so")
    result = report("-i", "sum", "--by", "caller")
    assert [result["summary"][key] for key in ("samples", "asleep", "period")] == [7, 1, 100]
    assert column(result, "period", "caller", "symbol") == {
        ("top", "bottom"): 80, ("top", "middle"): 20}
    assert "samples differ in period" in itrace("report", "-i", "sum").stdout
    assert "counted twice" in itrace("merge", "-o", "x", "sum", "one.profile", status=1).stderr


def test_stored_samples_add_up_only_with_their_event(sampled):
    os.rename(store("perf.data", "-e", "page-faults"), "faults")
    assert column(report("-i", "faults"), "samples", "symbol") == dict(top=2)
    Timeline().load(sampled.library).visit(sampled.at("top"), 10).finish().write("trace")
    for other, words in ("faults", "samples of page-faults"), (store("trace"), "instructions of"):
        said = itrace("merge", "-o", "sum", store("perf.data"), other, status=1).stderr
        assert words in said and "do not add up with samples of cpu-clock:u" in said
    assert "needs samples" in itrace("report", "-i", "trace", "--weight", "period", status=1).stderr


def test_a_leaders_sample_is_one_of_each_member_that_counted_on():
    recording = Sampled()
    leader = recording.event("cycles", sample_type=PER_CPU | Sample.READ,
                             read_format=FORMAT_TIME_ENABLED | FORMAT_ID | FORMAT_GROUP)
    for name, faults in ("top", 5), ("middle", 5), ("bottom", 12), ("top", 13):
        recording.hit(1, name, event=leader, read=[2, 0, 0, leader.id, faults, recording.faults.id])
    recording.write()
    result = report("--event", "page-faults")
    assert column(result, "period", "symbol", "samples") == {("top", 2): 6, ("bottom", 1): 7}
    assert report("--event", "cycles")["summary"]["samples"] == 4


def test_chains_that_were_left_to_unwinding_are_told(sampled):
    assert not itrace("report", "--by", "caller").stderr
    sampled.clock.flags += ("exclude_callchain_user",)
    sampled.write()
    assert "no callers in user space" in itrace("report", "--by", "caller").stderr


def test_equal_periods_get_no_column(sampled):
    assert "period" not in itrace("report").stdout


def test_diff_takes_perfs_name_of_an_event_and_minds_the_period():
    Sampled().hit(4, "top", period=10).write("ours")
    Sampled(clock="cpu-clock:upppH").hit(2, "top", period=20).write("perfs")
    Sampled(clock="cpu-clock:k").hit(2, "top", period=10).write("kernel")
    assert "for 10 events in ours and for 20 in perfs" in itrace("diff", "ours", "perfs").stderr
    assert "stands for" not in itrace("diff", "ours", "ours").stderr
    assert "cannot compare" in itrace("diff", "ours", "kernel", status=1).stderr


def test_diff_of_another_event(sampled):
    assert "before  2 samples" in itrace("diff", "-e", "page-faults", "perf.data").stdout


def test_the_header_says_what_was_left_out(sampled):
    part = f"--tid 3-5,{PID} --time 2.5,12.000000001 --time 20,"
    rows = "--dsos lib* --symbols top,bottom --percent-limit 0.5"
    flags = f"{rows} {part}".split()
    assert [report(*flags)[key] for key in ("selection", "filter")] == [part, rows]
    assert re.search(f"^Selected  {part}; .*\nRows      {re.escape(rows)}; ",
                     itrace("report", *flags).stdout, re.M)
    assert report("--time", "12.5%/2")["selection"] == "--time 12.5%-25%"
    assert [report()[key] for key in ("selection", "filter")] == [None, None]
    assert f"Selected  --pid {PID};" in itrace("annotate", "--pid", PID).stdout
    assert f"only    --pid {PID} --symbols bottom\n" in \
        itrace("diff", "--pid", PID, "-S", "bottom", "perf.data").stdout


def test_selections(sampled):
    assert column(report("--tid", PID + 1), "samples", "symbol") == dict(bottom=3)
    assert column(report("--time", "10,12"), "samples", "symbol") == dict(bottom=2, middle=1)
    assert column(report("--time", "90%-100%"), "samples", "symbol") == {None: 2}
    assert column(report("--event", "page-faults"), "samples", "symbol") == dict(top=2)
    assert report("--event", "cpu-clock") == report()


def test_time_off_the_cpu():
    recording = Sampled().hit(1, "top")
    for tid, left, back in (PID, 3, 5), (PID + 1, 6, 13), (PID, 14, 15), (0, 16, 19):
        recording.switch(tid and PID, tid, out=True, time=left * SECOND)
        recording.switch(tid and PID, tid, time=back * SECOND)
    recording.write()
    result = report("--by", "thread")
    assert result["summary"]["off_cpu_ns"] == 10 * SECOND
    assert column(result, "off_cpu_ns", "tid") == {PID: 3 * SECOND, PID + 1: 7 * SECOND}
    assert report("--time", "0,4")["summary"]["off_cpu_ns"] == pytest.approx(SECOND, abs=1)
    assert re.search(r"Off CPU +10.0 s", itrace("report").stdout)


def test_lost_samples_are_told():
    recording = Sampled().hit(1, "top")
    recording.add_kernel(Record.LOST_SAMPLES, recording.words([9])).write()
    assert "9 samples lost" in itrace("report", "--strict", status=3).stdout


def test_the_trace_comes_before_samples():
    library = Elf("library.so", traced=3, sampled=3)
    timeline = Timeline()
    timeline.load(library)
    timeline.sample(timeline.event("cycles"), PID, ip=BASE + library.addresses["sampled"], time=5)
    timeline.visit(BASE + library.addresses["traced"], 10).finish().write()
    assert column(report(), "instructions", "symbol") == dict(traced=3)
    assert report("--event", "intel_pt") == report()
    assert column(report("--event", "cycles"), "samples", "symbol") == dict(sampled=1)


@pytest.mark.parametrize("flags, message", [
    (["--event", "cycles"], "no event cycles\n  it has dummy:u, cpu-clock:u, page-faults"),
    (["--by", "loop"], "needs an instruction trace"),
    (["--by", "edge"], "needs an instruction trace"),
    (["--by", "caller"], "no call chains\n  record with -g"),
])
def test_what_samples_cannot_tell(flags, message):
    Sampled(chains=False).hit(1, "top").write()
    assert message in itrace("report", *flags, status=1).stderr


def test_nothing_to_report():
    Sampled().write()
    assert "neither an instruction trace nor samples" in itrace("report", status=1).stderr


def perf_samples(data, event):
    """(by image, of the idle task), as stock perf reads them."""
    lines = run(require("perf"), "script", "-f", "-G", "-i", data, "-F", "tid,event,ip,dso").stdout
    found = re.findall(rf"^ *(-?\d+) +{re.escape(event)}: +\w+ \((.*)\)$", lines, re.M)
    return Counter(dso for tid, dso in found if tid != "0"), sum(tid == "0" for tid, _ in found)


@pytest.mark.parametrize("recorder", ["itrace", "perf"])
def test_real_samples_match_perf(workload, recorder):
    require_perf_events()
    program = workload("obedient.c")
    arguments = "record", "-o", "perf.data", "-e", "page-faults:u", "-c", 1, "-g", "--", program
    if recorder == "perf":
        run(require("perf"), *arguments, status=None)
    else:
        itrace(*arguments, status=None)
    result = report("--by", "dso")
    assert column(result, "samples", "dso") == perf_samples("perf.data", result["source"])[0] != {}


def test_periods_match_perf():
    data = corpus("perfdata/quipper-callgraph-3.8.data")
    lines = run(require("perf"), "script", "-f", "-G", "-i", data, "-F", "tid,period").stdout
    periods = Counter()
    for tid, period in re.findall(r"^ *([1-9]\d*) +(\d+)", lines, re.M):
        periods[int(tid)] += int(period)
    assert column(report("-i", data, "--by", "thread"), "period", "tid") == periods != {}


def test_control_masks_the_samples(workload):
    require_perf_events()
    for name in "control", "ack":
        os.mkfifo(name)
    with (open("control", "r+b", 0) as control, open("ack", "r+b", 0) as ack,
          Recorder("-e", "cpu-clock:u", "-c", 20000, "--control", "fifo:control,ack", "-D", -1,
                   "--", workload("obedient.c")) as recorder):
        recorder.order("r")
        for command, letters in (b"disable\n", "a"), (b"enable\n", "b"), (b"disable\n", "a"):
            control.write(command)
            assert ack.read(5) == b"ack\n\0"
            recorder.order(letters * 500)
        recorder.finish()
    symbols = column(report(), "samples", "symbol")
    assert "banana" in symbols and "apple" not in symbols


def test_every_public_capture():
    for data in sorted(corpus("perfdata").iterdir()):
        result = report("-i", data, "--by", "thread")
        summary = result["summary"]
        assert summary["samples"] and not result["exact"], data
        for rows in result["rows"], report("-i", data)["rows"]:
            assert sum(row["samples"] for row in rows) == summary["samples"] - summary["asleep"]


@pytest.mark.parametrize("name", ["callgraph-3.8", "systemwide.0-3.8", "armv7-3.4", "i686-3.4"])
def test_public_captures_match_perf(name):
    data = corpus(f"perfdata/quipper-{name}.data")
    result = report("-i", data)
    images, asleep = perf_samples(data, result["source"])
    assert (result["summary"]["samples"], result["summary"]["asleep"]) == (
        images.total() + asleep, asleep)
