"""Each method reaches what theory promises it, on random models."""

import numpy as np
import pytest
from support import random_mdp

import tdkit as td

SETTINGS = {"alpha": td.PerVisit(10), "epsilon": 0.4}
OFF_POLICY = [
    td.QLearning(**SETTINGS),
    td.DoubleQLearning(**SETTINGS),
    td.ExpectedSarsa(target="greedy", **SETTINGS),
    td.TreeBackup(n=3, **SETTINGS),
    td.QLambda(lam=0.6, **SETTINGS),
    td.DynaQ(planning=2, **SETTINGS),
]
ON_POLICY = [
    td.Sarsa(**SETTINGS),
    td.ExpectedSarsa(**SETTINGS),
    td.MonteCarlo(**SETTINGS),
    td.MonteCarlo(first_visit=True, **SETTINGS),
    td.NStepSarsa(n=3, **SETTINGS),
    *(
        td.SarsaLambda(trace=t, lam=0.6, **SETTINGS)
        for t in ("replacing", "accumulating", "true-online")
    ),
]


@pytest.mark.parametrize("method", OFF_POLICY + ON_POLICY, ids=lambda method: method.name)
def test_control_finds_the_optimum_or_the_best_exploring_policy(method):
    for seed in range(4):
        world = random_mdp(seed, masked=True, time_limit=6)
        exact = td.solve(world, 0.9, epsilon=0.4 * (method in ON_POLICY)).q
        learned = td.train(world, method, 0.9, steps=1_500_000, runs=2).q.mean(axis=0)
        np.testing.assert_allclose(learned, exact, atol=0.05)


@pytest.mark.parametrize("rule", [td.TD0, td.MonteCarlo, td.NStepTD, td.TDLambda])
def test_prediction_finds_the_policys_values_with_default_settings(rule):
    for seed in range(3):
        world = random_mdp(seed, masked=True, time_limit=6)
        result = td.predict(world, rule, 0.9, policy="random", steps=3_000_000)
        np.testing.assert_allclose(result.v[0], td.evaluate(world, "random", 0.9).v, atol=0.06)
