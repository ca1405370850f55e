"""How outcomes lie about a regression's forecasts, as held-out cases show."""

from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints
from tdkit.logs.estimation.timeline import ROUNDING

_LEVELS = np.linspace(0, 1, 501)
_EPISODES_IN_BIN, _MOST_BINS = 150, 20


class Spreads(NamedTuple):
    """For each bin of like forecasts, the quantiles of a miss at each of `_LEVELS`.

    A time's miss is its ratio to the forecast, and any other's is the difference. Each bin is
    centred, so that a forecast is the mean of its outcomes.
    """

    edges: Floats
    misses: Floats

    @staticmethod
    def of(forecast: Floats, outcome: Floats, episodes: int, is_time: bool) -> "Spreads":
        count = int(np.clip(episodes // _EPISODES_IN_BIN, 1, _MOST_BINS))
        edges = np.unique(np.quantile(forecast, np.arange(1, count) / count, method="lower"))
        edges = edges[edges < forecast.max()]
        bins = edges.searchsorted(forecast)
        miss = outcome / forecast.clip(1e-300) if is_time else outcome - forecast
        found = np.array([np.quantile(miss[bins == b], _LEVELS) for b in range(len(edges) + 1)])
        mean = (np.bincount(bins, miss) / np.bincount(bins))[:, None]
        return Spreads(edges, found / mean.clip(1e-300) if is_time else found - mean)

    def quantiles(self, forecast: Floats, levels: Floats, is_time: bool) -> Floats:
        """`levels` has a column for each quantile, and one row or a row for each forecast."""
        bins, places = self._bins(forecast)[:, None], np.rint(levels * (len(_LEVELS) - 1))
        miss = self.misses[bins, places.astype(int)]
        return forecast[:, None] * miss if is_time else forecast[:, None] + miss

    def chances(self, forecast: Floats, within: float) -> Floats:
        """That a time is at most `within`."""
        bins, found = self._bins(forecast), np.empty(len(forecast))
        ratio = within * (1 + ROUNDING) / forecast.clip(1e-300)
        for each, misses in enumerate(self.misses):
            found[bins == each] = np.interp(ratio[bins == each], misses, _LEVELS)
        return found

    def is_sound(self) -> bool:
        return self.misses.shape == (len(self.edges) + 1, len(_LEVELS))

    def _bins(self, forecast: Floats) -> Ints:
        return self.edges.searchsorted(forecast)
