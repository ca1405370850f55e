"""Where `step.rho` comes from."""

from typing import NamedTuple

import numpy as np

from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.jit import Record, u64
from tdkit.jit.rows import RowAllocator
from tdkit.methods import EmphaticTD, Method, MonteCarlo, Retrace
from tdkit.methods.exploration import TargetPolicy
from tdkit.methods.method import chooses
from tdkit.methods.names import names_read, reads_ratio
from tdkit.methods.schedules import is_scaled, schedule_part
from tdkit.values import ActionValues, State, Values
from tdkit.values.protocols import SchedulePart
from tdkit.worlds.ratios import latest_ratio


class OnPolicy(NamedTuple):
    """The compiler sees the constant, so a rule's use of the ratio costs nothing."""

    def chosen(self, q: ActionValues, state: State, action: int) -> None:
        """Hear of an action that is chosen before the update of the step that leads to it."""

    def of(self, q: ActionValues, state: State, action: int) -> float:
        return 1.0


class Reported(NamedTuple):
    """In prediction, the world follows the behaviour and knows both policies."""

    latest: Record

    def chosen(self, q: ActionValues, state: State, action: int) -> None:
        pass

    def of(self, q: ActionValues, state: State, action: int) -> float:
        return self.latest.rho


class Truncated(NamedTuple):
    """Under the default alpha, cuts a ratio that would make an update overshoot its target.

    The limit rises as alpha falls, so the bias fades. Ionides (2008) truncates in this way.
    """

    latest: Record
    recent: Record  # `total` sums the products of ratios by which this step's error counts
    clock: Record
    visits: np.ndarray
    alpha: SchedulePart
    decay: float  # of those products, at each step

    def chosen(self, q: ActionValues, state: State, action: int) -> None:
        pass

    def of(self, q: Values, state: State, action: int) -> float:
        row = q.gradient(state, action, 0)[0] if q.n_weights(state, action) else u64(0)
        carried = 1 + self.decay * self.recent.total * (self.recent.episode == self.clock.episodes)
        rho = min(self.latest.rho, max(1.0, 1 / (self.alpha.at(self.visits[row, 0]) * carried)))
        self.visits[row, 0] += u64(1)
        self.recent.total, self.recent.episode = rho * carried, self.clock.episodes
        return rho


class Computed(NamedTuple):
    """In control, both policies follow the values, and count as they stood at the choice."""

    target: TargetPolicy
    behaviour: TargetPolicy
    early: Record
    looks_ahead: bool

    def chosen(self, q: ActionValues, state: State, action: int) -> None:
        self.early.rho = self._ratio(q, state, action)

    def of(self, q: ActionValues, state: State, action: int) -> float:
        return self.early.rho if self.looks_ahead else self._ratio(q, state, action)

    def _ratio(self, q: ActionValues, state: State, action: int) -> float:
        chance = self.target.probability(q, state, action)
        return chance / self.behaviour.probability(q, state, action) if chance else 0.0


Ratio = OnPolicy | Reported | Truncated | Computed


def ratio_part(
    setup: Setup, rows: RowAllocator, target: TargetPolicy, behaviour: TargetPolicy
) -> Ratio:
    method, memory = setup.method, rows.memory
    if setup.world.is_off_policy:
        if not (may_truncate(method) and is_scaled(alpha := method.settings["alpha"])):
            return Reported(latest_ratio(memory))
        return Truncated(
            latest_ratio(memory),
            memory.record("ratio.recent", total=float, episode=np.int64),
            memory.clock(),
            rows.array("ratio.visits", 1, np.uint64),
            schedule_part(alpha, memory.clock()),
            setup.gamma * _reach(method),
        )
    is_own = target is behaviour and not (chooses(method) and "policy" in names_read(type(method)))
    if is_own or setup.world.n_actions == 1 or not reads_ratio(type(method)):
        return OnPolicy()
    if chooses(method):
        raise InputError(
            f"{method.name} chooses its actions, so only it knows their chances, and step.rho is "
            "unknown; work the ratio out in the rule, or leave choose out."
        )
    return Computed(target, behaviour, latest_ratio(memory), method.looks_ahead)


def may_truncate(method: Method) -> bool:
    """A user's rule always sees the true ratio, and Monte Carlo's averages cannot overshoot."""
    return not (method.is_custom or isinstance(method, MonteCarlo))


def _reach(method: Method) -> float:
    """How much of a product of ratios is left a step later, apart from the discount."""
    if isinstance(method, Retrace | EmphaticTD):
        return float(isinstance(method, EmphaticTD))
    return float(method.settings.get("lam", 1 - 1 / method.settings.get("n", 1)))
