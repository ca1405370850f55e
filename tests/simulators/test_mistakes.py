"""Each realistic mistake gets a message that names its cause."""

import random
from typing import NamedTuple

import numpy as np
import pytest

import tdkit as td

RARE = 5000  # a state that the checker's short trial does not reach
PRICES = np.array([1.0, 2.0])
SEEN = []


def build(step=None, legal=None, field=0, **more):
    class Faulty(NamedTuple):
        n_actions: int = 2
        extra: object = field

    methods = {"reset": lambda self, rng: 0, "step": step or fine, "legal": legal} | more
    for name, method in methods.items():
        if method:
            setattr(Faulty, name, method)
    return td.simulator(Faulty)()


def fine(self, state, action, rng):
    return state + 1, 0.0, False


def no_return(self, state, action, rng):  # noqa: RET503
    if action == 0:
        return state, 0.0, False


def two_values(self, state, action, rng):
    return state, 0.0


def swapped(self, state, action, rng):
    return state, True, -1.5


def becomes_fractional(self, state, action, rng):
    return state + 0.5, 0.0, False


def rarely_fractional(self, state, action, rng):
    return state + (0.5 if state == RARE else 1), 0.0, False


def becomes_a_list(self, state, action, rng):
    return [state, 1], 0.0, False


def nan_reward(self, state, action, rng):
    return state, np.nan, False


def rarely_nan(self, state, action, rng):
    return state + 1, np.nan if state == RARE else 0.0, False


def out_of_range(self, state, action, rng):
    return state + 1, PRICES[state], False


def rarely_out_of_range(self, state, action, rng):
    return state + 1, PRICES[10**9 * (state == RARE)], False


def numpy_generator(self, state, action, rng):
    return state, np.random.rand() if state == RARE else 0.0, False  # noqa: NPY002


def python_generator(self, state, action, rng):
    return state, random.random(), False


def remembers(self, state, action, rng):
    SEEN.append(state)
    return len(SEEN), 0.0, False


def changes_a_field(self, state, action, rng):
    self.extra[0] += 1
    return state, 0.0, False


def draws_what_rng_lacks(self, state, action, rng):
    return state, rng.vonmises(0, 2), False


def draws_with_an_unknown_keyword(self, state, action, rng):
    return state, rng.normal(mean=2), False


def rarely_divides_by_zero(self, state, action, rng):
    return state + 1, min(1.0, 1 / (state - RARE)), False


def rarely_outgrows_its_state(self, state, action, rng):
    return np.uint64(state) + np.uint64(2**63 if state == RARE else 1), 0.0, False


def rarely_complements(self, state, action, rng):
    return state + 1, 1.0 * ~(action > 0) if state == RARE else 0.0, False


def raised_by_200(cells):
    return cells + 200


def differs_when_compiled(self, state, action, rng):
    return state, 1.0 * raised_by_200(np.full(2, 100, np.uint8))[action], False


def uses_a_library(self, state, action, rng):
    return state, float(len(str(sorted({"a": 1}.items(), key=repr)))), False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": no_return}, "step has no return on some path"),
        ({"step": two_values}, "return next_state, reward, terminated"),
        ({"step": swapped}, "for terminated"),
        ({"step": becomes_fractional}, r"changes the type of the state, from \(an int\) to 0.5"),
        ({"step": rarely_fractional}, "state changes type"),
        ({"step": becomes_a_list}, "flat tuple"),
        ({"step": nan_reward}, "reward of nan"),
        ({"step": rarely_nan}, "reward is NaN"),
        ({"legal": lambda self, state, action: state < 3}, "allows no action in state 3"),
        ({"legal": lambda self, state, action: state < RARE}, "allows no action"),
        ({"step": out_of_range}, r"test_mistakes.py, line \d+ .*PRICES\[state\].* IndexError"),
        ({"step": rarely_out_of_range}, "IndexError.*compiled=False"),
        ({"step": numpy_generator}, "global random generator"),
        ({"step": python_generator}, "global random generator"),
        ({"step": remembers}, "remembers something"),
        ({"step": changes_a_field, "field": [1, 2]}, "fields are parameters"),
        ({"step": changes_a_field, "field": np.zeros(1)}, "fields are parameters"),
        ({"step": draws_what_rng_lacks}, "vonmises.*compiled=False"),
        ({"step": draws_with_an_unknown_keyword}, "NumPy's order"),
        ({"step": rarely_divides_by_zero}, "division by zero in rarely_divides_by_zero"),
        ({"step": rarely_complements}, r"line \d+ .*write `not`"),
        ({"step": rarely_outgrows_its_state}, "does not fit in int64 in a state"),
        ({"step": differs_when_compiled}, r"step gives \(0, 44.0, .* Python but \(0, 300.0"),
        ({"step": uses_a_library}, r"line \d+ .*does not compile.*compiled=False"),
        ({"step": lambda self, state, action: 0}, r"def step\(self, state, action, rng\)"),
        ({"reset": None}, r"def reset\(self, rng\)"),
        ({}, "do not end"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(td.InputError, match=message) as caught:
        td.train(build(**options), episodes=20)
    assert len(str(caught.value)) < 450


def test_uncompiled_mode_runs_anything_and_gives_the_real_traceback():
    assert td.train(td.make(build(uses_a_library), compiled=False), steps=9).q.max() > 0
    with pytest.raises(IndexError) as caught:
        td.train(td.make(build(rarely_out_of_range), compiled=False), steps=2 * RARE)
    assert caught.traceback[-1].name == "rarely_out_of_range"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: td.simulator(type("Plain", (), {})), "NamedTuple"),
        (lambda: td.make(NamedTuple("Bare", [])), "@simulator"),
        (lambda: td.make(build(), size=3), "its fields are n_actions, extra"),
        (lambda: td.train(build(), td.AfterstateTD()), "move and reply"),
        (lambda: td.train(build(), initial=[1, 2]), "no numbers"),
        (lambda: td.solve(build()), "explore"),
        (lambda: td.evaluate(build(), [0, 1]), "function of the state"),
        (lambda: td.evaluate("tic-tac-toe", lambda board: 0), "illegal"),
        (
            lambda: td.Agent.from_result(td.train(build(), steps=1)),
            "cannot keep a simulator's table",
        ),
    ],
)
def test_what_does_not_apply_is_refused(call, message):
    with pytest.raises(td.InputError, match=message):
        call()
