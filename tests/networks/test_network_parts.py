"""The arithmetic of a network: its products, its gradients and its targets."""

import numpy as np
import pytest
from pytest import approx

import tdkit as td
from tdkit.engine.wide import backups, descent, walkers
from tdkit.jit import Memory, blas, kernel
from tdkit.values.network import INPUT, OUTPUT, Perceptron, count_weights, layer_sizes


def random_network(rng, numbers=3, hidden=(9, 7), n_actions=4):
    sizes = layer_sizes(numbers, hidden, n_actions)
    weights = np.zeros(count_weights(sizes), np.float32)
    network = Perceptron(sizes, weights, np.zeros(numbers, INPUT), np.ones((), OUTPUT))
    network.randomise(rng)
    network.layers[-1][:] *= 100
    network.inputs["centre"], network.inputs["spread"] = rng.normal(size=numbers), 1.5
    return network


def outputs_in_float64(network, weights, states):
    """From the definition: standard units and ramps, then rectifiers with rounded corners."""
    spreads = (states - network.inputs["centre"]) / network.inputs["spread"]
    count = network.sizes[0] // states.shape[1] - 1
    middles = np.linspace(-3, 3, 2 * count + 1)[1::2]
    ramps = np.clip((spreads[..., None] - middles) * count / 6, -0.5, 0.5)
    active = np.hstack([spreads, ramps.reshape(len(states), -1)])
    for layer in network.layers:
        matrix, weights = weights[: layer.size].reshape(layer.shape), weights[layer.size :]
        total = active @ matrix[:-1] + matrix[-1]
        active = np.where(abs(total) < 0.125, 2 * (total + 0.125) ** 2, np.maximum(total, 0))
    return total


@kernel
def product(address, left, right, out, sizes, how):
    blas.multiply(address, left, right, out, sizes, how)


@pytest.mark.parametrize("how", range(8))
def test_products_of_parts_of_matrices(how):
    left, right, out = np.random.default_rng(how).normal(size=(3, 7, 6)).astype(np.float32)
    expected = out.copy()
    a, b = left.T if how & blas.LEFT_T else left, right.T if how & blas.RIGHT_T else right
    expected[:3, :5] = a[:3, :4] @ b[:4, :5] + bool(how & blas.ADD) * out[:3, :5]
    product(blas.sgemm(), left, right, out, (3, 4, 5), how)
    assert out == approx(expected, abs=1e-5)


def test_outputs_follow_the_definition_in_any_units():
    rng = np.random.default_rng(0)
    network, states = random_network(rng), rng.normal(0, 3, (50, 3))
    expected = outputs_in_float64(network, network.weights.astype(float), states)
    assert network(states) == approx(expected, abs=1e-5)
    network.rescale(4.0, 0.5)
    assert network(states) * [4, 0.5, 0.5, 0.5, 0.5] == approx(expected, abs=1e-5)


@kernel
def differentiate(work, lesson, moves):
    descent._differentiate(work, lesson, moves)


def test_gradients_match_finite_differences():
    rng, n = np.random.default_rng(1), 20
    network, gaps, anchors = random_network(rng), np.zeros((n, 4), backups.GAP), np.arange(n) % 4
    gaps["target"], gaps["weight"] = rng.normal(size=(n, 4)), rng.random((n, 4))
    gaps["is_bound"] = rng.random((n, 4)) < 0.3
    gaps[np.arange(n), anchors] = 0, 1, False
    states, values, weights = (
        rng.normal(0, 2, (n, 2, 3)),
        rng.normal(size=(n, 2)),
        rng.random((n, 3)),
    )

    def loss(flat):
        own, twins = (outputs_in_float64(network, flat, states[:, side]) for side in (0, 1))
        errors = own[:, 1:] - own[np.arange(n), 1 + anchors][:, None] - gaps["target"] / 2.5
        counts = np.where(gaps["is_bound"] & (errors < 0), 0, gaps["weight"].astype(float))
        errors -= np.average(errors, 1, counts, keepdims=True)
        level, difference = own[:, 0] - values[:, 0], twins[:, 0] - own[:, 0] - values[:, 1]
        return (weights.T * [level**2, difference**2, (counts * errors**2).sum(1)]).sum() / 2

    arrays = (array[0, ...] for array in descent.Optimiser.arrays(Memory(1), network.sizes))
    work = descent.Optimiser(network, *arrays).work
    differentiate(work, descent.Lesson(states, values, weights, anchors, gaps, 2.5), np.arange(n))
    flat, nudges = network.weights.astype(float), 1e-6 * np.eye(len(network.weights))
    expected = np.array([loss(flat + nudge) - loss(flat - nudge) for nudge in nudges]) / 2e-6
    found = np.concatenate([gradient.ravel() for gradient in work.gradients])
    assert abs(found - expected).max() < 1e-5 * abs(expected).max()


def test_targets_of_a_walk_worked_by_hand():
    """Two moves at γ = ½. The walker explores in the first, and its twin takes the greedy try."""
    visits, tries = np.zeros((1, 2, 2), walkers.VISIT), np.zeros((1, 2, 3), walkers.TRY)
    visits["value"], visits["heir"] = [[1, 1], [3, 2]], [[walkers.TWIN] * 2, [walkers.NOBODY] * 2]
    tries["is_legal"], tries["weight"] = [[1, 1, 0], [1, 0, 0]], 1
    tries["reward"], tries["ahead"] = [[1, 4, 1], [5, 0, 2]], [[2, 3, 2], [0, 0, 6]]
    tries["duration"], tries["terminated"] = [[1, 2, 1], [1, 1, 1]], [[0, 0, 0], [1, 0, 0]]
    out = backups.Targets(np.zeros((1, 2), backups.SAMPLE), np.zeros((1, 2, 2), backups.GAP))
    terms = backups.Terms(offset=10.0, value=1.0, gap=1.0, rate=np.log(2), temperature=0.1)
    backups.back_up(walkers.Log(np.zeros((1, 2, 2)), visits, tries), 1, 2, terms, out)
    ending, twins = 5 - 13, 2 + 16 / 2 - 12
    assert out.samples["error"][0] == approx([1 + 12 / 2 - 11 + 0.9 / 2 * twins, ending])
    assert out.samples["twin_error"][0, 1] == approx(twins)
    assert out.gaps["target"][0, 0] == approx([0, (4 + 13 / 4) - (1 + 12 / 2)])
    assert out.gaps["is_bound"][0].tolist() == [[False, False], [False, True]]


@pytest.mark.parametrize("hidden", [(), (0,), (8, 2.5), "wide", (4,) * 9, (5000,), None])
def test_bad_sizes(hidden):
    with pytest.raises(td.InputError, match="hidden must"):
        td.Network(hidden)


def test_sizes_are_taken_in_any_sequence():
    assert td.Network(16) == td.Network([16]) == td.Network(np.array([16]))
