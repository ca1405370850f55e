"""Learning from logs. These are the ways in; each imports Polars only when it is called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tdkit.archive import Format
from tdkit.errors import check_number
from tdkit.files import PathLike
from tdkit.logs.reading.migrations import from_format_1

if TYPE_CHECKING:
    from tdkit.logs.fitted import Fit
    from tdkit.logs.log import Log

FIT_FORMAT = Format("a fit", "fit", "use another copy or fit again", migrations=(from_format_1,))
_SWITCHES = "reopen", "drop_unfinished"
OneOrMore = str | Sequence[str] | None


def read_log(
    source: object,
    /,
    *,
    episode: OneOrMore = None,
    state: OneOrMore = None,
    time: str | None = None,
    unit: str | None = None,
    reward: str | None = None,
    action: OneOrMore = None,
    next_state: OneOrMore = None,
    done: str | None = None,
    path: str | None = None,
    conversions: str | None = None,
    failures: str | None = None,
    weight: str | None = None,
    attributes: OneOrMore = None,
    propensity: str | None = None,
    terminal: OneOrMore = None,
    reopen: bool = False,
    goal: OneOrMore = None,
    where: str | None = None,
    drop_unfinished: bool = False,
    blank_reward: float | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    spelling: str | None = None,
) -> "Log":
    """Episodes from a file, a Polars or pandas frame, or a list such as ["A,0,B,1", "A,2"].

    Columns with standard names are found without being named. Keys, states and actions may span
    several. The name "commute" gives a small simulated log.

    Args:
        time: orders the rows. Without a reward, the reward is the time to the next event.
        unit: seconds, minutes, hours, days (the default for dates and durations) or weeks.
        done: true on the last row of a finished episode.
        path: a list, or text such as "ad > mail", which ended well `conversions` times and badly
            `failures` times. Beside those counts, `reward` is the total over the conversions.
        weight: how many episodes each one stands for.
        attributes: columns of numbers or categories that describe the case or the event. An empty
            cell keeps the value from earlier in its episode.
        propensity: the chance with which each logged action was chosen.
        terminal: an episode ends when it first reaches one of these states. With a state of
            several columns, it may be a value of one of them.
        reopen: keep the rows that follow, so that only an episode's last state can end it.
        goal: states to reach. The value is then the chance of reaching one.
        where: an SQL condition on the rows to keep.
        drop_unfinished: leave those episodes out, though it favours short ones.
        blank_reward: what an empty reward is worth, where the log does not make that plain.
        dates: "day-first", "month-first", "spreadsheet", "unix", "unix-ms", "unix-us", "unix-ns"
            or "numbers".
        decimal: "." or ",", for numbers that could be read both ways.
        spelling: "merge" or "keep", for names that differ only as "Open" and "open" do.
    """
    options = {name: v for name, v in locals().items() if v is not None and name != "source"}
    options = {name: v for name, v in options.items() if v or name not in _SWITCHES}
    from tdkit.logs.reading.shapes import read

    return read(source, options)


def fit(
    log: object,
    estimator: str = "auto",
    *,
    gamma: float = 1.0,
    lam: float | None = None,
    history: int = 0,
    quantiles: Sequence[float] | None = None,
    within: float | None = None,
    min_support: int = 10,
    minimize: bool | None = None,
) -> "Fit":
    """Estimate what follows each state of a log, or of anything that `read_log` reads unaided.

    Args:
        estimator: "td", "td-lambda", "mc" (first visits) or "mc-every"; "auto" takes the one with
            the least error on held-out episodes.
        lam: the λ of "td-lambda"; 0.7 by default.
        history: how many earlier states each state remembers.
        quantiles: of the return; by default 0.5 and 0.9 for times, and none otherwise.
        within: a time in the log's unit, or a number of steps if it has no times. The table gains
            the chance of ending, or of reaching the goal, that soon.
        min_support: how often an action must have been tried in a state to be recommended there.
        minimize: whether the best action has the least return; by default, true for times.
    """
    settings = {name: value for name, value in locals().items() if name != "log"}
    from tdkit.logs.fitted import Fit, FitSettings
    from tdkit.logs.reading.shapes import read

    log = read(log, {})
    return Fit(log, FitSettings.checked(log, **settings))


def batch_updates(
    log: object,
    estimator: str = "td",
    *,
    alpha: float,
    gamma: float = 1.0,
    lam: float | None = None,
    initial: float = 0.0,
    sweeps: int | None = None,
) -> np.ndarray:
    """Batch updating with a constant step size: the values at first and after each sweep.

    The columns are `log.states`. Without `sweeps`, it stops once the values have settled.
    """
    from tdkit.logs.estimation.estimators import Batch
    from tdkit.logs.estimation.updating import update_in_sweeps
    from tdkit.logs.reading.shapes import read

    batch = Batch(read(log, {}), check_number("gamma", gamma, 0, 1))
    return update_in_sweeps(batch, estimator, lam, alpha, initial, sweeps)


def is_fit(path: PathLike) -> bool:
    """Whether `Fit.save` wrote this file."""
    return FIT_FORMAT.peek(path) is not None


def load_fit(path: PathLike) -> "Fit":
    """The fit that `Fit.save` wrote."""
    from tdkit.logs.saving import load

    return load(path)
