import ast
import functools
import itertools
from pathlib import Path

import polars as pl
import pytest
from pytest import approx

import tdkit as td
from tdkit import book
from tdkit.book import figures
from tdkit.book.figures import backups
from tdkit.book.routes import commonest, route

NAMES = book.figure_names()
FILES = sorted(Path(figures.__file__).parent.glob("[a-z]*.py"))
# The start of each claim that is known to be loose.
LOOSE = {
    "windy": "Exploration keeps Sarsa's episodes at about 17",
    "convergence": "Sarsa converges to the optimal values",
    "access-control": "The reward rate that is learned is about 2.31",
    "dyna-maze": "The first episode takes about 1,700",
}


@functools.cache
def quick(name):
    return book.reproduce(name, quick=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_quick_pass_gives_no_false_verdict(name):
    for claim in quick(name).claims:
        is_loose = name in LOOSE and claim.statement.startswith(LOOSE[name])
        assert claim.verdict != ("holds" if is_loose else "does not hold"), claim.statement
        assert claim.note or not is_loose
    assert quick(name).claims or name == "backups"


@pytest.mark.parametrize("name", ["driving-home", "four-episodes", "unified-view"])
def test_exact_claims_need_no_runs(name):
    assert {claim.verdict for claim in quick(name).claims} == {"holds"}


@pytest.mark.parametrize(
    ("name", "truth"), [("windy", "17.05"), ("dyna-maze", "868.7"), ("convergence", "-17.95")]
)
def test_where_the_book_is_loose_the_page_says_what_is_true(name, truth):
    [claim] = [claim for claim in quick(name).claims if claim.statement.startswith(LOOSE[name])]
    assert claim.verdict == "does not hold"
    assert truth in claim.note


def test_a_broken_method_fails_its_claim(monkeypatch):
    monkeypatch.setattr(td, "MonteCarlo", td.TD0)
    verdicts = [claim.verdict for claim in book.reproduce("unified-view").claims]
    assert verdicts == ["holds", "holds", "does not hold"]


@pytest.mark.parametrize(
    ("name", "series", "x", "known", "error"),
    [
        ("driving-home", "Change", "leaving office", [13, 10], 0),
        ("cliff-by-epsilon", "Optimal policy, exploring", "0.1", [-50.80], 0.005),
        ("cliff-by-epsilon", "Best ε-greedy policy", "0.1", [-20.71], 0.005),
        ("cliff-by-alpha", "Expected Sarsa", "0.5", [-56.2, -20.76], 2),
        ("max-of-means", "Exact", "2", [0.75, 0.5642 / 10**0.5], 1e-4),
        ("noisy-grid", "Optimal", "500", [0.2, 0.3627], 1e-4),
    ],
)
def test_the_table_holds_what_was_drawn(name, series, x, known, error):
    rows = quick(name).table.filter(series=series, x=x)
    assert rows["mean"].to_list() == approx(known, abs=error)


@pytest.mark.parametrize("name", NAMES)
def test_a_picture_is_labelled_and_its_text_is_clear(name):
    picture = quick(name).picture
    picture.draw_without_rendering()
    boxes = []
    for axes in picture.axes:
        texts = [axes.title, *axes.texts]
        if axes.axison:
            assert all([axes.get_title(), axes.get_xlabel(), axes.get_ylabel()])
            texts += [axes.xaxis.label, axes.yaxis.label]
        parts = [text for text in texts if text.get_text()] + [axes.get_legend()]
        boxes += [part.get_window_extent() for part in parts if part]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(picture.bbox.contains(*corner) for box in boxes for corner in box.corners())
    if quick(name).runs:
        assert len(quick(name).table.filter(pl.col("low") < pl.col("high")))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_figure_is_short_and_uses_only_the_public_api(path):
    source = path.read_text(encoding="utf-8")
    assert len(source.splitlines()) <= 100
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tdkit"):
            assert node.module.startswith(("tdkit.book", "tdkit.plots"))
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("tdkit.") for alias in node.names)
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_")
            assert getattr(node.value, "id", None) != "td" or node.attr in td.__all__


def test_every_method_has_a_backup_diagram():
    methods = {name for name in td.__all__ if hasattr(getattr(td, name), "setting_names")}
    assert len(methods) >= 13
    assert methods | {"AfterstateTD"} <= {name for row in backups.ROWS for name in row}


def test_a_route_ends_at_the_goal_or_is_empty():
    cliff = td.make("cliff")
    shortest = route(cliff, td.solve(cliff).policy)
    assert shortest == [36, *range(24, 36), 47]
    assert route(cliff, lambda cell: 0) == []
    assert commonest([[], [], [], [36, 47], shortest, shortest]) == shortest
