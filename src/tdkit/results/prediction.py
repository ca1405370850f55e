"""What `predict` returns."""

import dataclasses
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from tdkit import lazy_polars as pl
from tdkit.engine import own_code
from tdkit.engine.curve import Budget
from tdkit.engine.divergence import Diverged
from tdkit.errors import InputError, check_count
from tdkit.files import PathLike
from tdkit.methods.recording import LOG, recording
from tdkit.policies.given import AnyPolicy
from tdkit.results.approximation import Approximation
from tdkit.results.description import require_rule
from tdkit.results.runs import Runs
from tdkit.stats import mean_interval
from tdkit.stores.frames import States, labels, listed, listed_columns, rows_for, state_columns
from tdkit.stores.linear import LinearValues
from tdkit.tables.html import summary_html
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.make import Source, make

if TYPE_CHECKING:
    from matplotlib.figure import Figure


ERRORS = {
    "rms_error": "RMS error",
    "value_error": "Value error",
    "projected_bellman_error": "Projected Bellman error",
}


def check_error(given: str) -> str:
    """One of `ERRORS`, however it is hyphenated."""
    if (name := str(given).replace("-", "_")) not in ERRORS:
        raise InputError(f"There is no error called {given!r}; choose from {', '.join(ERRORS)}.")
    return name


class Prediction(Runs):
    """Many independent runs that estimate one policy's state values."""

    _CURVES = *ERRORS, "returns", "lengths"

    @cached_property
    def v(self) -> np.ndarray:
        """(runs, states).

        Under "average" only their differences matter. Each run's are shifted to have the mean of
        `exact`, or without it a mean of 0 over the run's steps.
        """
        v = self._learned.aligned(self._learned.q(), np.nan)[..., 0]
        if not self.training.setup.objective.is_average:
            return v
        if self.exact is not None:
            return v - np.nanmean(v - self.exact, axis=1, keepdims=True)
        shares = self.visits / self.visits.sum(axis=1, keepdims=True).clip(min=1)
        return v - np.nansum(shares * v, axis=1, keepdims=True)

    @cached_property
    def visits(self) -> np.ndarray:
        """(runs, states): how often each value was updated."""
        return self._learned.aligned(self._learned.visits(), 0)[..., 0]

    @property
    def exact(self) -> np.ndarray | None:
        """The true values, if there is an exact model. NaN marks states that it never reaches."""
        setup, states = self.training.setup, self._learned.states
        if setup.truth is None or setup.truth_keys is None or not isinstance(states, Keys):
            return setup.truth
        return np.append(setup.truth, np.nan)[Keys(setup.truth_keys).find(states.keys)]

    @property
    def rms_error(self) -> np.ndarray:
        """After each episode, over the states that can be reached; arranged like `returns`."""
        if self.exact is None:
            raise InputError(f"{self.world.name} has no model, so no exact values; look at v.")
        return self._errors("rms_error")

    @cached_property
    def value_error(self) -> np.ndarray:
        """As `rms_error`, but each state counts by its share of `state_distribution`."""
        return self._errors("value_error")

    @cached_property
    def projected_bellman_error(self) -> np.ndarray:
        """Its root mean square, at the method's λ or n; arranged like `returns`."""
        return self._errors("projected_bellman_error")

    @property
    def state_distribution(self) -> np.ndarray:
        """(states,): the share of all steps that the model gives each state in the long run."""
        return self.training.setup.projection.experience.shares.copy()

    @property
    def fixed_point(self) -> Approximation:
        """Where the method's expected update is 0."""
        projection = self.training.setup.projection
        return Approximation(projection.fixed_point.copy(), projection)

    @property
    def best_fit(self) -> Approximation:
        """The weights of the least value error."""
        projection = self.training.setup.projection
        return Approximation(projection.best_fit.copy(), projection)

    @property
    def final(self) -> Approximation:
        """Each run's weights as they ended."""
        projection = self.training.setup.projection
        return Approximation(self._learned.arrays["values"][..., 0].astype(float), projection)

    def values(self, run: int | None = None, states: States = None) -> "pl.DataFrame":
        """Each state's value in one run, or its mean over all runs with a 95% interval.

        Where features stand for countless states, it is for `states`, or else for an even grid.
        """
        runs = list(range(self.runs)) if run is None else [self._learned.checked_run(run)]
        if self.features and not self.has_table:
            states, column = listed(states, self.features)
            first = self._learned.value_function(0)
            assert isinstance(first, LinearValues)
            values_at = partial(first.store.values_at, self._learned.arrays)
            found = np.column_stack([values_at(first.active(state)) for state in states])
            if self.training.setup.objective.is_average:  # or each run's constant would count
                found = found - found.mean(axis=1, keepdims=True)
            return pl.DataFrame(listed_columns(self.world, column) | self._summary(found[runs]))
        columns = state_columns(self._learned.states) | self._summary(self.v[runs])
        if self.exact is not None:
            columns["exact"] = self.exact
        table = pl.DataFrame(columns | {"visits": self.visits[runs].mean(axis=0)}).fill_nan(None)
        return rows_for(table, self._learned.states, states)

    def with_world(
        self, world: Source, policy: AnyPolicy | None = None, behaviour: AnyPolicy | None = None
    ) -> Self:
        """The same runs in a changed world or under a changed policy, given as for `predict`."""
        from tdkit.training.predict import following, prediction_setup

        old, made = self.training.setup, make(world)
        given = made, old.method, self.gamma, old.seed, old.initial, old.features or False
        return self._carried_into(
            following(made, policy, behaviour), lambda: prediction_setup(*given, policy, behaviour)
        )

    def td_errors(self, episode: int = 1, run: int = 0) -> "pl.DataFrame":
        """One episode of one run, step by step, by playing the run again up to it.

        `episode` counts from 1. `value` and `next_value` are as they stood before that step's
        update, and `change` is how far the state's value had moved when the episode was over.
        """
        run = self._learned.checked_run(run)
        if self.features:
            raise InputError("Only a table's episodes can be shown step by step; use no features.")
        if self.training.setup.objective.is_average:
            raise InputError('Under "average" no episode stands alone; show one at another gamma.')
        if self.training.setup.earlier:
            raise InputError("A run cannot be played again across worlds; ask the first result.")
        episode = check_count("episode", episode, 1, max(1, int(self.episodes[run])))
        setup = dataclasses.replace(self.training.setup, method=recording(self.method))
        replay = Prediction.start(setup, Budget("episodes", episode), 1, first=run)
        log = replay.training.checkpoint.arrays[LOG][0, : replay.lengths[0, -1]]
        after = replay._learned.q(0)[:, 0]
        before = np.broadcast_to(setup.initial, (len(after), 1))[:, 0].copy()
        if episode > 1:
            earlier = Prediction.start(setup, Budget("episodes", episode - 1), 1, first=run)
            before[: earlier.v.shape[1]] = earlier._learned.q(0)[:, 0]
        names, ended = labels(replay._learned.states), pl.Series(log["terminated"])
        if isinstance(found := replay._learned.states, Keys):
            names = names.gather(found.numbers)
        columns = {
            "step": np.arange(1, len(log) + 1),
            "state": names.gather(log["state"]),
            "reward": log["reward"],
            **({"rho": log["rho"]} if self.world.is_off_policy else {}),
            "next_state": pl.when(~ended).then(names.gather(log["next_state"])),
            **{name: log[name] for name in ("value", "next_value", "td_error")},
            "change": (after - before)[log["state"]],
        }
        return pl.select(**columns)

    def plot(
        self, path: PathLike | None = None, axes: tuple[int, int] = (0, 1), of: str = "rms_error"
    ) -> "Figure":
        """The curve `of` an error, and the values beside the exact ones; saved to any `path`."""
        from tdkit.plots import plot_prediction

        return plot_prediction(self, path, axes, check_error(of))

    def _errors(self, name: str) -> np.ndarray:
        """A run records one error, so that none costs anything unasked. Another plays it again."""
        setup, first = self.training.setup, self.training.checkpoint.first
        if name == setup.gauged:
            return self._history.curves["rms_error"]
        if not (self.finished or self.training.divergence):
            raise InputError(f"These runs were stopped early; resume them for their {name}.")
        unrepeatable = InputError(
            f"These runs cannot be played again for their {name}, as when they were resumed in "
            "another world or another unit; predict in one call, or look at final."
        )
        if setup.earlier:
            raise unrepeatable
        require_rule(setup.method)
        own_code.require_unchanged(setup.imprints, *setup.imprints)
        gauged = dataclasses.replace(setup, gauged=name)
        vars(gauged)["projection"] = setup.projection  # with all that it has worked out
        play: Callable[[], Prediction] = partial(
            Prediction.start, gauged, self.budget, self.runs, first=first
        )
        while True:
            try:
                again = play()
                break
            except Diverged as error:  # which stops all the runs, perhaps sooner than before
                again, play = error.result, error.result.resume
                if again.finished or (again.steps >= self.steps).all():
                    return again._errors(name)
        if not np.allclose(again.final.weights, self.final.weights, 1e-9, 0):
            raise unrepeatable
        return again._errors(name)

    def _repr_html_(self) -> str:
        is_small = self.has_table and self._learned.arrays["values"].size <= 10**7
        return summary_html(self.summary(), self.values() if is_small else None)

    @staticmethod
    def _summary(values: np.ndarray) -> dict[str, ArrayLike]:
        mean, low, high = mean_interval(values)
        return {"value": mean} | ({"low": low, "high": high} if len(values) > 1 else {})
