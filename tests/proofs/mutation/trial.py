"""The pytest plugin that collects once, and then tries each mutant in a fork."""

import gc
import inspect
import os
import re
import signal
import sys
import time
import tomllib
import traceback
from collections import Counter, defaultdict
from contextlib import contextmanager
from multiprocessing import Pipe
from pathlib import Path

import pytest

from . import loading
from .mutants import mutants

EDGES, EXPLORER = "tests/run/behaviour/test_edges.py", "tests/proofs/test_explorer.py"
FILES = [
    "tests/lifecycle/test_table.py",
    "tests/run/behaviour",
    "tests/run/test_steps.py",
    "tests/run/test_returned_failures.py",
    "tests/store/test_sqlite.py",
    "tests/drivers/test_async.py",
    "tests/drivers/test_batch.py",
    "tests/adapters/test_mock.py",
    EXPLORER,
]
# The drivers share the steps, so one is enough. Tests that plant faults of their own say little.
# The rest are too slow to run for each mutant.
LEFT_OUT = re.compile(
    r"behaviour/.*\[.*\b(async|batch)\b|planted|test_removing|test_merging|test_the_script"
    r"|test_every_row_of|settles_it\[(faults|orders|observe)\]"
    r"|postgresql|test_the_promises_hold_with_more|test_brute_force|test_out_of_requested_every_mix"
)
# A survivor costs every test that reaches it, so one that is expected gets only the likeliest.
BRIEF_S = 2.5


def listed():
    groups = tomllib.loads(Path(__file__).with_name("unchanged.toml").read_text())
    return {name for group in groups.get("unchanged", []) for name in group["mutants"]}


@contextmanager
def forked(work):
    """Run `work(send)` in a child, and give the end of the pipe at which its messages arrive."""
    ours, theirs = Pipe(duplex=False)
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            work(theirs.send)
        except BaseException:
            theirs.send(traceback.format_exc())
        finally:
            os._exit(0)
    theirs.close()
    try:
        yield ours
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        ours.close()


class Trial:
    def __init__(self, texts, hasty, verbose):
        self.texts, self.hasty, self.verbose = texts, hasty, verbose
        self.sources = {name: inspect.getsource(sys.modules[name]) for name in loading.MODULES}
        self.seconds, self.cost, self.reaches, self.killers = {}, {}, {}, defaultdict(Counter)
        self.passed = self.succeeded = False

    def pytest_runtest_logreport(self, report):
        self.passed &= not report.failed

    def run(self, test):
        self.passed = True
        loading.forget_answers()
        test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
        return self.passed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        if session.testsfailed:
            pytest.exit("The tests could not be collected.")
        gc.freeze()
        self.survey([test for test in session.items if not LEFT_OUT.search(test.nodeid)])
        self.succeeded = self.try_all()
        return True

    def survey(self, tests):
        """Note what each test reaches. It is the control too: loading alone fails no test."""

        def work(send):
            reached = set()
            for name, source in self.sources.items():
                loading.load(name, loading.with_probes(name, source, reached))
            for test in tests:
                reached.clear()
                start, cpu = time.monotonic(), time.process_time()
                passed = self.run(test)
                send((passed, time.monotonic() - start, time.process_time() - cpu, reached.copy()))

        with forked(work) as pipe:
            for test in tests:
                if isinstance(message := pipe.recv(), str):
                    pytest.exit(message)
                passed, self.seconds[test], self.cost[test], self.reaches[test] = message
                if not passed:
                    pytest.exit(f"{test.nodeid} fails with no mutant.")

    def tests_for(self, mutant, brief):
        """Those that reach it, likeliest killer first. Any test may depend on a module's data."""
        place = mutant.module, mutant.statement
        tests = [test for test, lines in self.reaches.items() if place in lines]
        if mutant.statement is None or mutant.scope in ("_build", "_conditions"):
            tests = list(self.reaches)
        words = set(re.findall("[a-z]{4,}", mutant.name.lower()))
        here, near = self.killers[place], self.killers[mutant.module, mutant.scope]

        def unlikeliness(test):
            shared = len(words.intersection(re.findall("[a-z]{4,}", test.nodeid)))
            aimed = test.nodeid.startswith((EDGES, "tests/run/test_steps.py"))
            odds = 1 + 30 * bool(here[test]) + 10 * bool(near[test]) + 10 * shared + 10 * aimed
            return test.nodeid.startswith(EXPLORER), (self.seconds[test] + 0.01) / odds

        spent = 0
        for test in sorted(tests, key=unlikeliness):
            yield test
            spent += self.cost[test]
            if brief and spent > BRIEF_S:
                return

    def judge(self, mutant, brief):
        """What became of it, and the test that saw to that."""
        tests = list(self.tests_for(mutant, brief))
        tree = mutant.apply(self.sources[mutant.module])
        # Here, so that a fault of the mutator stops the run and is not counted as a kill.
        compile(tree, mutant.name, "exec")

        def work(send):
            loading.load(mutant.module, tree)
            send(True)
            for test in tests:
                send(self.run(test))

        with forked(work) as pipe:
            if pipe.recv() is not True:
                return "failed to import", None
            for test in tests:
                if not pipe.poll(3 + 5 * self.seconds[test]):
                    return "hung a test", test
                try:
                    passed = pipe.recv()
                except EOFError:
                    passed = False
                if passed is not True:
                    self.killers[mutant.module, mutant.statement][test] += 1
                    self.killers[mutant.module, mutant.scope][test] += 1
                    return "failed a test", test
        return "survived", None

    def try_all(self):
        every = [mutant for source in self.sources.items() for mutant in mutants(*source)]
        chosen = [m for m in every if not self.texts or any(t in m.name for t in self.texts)]
        expected, fates, faults = listed(), Counter(), 0
        print(f"{len(chosen)} mutants, {len(self.reaches)} tests")
        for name in sorted(expected - {mutant.name for mutant in every}):
            faults += 1
            print(f"LISTED, BUT NO SUCH MUTANT  {name}")
        for mutant in chosen:
            is_listed = mutant.name in expected
            fate, test = self.judge(mutant, is_listed or self.hasty)
            fates["survived, as listed" if is_listed and fate == "survived" else fate] += 1
            is_fault = is_listed != (fate == "survived")
            faults += is_fault
            if is_fault or self.verbose:
                label = f"listed, but {fate}" if is_listed and is_fault else fate
                by = f"  [{test.name}]" if test else ""
                print(f"{label.upper() if is_fault else label}  {mutant.name}{by}")
        for fate, count in fates.most_common():
            print(f"{count:5} {fate}")
        return bool(chosen) and not faults
