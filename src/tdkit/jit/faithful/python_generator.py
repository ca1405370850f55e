"""The `rng` of a simulator that runs as Python. Libraries such as SciPy insist on NumPy's class."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdkit.jit.faithful.generator import Generator


class PythonGenerator(np.random.Generator):
    """Draws as `ours` does. What that lacks is NumPy's own, seeded each time from its stream."""

    ours: Generator

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))

    @property
    def bit_generator(self) -> np.random.BitGenerator:
        bits, draw = super().bit_generator, self.ours.stream.bits
        bits.state = np.random.PCG64(draw()).state
        return bits


def _method(name: str) -> Callable[..., Any]:
    def ours(self: PythonGenerator, *args: object, **keywords: object) -> Any:
        return getattr(self.ours, name)(*args, **keywords)

    def numpys(self: PythonGenerator, *args: object, **keywords: object) -> Any:
        rng = np.random.default_rng(self.ours.stream.bits())
        return getattr(rng, name)(*args, **keywords)

    return ours if name in vars(Generator) else numpys


for _name in dir(np.random.Generator):
    if not _name.startswith("_") and _name != "bit_generator":
        setattr(PythonGenerator, _name, _method(_name))
