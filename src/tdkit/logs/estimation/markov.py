"""The maximum-likelihood chain of a log. Its exact values are batch TD(0)'s fixed point."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.errors import InputError
from tdkit.logs.estimation.censoring import Waits
from tdkit.logs.estimation.transitions import Transitions
from tdkit.logs.log import Log, sum_by
from tdkit.mdp import MDP, UNREACHED, Chain, Graph, Process, strong_components

# A value is unknown if more than this share of it lies beyond states that the log never gets past.
MOST_UNSEEN = 0.05


class Markov:
    """Steps into states that the log never gets past are left out, as if cut off earlier."""

    def __init__(self, log: Log, gamma: float) -> None:
        self.log, self.gamma = log, gamma
        weight, self.moves = log.row_weight, Transitions.of(log, log.state, log.row_weight)
        self._process = self.moves.chain(log.n_states, gamma)
        self.visits = sum_by(self.moves.source, self.moves.weight, log.n_states)
        self.dead_ends = self.unknown = _dead_ends(self._process)
        blind = np.append(self.dead_ends, [False, False])
        if blind[self.moves.target].any():
            self.unknown = _share_beyond(self._process, self.dead_ends) > MOST_UNSEEN
            weight = np.where(blind[log.next_state], 0, weight)
        self.waits = Waits.of(log, weight)
        if self.waits.weight is not log.row_weight:
            self.moves = Transitions.of(log, log.state, self.waits.weight)
            self._process = self.moves.chain(log.n_states, gamma)

    @cached_property
    def v(self) -> Floats:
        """NaN in the dead ends only."""
        values = self.solve(self._process.reward)
        del self._chain  # it is large, and may not be needed again
        return np.where(self.dead_ends, np.nan, values)

    @cached_property
    def remainders(self) -> Floats:
        """The return that each unfinished episode can still expect."""
        log = self.log
        if not len(log.open_rows):
            return np.zeros(0)
        return self.waits.expected(self.outcomes(), log.open_rows)

    def outcomes(self) -> Floats:
        """Each row's reward, with the value of the state that it leads to."""
        return self.log.reward + self.gamma * np.append(self.v, [0, 0])[self.log.next_state]

    def solve(self, reward: Floats) -> Floats:
        """The values of the chain if each state paid `reward`, or each row of it in turn."""
        if reward.ndim == 1:
            return self._chain.paying(np.where(self.dead_ends, 0, reward)).values()[:-1]
        if len(reward) > self.log.n_states:
            return reward @ self.solve(np.eye(self.log.n_states))
        return np.array([self.solve(row) for row in reward])

    def model(
        self, action: Ints | None = None, names: list[str] | int = 1, negated: bool = False
    ) -> MDP:
        """An MDP without the dead ends. Only the actions seen in a state are legal in it.

        `action` is each row's, or -1 to leave the row out. `names` are theirs, or their number.
        """
        log, kept = self.log, ~self.dead_ends
        n_actions = names if isinstance(names, int) else len(names)
        if not kept.any():
            raise InputError(
                f"No episode of {log.reading.source} ends, so it has no model; "
                "mark the endings with done or terminal, or use a gamma below 1."
            )
        moves = self.moves
        if action is not None:
            pair = log.state.astype(np.int64) * n_actions + action
            moves = Transitions.of(log, pair, np.where(action < 0, 0, self.waits.weight))
        number = np.append(kept.cumsum() - 1, -1)
        state, choice = np.divmod(moves.source, n_actions)
        ends = moves.target == log.n_states
        start = np.bincount(log.state[log.offsets[:-1]], log.weight, log.n_states)[kept]
        return MDP.from_outcomes(
            int(kept.sum()),
            n_actions,
            number[state],
            choice,
            number[np.where(ends, state, moves.target)],
            moves.probability,
            -moves.reward if negated else moves.reward,
            ends,
            moves.reward_std if moves.reward_std.any() else None,
            start=start / start.sum() if start.any() else None,
            gamma=self.gamma,
            state_names=log.state_names.filter(kept).to_list(),
            action_names=None if isinstance(names, int) else names,
        )

    @cached_property
    def _chain(self) -> Chain:
        chain = Chain(self._process)
        _ = chain.endless  # found once, for all its copies
        return chain


def _dead_ends(process: Process) -> Mask:
    """The states that lead to no ending and, where discounting makes that enough, to no cycle."""
    goals = process.mask(process.sink)
    if process.objective.is_discounted:
        label = strong_components(process).label
        goals[process.source[label[process.source] == label[process.target]]] = True
    return Graph(process).distances(np.ones(process.n_rows, bool), goals)[:-1] == UNREACHED


def _share_beyond(process: Process, dead_ends: Mask) -> Floats:
    """The discounted chance of running into a dead end."""
    enters = np.append(dead_ends, False)[process.target]
    target = np.where(enters, np.int32(process.sink), process.target)
    chance = sum_by(process.source, process.probability * enters, len(dead_ends))
    reward = process.objective.discounted(chance)
    shares = Chain(replace(process, target=target, reward=reward)).values()[:-1]
    return np.where(dead_ends, 1, shares)
