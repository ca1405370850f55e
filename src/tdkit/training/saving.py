"""The file that results and agents are saved in: an .npz of plain arrays and a JSON header."""

import dataclasses
import json
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tdkit.errors import InputError, check_count
from tdkit.files import PathLike, atomic_writer, read_archive
from tdkit.jit import Memory
from tdkit.methods import RULES, Decay, Method, PerVisit
from tdkit.methods.parts import is_users
from tdkit.training.curve import Budget
from tdkit.training.loop import assemble
from tdkit.training.setup import Setup
from tdkit.worlds.make import Source
from tdkit.worlds.storage import describe_world, restore_world
from tdkit.worlds.world import TableWorld

FORMAT = 1
_SCHEDULES: dict[str, Any] = {"Decay": Decay, "PerVisit": PerVisit}


class Saved(NamedTuple):
    setup: Setup
    budget: Budget
    memory: Memory
    seconds: float
    agent: dict[str, Any] | None = None  # where an Agent stands in its episode


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class AbsentRule(Method):
    """Stands for a user's rule that this program has not defined, or defines differently."""

    saved: dict[str, Any]

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.saved["name"])

    @cached_property
    def settings(self) -> dict[str, Any]:
        return _settings(self.saved)

    def __repr__(self) -> str:
        return self.name


def require_rule(method: Method) -> None:
    if isinstance(method, AbsentRule):
        raise InputError(
            f"To train further, define the rule {method.name} before loading, with the settings "
            "and memory that it had."
        )


def save(path: PathLike, saved: Saved) -> None:
    from tdkit import __version__

    setup = saved.setup
    world, arrays = describe_world(setup.world)
    header = {
        "format": FORMAT,
        "tdkit": __version__,
        "world": world,
        # With the defaults written out, so that a resumed run keeps the schedules it began with.
        "method": {"name": setup.method.name, **describe_settings(setup.method.settings)},
        "predicts": setup.predicts,
        "gamma": setup.gamma,
        "seed": setup.seed,
        "budget": dataclasses.asdict(saved.budget),
        "seconds": saved.seconds,
        "agent": saved.agent,
    }
    named: Any = {f"model/{name}": array for name, array in arrays.items()}
    named |= {f"runs/{name}": array for name, array in saved.memory.arrays.items()}
    named |= {"initial": setup.initial} | ({} if setup.truth is None else {"truth": setup.truth})
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with atomic_writer(path) as file:
        np.savez(file, header=text, allow_pickle=False, **named)


def describe_settings(settings: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, Decay | PerVisit):
            return {"schedule": type(value).__name__, **dataclasses.asdict(value)}
        return value.tolist() if isinstance(value, np.ndarray) else value

    return {name: plain(value) for name, value in settings.items()}


def read(path: PathLike, world: Source | None = None) -> Saved:
    arrays = read_archive(path)
    try:
        header = json.loads(arrays["header"].tobytes())
        if header["format"] > FORMAT:
            raise InputError(
                f"{path} is from a newer tdkit ({header['tdkit']}); upgrade to open it."
            )
        restored = restore_world(header["world"], _under("model/", arrays), world)
        given = header["gamma"], header["seed"], arrays["initial"]
        setup = Setup.checked(restored, _method(header["method"]), *given)
        truth = (
            arrays["truth"].astype(float).reshape(restored.n_states) if "truth" in arrays else None
        )
        setup = dataclasses.replace(setup, predicts=bool(header["predicts"]), truth=truth)
        budget = _budget(**header["budget"])
        runs = _under("runs/", arrays)
        memory = Memory(len(runs["q"]), runs)
        if is_users(setup.method) and not _is_sound(setup, budget, memory):
            setup = dataclasses.replace(setup, method=AbsentRule(saved=header["method"]))
        if not _is_sound(setup, budget, memory):
            raise ValueError("inconsistent arrays")
        return Saved(setup, budget, memory, float(header["seconds"]), header["agent"])
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, or was not saved by tdkit; use another copy or train again."
        ) from error


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}


def _budget(unit: Any, total: Any) -> Budget:
    if unit not in ("episodes", "steps"):
        raise ValueError(unit)
    return Budget(unit, check_count(unit, total))


def _settings(described: dict[str, Any]) -> dict[str, Any]:
    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            fields = dict(value)
            return _SCHEDULES[fields.pop("schedule")](**fields)
        return value

    return {name: restored(value) for name, value in described.items() if name != "name"}


def _method(described: dict[str, Any]) -> Method:
    rule, settings = RULES.get(described["name"]), _settings(described)
    if rule and settings.keys() <= set(rule.setting_names()):
        return rule(**settings)
    return AbsentRule(saved=described)


def _is_sound(setup: Setup, budget: Budget, memory: Memory) -> bool:
    """Whether every saved number that compiled code uses as an index is in range."""
    arrays, (n_states, n_actions) = memory.arrays, setup.shape
    lacks_code = (
        isinstance(setup.method, AbsentRule) or getattr(setup.world, "simulator", 0) is None
    )
    if not lacks_code:
        plan = Memory(0)
        assemble(setup, budget, plan)
        if not plan.describes(memory):
            return False
    rows, spent = arrays["q"].shape[1], budget.spent(memory)
    handles = 2 if setup.method.on_afterstates else max(1, rows - setup.layers + 1)
    limits = {"state": handles, "next_state": handles, "row": max(1, rows)}
    limits |= {"action": n_actions, "position": n_states}
    checks = [(spent, budget.total + 1), (arrays["visits"], 2**63)]
    for array in arrays.values():
        checks += [
            (array[name], limits[name]) for name in limits.keys() & (array.dtype.names or ())
        ]
    if isinstance(setup.world, TableWorld):
        playing = arrays["clock"]["steps"] > arrays["tally"]["began"]
        place, action = arrays["place"]["position"][playing], arrays["now"]["action"][playing]
        checks.append((~setup.world.model.legal[place, action], 1))
    elif "legal" in arrays:
        checks += [
            (arrays["legal"][..., :-1], n_actions),
            (arrays["legal"][..., -1], n_actions + 1),
        ]
    in_range = all(not a.size or 0 <= int(a.min()) <= int(a.max()) < end for a, end in checks)
    return in_range and memory.runs > 0 and rows % (n_states or 1) == 0
