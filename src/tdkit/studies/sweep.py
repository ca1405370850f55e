"""Which method, at which settings, and how sure."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from tdkit.engine.curve import Budget
from tdkit.engine.running import Progress
from tdkit.errors import InputError, check_count, check_fits, check_number
from tdkit.features import FeatureSet
from tdkit.files import PathLike
from tdkit.mdp import Gamma
from tdkit.methods import Method
from tdkit.policies.given import AnyPolicy
from tdkit.stats.sample_size import FEWEST_FOR_PRECISION, next_size
from tdkit.studies import folder, tables
from tdkit.studies.dispatch import Dispatcher
from tdkit.studies.grid import build_grid
from tdkit.studies.identity import cell_keys, world_digest
from tdkit.studies.pieces import FRESH
from tdkit.studies.series import Series, leaders_of, settle_units
from tdkit.studies.study import Effort, Study
from tdkit.studies.workers import worker_pool
from tdkit.worlds.make import Source

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
OneOrMore: TypeAlias = Item | Sequence[Item] | Mapping[str, Item]


def sweep(
    world: OneOrMore[Source],
    methods: OneOrMore[Method | type[Method] | str] | None = None,
    gamma: Gamma | Sequence[Gamma] | ArrayLike | None = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    runs: int = 50,
    seed: int | None = 0,
    measure: str | Callable[..., ArrayLike] | None = None,
    precision: float | None = None,
    max_runs: int = 100_000,
    rerun: bool = True,
    initial: ArrayLike | None = None,
    features: OneOrMore[FeatureSet | bool | None] = None,
    policy: AnyPolicy | None = None,
    behaviour: AnyPolicy | None = None,
    out: PathLike | None = None,
    threads: int | None = None,
    client: "Client | str | None" = None,
    progress: Progress | None = None,
    **settings: object,
) -> Study:
    """Try every method at every setting on every world. Run i is the same as in `train`.

    Args:
        world, methods: one, a list, or a dict whose keys are the names to show.
        settings, gamma, initial, features: a value or a list to try. A setting goes to each method
            that has it and has not been given its own.
        measure: "return", "final-return", "reward", "value" or "regret"; "rms-error",
            "value-error" or "projected-bellman-error", each of which may begin with "final-"; or a
            function from a result to each run's score (higher is better).
            By default "return", or "rms-error" for prediction.
        precision: add runs, up to `max_runs`, until `high - low` is at most this.
        rerun: score each method's best setting again on fresh seeds, free of selection bias.
        policy: the policy whose values prediction methods learn.
        behaviour: another policy, which takes the actions meanwhile.
        out: a folder that keeps work as it is finished, and then the tables and the report.
        threads: by default, all cores. Live environments get as many processes.
        client: a Dask client, or the address of a scheduler.
        progress: called now and then with the share of the work that is done.
    """
    began, runs = time.perf_counter(), check_count("runs", runs, high=10**9)
    max_runs = check_count("max_runs", max_runs, FEWEST_FOR_PRECISION, 10**9)
    if precision is not None and check_number("precision", precision, 0) == 0:
        raise InputError("No interval has a width of 0; give a precision above 0.")
    grid = build_grid(
        world,
        methods,
        settings,
        gamma=gamma,
        initial=initial,
        features=features,
        policy=policy,
        behaviour=behaviour,
        measure=measure,
        budget=Budget.given(episodes, steps),
        seed=seed,
    )
    tables.check_names(grid)
    check_fits("The scores", 16 * runs * len(grid.cells), "use fewer runs or settings")
    digests = {label: world_digest(made) for label, made in grid.worlds.items()}

    def to_rerun(contests: list[list[int]]) -> list[list[int]]:
        return [cells for cells in contests if rerun and len(cells) > 1]

    methods_in = ({grid.cells[c].method for c in cells} for cells in to_rerun(grid.contests()))
    rerun_runs = runs * sum(map(len, methods_in))

    def complete(wanted: dict[Series, int], later: int) -> None:
        while wanted:
            dispatcher.fill(wanted, later)
            if precision is None:
                return
            sizes = {s: min(next_size(s.scores, precision), max_runs) for s in wanted if s.ok}
            wanted = {each: size for each, size in sizes.items() if size > each.runs}

    with contextlib.ExitStack() as stack:
        pool = worker_pool(grid, threads, client)
        kept = None
        if out is not None:
            kept = stack.enter_context(folder.opened(out, cell_keys(grid, digests)))
        with pool as workers:
            dispatcher = Dispatcher(grid, workers, kept, progress)
            series = [Series(cell) for cell in range(len(grid.cells))]
            complete(dict.fromkeys(series, runs), rerun_runs)
            contests = to_rerun(grid.contests(settle_units(grid, series)))
            winners = (c for cells in contests for c in leaders_of(grid, series, cells))
            fresh = {cell: Series(cell, FRESH) for cell in winners}
            complete(dict.fromkeys(fresh.values(), runs), 0)
            dispatcher.report(1.0)
        effort = Effort(dispatcher.computed, dispatcher.reused, time.perf_counter() - began)
        study = Study(grid, series, fresh, digests, precision, effort, kept)
        if kept:
            try:
                with folder.writing(kept.path):
                    study.write_outputs(kept.path)
            except InputError as error:
                error.result = study
                raise
    return study
