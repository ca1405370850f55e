"""A learner for your own loop."""

import copy
import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from tdkit.archive import Header
from tdkit.engine import divergence
from tdkit.engine.curve import Budget
from tdkit.engine.defaults import default_method
from tdkit.engine.running import fresh_memory
from tdkit.engine.setup import Setup
from tdkit.engine.stepper import ABANDON, BEGIN, REMASK, STEP, TERMINATED, TRUNCATED, Stepper
from tdkit.engine.training import Training
from tdkit.errors import InputError, check_count, check_number
from tdkit.features import FeatureSet
from tdkit.features.base import flatten
from tdkit.files import PathLike
from tdkit.jit import Memory
from tdkit.mdp import Gamma
from tdkit.methods import Method, as_method
from tdkit.methods.differential import learned_rates
from tdkit.policies.policy import Policy
from tdkit.results import saving
from tdkit.results.description import require_rule
from tdkit.results.remembered import Remembered
from tdkit.results.runs import Runs, require_average
from tdkit.stores.base import Learned
from tdkit.stores.stochastic import softmax
from tdkit.stores.value_function import best_allowed, draw_from
from tdkit.values.legal import lists_of
from tdkit.worlds.description import FIELDS
from tdkit.worlds.domain import domain_of
from tdkit.worlds.live.observations import observation_fields
from tdkit.worlds.live.world import LiveWorld
from tdkit.worlds.masks import check_mask
from tdkit.worlds.numbering import (
    Observation,
    Unnumbered,
    mask_within,
    number_actions,
)

_OPEN_ENDED = Budget("steps", 10**15)
_REASON = "it is stepped by your own loop"
_STEPS_BETWEEN_CHECKS = 256
_CURVE = {"returns", "lengths", "errors", "times", "bins", "rates", "entered", "tally"}


class Agent:
    """Call `act` and `observe` in turn. It makes the same updates as `train`.

    A space is a Gymnasium space or a count. A mask of None keeps the mask last given in that state;
    with features, it allows every action.
    """

    _position: Observation  # where the episode in progress is
    _action: int  # the choice there
    _waiting: bool  # whether act has given that choice, so that observe is due
    _greedy: tuple[Observation, object, int] | None  # a greedy act that observe may follow

    def __init__(
        self,
        method: Method | type[Method] | str | None,
        observation_space: spaces.Space | int,
        action_space: spaces.Space | int,
        gamma: Gamma | None = None,
        *,
        seed: int | None = 0,
        initial: ArrayLike = 0.0,
        features: FeatureSet | bool | None = None,
    ) -> None:
        actions = number_actions(_space(action_space, "action"))
        fields = observation_fields(_space(observation_space, "observation"), actions)
        world = LiveWorld(name="your environment", actions=actions, reason=_REASON, **fields)
        chosen = as_method(method, default_method(world, features))
        _require_steps(chosen)
        setup = Setup.checked(world, chosen, gamma, seed, initial, features)
        self._start(setup, fresh_memory(setup, _OPEN_ENDED, 1))

    @classmethod
    def from_result(cls, result: Runs, run: int = 0) -> "Agent":
        """Carry on from one run, with its values, visit counts, schedules and random stream."""
        return cls._carrying_on(result.training, run)

    @classmethod
    def _carrying_on(cls, training: Training, run: int) -> "Agent":
        learned, saved = training.learned, training.checkpoint.arrays
        run, store, world = learned.checked_run(run), learned.store, training.setup.world
        require_rule(store.method)
        _require_steps(store.method)
        if world.two_players and world.is_live:
            raise InputError(
                "An Agent cannot play both sides of a game; use its policy, or resume."
            )
        states = world.states
        if world.state_dtype is not None:
            if not store.features or store.on_afterstates:
                raise InputError(
                    "An Agent cannot keep a simulator's table or afterstates; "
                    "use its policy, or resume."
                )
            low, high, is_whole, *_ = domain_of(world, store.features, False)
            states = Unnumbered(*(tuple(a.tolist()) for a in (low, high, is_whole)))
        own: Header = {name: getattr(world, name) for name in FIELDS} | {"states": states}
        live = LiveWorld(reason=_REASON, encoding=world.encoding, **own)
        setup = dataclasses.replace(training.setup, world=live, features=store.features)
        memory = fresh_memory(setup, _OPEN_ENDED, 1)
        for name in memory.arrays.keys() & saved.keys() - _CURVE:
            memory.arrays[name] = saved[name][run][None].copy()
        if not setup.features:
            memory.arrays["legal"][0] = lists_of(learned.legal(run)).repeat(store.layers, axis=0)
        elif "legal" in memory.arrays.keys() - saved.keys():
            everything = np.ones((memory.arrays["features"].shape[1], store.columns), bool)
            memory.arrays["legal"] = lists_of(everything)[None]
        agent = cls.__new__(cls)
        agent._start(setup, memory)
        agent._stepper.tell(ABANDON)
        return agent

    @classmethod
    def load(cls, path: PathLike, features: FeatureSet | None = None) -> "Agent":
        """An agent that was saved, or one that carries on from the first run of a saved result."""
        training, place = saving.read(path, features=features)
        return cls.restore(training, place) if place else cls._carrying_on(training, 0)

    @classmethod
    def restore(cls, training: Training, place: Header) -> "Agent":
        """From what `save` wrote."""
        require_rule(training.setup.method)
        agent = cls.__new__(cls)
        agent._start(training.setup, training.checkpoint)
        agent._position, agent._waiting = place.get("position"), bool(place.get("waiting"))
        last = training.setup.world.n_actions - 1
        agent._action = check_count("action", place.get("action"), 0, last)
        return agent

    def act(
        self, observation: Observation, mask: object = None, *, explore: bool = True
    ) -> Observation:
        """The action to take. `explore=False` gives the greedy one; `observe` is then optional."""
        if self._waiting:
            raise InputError("act was called twice; call observe after each act, or reset first.")
        position = self._locate(observation)
        if not explore:
            return self._act_greedily(observation, mask)
        if self._position is None:
            self._action = self._stepper.tell(BEGIN, observation, mask)
        elif position != self._position:
            world, at = self._setup.world, repr(self._position)
            if self._setup.store.has_table and not world.encoding:
                at = repr(world.states.value(self._position))
            raise InputError(
                f"act was given {observation!r:.200}, but the episode in progress is at "
                f"{'another observation' if self._encoding else at}; "
                "call reset to start another."
            )
        elif mask is not None:
            self._action = self._stepper.tell(REMASK, observation, mask)
        self._position, self._waiting, self._greedy = position, True, None
        return self._decode(self._action)

    def observe(
        self,
        reward: float,
        next_observation: Observation,
        terminated: bool,
        truncated: bool = False,
        mask: object = None,
        *,
        action: Observation = None,
        duration: float = 1.0,
    ) -> None:
        """Learn from the step just taken, which lasted `duration` units of time.

        Give `action` if it was not the one that `act` chose.
        """
        if type(duration) is not float or not 0 <= duration < math.inf:
            duration = check_number("duration", duration, 0)
        if self._greedy:
            self._take_up(*self._greedy)
        if not self._waiting:
            raise InputError("observe was called out of turn; call act before each observe.")
        taken = self._action
        if action is not None:
            taken = self._setup.world.actions.checked_index(action, "action")
        event = TERMINATED if terminated else TRUNCATED if truncated else STEP
        self._action = self._stepper.tell(event, next_observation, mask, reward, taken, duration)
        self._position = self._locate(next_observation) if event == STEP else None
        self._waiting = False
        if self._can_diverge and (event != STEP or self.steps % _STEPS_BETWEEN_CHECKS == 0):
            divergence.check(self._setup, self._memory)

    def reset(self) -> None:
        """Leave the episode in progress unfinished. What has been learned is kept."""
        if self._position is not None:
            self._stepper.tell(ABANDON)
        self._position, self._waiting, self._greedy = None, False, None

    @property
    def q(self) -> np.ndarray:
        """A copy of the (states, actions) values. Illegal actions are -inf."""
        learned = self._learned
        return learned.q(0)[: learned.states.size].copy()

    @property
    def states(self) -> list[Observation]:
        """What the rows of `q` stand for."""
        states = self._learned.states
        return [states.value(number) for number in range(states.size)]

    @property
    def weights(self) -> np.ndarray:
        """A copy of the (features, actions) weights, if it has features."""
        return self._learned.weights[0].copy()

    @property
    def memory(self) -> Mapping[str, Any]:
        """What its rule remembers, by name. Each look gives a copy."""
        return Remembered(self.method, self._learned, self._memory, run=0)

    @property
    def reward_rate(self) -> float:
        """The reward per unit of time that it has learned, under `gamma="average"`."""
        require_average(self._setup)
        return float(learned_rates(self._memory.arrays)[0])

    @property
    def steps(self) -> int:
        """How many it has learned from."""
        return int(self._memory.arrays["clock"]["steps"][0])

    @property
    def episodes(self) -> int:
        """How many it has finished."""
        return int(self._memory.arrays["clock"]["episodes"][0])

    def policy(self) -> Policy:
        """The greedy policy, or the actor's, as it stands now."""
        divergence.check(self._setup, self._memory)
        now = Learned(self._setup.store, {n: a.copy() for n, a in self._learned.arrays.items()})
        return Policy(self._setup.world, now.value_function(0), rng=self._rng)

    def save(self, path: PathLike) -> None:
        """At any time, even between `act` and `observe`."""
        place = {"position": self._position, "action": self._action, "waiting": self._waiting}
        saving.save(path, Training.of(self._setup, _OPEN_ENDED, self._memory), place)

    def __getstate__(self) -> Header:
        """A copy must not share the stepper, which points into this agent's own memory."""
        return {name: v for name, v in vars(self).items() if name not in ("_stepper", "_decode")}

    def __setstate__(self, state: Header) -> None:
        self._start(state["_setup"], state["_memory"].copy())
        vars(self).update({name: v for name, v in state.items() if name != "_memory"})

    def __repr__(self) -> str:
        return f"<Agent {self.method!r} at gamma {self._setup.objective}: {self.steps:,} steps>"

    def _start(self, setup: Setup, memory: Memory) -> None:
        self.method, self.features = setup.method, setup.features
        self.gamma = setup.objective.given
        self._setup, self._memory = setup, memory
        self._rng = np.random.default_rng(setup.seed)  # for an actor's draws outside training
        self._stepper = Stepper(setup, _OPEN_ENDED, memory)
        self._can_diverge = divergence.can_diverge(setup)
        self._decode = setup.world.actions.decoder()
        self._encoding = None if setup.features and setup.world.continuous else setup.world.encoding
        self._position, self._action, self._waiting, self._greedy = None, 0, False, None

    @property
    def _learned(self) -> Learned:
        return self._setup.store.learned(self._memory)

    def _locate(self, observation: Observation) -> Observation:
        """The state's number or key or, if it has neither, the numbers in it."""
        if self._encoding:
            return self._encoding.key(observation)
        if self._setup.store.has_table:
            return self._stepper.position(observation)
        try:
            return flatten(observation).tolist()
        except (TypeError, ValueError):
            raise InputError(f"{observation!r} is not a valid observation; give numbers.") from None

    def _act_greedily(self, observation: Observation, mask: object) -> Observation:
        """Leaves the learner alone, so that trying the policy out does not disturb training."""
        mask = mask_within(observation) if mask is None else mask
        flags = None if mask is None else check_mask(mask, self._setup.world.actions)
        if actor := (learned := self._learned).actor:
            preferences, _ = actor.choice(observation)
            action = draw_from(softmax(preferences, True if flags is None else flags), self._rng)
        else:
            action = best_allowed(*learned.choice(observation), flags)
        self._greedy = copy.copy(observation), mask, action
        return self._decode(action)

    def _take_up(self, observation: Observation, mask: object, action: int) -> None:
        """Make a greedy act part of the episode, now that there is something to learn from it."""
        if (position := self._locate(observation)) != self._position:
            self.reset()
        self._stepper.tell(BEGIN, observation, mask)
        self._position, self._action, self._waiting, self._greedy = position, action, True, None


def _require_steps(method: Method) -> None:
    if not method.plays:
        raise InputError(
            f"{method.name} plans with a simulator, and an Agent learns from your steps; name a "
            "method such as q-learning, or use the policy that train gives."
        )


def _space(given: spaces.Space | int, what: str) -> spaces.Space:
    if isinstance(given, spaces.Space):
        return given
    return spaces.Discrete(check_count(f"{what}_space", given))
