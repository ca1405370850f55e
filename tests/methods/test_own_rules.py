"""Users' rules go through the same door as ours."""

import numpy as np
import pytest
from support import teach

import tdkit as td
from tdkit.cli import main
from tdkit.methods import RULES


def target_of(q, step):
    return step.reward + step.discount * q.best(step.next_state)


@td.rule
class Copycat:
    def learn(self, q, step):
        q.move(step.state, step.action, target_of(q, step))


@td.rule
class Curious:
    bonus: float = 1
    counts: np.ndarray = td.memory.table(int)
    path: list = td.memory.tape(reward=float)
    totals: object = td.memory.scalars(episodes=int)

    def learn(self, q, step):
        self.counts[step.state, step.action] += 1
        self.path.append().reward = step.reward
        rewards = np.array([self.path.at(t).reward for t in range(self.path.size())])
        extra = self.bonus / self.counts[step.state, step.action] + 100 * self.totals.episodes
        q.move(step.state, step.action, rewards.sum() + extra)

    def end(self, q, step):
        self.path.keep(0)
        self.totals.episodes += 1


def test_a_copy_of_q_learning_gives_its_numbers():
    ours, theirs = (td.train("Taxi-v4", r(), episodes=200, runs=3) for r in (td.QLearning, Copycat))
    assert np.array_equal(ours.q, theirs.q)


def test_settings_and_memory_survive_saving(tmp_path):
    agent = td.Agent(Curious(alpha=1, bonus=0.5), 2, 1)
    teach(agent, [(0, 0, 1, 1), (1, 0, 2, 0)])
    assert agent.q[:, 0].tolist() == [1.5, 3.5]
    agent.save(tmp_path / "agent.npz")
    agent = td.load(tmp_path / "agent.npz")
    teach(agent, [(0, 0, 7, 1)])
    assert agent.q[0, 0] == 107.25


def test_a_result_opens_without_its_rule(tmp_path, monkeypatch):
    result = td.train("cliff", Copycat(), episodes=300)
    result.save(tmp_path / "result.npz")
    monkeypatch.delitem(RULES, "copycat")
    loaded = td.load(tmp_path / "result.npz")
    assert loaded.report.policy_value == result.report.policy_value
    with pytest.raises(td.InputError, match="define the rule copycat"):
        loaded.resume(episodes=1)


@pytest.mark.parametrize("fields", [{"bonus": float}, {}], ids=["other memory", "other settings"])
def test_a_result_opens_after_its_rule_has_changed(tmp_path, fields):
    agent = td.Agent(Curious(alpha=1), 2, 1)
    agent.save(tmp_path / "agent.npz")
    result = td.train("cliff", Curious(), steps=50)
    result.save(tmp_path / "result.npz")
    scope = {"__annotations__": fields, "learn": Copycat.learn} | dict.fromkeys(fields, 1)
    td.rule(type("Curious", (), scope))
    loaded = td.load(tmp_path / "result.npz")
    assert np.array_equal(loaded.q, result.q)
    for carry_on in lambda: loaded.resume(steps=1), lambda: td.load(tmp_path / "agent.npz"):
        with pytest.raises(td.InputError, match="settings and memory that it had"):
            carry_on()


def test_the_command_takes_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lines = "import tdkit as td", "@td.rule", "class Fixed:", "  level: float = 1"
    learn = "  def learn(self, q, step): q.move(step.state, step.action, self.level)"
    (tmp_path / "queue.py").write_text("\n".join([*lines, learn]))
    rule = ["train", "max-bias", "--steps", "99", "--method", "queue.py:Fixed", "--out", "a.npz"]
    assert main([*rule, "--alpha", "1", "--set", "level=7"]) == 0
    assert main([*rule, "--resume", "a.npz"]) == 0
    assert td.load("a.npz").q.max() == 7
    assert main(["train", "cliff", "--method", "queue.py:Fixd"]) == 2
    assert "did you mean 'Fixed'" in capsys.readouterr().err


def misspelt(self, q, step):
    q.move(step.state, step.action, step.rewrd)


def unknown_method(self, q, step):
    q.move(step.state, step.action, q.maximum(step.next_state))


def too_few_arguments(self, q, step):
    q.move(step.state, step.reward)


def undefined_name(self, q, step):
    q.move(step.state, step.action, gamma)  # noqa: F821


def text_for_a_number(self, q, step):
    q.move(step.state, step.action, step.reward + "1")


def action_out_of_range(self, q, step):
    q.move(step.state, step.action + 4, 0.0)


def state_out_of_range(self, q, step):
    q.move(10**9, step.action, 0.0)


def own_array_out_of_range(self, q, step):
    q.move(step.state, step.action, np.zeros(2)[step.action])


def not_a_number(self, q, step):
    q.move(step.state, step.action, np.nan)


def next_action_undeclared(self, q, step):
    q.move(step.state, step.next_action, 0.0)


@pytest.mark.parametrize(
    ("learn", "message"),
    [
        (misspelt, r"test_own_rules.py, line \d+ .*step.rewrd.*no attribute 'rewrd'"),
        (unknown_method, r"line \d+ .*no attribute 'maximum'"),
        (too_few_arguments, r"line \d+ .*missing a required argument"),
        (undefined_name, "'gamma' is not defined"),
        (text_for_a_number, r"line \d+ .*no such operation"),
        (action_out_of_range, "action that is out of range"),
        (state_out_of_range, "state that is not in the table"),
        (own_array_out_of_range, "out of bounds"),
        (not_a_number, "NaN"),
        (next_action_undeclared, "looks_ahead = True"),
    ],
)
def test_mistakes_are_named(learn, message):
    with pytest.raises(td.InputError, match=message) as caught:
        td.train("cliff", td.rule(type("Faulty", (), {"learn": learn}))(), steps=500)
    assert len(str(caught.value)) < 400
