"""Carrying runs over into a world that has changed, with all that they remember."""

import dataclasses

import numpy as np

from tdkit.engine import own_code
from tdkit.engine.curve import Budget, may_be_rate
from tdkit.engine.loop import assemble
from tdkit.engine.running import adopted
from tdkit.engine.setup import Setup
from tdkit.engine.training import Training
from tdkit.errors import InputError
from tdkit.jit import Bundle, Memory, close_run, kernel, open_run
from tdkit.jit.faithful.user_errors import raised
from tdkit.worlds.description import plain
from tdkit.worlds.key_numbering import Keys
from tdkit.worlds.world import World

_KINDS = {"model": "a model", "game": "a game", "simulator": "a simulator", "live": "stepped live"}


def check_fit(old: Setup, new: World) -> None:
    """Refuse a world in which what was learned would mean something else."""
    if not old.method.plays:
        raise InputError(
            f"{old.method.name} plans for one world, and has no experience to carry over; train "
            "again in the changed one, or begin with a method such as q-learning."
        )
    own_code.require_unchanged(old.imprints, own_code.RULE, own_code.FEATURES)
    was, now = _traits(old), _traits(dataclasses.replace(old, world=new))
    for name in (name for name in was if was[name] != now[name]):
        kinds = (_KINDS.get(each.kind, each.kind) for each in (old.world, new))
        detail = "; one is {} and the other is {}".format(*kinds) * (name == "kind")
        raise InputError(
            f"The runs cannot carry on in the changed world, since the two differ in {name}{detail}"
            f". They were trained on {old.world}, and were given {new}. Make those alike, or train "
            "again."
        )


def carried_over(training: Training, new: Setup) -> Training:
    """The same runs, about to begin an episode under `new`, which differs only in its world."""
    old, steps = training.setup, training.history.steps.mean()
    setup = dataclasses.replace(
        _with_old_rows(new, old),
        objective=old.objective,
        reason=old.reason,
        earlier=(*old.earlier, f"{old.world.name} until step {steps:,.0f}"),
    )
    setup.world.check_code(setup.features, setup.store.symmetries)
    memory = _adopted(setup, training.budget, training.checkpoint.copy())
    if (memory.arrays["clock"]["steps"] > memory.arrays["tally"]["began"]).any():
        leave = Bundle(assemble(setup, training.budget, memory)).bind(_leave_episodes, 0)
        try:
            leave(memory.runs)
        except Exception as error:
            raise raised(error) from None
        memory.trim()
    setup.store.renew_masks(memory)
    return Training.of(setup, training.budget, memory, training.seconds)


def _traits(setup: Setup) -> dict[str, object]:
    """All that the layout and the meaning of a run's memory depend on."""
    world, grid = setup.world, setup.world.grid
    keeps_masks = not world.is_live and (setup.features or not world.model)
    return {
        "kind": world.kind,
        "their states": (
            plain(world.states),
            world.encoding,
            world.state_dtype,
            world.part_names(),
            setup.method.on_afterstates and world.afterstate_dtype,
        ),
        "the width of their grids": grid and len(grid.rows[0]),
        "their actions": plain(world.actions),
        "their number of players": world.two_players,
        "whether steps have durations": world.timed,
        "whether there is a time limit": may_be_rate(setup),
        "whether any action can be illegal": keeps_masks and world.masked and world.n_actions > 1,
        "whether a behaviour takes the actions": world.is_off_policy,
    }


def _with_old_rows(new: Setup, old: Setup) -> Setup:
    """A simulator's true values are matched with the first rows of the table, which cannot move."""
    if old.truth is None:
        return dataclasses.replace(new, truth=None, truth_keys=None)
    if new.truth is not None and (old.truth_keys is None or new.truth_keys is None):
        return new
    if new.truth is not None and old.truth_keys is not None and new.truth_keys is not None:
        places = Keys(new.truth_keys).find(old.truth_keys)
        if (places >= 0).sum() == len(new.truth):
            truth = np.append(new.truth, np.nan)[places]
            return dataclasses.replace(new, truth=truth, truth_keys=old.truth_keys)
    raise InputError(
        "The curve of errors cannot carry on in the changed world, which has new states or no "
        "exact values; predict again there, or give both worlds as models from explore."
    )


def _adopted(setup: Setup, budget: Budget, saved: Memory) -> Memory:
    """The action that is due may be illegal now, which is no fault, since it is never taken."""
    tally = saved.arrays["tally"]
    began, tally["began"] = tally["began"].copy(), saved.arrays["clock"]["steps"]
    try:
        memory = adopted(setup, budget, saved)
    except (KeyError, ValueError):
        raise InputError(
            f"What the runs remember does not fit {setup.world}; give a world with the same "
            "states and actions, or train again."
        ) from None
    memory.arrays["tally"]["began"], memory.first = began, saved.first
    return memory


@kernel
def _leave_episodes(bundle: Bundle, runs: int) -> None:
    """A run may stand where the changed world has a wall, so its episode cannot go on."""
    for number in range(runs):
        run = open_run(bundle, number)
        _, learner, curve = run
        if curve.is_playing():
            learner.values.prepare()
            learner.abandon()
            curve.drop()
        close_run(bundle, number, run)
