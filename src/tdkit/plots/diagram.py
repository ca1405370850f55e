"""The transition diagram of a model."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from tdkit.arrays import Floats, Ints, owners
from tdkit.files import PathLike
from tdkit.mdp import MDP
from tdkit.plots.figure import COLOURS, panels, plain, saved
from tdkit.plots.labels import wrapped
from tdkit.tables.rounding import short

MOST_STATES = 10
_FEW_ARROWS, _MOST_LABELS, _MOST_ARROWS = 12, 20, 32  # only with few is there room for rewards
_RARE = 0.02
_INSIDE = 9  # letters fit in a circle; if a name has more, all are written outside
_NODE = {"facecolor": "#E3F0F8", "edgecolor": COLOURS[0], "zorder": 3}
_END = {"facecolor": "#EEEEEE", "edgecolor": "#555555", "zorder": 3}
_LABEL = {"boxstyle": "round,pad=0.12", "facecolor": "white", "edgecolor": "none", "alpha": 0.9}


def plot_transitions(
    model: MDP, path: PathLike | None = None, values: Floats | None = None
) -> Figure:
    """`draw_transitions` as a figure of its own."""
    picture, [axes] = panels(width=6.4, height=6.0)
    draw_transitions(axes, model, values)
    return saved(picture, path)


def draw_transitions(
    axes: Axes, model: MDP, values: Floats | None = None, visits: Floats | None = None
) -> None:
    """States on a ring, and arrows that show the chance of a move and its mean reward.

    Of a large model it shows the states with the most `visits`, and the chances of their
    commonest moves. Legal actions count equally.
    """
    visits = np.ones(model.n_states) if visits is None else visits
    shown = np.sort(np.argsort(-visits, kind="stable")[:MOST_STATES])
    chance, reward = _moves(model, shown)
    order = _along_the_flow(chance, model.start[shown])
    shown, order = shown[order], np.append(order, len(shown))
    chance, reward = chance[np.ix_(order, order)], reward[np.ix_(order, order)]
    count = len(shown) + bool(chance[:, -1].any())
    angles = np.pi * (0.5 + 1 / count) - 2 * np.pi * np.arange(count) / count
    centres = np.column_stack([np.cos(angles), np.sin(angles)])
    radius = min(0.24, 0.58 * np.sin(np.pi / max(count, 2)))
    size = 10 if count <= 6 else 8 if count <= 10 else 7
    write = partial(axes.annotate, ha="center", va="center")
    names = [str(model.state_names[state] if model.state_names else state) for state in shown]
    fit_inside = all(len(name) <= _INSIDE for name in names)
    largest = 0 if values is None else np.nanmax(abs(values[shown]), initial=0)
    reach = 1 + radius * (2.3 if chance.diagonal().any() else 1.1)
    for place, centre in enumerate(centres):
        lines = ["end"]
        if place < len(shown):
            lines = [wrapped(names[place], _INSIDE, 1, _INSIDE)] * fit_inside
            if values is not None and not np.isnan(values[shown[place]]):
                lines.append(short(values[shown[place]], beside=largest))
        if place < len(shown) and not fit_inside:
            beyond = 1 + radius * (2.6 if chance[place, place] else 1.2)
            _write_outside(axes, wrapped(names[place], 14, 3, 20), centre * beyond, size + 1)
        axes.add_patch(Circle(centre, radius, **(_NODE if place < len(shown) else _END)))
        write(plain("\n".join(lines)), centre, fontsize=size, zorder=4)
    few = np.count_nonzero(chance) <= _FEW_ARROWS
    flow = chance * np.append(visits[shown], 0)[:, None] * (few | (chance >= _RARE))
    n_arrows = min(_MOST_ARROWS, np.count_nonzero(flow))
    busiest = np.unravel_index(np.argsort(-flow, axis=None, kind="stable")[:n_arrows], flow.shape)
    taken: list[Floats] = []
    for rank, (source, target) in enumerate(zip(*busiest, strict=True)):
        curve = _curve(centres[source], centres[target], radius, chance[target, source] > 0)
        _draw_arrow(axes, curve, chance[source, target], faint=rank >= _MOST_LABELS)
        if rank < _MOST_LABELS:
            taken.append(spot := _clear_spot(curve, taken, 0.45 if few else 0.16))
            label = f"{chance[source, target]:.{0 if chance[source, target] >= 0.01 else 2}%}"
            label += (
                f", r = {short(reward[source, target], beside=abs(reward).max())}" if few else ""
            )
            write(label, tuple(spot), fontsize=size - 1, bbox=_LABEL, zorder=5)
    wide, tall = (reach, reach) if fit_inside else (reach + 0.5, reach + 0.25)
    axes.set(xlim=(-wide, wide), ylim=(-tall, tall), aspect="equal")
    axes.set_axis_off()


def _write_outside(axes: Axes, text: str, spot: Floats, size: float) -> None:
    """Reaching away from the ring."""
    across, up = (np.sign(spot) * (abs(spot) > 0.3)).astype(int)
    ha, va = ("center", "left", "right")[across], ("center", "bottom", "top")[up]
    axes.annotate(plain(text), tuple(spot), ha=ha, va=va, fontsize=size, zorder=4)


def _moves(model: MDP, shown: Ints) -> tuple[Floats, Floats]:
    """The chance and mean reward of each move among `shown` and the end, which comes last."""
    place = np.full(model.n_states, -1)
    place[shown] = np.arange(len(shown))
    state = owners(model.offsets[:: model.n_actions])
    source, target = place[state], np.where(model.terminated, len(shown), place[model.next_state])
    kept, share = (source >= 0) & (target >= 0), model.probability / model.legal.sum(axis=1)[state]
    chance, gain = np.zeros((2, len(shown) + 1, len(shown) + 1))
    np.add.at(chance, (source[kept], target[kept]), share[kept])
    np.add.at(gain, (source[kept], target[kept]), (share * model.reward)[kept])
    return chance, np.divide(gain, chance, out=gain, where=chance > 0)


def _along_the_flow(chance: Floats, start: Floats) -> Ints:
    """States in order of the mean step at which an episode is in them."""
    mass, steps, now = np.zeros(len(start)), np.zeros(len(start)), start + 1e-9
    for step in range(2 * len(start)):
        mass, steps, now = mass + now, steps + step * now, now @ chance[:-1, :-1]
    return np.argsort(steps / mass, kind="stable")


def _curve(source: Floats, target: Floats, radius: float, both_ways: bool) -> Floats:
    """Points from one circle's edge to the other's. They bend inwards, clear of other circles."""
    if (source == target).all():
        turn = np.linspace(-np.pi, np.pi, 200)[:, None]
        points = source * (1 + radius * (1.25 + 0.7 * np.cos(turn)))
        points = points + 0.7 * radius * np.sin(turn) * source[::-1] * [1, -1]
    else:
        middle, t = (source + target) / 2, np.linspace(0, 1, 200)[:, None]
        inwards = 0.45 * (np.hypot(*middle) > 0.6 and np.hypot(*(target - source)) > 4 * radius)
        bend = middle * (1 - inwards) + 0.16 * both_ways * (target - source)[::-1] * [1, -1]
        points = (1 - t) ** 2 * source + 2 * t * (1 - t) * bend + t**2 * target
    return points[np.minimum(*(np.hypot(*(points - end).T) for end in (source, target))) > radius]


def _draw_arrow(axes: Axes, curve: Floats, chance: float, faint: bool) -> None:
    colour, width = "#BBBBBB" if faint else "#555555", 0.5 + 1.8 * chance
    axes.plot(*curve[:-4].T, color=colour, linewidth=width, zorder=2 - faint)
    head = Path(curve[[-12, -1]])
    arrow = FancyArrowPatch(path=head, arrowstyle="-|>", mutation_scale=12, color=colour, lw=0)
    axes.add_patch(arrow).set_zorder(2 - faint)


def _clear_spot(curve: Floats, taken: list[Floats], width: float) -> Floats:
    """The point for a label that is nearest the middle and clear of the other labels."""
    spots = curve[(len(curve) * np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8])).astype(int)]
    others = np.array([[9.0, 9.0], *taken])
    room = (abs(spots[:, None] - others) / [width, 0.09]).max(axis=2).min(axis=1)
    return spots[room.clip(max=1).argmax()]
