"""The values of a chain as sums over its steps, one backup for each.

What a further step adds to any state lies between the least and the most that the last one added,
discounted (MacQueen, 1966). In a chain that mixes quickly the two soon agree, which gives the rest
of the sum in far fewer passes through memory than solving the equations takes.
"""

import itertools
import math

from tdkit.arrays import Floats
from tdkit.mdp.process import Process

AIM = 1e-8  # the error to prove, as a part of the largest value
_STRIDE = 8  # steps between two looks at the bounds
_LEAST_GAIN = 3.0  # in each stride, or the equations are faster


def within(chain: Process, steps: int, aim: float = 0.0) -> Floats:
    """The values of so many steps."""
    found = _summed(chain, steps, aim)
    assert found is not None
    return found


def discounted(chain: Process) -> Floats | None:
    """The values of all steps, or None if the chain mixes too slowly to find them this way."""
    return _summed(chain, math.inf, AIM)


def _summed(chain: Process, steps: float, aim: float) -> Floats | None:
    v, earlier, gamma = chain.zeros(), chain.zeros(), chain.objective.gamma
    states, previous = slice(None if chain.terminates else -1), math.inf
    for step in itertools.takewhile(lambda step: step <= steps, itertools.count(1)):
        v, earlier = chain.backup(v, out=earlier), v
        if step % _STRIDE:
            continue
        added, left = (v - earlier)[states], steps - step
        low, high = added.min(), added.max()
        weight = left if gamma == 1 else (1 - gamma**left) * gamma / (1 - gamma)
        rest, error = weight * (high + low) / 2, weight * (high - low) / 2
        if error <= aim * max(abs(v[states].max() + rest), abs(v[states].min() + rest)):
            v[:-1] += rest
            return v
        if steps == math.inf and not error < previous / _LEAST_GAIN:
            return None
        previous = error
    return v
