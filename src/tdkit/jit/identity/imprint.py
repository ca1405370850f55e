"""A record of a user's code that outlasts the process, and upgrades of every library."""

import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, is_dataclass
from types import CodeType, ModuleType
from typing import Any, TypedDict

from tdkit.jit.identity.fingerprint import Walk, fields_in, fingerprint
from tdkit.jit.identity.origins import Code, Origin, package_of


class Digests(TypedDict):
    """Plain data, to be saved. So a change to how they are taken makes saved code look edited."""

    python: str
    whole: str
    values: dict[str, str]  # of each variable that the code uses
    written: list[str]  # the variables that it changes itself


@dataclass(eq=False)
class Imprint:
    """A function, class or simulator as it was. Its members named in `ignored` do not count."""

    source: Any  # None after loading, if it has not been supplied
    ignored: Collection[str]
    digests: Digests

    @classmethod
    def of(cls, source: object, ignored: Collection[str] = ()) -> "Imprint":
        """An imprint of `source` as it is now."""
        return cls(source, ignored, _digests(source, ignored, []))

    def change(self) -> str | None:
        """What is no longer as it was, as the subject of a sentence."""
        if self.source is None:
            return None
        was, now = self.digests, self._now()
        # Each version of Python has a bytecode of its own, so only the values can be compared.
        is_comparable = was["python"] == now["python"]
        if is_comparable and was["whole"] == now["whole"]:
            return None
        if names := self._differing(now):
            return f"the value of {names[0]}"
        return "the code" if is_comparable else None

    def allow_for_writes(self) -> None:
        """Call when the code has just run. What it changed itself, such as a log, is no edit."""
        if self.source is not None and (names := self._differing(self._now())):
            self.digests = _digests(self.source, self.ignored, self.digests["written"] + names)

    def _now(self) -> Digests:
        return _digests(self.source, self.ignored, self.digests["written"])

    def _differing(self, now: Digests) -> list[str]:
        return [n for n, was in self.digests["values"].items() if now["values"].get(n, was) != was]


def has_fields(source: object) -> bool:
    """Whether it is parameters with methods, as a simulator is, and not a thing to be called."""
    return isinstance(source, tuple) or (is_dataclass(source) and not callable(source))


class OwnCode(Walk):
    """Reads the user's code, and that of the source's own package even if it is installed."""

    def __init__(self, source: object) -> None:
        self._home = package_of(source if isinstance(source, Code) else type(source))
        super().__init__(source)

    def label(self, thing: Code, origin: Origin) -> object:
        if origin is Origin.USER or (
            origin is Origin.INSTALLED and package_of(thing) == self._home
        ):
            return None
        # Libraries move their functions from one module to another.
        return thing.__name__ if isinstance(thing, ModuleType) else package_of(thing)

    def reads(self, member: object, origin: Origin) -> bool:
        return True


class _Whole(OwnCode):
    def __init__(self, source: object, ignored: Collection[str], written: Collection[str]) -> None:
        self._ignored, self._written = ignored, written
        super().__init__(source)

    def start(self, source: object) -> object:
        if not isinstance(source, type) and not has_fields(source):
            return self.variables({"its state": source})
        cls = source if isinstance(source, type) else type(source)
        members = self.members(cls) | (fields_in(source) if cls is not source else {})
        counted = {name: value for name, value in members.items() if name not in self._ignored}
        return self.facts(self.named_bases(cls)), self.variables(counted)

    def variable(self, name: str, value: object) -> object:
        is_written = name in self._written and not isinstance(value, Code)
        try:
            return self.facts(type(value) if is_written else value)
        except RecursionError:  # too deep to compare, which is no reason to lose the work
            return None


class _Values(_Whole):
    """Notes the value of each variable, apart from the variables and the bytecode within it."""

    def start(self, source: object) -> object:
        self.values: dict[str, list[object]] = defaultdict(list)
        return super().start(source)

    def variable(self, name: str, value: object) -> object:
        facts = super().variable(name, value)
        if not isinstance(value, Code):
            self.values[name].append(facts)
        return None

    def bytecode(self, code: CodeType) -> object:
        return None


def _digests(source: object, ignored: Collection[str], written: list[str]) -> Digests:
    values = _Values(source, ignored, written).values
    return Digests(
        python=str(sys.implementation.cache_tag),
        whole=_Whole(source, ignored, written).digest,
        values={name: fingerprint(repr(facts)) for name, facts in values.items()},
        written=written,
    )
