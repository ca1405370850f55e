"""Digests of all that decides a cell's results, so that old results never pass for new ones."""

import ast
import functools
import hashlib
import uuid
from pathlib import Path

from tdkit.jit import cache
from tdkit.jit.identity.fingerprint import Walk, fingerprint
from tdkit.jit.identity.origins import Code, Origin, module_of, package_of
from tdkit.studies.grid import ParameterGrid
from tdkit.worlds.world import World

_WITHOUT_EFFECT = {"book", "cli", "logs", "plots"}  # on any score
# Read on import, because the files may be upgraded under a program that is still running.
_SOURCES = [
    file.read_bytes()
    for package in sorted(Path(__file__).parents[1].iterdir())
    if package.name not in _WITHOUT_EFFECT
    for file in sorted(package.rglob("*.py"))
]
ENGINE = hashlib.sha256(b"\0".join(_SOURCES)).hexdigest()[:32]


def world_digest(world: World) -> str:
    """Of all that decides how it behaves."""
    with world.contents() as contents:
        return digest(contents)


def cell_keys(grid: ParameterGrid, worlds: dict[str, str]) -> list[str]:
    """`worlds` has their digests."""
    common = digest([_engine_code(), grid.policy, grid.behaviour, grid.measure])
    rules = {rule: digest(rule) for rule in {type(cell.setup.method) for cell in grid.cells}}
    keys = []
    for cell in grid.cells:
        setup = cell.setup
        method = rules[type(setup.method)], setup.method.settings
        gamma = setup.objective.given
        run = gamma, setup.seed, setup.initial, setup.features, setup.predicts, cell.budget
        keys.append(digest([common, worlds[cell.world], method, run]))
    return keys


def digest(thing: object) -> str:
    """What cannot be read matches nothing."""
    walk = _Versioned(thing)
    return uuid.uuid4().hex if walk.unreadable else walk.digest


class _Versioned(Walk):
    """Reads the user's code, and takes an installed package's version for all of its own."""

    def label(self, thing: Code, origin: Origin) -> object:
        if origin is Origin.USER:
            return None
        versions = _versions(package_of(thing), origin)
        if origin is Origin.INSTALLED and not versions:
            return None
        return module_of(thing), getattr(thing, "__qualname__", None), versions

    def state(self, thing: object) -> tuple[object, ...]:
        from tdkit.worlds.live.copying import hides_attributes

        return (type(thing), vars(thing)) if hides_attributes(thing) else super().state(thing)

    def reads(self, member: object, origin: Origin) -> bool:
        return True


@functools.cache
def _versions(package: str, origin: Origin) -> list[str]:
    from importlib import metadata

    if origin is not Origin.INSTALLED and package not in ("numba", "numpy"):
        return []
    try:
        return [metadata.version(package)]
    except metadata.PackageNotFoundError:  # it has another name, which is slow to find
        return sorted(map(metadata.version, metadata.packages_distributions().get(package, ())))


def _engine_code() -> str:
    """`ENGINE` without the comments and docstrings. Parsing is slow, so the answer is kept."""
    path = cache.cache_folder() / f"engine-{ENGINE}.bin"
    if (kept := cache.read(path)) is None:
        cache.write(path, kept := fingerprint([_bare(source) for source in _SOURCES]).encode())
    return kept.decode()


def _bare(source: bytes) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        documented = ast.Module | ast.ClassDef | ast.FunctionDef
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.dump(tree)
