"""The driver of `ModelPlanning`: the whole model if that fits, and otherwise an envelope."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from tdkit import mdp
from tdkit.engine.curve import Budget
from tdkit.engine.rounds import Rounds, Stage
from tdkit.errors import InputError
from tdkit.jit import Memory
from tdkit.mdp.objective import AVERAGE
from tdkit.mdp.walking import Walk, walk
from tdkit.stores import filling
from tdkit.worlds.derived.deriving import TRAINING_STEPS, derive, limits_for, obstacle, usual
from tdkit.worlds.derived.envelope import Envelope
from tdkit.worlds.derived.survey import Limits, TooLarge

# How much of the model the policy rests on.
TOO_LITTLE, ENVELOPE, SAMPLED, EXACT = range(4)
_BASES = (
    "only {}, which the policy does not stay in",
    "the {} in and around which the policy stays",
    "all {}, with sampled outcomes",
    "all {}, with exact outcomes",
)

_ENVELOPE = Limits(states=1_000_000, outcomes=8_000_000, steps=50_000_000)
_ENVELOPES_SHARE = 0.125  # of the budget, which the attempt at the whole model must leave
_WALK_STEPS, _WIDE = 200_000, 500
_CLOSED, _HOPELESS = 1e-7, 0.2  # shares of the policy's steps that leave the envelope
_PATIENCE = 1_500_000  # outcomes, by which an envelope must no longer be hopeless
_FAR_SIGHTED = 0.999


class Planning(Rounds):
    """Nothing in it depends on the seed, so all runs are alike."""

    def default_budget(self) -> Budget:
        steps = TRAINING_STEPS / (1 - _ENVELOPES_SHARE)
        return Budget("steps", math.ceil(usual(self.setup.world, steps)), is_open=True)

    def allocate(self, budget: Budget, memory: Memory) -> None:
        world = self.setup.world
        if self.setup.features:
            raise InputError("model-planning keeps a table; leave features out.")
        if not world.model and (cause := obstacle(world)):
            raise InputError(
                f"{world.name} has no finite model to plan on, because {cause}; leave the method "
                "out, or name another."
            )
        super().allocate(budget, memory)
        filling.allocate(self.setup.store, memory)
        memory.record("planning", basis=np.int64)
        memory.bound("planning", len(_BASES), "basis")

    def compile(self, budget: Budget, memory: Memory, threads: int | None) -> None:
        """What has to be compiled shows only on the way."""

    def is_enough(self, memory: Memory) -> bool:
        return bool((memory.arrays["planning"]["basis"] != TOO_LITTLE).all())

    def facts(self, memory: Memory) -> dict[str, str]:
        states = f"{memory.used('keys.used') or self.setup.world.n_states or 0:,} states"
        return {"Model": _BASES[memory.arrays["planning"]["basis"].min()].format(states)}

    def rounds(self, budget: Budget, run: Memory, threads: int) -> Iterator[Stage | None]:
        world, clock = self.setup.world, run.arrays["clock"]
        if world.model:
            yield self._keep(run, world.model, self._plan(world.model), None, EXACT)
            return
        if self.is_enough(run):  # starting again on fewer steps could only do worse
            return
        before = int(clock["steps"][0])
        left = budget.total - before
        limits = limits_for(int(left * (1 - _ENVELOPES_SHARE)))
        deriving = derive(world, self.setup.objective, limits)
        try:
            while True:
                clock["steps"] = before + next(deriving)
                yield None
        except StopIteration as end:
            derived, clock["steps"] = end.value, before + end.value.steps
        except TooLarge as error:
            clock["steps"] = before + error.steps
            yield from self._grow_envelope(run, budget.total - int(clock["steps"][0]))
            return
        basis = SAMPLED if derived.samples else EXACT
        yield self._keep(run, derived.model, self._plan(derived.model), derived.keys, basis)

    def _grow_envelope(self, run: Memory, steps: int) -> Iterator[Stage | None]:
        """Until the policy has stayed inside before and after a wide margin was added."""
        objective, clock = self.setup.objective, run.arrays["clock"]
        limits = _ENVELOPE._replace(steps=min(steps, _ENVELOPE.steps))
        envelope, before = Envelope(self.setup.world, objective, limits), int(clock["steps"][0])
        inflow, best, closings, can_grow, v = None, 0, 0, True, np.zeros(0)
        while can_grow and closings < 2:
            size = envelope.size
            with contextlib.suppress(TooLarge):
                can_grow = False
                yield from envelope.grow(inflow, closings > 0)
                can_grow = envelope.size != size
            clock["steps"] = before + envelope.steps
            try:
                model = envelope.model(best)
            except TooLarge:
                return
            try:
                plan, is_plain = self._plan(model, v), False
            except InputError:  # at gamma 1, until it holds a way to the end
                plan, is_plain = mdp.plan(model, _FAR_SIGHTED), True
            played = self._walk(model, plan)
            inflow, leaving = envelope.inflow(model, plan.actions, played.visits)
            v = np.nan_to_num(plan.v, posinf=0, neginf=0)
            is_closed = leaving <= _CLOSED and not is_plain and np.ptp(plan.q[model.legal]) != 0
            closings, best = (closings + 1) * is_closed, int(plan.v.argmax())
            basis = ENVELOPE if is_closed else TOO_LITTLE
            yield self._keep(run, model, plan, envelope.keys, basis, played)
            can_grow &= leaving < _HOPELESS or len(model.next_state) < _PATIENCE

    def _plan(self, model: mdp.MDP, near: np.ndarray | None = None) -> mdp.Plan:
        """`near` has values for its first states, from a smaller model."""
        objective, tolerance = self.setup.objective, 1e-9 * model.largest_reward
        guess = None
        if near is not None and 0 < len(near) <= model.n_states:
            guess = np.pad(near, (0, model.n_states - len(near)), constant_values=near.min())
        try:
            return mdp.plan(model, objective, tolerance=tolerance, start_from=guess)
        except InputError:
            if not (objective.can_be_unbounded and (limit := self.setup.world.time_limit)):
                raise
        # Only the limit ends it, and no state shows the clock, so no one objective is right.
        plans = [mdp.plan(model, each) for each in (AVERAGE, 1 - 1 / limit, 1 - 0.25 / limit)]
        worth = mdp.start_values(
            model, np.array([plan.actions for plan in plans]), 1, horizon=limit
        )
        return plans[int(worth.argmax())]

    def _walk(self, model: mdp.MDP, plan: mdp.Plan) -> Walk:
        width = len(model.next_state) / model.legal.sum()  # a step scans its row
        steps = int(_WALK_STEPS / max(1, width / _WIDE))
        limit = min(self.setup.world.episode_limit, 10 * steps)
        if not self.setup.world.time_limit and self.setup.objective.is_discounted:
            limit = min(limit, max(1000, int(20 * self.setup.objective.effective_horizon)))
        return walk(model, plan.actions, steps, limit)

    def _keep(
        self,
        run: Memory,
        model: mdp.MDP,
        plan: mdp.Plan,
        keys: np.ndarray | None,
        basis: int,
        played: Walk | None = None,
    ) -> Stage:
        filling.fill(run, plan.q, model.legal, plan.actions, keys)
        run.arrays["planning"]["basis"] = basis
        visits, reward, time, episodes, terminated = played or self._walk(model, plan)
        return Stage(*(total / episodes for total in (reward, time, visits.sum(), terminated)))
