"""Sweeps over worlds, methods and settings, from one thread to a cluster."""

from tdkit.studies.study import Study
from tdkit.studies.sweep import sweep

__all__ = ["Study", "sweep"]
