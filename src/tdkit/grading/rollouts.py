"""Playing fixed policies, and noting what each episode earns."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdkit.engine.pool import advance_in_slices
from tdkit.errors import InputError
from tdkit.jit import Bundle, Memory, Record, Stream, close_run, kernel, open_run
from tdkit.jit.memory import record_dtype, shared
from tdkit.jit.random import stream_keys
from tdkit.mdp import Objective
from tdkit.methods.exploration import Behaviour, EpsilonGreedy, FirstBest, NoChoice
from tdkit.methods.schedules import Constant
from tdkit.policies.policy import Policy
from tdkit.values import StorePart
from tdkit.worlds.live.adapter import Adapter
from tdkit.worlds.numbering import Observation
from tdkit.worlds.world import Dynamics, World

# Without a stated number, play the most episodes that fit in so many steps, within these bounds.
_FEWEST_EPISODES, _MOST_EPISODES, _MOST_LIVE_EPISODES = 10, 100_000, 10_000
_STEPS, _STEPS_IN_PYTHON, _LIVE_STEPS = 5_000_000, 500_000, 100_000
_NEGLIGIBLE = 1e-12
# `late` is the discounted reward after half of the limit, and `squares` the sum of its squares.
_SUMS = dict.fromkeys(["discounted", "undiscounted", "late", "squares"], float)
_EPISODE = record_dtype(**_SUMS, steps=np.int64, terminated=bool)


def usual_steps(world: World) -> int:
    """About how many steps grading a policy takes, unless the number of episodes is given."""
    return _LIVE_STEPS if world.is_live else _STEPS


def roll_out(
    world: World,
    policies: Sequence[Policy],
    objective: Objective,
    seed: int,
    *,
    horizon: int | None = None,
    episodes: int | None = None,
    share: float = 1.0,
) -> list[np.ndarray]:
    """For each policy, a record for each episode: `discounted`, `undiscounted` and `terminated`.

    Several policies begin each episode on the same draws, so their differences can be paired.
    `share` is the first policy's part of the usual effort, which sets the number of episodes.
    """
    limits = [limit for limit in (horizon, world.time_limit) if limit]
    job = _Job(world, objective.gamma, min(limits, default=0), seed, len(policies) > 1, share)
    played = []
    for policy in policies:
        played.append((job.play_live if world.is_live else job.play)(policy, episodes))
        episodes = len(played[-1])
    return played


class _Job(NamedTuple):
    world: World
    gamma: float
    limit: int  # 0 for none
    seed: int
    paired: bool
    share: float

    def play(self, policy: Policy, episodes: int | None) -> np.ndarray:
        """A learned policy chooses its actions in compiled code. Any other is asked in Python."""
        world, learned, limit = self.world.as_now(False), policy.values.learned, self.limit
        if not limit and self.gamma < 1:
            limit = max(1000, math.ceil(math.log(_NEGLIGIBLE, self.gamma or 0.5)))
        if not (learned and world.plays_like(learned.store.world)):
            world, learned = world.following(policy), None
        world.check_code(
            *(learned.store.features, learned.store.symmetries) if learned else (None, None)
        )
        # A seed of its own, so that the episodes are not those that the policy learned from.
        seed = self.seed + 2**128

        def play(count: int) -> np.ndarray:
            store, memory = learned.replay(world) if learned else (None, Memory(1))
            clock = memory.clock()
            starts = stream_keys(seed, "episodes", np.arange(count * self.paired))

            def assemble() -> _Rollout:
                rules = world.rules(memory)
                actor: _Greedy | _Passive = _Passive()
                if store:
                    rng = Stream.create(memory, "agent_rng", seed)
                    actor = _Greedy(store.part(memory, clock, rules)[0], _behaviour(policy), rng)
                return _Rollout(
                    world.dynamics(memory, clock, seed, rules, True),
                    actor,
                    clock,
                    memory.record("now", action=np.int64, weight=float, is_playing=bool),
                    memory.array("episodes", (count,), _EPISODE),
                    shared(starts),
                    self.gamma,
                    limit or world.episode_limit,
                )

            advance_in_slices(lambda: Bundle(assemble()).bind(_play_slice, 0, 0, 0), 1)
            return np.asarray(memory.arrays["episodes"][0])

        if not episodes:
            steps = _STEPS_IN_PYTHON if world.continuous and not learned else _STEPS
            fitting = steps / play(_FEWEST_EPISODES)["steps"].mean()
            episodes = max(_FEWEST_EPISODES, int(self.share * min(_MOST_EPISODES, fitting)))
        return play(episodes) if limit else self._continued(play(episodes))

    def play_live(self, policy: Policy, episodes: int | None) -> np.ndarray:
        world, rng, steps = self.world, np.random.default_rng(self.seed), 0
        seed, limit = int(rng.integers(2**31)), self.limit or world.episode_limit
        rows: list[tuple[float, float, float, float, int, bool]] = []
        draw, decode = policy.draw, world.actions.decoder()
        most = self.share * _MOST_LIVE_EPISODES, self.share * _LIVE_STEPS
        with world.template().lease(seed) as lease:
            env = Adapter(lease.env, world.masked)
            while len(rows) < (episodes or _FEWEST_EPISODES) or (
                not episodes and len(rows) < most[0] and steps < most[1]
            ):
                observation, mask = env.reset(seed + len(rows) if self.paired or not rows else None)
                discounted, undiscounted, late, squares, weight = 0.0, 0.0, 0.0, 0.0, 1.0
                for t in range(limit):
                    outcome = env.step(decode(draw(observation, mask, rng, t)))
                    observation, reward, terminated, truncated, mask = outcome
                    discounted += weight * (reward := float(reward))
                    undiscounted += reward
                    if t >= limit // 2:
                        late, squares = late + weight * reward, squares + reward * reward
                    weight *= self.gamma
                    is_spent = not self.limit and weight < _NEGLIGIBLE and t >= 1000
                    if terminated or truncated or is_spent:
                        late = squares = 0.0  # it was not cut off
                        break
                if not math.isfinite(undiscounted):
                    raise InputError(
                        "The environment gave a reward of NaN or infinity; keep them finite."
                    )
                rows.append((discounted, undiscounted, late, squares, t + 1, terminated))
                steps += t + 1
        return np.array(rows, _EPISODE) if self.limit else self._continued(np.array(rows, _EPISODE))

    def _continued(self, episodes: np.ndarray) -> np.ndarray:
        """Episodes that were cut off only to stop them are taken to go on as they were going."""
        late, squares, limit = episodes["late"], episodes["squares"], self.world.episode_limit
        if self.gamma < 1:
            fade = self.gamma ** (limit - limit // 2)
            rest = late * fade / (1 - fade)
        else:
            is_steady = np.square(late) > 9 * squares
            rest = np.where(is_steady, np.copysign(np.inf, late), np.where(squares, np.nan, 0.0))
        episodes["discounted"] += np.where(episodes["terminated"], 0, rest)
        return episodes


def _behaviour(policy: Policy) -> Behaviour:
    if policy.world.n_actions == 1:
        return NoChoice()
    return EpsilonGreedy(Constant(policy.epsilon)) if policy.epsilon else FirstBest()


class _Greedy(NamedTuple):
    values: StorePart
    behaviour: Behaviour
    rng: Stream

    def prepare(self) -> None:
        self.values.prepare()

    def act(self, position: Observation) -> int:
        self.values.forget()  # nothing looks back
        return self.behaviour.choose(self.values, self.values.locate(position), self.rng)


class _Passive(NamedTuple):
    """For a world that follows the policy by itself."""

    def prepare(self) -> None:
        pass

    def act(self, position: Observation) -> int:
        return 0


class _Rollout(NamedTuple):
    world: Dynamics
    actor: _Greedy | _Passive
    clock: Record
    now: Record
    episodes: np.ndarray
    starts: np.ndarray  # the world's random stream at the start of each episode, if that is set
    gamma: float
    limit: int

    def begin(self) -> None:
        if len(self.starts):
            self.world.reseed(self.starts[self.clock.episodes])
        now = self.now
        now.action, now.weight, now.is_playing = self.actor.act(self.world.reset()), 1.0, True

    def step(self) -> None:
        now, episode = self.now, self.episodes[self.clock.episodes]
        position, reward, terminated, sign, score, _ = self.world.step(now.action)
        episode.discounted += now.weight * reward
        episode.undiscounted += score
        if episode.steps >= self.limit // 2:
            episode.late += now.weight * reward
            episode.squares += reward * reward
        now.weight *= sign * self.gamma
        episode.steps += 1
        self.clock.steps += 1
        if terminated or episode.steps == self.limit:
            episode.terminated, now.is_playing = terminated, False
            self.clock.episodes += 1
        else:
            now.action = self.actor.act(position)


@kernel
def _play_slice(bundle: Bundle, first: int, runs: int, allowance: int) -> tuple[int, int]:
    """Returns 1 once all the episodes are played, and how much of the allowance is left."""
    rollout: _Rollout = open_run(bundle, 0)
    clock = rollout.clock
    rollout.world.prepare()
    rollout.actor.prepare()
    clock.until = last = clock.steps + allowance
    while clock.steps < clock.until and clock.episodes < len(rollout.episodes):
        if rollout.now.is_playing:
            rollout.step()
        else:
            rollout.begin()
    is_short_of_room, left = clock.until == 0, last - clock.steps
    close_run(bundle, 0, rollout)
    return int(clock.episodes == len(rollout.episodes)), max(left, int(is_short_of_room))
