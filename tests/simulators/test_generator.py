"""Each of rng's methods follows its distribution, with the same draws compiled and in Python."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import tdkit as td

DISTRIBUTIONS = [
    stats.uniform(),
    stats.uniform(2, 3),
    stats.randint(0, 6),
    stats.randint(-2, 4),
    stats.randint(1, 4),
    stats.rv_discrete(values=([5, 7, 9], [0.2, 0, 0.8])),
    stats.randint(0, 5),
    stats.norm(1, 2),
    stats.lognorm(0.5),
    stats.expon(scale=3),
    stats.geom(0.3),
    stats.gamma(0.4, scale=2),
    stats.beta(2, 5),
    stats.binom(12, 0.3),
    stats.binom(1000, 0.9),
    stats.poisson(3),
    stats.poisson(250),
]


@td.simulator
class Draws(NamedTuple):
    which: int
    n_actions: int = 1

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        draws = [
            rng.random(),
            rng.uniform(2, 5),
            1.0 * rng.integers(6),
            1.0 * rng.integers(-2, 3, endpoint=True),
            1.0 * rng.choice(np.arange(1, 4)),
            1.0 * rng.choice((5, 7, 9), p=(0.2, 0.0, 0.8)),
            1.0 * rng.permutation(5)[1],
            rng.normal(1, 2),
            rng.lognormal(sigma=0.5),
            rng.exponential(3),
            1.0 * rng.geometric(0.3),
            rng.gamma(0.4, 2),
            rng.beta(2, 5),
            1.0 * rng.binomial(12, 0.3),
            1.0 * rng.binomial(1000, 0.9),
            1.0 * rng.poisson(3),
            1.0 * rng.poisson(250),
        ]
        return 0, draws[self.which], True


@pytest.mark.parametrize("which", range(len(DISTRIBUTIONS)))
def test_draws(which):
    world, truth = td.make(Draws(which)), DISTRIBUTIONS[which]
    drawn = td.train(world, episodes=100_000).returns[0]
    points = np.unique(np.quantile(drawn, np.linspace(0, 1, 200), method="lower"))
    found = np.searchsorted(np.sort(drawn), points, side="right") / len(drawn)
    assert np.abs(found - truth.cdf(points)).max() < 0.007  # chance exceeds this once in 9,000
    plain = td.train(td.make(world, compiled=False), episodes=50).returns[0]
    assert np.array_equal(plain, drawn[:50])
