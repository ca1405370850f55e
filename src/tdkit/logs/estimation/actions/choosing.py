"""Policy iteration from the logged behaviour, which changes a state's action only on evidence."""

from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask, starts
from tdkit.logs.estimation.actions.counting import divided
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.logs.estimation.actions.evidence import Evidence
from tdkit.logs.estimation.transitions import Transitions
from tdkit.logs.log import Log, sum_by
from tdkit.mdp import Chain, Objective, Process

AS_LOGGED = -1
_ROUNDS, _EFFORT = (3, 50), 1_000_000  # a model with many moves gets few rounds
_LOOKAHEAD = 5  # steps over which the errors of later values count


class Choice(NamedTuple):
    pair: Ints  # for each state, or AS_LOGGED
    is_evident: bool  # whether the actions differ by more than chance
    looping: Ints  # the pairs that looked best, but with which episodes would never end


class Chooser(NamedTuple):
    """`log` has the rewards to go by, and `allowed` are the pairs that may be chosen."""

    decisions: Decisions
    log: Log
    allowed: Mask
    sign: int

    def choose(self, weight: Floats, v: Floats | None = None) -> Choice:
        """From rows with these weights, and their values as logged if those are known."""
        known = None if v is None or self.log is not self.decisions.log else np.append(v, 0)
        return _Iteration(self, weight).run(known)


class _Iteration:
    """The model has a row for each pair, and then one for each state that acts as logged."""

    def __init__(self, chooser: Chooser, weight: Floats) -> None:
        decisions, log, allowed, sign = chooser
        self._decisions, self._allowed, n_pairs = decisions, allowed.copy(), len(allowed)
        self._logged: Ints = n_pairs + np.arange(log.n_states)
        tries = decisions.by_pair(weight)
        self._tries = np.append(tries, decisions.over_actions(tries))
        fair, size = decisions.fair(weight, tries)
        self._size = np.append(size, self._tries[n_pairs:])
        pairs = Transitions.of(log, decisions.pair, fair)
        if fair is weight:  # a state's moves are then those of its pairs
            states = pairs._replace(source=decisions.state[pairs.source])
        else:
            states = Transitions.of(log, log.state, weight)
        states = states._replace(source=states.source + n_pairs)
        moves = Transitions._make(map(np.concatenate, zip(pairs, states, strict=True)))
        self._moves = moves = moves._replace(reward=sign * moves.reward)
        chance, n_rows = moves.probability, len(self._tries)
        self._process = Process(
            np.zeros(log.n_states + 1, int),  # rows are only ever taken by number
            starts(np.bincount(moves.source, minlength=n_rows)),
            moves.target,
            chance,
            sum_by(moves.source, chance * moves.reward, n_rows),
            Objective(decisions.gamma),
        )

    def run(self, v: Floats | None) -> Choice:
        rows, logged, offered = self._logged, self._logged, self._allowed.copy()
        chain, is_open, is_evident = None, np.zeros(len(rows), bool), False
        for turn in range(np.clip(_EFFORT // len(self._moves.source), *_ROUNDS)):
            if turn or v is None:
                v = (chain or Chain(self._process.take(rows))).rough_values()
            v = np.nan_to_num(v, posinf=0, neginf=0)
            q = self._process.backup(v)
            best = self._best(q)
            rounding = 1e-9 * np.maximum(abs(q[best]), abs(q[logged]))
            z = self._lead(v, q, rows, best) * (q[best] > q[logged] + rounding)
            evidence = self._evidence(z)
            is_open |= evidence.promising()
            is_evident |= not turn and evidence.rules_out_chance()
            # Ties never change an action, so a cycle that costs nothing is never entered.
            changes = is_open & (q[best] > q[rows] + rounding)
            if not changes.any():
                break
            rows, chain = self._without_loops(rows, np.where(changes, best, rows), z)
            if not is_evident and is_open.sum() == 1:  # a long shot, with nothing to build on
                break
        looping = np.flatnonzero(offered & ~self._allowed)
        return Choice(np.where(rows == logged, AS_LOGGED, rows), is_evident, looping)

    def _best(self, q: Floats) -> Ints:
        """The row with the highest `q` in each state."""
        pairs, best, top = np.flatnonzero(self._allowed), self._logged.copy(), q[self._logged]
        state = self._decisions.state[pairs]
        np.maximum.at(top, state, q[pairs])
        leads = q[pairs] == top[state]
        best[state[leads]] = pairs[leads]
        return best

    def _lead(self, v: Floats, q: Floats, rows: Ints, best: Ints) -> Floats:
        """By how many standard errors each state's `best` row beats acting as logged."""
        moves, process, logged = self._moves, self._process, self._logged
        miss = moves.reward + self._decisions.gamma * v[moves.target] - q[moves.source]
        spread = sum_by(moves.source, process.probability * (miss**2 + moves.reward_std**2), len(q))
        own, whole = self._tries[best], self._tries[logged]
        inverse, each = divided(1.0, self._size[best]), divided(1.0, whole)
        others = (whole * spread[logged] - own * spread[best]).clip(0)
        # The first holds if the actions are alike. The second keeps a rare action's few lucky
        # outcomes from passing for a finding.
        pooled = spread[logged] * (inverse - each)
        separate = spread[best] * (inverse - 2 * each + own * each**2) + others * each**2
        variance = np.maximum(pooled, separate)
        variance += self._inherited(divided(spread, self._size)[rows], rows, best)
        return divided(q[best] - q[logged], np.sqrt(variance.clip(0)))

    def _inherited(self, local: Floats, rows: Ints, best: Ints) -> Floats | float:
        """The variance of an advantage that comes from the values of the states that follow."""
        process, n = self._process, len(rows)
        if (process.target == n).all():
            return 0.0
        from scipy.sparse import csr_array

        chances = process.objective.discounted(process.probability)
        steps = csr_array((chances, process.target, process.offsets), (process.n_rows, n + 1))
        onward, variance = steps[rows].power(2), np.append(local, 0)
        for _ in range(_LOOKAHEAD):
            variance[:-1] = local + onward @ variance
        return np.asarray((steps[best] - steps[self._logged]).power(2) @ variance)

    def _evidence(self, z: Floats) -> Evidence:
        rivals = self._decisions.over_actions(self._allowed & (self._decisions.share < 1))
        return Evidence(z, rivals, self._tries[self._logged])

    def _without_loops(self, old: Ints, new: Ints, z: Floats) -> tuple[Ints, Chain]:
        """In each cycle that has no way out, the change with the least evidence is barred."""
        while True:
            chain = Chain(self._process.take(new))
            if not self._decisions.must_end:
                return new, chain
            guilty = np.flatnonzero(
                self._decisions.loops(chain) & (new != old) & (new != self._logged)
            )
            if not len(guilty):
                return new, chain
            guilty = guilty[z[guilty].argsort()]
            guilty = guilty[np.unique(chain.label[guilty], return_index=True)[1]]
            self._allowed[new[guilty]] = False
            new[guilty] = old[guilty]
