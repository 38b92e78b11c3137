"""Arrays and objects that a function reaches through globals, closures, defaults and attributes."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import logging
import sys
import threading
import types

import numpy as np
import pytest
from support import state_helpers
from support.harness import BACK_ENDS, assert_same

import ixir as ix

X = np.arange(4.0)
WEIGHTS = np.ones(4)
SCALE = 2.0


def assert_same_history(scenario, calls=4):
    """`scenario()` gives a function of the step number, and a way to look at the state that it changes."""
    for compiled in BACK_ENDS.values():
        (plain, look), (function, look_compiled) = scenario(), scenario()
        jitted = compiled(function)
        for step in range(calls):
            assert_same(jitted(X + step), plain(X + step))
            assert_same(look_compiled(), look())


def test_changed_and_rebound_globals_are_seen(monkeypatch):
    weighted = ix.jit(lambda x: x * WEIGHTS * SCALE)
    assert_same(weighted(X), X * 2)
    monkeypatch.setitem(globals(), "WEIGHTS", np.ones(4))
    WEIGHTS[1] = 5
    assert_same(weighted(X), X * WEIGHTS * 2)
    assert weighted.cache_info().misses == 1
    for scale in (3.0, 4.0, 5.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert_same(weighted(X), X * WEIGHTS * scale)
    assert weighted.cache_info().misses == 2
    monkeypatch.setitem(globals(), "WEIGHTS", np.ones((2, 1), np.float32))
    assert_same(weighted(X), X * WEIGHTS * 5)


def test_a_captured_array_that_python_reads_is_guarded():
    shape = np.array([2, 3])
    zeros = ix.jit(lambda: np.zeros(tuple(shape.tolist())))
    assert zeros().shape == (2, 3)
    shape[0] = 5
    assert zeros().shape == (5, 3)


def test_helpers_in_other_modules(monkeypatch):
    monkeypatch.setattr(state_helpers, "calls", 0)

    @ix.jit
    def count(i):
        import numpy

        return state_helpers.histogram(numpy.asarray(i))

    indices = np.array([1, 3, 3])
    for _ in range(3):
        assert_same(count(indices), np.array([0.0, 1, 0, 6]))
    assert state_helpers.calls == 3
    monkeypatch.setattr(state_helpers, "histogram", lambda i: -i)
    assert_same(count(indices), -indices)


def test_closures_and_defaults_are_written():
    def scenario():
        total, steps = np.zeros(4), 0
        log = np.zeros((2, 2))

        def step(x, log=log):
            nonlocal steps, total
            steps += 1
            total += x
            log.T[steps % 2] = total[1:3]
            return total[::2] * steps

        return step, lambda: (total, steps, log)

    assert_same_history(scenario)


def test_a_new_closure_of_the_same_code_needs_no_compilation():
    apply = ix.jit(lambda f, x: f(x))
    for table in (X * 2, X * 3, X + 1):
        assert_same(apply(lambda x, table=table: x + table, X), X + table)
    assert apply.cache_info().misses == 1


class Mode(enum.Enum):
    TRAIN = 1


class Base:
    made = 0

    def __init__(self):
        self.w = np.ones(4)
        self.history = []
        type(self).made += 1

    def loss(self, x):
        return ((self.w - x) ** 2).sum()

    @staticmethod
    def gradient(w, x):
        out = np.empty(4)
        out[:] = 2 * (w - x)
        return out


class Model(Base):
    rate = 0.25

    def __init__(self):
        super().__init__()
        self.step = 0
        self.mode = Mode.TRAIN
        self.stats = {"seen": 0}

    @property
    def decayed(self):
        return self.rate / (1 + self.step)

    def loss(self, x):
        return super().loss(x) + 1

    def train(self, x):
        assert isinstance(self, Base) and self.mode is Mode.TRAIN
        self.history.append(self.loss(x))
        self.w = self.w - self.decayed * self.gradient(self.w, x)
        self.step += 1
        self.stats["seen"] += len(x)
        self.last = self.w
        return self.w


def test_state_on_objects_takes_effect_on_every_call():
    def scenario():
        model = Model()
        return model.train, lambda: (model.w, model.history, model.step, model.stats, model.last is model.w)

    assert_same_history(scenario)
    model = Model()
    train = ix.jit(model.train)
    for _ in range(20):
        assert train(X) is model.w
    assert train.cache_info().misses == 2


@dataclasses.dataclass(slots=True)
class Slotted:
    buffer: np.ndarray
    count: int = 0


def test_slots_namespaces_and_containers():
    def scenario():
        slotted, space = Slotted(np.zeros(4)), types.SimpleNamespace(total=0.0, spare=1)
        queue, seen, totals = [X, X * 2], set(), collections.defaultdict(float)

        def step(x):
            slotted.buffer[slotted.count] = x[1]
            slotted.count += 1
            space.total += x.sum()
            if hasattr(space, "spare"):
                del space.spare
            queue.append(queue.pop(0) + x)
            seen.add("step")
            totals["a"] += 0.5
            return copy.deepcopy(slotted).buffer, sum(queue), sorted(vars(space))

        return step, lambda: (slotted.buffer, slotted.count, vars(space), queue, seen, dict(totals))

    assert_same_history(scenario)


def test_objects_made_inside_are_real_outside():
    before = Model.made

    @ix.jit
    def make(x):
        model = Model()
        model.w[x.astype(int)] = -x
        return model

    first, second = make(X), make(X)
    assert type(first) is Model and first.history is not second.history and Model.made == before + 2
    assert_same(first.w, -X)


def test_decorated_and_cached_helpers():
    def doubled(function):
        @functools.wraps(function)
        def wrapper(*args):
            return 2 * function(*args)

        return wrapper

    @doubled
    @functools.lru_cache
    def ramp(n):
        return np.arange(n) + WEIGHTS

    assert_same(ix.jit(lambda x: ramp(4)[x.astype(int)])(X), 2 * (X + 1))


def test_library_decorators_hide_no_state():
    def scenario():
        state = types.SimpleNamespace(depth=0)

        @functools.cache
        def buffer(n):
            return np.zeros(n)

        @contextlib.contextmanager
        def counted():
            state.depth += 2
            yield
            state.depth -= 1

        @np.errstate(divide="ignore")
        def step(x):
            with counted():
                buffer(4)[:] += x
                return buffer(4) * state.depth

        return step, lambda: (state.depth, buffer(4))

    assert_same_history(scenario)


class Settings(dict):
    __getattr__ = dict.__getitem__


def test_dict_subclasses_object_keys_and_order():
    def scenario():
        layer, settings = Model(), Settings(rate=0.5)
        momenta, recent = {layer: np.zeros(4)}, collections.OrderedDict(a=1, b=2, c=3)

        def step(x):
            momenta[layer] = momenta.get(layer, 100) + settings.rate * x
            settings["rate"] += 1
            recent.move_to_end(next(iter(recent)))
            return Settings(x=x, first=next(iter(recent)))

        return step, lambda: (list(momenta.values()), settings, recent)

    assert_same_history(scenario)


def test_a_new_override_is_seen(monkeypatch):
    model = Model()
    gradient = ix.jit(lambda x: model.gradient(x, 1))
    assert_same(gradient(X), 2 * (X - 1))
    monkeypatch.setattr(Model, "gradient", lambda self, w, x: -w, raising=False)
    assert_same(gradient(X), -X)


def test_a_captured_array_may_be_an_argument_too():
    table = np.arange(4.0)

    @ix.jit
    def bump(x):
        x += 1
        return table * 1

    assert_same(bump(X.copy()), X)
    assert_same(bump(table), X + 1)
    assert_same(bump(table[::-1]), X + 2)


def test_changes_to_objects_before_a_run_time_error_are_kept():
    def scenario():
        state = types.SimpleNamespace(step=0, total=np.zeros(4), losses=[])

        def step(x):
            state.step += 1
            state.total += x
            state.losses.append(state.total.sum())
            picked = x[x.astype(int)]
            state.step += 10
            return picked

        return state, step

    for compiled in BACK_ENDS.values():
        (expected, plain), (state, step) = scenario(), scenario()
        for function in (plain, compiled(step)):
            function(X)
            with pytest.raises(IndexError, match="index 4"):
                function(X + 1)
        assert_same(vars(state), vars(expected))


def test_other_threads_see_nothing_of_a_trace():
    seen, model, logger = [], Model(), logging.getLogger("pause")
    tracing, looked = threading.Event(), threading.Event()

    class Pause:
        """Logging happens while tracing, so a stream can hold the trace still."""

        def write(self, text):
            tracing.set()
            looked.wait(60)

    def look():
        tracing.wait(60)
        seen.extend([type(np.zeros(1)), type(WEIGHTS), type(model.w), model.step, scaled(X)[1]])
        looked.set()

    def function(x):
        model.step += 1
        logger.error(WEIGHTS + model.w)
        return x + 1

    scaled = ix.jit(lambda x: x * 2)
    scaled(X)
    thread = threading.Thread(target=look)
    thread.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logger, "handlers", [logging.StreamHandler(Pause())])
        ix.jit(function)(X)
    thread.join()
    assert seen == [np.ndarray, np.ndarray, np.ndarray, 0, 2.0]
    assert model.step == 1


class Stencil(enum.Enum):
    SMOOTH = (2, [0.25, 0.75])

    def __init__(self, width, taps):
        self.width, self.last = width, np.zeros(2)

    @property
    def taps(self):
        return np.array(self.value[1]) * SCALE


def test_what_an_enum_holds_is_not_stale(monkeypatch):
    def apply(stencil, x):
        before = stencil.last.copy()
        if stencil is Stencil.SMOOTH and stencil.name == "SMOOTH":
            stencil.last[:] = x[: stencil.width] * stencil.taps
        return before

    compiled, held = ix.jit(apply), Stencil.SMOOTH.last
    for scale in (2.0, 3.0, 4.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        Stencil.SMOOTH.value[1].reverse()
        before = held.copy()
        assert_same(compiled(Stencil.SMOOTH, X), before)
        assert_same(held, X[:2] * Stencil.SMOOTH.taps)


def test_a_change_of_an_enum_is_refused():
    def widen():
        Stencil.SMOOTH.width += 1

    with pytest.raises(ix.TraceError, match="a change of `width`"):
        ix.jit(widen)()
    assert Stencil.SMOOTH.width == 2


class Gain(float):
    @property
    def scaled(self):
        return self * SCALE


def test_objects_without_twins_are_not_stale(monkeypatch):
    gain, table, log = Gain(3), np.zeros(2, [("rate", "f8")]), logging.getLogger(f"{__name__}.quiet")
    record, model = table[0], Model()
    models = frozenset([model, "other"])

    readers = [
        lambda x: x * gain.scaled,
        lambda x: x * getattr(Stencil.SMOOTH, "taps")[0],  # noqa: B009
        lambda x: x * record["rate"],
        lambda x: x * sum(one.step for one in models if one != "other"),
        lambda x: x * log.isEnabledFor(25),
        lambda x: x * len(sys.argv),
        lambda x: x * sys.modules[__name__].SCALE,
        lambda x: x * eval("SCALE"),
    ]
    compiled = [*map(ix.jit, readers)]
    for step in (1, 2, 3):
        monkeypatch.setitem(globals(), "SCALE", float(step))
        monkeypatch.setattr(sys, "argv", ["x"] * step)
        table["rate"] = model.step = step
        log.setLevel(10 * step)
        for jitted, plain in zip(compiled, readers):
            assert_same(jitted(X), plain(X))


def test_an_enum_that_the_function_defines():
    def weighted(x):
        class Side(enum.Enum):
            LEFT = 2

            def __init__(self, weight):
                self.weighted = x * weight

        return Side.LEFT.weighted

    assert_same(ix.jit(weighted)(X), X * 2)
