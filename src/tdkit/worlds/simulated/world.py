"""A world that is a user's plain Python. Its states are found on the way."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from tdkit.archive import Arrays, Header
from tdkit.errors import InputError
from tdkit.features import FeatureSet
from tdkit.jit import Memory, Record
from tdkit.jit.forms import Form
from tdkit.jit.identity.fingerprint import fields_in
from tdkit.jit.identity.imprint import Imprint
from tdkit.jit.identity.origins import is_ours
from tdkit.jit.identity.snapshot import snapshot
from tdkit.jit.keys import is_tuple, key_dtype, kinds_of
from tdkit.worlds.description import plain, rich
from tdkit.worlds.numbering import Listed, Observation, Range
from tdkit.worlds.simulated.agreement import check_agreement
from tdkit.worlds.simulated.checker import Checked, random_play
from tdkit.worlds.simulated.dynamics import Simulated
from tdkit.worlds.simulated.environment import SimulatorEnv
from tdkit.worlds.simulated.rules import Compiled, Interpreted, Rules
from tdkit.worlds.world import ON_PURPOSE, Dynamics, Guide, Make, Mask, World


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SimulatorWorld(World):
    """A file holds its fields, and none of its code."""

    simulator: Any  # None after loading
    state_dtype: np.dtype
    forms: Mapping[str, Form]  # of its "state" and perhaps its "afterstate"
    given_names: tuple[str, ...] = ()  # its `state_names`
    guide: Guide | None = None  # a policy that it follows, which leaves it a single action
    target: Guide | None = None  # another, which is the one being learned about
    recipe: Header | None = None  # the name and options of a built-in one

    kind = "simulator"

    @property
    def features(self) -> FeatureSet | None:
        own = getattr(self.simulator, "features", None)
        return own if isinstance(own, FeatureSet) else None

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.given_names or (tuple(self.form().labels()) if self.form().names else ())

    def checked(self) -> Checked:
        """The simulator's methods, to call from Python."""
        if self.simulator is None:
            raise InputError(
                f"A saved file holds no code; supply {self.name} again with load(path, world=...)."
            )
        actions = self.guide.world.actions if self.guide else self.actions
        return Checked(self.simulator, actions, self.forms, self.timed)

    def dynamics(
        self, memory: Memory, clock: Record, seed: int, rules: Rules | None, ends_at_rest: bool
    ) -> Dynamics:
        assert rules
        return Simulated.create(memory, clock, self, rules, seed)

    def rules(self, memory: Memory) -> Rules:
        if not self.compiled:
            return Interpreted.create(memory, self)
        return self._part

    def environment(self) -> SimulatorEnv:
        return SimulatorEnv(self.checked(), self)

    def state(self, given: Observation) -> Observation:
        try:
            return self.forms["state"].read(given)
        except (KeyError, TypeError, ValueError, OverflowError):
            count = len(self.state_dtype.names or ())
            wanted = f"{count} number{'s' * (count > 1)}"
            raise InputError(f"{given!r} is not a valid state; give {wanted}.") from None

    def form(self, afterstates: bool = False) -> Form:
        return self.forms["afterstate" if afterstates else "state"]

    def shown(self, state: Observation) -> Observation:
        return state if self.form().is_plain else self.form().shown(self.state(state))

    def legal_in(self, state: Observation) -> Mask:
        has_choice = self.masked and self.n_actions > 1
        return self.checked().mask(self.state(state)) if has_choice else None

    def moves(self, state: Observation, symmetries: bool) -> list[tuple[int, Observation, float]]:
        return self.checked().moves(self.state(state), symmetries)

    def sample(self, steps: int, afterstates: bool) -> list[Observation]:
        checked = self.checked()
        moves = [step[:2] for step in random_play(checked, steps)]
        return [checked.move(*move)[0] if afterstates else move[0] for move in moves]

    def plays_like(self, other: World) -> bool:
        if not isinstance(other, SimulatorWorld) or other.n_actions != self.n_actions:
            return False
        # Its masks and moves are those of its own simulator, which compiled code would not ask.
        asks_simulator = self.masked or other.masked or other.afterstate_dtype is not None
        if asks_simulator:  # an imprint is the same for a frozen copy
            ours, theirs = (Imprint.of(each.simulator).digests["whole"] for each in (self, other))
            if ours != theirs:
                return False
        return self.state_dtype == other.state_dtype

    def following(self, guide: Guide) -> Self:
        return dataclasses.replace(self, guide=guide, actions=Range(1))

    def observing(self, behaviour: Guide, target: Guide) -> Self:
        return dataclasses.replace(self.following(behaviour), target=target, is_off_policy=True)

    def with_compiled(self, compiled: bool) -> Self:
        return dataclasses.replace(self, compiled=compiled)

    @property
    def code(self) -> Mapping[str, object]:
        own = {} if self._is_built_in else {"simulator": self.simulator}
        guides = {"policy": self.target or self.guide, "behaviour": self.target and self.guide}
        return own | {role: each.source for role, each in guides.items() if each and each.source}

    def as_now(self, frozen: bool) -> Self:
        is_copied = frozen and self.simulator is not None and not self._is_built_in
        simulator = snapshot(self.simulator) if is_copied else self.simulator
        return dataclasses.replace(self, simulator=simulator)

    def check_code(self, features: FeatureSet | None, symmetries: bool | None) -> None:
        if self.compiled:
            check_agreement(self, self._part, features, symmetries)

    def facts(self) -> tuple[Header, Arrays]:
        def kinds(dtype: np.dtype | None) -> object:
            return None if dtype is None else [kinds_of(dtype), is_tuple(dtype)]

        if self.simulator is None:
            raise InputError("To save this result again, load it with its simulator as world=.")
        forms = {what: plain(form) for what, form in self.forms.items() if not form.is_plain}
        fields = fields_in(self.simulator)
        return {
            "fields": {n: _shown(v) for n, v in fields.items() if not isinstance(v, FeatureSet)},
            "state": kinds(self.state_dtype),
            "afterstate": kinds(self.afterstate_dtype),
            "masked": self.masked,
            "two_players": self.two_players,
            "guided": self.guide is not None,
            "recipe": self.recipe,
            **({"forms": forms} if forms else {}),
            **({"names": list(self.given_names)} if self.given_names else {}),
            **({"timed": True} if self.timed else {}),
            **({"off_policy": True} if self.is_off_policy else {}),
        }, {}

    @classmethod
    def restored(
        cls, fields: Header, facts: Header, arrays: Arrays, given: object, make: Make
    ) -> World:
        if given is None and facts["recipe"] and not facts["guided"]:
            from tdkit.worlds.builtin import BUILT_IN  # which is made of this class

            given = BUILT_IN[facts["recipe"]["name"]](**facts["recipe"]["keywords"])
        if given is None:
            forms = {
                what: Form.plain(*facts[what]) for what in ("state", "afterstate") if facts[what]
            }
            return cls(
                simulator=None,
                forms=forms | {what: rich(form) for what, form in facts.get("forms", {}).items()},
                given_names=tuple(map(str, facts.get("names", ()))),
                timed=bool(facts.get("timed")),
                is_off_policy=bool(facts.get("off_policy")),
                state_dtype=key_dtype(*facts["state"]),
                afterstate_dtype=key_dtype(*facts["afterstate"]) if facts["afterstate"] else None,
                masked=bool(facts["masked"]),
                two_players=bool(facts["two_players"]),
                **fields,
            )
        found = (other := make(given)).facts()[0]
        for name, value in facts["fields"].items():
            if found.get("fields", {}).get(name, value) != value:
                raise InputError(
                    f"The file was trained with {name}={value}; supply that simulator. {ON_PURPOSE}"
                )
        same_actions = not isinstance(other.actions, Listed) or (
            plain(other.actions) == plain(fields["actions"])
        )
        if not same_actions or found | {"names": None} != facts | {"names": None}:
            follows = ", with its policy" * facts["guided"]
            follows += " and behaviour" * bool(facts.get("off_policy"))
            raise InputError(
                f"The file was trained on another world; supply {fields['name']}{follows}."
            )
        return dataclasses.replace(other, time_limit=fields["time_limit"])

    def __getstate__(self) -> dict[str, object]:
        """Without the compiled part, whose class is made at run time."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}

    @property
    def _is_built_in(self) -> bool:
        return is_ours(type(self.simulator).__module__)

    @cached_property
    def _part(self) -> Compiled:
        """It fixes the globals that the code uses, so each job takes a world `as_now`."""
        return Compiled.of(self.checked())


def _shown(value: object) -> object:
    """A field as a message can show it. What this leaves out is in the simulator's imprint."""
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, frozenset):  # whose order differs from one process to the next
        value = sorted(map(repr, value))
    return _without_addresses(plain(value))


def _without_addresses(data: object) -> object:
    if isinstance(data, list):
        return list(map(_without_addresses, data))
    return re.sub(r" at 0x\w+>", ">", data) if isinstance(data, str) else data
