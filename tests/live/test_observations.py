"""A table keyed on the observations that are seen."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import tdkit as td
from tdkit.stores import observed
from tdkit.worlds.encoding import encoding_of

WORDS = "zero", "one", "=two", "three\nlines", "fünf", "six"
# Each shows a whole number from 0 to 5 in its own way.
SHOWN = {
    "wide box": (spaces.Box(0, 10**6, (3,), np.int64), lambda n: np.array([n, 999_999, n * n])),
    "one-hot": (spaces.Box(0, 1, (80,), np.int8), lambda n: np.eye(80, dtype=np.int8)[n]),
    "image": (spaces.Box(0, 255, (8, 8, 3), np.uint8), lambda n: np.full((8, 8, 3), n, np.uint8)),
    "floats": (spaces.Box(-1, 1, (2,)), lambda n: np.array([n / 7, -0.1], np.float32)),
    "text": (spaces.Text(20), WORDS.__getitem__),
    "dict": (
        spaces.Dict(at=spaces.Discrete(6), say=spaces.Text(20), level=spaces.Box(0, 1, ())),
        lambda n: {"at": n, "say": WORDS[n // 2], "level": 0.5},
    ),
    "sequence": (spaces.Sequence(spaces.Discrete(2)), lambda n: (1,) * n),
}


class Ladder(gym.Env):
    """Action 1 climbs, though it may slip, and action 0 stops for a reward of the height."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=None, show=int):
        self.observation_space, self.show = space or spaces.Discrete(6), show

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return self.show(0), {}

    def step(self, action):
        if action == 0:
            return self.show(self.at), float(self.at), True, False, {}
        self.at = min(5, self.at + 1) if self.np_random.random() < 0.9 else 0
        mask = np.array([1, self.at < 5], np.int8)
        return self.show(self.at), -0.1, False, False, {"action_mask": mask}


class Noise(gym.Env):
    observation_space, action_space = spaces.Box(0, 1, (40,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(40, np.float32), {}

    def step(self, action):
        return self.np_random.random(40, np.float32), 0.0, False, False, {}


def train(env, **options):
    return td.train(env, "q-learning", threads=1, **{"steps": 2000} | options)


@pytest.mark.parametrize("kind", SHOWN)
def test_any_observation_learns_exactly_what_its_number_would(kind, tmp_path):
    space, show = SHOWN[kind]
    plain, result = train(Ladder(), runs=2), train(Ladder(space, show), runs=2)
    result.save(tmp_path / "saved.npz")
    for each in result, td.load(tmp_path / "saved.npz"):
        assert each.features is None
        assert each.summary()["Observations"] == "a table of the 6 that were seen"
        assert np.array_equal(each.q, plain.q)  # a ladder's rungs are found in order
        for rung, state in enumerate(each.states):
            np.testing.assert_equal(state, show(rung))
            assert each.policy(1)(show(rung)) == plain.policy(1)(rung)
    assert result.values()["value"].to_list() == plain.values()["value"].to_list()
    assert result.report.policy_value == plain.report.policy_value


@pytest.mark.parametrize("kind", SHOWN)
def test_an_exported_policy_is_read_back(kind, tmp_path):
    from tdkit.policies.file import read_policy

    space, show = SHOWN[kind]
    result = train(Ladder(space, show))
    result.policy().to_csv(tmp_path / "policy.csv")
    policy = read_policy(tmp_path / "policy.csv", result.world)
    assert [policy(show(rung)) for rung in range(6)] == [1, 1, 1, 1, 1, 0]


def test_a_saved_table_grows_on_when_it_is_resumed(tmp_path):
    env = Ladder(*SHOWN["dict"])
    train(env, steps=None, episodes=1).save(tmp_path / "saved.npz")
    loaded = td.load(tmp_path / "saved.npz", world=env)
    resumed, whole = loaded.resume(episodes=299), train(env, steps=None, episodes=300)
    assert len(loaded.states) < len(resumed.states) == 6
    assert resumed.states == whole.states
    assert np.array_equal(resumed.q, whole.q)


def test_equal_observations_share_a_key_however_they_are_written():
    floats, whole = (encoding_of(spaces.Box(0, 9, (2,), t)) for t in (np.float32, np.uint8))
    assert floats.key([0.1, -0.0]) == floats.key(np.array([0.1, 0], np.float32))
    assert whole.key((1.0, True)) == whole.key(np.ones(2, np.uint8)) != whole.key([1, 2])
    for wrong in [1.5, 1], [257, 1], [1], "ab", None, [np.nan, 1]:
        with pytest.raises(td.InputError, match="not a valid observation"):
            whole.key(wrong)
    texts = encoding_of(spaces.Tuple([spaces.Text(3), spaces.Text(3)]))
    assert texts.key(("a", "bc")) != texts.key(("ab", "c"))


def test_tiles_or_a_table_follow_from_what_play_shows():
    def jittered(n):
        return np.array([n / 7, np.random.random()], np.float32)  # noqa: NPY002

    space, show = SHOWN["floats"]
    assert not td.make(Ladder(space, show)).continuous
    assert td.make(Ladder(space, jittered)).continuous
    assert td.make("MountainCar-v0").continuous
    wide = SHOWN["wide box"][0]
    assert td.make(Ladder(wide, lambda n: np.random.randint(10**6, size=3))).continuous  # noqa: NPY002
    with pytest.raises(td.InputError, match="1 to 32 numbers"):
        train(Noise())
    assert len(train(Ladder(space, jittered), features=False, steps=300).states) >= 300
    with pytest.raises(td.InputError, match="text, images or the like"):
        train(Ladder(*SHOWN["image"]), features=td.Tiles())


def test_an_unseen_observation_warns():
    policy = train(Ladder(*SHOWN["text"])).policy()
    assert not policy.seen("seven")
    with pytest.warns(td.UnseenStateWarning):
        policy("seven")


def test_observations_that_never_repeat_stop_early_and_keep_the_work(monkeypatch):
    monkeypatch.setattr(observed, "_PATIENCE", 500)
    with pytest.raises(td.InputError, match=r"hardly ever repeat.*Tiles") as caught:
        train(Noise(), steps=10**9, features=False)
    assert len(caught.value.result.states) == 499


def test_observations_that_outgrow_memory_stop_and_keep_the_work(monkeypatch):
    def check_fits(what, size, remedy):
        if size > 100_000:
            raise td.InputError(f"{what} would need too much; {remedy}.")

    monkeypatch.setattr(observed, "check_fits", check_fits)
    with pytest.raises(td.InputError, match=r"Room for more than .* observations") as caught:
        train(Noise(), steps=10**9, features=False)
    assert len(caught.value.result.states) > 100


def test_an_agent_keeps_such_a_table(tmp_path):
    space, show = SHOWN["dict"]
    env, plain = Ladder(), td.Agent("q-learning", 6, 2)
    agent, (rung, info) = td.Agent("q-learning", space, 2), env.reset(seed=0)
    for step in range(600):
        action = agent.act(show(rung), info.get("action_mask"))
        assert action == plain.act(rung, info.get("action_mask"))
        if step == 3:
            agent.save(tmp_path / "agent.npz")
            agent = copy.deepcopy(td.load(tmp_path / "agent.npz"))
        rung, reward, ended, _, info = env.step(action)
        with pytest.raises(td.InputError, match="allows no action"):
            agent.observe(0, show(5), False, mask=[0, 0])
        agent.observe(reward, show(rung), ended, mask=info.get("action_mask"))
        plain.observe(reward, rung, ended, mask=info.get("action_mask"))
        if ended:
            rung, info = env.reset()
    assert np.array_equal(agent.q, plain.q)
    assert [agent.act(show(n), explore=False) for n in range(6)] == plain.policy().actions.tolist()
    assert np.array_equal(td.Agent.from_result(result := train(Ladder(space, show))).q, result.q[0])
