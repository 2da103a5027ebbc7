"""CPU time for a program with ten times as many functions, or inlined calls in one function."""

from pathlib import Path

from harness import ITRACE, record, run
from measuring import cpu_timer, race, show_ratio
from programs import made_once


def many_callees(count):
    functions = "".join(f"void f{n}(void) {{}}\n" for n in range(count))
    return functions + "int main(void) {" + "".join(f"f{n}();" for n in range(count)) + "}"


def many_inlined_calls(count):
    return ("volatile int sum;\n"
            "static inline __attribute__((always_inline)) void add(int n) { sum += n; }\n"
            "int main(void) {\n" + "add(1);\n" * count + "}")


def recording(write, count):
    name = f"{write.__name__}-{count}"

    def make(path):
        run("gcc", "-g", "-x", "c", "-o", name, "-", input=write(count))
        record(Path(name).resolve(), output=path)
    return made_once(f"{name}.data", make)


def measure(programs):
    for write, count, command in ((many_callees, 1500, ["latency", "main"]),
                                  (many_inlined_calls, 1000, ["report", "--by", "line"])):
        count = programs.scaled(count)
        timers = (cpu_timer(ITRACE, *command, "-i", recording(write, n))
                  for n in (10 * count, count))
        show_ratio(f"{' '.join(command)}: {10 * count:,} / {count:,}", *race(*timers), most=11)
