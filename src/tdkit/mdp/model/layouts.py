"""Reads the array layouts of other MDP libraries as a flat list of outcomes.

Every layout is a matrix with one row per state-action pair, once its leading axes are merged. They
differ only in which pair each row stands for.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdkit.arrays import Ints, Mask, first
from tdkit.errors import InputError, check_fits
from tdkit.mdp.model.checks import as_indices, as_numbers, as_terminal, check_shape
from tdkit.mdp.model.outcomes import BYTES_PER_OUTCOME, Columns

_ACTIONS_FIRST, _STATES_FIRST = _LAYOUTS = "actions-first", "states-first"


class _Array(NamedTuple):
    """A user's array, with the shape it came in."""

    data: Any  # a NumPy array, or a SciPy CSR array with the leading axes merged
    shape: tuple[int, ...]
    is_sparse_list: bool = False

    @property
    def matrix(self) -> Any:
        return self.data.reshape(-1, self.shape[-1])

    def dense(self) -> np.ndarray:
        return (self.data.toarray() if _is_sparse(self.data) else self.data).reshape(self.shape)


class _Pairs(NamedTuple):
    """The pair that each row of the transition matrix stands for."""

    n_states: int
    n_actions: int
    state: Ints
    action: Ints


def read_arrays(
    transitions: object,
    fields: dict[str, object],
    layout: str | None,
    s_indices: ArrayLike | None,
    a_indices: ArrayLike | None,
    terminal: ArrayLike | None,
) -> tuple[int, int, Columns]:
    """The sizes and columns that `MDP.from_outcomes` takes.

    `fields` holds the rewards and all that is shaped like them, by their arguments' names.
    """
    if layout is not None and layout not in _LAYOUTS:
        raise InputError(f"layout must be {_ACTIONS_FIRST!r} or {_STATES_FIRST!r}, not {layout!r}.")
    chances = _array("transitions", transitions)
    if len(chances.shape) not in (2, 3) or 0 in chances.shape:
        raise _shape_error(chances.shape)
    given = {name: _array(name, x) for name, x in fields.items() if x is not None}
    if "rewards" not in given:
        raise InputError("rewards is None; give an array, or 0 for no rewards.")
    if s_indices is None and a_indices is None:
        rows = _regular_pairs(chances.shape, layout or _only_layout(chances, list(given.values())))
    else:
        rows = _listed_pairs(chances.shape, s_indices, a_indices)

    row, next_state = _entries(chances.matrix)
    columns = dict.fromkeys(fields) | {
        name: _look_up(name, table, chances.shape, rows, row, next_state)
        for name, table in given.items()
    }
    # A row is an illegal pair when all its rewards are -inf.
    legal = np.bincount(row, columns["rewards"] != -np.inf)[row] > 0
    probability = chances.matrix[row, next_state]
    if terminal is not None and _is_per_row(given["rewards"], chances.shape):
        rewards = np.zeros(len(rows.state))
        rewards[row] = columns["rewards"]
        _check_unpaid(as_terminal(terminal, rows.n_states), rows, rewards)
    if "terminated" in given and given["terminated"].shape != chances.shape:
        # A row that ends the episode need not say where it leads.
        probability = np.where((probability == 0) & (columns["terminated"] == 1), 1, probability)
    listed = rows.state[row], rows.action[row], next_state, probability, *columns.values()
    return rows.n_states, rows.n_actions, tuple(x if x is None else x[legal] for x in listed)


def _is_per_row(table: _Array, shape: tuple[int, ...]) -> bool:
    """Whether its entries are the same for every next state."""
    if table.shape != shape:
        return True
    return not _is_sparse(table.data) and bool((table.matrix == table.matrix[:, :1]).all())


def _check_unpaid(terminal: Mask, rows: _Pairs, rewards: np.ndarray) -> None:
    """Refuse a reward that was meant for a terminal state, since it would never be paid.

    One that most other states have too, such as the cost of a step, merely fills the array.
    """
    ends = terminal[rows.state]
    unpaid = ends & (rewards != 0) & np.isfinite(rewards)
    for action in np.unique(rows.action[unpaid]):
        usual = rewards[~ends & (rows.action == action) & np.isfinite(rewards)]
        filler = np.sort(usual)[len(usual) // 2] if len(usual) else 0
        if 2 * np.count_nonzero(usual == filler) <= len(usual):
            filler = 0
        if (meant := unpaid & (rows.action == action) & (rewards != filler)).any():
            raise InputError(
                f"Terminal state {rows.state[first(meant)]} has the reward "
                f"{rewards[first(meant)]:g}, which would never be paid, since entering it ends "
                "the episode; make it 0, or to pay it once and then end, give terminated= a flag "
                "for each state in place of terminal=."
            )


def _is_sparse(array: object) -> bool:
    return hasattr(array, "tocsr")


def _array(name: str, array: Any) -> _Array:
    is_list = isinstance(array, list | tuple) or (
        isinstance(array, np.ndarray) and array.dtype == object and array.ndim == 1
    )
    if not (_is_sparse(array) or (is_list and any(map(_is_sparse, array)))):
        dense = as_numbers(name, array)
        return _Array(dense, dense.shape)
    from scipy import sparse

    if not is_list:
        return _Array(sparse.csr_array(array.reshape(-1, array.shape[-1]), copy=True), array.shape)
    blocks = [block if _is_sparse(block) else as_numbers(name, block) for block in array]
    if len({block.shape for block in blocks}) > 1 or blocks[0].ndim != 2:
        raise InputError(f"The matrices in {name} differ in shape; give one (S, S) per action.")
    stacked = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return _Array(stacked, (len(blocks), *blocks[0].shape), is_sparse_list=True)


def _only_layout(chances: _Array, fields: list[_Array]) -> str:
    shape = chances.shape
    if len(shape) == 2:
        return _STATES_FIRST
    if chances.is_sparse_list or shape[0] != shape[2]:
        return _ACTIONS_FIRST
    if shape[1] != shape[2]:
        return _STATES_FIRST
    cubes = (table.dense() for table in [chances, *fields] if table.shape == shape)
    if all(np.array_equal(cube, cube.swapaxes(0, 1), equal_nan=True) for cube in cubes):
        return _STATES_FIRST  # both readings give the same model
    raise InputError(
        f"transitions has shape {shape}, which can be read two ways; pass "
        f"layout={_ACTIONS_FIRST!r} for (A, S, S) or layout={_STATES_FIRST!r} for (S, A, S)."
    )


def _regular_pairs(shape: tuple[int, ...], layout: str) -> _Pairs:
    n_states, n_rows = shape[-1], int(np.prod(shape[:-1]))
    state_axis = 1 if layout == _ACTIONS_FIRST else 0
    if n_rows % n_states or (len(shape) == 3 and shape[state_axis] != n_states):
        raise _shape_error(shape)
    n_actions = n_rows // n_states
    if layout == _ACTIONS_FIRST:
        action, state = np.divmod(np.arange(n_rows), n_states)
    else:
        state, action = np.divmod(np.arange(n_rows), n_actions)
    return _Pairs(n_states, n_actions, state, action)


def _listed_pairs(shape: tuple[int, ...], s_indices: object, a_indices: object) -> _Pairs:
    if s_indices is None or a_indices is None or len(shape) != 2:
        raise InputError("Give s_indices and a_indices together, with transitions of shape (L, S).")
    state = as_indices("s_indices", s_indices, shape[1])
    action = as_indices("a_indices", a_indices, 2**31 - 1)
    check_shape("s_indices", state, shape[:1], "one state per row of transitions")
    check_shape("a_indices", action, shape[:1], "one action per row of transitions")
    n_actions = int(action.max()) + 1
    pairs = np.sort(state * n_actions + action)
    if (repeated := pairs[1:] == pairs[:-1]).any():
        twice = divmod(int(pairs[first(repeated)]), n_actions)
        raise InputError(f"s_indices and a_indices list the pair {twice} twice; list it once.")
    return _Pairs(shape[1], n_actions, state, action)


def _shape_error(shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"transitions has shape {shape}; give (A, S, S) with layout={_ACTIONS_FIRST!r}, (S, A, S) "
        f"with layout={_STATES_FIRST!r}, (S * A, S), (S, S), "
        "or (L, S) with s_indices and a_indices."
    )


def _entries(matrix: Any) -> tuple[Ints, Ints]:
    """Where the non-zeros are. An empty row gets one entry, so that its sum is checked too."""
    if _is_sparse(matrix):
        matrix.sum_duplicates()
    count = int(matrix.nnz if _is_sparse(matrix) else np.count_nonzero(matrix))
    check_fits(f"{count:,} transitions", BYTES_PER_OUTCOME * count, "use a smaller model")
    row, column = matrix.nonzero()
    empty = np.flatnonzero(np.bincount(row, minlength=matrix.shape[0]) == 0)
    return np.concatenate([row, empty]), np.concatenate([column, np.zeros_like(empty)])


def _look_up(
    name: str, table: _Array, shape: tuple[int, ...], rows: _Pairs, row: Ints, next_state: Ints
) -> np.ndarray:
    """The entry of `table` for each outcome. `shape` is that of the transitions."""
    per_pair, per_state = (rows.n_states, rows.n_actions), (rows.n_states,)
    if table.shape == shape:
        return table.matrix[row, next_state]
    if len(shape) == 2 and table.shape == shape[:1]:
        return table.dense()[row]
    if table.shape == per_pair:
        return table.dense()[rows.state[row], rows.action[row]]
    if table.shape in (per_state, ()):
        return np.broadcast_to(table.dense(), per_state)[rows.state[row]]
    raise InputError(
        f"{name} has shape {table.shape}; give one entry per state {per_state}, "
        f"per state and action {per_pair} or per transition {shape}."
    )
