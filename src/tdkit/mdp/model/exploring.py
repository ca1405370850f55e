"""An exact model from a function that lists each action's outcomes."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from tdkit.errors import InputError, check_count
from tdkit.mdp.model import MDP
from tdkit.mdp.objective import Gamma

_State = TypeVar("_State", bound=Hashable)
_Outcome = tuple[float, _State, float, bool] | tuple[float, _State, float, bool, float]


def explore(
    outcomes: Callable[[_State, Any], Iterable[_Outcome[_State]] | None],
    start: _State | Mapping[_State, float],
    actions: int | Iterable[Hashable],
    *,
    gamma: Gamma | None = None,
    time_limit: int | None = None,
    max_states: int = 1_000_000,
) -> MDP:
    """Follow `outcomes` from the start to every state that can be reached.

    Args:
        outcomes: lists `(probability, next_state, reward, terminated)` for a state and an action,
            and nothing if the action is illegal there. States are any hashable values. A fifth
            item is the step's duration, which is otherwise 1.
        start: a state, or a dict from states to their probabilities.
        actions: their number, or their names.
    """
    names = list(
        actions if isinstance(actions, Iterable) else range(check_count("actions", actions))
    )
    starts = start if isinstance(start, Mapping) else {start: 1.0}
    states, most = list(starts), check_count("max_states", max_states)
    numbers, rows = {state: number for number, state in enumerate(states)}, []
    for number, state in enumerate(states):  # which grows as it goes
        for action, name in enumerate(names):
            for outcome in outcomes(state, name) or ():
                try:
                    chance, next_state, reward, terminated, *rest = outcome
                    [duration] = rest or [1]
                    # A final state need not have actions, so it gets no number.
                    goes_on = chance and not terminated
                    there = numbers.setdefault(next_state, len(states)) if goes_on else number
                    amounts = float(chance), float(reward), not goes_on, float(duration)
                    rows.append((number, action, there, *amounts))
                except (TypeError, ValueError):
                    raise InputError(
                        f"The outcomes of {name!r} in state {state!r} include {outcome!r}; give "
                        "(probability, next_state, reward, terminated) and perhaps a duration, "
                        "with a hashable state."
                    ) from None
                if there == len(states):
                    states.append(next_state)
                if len(states) > most:
                    raise InputError(
                        f"More than {most:,} states can be reached; "
                        "bound them, or raise max_states."
                    )
    *columns, durations = np.array(rows, float).reshape(-1, 7).T
    columns += [None, None if (durations == 1).all() else durations]  # no noise
    return MDP.from_outcomes(
        len(states),
        len(names),
        *columns,
        start=[starts.get(state, 0) for state in states],
        gamma=gamma,
        time_limit=time_limit,
        state_names=states,
        action_names=names,
    )
