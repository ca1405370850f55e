"""The grade of a world that has no model: its value by play, and its shortfall by challengers."""

import math
from collections.abc import Mapping
from typing import cast

import numpy as np

from tdkit.engine.setup import Setup
from tdkit.engine.training import Training
from tdkit.errors import InputError
from tdkit.grading import diagnosis
from tdkit.grading.challengers import Tactician, can_challenge, challenge
from tdkit.grading.comparison import RUNS_PER_DRAW, Duel
from tdkit.grading.compiled_play import CompiledPlayer
from tdkit.grading.live_play import LivePlayer
from tdkit.grading.play import FEWEST_EPISODES, Draws, Played, Task
from tdkit.grading.report import Comparison, Report
from tdkit.grading.rollouts import (
    REPLICATIONS,
    USUAL_WORK,
    affordable,
    doubts,
    player_of,
    roll_out,
    summarised,
    usual_steps,
)
from tdkit.grading.verdict import NEAR
from tdkit.policies.policy import Policy
from tdkit.stores.stochastic import StochasticValues

_RISK = 0.02  # that the least shortfall is too high. It is below 5%, since returns may be skewed
_LEAST_WORK = 24_000_000  # of the challengers, who otherwise get half of what the rollouts took
_FEWEST_REPLICATIONS = 4
_BOTH_SIDES = (
    "In a game each policy plays both sides, and its value is the first player's. A difference "
    "from a baseline therefore does not show which of the two plays better."
)


def grade(
    training: Training, rivals: Mapping[str, Policy] | None = None, runs: "Rollouts | None" = None
) -> Report:
    """`rivals` are more challengers, each under a description that can be a sentence's subject."""
    setup, runs = training.setup, runs or Rollouts(training)
    task, duels, baselines = runs.task, {}, {}
    notes = diagnosis.cut_episodes(training)
    for name, policy in setup.baselines.items():
        assert isinstance(policy, Policy)
        try:
            duel = runs.against(policy)
        except InputError as error:
            notes.append(diagnosis.left_out(name, error))
        else:
            duels["the baseline" if name == "baseline" else f"the baseline {name!r}"] = duel
            (value, interval), (gain, reach) = (
                summarised(duel.rival.samples),
                summarised(-duel.gains),
            )
            baselines[name] = Comparison(value, gain, interval, reach)
            notes += [f"Baseline {name!r}: {doubt}" for doubt in doubts(task, [duel.rival], value)]
    duels |= {name: runs.against(policy) for name, policy in (rivals or {}).items()}
    duels |= runs.challenged()
    if task.world.two_players:
        duels, notes = {}, notes + [_BOTH_SIDES] * bool(baselines)
    gains = {name: d.least_gain(_RISK / len(duels), runs.samples) for name, d in duels.items()}
    least = max(gains.values(), default=0.0)
    mean, interval = summarised(runs.samples)
    returns = np.array([each.rows["undiscounted"].mean() for each in runs.played])
    # An environment may have a limit that it keeps to itself.
    has_limit = task.world.time_limit or (task.world.is_live and runs.played[0].ended.any())
    has_limit = has_limit and not task.objective.is_average
    # Going on for ever is no fault where it pays, as in keeping a pole upright.
    endless = ~np.array([each.ended.any() for each in runs.played]) & (returns <= 0)
    is_short = least == math.inf or least > NEAR * abs(mean + least)
    reasons = diagnosis.explain_live(training, endless, is_short)
    return Report(
        task.objective.given,
        "by rollouts",
        runs.values,
        mean,
        interval,
        (least, math.inf if task.world.n_actions > 1 else 0.0),
        max(gains, key=gains.__getitem__) if least else None,
        return_within_limit=float(returns.mean()) if has_limit else None,
        baselines=baselines,
        reasons=(*reasons, *notes, *doubts(task, runs.played, mean)),
    )


def try_baselines(setup: Setup) -> None:
    """Refuse one that cannot be played, before any training is spent."""
    task, model = Task(setup.world, setup.objective, 200), setup.world.model
    for name, policy in setup.baselines.items():
        assert isinstance(policy, Policy)
        draws = Draws.of(setup.seed, "try", 2, 200 * setup.objective.is_average)
        try:
            if model:
                policy.matrix(model.legal)
            else:
                player_of(task, policy, setup.seed).play(draws)
        except InputError as error:
            raise InputError(f"The baseline {name!r} cannot be played. {error}") from error
        except Exception as error:
            raise InputError(
                f"The baseline {name!r} raised {type(error).__name__}: {str(error).rstrip('.')}; "
                "give a function that takes a state and returns an action."
            ) from error


class Rollouts:
    """The runs' greedy policies, once they have been rolled out."""

    def __init__(self, training: Training, effort: float = 1.0) -> None:
        """`effort` is the most steps to play for each step of the training."""
        self._learned, self._seed = training.learned, training.setup.seed
        self.task = Task(training.learned.store.world, training.setup.objective)
        self._count, steps = training.learned.runs, training.history.steps.sum()
        self._seeds = np.random.default_rng(self._seed).integers(2**53, size=self._count).tolist()
        # Grading should not take much longer than the training did.
        self._share = float(np.clip(effort * steps / usual_steps(self.task.world), 0.1, 1))
        self._latest: tuple[int, CompiledPlayer | LivePlayer] | None = None
        self.played = [self._roll_out(run) for run in range(self._count)]
        with np.errstate(invalid="ignore"):
            self.values = np.array([each.samples.mean() for each in self.played])
        self.samples = self.values if self._count > 1 else self.played[0].samples

    def against(self, policy: Policy) -> Duel:
        """With about as much play as the runs have had."""
        count = sum(len(each.draws) for each in self.played) // min(self._count, RUNS_PER_DRAW)
        if length := self.played[0].draws.length:
            count = min(count, REPLICATIONS)
        draws = Draws.of(self._seeds[0], "replications", max(count, FEWEST_EPISODES), length)
        work = max(self._share, 0.5) * USUAL_WORK
        rival = affordable(player_of(self.task, policy, self._seed), draws, work)
        return Duel.of(rival, self._player, self._count)

    def challenged(self) -> dict[str, Duel]:
        best = int(np.nan_to_num(self.values, nan=-np.inf).argmax())
        tactician, has_peers = self._player(best), self._count > 1
        if self._learned.actor and can_challenge(
            world := self.task.world
        ):  # on its critic's values
            critic = Policy(
                world, cast(StochasticValues, self._learned.value_function(best)).critic
            )
            tactician, has_peers = Tactician(self.task, critic, self._seeds[best]), False
        if not isinstance(tactician, Tactician):
            return {}
        work = float(np.clip(sum(each.work for each in self.played) / 2, _LEAST_WORK, USUAL_WORK))
        found = challenge(tactician, self.values[best], self._seed, work, has_peers)
        return {name: Duel.of(rival, self._player, self._count) for name, rival in found.items()}

    def _roll_out(self, run: int) -> Played:
        count = None
        if self.task.objective.is_average and self._count > 1:
            count = max(_FEWEST_REPLICATIONS, REPLICATIONS // self._count)
        return roll_out(self._player(run), self._seeds[run], count, self._share / self._count)

    def _player(self, run: int) -> CompiledPlayer | LivePlayer:
        """Only the latest is kept, since each holds a copy of its run's values."""
        if not self._latest or self._latest[0] != run:
            policy, world = (
                Policy(self.task.world, self._learned.value_function(run)),
                self.task.world,
            )
            is_open = can_challenge(world) and policy.values.learned and not policy.is_stochastic
            self._latest = (
                run,
                (Tactician if is_open else player_of)(self.task, policy, self._seeds[run]),
            )
        return self._latest[1]
