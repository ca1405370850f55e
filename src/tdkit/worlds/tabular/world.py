"""A world with a finite model, to compile and to solve."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import gymnasium as gym
import numpy as np

from tdkit.archive import Arrays, Header
from tdkit.arrays import owners
from tdkit.errors import InputError
from tdkit.jit import Memory, Record
from tdkit.mdp import MDP, reachable
from tdkit.worlds.numbering import Names, Observation, Range
from tdkit.worlds.ratios import ratio_table
from tdkit.worlds.tabular.environment import ModelEnv
from tdkit.worlds.tabular.sampler import Sampler
from tdkit.worlds.world import ON_PURPOSE, Dynamics, Guide, Make, Mask, World

_OUTCOME_FIELDS = "next_state", "probability", "reward", "terminated", "reward_std", "duration"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TableWorld(World):
    """A file holds it whole."""

    model: MDP

    kind = "model"

    def __post_init__(self) -> None:
        vars(self).update(masked=not self.model.legal.all(), timed=self.model.duration is not None)
        vars(self)["is_off_policy"] = self.ratios is not None

    @classmethod
    def of(cls, model: MDP, name: str, **fields: Any) -> "TableWorld":
        """With the model's own names, discount and time limit, unless `fields` has others."""
        states, actions = model.state_names, model.action_names
        own: Header = {
            "states": Names(tuple(states)) if states else Range(model.n_states),
            "actions": Names(tuple(actions)) if actions else Range(model.n_actions),
            "gamma": model.gamma,
            "time_limit": model.time_limit,
        }
        return cls(name=name, model=model, **own | fields)

    def dynamics(
        self, memory: Memory, clock: Record, seed: int, rules: object, ends_at_rest: bool
    ) -> Dynamics:
        return Sampler.create(memory, self.model, seed, ends_at_rest, self.ratios)

    def environment(self) -> ModelEnv:
        return ModelEnv(self)

    def legal_in(self, state: Observation) -> Mask:
        return np.asarray(self.model.legal[self.states.checked_index(state, "observation")])

    @cached_property
    def target_model(self) -> MDP:
        return self.model if self.ratios is None else _process(self.model, self.ratios)

    def following(self, guide: Guide) -> Self:
        chances = guide.matrix(self.model.legal).ravel()[owners(self.model.offsets)]
        return dataclasses.replace(self, model=_process(self.model, chances), actions=Range(1))

    def observing(self, behaviour: Guide, target: Guide) -> Self:
        model, pair = self.model, owners(self.model.offsets)
        taken = behaviour.matrix(model.legal)
        # The two need agree only where the behaviour goes, and where actions make a difference.
        matters = reachable(model, taken) & (~model.at_rest(or_ending=True) | (model.start > 0))
        wanted = np.where(matters[:, None], target.matrix(model.legal), taken)
        ratios, chances = ratio_table(self, wanted, taken, self.states.label), taken.ravel()[pair]
        ratios = ratios.ravel()[pair[model.probability * chances > 0]]
        process = _process(model, chances)
        return dataclasses.replace(self, model=process, actions=Range(1), ratios=ratios)

    def facts(self) -> tuple[Header, Arrays]:
        named = {name: getattr(self.model, name) for name in ("offsets", "start", *_OUTCOME_FIELDS)}
        named["ratios"] = self.ratios
        return {}, {name: array for name, array in named.items() if array is not None}

    @classmethod
    def restored(
        cls, fields: Header, facts: Header, arrays: Arrays, given: object, make: Make
    ) -> World:
        model, ratios = _model(fields["states"].size, fields["actions"].size, arrays), None
        if "ratios" in arrays:
            ratios = arrays["ratios"].astype(float).reshape(model.reward.shape)
        world = cls(model=model, ratios=ratios, **fields)
        if given is None:
            return world
        may_have_masks = isinstance(given, str | gym.Env) or callable(given)
        other = make(given, masks=world.masked or not may_have_masks)
        ours, theirs = world.facts()[1], other.facts()[1] if other.model else {}
        if ours.keys() != theirs.keys() or not all(
            np.array_equal(ours[n], theirs[n]) for n in ours
        ):
            raise InputError(
                f"The file was trained on another world, {world.name}; leave world= out. "
                f"{ON_PURPOSE}"
            )
        return world


def _process(model: MDP, weights: np.ndarray) -> MDP:
    """With one action, which has each outcome's probability times its weight."""
    outcomes = {name: getattr(model, name) for name in _OUTCOME_FIELDS}
    outcomes["probability"] = model.probability * weights
    state = owners(model.offsets) // model.n_actions
    return MDP.from_outcomes(model.n_states, 1, state, 0, **outcomes, start=model.start)


def _model(n_states: int, n_actions: int, arrays: Arrays) -> MDP:
    pair = np.repeat(np.arange(n_states * n_actions), np.diff(arrays["offsets"]))
    outcomes: Header = {name: arrays[name] for name in _OUTCOME_FIELDS if name in arrays}
    model = MDP.from_outcomes(
        n_states, n_actions, pair // n_actions, pair % n_actions, **outcomes, start=arrays["start"]
    )
    # Normalising again could change a last bit, and with it the course of a resumed run.
    model._set(probability=arrays["probability"].astype(float), start=arrays["start"].astype(float))
    return model
