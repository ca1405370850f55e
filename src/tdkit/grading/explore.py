"""A model from a simulator, or from a function that lists outcomes."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

from tdkit import mdp
from tdkit.errors import InputError, check_count
from tdkit.worlds.make import make
from tdkit.worlds.simulated.declaration import is_simulator
from tdkit.worlds.world import World

if TYPE_CHECKING:
    from tdkit.worlds.derived.deriving import Derived

MOST_STATES = 1_000_000
_OUTCOMES_A_STATE, _STEPS_A_STATE = 64, 1000


def explore(
    outcomes: Any,
    start: object = None,
    actions: int | Iterable[Hashable] | None = None,
    *,
    gamma: mdp.Gamma | None = None,
    time_limit: int | None = None,
    max_states: int = MOST_STATES,
) -> mdp.MDP:
    """The model of every state that can be reached from the start.

    Args:
        outcomes: a simulator, which needs nothing more. Or a function that lists `(probability,
            next_state, reward, terminated)` for a state and an action, perhaps with a duration, and
            nothing if the action is illegal there. Its states are any hashable values.
        start: a state, or a dict from states to their probabilities.
        actions: their number, or their names.
    """
    is_listed = callable(outcomes) and not is_simulator(outcomes)
    if is_listed and actions is not None:
        options: dict[str, Any] = {"gamma": gamma, "time_limit": time_limit}
        return mdp.explore(outcomes, start, actions, max_states=max_states, **options)
    if is_listed or start is not None or actions is not None:
        raise InputError("Give explore a simulator alone, or a function with a start and actions.")
    world = make(outcomes, time_limit=time_limit)
    if world.model:
        return world.model
    derived = whole_model(world.as_now(False), None, check_count("max_states", max_states))
    model, states, choices = derived.model, derived.states, world.actions
    columns = model.next_state.copy(), model.probability, model.reward, model.terminated
    name_of = states.value if _is_hashable(states.value(0)) else states.label
    named = mdp.MDP.from_rows(
        model.n_actions,
        model.offsets,
        *columns,
        model.duration,
        model.start,
        gamma=world.gamma if gamma is None else mdp.Objective.of(gamma).given,
        time_limit=world.time_limit,
        state_names=tuple(map(name_of, states.numbers.tolist())),
        action_names=tuple(map(choices.value, range(choices.size))),
    )
    named._set(samples=derived.samples)
    return named


def _is_hashable(state: object) -> bool:
    return (
        all(map(_is_hashable, state)) if isinstance(state, tuple) else isinstance(state, Hashable)
    )


def whole_model(
    world: World, objective: mdp.Objective | None, max_states: int = MOST_STATES
) -> "Derived":
    """Of a simulator, for a job that cannot do without it."""
    from tdkit.worlds.derived.deriving import derive, finish, obstacle, usual
    from tdkit.worlds.derived.survey import Limits, TooLarge

    room = max(max_states, MOST_STATES)
    outcomes = min(_OUTCOMES_A_STATE * room, 2**31 - 1)
    limits = Limits(max_states, outcomes, usual(world, _STEPS_A_STATE * room))
    try:
        return finish(derive(world, objective, limits, keep=False))
    except TooLarge as cause:
        remedy = "bound its states, or raise max_states in explore, or else"
        if obstacle(world):
            remedy = "give its arrays to MDP if you have them, or else" * world.is_live
        raise InputError(
            f"{world.name} has no exact model, because {cause}; {remedy} use train, and evaluate "
            "by rollouts.".replace(";  ", "; ")
        ) from None
