"""Results show themselves as HTML, in which users' names stay text."""

import pytest

import tdkit as td

NAME = "<script>alert(1)</script>"
WORLD = td.make(td.MDP([[1.0]], [1], terminated=[True], state_names=[NAME]))


@pytest.mark.parametrize(
    ("make", "shown"),
    [
        (lambda: td.train(WORLD, steps=500), "Optimal value"),
        (lambda: td.train(WORLD, steps=500).policy(), "&lt;script"),
        (lambda: td.predict(WORLD, steps=500), "&lt;script"),
        (lambda: td.solve(WORLD), "&lt;script"),
        (lambda: td.sweep({NAME: WORLD}, steps=500, runs=2), "&lt;script"),
        (lambda: td.fit([[NAME, 1]]), "&lt;script"),
    ],
)
def test_html(make, shown):
    html = make()._repr_html_()
    assert shown in html
    assert "<script" not in html


def test_looking_at_a_result_does_not_step_its_environment():
    result = td.train("Blackjack-v1", episodes=2)
    assert "see .report" in result._repr_html_()
    assert "report" not in vars(result)
