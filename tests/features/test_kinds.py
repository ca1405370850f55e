"""Which features each kind lists."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import tdkit as td
from tdkit.features.base import Domain

PLANE = spaces.Box(0, 1, (2,))


def fitted(features, low, high, whole=False):
    low, high = np.array(low, float), np.array(high, float)
    return features.fitted(Domain(low, high, np.full(len(low), whole), None, lambda: None))


def shared(features, one, other):
    return int((features.active_in(one) == features.active_in(other)).sum())


def test_tiles_are_shared_in_proportion_to_nearness():
    tiles = fitted(td.Tiles(16, 8), [0, 0], [1, 1])
    for steps in range(17):
        for axis in np.eye(2):
            start = np.array([0.301, 0.401])
            assert shared(tiles, start, start + axis * steps / 128) == 16 - steps


def test_the_offsets_do_not_favour_the_diagonal():
    tiles, rng = fitted(td.Tiles(16, 8), [0, 0], [1, 1]), np.random.default_rng(0)
    starts = rng.uniform(0.2, 0.8, (200, 2))
    along, across = (
        np.mean([shared(tiles, start, start + np.array([1, sign]) / 16) for start in starts])
        for sign in (1, -1)
    )
    assert along == pytest.approx(4, abs=0.5)
    assert across == pytest.approx(4, abs=0.5)


@settings(deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-1e300, 1e300)] * 2), st.sampled_from([2**20, 100]))
def test_any_state_has_features_within_the_limit(state, limit):
    tiles = fitted(td.Tiles(16, 8, limit=limit), [0, -np.inf], [1, np.inf])
    active = tiles.active_in(state)
    assert len(active) == 16
    assert active.max() < tiles.n_features == min(limit, 16 * 81)


def test_hashed_tiles_collide_no_more_than_chance():
    exact, hashed = (fitted(td.Tiles(16, 60, limit=n), [0, 0], [1, 1]) for n in (2**20, 50_000))
    states = np.random.default_rng(0).random((1000, 2))
    tiles, slots = (len({n for s in states for n in f.active_in(s)}) for f in (exact, hashed))
    assert slots == pytest.approx(50_000 * -np.expm1(-tiles / 50_000), rel=0.02)


def test_an_open_number_is_resolved_beyond_its_usual_range():
    tiles = fitted(td.Tiles(16, 8), [0, -np.inf], [1, np.inf])
    assert (tiles.open, tiles.low[1], tiles.high[1]) == ((False, True), -1, 1)
    assert shared(tiles, [0.5, 2], [0.5, 20]) == 0
    assert shared(tiles, [2, 0], [20, 0]) == 16


def test_bins_are_even_and_take_in_both_ends():
    bins = fitted(td.Bins(4), [-1], [1])
    assert [int(*bins.active_in(x)) for x in (-1, -0.51, -0.5, 0.49, 1, 7)] == [0, 0, 1, 2, 3, 3]


@pytest.mark.parametrize("values", [3, 4])
def test_n_tuples_tell_apart_exactly_what_their_cells_do(values):
    tuples = [(0, 1), (0, 2, 3)]
    network = fitted(td.NTuples(tuples, values), [0] * 4, [values] * 4, whole=True)
    boards = np.indices([values] * 4).reshape(4, -1).T
    pairs = {
        (which, *board[list(cells)], int(network.active_in(board)[which]))
        for board in boards
        for which, cells in enumerate(tuples)
    }
    assert sorted(pair[-1] for pair in pairs) == list(range(values**2 + values**3))
    for board in [0, 0, 0, values], [0, -1, 0, 0]:
        with pytest.raises(td.InputError, match="not a valid state"):
            network.active_in(board)


def test_symmetric_boards_have_the_same_features_packed_or_not():
    network = td.make("2048").simulator.features
    packed = fitted(network, [0], [1], whole=True)
    loose = fitted(td.NTuples(network.tuples, 16, symmetries="square"), [0] * 16, [15] * 16, True)
    board = np.random.default_rng(0).integers(16, size=(4, 4))
    number = sum(int(cell) << 4 * place for place, cell in enumerate(board.flat))
    expected = sorted(packed.active_in(np.uint64(number)))
    assert len(set(expected)) == 32
    for view in board, board.T, board[::-1], np.rot90(board):
        assert sorted(loose.active_in(view)) == expected


def test_a_box_gets_tiles_and_says_which():
    agent = td.Agent(None, gym.make("CartPole-v1").observation_space, 2)
    assert agent.method.name == "sarsa-lambda"
    assert str(agent.features) == (
        "16 tilings of 8 × 8 × 8 × 8 tiles, over -4.8 to 4.8; mostly -1 to 1; -0.419 to 0.419; "
        "mostly -1 to 1"
    )


def test_mixed_observations_are_laid_out_like_their_bounds():
    mask = spaces.MultiBinary(2)
    space = spaces.Dict(z=spaces.Discrete(3, start=5), a=PLANE, action_mask=mask)
    agent = td.Agent(None, space, 2)
    assert (agent.features.low, agent.features.tiles) == ((0, 0, 4.5), (8, 8, 3))
    observation = {"z": 6, "a": np.array([0.1, 0.2]), "action_mask": [0, 1]}
    assert {agent.act(observation, explore=False), agent.act(observation)} == {1}


def one_hot(state):
    return np.eye(48, dtype=int)[state]


def signs(state):
    return 1, int(state[0] > 0), int(state[1] > 0)


def tiled(space):
    return td.Agent(None, space, 2, features=td.Tiles())


def wraps(state):
    return np.full(1, 100, np.uint8) + 200  # NumPy keeps to 8 bits


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: td.train("Pendulum-v1"), "separate actions"),
        (lambda: tiled(spaces.Box(0, 255, (84, 84, 3), np.uint8)), "text, images or the like"),
        (lambda: tiled(spaces.Box(0, 1, (64, 64))), "text, images or the like"),
        (lambda: tiled(spaces.Text(5)), "text, images or the like"),
        (lambda: tiled(spaces.Box(0, 1, (100,))), "1 to 32 numbers"),
        (lambda: td.Agent(None, PLANE, 2, features=len), "features must be"),
        (lambda: td.Agent(None, PLANE, 2, features=td.Tiles(low=[0, 0, 0])), "low has 3 numbers"),
        (lambda: td.Agent(None, PLANE, 2, features=td.Tiles(low=2)), "low must be below high"),
        (lambda: td.Agent(None, PLANE, 2, features=td.NTuples([(0,)], 2)), "whole numbers"),
        (lambda: td.Agent(None, PLANE, 2, features=td.Features(len, 3)), "with active="),
        (lambda: td.Agent(None, PLANE, 2).act([0.5, np.nan]), "NaN"),
        (lambda: td.Agent(None, PLANE, 2).act([0.5]), "give 2 numbers"),
        (lambda: td.Agent(None, PLANE, 2).q, "too many for a table"),
        (lambda: td.train("cliff", features=td.Features(lambda s: [s], 10)), "from 0 to 9"),
        (lambda: td.train("cliff", features=td.Features(lambda s: [], 10)), "one or more"),
        (lambda: td.train("cliff", features=td.Features(lambda s: [0] * (s + 1), 9)), "as active="),
        (lambda: td.train("cliff", features=td.Features(one_hot, 48)), "np.flatnonzero"),
        (lambda: td.train("maze", features=td.Features(lambda s: [s % 2, 1 - s % 2], 2)), "0 or 1"),
        (lambda: td.train("mountain-car", features=td.Features(signs, 3, active=3)), "0 or 1"),
        (lambda: td.train("mountain-car", features=td.Features(wraps, 999)), "Python but"),
        (lambda: td.train("2048", features=td.NTuples([(0, 1)], 16)), "with cells="),
        (lambda: td.NTuples([range(9)], 16), "short enough"),
        (lambda: td.NTuples([1, 2], 16), "lists of cell numbers"),
        (lambda: td.Tiles(tiles=0), "tiles must be"),
        (lambda: td.Tiles(low="left"), "low must be a number"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(td.InputError, match=message):
        make()
