"""Finding a policy's value by playing it, with an effort that suits what play costs."""

import math
from dataclasses import replace

import numpy as np

from tdkit.grading.compiled_play import CompiledPlayer
from tdkit.grading.live_play import LivePlayer
from tdkit.grading.play import FEWEST_EPISODES, Draws, Played, Player, Task
from tdkit.policies.policy import Policy
from tdkit.stats.intervals import Moments, mean_interval
from tdkit.worlds.world import World

USUAL_WORK = 160_000_000  # a few seconds
REPLICATIONS = 32
# Without a stated number, play the most episodes that fit in so many steps, within these bounds.
_MOST_EPISODES, _MOST_LIVE_EPISODES = 100_000, 10_000
_STEPS, _STEPS_IN_PYTHON, _LIVE_STEPS = 5_000_000, 500_000, 100_000
_LONG_RUN_STEPS, _SHORTEST_REPLICATION = 16_000_000, 1000
_SURELY = 0.998

NO_LIMIT = (
    "Some episodes are paid or charged for ever, so at gamma 1 the policy's value has no limit. "
    'For a task that never ends, use gamma="average", which is the reward per unit of time; '
    "otherwise use a gamma below 1, or set a time_limit."
)
_NO_TIME = "The policy goes on for ever while no time passes. Give its steps durations above 0."


def usual_steps(world: World) -> int:
    """About how many steps grading a policy takes, unless the number of episodes is given."""
    return _LIVE_STEPS if world.is_live else _STEPS


def player_of(task: Task, policy: Policy, seed: int) -> CompiledPlayer | LivePlayer:
    return (LivePlayer if task.world.is_live else CompiledPlayer)(task, policy, seed)


def roll_out(
    player: CompiledPlayer | LivePlayer, seed: int, count: int | None = None, share: float = 1.0
) -> Played:
    """`count` episodes or replications, or by default as many as `share` of the usual effort."""
    if player.task.objective.is_average:
        return _long_run(player, seed, count, share)

    def unpaired(count: float) -> Draws:
        return Draws(np.zeros(max(FEWEST_EPISODES, int(count)), np.uint64), is_paired=False)

    if count:
        return player.play(unpaired(count)[:count])
    if isinstance(player, LivePlayer):
        draws = unpaired(math.ceil(share * _MOST_LIVE_EPISODES))
        return player.play(draws, enough_steps=share * _LIVE_STEPS)
    first = player.play(unpaired(FEWEST_EPISODES))
    steps = _STEPS_IN_PYTHON if player.task.world.continuous and player.asks_python else _STEPS
    draws = unpaired(share * min(_MOST_EPISODES, steps / first.rows["steps"].mean()))
    return _more_episodes(player, first, draws, share * (USUAL_WORK + 2 * steps * player.step_cost))


def affordable(player: Player, draws: Draws, work: float, gives_up: bool = False) -> Played:
    """As many of these episodes, or as much of each replication, as about that much work allows.

    If even a little takes more, it either plays that little or `gives_up`, with `TooMuchWork`.
    """
    most = 2 * work if gives_up else math.inf
    if not draws.length:
        return _more_episodes(player, player.play(draws[:FEWEST_EPISODES], most), draws, work, most)
    played = player.play(replace(draws, length=min(draws.length, _SHORTEST_REPLICATION)), most)
    while (length := played.draws.length) < draws.length:
        # In stages, since a policy in Python gets cheaper as its answers are remembered.
        within_reach = min(draws.length, int(length * work / played.work))
        if within_reach < min(draws.length, 2 * length):
            break
        longer = within_reach if within_reach < 64 * length else 16 * length
        played = player.play(replace(draws, length=longer), most)
    return played


def _more_episodes(
    player: Player, played: Played, draws: Draws, work: float, most: float = math.inf
) -> Played:
    """Carry on through `draws`, of which the first have been `played`."""
    latest = played
    while (done := len(played.draws)) < len(draws):
        more = min(16 * done, int((work - played.work) * len(latest.draws) / latest.work))
        if more < 1:
            break
        played = played.joined(latest := player.play(draws[done : done + more], most))
    return played


def _long_run(player: Player, seed: int, count: int | None, share: float) -> Played:
    """Independent replications, which are made longer if the start still shows in them."""
    number, work = count or REPLICATIONS, share * USUAL_WORK
    length = max(_SHORTEST_REPLICATION, int(share * _LONG_RUN_STEPS / number))
    played = affordable(player, Draws.of(seed, "replications", number, length), work)
    for warm_up in 0, 1:
        if not (is_surely_nonzero(played.drift(warm_up)) or is_surely_nonzero(played.drift())):
            break
        draws = played.draws[: count or len(played.draws) * 3 // 4]
        if 4 * played.work * len(draws) / len(played.draws) > max(2 * work, USUAL_WORK / 2):
            break
        played = player.play(replace(draws, length=4 * draws.length))
    return played


def is_surely_nonzero(samples: np.ndarray) -> bool:
    """Of their mean."""
    if len(samples) < 2 or not np.isfinite(samples).all():
        return False
    _, low, high = Moments.of(samples).interval(_SURELY)
    return bool(low > 0 or high < 0)


def doubts(task: Task, played: list[Played], mean: float) -> list[str]:
    """What a reader must know about the `mean` of these rollouts."""
    if not np.isfinite(mean):
        return [NO_LIMIT if task.objective.can_be_unbounded else _NO_TIME]
    notes = []
    if is_surely_nonzero(drift := np.concatenate([each.drift() for each in played])):
        notes.append(
            f"The reward per unit of time was still {'rising' if drift.mean() > 0 else 'falling'} "
            f"after {played[0].draws.length:,} steps, so its long-run value may lie outside the "
            "interval. Check whether something, such as a queue or a stock, grows without limit."
        )
    if task.objective.is_average and task.world.is_live and task.world.time_limit:
        notes.append(
            f"The environment starts again every {task.world.time_limit:,} steps, so this is the "
            "reward per step within that limit. Raise time_limit to come nearer the long run."
        )
    return notes


def summarised(samples: np.ndarray) -> tuple[float, tuple[float, float] | None]:
    """The mean and its 95% interval. One sample, or one without a limit, leaves no interval."""
    with np.errstate(invalid="ignore"):
        mean, (_, low, high) = float(samples.mean()), mean_interval(samples)
    return mean, (float(low), float(high)) if np.isfinite([mean, low, high]).all() else None
