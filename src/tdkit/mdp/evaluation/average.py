"""A policy's long-run reward per unit of time, and its relative values."""

from dataclasses import replace

import numpy as np

from tdkit.arrays import Floats, Mask, first, magnitude
from tdkit.errors import InputError
from tdkit.mdp.evaluation.recurrence import Recurrence
from tdkit.mdp.evaluation.relative import Estimate, patience
from tdkit.mdp.graph import strong_components
from tdkit.mdp.model import MDP, describe_state
from tdkit.mdp.objective import UNDISCOUNTED
from tdkit.mdp.process import ACCURACY, Bounded, Process

_FEW_STATES = 128  # up to here, elimination is faster than sweeps
_AIM = 1e-12  # the error to sweep for, as a part of the rewards
NINE_DIGITS = 1e-9  # a gain that is this accurate is worth no second attempt


def restarting(process: Process, start: Floats) -> Process:
    """Undiscounted, and never terminating: a new last state draws a `start`, in no time.

    If it holds several copies of the states, each copy gets such a state.
    """
    if not process.terminates:
        return replace(process, objective=UNDISCOUNTED)
    size, firsts = len(start), np.flatnonzero(start)
    copies = np.arange(process.n_states // size)
    target = np.append(process.target, (size * copies[:, None] + firsts).astype(np.int32))
    ends = np.flatnonzero(target == process.sink)
    target[ends] += process.offsets[process.choices[::size]].searchsorted(ends, "right") - 1
    return Process(
        np.append(process.choices, process.n_rows + 1 + copies),
        np.append(process.offsets, process.offsets[-1] + len(firsts) * (1 + copies)),
        target,
        np.append(process.probability, np.tile(start[firsts], len(copies))),
        np.append(process.reward, np.zeros(len(copies))),
        UNDISCOUNTED,
        process.reward_error,
        np.append(process.times, np.zeros(len(copies))),
    )


def long_run(mdp: MDP, chain: Process) -> tuple[Bounded, Floats]:
    """The gain and the bias of each of the model's states, or NaN where they are not known."""
    chain, n = restarting(chain, mdp.start), mdp.n_states
    if (swept := _swept(chain)) and (bias := swept[0].bias(chain)) is not None:
        gain = swept[1]
    else:
        recurrence = Recurrence(chain)
        if recurrence.timeless.any():
            _check_time_passes(mdp, chain, recurrence.timeless)
        gain, (bias, error) = _vouched(chain, recurrence.gain), recurrence.bias
        bias = np.where(
            error > ACCURACY * max(magnitude(bias), magnitude(chain.reward)), np.nan, bias
        )
    return Bounded(gain.v[:n], gain.error[:n]), bias[:n]


def gains(mdp: MDP, chain: Process) -> Floats:
    """Those of the states that can be reached from the start, in each copy of the states."""
    n, roots = chain.n_states, np.flatnonzero(np.resize(mdp.start, chain.n_states))
    chain = restarting(chain, mdp.start)
    reached = strong_components(chain, roots).label[:-1] >= 0
    part, _ = chain.among(reached, np.flatnonzero(reached))
    swept = _swept(part) if n == mdp.n_states else None
    gain = chain.zeros()
    gain[:-1][reached] = swept[1].v if swept else _vouched(part, Recurrence(part).gain).v
    return gain[: n + 1]


def relative_q(mdp: MDP, process: Process, gain: Bounded, v: Floats) -> Floats:
    """The value of each row, which is infinite if the row changes the gain."""

    def onward(values: Floats) -> Floats:  # termination leads to the start
        return np.append(values, (values * mdp.start).sum(where=mdp.start > 0))

    if (gain.v == gain.v[0]).all():
        q = process.backup(onward(v))
        q -= gain.v[0] if process.duration is None else gain.v[0] * process.duration
        return q
    q = process.net_of(gain.v).backup(onward(v))
    rise, rounding = replace(process.unpaid(), reward_error=0.0).advantages(onward(gain.v))
    doubt = 2 * gain.error.max(where=gain.error < np.inf, initial=0) + rounding
    return np.where(abs(rise) > doubt, np.copysign(np.inf, rise), q)


def _rate_unit(chain: Process) -> float:
    """The size of its rewards for a unit of time, beside which a gain's error is judged."""
    return magnitude(chain.reward) / (chain.longest or 1.0)


def _swept(chain: Process) -> tuple[Estimate, Bounded] | None:
    """None unless sweeps are the faster way, and prove that all states have one gain."""
    if chain.n_states <= _FEW_STATES:
        return None
    estimate = Estimate(chain.zeros(), patience(chain))
    low, high = estimate.relax(chain, _AIM * float(abs(chain.reward).mean()))
    if not high - low <= NINE_DIGITS * max(abs(estimate.gain), _rate_unit(chain)):
        return None
    return estimate, Bounded.constant(estimate.gain, high - low, chain.n_states)


def _vouched(chain: Process, gain: Bounded) -> Bounded:
    unknown = gain.error > ACCURACY * abs(gain.v).clip(_rate_unit(chain))
    return Bounded(np.where(unknown, np.nan, gain.v), np.where(unknown, np.inf, gain.error))


def _check_time_passes(mdp: MDP, chain: Process, timeless: Mask) -> None:
    reached = strong_components(chain, np.flatnonzero(mdp.start)).label[:-1] >= 0
    if (stuck := timeless & reached).any():
        raise InputError(
            f"This policy circles through {describe_state(mdp, first(stuck))} for ever while no "
            "time passes, so it has no reward per unit of time; give one of those steps a duration "
            "above 0, or choose another action."
        )
