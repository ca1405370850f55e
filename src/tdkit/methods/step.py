"""What a rule learns from."""

from typing import NamedTuple, Protocol

from tdkit.methods.exploration import TargetPolicy
from tdkit.values import State, Values
from tdkit.values.protocols import Rng


class Step(NamedTuple):
    """One transition, with the policy and the random numbers that a rule may need."""

    state: State
    action: int
    reward: float  # under "average", less what its time would earn at the reward rate
    next_state: State  # after termination, any valid state
    next_action: int  # only for rules that look ahead
    # gamma ** duration; 0 after termination, but not a time limit; negated if the turn passes
    discount: float
    terminated: bool
    policy: TargetPolicy  # the policy being learned about
    rng: Rng
    rho: float = 1.0  # the action's chance under that policy, over its chance under the behaviour


class RulePart(Protocol):
    """A method as compiled code calls it."""

    def learn(self, q: Values, step: Step) -> None: ...

    def end(self, q: Values, step: Step) -> None: ...
