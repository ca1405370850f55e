"""The file of a result or an agent: results that any release can read, and a checkpoint."""

import dataclasses

import numpy as np

from tdkit.archive import Arrays, Format, Header, under
from tdkit.engine import own_code
from tdkit.engine.curve import Budget
from tdkit.engine.history import History
from tdkit.engine.running import adopted
from tdkit.engine.setup import Setup
from tdkit.engine.training import Training
from tdkit.errors import check_count
from tdkit.features import FeatureSet
from tdkit.files import PathLike
from tdkit.jit import Memory
from tdkit.mdp import Objective
from tdkit.methods.guard import HANDLE_BITS
from tdkit.results import description
from tdkit.results.description import AbsentRule
from tdkit.stores.base import Learned
from tdkit.worlds.description import describe_world, restore_world
from tdkit.worlds.make import Source, make


def _from_format_1(header: Header, arrays: Arrays) -> None:
    """It had no results apart from its checkpoint, so `read` takes them from that."""
    world = header["world"]
    world["kind"] = next((kind for kind in ("simulator", "live") if kind in world), "model")
    world["facts"] = world.get(world["kind"], {})
    header.setdefault("gamma_is_default", (world["gamma"], header["gamma"]) == (None, 0.99))
    header |= {"code": header.get("code", {}), "shared": {}}
    for old, new in ("runs/", "checkpoint/"), ("model/", "world/"):
        arrays |= {new + name: arrays.pop(old + name) for name in under(old, arrays)}
    for name, field in ("checkpoint/now", "state"), ("checkpoint/moves", "row"):
        if name in arrays:  # under a user's rule, these handles held their episode too
            arrays[name][field] %= 2**HANDLE_BITS


FORMAT = Format(
    "a result or an agent", "header", "use another copy or train again", (_from_format_1,)
)


def save(path: PathLike, training: Training, agent: Header | None = None) -> None:
    """`agent` says where an Agent stands in its episode."""
    setup, results = training.setup, training.history.arrays() | training.learned.arrays
    world, model = describe_world(setup.world)
    # What the checkpoint has in common with the results, which is most of it, is written once.
    places = {_place(array): name for name, array in results.items() if array.size}
    memory = training.checkpoint.arrays
    shared = {n: [places[_place(a)], a.shape] for n, a in memory.items() if _place(a) in places}
    header = {
        "world": world,
        "method": description.describe_method(setup.method),
        "features": description.describe_features(setup.features),
        "code": {role: imprint.digests for role, imprint in setup.imprints.items()},
        "reason": setup.reason,
        "earlier": setup.earlier,
        "predicts": setup.predicts,
        "gamma": setup.objective.given,
        "gamma_is_default": setup.objective.is_default,
        "seed": setup.seed,
        "budget": dataclasses.asdict(training.budget),
        "seconds": training.seconds,
        "divergence": training.divergence,
        "agent": agent,
        "shared": shared,
    }
    given = {"initial": setup.initial, "truth": setup.truth, "truth_keys": setup.truth_keys}
    arrays = {name: array for name, array in given.items() if array is not None}
    arrays |= description.arrays_of(setup.features)
    arrays |= {f"world/{name}": array for name, array in model.items()}
    arrays |= {f"results/{name}": array for name, array in results.items()}
    arrays |= {f"checkpoint/{name}": array for name, array in memory.items() if name not in shared}
    FORMAT.write(path, header, arrays, packed=bool(setup.features))  # most weights are never used


def read(
    path: PathLike, world: Source | None = None, features: FeatureSet | None = None
) -> tuple[Training, Header | None]:
    """The runs, and for an Agent where it stands. `world` and `features` supply the user's code."""
    with FORMAT.read(path) as (header, arrays):
        setup, results = _setup(header, arrays, world, features), under("results/", arrays)
        unit, agent = header["budget"]["unit"], header["agent"]
        if unit not in ("episodes", "steps") or not (agent is None or setup.world.is_live):
            raise ValueError("inconsistent header")
        is_open = bool(header["budget"].get("is_open"))
        budget = Budget(unit, check_count(unit, header["budget"]["total"]), is_open)
        saved = under("checkpoint/", arrays)
        saved |= {n: results[of].reshape(shape) for n, (of, shape) in header["shared"].items()}
        setup, memory = _resumable(setup, budget, Memory(len(saved["clock"]), saved), header)
        seconds, place = float(header["seconds"]), agent and dict(agent)
        if not results:
            return Training.of(setup, budget, memory, seconds), place
        if {len(array) for array in results.values()} != {memory.runs}:
            raise ValueError("inconsistent results")
        history = History.taken_from(results)
        learned = Learned(setup.as_trained().store, results)
        divergence = header["divergence"]
        return Training(setup, budget, seconds, history, learned, divergence, memory), place


def lacks_its_world(path: PathLike) -> bool:
    """Whether the file's policy needs its world to be supplied again."""
    world = (FORMAT.peek(path) or {}).get("world", {})
    return "simulator" in (world.get("kind"), *world)


def _place(array: np.ndarray) -> tuple[object, ...]:
    return array.ctypes.data, array.size, array.dtype


def _setup(header: Header, arrays: Arrays, world: Source | None, own: FeatureSet | None) -> Setup:
    restored = restore_world(header["world"], under("world/", arrays), world, make)
    features = description.restore_features(header["features"], arrays, own) or False
    method = description.restore_method(header["method"])
    gamma = header["gamma"]
    setup = Setup.checked(restored, method, gamma, header["seed"], arrays["initial"], features)
    # Values can be read under another rule, but a policy and a report need the rest as it was.
    imprints = own_code.as_saved(setup.imprints, header["code"])
    own_code.require_unchanged(imprints, *imprints.keys() - {own_code.RULE})
    if own_code.RULE in imprints and (change := imprints[own_code.RULE].change()):
        method = AbsentRule(saved=header["method"], change=change)
        imprints[own_code.RULE].source = None
    if (keys := arrays.get("truth_keys")) is not None:
        keys = keys.astype(restored.state_dtype)
    if (truth := arrays.get("truth")) is not None:
        truth = truth.astype(float).reshape(restored.states.size if keys is None else len(keys))
    return dataclasses.replace(
        setup,
        method=method if isinstance(method, AbsentRule) else setup.method,
        objective=dataclasses.replace(
            Objective.of(gamma), is_default=bool(header["gamma_is_default"])
        ),
        predicts=bool(header["predicts"]),
        truth=truth,
        truth_keys=keys,
        reason=header.get("reason") and str(header["reason"]),
        earlier=tuple(map(str, header.get("earlier", ()))),
        imprints=imprints,
    )


def _resumable(setup: Setup, budget: Budget, saved: Memory, header: Header) -> tuple[Setup, Memory]:
    """The checkpoint, upgraded and validated. Without the code to train, nothing will run on it."""
    if not saved.runs:
        raise ValueError("no runs")
    code = own_code.code_of(setup.world, setup.features)
    if isinstance(setup.method, AbsentRule) or any(each is None for each in code.values()):
        return setup, saved
    try:
        return setup, adopted(setup, budget, saved)
    except ValueError:
        if not setup.method.is_custom:
            raise
        return dataclasses.replace(setup, method=AbsentRule(saved=header["method"])), saved
