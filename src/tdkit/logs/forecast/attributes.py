"""Whether a fit's forecasts use its attributes, and the trees that do so."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property

import numpy as np

from tdkit.archive import Arrays, Header, under
from tdkit.arrays import Ints
from tdkit.logs.forecast.features import COURSE
from tdkit.logs.forecast.matching import Forecasts, Matching, Moments
from tdkit.logs.forecast.regression import Learner, Models, Regression, Trial
from tdkit.logs.forecast.trees import can_grow
from tdkit.logs.log import Log


class Attributes:
    """With `lam`, the trees fit λ-returns. Without, they must help on held-out cases."""

    def __init__(self, log: Log, matching: Callable[[], Matching], lam: float | None) -> None:
        self._log, self._matching, self._lam = log, matching, lam
        self._chance_trees: dict[float, Models] = {}

    @cached_property
    def trial(self) -> Trial | None:
        """None without attributes, scikit-learn or enough episodes."""
        return self._learner.trial if self._log.reading.attributes and can_grow() else None

    @cached_property
    def regression(self) -> Regression | None:
        """None if the attributes are not used."""
        is_used = self.trial and (self.trial.helps or self._lam is not None)
        return self._learner.regression() if is_used else None

    def refine(
        self,
        found: Forecasts,
        cases: Log,
        state: Ints,
        moments: Moments,
        levels: Sequence[float],
        within: float | None,
    ) -> None:
        """Replace the forecasts whose precedents vary. `state` is the fit's for each row."""
        assert self.regression
        features, models, spreads, serves = self.regression
        is_whole, waited, is_time = ~np.isnan(moments.age), moments.waited, self._matching().is_time
        knows_more = is_whole | (features.width > COURSE.stop)
        chosen = np.flatnonzero(~np.isnan(found.error) & serves[moments.states[0]] & knows_more)
        matrix = features.of(cases, state, cases.last_rows[chosen], waited[chosen])
        value, is_chance = (
            models.forecast(features, matrix, is_whole[chosen]),
            self._log.reading.measure == "chance",
        )
        least = 0 if self._log.reward.min() >= 0 else -np.inf
        value, past = value.clip(least, 1 if is_chance else np.inf), waited[chosen] * is_time
        quantiles = spreads.quantiles(value, np.array([levels]), is_time).clip(least)
        if is_chance:
            quantiles = 1.0 * (value[:, None] > 1 - np.array(levels))
        found.value[chosen], found.quantiles[chosen] = value + past, quantiles + past[:, None]
        found.error[chosen], found.is_plain[chosen] = np.nan, False
        if within is not None and is_time:
            found.chance[chosen] = spreads.chances(value, within)
        elif within is not None:
            timely = self._timely(within)
            chance = (
                found.chance[chosen]
                if timely is None
                else timely.forecast(features, matrix, is_whole[chosen])
            )
            is_bound = is_chance and self._matching().gamma == 1
            found.chance[chosen] = chance.clip(0, value if is_bound else 1)

    def packed(self, within: float | None) -> tuple[Header | None, Arrays]:
        """For a saved fit, which can then forecast without scikit-learn."""
        if self.trial is None:
            return None, {}
        features, arrays = self.regression.packed() if self.regression else (None, {})
        needs_more = self.regression and not self._matching().is_time
        if within is not None and needs_more and (timely := self._timely(within)):
            arrays |= timely.packed("timely/")
        return {"trial": asdict(self.trial), "features": features}, arrays

    def restore(self, header: Header, arrays: Arrays, within: float | None) -> None:
        """Take up what `packed` gave."""
        self.trial, self.regression = Trial(**header["trial"]), None
        if header["features"] is None:
            return
        self.regression = Regression.unpacked(header["features"], arrays, self._log)
        if within is not None and under("timely/", arrays):
            self._chance_trees[within] = Models.unpacked(
                "timely/", arrays, self.regression.features
            )

    def _timely(self, within: float) -> Models | None:
        if within not in self._chance_trees and can_grow():
            self._chance_trees[within] = self._learner.chances(within)
        return self._chance_trees.get(within)

    @cached_property
    def _learner(self) -> Learner:
        return Learner(self._matching(), self._lam)
