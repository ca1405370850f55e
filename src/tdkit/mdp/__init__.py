"""The sparse finite model, and exact planning and evaluation on it."""

from tdkit.mdp.model import MDP

__all__ = ["MDP"]
