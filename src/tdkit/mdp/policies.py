"""Policies as arrays: checking them, and the chains that they make."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tdkit.arrays import Floats, Ints, first, spans, starts
from tdkit.errors import InputError, check_fits
from tdkit.mdp.model import MDP, describe_pair, describe_state
from tdkit.mdp.model.checks import SUM_TOLERANCE, as_indices, as_numbers, check_shape
from tdkit.mdp.process import Process


def with_exploration(process: Process, epsilon: float) -> Process:
    """The process in which, with chance `epsilon`, a random choice replaces the one made."""
    width = np.diff(process.choices)[process.owner]
    check_fits("Mixing the actions", 80 * int(width.sum()), "use a smaller model")
    rows = spans(process.choices[process.owner], width)
    chosen = rows == np.repeat(np.arange(process.n_rows), width)
    weights = np.repeat(epsilon / width, width) + (1 - epsilon) * chosen
    return process.mix(rows, weights, starts(width), process.choices)


def rows_of(mdp: MDP, actions: ArrayLike) -> Ints:
    """The rows of `Process.of(mdp)` that `actions` choose. Their last axis is the state."""
    pairs = as_indices("The policy", actions, mdp.n_actions)
    pairs = pairs + np.arange(mdp.n_states) * mdp.n_actions
    if mdp.legal.all():
        return pairs
    if (illegal := ~mdp.legal.ravel()[pairs]).any():
        raise _illegal_error(mdp, int(pairs.flat[first(illegal)]))
    return mdp.legal.cumsum()[pairs] - 1


def actions_of(mdp: MDP, rows: Ints) -> Ints:
    return (rows if mdp.legal.all() else np.flatnonzero(mdp.legal)[rows]) % mdp.n_actions


def per_pair(mdp: MDP, q: Floats) -> Floats:
    """The values of rows as an (S, A) table."""
    if mdp.legal.all():
        return q.reshape(mdp.legal.shape)
    table = np.full(mdp.legal.shape, -np.inf)
    table[mdp.legal] = q
    return table


def chain_of(mdp: MDP, process: Process, policy: ArrayLike) -> Process:
    """The chain of a policy given as (S,) actions or as (S, A) probabilities."""
    given = as_numbers("The policy", policy)
    if given.shape == (mdp.n_states,):
        return process.take(rows_of(mdp, given))
    meaning = f"one action per state, shape ({mdp.n_states},), or probabilities"
    check_shape("The policy", given, mdp.legal.shape, meaning)
    chances = given.astype(float)
    total = np.where(chances >= 0, chances, np.nan).sum(axis=1, keepdims=True)
    if (bad := ~(abs(total - 1) <= SUM_TOLERANCE)).any():
        raise InputError(
            f"The policy's probabilities in {describe_state(mdp, first(bad))} are not a "
            "distribution; make them at least 0, with a sum of 1."
        )
    if (illegal := (chances > 0) & ~mdp.legal).any():
        raise _illegal_error(mdp, first(illegal))
    return _mixed(mdp, process, (chances / total)[None])


def _mixed(mdp: MDP, process: Process, policies: Floats) -> Process:
    """A row for each of the (policies, S, A) probabilities' states."""
    weights, counts = policies[:, mdp.legal], np.count_nonzero(policies, axis=2).ravel()
    rows = np.nonzero(weights)
    return process.mix(rows[1], weights[rows], starts(counts), np.arange(len(counts) + 1))


def side_by_side(mdp: MDP, process: Process, policies: np.ndarray) -> Process:
    """One chain with a separate copy of the states for each policy's actions or probabilities."""
    n_states = process.n_states
    if policies.ndim == 3:
        chain = _mixed(mdp, process, policies)
    else:
        chain = process.take(rows_of(mdp, policies).ravel())
    copies = np.arange(0, chain.n_states, n_states, dtype=np.int32)
    target = chain.target + np.repeat(copies, np.diff(chain.offsets[::n_states]))
    target[chain.target == process.sink] = chain.sink
    return replace(chain, target=target)


def _illegal_error(mdp: MDP, pair: int) -> InputError:
    return InputError(
        f"The policy takes {describe_pair(mdp, pair)}, which is illegal; choose a legal action."
    )
