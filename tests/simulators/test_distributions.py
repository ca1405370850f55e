"""The less common distributions, sequences as parameters, and SciPy's draws."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import tdkit as td
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.random import PythonStream


def plain(word=1):
    return Generator(PythonStream(word))


@pytest.mark.parametrize(
    ("name", "arguments", "truth"),
    [
        ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
        ("triangular", (0, 0, 1), stats.triang(0)),
        ("weibull", (1.5,), stats.weibull_min(1.5)),
        ("pareto", (3,), stats.lomax(3)),
        ("power", (2.5,), stats.powerlaw(2.5)),
        ("rayleigh", (2,), stats.rayleigh(scale=2)),
        ("laplace", (1, 2), stats.laplace(1, 2)),
        ("logistic", (1, 2), stats.logistic(1, 2)),
        ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
        ("standard_cauchy", (), stats.cauchy()),
        ("standard_exponential", (), stats.expon()),
        ("standard_gamma", (3,), stats.gamma(3)),
        ("chisquare", (3,), stats.chi2(3)),
        ("standard_t", (2.5,), stats.t(2.5)),
        ("f", (3, 7), stats.f(3, 7)),
        ("wald", (2, 3), stats.invgauss(2 / 3, scale=3)),
        ("negative_binomial", (0.4, 0.2), stats.nbinom(0.4, 0.2)),
        ("negative_binomial", (5, 0.4), stats.nbinom(5, 0.4)),
        ("negative_binomial", (20, 0.1), stats.nbinom(20, 0.1)),
        ("hypergeometric", (7, 3, 6), stats.hypergeom(10, 7, 6)),
        ("hypergeometric", (4, 30, 12), stats.hypergeom(34, 4, 12)),
        ("zipf", (2.5,), stats.zipf(2.5)),
    ],
)
def test_draws_follow_their_distribution(name, arguments, truth):
    drawn = np.sort(getattr(plain(), name)(*arguments, size=20_000))
    points = np.unique(drawn[::100])
    found = drawn.searchsorted(points, side="right") / len(drawn)
    assert np.abs(found - truth.cdf(points)).max() < 0.016  # chance exceeds this once in 14,000
    assert drawn.dtype == getattr(np.random.default_rng(), name)(*arguments, size=1).dtype


@pytest.mark.parametrize(
    ("name", "arguments", "truth"),
    [
        ("negative_binomial", (2.5, 0.4), stats.nbinom(2.5, 0.4)),
        ("hypergeometric", (7, 3, 6), stats.hypergeom(10, 7, 6)),
    ],
)
def test_a_count_states_its_law(name, arguments, truth):
    laws, stream = [], PythonStream(1)
    stream.listed = lambda law: laws.append(law) or 99
    assert getattr(Generator(stream), name)(*arguments) == 99
    [(least, most, c, a, b, d, e, f, g)] = laws
    k = np.arange(least, min(most, 20))
    assert (least, most) == truth.support()
    ratios = c * (a + b * k) * (d + e * k) / ((k + 1) * (f + g * k))
    assert ratios == approx(truth.pmf(k + 1) / truth.pmf(k))


def test_rows_have_the_right_moments():
    rng, shares, cov = plain(), np.array([0.2, 0, 0.5, 0.3]), [[4, 2, 4], [2, 2, 2], [4, 2, 4]]
    spread = np.diag(shares) - np.outer(shares, shares)
    for drawn, mean, truth in [
        (rng.multinomial(6, shares, 9999), 6 * shares, 6 * spread),
        (rng.dirichlet(3 * shares, 9999), shares, spread / 4),
        (rng.multivariate_normal((1, 2, 3), cov, 9999), [1, 2, 3], np.array(cov)),
    ]:
        assert drawn.mean(axis=0) == approx(mean, abs=0.04 * truth.max() ** 0.5)
        assert np.cov(drawn.T) == approx(truth, abs=0.06 * truth.max())
    assert rng.dirichlet((1e-4, 1e-4), (2, 3)).sum(axis=-1) == approx(np.ones((2, 3)))


def test_parameters_broadcast_as_in_numpy():
    means, rng = np.array([[0], [100]]), plain()
    singly = [[rng.normal(mean, sd) for sd in (0, 1, 2)] for mean in (0, 100)]
    assert plain().normal(means, (0, 1, 2)).tolist() == singly
    assert plain().poisson([0, 0], (3, 2)).tolist() == [[0, 0]] * 3
    assert plain().integers((1, 5), (2, 6)).tolist() == [1, 5]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("triangular", (1, 0, 2)),
        ("weibull", (-1,)),
        ("pareto", (0,)),
        ("chisquare", (0,)),
        ("negative_binomial", (0, 0.5)),
        ("hypergeometric", (2, 2, 5)),
        ("zipf", (1,)),
        ("multinomial", (3, (0.8, 0.8, 0))),
        ("dirichlet", ((1, -1),)),
        ("multivariate_normal", ((0, 0), np.eye(3))),
        ("multivariate_normal", ((0, 0), ((1, 2), (2, 1)))),
        ("poisson", ((1, 2), 3)),
        ("normal", ((1, 2), (1, 2, 3))),
    ],
)
def test_impossible_parameters_are_refused(name, arguments):
    with pytest.raises(ValueError, match=r"rng|shape"):
        getattr(plain(), name)(*arguments)


@td.simulator
class Everything(NamedTuple):
    rates: tuple = (1, 2.5)
    cov: tuple = ((2, 1), (1, 1.5))
    n_actions: int = 1

    def reset(self, rng):
        return np.array([3, 40])

    def step(self, stock, action, rng):
        total = rng.triangular(0, 1, 3) + rng.weibull(2) + rng.pareto(3) + rng.power(2)
        total += rng.rayleigh() + rng.laplace() + rng.logistic() + rng.gumbel() + rng.wald(1, 2)
        total += rng.standard_cauchy() + rng.standard_t(3) + rng.f(2, 5) + rng.zipf(3)
        total += rng.negative_binomial(2, 0.5) + rng.hypergeometric(5, 4, 3)
        total += rng.standard_gamma(2) + rng.standard_exponential(2)[1]
        total += rng.multinomial(5, (0.5, 0.5))[0] + rng.dirichlet(self.rates, 2)[1, 0]
        total += rng.multivariate_normal(self.rates, self.cov)[1] + rng.integers(0, stock + 1)[1]
        total += rng.normal(stock, [1.0, 2.0], (3, 2))[2, 1] + rng.uniform(0 * stock, stock)[0]
        return rng.binomial(stock, 0.5) + rng.poisson(self.rates), total, True


def test_compiled_code_draws_the_same():
    worlds = (td.make(Everything, compiled=compiled) for compiled in (True, False))
    compiled, python = (td.train(each, "q-learning", episodes=200).returns for each in worlds)
    assert compiled == approx(python, rel=1e-12)


@td.simulator
@dataclass
class Borrowed:
    demand: object
    n_actions: int = 1

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return 0, np.sum(self.demand.rvs(random_state=rng)), True


@pytest.mark.parametrize(
    "demand",
    [
        stats.poisson(3),
        stats.randint(2, 9),
        stats.truncnorm(0, 2),
        stats.logser(0.6),
        stats.betabinom(9, 2, 3),
        stats.rv_discrete(values=([1, 4], [0.3, 0.7])),
    ],
)
def test_scipy_draws_from_rng_when_not_compiled(demand):
    world = td.make(Borrowed(demand), compiled=False)
    first, second = (td.train(world, "q-learning", episodes=600).returns for _ in range(2))
    assert np.array_equal(first, second)
    assert first.mean() == approx(demand.mean(), abs=0.17 * demand.std())


def test_scipy_in_compiled_code_names_the_remedy():
    @td.simulator
    class Direct(NamedTuple):
        n_actions: int = 1

        def reset(self, rng):
            return 0

        def step(self, state, action, rng):
            return 0, stats.poisson.rvs(3, random_state=rng), True

    for simulator in Direct(), Borrowed(stats.poisson(3)):
        with pytest.raises(td.InputError, match=r"rvs.*does not compile.*compiled=False"):
            td.train(simulator, "q-learning", episodes=5)
