"""A pytest plugin that repeats under `jit` the NumPy calls and subscripts of the tests that it is run with.

`make test-numpy` runs it on NumPy's own installed tests. Those only supply the calls: the run fails where a call
compiles to anything but NumPy's outcome or a refusal.
"""

import ast
import math
import os
import traceback
import types
from collections import Counter

import pytest
from interception import OBSERVER, Observer, Rewriter
from replay import AGREED, FAULTS, REFUSED, SKIPPED, Program, judge
from support.harness import BACK_ENDS

_FIRST_CALLS = 8


def pytest_addoption(parser):
    parser.addoption("--every-call", action="store_true", help="repeat all calls of a line, and not only a sample")
    parser.addoption("--raising", action="store_true", help='repeat the calls under np.errstate(all="raise")')


def pytest_configure(config):
    os.environ["NPY_AVAILABLE_MEM"] = "500MB"  # NumPy then skips its tests of many gigabytes
    config.pluginmanager.register(Session(config.getoption("every_call"), config.getoption("raising")))


class ObservedModule(pytest.Module):
    def __init__(self, *, observer, **options):
        super().__init__(**options)
        self._observer = observer

    def _getobj(self):
        module = types.ModuleType(self.path.stem)
        vars(module).update({"__file__": str(self.path), OBSERVER: self._observer})
        tree = ast.fix_missing_locations(Rewriter().visit(ast.parse(self.path.read_bytes())))
        exec(compile(tree, self.path, "exec"), vars(module))
        module.HAS_REFCOUNT = False  # the observer holds references, and a test that counted them would end early
        return module


class Session:
    def __init__(self, repeats_all, is_raising):
        self._repeats_all, self._is_raising = repeats_all, is_raising
        self._verdicts = Counter()
        self._faults = {}  # the first of each kind on each line
        self._seen = set()
        self._calls = Counter()  # of each line, in this test
        self._is_busy = False

    def _observe(self, template, args, kwargs):
        if self._is_busy:  # a test's own function, which a repeated call has called
            return
        frame, line = next((frame, line) for frame, line in traceback.walk_stack(None) if OBSERVER in frame.f_globals)
        place = f"{'/'.join(frame.f_code.co_filename.split(os.sep)[-3:])}:{line}"
        count = self._calls[place, template] = self._calls[place, template] + 1
        # The square numbers sample a long loop from end to end.
        if not (self._repeats_all or count <= _FIRST_CALLS or math.isqrt(count) ** 2 == count):
            return
        self._is_busy = True
        try:
            for literals in (True, False):
                program = Program.of(template, args, kwargs, literals=literals)
                self._replay(program.raising() if self._is_raising else program, place)
        finally:
            self._is_busy = False

    def _replay(self, program, place):
        if (text := str(program)) in self._seen:
            return
        self._seen.add(text)
        for back_end in BACK_ENDS:
            verdict, detail = judge(program, back_end)
            self._verdicts[verdict] += 1
            if verdict in FAULTS:
                self._faults.setdefault(f"{verdict} on {back_end} at {place}", f"\n    {text}\n    {detail}")

    def pytest_pycollect_makemodule(self, module_path, parent):
        return ObservedModule.from_parent(parent, path=module_path, observer=Observer(self._observe))

    def pytest_runtest_setup(self):
        self._calls.clear()

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("calls repeated under jit")
        for fault, example in self._faults.items():
            terminalreporter.line(fault + example)
        kinds = (AGREED, REFUSED, SKIPPED, *FAULTS)
        terminalreporter.line(", ".join(f"{self._verdicts[kind]} {kind}" for kind in kinds))

    def pytest_sessionfinish(self, session):
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            has_passed = self._verdicts[AGREED] and not self._faults
            session.exitstatus = pytest.ExitCode.OK if has_passed else pytest.ExitCode.TESTS_FAILED
