"""Where `step.rho` comes from."""

from typing import NamedTuple

from tdkit.engine.setup import Setup
from tdkit.jit import Memory, Record
from tdkit.methods.exploration import TargetPolicy
from tdkit.methods.names import reads_ratio
from tdkit.values import ActionValues, State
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


Ratio = OnPolicy | Reported | Computed


def ratio_part(
    setup: Setup, memory: Memory, target: TargetPolicy, behaviour: TargetPolicy
) -> Ratio:
    if setup.world.is_off_policy:
        return Reported(latest_ratio(memory))
    if target is behaviour or not reads_ratio(type(setup.method)):
        return OnPolicy()
    return Computed(target, behaviour, latest_ratio(memory), setup.method.looks_ahead)
