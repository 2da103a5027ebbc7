"""Random programs and executions, encoded as hardware would, decode to what really ran.

ITRACE_SEEDS=N tries N seeds for each property, where a few are enough for every change.
"""

import os
import random
import re
from collections import defaultdict
from pathlib import Path

import pytest

import oracles
from hardware import PID, Execution, addresses, assert_same_flow, libipt_flow, perf_time, script
from harness import itrace, report
from perfdata import PER_THREAD, Sample

ENCODINGS = ["compress_returns", "deferred_tips", "long_tnt", "loose_addresses", "padding",
             "aligned"]
# What a user process can meet, and every decoder can follow.
COMMON = ENCODINGS + ["far", "interrupts", "transactions", "ptwrite", "power"]
WHOLE_SYSTEM = ["kernel", "modes", "filter", "virtualized"]
BEYOND_LIBIPT = ["pebs", "event_trace", "stale_returns", "damage"]
TIMED = [["tsc"], ["tsc", "mtc"], ["tsc", "cyc"], ["tsc", "mtc", "cyc"]]
PSB_PLUS_SIZE = 128  # at most, with padding
LONG_TRACE_SIZE = 1 << 20


def seeds(count):
    return pytest.mark.parametrize("seed", range(int(os.environ.get("ITRACE_SEEDS", count))))


def choose(dice, features, clocks=TIMED + [[]]):
    return [feature for feature in features if dice.random() < 0.6] + dice.choice(clocks)


def check(truth, *arguments):
    """The counting path, on one thread and split finely over several, and the ordered path."""
    alone = report(*arguments, "-j", "1")
    truth.check_report(alone)
    assert report(*arguments, "-j", "3", "--unit-size", "200") == alone
    truth.check_script(script(*arguments))
    return alone


def raw_input(execution, trace="cpu0.pt"):
    return ["--raw-pt", trace, *(f"--image={name}.elf" for name in execution.segments)]


def check_raw(execution, truth, trace="cpu0.pt"):
    if set(BEYOND_LIBIPT).isdisjoint(execution.features):
        assert_same_flow(libipt_flow(trace, *execution.raw_images()), truth.flow)
    check(truth, *raw_input(execution, trace))


@pytest.mark.parametrize("feature", COMMON + WHOLE_SYSTEM + BEYOND_LIBIPT + ["overflows"])
def test_each_feature_alone(feature):
    needs = {"stale_returns": ["compress_returns"], "virtualized": ["kernel", "interrupts"],
             "event_trace": ["kernel", "interrupts"]}
    execution = Execution(feature, *needs.get(feature, []), seed=1, steps=1000)
    check_raw(execution, execution.truth())


@seeds(16)
def test_any_mix_of_features(seed):
    dice = random.Random(seed)
    features = choose(dice, COMMON + WHOLE_SYSTEM + ["overflows"] + BEYOND_LIBIPT * (seed % 2))
    execution = Execution(*features, seed=seed, functions=dice.choice([2, 12, 60]),
                          sync_most=dice.choice([10, 400, 5000]))
    check_raw(execution, execution.truth())


@seeds(4)
def test_long_runs_of_hot_code(seed):
    """Transitions are remembered only once they are hot, and calls nest deep between rare PSBs."""
    dice = random.Random(seed)
    features = choose(dice, ["deferred_tips", "long_tnt", "interrupts", "stale_returns"])
    execution = Execution("compress_returns", *features, seed=seed, functions=4, steps=15000,
                          sync_least=2048, sync_most=16384)
    execution.truth().check_report(report(*raw_input(execution)))


@seeds(6)
def test_hot_code_that_goes_off_and_on(seed):
    """Superblocks lead through filters, system calls and returns that are not compressed.

    The padding makes a long trace of it, for which the vector scan is used.
    """
    dice = random.Random(seed)
    features = choose(dice, ["compress_returns", "deferred_tips", "aligned", "loose_addresses",
                             "interrupts", "virtualized", "overflows", "modes"])
    execution = Execution("filter", "far", *features, seed=seed, functions=dice.choice([2, 4]),
                          steps=8000, sync_most=dice.choice([300, 8000]))
    truth = execution.truth()
    assert_same_flow(libipt_flow("cpu0.pt", *execution.raw_images()), truth.flow)
    truth.check_report(report(*raw_input(execution)))

    recording = execution.recording()
    recording.auxtrace(execution.traces[0] + bytes(LONG_TRACE_SIZE), tid=PID,
                       reference=execution.slices[-1].end)
    recording.write()
    check(truth)


@seeds(6)
def test_start_in_mid_stream(seed):
    dice = random.Random(seed)
    execution = Execution(*choose(dice, COMMON + WHOLE_SYSTEM), seed=seed, rounds=8, steps=500,
                          sync_most=100)
    syncs = execution.syncs()
    start = dice.randrange(1, sorted(syncs)[len(syncs) // 2])
    Path("tail.pt").write_bytes(execution.traces[0][start:])
    first = min(index for offset, index in syncs.items() if offset >= start)
    check_raw(execution, execution.truth(range(first, len(execution.events))), "tail.pt")


@seeds(6)
def test_missing_code_costs_instructions_but_invents_none(seed):
    """Without the code, nothing tells which outcomes came after a deferred TIP."""
    features = [feature for feature in COMMON if feature != "deferred_tips"]
    execution = Execution(*choose(random.Random(seed), features), seed=seed)
    arguments = [word for word in raw_input(execution) if "library" not in word]
    flow, summary = addresses(script(*arguments)), report(*arguments)["summary"]
    library = execution.segments["library"]
    present = [address for address in execution.truth().flow if address < library]
    rest = iter(present)
    assert all(address in rest for address in flow), "the flow is not part of the real one"
    assert len(present) / 2 < len(flow) == summary["instructions"]
    assert [kind for kind, count in summary["gaps"].items() if count] == ["no_code"]


def test_images_of_raw_bytes():
    execution = Execution("modes", "kernel", "compress_returns", seed=2)
    arguments = ["--raw-pt", "cpu0.pt", *(f"--image={image}" for image in execution.raw_images())]
    execution.truth().check_report(report(*arguments))
    execution.truth().check_script(script(*arguments))


@seeds(6)
def test_packets_split_across_records(seed):
    dice = random.Random(seed)
    execution = Execution(*choose(dice, COMMON + ["overflows", "pebs", "modes"]), seed=seed)
    recording, trace = execution.recording(), execution.traces[0]
    while trace:
        size = 8 * dice.randrange(1, 40)
        recording.auxtrace(trace[:size], tid=PID, reference=execution.slices[-1].end)
        recording.finish_round()
        trace = trace[size:]
    recording.write(pipe=seed % 2)
    check(execution.truth())


def test_strict_fails_only_with_gaps():
    itrace("report", "--strict", *raw_input(Execution("interrupts", seed=3)))
    for loss in ("overflows", "damage"):
        arguments = raw_input(Execution(loss, seed=3))
        assert itrace("report", "--strict", *arguments, status=3).stdout
        itrace("script", "--strict", *arguments, status=3)
        itrace("report", *arguments)


class Windows:
    """The newest bytes of a trace at several moments, as snapshots and AUX samples take them."""

    def __init__(self, seed):
        dice = random.Random(seed)
        self.execution = Execution(*choose(dice, COMMON), seed=seed, rounds=30, steps=300,
                                   sync_most=150)
        self.syncs = self.execution.syncs()
        self.size = len(self.execution.traces[0]) // 10 & -8
        self.slices = []
        for part in self.execution.slices:
            if dice.random() < 0.4 and self.is_clear(part):
                self.slices.append(part)

    def bytes(self, part):
        return range(max(part.bytes.stop - self.size, 0), part.bytes.stop)

    def has_sync(self, start, stop):
        return any(start <= offset <= stop - PSB_PLUS_SIZE for offset in self.syncs)

    def is_clear(self, part):
        """Whether its overlap, if any, can be found from the bytes: that takes a whole PSB+."""
        window = self.bytes(part)
        last_stop = self.slices[-1].bytes.stop if self.slices else -1
        return self.has_sync(window.start, last_stop if window.start <= last_stop else window.stop)

    def trace(self, part):
        return self.execution.traces[0][self.bytes(part).start:part.bytes.stop]

    def events(self, part):
        start = self.bytes(part).start
        return range(min(index for offset, index in self.syncs.items() if offset >= start),
                     part.events.stop)

    def truth(self):
        return self.execution.truth(*map(self.events, self.slices))

    def write_snapshots(self):
        """As perf writes them: a record's offset is where the window lay in the ring."""
        recording = self.execution.recording(snapshot=True)
        for part in self.slices:
            recording.auxtrace(self.trace(part), tid=PID, reference=part.end,
                               offset=self.bytes(part).start % self.size).finish_round()
        recording.write()


@seeds(8)
def test_snapshots_count_their_overlap_once(seed):
    windows = Windows(seed)
    windows.write_snapshots()
    result = check(windows.truth())
    assert (result["mode"], result["summary"]["snapshots"]) == ("snapshot", len(windows.slices))


def test_one_snapshot_is_selected_whole():
    windows = Windows(1)
    windows.write_snapshots()
    for number, part in enumerate(windows.slices[:5], 1):
        check(windows.execution.truth(windows.events(part)), "--snapshot", number)


@seeds(4)
def test_aux_samples_count_their_overlap_once(seed):
    windows = Windows(seed)
    recording = windows.execution.recording()
    clock = recording.event("cycles:u", sample_type=PER_THREAD | Sample.AUX,
                            aux_sample_size=windows.size)
    for part in windows.slices:
        recording.sample(clock, pid=PID, time=perf_time(part.end),
                         aux=windows.trace(part).rjust(windows.size, b"\0"))
    recording.write()
    check(windows.truth())


def migrating_threads(seed, clocks):
    """Three threads on two CPUs, in a perf.data."""
    features = choose(random.Random(seed), ["compress_returns", "interrupts", "padding"], [clocks])
    execution = Execution(*features, seed=seed, cpus=2, threads=3, rounds=8, steps=250)
    execution.per_cpu_recording().write()
    return execution


def slices_where(execution, condition):
    return execution.truth(*(part.events for part in execution.slices if condition(part)))


def branches_by_thread(rows):
    threads = defaultdict(list)
    for tid, *rest in rows:
        threads[tid].append(tuple(rest))
    return threads


def perf_branches():
    """Without the lines for where the trace goes on."""
    lines = oracles.perf_script("--itrace=be", "--ns", "-F", "tid,cpu,time,ip")
    fields = (re.match(r" *(\d+) \[(\d+)\] +(\d+)\.(\d+): +(\w+)", line).groups() for line in lines)
    return branches_by_thread((int(tid), int(cpu), int(ip, 16), int(seconds + nanoseconds))
                              for tid, cpu, seconds, nanoseconds, ip in fields if ip != "0")


def own_branches():
    return branches_by_thread(
        (line["tid"], line["cpu"], int(line["ip"], 16), line["time"])
        for line in script(events="b") if int(line["ip"], 16))


PER_CPU_CLOCKS = pytest.mark.parametrize("clocks", TIMED + [["tsc", "mtc", "always_on"]],
                                         ids="+".join)


@seeds(1)
@PER_CPU_CLOCKS
def test_migrating_threads_get_their_instructions(seed, clocks):
    execution = migrating_threads(seed, clocks)
    execution.truth().check_report(report())
    lines = script()
    for tid in range(PID, PID + 3):
        truth = slices_where(execution, lambda part: part.tid == tid)
        assert_same_flow(addresses(line for line in lines if line["tid"] == tid), truth.flow)
        truth.check_report(report("--tid", tid))


@seeds(2)
@PER_CPU_CLOCKS
def test_a_long_trace_changes_thread_and_selection_at_the_same_instruction(seed, clocks):
    """Counting a long trace passes over most timestamps, but must not pass over these."""
    execution = migrating_threads(seed, clocks)
    during = execution.slices[5]
    selection = "--time", f"{seconds((during.begin + during.end) // 2)},"
    expected = report(*selection)["summary"]["instructions"]

    recording = execution.per_cpu_recording()
    recording.auxtrace(bytes(LONG_TRACE_SIZE), cpu=2)
    recording.write()
    for tid in range(PID, PID + 3):
        slices_where(execution, lambda part: part.tid == tid).check_report(report("--tid", tid))
    assert report(*selection)["summary"]["instructions"] == expected


@seeds(2)
@PER_CPU_CLOCKS
def test_migrating_threads_get_the_branches_and_times_of_perf(seed, clocks):
    migrating_threads(seed, clocks)
    theirs, ours = perf_branches(), own_branches()
    assert ours.keys() == theirs.keys()
    for tid in theirs:
        assert ours[tid] == theirs[tid]


@seeds(3)
def test_per_cpu_snapshots_give_each_thread_its_part(seed):
    """Two snapshots of both CPUs, which overlap; the switch records are all there."""
    features = choose(random.Random(seed), ["compress_returns", "interrupts", "padding"], TIMED)
    execution = Execution(*features, seed=seed, cpus=2, threads=3, rounds=20, steps=250,
                          sync_most=100)
    recording = execution.per_cpu_recording(snapshot=True)
    first, second = execution.slices[-6:-4], execution.slices[-2:]
    size = min(part.bytes.stop for part in first) * 3 // 4
    for part in first + second:
        recording.auxtrace(execution.traces[part.cpu][part.bytes.stop - size:part.bytes.stop],
                           cpu=part.cpu, offset=part.bytes.stop % size, reference=part.end)
    recording.write()

    starts = [min(index for offset, index in execution.syncs(part.cpu).items()
                  if offset >= part.bytes.stop - size) for part in first]
    for tid in range(PID, PID + 3):
        kept = [range(max(part.events.start, starts[part.cpu]), part.events.stop)
                for part in execution.slices if part.tid == tid]
        execution.truth(*kept).check_report(report("--tid", tid))


def seconds(tsc):
    return "{}.{:09}".format(*divmod(perf_time(tsc), 10**9))


def check_selection(truth, *arguments):
    """The CPUs run side by side, so the ordered path is held to the counts alone."""
    truth.check_report(report(*arguments))
    assert sorted(addresses(script(*arguments))) == sorted(truth.flow)


def test_selections_of_threads_and_cpus():
    execution = migrating_threads(5, ["tsc", "mtc"])
    check_selection(execution.truth(), "--pid", PID)
    check_selection(slices_where(execution, lambda part: part.tid == PID + 1), "--tid", PID + 1)
    check_selection(slices_where(execution, lambda part: part.tid != PID + 1),
                    "--tid", f"{PID},{PID + 2}")
    check_selection(slices_where(execution, lambda part: part.cpu == 1), "-C", 1)
    check_selection(slices_where(execution, lambda part: (part.cpu, part.tid) == (0, PID)),
                    "-C", 0, "--tid", PID)
    assert not addresses(script("--pid", PID + 1))


@pytest.mark.parametrize("clocks", TIMED, ids="+".join)
def test_selection_of_time(clocks):
    execution = migrating_threads(6, clocks)
    begin, end = execution.slices[4].begin, execution.slices[10].begin
    check_selection(slices_where(execution, lambda part: begin <= part.begin < end),
                    "--time", f"{seconds(begin)},{seconds(end)}")
    check_selection(slices_where(execution, lambda part: part.begin >= end),
                    "--time", f"{seconds(end)},")
    check_selection(slices_where(execution, lambda part: part.begin < begin),
                    "--time", f",{seconds(begin)}")
