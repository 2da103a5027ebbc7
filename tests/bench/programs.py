"""The programs that are measured, their inputs, and their recordings, which are made only once."""

import functools
import itertools
import random
import string
from pathlib import Path

from harness import ROOT, WORKLOADS, record, report, run
from measuring import MIB, note

QUERY = """create table t(a integer primary key, b, c);
with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
insert into t select i, i * 7919 % 10007, printf('%x', i * i) from n;
create index by_c on t(c);
select count(*), sum(length(one.c)) from t one join t other on other.a = one.b;
select b % 100, max(c), avg(a) from t group by 1 order by 2 limit 5;"""

SCRIPT = """import collections, json, re
words = re.findall(r"\\w+", open("text").read({size}))
pairs = collections.Counter(zip(words, words[1:]))
index = {{}}
for position, word in enumerate(words):
    index.setdefault(word.title(), []).append(position % 97)
print(len(json.loads(json.dumps(index))), sorted(pairs.items(), key=lambda item: -item[1])[:3])"""

TEXT_SIZE = 8 * MIB
QUICK_FRACTION = 50


def made_once(path, make):
    """A file that a run which was cut short left behind is never taken for a whole one."""
    path = Path(path)
    if not path.exists():
        make(Path(f"{path}.part"))
        Path(f"{path}.part").rename(path)
    return path


def prose(size):
    """Words with the frequencies of a natural language."""
    dice = random.Random(1)
    words = ["".join(dice.choices(string.ascii_lowercase, range(26, 0, -1), k=dice.randint(2, 9)))
             for _ in range(20000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = (" ".join(dice.choices(words, cum_weights=weights, k=12)) for _ in range(size // 60))
    return "\n".join(lines)[:size]


class Programs:
    """commands has the x86-64 ones by name, and arm_commands() the others."""

    def __init__(self, quick):
        self.quick = quick
        self.text = made_once("text", lambda path: path.write_text(prose(self.scaled(TEXT_SIZE))))
        source = WORKLOADS / "standalone.c" if quick else ROOT / "tests/oracle/generator/cpu.c"
        made_once("source.i", lambda path: run("gcc", "-E", "-I", ROOT, "-o", path, source))
        self.commands = {
            "gzip": self.gzip(),
            "sqlite3": ["/usr/bin/sqlite3", ":memory:", QUERY.format(rows=self.scaled(70000))],
            "python3": ["/usr/bin/python3", "-S", "-I", "-c",
                        SCRIPT.format(size=self.scaled(950000))],
            "cc1": [run("gcc", "-print-prog-name=cc1").stdout.strip(), "-quiet",
                    "-O0" if quick else "-O2", "-fpreprocessed", "source.i", "-o", "/dev/null"],
        }

    def scaled(self, size):
        return size // QUICK_FRACTION if self.quick else size

    def gzip(self, times=1):
        return ["/usr/bin/gzip", "-6", "-c", *[self.text] * times]

    def arm_commands(self):
        program = made_once("text_tools", lambda path: run(
            "aarch64-linux-gnu-gcc", "-O2", "-static", "-D_GNU_SOURCE", "-o", path,
            Path(__file__).with_name("text_tools.c")))
        return {job: [program.resolve(), job, self.text, self.scaled(size)]
                for job, size in dict(compress=1500000, match=300000, index=600000).items()}

    def recording(self, name, command=None, flags=()):
        def make(path):
            with open("/dev/null", "wb") as nowhere:
                record(*command or self.commands[name], event="emulated//", flags=flags,
                       output=path, stdout=nowhere)
        return made_once(f"{name}.data", make)

    @functools.cache
    def report(self, data):
        """The whole report, in which there must be no gap. The first call says what is in it."""
        result = report("-i", data)
        assert result["exact"], f"{data} has gaps: {result['summary']['gaps']}"
        summary = result["summary"]
        note(f"{data}: {summary['instructions'] / 1e6:,.0f} M instructions in "
             f"{len(result['rows']):,} blocks, {summary['trace_bytes'] / MIB:.1f} MiB of trace")
        return result
