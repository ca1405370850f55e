"""A world with a finite model, to compile and to solve."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import gymnasium as gym
import numpy as np

from tdkit.archive import Arrays, Header
from tdkit.arrays import owners
from tdkit.errors import InputError
from tdkit.jit import Memory, Record
from tdkit.mdp import MDP
from tdkit.worlds.numbering import Names, Observation, Range
from tdkit.worlds.tabular.environment import ModelEnv
from tdkit.worlds.tabular.sampler import Sampler
from tdkit.worlds.world import Dynamics, Guide, Make, Mask, World

_OUTCOME_FIELDS = "next_state", "probability", "reward", "terminated", "reward_std", "duration"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class TableWorld(World):
    """A file holds it whole."""

    model: MDP

    kind = "model"

    def __post_init__(self) -> None:
        vars(self).update(masked=not self.model.legal.all(), timed=self.model.duration is not None)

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
        return Sampler.create(memory, self.model, seed, ends_at_rest)

    def environment(self) -> ModelEnv:
        return ModelEnv(self)

    def legal_in(self, state: Observation) -> Mask:
        return np.asarray(self.model.legal[self.states.checked_index(state, "observation")])

    def following(self, guide: Guide) -> Self:
        model = self.model
        pair = owners(model.offsets)
        chance = model.probability * guide.matrix(model.legal).ravel()[pair]
        outcomes = {name: getattr(model, name) for name in _OUTCOME_FIELDS}
        outcomes["probability"] = chance
        process = MDP.from_outcomes(
            model.n_states, 1, pair // model.n_actions, 0, **outcomes, start=model.start
        )
        return dataclasses.replace(self, model=process, actions=Range(1))

    def facts(self) -> tuple[Header, Arrays]:
        named = {name: getattr(self.model, name) for name in ("offsets", "start", *_OUTCOME_FIELDS)}
        return {}, {name: array for name, array in named.items() if array is not None}

    @classmethod
    def restored(
        cls, fields: Header, facts: Header, arrays: Arrays, given: object, make: Make
    ) -> World:
        world = cls(model=_model(fields["states"].size, fields["actions"].size, arrays), **fields)
        if given is None:
            return world
        may_have_masks = isinstance(given, str | gym.Env) or callable(given)
        other = make(given, masks=world.masked or not may_have_masks)
        ours, theirs = world.facts()[1], other.facts()[1] if other.model else {}
        if ours.keys() != theirs.keys() or not all(
            np.array_equal(ours[n], theirs[n]) for n in ours
        ):
            raise InputError(
                f"The file was trained on another world, {world.name}; leave world= out, or carry "
                "the values over with train(..., initial=result.q[0])."
            )
        return world


def _model(n_states: int, n_actions: int, arrays: Arrays) -> MDP:
    pair = np.repeat(np.arange(n_states * n_actions), np.diff(arrays["offsets"]))
    outcomes: Header = {name: arrays[name] for name in _OUTCOME_FIELDS if name in arrays}
    model = MDP.from_outcomes(
        n_states, n_actions, pair // n_actions, pair % n_actions, **outcomes, start=arrays["start"]
    )
    # Normalising again could change a last bit, and with it the course of a resumed run.
    model._set(probability=arrays["probability"].astype(float), start=arrays["start"].astype(float))
    return model
