"""The finite Markov decision process."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tdkit.arrays import Floats, Ints, Mask, first, magnitude, starts
from tdkit.errors import InputError, check_count, check_fits
from tdkit.mdp.model.checks import as_legal, as_names, as_start, as_terminal
from tdkit.mdp.model.layouts import read_arrays
from tdkit.mdp.model.outcomes import Columns, Outcomes
from tdkit.mdp.objective import Gamma, Objective

_MOST = 2**31 - 1  # states are stored as int32


class Options(TypedDict, total=False):
    """The keywords that both ways of building an `MDP` take."""

    start: ArrayLike | None
    legal: ArrayLike | None
    terminal: ArrayLike | None
    time_limit: int | None
    gamma: Gamma | None
    state_names: Iterable[Hashable] | None
    action_names: Iterable[Hashable] | None


@dataclass(frozen=True, init=False, repr=False, eq=False)
class MDP:
    """A finite Markov decision process, stored as a list of outcomes for each state and action.

    The outcomes of `pair = state * n_actions + action` are `offsets[pair]:offsets[pair + 1]` in
    `next_state`, `probability`, `reward`, `terminated`, `reward_std` and `duration`. A pair is
    legal exactly when it has outcomes. Without `duration`, every step takes one unit of time.

    `transitions` is dense or SciPy sparse, with shape (A, S, S), (S, A, S), (S * A, S) or (S, S),
    or has one row for each entry of `s_indices` and `a_indices`. `rewards`, `terminated`,
    `reward_std` and `duration` hold one entry in all, per state, per pair or per transition. A
    reward of -inf marks an illegal pair. `layout` is "actions-first" or "states-first", for when S
    equals A.

    Options:
        start: a state or a distribution; by default, uniform over non-terminal states.
        legal: an (S, A) mask; the outcomes of other pairs are dropped.
        terminal: states, or a mask of them. Entering one ends the episode, and its value is 0.
            For a state that pays a last reward and then ends, use `terminated`.
        time_limit: the number of steps after which an episode is cut off.
        gamma: the discount that belongs to the problem, or "average".
        state_names, action_names: distinct labels.
    """

    n_states: int
    n_actions: int
    offsets: NDArray[np.int64]
    next_state: NDArray[np.int32]
    probability: Floats
    reward: Floats
    terminated: Mask
    reward_std: Floats | None
    duration: Floats | None
    legal: Mask
    start: Floats
    time_limit: int | None
    gamma: Gamma | None
    state_names: Sequence[Hashable] | None
    action_names: Sequence[Hashable] | None
    samples: int = 0  # for each pair, if it was sampled from a simulator and so is not exact

    def __init__(
        self,
        transitions: object,
        rewards: object,
        *,
        layout: str | None = None,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
        terminated: object = None,
        reward_std: object = None,
        duration: object = None,
        **options: Unpack[Options],
    ) -> None:
        fields = {
            "rewards": rewards,
            "terminated": terminated,
            "reward_std": reward_std,
            "duration": duration,
        }
        terminal = options.get("terminal")
        arrays = read_arrays(transitions, fields, layout, s_indices, a_indices, terminal)
        self._build(*arrays, **options)

    @classmethod
    def from_outcomes(
        cls,
        n_states: int,
        n_actions: int,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike | None = None,
        reward_std: ArrayLike | None = None,
        duration: ArrayLike | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Build from parallel arrays with one entry per outcome, in any order."""
        mdp = cls.__new__(cls)
        columns = state, action, next_state, probability, reward, terminated, reward_std, duration
        mdp._build(n_states, n_actions, columns, **options)
        return mdp

    @classmethod
    def from_rows(
        cls,
        n_actions: int,
        offsets: NDArray[np.int64],
        next_state: NDArray[np.int32],
        probability: Floats,
        reward: Floats,
        terminated: Mask,
        duration: Floats | None,
        start: Floats,
        *,
        gamma: Gamma | None = None,
        time_limit: int | None = None,
        state_names: Sequence[Hashable] | None = None,
        action_names: Sequence[Hashable] | None = None,
    ) -> Self:
        """For tdkit's own use: adopt arrays in the stored form, with no checks and no copies.

        Every probability must be above 0, and every state must have a legal action.
        """
        mdp, legal = cls.__new__(cls), (offsets[1:] > offsets[:-1]).reshape(-1, n_actions)
        mdp._set(
            n_states=len(legal),
            n_actions=n_actions,
            offsets=offsets,
            next_state=next_state,
            probability=probability,
            reward=reward,
            terminated=terminated,
            reward_std=None,
            duration=duration,
            legal=legal,
            start=start,
            time_limit=time_limit,
            gamma=gamma,
            state_names=state_names,
            action_names=action_names,
        )
        return mdp

    def rows(self) -> tuple[Ints, Ints | None]:
        """The `offsets` of the legal pairs; and where each starts in `columns`, if they share."""
        return self.offsets if self.legal.all() else self.offsets[np.append(self.legal, True)], None

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """What outcomes have besides a next state."""
        names = "probability", "reward", "terminated", "duration"
        return {name: column for name in names if (column := getattr(self, name)) is not None}

    @property
    def largest_reward(self) -> float:
        """In size."""
        return magnitude(self.columns["reward"])

    def at_rest(self, or_ending: bool = False) -> Mask:
        """The states that nothing leaves and nothing pays in. Arrays often mark an ending so."""
        first = self.offsets[:: self.n_actions]
        state = np.repeat(np.arange(self.n_states, dtype=np.int32), np.diff(first))
        idle = (self.next_state == state) & (self.reward == 0) & (or_ending | ~self.terminated)
        if self.reward_std is not None:
            idle &= self.reward_std == 0
        return np.asarray(np.logical_and.reduceat(idle, first[:-1]))

    def __repr__(self) -> str:
        sampled = f", sampled on {self.samples:,} draws" * bool(self.samples)
        return (
            f"MDP({self.n_states:,} states, {self.n_actions:,} actions, "
            f"{len(self.next_state):,} outcomes{sampled})"
        )

    def _build(
        self, n_states: int, n_actions: int, columns: Columns, **options: Unpack[Options]
    ) -> None:
        if unknown := sorted(options.keys() - Options.__optional_keys__):
            raise TypeError(f"MDP got an unexpected keyword argument {unknown[0]!r}")
        n_states = check_count("n_states", n_states, high=_MOST)
        n_actions = check_count("n_actions", n_actions, high=_MOST)
        what = f"A model of {n_states:,} states and {n_actions:,} actions"
        check_fits(what, 40 * n_states * n_actions, "use fewer states or actions")
        time_limit, gamma = options.get("time_limit"), options.get("gamma")
        self._set(
            n_states=n_states,
            n_actions=n_actions,
            time_limit=None if time_limit is None else check_count("time_limit", time_limit),
            gamma=None if gamma is None else Objective.of(gamma).given,
            state_names=as_names("state_names", options.get("state_names"), n_states),
            action_names=as_names("action_names", options.get("action_names"), n_actions),
        )
        terminal = as_terminal(options.get("terminal"), n_states)
        allowed = as_legal(options.get("legal"), terminal, n_actions)
        outcomes = Outcomes.checked(n_states, n_actions, columns).within(allowed, terminal)
        self._store(outcomes.normalised(lambda pair: describe_pair(self, pair)))
        self._set(start=as_start(options.get("start"), terminal))

    def _store(self, outcomes: Outcomes) -> None:
        columns = outcomes._asdict()
        counts = np.bincount(columns.pop("pair"), minlength=self.n_states * self.n_actions)
        legal = counts.reshape(self.n_states, self.n_actions) > 0
        if (stuck := ~legal.any(axis=1)).any():
            raise InputError(
                f"There is no legal action in {describe_state(self, first(stuck))}; "
                "give it one, or list it in terminal=."
            )
        self._set(offsets=starts(counts), legal=legal, **columns)

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            object.__setattr__(self, name, value)

    def __setstate__(self, fields: dict[str, object]) -> None:  # copies stay read-only
        self._set(**fields)


def describe_state(mdp: MDP, state: int) -> str:
    return f"state {mdp.state_names[state]!r}" if mdp.state_names else f"state {state}"


def describe_pair(mdp: MDP, pair: int) -> str:
    state, action = divmod(pair, mdp.n_actions)
    label = repr(mdp.action_names[action]) if mdp.action_names else action
    return f"action {label} in {describe_state(mdp, state)}"
