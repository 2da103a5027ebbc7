"""report --tui, under tmux."""

import os
import re
import resource
import select
import shlex
import signal
from pathlib import Path

import pytest

from harness import BUILD, ITRACE, itrace, record, report, run
from perfdata import Recording
from recording import require_perf_events
from terminal import Terminal, wait_until
from test_sampler import Sampled
from timed_run import PtRun
from timeline import BASE, PID, Elf, Timeline

STYLE = re.compile(r"\033\[[\d;]*m")
CURSOR = re.compile(r"\033\[44m(.*)")


class Browser(Terminal):
    def open(self, *arguments, before="", **environment):
        """A script keeps the command line off the screen, where tests would find its words."""
        words = ["env", "LC_ALL=C.UTF-8", *map("=".join, environment.items()),
                 ITRACE, "report", "--tui", *arguments]
        command = shlex.join(map(str, words))
        Path("browse").write_text(f"echo $$ >pid; {before or 'exec'} {command}")
        self.start("sh", "browse")
        return self

    def pid(self):
        return int(Path("pid").read_text())

    def styled(self):
        return self.tmux("capture-pane", "-p", "-e")

    def wait_for_cursor(self, pattern):
        def find():
            line = CURSOR.search(self.styled())
            return line and re.search(pattern, STYLE.sub("", line[1]))
        return wait_until(find, self.text)

    def go(self, keys, cursor):
        self.press(*keys.split())
        return self.wait_for_cursor(cursor)

    def see(self, keys, pattern):
        self.press(*keys.split())
        return self.wait_for(pattern)

    def quit(self):
        """With a status of 0, so also without a sanitizer's complaint."""
        self.press("q")
        self.check_ended(0)


@pytest.fixture
def browser(monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/sh")
    with Browser() as browser:
        yield browser


@pytest.fixture
def functions(browser, calls):
    browser.open("-i", calls, "--by", "function").wait_for(r"instructions, exact(.*\n)+.* 1/4\n")
    assert browser.ask("#{alternate_on} #{cursor_flag}") == "1 0"
    return browser


def in_order(*patterns):
    """Matches lines that follow each other."""
    return r".*\n.*".join(patterns)


def test_each_view_has_the_rows_of_the_report(functions, calls):
    for key, view in enumerate("function tree caller block line loop edge dso thread".split(), 1):
        rows = report("-i", calls, "--by", view)["rows"]
        shares = [rf"{row['share']:.2f}%" for row in rows[:5]]
        functions.press(str(key), *["E"] * (view == "tree"))
        functions.wait_for(in_order(*shares) + rf"(.*\n)+.* 1/{len(rows)}\n")
    functions.see("Tab", "Calls +Function")
    functions.see("BTab", "Pid +Tid")
    functions.quit()


def test_moving_sorting_and_filtering(functions, calls):
    names = [row["symbol"] for row in report("-i", calls, "--by", "function")["rows"]]
    functions.go("Down j", names[2])
    functions.go("End Down Up", names[2] + " ")
    functions.go("PPage", names[0])
    functions.see("> >", in_order(" 15 +leaf", " 12 +descend", " 5 +enter_kernel", " 1 +main"))
    functions.see(">", in_order("descend", "enter_kernel", "leaf", "main"))
    functions.see("r", in_order("main", "leaf", "enter_kernel", "descend"))
    functions.see("/ E N", in_order("Function", "enter_kernel", "descend") + r".*\n\n")
    functions.see("x", "No row matches")
    functions.go("BSpace Enter Down", "descend")
    functions.see("Escape", r" 4/4\n")
    functions.see("L 3 0 Enter", r"\[from 30%\](.*\n)+.* \d/[12]\n")
    functions.see("L x Enter", "the least share")
    functions.quit()


def test_a_filter_matches_what_is_shown(functions, calls):
    functions.see("4 / l e a f + 0 x 0 Enter", r"leaf\+0x0 .*\n\n")
    functions.see(f"/ {' '.join(calls.parent.parent.name)} Enter", "No row matches")
    tid = report("-i", calls, "--by", "thread")["rows"][0]["tid"]
    functions.go(f"9 / {' '.join(str(tid))} Enter", f" {tid} ")


def test_callers_and_callees_open_under_a_function(functions, calls):
    arcs = {(row["caller"], row["symbol"]): rf"{row['inclusive_share']:.2f}%"
            for row in report("-i", calls, "--by", "caller", "--children")["rows"]}
    functions.go("/ m a i n Enter", "main")
    functions.see("+", in_order("- .* main", rf"calls +{arcs['main', 'descend']} +descend +3 "))
    functions.see("Down Right", rf"\n {{6}}calls +{arcs['descend', 'leaf']} +leaf +12 calls")
    functions.go("Down Left Left Left", "^- .* main")
    functions.see("Left", r" 1/1\n")
    functions.see("c", "no caller of it is known")
    functions.see("/ l e a f Enter c", in_order(rf"from +{arcs['descend', 'leaf']} +descend +12 ",
                                                rf"from +{arcs['main', 'leaf']} +main +3 "))
    functions.see("Down Enter", "descend in nested_calls: ")
    functions.see("q / Enter E", r"/9\n")
    functions.see("C", r"/4\n")
    functions.go("x Home", r"100.00% .* main")
    functions.quit()


def test_the_tree_folds_and_a_filter_keeps_the_way_to_a_match(browser, calls):
    browser.open("-i", calls, "-g").wait_for_cursor("^- .* main")
    browser.see("C", r"\+ .* main\n\n")
    browser.see("Right", in_order("main", r"   descend", "   enter_kernel", "   leaf") + r"\n\n")
    browser.see("E", r" 1/15\n")
    browser.go("/ k e r Enter", "enter_kernel")
    browser.wait_for(in_order("main", "enter_kernel") + r"\n\n")
    browser.quit()


def test_code_opens_at_its_hottest_and_follows_branches_and_calls(functions):
    functions.go("/ m a i n Enter Enter", r"^.. +[\d.]+% +7  > \w+: +cmpl")
    functions.wait_for(r"main in nested_calls: \d+ instructions(.*\n)+.*nested_calls.c:\d+ +for \(")
    address = functions.go("Down", r"^└─.* jle +(\w+) .* taken 85.71% \(6\)")[1]
    functions.go("Enter", rf" 6  > {address}:")
    functions.go("/ * % Enter", r"call +\*")
    functions.go("/ > Space Space 5 0 Enter", r"-> +50.00% \(3\) leaf")
    functions.go("n", r"-> +50.00% \(3\) descend")
    functions.see("Enter", "descend in nested_calls: ")
    functions.go("/ < l e a f Enter Enter", r" 15 .* push")
    functions.wait_for(r"total \+= value;")
    functions.see("s", r"Count\n.*push.*\n.*mov")
    functions.see("Enter", "this is none")
    functions.go("End Enter", r"call +\w+ <leaf>")
    functions.go("Escape", r"call +\*")
    functions.go("H", " 7  > ")
    functions.go("Tab", " 6  > ")
    functions.see("/ n o w h e r e Enter", "no line has 'nowhere'")
    functions.go("Escape", "jle")
    functions.go("Left", r"\+ .* main")
    functions.quit()


def test_the_line_for_more_targets_belongs_to_its_branch(browser):
    Path("many.c").write_text(
        "".join(f"void f{i}(void) {{}}\n" for i in range(10)) +
        f"void (*table[])(void) = {{ f3, {', '.join(f'f{i}' for i in range(10))} }};\n"
        "int main(void) { for (int i = 0; i < 11; i++) table[i](); }")
    run("gcc", "-g", "-o", "many", "many.c")
    record("./many")
    browser.open("--by", "function", "-S", "main").wait_for("exact")
    browser.see("Enter", "main in many: ")
    browser.go("s / m o r e Enter", "and 2 more")
    browser.see("Enter", "f3 in many: ")


def test_a_block_opens_at_its_address(functions, calls):
    row = report("-i", calls)["rows"][2]
    functions.go("4 Down Down Enter", rf" {row['count']}  . {row['address'][2:]}:")


def test_pages_list_the_keys_and_the_header(functions):
    functions.see("?", "Everywhere(.*\n)+In a table(.*\n)+In the code")
    functions.see("q i", r"Counted +[\d,]+ instructions: exact")
    functions.see("Escape", "Calls +Function")
    functions.see("S", "this recording has no snapshots")
    functions.see("Escape", "nothing to go back to")
    functions.quit()


def test_inlined_functions_come_and_go(browser, workload):
    record(workload("inlined.cc", "-static"))
    browser.open("--by", "function").wait_for("exact")
    browser.see("/ c u b e Enter", "No row matches")
    browser.go("I", r"yes +(shapes::)?cube")
    browser.see("Enter", r"box::volume in inlined: (.*\n)+.*in \S*cube < ")
    browser.see("q I", "No row matches")
    browser.quit()


class Snapshots(Timeline):
    """The main thread runs apple, and then cherry; another runs banana in both snapshots."""

    def __init__(self):
        super().__init__()
        Recording.__init__(self)
        self.intel_pt("tsc", snapshot=True, time_conv=(0, 1, 0))
        self.comm(PID, "test").comm(PID, "worker", tid=PID + 1)
        library = Elf("library.so", apple=2, banana=30, cherry=5)
        self.load(library)
        for time, name in (10, "apple"), (20, "cherry"):
            self.visit(BASE + library.addresses[name], time)
            self.visit(BASE + library.addresses["banana"], time + 1, tid=PID + 1).finish()


@pytest.mark.parametrize("before, path", [("", "perf.data"), ("cat perf.data |", "-"),
                                          ("mkfifo fifo; cat perf.data >fifo &", "fifo")])
def test_threads_and_snapshots_are_counted_again(browser, before, path):
    Snapshots().write(pipe=bool(before))
    browser.open("-i", path, "--by", "function", before=before).wait_for(" 67 instructions")
    browser.see("t", in_order("all threads", "60 .* worker", "7 .* test"))
    browser.see("End Enter", rf" 7 instructions.*\[thread {PID}\](.*\n)+.*cherry.*\n.*apple")
    browser.see("S Down Enter", r" 2 instructions.*\[snapshot 1\](.*\n){3}.* apple .*\n\n")
    browser.see("Escape", " 7 instructions")
    browser.see("Escape", " 67 instructions")
    browser.see("9 Enter", rf" 60 instructions.*\[thread {PID + 1}\](.*\n){{3}}.* banana .*\n\n")
    browser.see("Enter S End Enter", "banana in library.so: 30 instructions")
    browser.see("q Escape", " 60 instructions")
    browser.go("Escape", "worker")
    browser.quit()


def test_a_choice_that_cannot_be_made_changes_nothing(browser):
    Snapshots().write()
    itrace("export", "--to", "profile", "-o", "stored")
    browser.open("-i", "stored", "--by", "function").wait_for(" 67 instructions")
    browser.see("t End Enter", r" 67 instructions, exact\s(.*\n)+.*no part can be selected")
    browser.go("Down", "cherry")
    browser.quit()


def test_samples_switch_their_weight_and_zoom_into_an_image(browser):
    recording = Sampled().hit(6, "bottom", "middle", "top", period=10)
    recording.hit(3, "middle", "top", period=100).hit(1, "top", ip=1, callchain=[], period=40)
    recording.write()
    browser.open().wait_for("10 samples, an estimate")
    browser.go("Down", r"30.00% .* middle")
    browser.go("w", r"75.00% .* middle")
    browser.wait_for("400 events")
    browser.see("Enter", "middle in library.so: 300 events")
    browser.see("w", "middle in library.so: 3 samples")
    browser.see("q End Enter", "there is no code")
    browser.see("8 Enter", r"\[library.so\](.*\n)+.*/2\n")
    browser.see("d", r"/3\n")
    browser.see("6", "needs an instruction trace")
    browser.press("Enter", ">", "+", "Down", "d", "E")
    browser.quit()


def test_a_warning_is_shown_and_outlasts_the_screen(browser):
    require_perf_events(event="page-faults:u")
    record("true", event="page-faults:u", flags=["-c", "1", "--call-graph", "dwarf,8"])
    warning = r"call chains lack their outer callers"
    browser.open().wait_for("an estimate")
    browser.see("2", rf"Children(.*\n){{20,}}itrace: .* {warning}")
    browser.quit()
    assert warning in browser.text()


def test_a_trace_switches_to_time_and_cycles(browser):
    def ranked(*arguments):
        rows = report("--by", "function", *arguments)["rows"]
        return in_order(*(rf"{row['share']:.2f}% .* {row['symbol']}" for row in rows))

    cycles = sum(PtRun(0).own("cycles").values())
    browser.open("--by", "function").wait_for(ranked())
    browser.see("w", r" s, by the trace's clock(.*\n)+.*" + ranked("--weight", "time"))
    browser.see("> >", ranked("--weight", "time", "--sort", "system_call_ns"))
    browser.go("Enter", "syscall .* in system calls")
    browser.see("w", rf" {cycles:,} cycles.*\n.*instructions per cycle")
    browser.see("q", ranked("--weight", "cycles"))
    browser.see("w", ranked())
    browser.quit()


@pytest.mark.parametrize("locale, wide", [("C.UTF-8", "漢字"), ("xx_XX.UTF-8", "漢字"),
                                          ("C", r"\?{4}")])
def test_hostile_names_stay_text(browser, locale, wide):
    library = Elf("library.so", a=5, b=4, c=3, d=2)
    names = dict(a=b"\033[2J\033]0;x\007\033[44m", b="漢字%n%s".encode(), c=b"\xff\r\nz",
                 d=b"w" * 5000)
    run("objcopy", *(os.fsdecode(b"--redefine-sym=%s=%s" % (old.encode(), new))
                     for old, new in names.items()), "library.so")
    timeline = Timeline()
    timeline.load(library)
    for time, name in enumerate(names, 1):
        timeline.visit(BASE + library.addresses[name], time)
    timeline.finish().write()
    browser.open("--by", "function", LC_ALL=locale)
    browser.wait_for(in_order(r"\\x1b\[2J", wide + "%n%s", r"\\xff\\x0d\\x0az",
                              r"w(…|\.\.)w+ +library"))
    assert browser.text().isascii() == (locale == "C")
    browser.go("Enter", r"nop")
    browser.wait_for(r"\\x1b\[44m in library.so")
    browser.see("q / 漢 字 Enter", wide + r"%n%s.*\n\n")
    browser.quit()


def test_without_colours_the_cursor_still_shows(browser, calls):
    browser.open("-i", calls, NO_COLOR="1").wait_for(r" 1/\d+\n")
    assert not re.search(r"\033\[[34][0-7]m", browser.styled())
    assert re.search(r"\033\[(0;)?7m.*%", browser.styled())


@pytest.mark.parametrize("terminal", ["linux", "vt100", "xterm-256color"])
def test_other_types_of_terminal(browser, calls, terminal):
    browser.open("-i", calls, "--by", "function", TERM=terminal, LINES="5", COLUMNS="20")
    browser.wait_for(r"\A.*instructions(.*\n){29}.{80,} 1/4\n\Z")
    browser.see("Down Enter", " in nested_calls: ")
    browser.press("q")
    browser.quit()


def test_it_follows_the_size_of_the_terminal(functions):
    functions.tmux("resize-window", "-x", 48, "-y", 4)
    functions.see("End", r"\A.*Function.*\n(.*%.*\n){2}.* 4/4\n\Z")
    for width, height in (1, 1), (2, 9), (9, 2):
        functions.tmux("resize-window", "-x", width, "-y", height)
        functions.press(*"+ 2 Enter NPage ? q 1 t q / l C-u Enter".split())
    functions.tmux("resize-window", "-x", 150, "-y", 40)
    functions.wait_for(r"\A.*instructions(.*\n){39}.{130,}/\d+\n\Z")
    functions.quit()


def test_an_unknown_key_is_not_taken_for_its_bytes(functions):
    functions.tmux("send-keys", "-l", "\033[1;4q")
    functions.see("Down", r"Calls +Function(.*\n)+.* 2/4\n")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGABRT"])
def test_a_signal_restores_the_terminal(functions, name):
    resource.prlimit(functions.pid(), resource.RLIMIT_CORE, (0, 0))
    os.kill(functions.pid(), signal.Signals[name])
    functions.check_ended(128 + signal.Signals[name])


def test_control_z_and_control_c(functions):
    functions.see("Down C-z", "Stopped")
    functions.check_restored()
    functions.press("bg", "Enter")
    functions.check_restored()
    functions.tmux("resize-window", "-y", 40)
    functions.see("fg Enter", "Calls +Function")
    functions.see("End", r"\A(.*\n){39}.* 4/4\n")
    functions.press("C-c")
    functions.check_ended(130)


def test_it_ends_with_its_terminal(browser, calls):
    browser.open("-i", calls, before="trap '' HUP; exec").wait_for("exact")
    process = os.pidfd_open(browser.pid())
    browser.tmux("kill-server")
    wait_until(lambda: select.select([process], [], [], 0)[0])
    os.close(process)


@pytest.mark.skipif("-fsanitize" in (BUILD / "flags").read_text(),
                    reason="a sanitizer cannot run under a limit on memory")
def test_a_lack_of_memory_restores_the_terminal_and_says_so(functions):
    resource.prlimit(functions.pid(), resource.RLIMIT_AS, (2**20, 2**20))
    functions.tmux("resize-window", "-x", 2000, "-y", 1000)
    wait_until(lambda: functions.ask("#{alternate_on}") == "0")
    functions.tmux("resize-window", "-x", 100, "-y", 30)
    functions.check_ended(1)
    assert "itrace: out of memory" in functions.tmux("capture-pane", "-p", "-S", "-")


@pytest.mark.parametrize("arguments, environment, status, message", [
    ([], dict(TERM="no-such-type"), 1, "terminal 'no-such-type' is unknown\n +set TERM"),
    ([], dict(TERM="dumb"), 1, "'dumb' cannot move its cursor"),
    ([], dict(TERM=""), 1, "needs TERM"),
    (["--sort", "colour"], {}, 2, "has no key 'colour'"),
    (["--format", "json"], {}, 2, "does not go with --format"),
])
def test_refusals(browser, calls, arguments, environment, status, message):
    browser.open("-i", calls, *arguments, **environment).wait_for(message)
    browser.check_ended(status)


def test_it_needs_a_terminal(calls):
    assert "needs a terminal" in itrace("report", "--tui", "-i", calls, status=2).stderr
    assert "exact" in itrace("report", "--tui", "--stdio", "-i", calls).stdout
