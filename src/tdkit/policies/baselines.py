"""The user's rules of thumb, which a learned policy is set beside."""

from collections.abc import Mapping

from tdkit.errors import InputError
from tdkit.policies.given import AnyPolicy, as_policy
from tdkit.policies.policy import Policy, TimedPolicy
from tdkit.worlds.numbering import Numbering
from tdkit.worlds.world import World

Baseline = AnyPolicy | Mapping[str, AnyPolicy] | None


def as_baselines(world: World, given: Baseline) -> dict[str, Policy]:
    """By name. One that has none is called "baseline"."""
    if given is None:
        return {}
    named = (
        given if isinstance(given, Mapping) and _has_names(world, given) else {"baseline": given}
    )
    return {name: _checked(world, name, policy) for name, policy in named.items()}


def _has_names(world: World, given: Mapping) -> bool:
    """Where states are text, a dict from states to actions has text keys too."""
    if not all(isinstance(key, str) for key in given):
        return False
    if not (world.n_states and any(_holds(world.states, key) for key in given)):
        return True
    others = [value for value in given.values() if not _holds(world.actions, value)]
    return any(callable(v) or not isinstance(v, str | int) or v == "random" for v in others)


def _holds(numbering: Numbering, value: object) -> bool:
    try:
        numbering.checked_index(value, "value")
    except InputError:
        return False
    return True


def _checked(world: World, name: str, given: AnyPolicy) -> Policy:
    try:
        if isinstance(given, TimedPolicy):
            raise InputError("A policy for a horizon has no action beyond it; solve without one.")
        return as_policy(world, given)
    except InputError as error:
        raise InputError(f"The baseline {name!r} cannot be played. {error}") from error
