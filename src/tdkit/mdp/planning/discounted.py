"""Planning at γ < 1: the methods in order of likely speed, until one is accurate enough."""

from collections.abc import Iterator

import numpy as np

from tdkit.arrays import Floats
from tdkit.mdp.planning.bounds import certified, sharpened
from tdkit.mdp.planning.iterate import AUTO, FEW_OUTCOMES, POLICY_ITERATION, Iterate
from tdkit.mdp.planning.policy_iteration import improve
from tdkit.mdp.planning.value_iteration import value_iteration
from tdkit.mdp.process import Process


def solve_discounted(
    process: Process, method: str, tolerance: float, guess: Floats | None
) -> Iterate:
    tried = []
    for solution in _attempts(process, method, tolerance, guess):
        tried.append(solution)
        # No method can prove much less than this, and nine digits are worth no second attempt.
        relative = min(process.objective.for_ever(8 * process.precision), 1e-9)
        if solution.error_bound <= max(tolerance, relative * abs(solution.v).max()):
            break
    return sharpened(process, min(tried, key=lambda solution: solution.error_bound), tolerance)


def _attempts(
    process: Process, method: str, tolerance: float, guess: Floats | None
) -> Iterator[Iterate]:
    enough, greedy = tolerance * process.objective.stopping / 2, process.first_rows()
    if method == POLICY_ITERATION or (method == AUTO and len(process.target) <= FEW_OUTCOMES):
        process.best(
            process.backup(process.zeros() if guess is None else np.append(guess, 0)), greedy
        )
        yield certified(process, improve(process, greedy, method, enough), tolerance)
        if method == AUTO:  # near γ = 1 this keeps more digits, if the model mixes quickly
            yield value_iteration(process, tolerance, hasty=True, guess=guess)
        return
    yield (rough := value_iteration(process, tolerance, hasty=method == AUTO, guess=guess))
    least = process.objective.for_ever(process.best(process.reward.copy(), greedy).min())
    floor = np.append(np.full(process.n_states, least), 0.0)
    finish = AUTO if method == AUTO else POLICY_ITERATION
    yield certified(process, improve(process, rough.rows, finish, enough, floor), tolerance)
