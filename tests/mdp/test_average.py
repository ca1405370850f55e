"""The average reward, against brute force in exact arithmetic and against closed forms."""

import os

import numpy as np
import pytest
from mdp import truth

from tdkit import InputError
from tdkit.mdp import evaluate, plan, start_values

METHODS = "auto", "value-iteration", "policy-iteration"
KINDS = {
    "plain": {},
    "timed": {"times": (0.25, 1, 7)},
    "ending": {"ending": 0.2},
    "instant": {"times": (0, 0, 1, 3), "ending": 0.05},
}
N = int(os.environ.get("N", 60))


@pytest.mark.parametrize("epsilon", [0, 0.25])
@pytest.mark.parametrize("kind", KINDS)
def test_plans_match_brute_force(kind, epsilon):
    for seed in range(N // 3 if epsilon else N):
        mdp = truth.random_timed_model(seed, **KINDS[kind])
        best = truth.best_gains(mdp, epsilon)
        for method in METHODS:
            if not all(abs(gain) < np.inf for gain in best):
                with pytest.raises(InputError, match="no time passes"):
                    plan(mdp, "average", method=method, epsilon=epsilon)
                continue
            found = plan(mdp, "average", method=method, epsilon=epsilon).checked()
            gain, bias = truth.exact_long_run(mdp, truth.as_chances(mdp, found.actions, epsilon))
            assert found.error_bound <= 1e-9, (seed, method)
            for one, other in (found.gain, best), (found.gain, gain), (gain, best):
                assert truth.distance(one, other) <= found.error_bound, (seed, method)
            assert found.start_value == pytest.approx(mdp.start @ found.gain)
            assert truth.distance(found.v, bias) < 1e-6, (seed, method)
            if not epsilon:
                assert found.q.max(axis=1) == pytest.approx(found.v, abs=1e-6), (seed, method)


@pytest.mark.parametrize("kind", KINDS)
def test_every_policy_is_evaluated_exactly(kind):
    for seed in range(N // 2):
        mdp = truth.random_timed_model(seed, **KINDS[kind])
        policies, starts = truth.all_policies(mdp)[:8], mdp.start > 0
        for policy, value in zip(policies, start_values(mdp, policies, "average"), strict=True):
            gain, bias = truth.exact_long_run(mdp, truth.as_chances(mdp, policy))
            gain = np.where(gain == np.inf, np.nan, gain).astype(float)
            expected = mdp.start[starts] @ gain[starts]
            assert value == pytest.approx(expected, abs=1e-12, nan_ok=True), seed
            if np.isnan(expected):
                with pytest.raises(InputError, match="no time passes"):
                    evaluate(mdp, policy, "average")
                continue
            worth = evaluate(mdp, policy, "average")
            assert worth.start_value == pytest.approx(expected, abs=1e-12)
            assert worth.gain == pytest.approx(gain, abs=1e-12, nan_ok=True), seed
            if bias is not None:
                assert truth.distance(worth.v, bias) < 1e-11, seed
                assert worth.q[np.arange(mdp.n_states), policy] == pytest.approx(worth.v, abs=1e-11)
