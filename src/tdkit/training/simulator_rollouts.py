"""Playing a fixed policy in a simulator, on the compiled loop."""

import dataclasses
import math

import numpy as np

from tdkit.jit import Record, Tape
from tdkit.methods import Method
from tdkit.methods.memory import scalars, tape
from tdkit.methods.step import Step
from tdkit.training.curve import Budget
from tdkit.training.given_policy import GivenPolicy
from tdkit.training.rollouts import FEWEST_EPISODES, NEGLIGIBLE, Played
from tdkit.training.runs import Runs
from tdkit.training.setup import Setup
from tdkit.values import Values
from tdkit.worlds.following import simulator_following
from tdkit.worlds.simulator import SimulatorWorld

# Without a stated number, play the most episodes that fit in these steps, up to this many.
STEPS, MOST_EPISODES = 5_000_000, 100_000


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class _Judge(Method):
    """Learns nothing, and notes each episode's discounted return."""

    so_far: Record = scalars(value=float, weight=float, has_begun=bool)  # noqa: RUF009
    verdicts: Tape = tape(value=float, terminated=bool)  # noqa: RUF009

    takes_first_best: bool = False
    symmetries: bool = False

    name = "judge"

    def learn(self, q: Values, step: Step) -> None:
        if not self.so_far.has_begun:
            self.so_far.value, self.so_far.weight, self.so_far.has_begun = 0.0, 1.0, True
        self.so_far.value += self.so_far.weight * step.reward
        self.so_far.weight *= step.discount

    def end(self, q: Values, step: Step) -> None:
        verdict = self.verdicts.append()
        verdict.value, verdict.terminated = self.so_far.value, step.terminated
        self.so_far.has_begun = False


class _AfterstateJudge(_Judge):
    on_afterstates = True


def roll_out_simulator(
    world: SimulatorWorld,
    policy: GivenPolicy,
    gamma: float,
    horizon: int | None,
    episodes: int | None,
    seed: int,
    share: float = 1.0,
) -> Played:
    """`share` is this policy's part of the default effort."""
    limits = [limit for limit in (horizon, world.time_limit) if limit]
    if not limits and gamma < 1:
        limits = [max(1000, math.ceil(math.log(NEGLIGIBLE, gamma or 0.5)))]
    limit = min(limits, default=world.episode_limit)
    # A seed of its own, so that the episodes are not those that the policy learned from.
    setup = _setup(dataclasses.replace(world, time_limit=limit), policy, gamma, seed + 2**128)
    if not episodes:
        length = Runs.start(setup, Budget("episodes", FEWEST_EPISODES), 1, 1).lengths.mean()
        episodes = max(FEWEST_EPISODES, int(share * min(MOST_EPISODES, STEPS / length)))
    played = Runs.start(setup, Budget("episodes", episodes), 1, 1)
    verdicts = played.estimates.memory.arrays["rule.verdicts.entries"][0]
    return Played(verdicts["value"], played.returns[0], verdicts["terminated"])


def _setup(world: SimulatorWorld, policy: GivenPolicy, gamma: float, seed: int) -> Setup:
    """Weights choose their actions in compiled code. Any other policy is asked in Python."""
    weighted, dtypes = policy.weighted, ("state_dtype", "afterstate_dtype")
    if not weighted or any(
        str(getattr(weighted.world, n, 0)) != str(getattr(world, n)) for n in dtypes
    ):
        return Setup(simulator_following(world, policy), _Judge(), gamma, seed, np.zeros(()))
    kind = _Judge if weighted.symmetries is None else _AfterstateJudge
    judge = kind(
        alpha=1,
        epsilon=policy.epsilon,
        takes_first_best=not policy.epsilon,
        symmetries=bool(weighted.symmetries),
    )
    return Setup(world, judge, gamma, seed, weighted.weights, features=weighted.features)
