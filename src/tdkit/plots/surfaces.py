"""Values and actions over two of a continuous state's numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from tdkit.errors import InputError
from tdkit.features.ranges import Ranged
from tdkit.plots.figure import COLOURS, plain
from tdkit.stores.base import Learned, Store
from tdkit.stores.linear import LinearValues
from tdkit.stores.network import NetworkValues

_POINTS, _MOST_LABELS = 96, 12


class Surface:
    """The state's other numbers are held in the middle of their ranges. Unseen places are blank."""

    def __init__(
        self,
        store: Store,
        grid: Callable[[int, int], np.ndarray],
        values_of: Callable[[np.ndarray], np.ndarray],
        axes: tuple[int, ...],
        knows_masks: bool,
    ) -> None:
        """`grid` gives points along one number, and `values_of` many states' action values."""
        assert store.features
        self._store, n = store, store.features.n_numbers
        self._axes = (0,) if n == 1 else tuple(axes)
        if n > 1 and not (len(axes) == len(set(axes) & set(range(n))) == 2):
            raise InputError(f"axes must be two different numbers from 0 to {n - 1}, not {axes!r}.")
        self._grids = [grid(axis, _POINTS) for axis in self._axes]
        shape = [len(each) for each in self._grids[::-1]]
        states = np.full((*shape, n), [grid(axis, 1)[0] for axis in range(n)])
        states[..., self._axes] = np.stack(np.meshgrid(*self._grids), axis=-1)
        self._q = values_of(states.reshape(-1, n)).reshape(*shape, -1)
        self.has_actions = self._q.shape[-1] > 1 and knows_masks

    @classmethod
    def of(cls, run: Learned, axes: tuple[int, ...]) -> "Surface | None":
        """None unless the run has tiles, cosines or a network, which give its states an order."""
        store, values = run.store, run.store.value_function(run)
        if isinstance(values, NetworkValues):
            return cls(store, values.grid, partial(_by_network, values), axes, True)
        if isinstance(values, LinearValues) and isinstance(store.features, Ranged):
            knows_masks = store.world.is_live or not store.world.masked
            return cls(store, store.features.grid, partial(_by_features, values), axes, knows_masks)
        return None

    def draw_values(self, axes: Axes) -> None:
        if len(self._axes) == 1:
            axes.plot(self._grids[0], self._q.max(axis=-1))
            axes.set(xlabel=self._name(0), ylabel="Value")
            return
        image = self._draw(axes, self._q.max(axis=-1), cmap="cividis")
        axes.figure.colorbar(image, ax=axes, label="Value")

    def draw_actions(self, axes: Axes) -> None:
        count, names = self._q.shape[-1], self._store.world.actions
        actions = np.where(np.isnan(self._q[..., 0]), np.nan, self._q.argmax(axis=-1))
        shown = np.unique(np.linspace(0, count - 1, _MOST_LABELS).round().astype(int)).tolist()
        labels = [plain(names.label(number)) for number in shown]
        if len(self._axes) == 1:
            axes.step(self._grids[0], actions, where="mid")
            axes.set_yticks(shown, labels)
            axes.set(xlabel=self._name(0), ylabel="Action")
        elif count > len(COLOURS):
            image = self._draw(axes, actions, cmap="viridis", vmin=0, vmax=count - 1)
            axes.figure.colorbar(image, ax=axes, label="Action").set_ticks(shown, labels=labels)
        else:
            self._draw_each_action(axes, actions)

    def _draw_each_action(self, axes: Axes, actions: np.ndarray) -> None:
        colours, names = COLOURS[: self._q.shape[-1]], self._store.world.actions
        self._draw(axes, actions, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(colours) - 0.5)
        keys = [Patch(color=c, label=plain(names.label(n))) for n, c in enumerate(colours)]
        axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    def _draw(self, axes: Axes, cells: np.ndarray, **style: Any) -> QuadMesh:
        axes.set_facecolor("#e8e8e8")
        axes.set(xlabel=self._name(0), ylabel=self._name(1))
        return axes.pcolormesh(*self._grids, cells, rasterized=True, **style)

    def _name(self, which: int) -> str:
        axis = self._axes[which]
        world = self._store.world
        names = () if self._store.on_afterstates else world.state_names or world.part_names()
        return plain(names[axis]).capitalize() if axis < len(names) else f"State [{axis}]"


def _by_features(values: LinearValues, states: np.ndarray) -> np.ndarray:
    active = np.array([values.store.features.active_in(state) for state in states])
    if values.store.features.real:
        return np.asarray(active @ values.weights)
    is_seen = values.has_moved(active).mean(axis=1) > 0.5
    return np.where(is_seen[:, None], values.weights[active].sum(axis=1), np.nan)


def _by_network(values: NetworkValues, states: np.ndarray) -> np.ndarray:
    return values.values_of(states, values.legal_of(states))
