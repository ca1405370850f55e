"""Where a proposed policy goes beyond what the log shows."""

from typing import NamedTuple

import numpy as np

from tdkit.arrays import Floats, Ints, Mask
from tdkit.errors import InputError
from tdkit.logs.estimation.actions import wording
from tdkit.logs.estimation.actions.counting import divided
from tdkit.logs.estimation.actions.decisions import Decisions
from tdkit.logs.estimation.actions.scoring import Model, Target
from tdkit.logs.estimation.markov import MOST_UNSEEN
from tdkit.logs.log import sum_by


class NoSupportError(InputError):
    """The policy takes actions of which the log says nothing."""


class Proposal(NamedTuple):
    """A policy, in a log's terms. Where it gives no chance to any action, it acts as logged."""

    chance: Floats  # of each pair
    untried: Floats  # the chance, in each state, of actions that the log has no outcome of there
    example: Ints  # one such action for each state

    @staticmethod
    def of(decisions: Decisions, state: Ints, action: Ints, chance: Floats) -> "Proposal":
        n_states, n_actions = decisions.log.n_states, len(decisions.action_names)
        pairs, keys = decisions.state * n_actions + decisions.action, state * n_actions + action
        pair = pairs.searchsorted(keys)
        known = (np.append(pairs, -1)[pair] == keys) & (np.append(decisions.tries, 0)[pair] > 0)
        example, lacking = np.zeros(n_states, np.int64), ~known & (chance > 0)
        example[state[lacking]] = action[lacking]
        untried = sum_by(state[lacking], chance[lacking], n_states)
        return Proposal(sum_by(pair[known], chance[known], len(pairs)), untried, example)

    @staticmethod
    def uniform(decisions: Decisions, everywhere: bool) -> "Proposal":
        """Over all the log's actions, or over those that were tried in each state."""
        tried = (decisions.tries > 0) & decisions.acts[decisions.state]
        offered = np.flatnonzero(np.bincount(decisions.action[tried]))
        count = decisions.over_actions(tried)
        choices: Floats = np.where(decisions.acts & everywhere, len(offered), count)
        # A state's actions are in order, so those in their own place come before the first gap.
        state, action = decisions.state[tried], decisions.action[tried]
        place = np.arange(len(state)) - state.searchsorted(state)
        gap = np.bincount(state[offered[place] == action], minlength=len(count))
        chance = tried * divided(1.0, choices)[decisions.state]
        return Proposal(chance, divided(choices - count, choices), np.append(offered, 0)[gap])

    def ratio(self, decisions: Decisions, as_logged: Mask) -> Floats:
        """Of each row."""
        ratio = decisions.at_rows(self.chance) * decisions.inverse_propensity
        ratio[as_logged[decisions.log.state]] = 1
        return ratio


class Supported(NamedTuple):
    """A policy that keeps within the log, and how far the proposed one strays from that."""

    model: Model
    beyond: float  # at most this share of episodes would leave what the log shows
    notes: tuple[str, ...]


def supported(decisions: Decisions, proposal: Proposal) -> Supported:
    """Refuses unless the part without support is small, also beside the sampling error."""
    covered = decisions.over_actions(proposal.chance)
    within = proposal._replace(chance=divided(proposal.chance, covered[decisions.state]))
    as_logged, circling = covered == 0, np.zeros(len(covered), bool)
    while True:
        model = Model(decisions, _target(decisions, within, as_logged | circling))
        loops = decisions.loops(model.chain) & ~as_logged & ~circling
        if not (decisions.must_end and loops.any()):
            break
        circling |= loops

    lost = _lost(decisions, within, as_logged | circling)
    withheld = proposal.chance * decisions.withheld
    if not (circling.any() or proposal.untried.any() or lost.any() or withheld.any()):
        return Supported(model, 0.0, ())
    n, source = decisions.log.weight.sum(), decisions.log.reading.source
    visits, slight = model.visits(model.starts) / n, min(MOST_UNSEEN, n**-0.5)
    visits *= model.reached()
    if (unended := visits @ lost + 1 - model.starts.sum() / n) > MOST_UNSEEN:
        raise InputError(
            f"{source} does not show how {min(unended, 1):.0%} of this policy's episodes would "
            "end; mark the endings with done or terminal, or use a gamma below 1."
        )
    if (looped := visits * circling).sum() > slight:
        raise InputError(
            f"Under this policy, episodes that get to {decisions.name_states(_ranked(looped))} "
            f"loop and never end, as far as {source} shows; choose another action there."
        )
    untried, notes = visits * proposal.untried, []
    if len(states := _ranked(untried)):
        names = decisions.name_actions(states, proposal.example[states])
        lack = f"{source} has no step that shows what follows {names}"
        share = f"up to {_percent(untried.sum())} of the policy's episodes"
        if untried.sum() > slight:
            raise NoSupportError(
                f"{lack}, where {share} would go; choose logged actions there, or leave those "
                "states out of the policy so that they carry on as logged."
            )
        notes.append(f"{lack}. Logged actions stand in, in {share}, and the interval is wider.")
    withheld *= visits[decisions.state]
    if withheld.sum() > MOST_UNSEEN:
        raise InputError(*wording.withheld(decisions, _ranked(withheld)))
    if looped.any():
        notes.append(
            f"The policy seems to loop in {decisions.name_states(_ranked(looped))}, which few "
            "episodes get to. The logged actions stand in there."
        )
    return Supported(model, float(untried.sum() + looped.sum() + withheld.sum()), tuple(notes))


def _target(decisions: Decisions, proposal: Proposal, as_logged: Mask) -> Target:
    """A cell for each pair, and then one for each state that acts as logged."""
    log, n_pairs = decisions.log, len(decisions.state)
    cell = np.where(as_logged[log.state], n_pairs + log.state, decisions.pair)
    chance: Floats = np.append(proposal.chance * ~as_logged[decisions.state], as_logged)
    return Target(proposal.ratio(decisions, as_logged), cell, chance)


def _lost(decisions: Decisions, proposal: Proposal, as_logged: Mask) -> Floats:
    """The chance, in each state, of a step into a dead end."""
    log, dead_ends = decisions.log, decisions.markov.dead_ends
    if not dead_ends.any():
        return np.zeros(log.n_states)
    total = decisions.by_pair(log.row_weight)
    usual = divided(total, decisions.over_actions(total)[decisions.state])
    chance = np.where(as_logged[decisions.state], usual, proposal.chance)
    return np.maximum(decisions.over_actions(chance * decisions.share_into(dead_ends)), dead_ends)


def _ranked(amounts: Floats) -> Ints:
    """The states with any, the one with most first."""
    return np.argsort(-amounts, kind="stable")[: np.count_nonzero(amounts > 0)]


def _percent(share: float) -> str:
    return f"{min(share, 1):.0%}" if share >= 0.01 else f"{max(share, 1e-4):.2%}"
