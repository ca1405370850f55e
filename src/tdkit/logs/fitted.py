"""What a log says about each of its states."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from tdkit.arrays import Floats
from tdkit.errors import InputError, check_count, check_number
from tdkit.files import PathLike
from tdkit.forking import refuse_if_forked
from tdkit.logs import read_log, summary
from tdkit.logs.briefing.answer import answer
from tdkit.logs.briefing.cases import OpenCases
from tdkit.logs.estimation import actions, history
from tdkit.logs.estimation.choice import overruled, vetted
from tdkit.logs.estimation.estimators import (
    DEFAULT_LAMBDA,
    MC_EVERY,
    TD,
    Batch,
    Estimator,
    candidates,
)
from tdkit.logs.estimation.heldout import HeldOut, hold_out
from tdkit.logs.estimation.horizons import Reach, chances_within, check_within
from tdkit.logs.estimation.intervals import guarded_interval, own_interval
from tdkit.logs.estimation.quantiles import column_name, source_of, state_quantiles
from tdkit.logs.estimation.removal import removal_effects
from tdkit.logs.estimation.start import with_start
from tdkit.logs.estimation.uncertainty import Uncertainty
from tdkit.logs.forecast.backtest import Backtest, backtest
from tdkit.logs.forecast.cases import Cases
from tdkit.logs.forecast.forecaster import Forecaster
from tdkit.logs.log import Log
from tdkit.logs.proposals import propose
from tdkit.logs.reading.merging import merged
from tdkit.mdp import MDP
from tdkit.tables.html import summary_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LONGEST_HISTORY = 20


class UnavailableError(InputError, AttributeError):
    """A result that this fit cannot give, so that `hasattr` says no."""


@dataclass(frozen=True)
class FitSettings:
    """The arguments of `fit`, with the defaults that depend on the log filled in."""

    estimator: str
    gamma: float
    lam: float | None
    history: int
    quantiles: tuple[float, ...]
    min_support: int
    minimize: bool
    within: float | None = None

    @staticmethod
    def checked(log: Log, **given: Any) -> "FitSettings":
        timed, levels = log.reading.measure == "time", given["quantiles"]
        candidates(given["estimator"], given["lam"], log)
        if levels is None:
            levels = (0.5, 0.9) if timed else ()
        levels = levels if isinstance(levels, list | tuple | np.ndarray) else [levels]
        settings = FitSettings(
            given["estimator"],
            check_number("gamma", given["gamma"], 0, 1),
            None if given["lam"] is None else float(given["lam"]),
            check_count("history", given["history"], 0, LONGEST_HISTORY),
            tuple(sorted({check_number("A quantile", level, 0.001, 0.999) for level in levels})),
            check_count("min_support", given["min_support"]),
            timed if given["minimize"] is None else bool(given["minimize"]),
            check_within(given.get("within")),
        )
        if settings.history and not log.reading.chained:
            raise InputError(
                f"The rows of {log.reading.source} do not join up into episodes, so they have no "
                "history; leave it out, or name the episode column."
            )
        return settings


class Fit:
    """Each result is worked out when it is first asked for, so `v` alone costs little."""

    def __init__(
        self,
        log: Log,
        settings: FitSettings,
        chosen: dict[str, str] | None = None,
        tables: list[pl.DataFrame] | None = None,
    ) -> None:
        """`chosen` and `tables` are results that are known already."""
        self.log, self.settings, self.gamma = log, settings, settings.gamma
        self.lam = DEFAULT_LAMBDA if settings.lam is None else settings.lam
        if chosen:
            self._chosen = chosen
        if tables:
            self.tables, self.table = tables, tables[-1]
            self.v = self.table["value"].to_numpy()

    if not TYPE_CHECKING:  # or else any name would pass for a member

        def __getattribute__(self, name: str) -> object:
            try:
                return super().__getattribute__(name)
            except InputError as error:
                raise UnavailableError(*error.args) from None

    @property
    def estimator(self) -> str:
        """The one that gives the values. Under "auto", the best on held-out episodes."""
        return self._chosen["value"]

    @property
    def quantile_estimator(self) -> str:
        """The one that gives the quantiles."""
        return self._chosen["quantiles"]

    @property
    def states(self) -> list[str]:
        """Their names, in the order of `v`."""
        return self._levels[-1].log.states

    @cached_property
    def v(self) -> Floats:
        """The value of each of `states`; NaN where the log cannot determine it."""
        values = self._checked(self._batch.values, self.estimator)
        return np.where(self.reach.hides(values), np.nan, values)

    @cached_property
    def table(self) -> pl.DataFrame:
        """state, value, visits, low, high; then any quantiles, removal effect or best action."""
        refuse_if_forked()
        levels, quantiles = self.settings.quantiles, {}
        if levels:  # first, because they need the most memory
            find = partial(state_quantiles, self._batch, levels=levels)
            spread = self._checked(find, self.quantile_estimator)
            quantiles = dict(zip(map(column_name, levels), spread.T, strict=True))
        estimator = self._estimators[self.estimator]
        if self.settings.estimator == "auto":
            low, high = guarded_interval(self._uncertainty, estimator, self.v)
        else:
            low, high = own_interval(self._uncertainty, estimator)
        visits = actions.as_counts(self._batch.markov.visits)
        columns = {"state": self._batch.log.state_names, "value": self.v, "visits": visits}
        columns |= {"low": low, "high": high} | quantiles
        if self.settings.within is not None:
            columns |= chances_within(self._batch.markov, self.settings.within)._asdict()
        if self.log.reading.shape == "paths":
            columns["removal_effect"] = removal_effects(self._batch.markov, self.log)
        table = self.reach.applied(pl.DataFrame(columns, nan_to_null=True), levels)
        return table if self.log.action is None else table.hstack(self.advice.by_state)

    @cached_property
    def held_out(self) -> HeldOut | None:
        """The estimators' errors on episodes that they did not see, if there are enough."""
        refuse_if_forked()
        rivals = list(self._estimators.values())
        return hold_out(self._levels, self._batch, rivals, self.settings.quantiles)

    @cached_property
    def disagreements(self) -> pl.DataFrame:
        """state, td, mc: where they differ beyond sampling error, as the past then matters."""
        refuse_if_forked()
        batch = self._batch
        both = {"td": batch.values(TD), "mc": batch.values(MC_EVERY)}
        found = pl.DataFrame({"state": batch.log.state_names} | both)
        return found.filter(self._uncertainty.disagreements())

    @cached_property
    def q(self) -> pl.DataFrame:
        """state, action, value, visits, best_value: acting as logged afterwards, or at best."""
        decisions, estimator = self._decisions, self._estimators[self.estimator]
        returns = self._batch.returns(estimator, self._batch.solution(estimator))
        settings = self.settings
        return actions.action_values(decisions, returns, settings.min_support, settings.minimize)

    @cached_property
    def advice(self) -> actions.Advice:
        """Whether other actions do better on held-out episodes, which ones, and by how much."""
        settings = self.settings
        return actions.advise(self._decisions, self.v, settings.min_support, settings.minimize)

    @property
    def policy(self) -> dict[str, str]:
        """The action to take in each state that has a clear winner."""
        return self.advice.policy

    @cached_property
    def model(self) -> MDP:
        """The maximum-likelihood model, a world for `solve` and `train`.

        Those maximise, so where actions are chosen to minimise, its rewards are negated.
        """
        if (names := self.log.action_names) is None:
            return self.chain
        return self._batch.markov.model(self.log.action, names.to_list(), self.settings.minimize)

    @cached_property
    def chain(self) -> MDP:
        """The model of the logged behaviour, which has one action."""
        return self._batch.markov.model()

    @cached_property
    def start(self) -> dict[str, Any] | None:
        """A row like `table`'s for a whole episode, wherever it starts; None without episodes."""
        if not self.log.reading.chained:
            return None
        first = self.log.state[self.log.offsets[:-1]]
        own = {} if np.ptp(first) else self.tables[0].row(int(first[0]), named=True)
        if own and np.count_nonzero(self.log.state == first[0]) == len(first):
            return own  # every episode starts in that state, and none returns to it
        settings = replace(self.settings, estimator="auto", history=0)
        chosen = dict.fromkeys(("value", "quantiles"), MC_EVERY.name)
        row = Fit(with_start(self.log), settings, chosen).table.row(-1, named=True)
        if row["value"] is None and "at_least" in own:
            row["at_least"] = own["at_least"]
        return row

    @cached_property
    def open_cases(self) -> OpenCases | None:
        """The log's own, as the answer and the report tell of them."""
        return OpenCases.of(self)

    @cached_property
    def answer(self) -> list[str]:
        """What the log says, in a few paragraphs of plain words."""
        refuse_if_forked()
        return answer(self)

    @cached_property
    def notes(self) -> list[str]:
        """What was assumed, and what to be wary of."""
        refuse_if_forked()
        return summary.notes(self)

    @cached_property
    def tables(self) -> list[pl.DataFrame]:
        """`table` for each length of history, from none up."""
        if not self.settings.history:
            return [self.table]
        shorter = replace(self.settings, history=self.settings.history - 1)
        return [*Fit(self.log, shorter, self._chosen).tables, self.table]

    @cached_property
    def reach(self) -> Reach:
        """How far ahead the log has seen."""
        return Reach(self._batch.markov)

    @cached_property
    def forecaster(self) -> Forecaster:
        """What `predict` asks."""
        return Forecaster(self, self._batch, self._estimators)

    def predict(
        self,
        cases: object = None,
        as_of: object = None,
        within: float | None = None,
        **options: object,
    ) -> pl.DataFrame:
        """A forecast for each case, from the state that it has reached and how long it has waited.

        Args:
            cases: a file or frame laid out like the log, a `Log`, or a list of state names. By
                default, the log's own open cases.
            as_of: the time of the forecast, by default the latest seen. Later rows are ignored.
            within: gives the chance of ending that soon after `as_of`; by default, the fit's.
            options: replace those that the log was read with.
        """
        if unknown := options.keys() - signature(read_log).parameters.keys():
            raise InputError(f"{min(unknown)} is not an option of read_log; leave it out.")
        within = self.settings.within if within is None else check_within(within)
        return self.forecaster.predict(Cases.of(self.log, cases, as_of, options), within)

    def backtest(self, at: object = None) -> Backtest:
        """Fit the log as it stood `at` a past time, forecast the cases open then, and score that.

        By default that is two thirds of the way through the log.
        """
        refuse_if_forked()
        return backtest(self, at, lambda past: Fit(past, self.settings))

    def evaluate(self, policy: object) -> actions.PolicyValue:
        """What `policy` would earn from where the logged episodes start, with an interval.

        It is a function of the state or a dict, which gives an action or a dict of their chances;
        a table of states and actions; an action to take everywhere; or "random". Where it names no
        action, it carries on as logged.
        """
        proposal, notes = propose(policy, self._decisions, self.log)
        if "advice" in vars(self):
            notes += self.advice.caution(policy)
        return actions.evaluate(self._decisions, proposal, self.settings.minimize, notes)

    def update(self, log: object) -> "Fit":
        """A new fit, to this one's episodes and those of `log`: a `Log`, or more of the same."""
        return Fit(merged(self.log, log), self.settings)

    def save(self, path: PathLike) -> None:
        """Write an .npz file for `load`. It holds the episodes too, which `update` needs."""
        from tdkit.logs.saving import save

        save(self, path)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The values with their intervals and the transition diagram, saved if `path` is given."""
        from tdkit.plots.fits import plot_fit

        return plot_fit(self, path)

    def report(self, path: PathLike, backtest: Backtest | None = None) -> None:
        """Write a self-contained HTML page, with that `backtest` or else the default one."""
        from tdkit.plots.fit_report import write_report

        write_report(self, path, backtest)

    def __repr__(self) -> str:
        size = f"{len(self.log):,} episodes, {self._levels[-1].log.n_states:,} states"
        return f"<Fit of {self.log.reading.source} at gamma {self.gamma:g}: {size}>"

    def _repr_html_(self) -> str:
        facts = {"Answer": " ".join(self.answer)} | summary.facts(self)
        return summary_html(facts, self.table, self.notes)

    @cached_property
    def _estimators(self) -> dict[str, Estimator]:
        return {each.name: each for each in candidates("auto", self.settings.lam, self.log)}

    @cached_property
    def _chosen(self) -> dict[str, str]:
        if (name := self.settings.estimator) != "auto":
            return {"value": name, "quantiles": source_of(self._estimators[name]).name}
        value = spread = TD
        if self.held_out:
            value = spread = self._estimators[self.held_out.best("rmse")]
            if self.settings.quantiles:
                spread = self._estimators[self.held_out.best("quantile_loss")]
        best = {"value": value, "quantiles": source_of(spread)}
        return {use: vetted(each, self._uncertainty).name for use, each in best.items()}

    def _checked(self, results: Callable[[Estimator], Floats], name: str) -> Floats:
        if self.settings.estimator != "auto":
            return results(self._estimators[name])
        return overruled(results, self._estimators[name], self._uncertainty)

    @cached_property
    def _levels(self) -> list[history.Level]:
        return history.levels(self.log, self.settings.history)

    @cached_property
    def _batch(self) -> Batch:
        return Batch(self._levels[-1].log, self.gamma)

    @cached_property
    def _uncertainty(self) -> Uncertainty:
        return Uncertainty(self._batch)

    @cached_property
    def _decisions(self) -> actions.Decisions:
        if self.log.action is None:
            raise InputError(f"{self.log.reading.source} has no actions; read it with action=.")
        refuse_if_forked()
        return actions.Decisions(self._batch.log, self._batch.markov)
