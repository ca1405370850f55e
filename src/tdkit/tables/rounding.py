"""Numbers rounded to the digits that their evidence supports, and written without exponents."""

import math
from dataclasses import dataclass

Interval = tuple[float | None, float | None]

_STEPS_ACROSS = 3  # an interval spans at least this many steps of the last digit
_DUST = 1e-9  # of a number: a difference that small is the arithmetic's


@dataclass(frozen=True)
class Rounding:
    """Call it to write a number."""

    places: int  # after the point, or before it if negative
    percent: bool = False

    @staticmethod
    def supported(number: float, interval: Interval, percent: bool = False) -> "Rounding":
        """As far as the interval tells digits apart, and one further for a number that needs it."""
        low, high = interval
        width = 0.0 if low is None or high is None else high - low
        if not _DUST * abs(number) < width < math.inf:
            return Rounding.significant(number, percent=percent)
        places = -math.floor(math.log10(width / _STEPS_ACROSS))
        return Rounding(places + (abs(number) < 10 ** (1 - places)), percent)

    @staticmethod
    def significant(number: float, digits: int = 3, percent: bool = False) -> "Rounding":
        """That many digits of a number of this size."""
        size = math.floor(math.log10(abs(number))) if 0 < abs(number) < math.inf else 0
        return Rounding(digits - 1 - size, percent)

    def __call__(self, number: float) -> str:
        factor, places = (100, self.places - 2) if self.percent else (1, self.places)
        shown = round(factor * number, max(places, 0) if self.percent else places)
        return (f"{shown:,.{max(places, 0)}f}" if shown else "0") + "%" * self.percent


def short(number: float, digits: int = 3, beside: float = 0) -> str:
    """At most that many digits. It is 0 if it is negligible `beside` a larger number."""
    places = Rounding.significant(number, digits).places
    if beside:
        places = min(places, Rounding.significant(beside, digits + 2).places)
    text = Rounding(places)(number)
    return text.rstrip("0").rstrip(".") if "." in text else text


def share(fraction: float) -> str:
    """In whole percent, but never as none or all unless it is."""
    if _DUST < fraction < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= fraction < 1 - _DUST else Rounding(2, True)(fraction)


def rounded(number: float, interval: Interval, percent: bool = False) -> str:
    """With the digits that the interval supports."""
    return Rounding.supported(number, interval, percent)(number)


def estimate(number: float, interval: Interval, unit: str = "", percent: bool = False) -> str:
    """Such as "9.1 days (95% interval 8.9 to 9.3)". `unit` follows the number as it is."""
    write, (low, high) = Rounding.supported(number, interval, percent), interval
    if low is None or high is None:
        return write(number) + unit
    return f"{write(number)}{unit} (95% interval {write(low)} to {write(high)})"
