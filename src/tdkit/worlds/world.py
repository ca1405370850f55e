"""What every kind of world answers for itself, so that no caller asks which kind it holds."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol, Self

import gymnasium as gym
import numpy as np

from tdkit.archive import Arrays, Header
from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.jit import Memory, Record
from tdkit.jit.forms import Form
from tdkit.mdp import MDP, Gamma, Objective
from tdkit.worlds.encoding import Encoding
from tdkit.worlds.numbering import Numbering, Observation, Unnumbered

if TYPE_CHECKING:
    from tdkit.worlds.live.template import Template
    from tdkit.worlds.simulated.rules import Rules

DEFAULT_GAMMA = 0.99
ON_PURPOSE = "To carry on in a changed world, use load(path).resume(world=...) or --changed-world."
KINDS: dict[str, type["World"]] = {}  # by the names that saved files give them

Mask = np.ndarray | None  # a flag for each action; None allows them all
# The position, the reward, terminated, -1 if the turn passes, the first player's reward, and the
# duration.
Transition = tuple[Observation, float, bool, float, float, float]
Make = Callable[..., "World"]


@dataclass(frozen=True)
class Grid:
    """How to draw a world whose states are cells, numbered row by row."""

    # S is a start, G a goal, H a hole or cliff, # a wall, and anything else plain ground.
    rows: tuple[str, ...]
    moves: tuple[tuple[int, int], ...]  # each action's (down, right)


class Dynamics(Protocol):
    """A world as compiled code steps it. A position is a state's number, or the state itself."""

    def prepare(self) -> None:
        """Rebuild what is not saved."""

    def reseed(self, key: np.uint64) -> None:
        """Start its random stream again."""

    def reset(self) -> Observation:
        """The first position of an episode."""

    def step(self, action: int) -> Transition:
        """Take an action from the present position."""


class Guide(Protocol):
    """A fixed policy, as a world needs to know it."""

    world: "World"
    epsilon: float

    @property
    def source(self) -> object:
        """The user's code behind it, or None."""

    @property
    def is_stochastic(self) -> bool:
        """Whether only its `probabilities` say what it does."""

    def matrix(self, legal: np.ndarray) -> np.ndarray: ...

    def probabilities(self, observation: Observation, mask: Mask = None) -> np.ndarray: ...

    def best(self, observation: Observation, mask: Mask = None) -> int: ...

    def randomness(self, observation: Observation) -> float:
        """The chance of a random action in this state, apart from `epsilon`."""

    def draw(self, observation: Observation, mask: Mask, rng: np.random.Generator) -> int: ...


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class World:
    """Something to learn in. The defaults are those of a compiled world with numbered states."""

    name: str
    states: Numbering
    actions: Numbering
    gamma: Gamma | None = None
    time_limit: int | None = None
    grid: Grid | None = None

    model: MDP | None = None
    ratios: np.ndarray | None = None  # the importance ratio of each of the model's outcomes
    reason: str | None = None  # why Python steps it live, as the end of a sentence
    compiled: bool = True  # a step runs no Python
    masked: bool = False  # some actions may be illegal
    two_players: bool = False
    timed: bool = False  # a step may last other than one unit of time
    continuous: bool = False  # its states seldom come twice, so a table would learn nothing
    is_off_policy: bool = False  # it follows a behaviour, and gives each step an importance ratio
    state_dtype: np.dtype | None = None  # of its positions, unless they are numbers
    afterstate_dtype: np.dtype | None = None
    encoding: Encoding | None = None  # of its observations, if a table has only those that are seen

    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        KINDS[cls.kind] = cls

    # What it is.

    @property
    def n_states(self) -> int | None:
        """None if they are endless, or are not known in advance."""
        return None if self.encoding else self.states.size or None

    @property
    def n_actions(self) -> int:
        """Legal or not."""
        return self.actions.size

    @property
    def target_model(self) -> MDP | None:
        """The `model` of the policy being learned about, where `model` is the behaviour's."""
        return self.model

    @property
    def is_live(self) -> bool:
        """Whether Python steps it, so that it has a `template` and no `dynamics`."""
        return self.reason is not None

    @property
    def is_keyed(self) -> bool:
        """Whether a table of it is meant to have a row for each state that is found."""
        return bool(self.form() or (self.encoding and not self.continuous))

    @property
    def episode_limit(self) -> int:
        """The time limit, or without one a limit that only an endless episode should reach."""
        return self.time_limit or max(100_000, 100 * (self.n_states or 0))

    @property
    def features(self) -> FeatureSet | None:
        """Those that it asks to be learned with."""
        return None

    @property
    def state_names(self) -> tuple[str, ...]:
        """Of the numbers in a state, or of the first few."""
        return ()

    def part_names(self, afterstates: bool = False) -> tuple[str, ...]:
        """A different name for every number in a state or afterstate, or else none."""
        if not (form := self.form(afterstates)):
            return ()
        names = () if afterstates else self.state_names
        is_complete = len(names) == len(set(names)) == len(form.elements)
        return names if is_complete else tuple(form.labels()) if form.names else ()

    def objective(self, gamma: Gamma | None) -> Objective:
        """From the caller's discount, else the world's own, else the default."""
        chosen = self.gamma if gamma is None else gamma
        return Objective(DEFAULT_GAMMA, is_default=True) if chosen is None else Objective.of(chosen)

    def __str__(self) -> str:
        counts = {"state": self.n_states, "action": self.n_actions}
        sizes = [f"{n:,} {unit}{'s' * (n != 1)}" for unit, n in counts.items() if n]
        if isinstance(self.states, Unnumbered) and self.states.low:
            sizes.insert(0, f"states of length {len(self.states.low)}")
        limit = [f"time limit {self.time_limit:,}"] if self.time_limit else []
        return f"{self.name}: {', '.join(sizes + limit)}"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"

    # Stepping it.

    def dynamics(
        self, memory: Memory, clock: Record, seed: int, rules: "Rules | None", ends_at_rest: bool
    ) -> Dynamics:
        """Its compiled part. `ends_at_rest` lets it take a state that nothing leaves as an end."""
        raise NotImplementedError

    def rules(self, memory: Memory) -> "Rules | None":
        """The part that a store asks about masks and moves, if positions are not numbers."""
        return None

    def template(self) -> "Template":
        """Where a live world's environments come from."""
        raise NotImplementedError

    def environment(self) -> gym.Env:
        """This world as an environment, perhaps without its time limit."""
        raise NotImplementedError

    def to_gymnasium(self) -> gym.Env:
        """This world as an environment, with its time limit."""
        env = self.environment()
        return gym.wrappers.TimeLimit(env, self.time_limit) if self.time_limit else env

    # Asking about its states, from Python.

    def key_dtype(self, afterstates: bool) -> np.dtype | None:
        """The type of its states or afterstates, unless they have numbers."""
        return self.afterstate_dtype if afterstates else self.state_dtype

    def state(self, given: Observation) -> Observation:
        """A state from outside, in the world's own types."""
        return given

    def form(self, afterstates: bool = False) -> Form | None:
        """How its user writes its states or afterstates, if it keeps them as keys."""
        return None

    def shown(self, state: Observation) -> Observation:
        """The opposite of `state`: as the user's own functions take it."""
        return state

    def legal_in(self, state: Observation) -> Mask:
        """None where only the mask that comes with a state can say."""
        return None

    def moves(self, state: Observation, symmetries: bool) -> list[tuple[int, Observation, float]]:
        """Each legal action, with its afterstate and its reward."""
        raise NotImplementedError

    def sample(self, steps: int, afterstates: bool) -> list[Observation]:
        """States from random play, the same every time. Empty if it cannot be played."""
        return []

    def plays_like(self, other: "World") -> bool:
        """Whether values learned on `other` can choose its actions in compiled code."""
        return False

    # Worlds that are made from it.

    def following(self, guide: Guide) -> Self:
        """Under a fixed policy: a reward process, with a single action."""
        raise NotImplementedError

    def observing(self, behaviour: Guide, target: Guide) -> Self:
        """`following` the behaviour, with each step's ratio left in `latest_ratio`."""
        raise NotImplementedError

    def with_time_limit(self, limit: int) -> Self:
        return dataclasses.replace(self, time_limit=limit)

    def with_compiled(self, compiled: bool) -> Self:
        """For a world that can be run either way."""
        return self

    def without_masks(self) -> Self:
        if self.masked:
            raise InputError(
                f"{self.name} does not say what its illegal actions would do; leave out "
                "masks=False, or give it with the Gymnasium environment."
            )
        return self

    # The user's code in it.

    @property
    def code(self) -> Mapping[str, object]:
        """What a result is held to, by its role. None stands for what a file could not hold."""
        return {}

    def as_now(self, frozen: bool) -> Self:
        """With its code read afresh and, if `frozen`, out of the reach of later edits."""
        return self

    def check_code(self, features: FeatureSet | None, symmetries: bool | None) -> None:
        """Refuse code that compiles wrongly. `symmetries` is None unless afterstates are used."""

    @contextlib.contextmanager
    def contents(self) -> Iterator[object]:
        """All that decides how it behaves, to be digested."""
        yield self

    # Saving it.

    def facts(self) -> tuple[Header, Arrays]:
        """What a file needs beside the first six fields."""
        raise NotImplementedError

    @classmethod
    def restored(
        cls, fields: Header, facts: Header, arrays: Arrays, given: object, make: Make
    ) -> "World":
        """From a file's `fields` and `facts`, and whatever the user has `given` for the rest."""
        raise NotImplementedError
