"""Under a limit on memory a call gives its result or raises `MemoryError`. IXIR_TEST_MEMORY_STEP is in MiB."""

import os
import sys

import pytest
from support.processes import output_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits")
STEP = os.environ.get("IXIR_TEST_MEMORY_STEP")

# Each limit gets a forked child, which says "r" for a result and "m" for a `MemoryError`.
LIMITED = """
import os, resource, threading

resource_name, case, most, step = sys.argv[1:]
x = np.ones((300, 300))

def product(x):
    return x @ x

def long(x):
    for k in [1.0] * 6:
        x = np.sin(x[::-1]).cumsum(0) * 0 + k
    return x * 300

def table(x):
    return np.hanning(1_000_000)[x.astype(int)].round() + 300

functions = {"long": ix.jit(long, dialect="stablehlo"), "table": ix.jit(table, dialect="stablehlo")}
function = functions.get(case, ix.jit(product))
if case != "import":
    ix.jit(lambda x: x + 1)(x[0])
if case == "compiled":
    function(x)

def attempt():
    try:
        outcomes.append("r" if (function(x) == 300).all() else "wrong")
    except MemoryError:
        outcomes.append("m")

def child(room):
    limit, field = getattr(resource, resource_name), {"RLIMIT_AS": 0, "RLIMIT_DATA": 5}[resource_name]
    go = threading.Lock()
    go.acquire()
    if case == "small stack":
        threading.stack_size(256 << 10)
        (thread := threading.Thread(target=lambda: (go.acquire(), attempt()))).start()
    with open("/proc/self/statm") as file:
        now = int(file.read().split()[field]) * resource.getpagesize()
    before = resource.getrlimit(limit)
    resource.setrlimit(limit, (now + room, before[1]))
    if case == "many threads":
        ix.set_num_threads(64)
    go.release()
    thread.join() if case == "small stack" else attempt()
    resource.setrlimit(limit, before)
    attempt()
    assert outcomes[1] == "r", outcomes
    print(outcomes[0], flush=True)

outcomes = []
for room in [*np.arange(0, int(most), float(step)), int(most)]:
    if (pid := os.fork()) == 0:
        try:
            child(int(room * 2**20))
            os._exit(0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert (status := os.waitpid(pid, 0)[1]) == 0, f"status {status} with {room} MiB"
"""


@pytest.mark.parametrize(
    ("limit", "case", "most", "step"),
    [
        ("RLIMIT_AS", "product", 45, 6),
        ("RLIMIT_DATA", "product", 45, 15),
        ("RLIMIT_AS", "import", 300, 50),
        ("RLIMIT_AS", "small stack", 350, 70),
        ("RLIMIT_AS", "many threads", 400, 130),
        ("RLIMIT_AS", "long", 90, 45),
        ("RLIMIT_AS", "table", 160, 40),
    ],
)
def test_no_limit_ends_the_process_and_the_function_works_once_it_is_lifted(limit, case, most, step):
    outcomes = output_of(LIMITED, limit, case, most, STEP or step).split()
    assert (outcomes[0], outcomes[-1], set(outcomes)) == ("m", "r", {"m", "r"})


def test_a_compiled_product_needs_little_more_than_its_result():
    outcomes = output_of(LIMITED, "RLIMIT_AS", "compiled", 2, STEP or 0.5).split()
    assert outcomes[-1] == "r" and set(outcomes) <= {"m", "r"}
