"""The native thread pool, under many callers, changing sizes and fork."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.schedule_cases import threads

import ixir as ix


@ix.jit
def increment(x):
    x += 1


def test_every_element_is_visited_once_on_any_number_of_threads():
    x, counts = np.zeros(300_001, np.int32), [1, 2, 3, 5, 8, 33, 2, 1]
    for count in counts:
        with threads(count):
            for _ in range(10):
                increment(x)
    assert (x == 10 * len(counts)).all()


def test_many_callers_share_the_pool_while_it_is_resized():
    def caller(number):
        x = np.full(300_001, number, np.int32)
        for trip in range(60):
            if number == 0:
                ix.set_num_threads(1 + trip % 5)
            increment(x)
        return x.min(), x.max()

    with threads(4), ThreadPoolExecutor(6) as callers:
        assert list(callers.map(caller, range(6))) == [(number + 60, number + 60) for number in range(6)]


FORKING = """
import os, threading
import numpy as np
import ixir as ix

ix.set_num_threads(3)
double, x, stop = ix.jit(lambda x: x * 2), np.arange(400_000), threading.Event()
double(x)

def keep_busy():
    while not stop.is_set():
        double(x)

threading.Thread(target=keep_busy, daemon=True).start()
for number in range(6):
    if (child := os.fork()) == 0:
        function = double if number else ix.jit(lambda x: x + x)
        os._exit(int(not all((function(x) == 2 * x).all() for _ in range(5))))
    assert os.waitpid(child, 0)[1] == 0
stop.set()
print("done")
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_job_has_a_working_pool():
    finished = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=300)
    assert (finished.returncode, finished.stdout) == (0, "done\n"), finished.stderr


@pytest.mark.parametrize("count", [0, -1, 1025])
def test_a_bad_number_of_threads_changes_nothing(count):
    before = ix.get_num_threads()
    with pytest.raises(ValueError, match="from 1 to 1024"):
        ix.set_num_threads(count)
    assert ix.get_num_threads() == before


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these masks")
@pytest.mark.parametrize(("calls", "pause"), [(5, 0.01), (400, 0)], ids=["woken", "crowded"])
def test_a_thread_gets_all_its_cores_back(calls, pause):
    """With more threads than cores, some lose theirs in the middle of a part."""

    def masks():
        return {frozenset(os.sched_getaffinity(int(task))) for task in os.listdir("/proc/self/task")}

    x, before = np.zeros(3_000_001, np.int32), masks()
    with threads(min(2 * len(os.sched_getaffinity(0)), 64)):
        for _ in range(calls):
            increment(x)
            time.sleep(pause)
    deadline = time.monotonic() + 30
    while masks() != before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert masks() == before and (x == calls).all()
