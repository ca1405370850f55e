"""Logs whose true values are known in closed form."""

import numpy as np
import polars as pl

NAMES = np.array(["new", "triage", "work", "review", "closed"])
CLOSED = 4
MOVES = np.array(
    [
        [0.0, 0.7, 0.3, 0.0, 0.0],
        [0.0, 0.0, 0.6, 0.1, 0.3],
        [0.0, 0.1, 0.1, 0.6, 0.2],
        [0.0, 0.0, 0.3, 0.0, 0.7],
    ]
)
WAITS = np.array([1.0, 2.0, 4.0, 1.5])  # the means of exponential waits
SLOW = 4.0  # in a log that is not Markov, how much slower the tickets that skip triage are
VISITS = np.linalg.inv(np.eye(4) - MOVES[:, :4])
TIME_TO_GO = VISITS @ WAITS


def first_visit_time_to_go_with_memory():
    """Tickets that skip triage stay slow, which their later states do not show."""
    reach = VISITS / VISITS.diagonal()
    quick, slow = 0.7 * reach[1], 0.3 * reach[2]
    later = TIME_TO_GO[1:] * (quick + SLOW * slow)[1:] / (quick + slow)[1:]
    return np.append(WAITS[0] + 0.7 * TIME_TO_GO[1] + 0.3 * SLOW * TIME_TO_GO[2], later)


def tickets(count, seed, memory=False, window=50.0):
    """Whole episodes as events, with each row's reward and next state beside it."""
    rng = np.random.default_rng(seed)
    case, state = np.arange(count), np.zeros(count, int)
    time, pace, parts = rng.uniform(0, window, count), np.ones(count), []
    while len(case):
        wait = rng.exponential(WAITS[state] * pace)
        after = (rng.random(len(case))[:, None] > MOVES.cumsum(axis=1)[state]).sum(axis=1)
        if memory and not parts:
            pace = np.where(after == 2, SLOW, 1.0)
        parts.append((case, state, time, wait, after, np.full(len(case), len(parts))))
        ends, time = after == CLOSED, time + wait
        parts[-1] = np.column_stack(parts[-1])
        last = [case, after, time, 0 * wait, after, np.full(len(case), len(parts))]
        parts[-1] = np.vstack([parts[-1], np.column_stack(last)[ends]])
        case, state, time, pace = case[~ends], after[~ends], time[~ends], pace[~ends]
    case, state, time, wait, after, step = np.vstack(parts).T
    columns = {"case": case.astype(int), "state": NAMES[state.astype(int)], "time": time}
    columns |= {"wait": wait, "after": NAMES[after.astype(int)], "number": step}
    return pl.DataFrame(columns).sort("time")


def events(count, seed, memory=False):
    return tickets(count, seed, memory), {}


def events_cut_by_the_calendar(count, seed):
    return tickets(count, seed).filter(pl.col("time") < 50), {"terminal": "closed"}


def _cut_at_random(frame, seed):
    limits = np.random.default_rng([seed, 1]).geometric(0.06, frame["case"].max() + 1)
    return frame.filter(frame["number"].to_numpy() < limits[frame["case"]])


def events_lost_track_of(count, seed):
    frame = _cut_at_random(tickets(count, seed, window=365), seed)
    return frame, {"terminal": "closed"}


def steps_cut_short(count, seed):
    frame = _cut_at_random(tickets(count, seed), seed).filter(pl.col("state") != "closed")
    return frame.with_columns(done=pl.col("after") == "closed"), {"reward": "wait"}


def transitions_cut_short(count, seed):
    frame, options = steps_cut_short(count, seed)
    return frame, options | {"next_state": "after"}


def in_order(table):
    """The rows of a fit's table for the states before "closed"."""
    return pl.concat(table.filter(state=name) for name in NAMES[:CLOSED])
