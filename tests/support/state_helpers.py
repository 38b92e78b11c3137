"""Another module, for the tests of state that is reached through modules."""

import numpy as anything
from numpy import zeros

TABLE = anything.arange(4.0)
calls = 0


def histogram(indices):
    global calls
    calls += 1
    counts = zeros(4)
    anything.add.at(counts, indices, TABLE[indices])
    return counts
