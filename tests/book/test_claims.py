import numpy as np
import pytest
from pytest import approx

from tdkit.book import Measured, Sheet, about, above, below, exactly
from tdkit.book.claims import Claim


def verdict(measured, expected):
    return Claim("A statement.", "A quantity", measured, expected).verdict


@pytest.mark.parametrize(
    ("mean", "margin", "expected", "wanted"),
    [
        (17, 0.4, about(17, 1), "holds"),
        (17, 0.6, about(17, 1), "unsettled"),  # the 95% interval is inside, but not safely
        (19.4, 0.2, about(17, 1), "does not hold"),
        (19.4, 1, about(17, 1), "unsettled"),
        (1, 0.1, above(0), "holds"),
        (1, 0.1, below(0), "does not hold"),
        (0, 0, above(0), "does not hold"),
        (0.1 + 0.2, 0, exactly(0.3), "holds"),
        (0.3001, 0, exactly(0.3), "does not hold"),
        (5, np.nan, above(0), "unsettled"),  # one run
        (np.nan, np.nan, above(0), "unsettled"),  # it diverged
    ],
)
def test_a_verdict_follows_from_the_interval(mean, margin, expected, wanted):
    assert verdict(Measured(mean, mean - margin, mean + margin), expected) == wanted


def test_few_runs_leave_a_claim_open_and_many_settle_it():
    rng = np.random.default_rng(0)

    def verdicts(runs, expected):
        means = Measured.over_runs(rng.normal(0.1, 1, (runs, 500)))
        return {verdict(means[trial], expected) for trial in range(500)}

    assert "does not hold" not in verdicts(20, above(0))
    assert "holds" not in verdicts(20, below(0))
    assert verdicts(10_000, above(0)) == {"holds"}
    assert verdicts(10_000, below(0)) == {"does not hold"}


def test_uncertainty_carries_through():
    curve = Measured(np.array([9.0, 5, 2]), np.array([8.0, 3, 1]), np.array([10.0, 7, 3]))
    assert curve[0] - curve[1] == Measured(4, 1, 7)
    assert (curve.min(), curve.max()) == (Measured(2, 1, 3), Measured(9, 8, 10))
    assert curve.first_below(4) == Measured(3, 2, 3)
    assert curve.first_below(1.5) == Measured(4, 3, 4)


def test_nested_loops_share_out_the_progress():
    shares = []
    sheet = Sheet(progress=shares.append)
    for _ in sheet.each("ab"):
        for _ in sheet.each("cd"):
            sheet.progress(0.5)
    assert sorted(set(shares)) == approx(np.arange(8) / 8)
    assert shares == sorted(shares)


def test_quick_cuts_only_the_runs():
    full, quick = Sheet().scale(10_000), Sheet(quick=True).scale(10_000)
    assert (full["runs"], quick["runs"]) == (10_000, 50)
    assert full["seed"] == quick["seed"]
    assert Sheet(quick=True).runs(10) == 10
