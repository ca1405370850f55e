"""The sizes of a problem's states, values, gaps and noise, found as training goes."""

import math
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from tdkit.engine.wide.backups import Targets, Terms
from tdkit.engine.wide.descent import Lesson
from tdkit.jit import Memory
from tdkit.values.network import Perceptron

_ADAPTING = 0.1  # how far a scale moves in a round
_NEAR_TIES = 0.03  # the share of states in which a second action is within the temperature
_MOST_PRECISE = 6  # times as precise as a value, for a difference, so that levels still count
_NOISY = 0.2  # the temperature is at least this share of the noise in a gap
_GAP_WEIGHT, _LEAST_PULL = 0.2, 0.1


@dataclass(frozen=True, eq=False)
class Scales:
    """Those that the network does not keep itself are in `gauge`."""

    network: Perceptron
    gauge: np.ndarray

    @staticmethod
    def array(memory: Memory, name: str) -> np.ndarray:
        errors, means = ("level", "difference", "gaps", "noise"), ("duration", "terminated")
        fields = dict.fromkeys(["rate", "temperature", *errors, *means], float)
        return memory.record(name, None, **fields)

    def initialise(self) -> None:
        self.network.inputs[:], self.network.outputs[...] = (0, 1, np.inf, -np.inf), (0, 1, 1)
        self.gauge["temperature"] = self.gauge["duration"] = 1

    @property
    def terms(self) -> Terms:
        return Terms(*self.network.outputs.item(), *self.gauge[["rate", "temperature"]].item())

    @property
    def duration(self) -> float:
        """Of a step, on average."""
        return float(self.gauge["duration"])

    def fade(self, rate: float) -> float:
        """The share of a value that a step loses, to endings and to discounting at this rate."""
        ending = float(self.gauge["terminated"])
        return ending - (1 - ending) * math.expm1(-rate * self.duration)

    def offset_at(self, rate: float) -> float:
        """The offset stands for a reward at every step, so it depends on the discount."""
        before, after = self.fade(self.terms.rate), self.fade(rate)
        return self.terms.offset * (before / after if after else 1.0)

    def discount_at(self, rate: float) -> None:
        self.network.outputs["offset"], self.gauge["rate"] = self.offset_at(rate), rate

    def fit_inputs(self, numbers: np.ndarray, trust: np.ndarray, share: float) -> None:
        """The weights stay as they are, so that the units' corners follow the states."""
        inputs, columns = self.network.inputs, numbers.reshape(2 * len(trust), -1).T.copy()
        shares = trust.ravel() / trust.sum()
        inputs["centre"] += share * (columns @ shares - inputs["centre"])
        squares = (columns - inputs["centre"][:, None]) ** 2
        # A number that seldom leaves one value would otherwise be huge when it does.
        is_steady = np.median(abs(columns[:, ::8] - columns[:, :1]), axis=1) == 0
        spreads = np.sqrt(np.maximum(squares @ shares, is_steady * squares.max(axis=1) / 16))
        spreads[spreads <= 1e-12 * abs(inputs["centre"])] = 0
        inputs["spread"] = [
            _towards(*each, share) for each in zip(inputs["spread"], spreads, strict=True)
        ]
        inputs["low"] = np.minimum(inputs["low"], columns.min(axis=1))
        inputs["high"] = np.maximum(inputs["high"], columns.max(axis=1))

    def lesson(
        self, numbers: np.ndarray, targets: Targets, trust: np.ndarray, rounds: int
    ) -> Lesson:
        """Move the other scales towards these samples, each counted by its `trust`."""
        gauge, outputs, samples = self.gauge, self.network.outputs, targets.samples
        share, (shares, twin_shares, gap_shares) = (
            max(_ADAPTING, 1 / (1 + rounds)),
            (trust / trust.sum(axis=0)).T,
        )

        # The offset takes up the mean error quickly, where the weights would take a whole horizon.
        ended, shift = shares @ samples["terminated"], 0.01 * (shares @ samples["value"])
        gauge["terminated"] += share * (ended - gauge["terminated"])
        gauge["duration"] += share * ((shares @ samples["duration"] or 1) - gauge["duration"])
        fade = max(ended, self.fade(self.terms.rate))
        outputs["offset"] += shift + _ADAPTING * (shares @ samples["surprise"]) / fade
        errors = samples["error"] - shares @ samples["error"]
        twin_errors = samples["twin_error"] - samples["error"]
        levels = samples["value"] + errors - shift
        differences = samples["twin_value"] - samples["value"] + twin_errors

        size = math.sqrt(shares @ levels**2 + twin_shares @ differences**2)
        value = _towards(outputs["value"], size, share)
        gap = _towards(outputs["gap"], math.sqrt(shares @ samples["gap_square"]), share)
        if not rounds:  # the first weights suit any units
            outputs["value"], outputs["gap"] = value, gap
        self.network.rescale(value, gap)
        self._fit_temperature(samples, shares > 0, gap_shares, share)

        difference = max(twin_shares @ twin_errors**2, (gauge["level"] / _MOST_PRECISE) ** 2)
        sizes = np.array(
            [
                self._error_size("level", shares @ errors**2, value, share),
                self._error_size("difference", difference, value, share),
                self._error_size("gaps", gap_shares @ samples["gap_error"], gap, share),
            ]
        )
        # Each kind of error counts by its precision, but none so little that it is never mended.
        pulls = np.array([1, 1, _GAP_WEIGHT]) / sizes
        weights = np.maximum(pulls / pulls.max(), _LEAST_PULL) / sizes
        values, anchors = np.stack([levels, differences], axis=1) / value, samples["anchor"].copy()
        return Lesson(numbers, values, trust * weights, anchors, targets.gaps, gap)

    def _fit_temperature(
        self, samples: np.ndarray, is_usual: np.ndarray, shares: np.ndarray, share: float
    ) -> None:
        """It is low, so that the network spends itself on the decisions that are close."""
        gauge, gap, margins = self.gauge, self.terms.gap, samples["margin"]
        margins = margins[np.isfinite(margins) & is_usual]
        margin = np.quantile(margins, _NEAR_TIES) if len(margins) and share < 1 else gap
        noise = max(shares @ samples["gap_error"], 0) / max(shares @ samples["rivalry"], 1e-300)
        gauge["noise"] = min(
            gauge["noise"] + share * (noise - gauge["noise"]), (30 * gap) * (30 * gap)
        )
        wanted = max(margin, _NOISY * math.sqrt(gauge["noise"]), 1e-3 * gap)
        gauge["temperature"] = _towards(gauge["temperature"], wanted, share)

    def _error_size(self, name: str, square: float, unit: float, share: float) -> float:
        """In the outputs' units, from earlier rounds: a rare loss must not discount itself."""
        size = max(math.sqrt(max(square, 0)), 1e-3 * unit)
        known = max(float(self.gauge[name]) or size, size / 30)
        self.gauge[name] = _towards(known, size, share)
        return known / unit


def _towards(old: SupportsFloat, new: float, share: float) -> float:
    """A scale moves by ratios, stays put when there is nothing to measure, and never lags far."""
    old = float(old)
    return float(max(old * (new / old) ** share, new / 30)) if new > 0 else old
