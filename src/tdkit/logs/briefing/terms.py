"""The plain words for a log's episodes and values."""

from typing import TYPE_CHECKING

from tdkit.logs.estimation import timeline
from tdkit.tables.rounding import Interval, estimate, short

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit

_EPISODES = {"paths": "journey", "decisions": "decision"}


class Terms:
    def __init__(self, fit: "Fit") -> None:
        log, reading = fit.log, fit.log.reading
        self.is_time = timeline.is_time_to_go(log, fit.gamma)
        self.is_chance = reading.measure == "chance" and fit.gamma == 1
        self.are_cases = reading.measure != "return" or timeline.is_timed(log)
        self.episode = _EPISODES.get(reading.shape, "case" if self.are_cases else "episode")
        self.state = "channel" if reading.shape == "paths" else "state"
        self.unit = f" {reading.unit or 'units of time'}" if self.is_time else ""
        goals = " or ".join(map(repr, reading.options.get("goal", [])))
        self.succeed = f"reach {goals}" if goals else "convert"
        self.end = self.succeed if reading.measure == "chance" else "end"

    def counted(self, count: float, kind: str = "") -> str:
        """Such as "1 case" or "399 open cases"."""
        return f"{count:,.0f} {kind}{' ' * bool(kind)}{self.episode}{'s' * (round(count) != 1)}"

    def estimate(self, number: float, interval: Interval) -> str:
        """A value with its unit and its interval."""
        return estimate(number, interval, self.unit, self.is_chance)

    def amount(self, number: float, digits: int = 2, beside: float = 0) -> str:
        """A value that has no interval, with its unit."""
        if self.is_chance:
            return f"{short(100 * number, digits, 100)}%"
        text = short(number, digits, beside)
        return text + (
            self.unit.replace("units", "unit").removesuffix("s") if text == "1" else self.unit
        )


def portion(level: float) -> str:
    """The share of outcomes at or below a quantile, in words."""
    return {0.5: "half", 0.9: "9 in 10"}.get(level, f"{100 * level:g}%")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
