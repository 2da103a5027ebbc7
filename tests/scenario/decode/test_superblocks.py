"""Small traces for corners of the fast paths that random programs do not reach."""

from pathlib import Path

from harness import report, run
from timeline import MODE_64, PSB, PSBEND

BASE = 0x401000


def sync(address=BASE):
    return PSB + MODE_64 + b"\x7d" + address.to_bytes(6, "little") + PSBEND


def tnts(outcomes):
    return bytes(int(f"1{outcomes[i:i + 6]}0", 2) for i in range(0, len(outcomes), 6))


def decode(trace, *options, **functions):
    Path("code.s").write_text("".join(f".type {name},@function\n{name}: {body}\n"
                                      f".size {name},.-{name}\n"
                                      for name, body in functions.items()))
    run("cc", "-nostdlib", "-static", f"-Wl,-Ttext={BASE:#x},-e{BASE:#x}", "code.s", "-o", "code")
    Path("trace.pt").write_bytes(trace)
    return report("--raw-pt", "trace.pt", "--image", "code", "-j", 1, *options)


def test_an_early_stop_keeps_a_conditional_tail_call():
    rounds = 200
    # Each queue ends just after the branch to g.
    trace = sync() + tnts("1" * 4003) + (sync(BASE + 8) + tnts("1" * 4 * 9)) * rounds
    result = decode(trace, "--by", "caller",
                    f="jne 1f; 1: jne 2f; 2: jne g; ud2", g="jne f; ud2")
    assert sorted(row["calls"] for row in result["rows"])[-2:] == [1000 + 9 * rounds,
                                                                   1001 + 9 * rounds]


def test_many_calls_for_each_outcome_do_not_overrun_the_return_stack():
    result = decode(sync() + tnts("1" * 60000),
                    f="jne 1f; 1: call 2f; nop; 2: call 3f; nop; 3: call 4f; nop; 4: call f; nop")
    assert result["summary"]["instructions"] == 5 * 60000 - 4


def test_a_pip_ends_a_block_of_pebs_items():
    block, pip = b"\x02\x63\x01", b"\x02\x43" + bytes(6)
    # Within a block, this TNT would begin an item.
    result = decode(sync() + block + pip + tnts("0") + tnts("1" * 120), f="jne f; 1: jne 1b; ud2")
    assert result["summary"]["instructions"] == 121


def test_what_a_deep_stack_forgets_does_not_depend_on_superblocks():
    """No trace unit compresses so many returns in a row, so each round has a gap."""
    trace = (sync() + tnts("0" * 600 + "1" * 602)) * 200
    summary = decode(trace, f="call g; jmp f", g="je 1f; call g; 1: ret")["summary"]
    assert (summary["instructions"], sum(summary["gaps"].values())) == (200 * 1356, 200)
