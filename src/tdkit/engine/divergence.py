"""The one definition of divergence, for tables, features, agents and sweeps."""

from typing import NamedTuple

import numpy as np

from tdkit.archive import Arrays
from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.jit import Memory, Record
from tdkit.jit.memory import record_dtype

_RECORD = "divergence"
_MARGIN = 10.0  # a value may overshoot what is possible, but not by this much
_MARGIN_FOR_BONUSES = 1e9  # a user's rule may pay rewards of its own
_HEAD_START = 100  # steps, so that a run's first few updates may overshoot too


class Diverged(InputError):
    """A value became infinite, or far larger than any return could be. `result` holds the runs."""


class Watchdog(NamedTuple):
    """Notes the first value that runs away, so that one which comes back is caught too."""

    seen: Record
    clock: Record
    initial: float  # the largest starting value
    horizon: float  # in units of time
    margin: float
    allowance: float  # beyond the margin
    is_on: bool

    @classmethod
    def create(cls, setup: Setup, memory: Memory, clock: Record) -> "Watchdog":
        numbers = dict.fromkeys(["reward", "peak", "value", "possible", "brevity"], float)
        seen = memory.record(_RECORD, None, **numbers, step=np.int64)
        memory.upgrade(_RECORD, _from_format_1)
        # Ordinary importance sampling rightly averages targets that are far beyond any return.
        is_ordinary = setup.world.is_off_policy and setup.method.settings.get("weighted") is False
        bonuses = _MARGIN_FOR_BONUSES * (setup.method.is_custom or is_ordinary)
        horizon = 1 / max(1 - setup.gamma, 1e-300)
        margin = bonuses or _MARGIN
        return cls(
            seen, clock, setup.store.largest_initial, horizon, margin, bonuses, can_diverge(setup)
        )

    def note_duration(self, duration: float) -> None:
        """The briefer the steps, the more of them fit within the horizon."""
        if duration < 1:
            self.seen.brevity = max(self.seen.brevity, 1 - duration)

    def note_reward(self, reward: float) -> None:
        self.seen.reward = max(self.seen.reward, abs(reward))

    def note_value(self, value: float) -> None:
        seen = self.seen
        if not abs(value) <= seen.peak and not seen.step:
            seen.peak = abs(value)
            steps = min(self.clock.steps + _HEAD_START, self.horizon / (1 - seen.brevity))
            possible = self.initial + seen.reward * steps
            if not seen.peak <= self.margin * possible + self.allowance:
                seen.value, seen.possible, seen.step = value, possible, self.clock.steps


def can_diverge(setup: Setup) -> bool:
    """A table that only moves each value towards a target never leaves the range of returns."""
    method, has_moving_rewards = setup.method, setup.objective.is_average
    overshoots = "lam" in method.settings or setup.world.is_off_policy
    return bool(setup.features) or method.is_custom or overshoots or has_moving_rewards


def found(setup: Setup, memory: Memory) -> str | None:
    """What has run away, if anything has. Quick enough to ask all through training."""
    records = memory.arrays.get(_RECORD)  # format 1 has none
    if records is None or not (runs := records["step"].nonzero()[0]).size:
        return None
    seen = records[runs[0]]
    where = f" of run {memory.first + runs[0]:,}" if memory.runs > 1 else ""
    remedy = "lower alpha"
    if setup.method.is_custom:
        remedy = "check the rule's target, or lower alpha"
    elif setup.world.is_off_policy:
        remedy = _off_policy_remedy(setup)
    elif setup.features and not setup.method.learns_its_behaviour:
        remedy += ", or use an on-policy method (sarsa)"
    elif setup.method.settings.get("trace") == "accumulating":
        remedy += ' or lam, or use trace="true-online"'
    value, possible = seen["value"], seen["possible"]
    what = f"reached {value:.3g}, though no return could exceed {possible:.3g} in size"
    what = "became NaN" if np.isnan(value) else what
    return f"The values diverged at step {seen['step']:,}{where}: one {what}; {remedy}."


def _off_policy_remedy(setup: Setup) -> str:
    """With features, plain TD can diverge at any step size. Otherwise the ratios are to blame."""
    settings = setup.method.settings
    lower = " or ".join(["alpha", *(name for name in ("lam", "n") if settings.get(name))])
    stable = ", use tdc" * bool(setup.features and setup.method.name != "tdc")
    return f"lower {lower}{stable}, or bring the behaviour closer to the policy"


def check(setup: Setup, memory: Memory, thorough: bool = False) -> None:
    """Raise what is `found`. A `thorough` check reads every value too."""
    if cause := found(setup, memory):
        raise Diverged(cause)
    values = memory.arrays["q"]
    if thorough and not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        raise Diverged("The values became infinite or NaN; lower alpha, or scale the rewards.")


def _from_format_1(saved: Arrays) -> np.ndarray:
    """It kept `extremes`, and only with features. What it had learned counts as possible."""
    seen = np.zeros(len(saved["q"]), record_dtype(reward=float, peak=float))
    if (extremes := saved.pop("extremes", None)) is not None:
        seen["reward"], seen["peak"] = extremes["reward"], extremes["value"]
    else:
        seen["reward"] = np.abs(saved["q"]).max(axis=(1, 2), initial=0)
    return seen
