"""Settings that change as a run goes on. Each follows the counts so far, never the budget."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tdkit.errors import InputError, check_count, check_number
from tdkit.jit import Record, Stream
from tdkit.values.protocols import SchedulePart

_SCALED = ", scaled to fit"


@dataclass(frozen=True)
class Decay:
    """A straight line from `start` to `end` over so many steps or episodes; then `end`."""

    start: float
    end: float
    steps: int | None = field(default=None, kw_only=True)
    episodes: int | None = field(default=None, kw_only=True)
    scaled: bool = field(default=False, kw_only=True, repr=False)  # see `is_scaled`

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.episodes is None):
            raise InputError("Give a Decay its length as either steps= or episodes=.")
        unit = "steps" if self.episodes is None else "episodes"
        object.__setattr__(self, unit, check_count(unit, getattr(self, unit)))
        for name in "start", "end":
            object.__setattr__(self, name, check_number(name, getattr(self, name), 0))

    def __str__(self) -> str:
        length = f"{self.steps:,} steps" if self.steps else f"{self.episodes:,} episodes"
        return f"{self.start:g} to {self.end:g} over {length}" + _SCALED * self.scaled


@dataclass(frozen=True)
class PerVisit:
    """`start` × (`scale` / (`scale` + n)) ** `power` after n visits, and never below `end`.

    For alpha, n counts the updates of a state and action; otherwise those of the state.
    `PerVisit()` is 1, 1/2, 1/3, ..., which makes a value the average of its targets.
    """

    scale: float = 1.0
    power: float = field(default=1.0, kw_only=True)
    start: float = field(default=1.0, kw_only=True)
    end: float = field(default=0.0, kw_only=True)
    scaled: bool = field(default=False, kw_only=True, repr=False)  # see `is_scaled`

    def __post_init__(self) -> None:
        for name, low in ("scale", 1e-9), ("power", 0), ("start", 0), ("end", 0):
            object.__setattr__(self, name, check_number(name, getattr(self, name), low))

    def __str__(self) -> str:
        text = f"{self.scale:g}/({self.scale:g} + visits)"
        text = text if self.power == 1 else f"({text})^{self.power:g}"
        text = text if self.start == 1 else f"{self.start:g} × {text}"
        text = text if self.end == 0 else f"{text}, at least {self.end:g}"
        return text + _SCALED * self.scaled


Schedule = float | Decay | PerVisit


def is_scaled(alpha: Schedule) -> bool:
    """Whether, as by default, real-valued features and importance ratios are brought to fit it."""
    return isinstance(alpha, Decay | PerVisit) and alpha.scaled


class Constant(NamedTuple):
    """A setting that does not change."""

    value: float
    odds: int  # the same as a chance, in the form that a draw is compared with

    @classmethod
    def of(cls, value: float) -> "Constant":
        return cls(float(value), int(min(value, 1) * 2.0**53))

    def at(self, visits: int) -> float:
        return self.value

    def happens(self, visits: int, rng: Stream) -> bool:
        return rng.is_below(self.odds)


class Ramp(NamedTuple):
    end: float
    slope: float
    length: int
    by_episode: bool
    clock: Record

    def at(self, visits: int) -> float:
        left = self.length - (self.clock.episodes if self.by_episode else self.clock.steps)
        return self.end + self.slope * (left if left > 0 else 0)

    def happens(self, visits: int, rng: Stream) -> bool:
        return rng.chance(self.at(visits))


class Harmonic(NamedTuple):
    scale: float
    power: float
    start: float
    end: float
    has_power: bool

    def at(self, visits: int) -> float:
        fraction = self.scale / (self.scale + visits)
        value = self.start * (fraction**self.power if self.has_power else fraction)
        return value if value > self.end else self.end

    def happens(self, visits: int, rng: Stream) -> bool:
        if self.has_power:
            return rng.chance(self.at(visits))
        draw = rng.random()  # multiplied out, because the next step waits for the answer
        return (draw < self.end) | (draw * (self.scale + visits) < self.start * self.scale)


class ByStep(NamedTuple):
    """A schedule for which every step is a visit."""

    schedule: SchedulePart
    clock: Record

    def at(self, visits: int) -> float:
        return self.schedule.at(max(self.clock.steps - 1, 0))

    def happens(self, visits: int, rng: Stream) -> bool:
        return rng.chance(self.at(visits))


def schedule_part(schedule: Schedule, clock: Record) -> SchedulePart:
    """The schedule as compiled code reads it."""
    match schedule:
        case Decay(start, end, steps=steps, episodes=episodes):
            length = steps or episodes or 1
            return Ramp(end, (start - end) / length, length, steps is None, clock)
        case PerVisit(scale, power=power, start=start, end=end):
            return Harmonic(scale, power, start, end, power != 1)
        case _:
            return Constant.of(schedule)
