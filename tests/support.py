"""Small worlds and helpers that many tests share."""

import gymnasium as gym
import numpy as np
import pytest

import tdkit as td


def further(*values, unless=False):
    """A case that only `make test-full` runs. It combines what other cases test separately."""
    return pytest.param(*values, marks=() if unless else pytest.mark.further)


def random_mdp(seed, n_states=5, n_actions=3, masked=False, **options):
    """Dense random transitions, each of which ends the episode a fifth of the time."""
    rng = np.random.default_rng(seed)
    shape = n_states, n_actions, n_states
    chances = rng.dirichlet(np.full(n_states, 0.5), shape[:2])
    state, action, next_state = np.indices(shape).reshape(3, -1)
    legal = rng.random(shape[:2]) < (0.7 if masked else 1)
    legal[np.arange(n_states), rng.integers(n_actions, size=n_states)] = True
    return td.MDP.from_outcomes(
        n_states,
        n_actions,
        *np.tile([state, action, next_state], 2),
        np.concatenate([0.8 * chances.ravel(), 0.2 * chances.ravel()]),
        np.tile(rng.normal(size=shape[:2])[state, action], 2),
        np.repeat([False, True], len(state)),
        legal=legal,
        **options,
    )


def drive(agent, env, episodes, seed=0):
    """A user's own loop. Returns each episode's return."""
    returns = []
    for episode in range(episodes):
        observation, info = env.reset(seed=None if episode else seed)
        returns.append(0)
        while True:
            action = agent.act(observation, info.get("action_mask"))
            observation, reward, terminated, truncated, info = env.step(action)
            agent.observe(reward, observation, terminated, truncated, info.get("action_mask"))
            returns[-1] += reward
            if terminated or truncated:
                break
    return returns


def teach(agent, episode, terminated=True):
    """Feed (state, action, reward, next state) steps, whatever the agent would have chosen."""
    for index, (state, action, reward, next_state) in enumerate(episode, 1):
        last = index == len(episode)
        agent.act(state)
        agent.observe(
            reward, next_state, last and terminated, last and not terminated, action=action
        )


class Corridor(gym.Env):
    """Step right to the end for a reward of 1. Subclasses change the spaces."""

    length = 4
    observation_space = gym.spaces.Discrete(length)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.show(self.cell), self.info()

    def step(self, action):
        assert self.action_space.contains(action)
        self.cell = max(0, self.cell + (1 if self.is_right(action) else -1))
        done = self.cell == self.length - 1
        return self.show(self.cell), float(done), done, False, self.info()

    def show(self, cell):
        return cell

    def info(self):
        return {}

    def is_right(self, action):
        return action == 1


def same_results(one, other, runs=slice(None)):
    return (
        np.array_equal(one.q[runs], other.q[runs])
        and np.array_equal(one.visits[runs], other.visits[runs])
        and np.array_equal(one.steps[runs], other.steps[runs])
    )


def process_of(model, policy):
    """The chances of going on from state to state, and each state's expected reward."""
    pair = np.repeat(np.arange(policy.size), np.diff(model.offsets))
    state, chance = pair // model.n_actions, model.probability * policy.ravel()[pair]
    moves = np.zeros((model.n_states,) * 2)
    np.add.at(moves, (state, model.next_state), chance * ~model.terminated)
    return moves, np.bincount(state, chance * model.reward)
