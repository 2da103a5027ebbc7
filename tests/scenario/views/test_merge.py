"""Stored profiles: as input, in shards, from many recordings, and damaged."""

import json
import random
import shutil
import signal
import struct
import zlib
from pathlib import Path

import pytest

from software_units import entries
from exports import CALLS, export, known, read_pprof, read_varint
from harness import ITRACE, ROOT, corpus, itrace, record, report, require, run

pytest_plugins = ["software_units"]

FIXTURE = ROOT / "tests" / "scenario" / "fixtures" / "known-v1-shard1.profile"
HEADER = struct.Struct("<8sIIQQ")
RUN = 9
VIEWS = ["block", "edge", "loop", "line", "dso", "thread"]


def store(name, *arguments):
    export("profile", "-o", name, *arguments)
    return name


def shards(count, *arguments):
    return [store(f"{i}.part", "--shard", f"{i}/{count}", *arguments) for i in range(1, count + 1)]


def merge(name, *parts, **options):
    itrace("merge", "-o", name, *parts, **options)
    return name


def merge_at_random(parts, seed):
    generator, parts = random.Random(seed), list(parts)
    while len(parts) > 1:
        generator.shuffle(parts)
        size = generator.randint(2, 3)
        parts[:size] = [merge(f"{len(parts)}.sum", *parts[:size])]
    return parts[0]


def assert_shards_add_up(*arguments, count=5, views=("block", "thread")):
    parts = shards(count, *arguments)
    for seed, view in enumerate(views):
        merged = merge_at_random(parts, seed)
        assert report("-i", merged, "--by", view) == report(*arguments, "--by", view)
    return parts


def test_merged_shards_equal_the_whole(unit):
    unit.record(unit.workload("known.c", compiler=f"{unit.isa}-linux-gnu-gcc"), 200000)
    parts = assert_shards_add_up(views=VIEWS)
    assert all(0 < entries(report("-i", part))["choose"] < 200000 for part in parts)
    assert any(row["revisit_ns"] for row in report()["rows"])


def test_shards_of_threads_and_counters(x86):
    x86.record(x86.build("tasks.c", "-static"), "threads", 5,
               flags=["--counters", "page-faults"])
    assert_shards_add_up(count=7)


def test_shards_of_snapshots(unit):
    unit.record(unit.build("tasks.c", "-static"), "threads", 5, flags=["-Se", "-m,64K"])
    assert_shards_add_up()


@pytest.mark.parametrize("buffer, wraps", [("4M", False), ("8K", True)])
def test_trace_that_is_counted_twice_is_warned_of(x86, buffer, wraps):
    program = x86.build("tasks.c", "-static")
    with x86.start(program, "on-request", flags=["-S", f"-m,{buffer}"]) as recorder:
        for _ in range(2):
            print(300000, file=recorder.stdin, flush=True)
            assert recorder.stdout.readline()
            recorder.send_signal(signal.SIGUSR2)
            assert any("SIGUSR2" in line for line in recorder.stderr)
        recorder.communicate()
    store("whole"), store("1", "--snapshot", 1), store("2", "--snapshot", 2)
    assert [name for name in ("whole", "1")
            if "selected" in itrace("report", "-i", name).stderr] == ["1"]
    whole = report()["summary"]["instructions"]
    for parts, overlap in [(("whole", "1"), True), (("2", "whole"), True), (("1", "2"), not wraps)]:
        assert ("counted twice" in itrace("merge", "-o", "sum", *parts).stderr) == overlap
        assert ("counted twice" in itrace("report", "-i", "sum").stderr) == overlap
        assert (report("-i", "sum")["summary"]["instructions"] > whole) == overlap


def test_shards_with_gaps(workload):
    record(workload("known.c"), flags=["-N"])
    Path("empty").mkdir()
    assert report("--symfs", "empty")["missing"]
    assert_shards_add_up("--symfs", "empty", count=2)


@pytest.mark.parametrize("scene", ["versions", "patch"])
def test_shards_of_code_that_is_in_no_file(x86, scene):
    x86.record(x86.build("rewrite.c", "-static"), scene)
    assert_shards_add_up(count=2, views=["block", "edge"])


@pytest.mark.parametrize("name", ["pt/quipper-intel_pt-4.14.data", "coresight/juno_r1_1",
                                  "coresight/neoverse-n1-sort.data"])
def test_shards_of_hardware_traces(name):
    assert_shards_add_up("-i", corpus(name), count=3, views=["block"])


def test_the_recipe_for_gnu_parallel(workload):
    require("parallel")
    record(workload("known.c"), 30000)
    manual = (ROOT / "Documentation" / "itrace-merge.md").read_text()
    recipe = next(part for part in manual.split("\n\n") if "--sshlogin" in part and "seq" in part)
    # ":" is parallel's name for the local machine.
    run("bash", "-ec", f"PATH={ITRACE.parent}:$PATH; hosts=:\n" + recipe.split("\n", 1)[1])
    assert report("-i", "all.profile") == report()


@pytest.fixture
def program(workload):
    path = Path(shutil.copy(workload("known.c", "-no-pie"), "known")).resolve()
    record(path, flags=["-N"])
    return path


def test_missing_shards_are_reported(program):
    first, _, third, _ = shards(4)
    assert "lacks shards 2/4, 4/4" in itrace("merge", "-o", "sum", third, first).stderr
    for arguments, missing in (["-i", "sum"], 2), (["--shard", "1/4"], 3):
        result = report(*arguments, "--strict", status=3)
        assert not result["exact"] and result["summary"]["missing_shards"] == missing
    assert "warning" in export("callgrind", "-i", "sum").stderr


def test_nothing_is_counted_twice(program):
    first, second = shards(2)
    whole = merge("whole", first, second)
    shutil.copy("perf.data", "copy.data")
    for parts, message in [
        ((first, first), "shard 1/2 of its recording would be counted twice"),
        ((whole, second), "shard 2/2"),
        ((store("a"), store("b", "-i", "copy.data")), "counted twice"),
        ((first, store("third", "--shard", "3/3")), "the same N"),
        ((first, store("late", "--shard", "2/2", "--time", "50%-100%")), "another selection"),
    ]:
        assert message in itrace("merge", "-o", "sum", *parts, status=1).stderr
        assert not list(Path().glob("sum*"))


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1/0", "1", "a/b", "1/2/3", "1/99999999"])
def test_a_wrong_shard_is_refused(shard):
    assert "--shard" in export("profile", "--shard", shard, "-o", "out", status=2).stderr


def test_a_fleet_adds_up_by_identity(workload):
    build, other_build = workload("known.c"), workload("known.c", "-O2")
    parts, totals = [], []
    for host, program, flags in [("a", build, []), ("b", build, ["-Se"]),
                                 ("c", other_build, ["-Se"])]:
        record(Path(shutil.copy(program, host)).resolve(), flags=flags)
        parts += [store(f"{host}{i}.part", "--shard", f"{i}/2") for i in (1, 2)]
        totals.append(report()["summary"])
    result, *others = (report("-i", merge_at_random(parts, seed)) for seed in range(3))
    assert others == [result, result] and result["exact"]
    for key in ("instructions", "trace_bytes", "snapshots"):
        assert result["summary"][key] == sum(total[key] for total in totals)
    assert [snapshot["number"] for snapshot in result["snapshots"]] == [1, 2]
    assert [(Path(row["dso"]).name, row["count"]) for row in result["rows"]
            if row["symbol"] == "rare" and not row["offset"]] == [("a", 200), ("c", 100)]


def test_a_profile_stands_for_its_recording(program):
    stored = ["-i", store("stored")]
    for to in ("bolt", "autofdo", "llvm", "lcov"):
        assert export(to, *stored).stdout == export(to).stdout
    assert report(*stored, "--by", "function") == report("--by", "function")
    total = report()["summary"]["instructions"]
    assert f"totals: {total}\n" in export("callgrind", *stored).stdout
    assert "own costs" in export("pprof", "--shard", "1/2", "-o", "out").stderr
    export("pprof", *stored, "-o", "out")
    assert sum(read_pprof("out").values()) == total
    piped = itrace("report", "--format", "json", "-i", "-", input=Path("stored").read_bytes(),
                   text=False)
    assert json.loads(piped.stdout) == report()


def test_annotate_and_diff_take_a_profile(program):
    stored = store("stored")
    assert itrace("annotate", "-i", stored, "choose").stdout == itrace("annotate", "choose").stdout
    record(program, 2000, output="later.data")
    rows = [json.loads(itrace("diff", "--format", "json", before, "later.data").stdout)["rows"]
            for before in (stored, "perf.data")]
    assert rows[0] and rows[0] == rows[1]


def test_what_a_profile_cannot_do(program):
    stored = ["-i", store("stored")]
    released = merge("released", *FIXTURE.parent.glob("known-v1-shard*.profile"))
    assert "call stacks" in export("perfetto", *stored, status=1).stderr
    for command in (["report", "--by", "caller"], ["export", "--to", "folded"],
                    ["export", "--to", "perfetto"]):
        assert "call stacks" in itrace(*command, "-i", released, status=1).stderr
        assert "call stacks" in itrace(*command, "--shard", "1/2", status=1).stderr
    for selection in (["--tid", "1"], ["--time", "10%/1"], ["--shard", "1/2"]):
        assert "is a profile" in itrace("report", *stored, *selection, status=2).stderr
    assert "not a profile" in itrace("merge", "-o", "sum", "perf.data", status=1).stderr


def test_a_profile_outlives_its_program(program):
    expected = {to: export(to).stdout for to in ("bolt", "lcov")}
    rows = [{**row, "file": None, "line": None} if row["dso"] == str(program) else row
            for row in report()["rows"]]
    stored = ["-i", store("stored")]
    program.rename("moved")
    assert report(*stored)["rows"] == rows
    assert export("bolt", *stored).stdout == expected["bolt"]
    assert "--dso" in export("lcov", *stored, status=1).stderr
    assert export("lcov", *stored, "--dso", "moved").stdout == expected["lcov"]


def test_a_profile_of_version_1_still_opens():
    """The two halves of `known 50000`. The figures are those of the recording's own report."""
    result = report("-i", merge("sum", FIXTURE, FIXTURE.with_name("known-v1-shard2.profile")))
    assert known(entries(result)) == {name: 50 * calls if calls >= 100 else calls
                                      for name, calls in CALLS.items()}
    assert result["exact"] and result["summary"]["instructions"] == 1557833
    assert [row["revisit_ns"] for row in result["rows"]
            if row["symbol"] == "rare"] == [4275.475]


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + varint(value >> 7)


def unpack(path):
    """The (kind, fields) of its records."""
    body = run("zstd", "-d", input=path.read_bytes()[HEADER.size:], text=False).stdout
    records, position = [], 0
    while position < len(body):
        kind, position = read_varint(body, position)
        size, position = read_varint(body, position)
        records.append((kind, body[position:position + size]))
        position += size
    return records


def pack(records):
    body = b"".join(varint(kind) + varint(len(fields)) + fields for kind, fields in records)
    frame = run("zstd", "-1", f"--stream-size={len(body)}", input=body, text=False).stdout
    Path("made").write_bytes(
        HEADER.pack(b"\x89ITRPROF", 1, zlib.crc32(frame), len(frame), len(body)) + frame)
    return "made"


def test_later_releases_may_add_fields_and_records():
    records = unpack(FIXTURE)
    grown = [(kind, fields + b"\x05later") for kind, fields in records] + [(64, b"\xff")]
    assert report("-i", pack(grown)) == report("-i", FIXTURE)
    assert "newer itrace" in itrace("report", "-i", pack(records + [(63, b"")]), status=1).stderr


@pytest.mark.parametrize("change, message", [
    (lambda data: data[:20], "cut short"),
    (lambda data: data[:-1], "cut short"),
    (lambda data: data + data, "not with cat"),
    (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "checksum"),
    (lambda data: data[:8] + b"\2" + data[9:], "version 2"),
    (lambda data: data[:16] + b"\xff" * 8 + data[24:], "over the limit"),
    (lambda data: data[:24] + b"\xff" * 8 + data[32:], "over the limit"),
    (lambda data: data[:24] + bytes(8) + data[32:], "size is wrong"),
])
def test_damage_is_refused(change, message):
    Path("damaged").write_bytes(change(FIXTURE.read_bytes()))
    assert message in itrace("report", "-i", "damaged", status=1).stderr


def test_counts_that_overflow_are_refused():
    records = unpack(FIXTURE)
    huge = (RUN, b"\1\0\x7e\2\1\1\0\0" + varint(1 << 63))
    assert "is not valid" in itrace("report", "-i", pack(records + [huge]), status=1).stderr


def test_wrong_records_with_a_right_checksum_never_crash():
    records, generator, statuses = unpack(FIXTURE), random.Random(1), set()
    kinds = sorted({kind for kind, _ in records})
    for attempt in range(45):
        changed = list(records)
        index = generator.choice([index for index, (kind, _) in enumerate(records)
                                  if kind == kinds[attempt % len(kinds)]])
        kind, fields = records[index]
        place = generator.randrange(len(fields))
        value = varint(generator.choice([0, 1, 100, (1 << 32) - 1, (1 << 64) - 1]))
        changed[index] = kind, fields[:place] + value + fields[place + 1:]
        statuses.add(itrace("report", "--by", generator.choice(VIEWS), "-i", pack(changed),
                            "--symfs", ".", status=None).returncode)
    assert statuses == {0, 1}
