"""The user's rules of thumb, which a learned policy is set beside."""

from collections.abc import Mapping

from tdkit.policies.given import AnyPolicy, as_policy
from tdkit.policies.policy import Policy
from tdkit.worlds.world import World

Baseline = AnyPolicy | Mapping[str, AnyPolicy] | None


def as_baselines(world: World, given: Baseline) -> dict[str, Policy]:
    """By name."""
    if given is None:
        return {}
    if isinstance(given, Mapping) and all(isinstance(name, str) for name in given):
        return {name: as_policy(world, policy) for name, policy in given.items()}
    return {"baseline": as_policy(world, given)}
