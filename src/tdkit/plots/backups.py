"""Backup diagrams, each written as a string that is read from the top down.

s is a state, a an action, x an afterstate, T the end of the episode, and : many more steps.
E is every action, averaged; M is the best action, and X the best afterstate.
D is the action that one estimate thinks best, as another values it.
W is the best action, with every state that can follow each, and V with one of those states.
"""

import itertools
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Arc

from tdkit.plots.figure import COLOURS

_INK = "#222222"
_NODES: dict[str, dict] = {
    "s": {"marker": "o", "markersize": 10, "markerfacecolor": "white"},
    "a": {"marker": "o", "markersize": 5.5, "markerfacecolor": _INK},
    "x": {"marker": "D", "markersize": 7, "markerfacecolor": COLOURS[5]},
    "T": {"marker": "s", "markersize": 9, "markerfacecolor": "#BBBBBB"},
}
_NAMES = {"s": "state", "a": "action", "x": "afterstate", "T": "end of the episode"}
_FAN = np.array([-0.6, 0, 0.6])


def draw_backup(axes: Axes, steps: str, x: float, y: float, imagined: bool = False) -> None:
    """From (x, y) downwards, one unit for each step. An `imagined` one is drawn in dashes."""
    line = partial(axes.plot, color=_INK, linewidth=1, linestyle="--" if imagined else "-")
    _draw_node(axes, steps[0], x, y)
    for before, step in itertools.pairwise(steps):
        top, y = y, y - 1
        if step == ":":
            axes.plot([x] * 3, y + _FAN / 1.7, ".", color=_INK, markersize=2.5)
            continue
        ends = x + (np.zeros(1) if step in _NODES else _FAN * (2 if step == "W" else 1))
        for end in ends:
            if before != ":":
                line([x, end], [top, y])
            _draw_node(axes, step if step in _NODES else "x" if step == "X" else "a", end, y)
            if step in "VW":
                for leaf in end + _FAN[::2] / 2 if step == "W" else [end]:
                    line([end, leaf], [y, y - 1])
                    _draw_node(axes, "s", leaf, y - 1)
        if step in "MXDVW":
            half = np.degrees(np.arctan(ends[-1] - x))
            axes.add_patch(Arc((x, top), 1.2, 1.2, theta1=270 - half, theta2=270 + half, ec=_INK))
        if step == "D":
            axes.plot(ends[-1], y, "o", markersize=11, color=COLOURS[1], markerfacecolor="none")


def label_nodes(axes: Axes, kinds: str = "saxT") -> None:
    """Give the legend an entry for each kind of node."""
    for kind in kinds:
        _draw_node(axes, kind, np.nan, np.nan, label=_NAMES[kind])


def _draw_node(axes: Axes, kind: str, x: float, y: float, label: str | None = None) -> None:
    axes.plot(x, y, linestyle="none", color=_INK, zorder=3, label=label, **_NODES[kind])
