"""What linear methods converge to on a model, and how far any weights are from that."""

from tdkit.mdp.approximation.experience import Backup, Experience
from tdkit.mdp.approximation.projection import Projection
from tdkit.mdp.approximation.residual import Matrix, Residual

__all__ = ["Backup", "Experience", "Matrix", "Projection", "Residual"]
