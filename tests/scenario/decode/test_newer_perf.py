"""What perf 7.3 writes and perf 6.1 does not: deferred call chains, and no id for the vDSO."""

from pathlib import Path

import pytest

from harness import itrace, report
from perfdata import KERNEL, PER_CPU, Record, Recording, Sample, c_string
from timeline import BASE, KERNEL_LOADED, PID, SIZE, Timeline

IN_KERNEL, IN_USER, DEFERRED = -128, -512, -640


def chained(timed=True, **options):
    recording = Recording(**options)
    fields = (PER_CPU | Sample.CALLCHAIN | Sample.DATA_SRC) & ~(0 if timed else Sample.TIME)
    return recording, recording.event("cpu-clock", sample_type=fields)


def stacks(recording, pipe=False):
    content = recording.write(pipe=pipe).read_bytes()
    text = itrace("script", "-F", "ip", "-i", "-" if pipe else "perf.data", input=content,
                  text=False).stdout.decode()
    return [[int(word, 16) for word in part.split()] for part in text.split("\n\n") if part.strip()]


@pytest.mark.parametrize("form", ["file", "pipe", "big-endian", "timeless"])
def test_a_deferred_chain_joins_all_its_samples_however_late_it_comes(form):
    recording, event = chained(timed=form != "timeless", big_endian=form == "big-endian")
    for time, pid, cookie in [(10, 7, 1), (20, 8, 1), (30, 7, 1), (40, 9, 5)]:
        recording.sample(event, ip=KERNEL_LOADED + time, pid=pid, time=time, mode=KERNEL,
                         callchain=[IN_KERNEL, KERNEL_LOADED + time, DEFERRED, cookie])
    recording.user_chain(1, [0x801], pid=8, time=50).finish_round()
    recording.sample(event, ip=0x600, pid=6, time=60, callchain=[IN_USER, 0x600]).finish_round()
    recording.finish_round().finish_round().user_chain(1, [0x701, 0x702], pid=7, time=70)
    assert stacks(recording, pipe=form == "pipe") == [
        [KERNEL_LOADED + 10, 0x701, 0x702], [KERNEL_LOADED + 20, 0x801],
        [KERNEL_LOADED + 30, 0x701, 0x702], [KERNEL_LOADED + 40], [0x600]]


def test_many_deferred_chains_keep_to_their_samples():
    recording, event = chained()
    for number in range(1, 1001):
        recording.sample(event, ip=number, pid=7, time=2 * number, callchain=[DEFERRED, number])
        recording.user_chain(number, [number, 5000 + number], pid=7, time=2 * number + 1)
        if number % 37 == 0:
            recording.finish_round()
    assert stacks(recording) == [[number, 5000 + number] for number in range(1, 1001)]


def running_kernel_id():
    notes = Path("/sys/kernel/notes")
    content = notes.read_bytes() if notes.exists() else b""
    found = content.partition(b"\x14\0\0\0\3\0\0\0GNU\0")[2][:20]
    return found or pytest.skip("this kernel shows no build id")


def sampled_in_vdso(kernel_id):
    recording = Recording()
    event = recording.event("cpu-clock")
    body = recording.words([KERNEL_LOADED, SIZE, KERNEL_LOADED])
    body += recording.pack("B3x20sII", 20, kernel_id, 0, 0) + c_string("[kernel.kallsyms]_text")
    recording.add_for_thread(Record.MMAP2, -1, 0, body, KERNEL | 1 << 14)
    recording.comm(PID, "test").mmap2(PID, BASE, SIZE, "[vdso]")
    for offset in range(0, 4096, 16):
        recording.sample(event, ip=BASE + offset, pid=PID, time=1 + offset)
    recording.write()
    return {row["symbol"] or "" for row in report("--by", "function")["rows"]}


def test_the_vdso_of_another_host_is_ours_if_its_kernel_is():
    assert any("clock_gettime" in name for name in sampled_in_vdso(running_kernel_id()))


def test_the_vdso_of_another_kernel_is_not_guessed():
    assert not any("clock_gettime" in name for name in sampled_in_vdso(bytes(range(20))))
    assert itrace("report").stderr.count("--no-buildid-mmap") == 1
    Timeline().mmap2(PID, BASE, SIZE, "[vdso]").visit(BASE, 10).finish().write()
    result = itrace("report")
    assert "--no-buildid-mmap" in result.stdout + result.stderr
