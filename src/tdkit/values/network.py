"""A network as compiled code evaluates it.

Output 0 is the state's value, and output 1 + a is the preference for action a. Only differences
between preferences mean anything: they are the gaps between the actions' values.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tdkit.jit import Memory, inline, kernel, u64
from tdkit.jit.blas import PLAIN, multiply, sgemm
from tdkit.jit.keys import unpack
from tdkit.jit.memory import aligned_zeros, record_dtype, shared
from tdkit.values import scanning
from tdkit.values.protocols import Rng, State
from tdkit.worlds.numbering import Observation
from tdkit.worlds.simulated.rules import Rules

Matrices = tuple[np.ndarray, ...]  # one for each layer
f32 = np.float32

# Of each of a state's numbers, in the states that the network was last trained on.
INPUT = record_dtype(centre=float, spread=float, low=float, high=float)
# A value is `offset` plus `value` times output 0. A gap is `gap` times that between two outputs.
OUTPUT = record_dtype(offset=float, value=float, gap=float)
_RAMPS, _RAMPED = 32, 6.0  # how many the numbers of a state share, and over how many spreads
_CORNER = f32(0.25)  # the width of the activation's parabola
_FARTHEST = 1e4  # in spreads, so that no unit overflows


def layer_sizes(numbers: int, hidden: Sequence[int], n_actions: int) -> tuple[int, ...]:
    return numbers * (1 + _RAMPS // numbers), *hidden, 1 + n_actions


def count_weights(sizes: Sequence[int]) -> int:
    return sum((before + 1) * after for before, after in itertools.pairwise(sizes))


def matrices(flat: np.ndarray, shapes: Sequence[tuple[int, int]]) -> Matrices:
    """Views of consecutive parts of `flat`."""
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    return tuple(map(np.reshape, np.split(flat, ends[:-1]), shapes))


@dataclass(frozen=True, eq=False)
class Perceptron:
    """Views of one network's arrays."""

    sizes: tuple[int, ...]  # of its layers, from the inputs to the outputs
    weights: np.ndarray
    inputs: np.ndarray
    outputs: np.ndarray  # of no dimensions

    @cached_property
    def layers(self) -> Matrices:
        """The last row of each holds its biases."""
        return matrices(self.weights, [(n + 1, m) for n, m in itertools.pairwise(self.sizes)])

    def units(self, rows: int) -> Matrices:
        """Room for each layer's activity in so many states. A last column of 1 meets the biases."""
        units = tuple(aligned_zeros((rows, size + 1), f32) for size in self.sizes)
        for each in units:
            each[:, -1] = 1
        return units

    def randomise(self, rng: np.random.Generator) -> None:
        """The first layer's corners lie all over the states, and the outputs start near 0."""
        first, count = self.layers[0], len(self.inputs)
        for layer in self.layers:
            layer[:] = rng.normal(size=layer.shape) / np.sqrt(len(layer))
        first[:count] = 1.5 * rng.normal(size=first[:count].shape) / np.sqrt(count)
        first[-1] = 1.5 * rng.normal(size=first.shape[1])
        self.layers[-1][:] *= 0.01

    def take(self, other: "Perceptron") -> None:
        self.weights[:], self.inputs[:] = other.weights, other.inputs
        self.outputs[...] = other.outputs

    def rescale(self, value: float, gap: float) -> None:
        """Change the units of the outputs, and the weights so that no answer changes."""
        self.layers[-1][:, 0] *= self.outputs["value"] / value
        self.layers[-1][:, 1:] *= self.outputs["gap"] / gap
        self.outputs["value"], self.outputs["gap"] = value, gap

    def move_towards(self, other: "Perceptron", share: float) -> None:
        self.rescale(*other.outputs.item()[1:])
        self.weights[:] += share * (other.weights - self.weights)
        for name in "centre", "spread":
            self.inputs[name] += share * (other.inputs[name] - self.inputs[name])
        self.inputs[["low", "high"]] = other.inputs[["low", "high"]]
        self.outputs[...] = other.outputs

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """The outputs for each row of numbers."""
        found = np.empty((len(states), self.sizes[-1]), f32)
        units = tuple([np.empty((1, size + 1), f32) for size in self.sizes])
        _evaluate(sgemm(), self.layers, units, self.inputs, states, found)
        return found

    def part(self, rows: int) -> "Layers":
        """It sees later changes to the arrays."""
        units, numbers = (
            tuple(each[None] for each in self.units(rows)),
            np.zeros((1, len(self.inputs))),
        )
        return Layers(sgemm(), tuple(map(shared, self.layers)), units, shared(self.inputs), numbers)


@inline
def encode(numbers: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    """Each number in standard units, and then as ramps that each rise over part of its range."""
    count, ramps = len(inputs), _RAMPS // len(inputs)
    for index in range(count):
        spreads = (numbers[index] - inputs[index].centre) / inputs[index].spread
        out[index] = min(max(spreads, -_FARTHEST), _FARTHEST)
        place = f32(out[index] * (ramps / _RAMPED) + (ramps - 1) / 2)
        for ramp in range(ramps):
            out[u64(count + index * ramps + ramp)] = min(
                max(place - f32(ramp), f32(-0.5)), f32(0.5)
            )


@inline
def activation(total: np.float32) -> np.float32:
    """A rectifier whose corner is a parabola, so that values are smooth in the state."""
    half = f32(0.5) * _CORNER
    into = min(max(total + half, f32(0)), _CORNER)
    return into * into * (f32(0.5) / _CORNER) + max(total - half, f32(0))


@inline
def slope(activity: np.float32) -> np.float32:
    """The derivative of `activation`, from its result."""
    return min(np.sqrt(activity * (f32(2) / _CORNER)), f32(1))


@inline
def _multiply_row(row: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """For one state, BLAS would spend most of its time in copying the weights."""
    for unit in range(weights.shape[1]):
        out[unit] = 0
    for source in range(len(weights)):
        activity = row[source]
        for unit in range(weights.shape[1] * (activity != 0)):
            out[unit] += activity * weights[source, unit]


@inline
def forward(blas: int, layers: Matrices, units: Matrices, rows: int, outputs: int) -> None:
    """From the first `rows` of `units[0]` to so many `outputs` in `units[-1]`."""
    for index in range(len(layers)):
        weights, after, is_hidden = layers[index], units[index + 1], index + 1 < len(layers)
        width = weights.shape[1] if is_hidden else outputs
        if len(after) > 1:
            multiply(blas, units[index], weights, after, (rows, len(weights), width), PLAIN)
        else:
            _multiply_row(units[index][0], weights, after[0])
        for row in range(rows * is_hidden):
            for unit in range(width):
                after[row, unit] = activation(after[row, unit])


@kernel
def _evaluate(
    blas: int,
    layers: Matrices,
    units: Matrices,
    inputs: np.ndarray,
    states: np.ndarray,
    out: np.ndarray,
) -> None:
    """A state at a time, so that no answer depends on what else is in the batch."""
    for layer in units:
        layer[0, -1] = 1
    for row in range(len(states)):
        encode(states[row], inputs, units[0][0])
        forward(blas, layers, units, 1, out.shape[1])
        for index in range(out.shape[1]):
            out[row, index] = units[-1][0, index]


class Layers(NamedTuple):
    """A network with room for a batch of a simulator's states."""

    blas: int
    weights: Matrices
    units: Matrices
    inputs: np.ndarray
    numbers: np.ndarray  # of the state that was last put in

    def put(self, row: int, state: Observation) -> None:
        unpack(state, self.numbers)
        encode(self.numbers, self.inputs, self.units[0][row])

    def evaluate(self, rows: int, outputs: int) -> None:
        forward(self.blas, self.weights, self.units, rows, outputs)

    def output(self, row: int, index: int) -> float:
        return self.units[-1][row, index]


class Preferences(NamedTuple):
    """As much of a store as a finished policy reads. It holds only the latest state."""

    layers: Layers
    rules: Rules
    mask: np.ndarray
    legal: np.ndarray  # the legal actions, and last how many they are

    @classmethod
    def create(cls, memory: Memory, network: Perceptron, rules: Rules) -> "Preferences":
        n = network.sizes[-1] - 1
        return cls(
            network.part(1), rules, memory.scratch((n,), bool), memory.scratch((n + 1,), int)
        )

    def prepare(self) -> None:
        pass

    def forget(self) -> None:
        pass

    def locate(self, position: Observation) -> int:
        self.rules.fill_mask(position, self.mask)
        count = 0
        for action in range(len(self.mask)):
            self.legal[count] = action
            count += self.mask[action]
        self.legal[-1] = count
        self.layers.put(0, position)
        self.layers.evaluate(1, len(self.legal))
        return 0

    def value(self, state: State, action: int) -> float:
        return self.layers.output(0, 1 + action)

    def best(self, state: State) -> float:
        return scanning.best(self, state)

    def greedy(self, state: State, rng: Rng) -> int:
        return scanning.greedy(self, state, rng)

    def ties(self, state: State) -> int:
        return scanning.ties(self, state)

    def n_legal(self, state: State) -> int:
        return int(self.legal[-1])

    def nth_legal(self, state: State, index: int) -> int:
        return int(self.legal[index])

    def number(self, state: State) -> int:
        return 0

    def state_visits(self, state: State) -> int:
        return 0
