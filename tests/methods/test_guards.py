"""A user's rule cannot be misread in silence, nor reach outside its store."""

import numpy as np
import pytest

import tdkit as td

FAR = 10**9


def learn(self, q, step):
    q.move(step.state, step.action, step.reward)


def ruled(base=object, **members):
    return td.rule(type("Mine", (base,), {"learn": learn} | members))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"act": lambda self, q, state: 0}, "Nothing would call Mine.act"),
        ({"ends": lambda self, q, step: None}, "only hooks are learn, end and choose"),
        ({"target": lambda self, q, step: 0.0}, "'target', which is a reserved name"),
        ({"target": 0.5, "__annotations__": {"target": float}}, "'target'"),
        ({"__annotations__": {"settings": float}}, "'settings'"),
        ({"name": "other"}, "'name'"),
        ({"alpha": lambda self: 0.1}, "'alpha'"),
        ({"controls": 3.0}, "'controls'"),
        ({"alpha": 0.1}, "write `alpha: float = 0.1`"),
        ({"end": lambda self, q, step: onward(q, step)}, "looks_ahead = True"),
    ],
)
def test_names_that_would_mislead_are_refused(members, message):
    with pytest.raises(td.InputError, match=message):
        ruled(**members)


def onward(q, step):
    return q.value(step.next_state, step.next_action)


def test_a_helper_that_is_defined_after_its_rule_is_read_too(monkeypatch):
    rule = ruled(learn=lambda self, q, step: later(q, step))  # noqa: F821
    monkeypatch.setitem(globals(), "later", onward)
    with pytest.raises(td.InputError, match="looks_ahead = True"):
        td.train("cliff", rule(), steps=1)


def test_names_that_work_are_accepted():
    mine = ruled(alpha=0.25, __annotations__={"alpha": float}, _spare=learn, is_on_policy=True)
    assert mine().alpha == 0.25
    assert td.rule(type("Child", (mine,), {}))().name == "child"
    assert ruled(td.ExpectedSarsa, target=0.5, __annotations__={"target": float})().target == 0.5
    assert ruled(td.NStepSarsa)().n == 4


@td.rule
class Wild(td.AfterstateTD):
    slip: int = 0
    seen: object = td.memory.scalars(first=int, steps=int)

    def learn(self, q, step):
        self.seen.steps += 1
        if self.seen.steps == 1:
            self.seen.first = step.state
        state, action, slip = step.state, step.action, self.slip
        state = FAR if slip == 1 else -1 if slip == 2 else self.seen.first if slip == 3 else state
        action = FAR if slip == 4 else -1 if slip == 5 else action
        if slip == 6:
            state = step.next_state  # where the cell is taken
        if slip == 7:
            action = q.nth_legal(state, FAR)
        if slip == 8:
            action = step.rng.integers(0)
        if slip == 9:
            action //= slip - 9
        if slip:
            q.move(state, action, step.policy.probability(q, state, action))
        else:
            q.move(state, action, step.reward + step.discount * q.best(step.next_state))


SLIPS = [*["latest two states"] * 3, *["out of range"] * 2, "not legal", "more legal actions"]


@pytest.mark.parametrize(("slip", "message"), list(enumerate([*SLIPS, "nothing", "by zero"], 1)))
def test_slips_on_afterstates_are_named(slip, message):
    with pytest.raises(td.InputError, match=message):
        td.train("tic-tac-toe", Wild(slip=slip), steps=100)


def test_the_checks_change_nothing_in_a_sound_rule():
    ours, theirs = (td.train("tic-tac-toe", rule(), steps=3000) for rule in (td.AfterstateTD, Wild))
    assert np.array_equal(ours.returns, theirs.returns, equal_nan=True)
    assert np.array_equal(*(each.policy().action_values((0, 0)) for each in (ours, theirs)))


def test_a_sound_rule_runs_long_and_resumes(tmp_path):
    td.train("tic-tac-toe", Wild(), steps=500_001).save(tmp_path / "half.npz")
    resumed = td.load(tmp_path / "half.npz").resume(steps=999)
    whole = td.train("tic-tac-toe", td.AfterstateTD(), steps=501_000)
    assert np.array_equal(resumed.q, whole.q)


@td.rule
class Hoarder(td.AfterstateTD):
    slip: int = 0
    path: object = td.memory.tape(state=td.memory.STATE)
    has_twins = True

    def learn(self, q, step):
        self.path.append().state = step.state
        q.best(self.path.at(0).state)
        if self.slip == 2:
            q.feature(step.state, 0)
        if self.slip == 3:
            q.move_twin(q.twin(step.state, 1), 1, step.action, 0.0)
        if self.slip == 4:
            q.nudge(0, 1, 1.0)

    def end(self, q, step):
        if self.slip != 1:
            self.path.keep(0)


@pytest.mark.parametrize(
    ("slip", "message"),
    list(enumerate(["this episode", "a state has none", "twins 0 and 1", "does not exist"], 1)),
)
def test_slips_with_a_tape_on_afterstates_are_named(slip, message):
    assert td.train("tic-tac-toe", Hoarder(), steps=100).steps.sum() == 100
    with pytest.raises(td.InputError, match=message):
        td.train("tic-tac-toe", Hoarder(slip=slip), steps=100)


def test_a_table_by_state_is_refused_on_afterstates():
    rule = ruled(td.AfterstateTD, tries=td.memory.table(int), __annotations__={"tries": object})
    with pytest.raises(td.InputError, match="afterstates have no rows"):
        td.train("tic-tac-toe", rule(), steps=1)


def test_a_trace_of_an_action_out_of_range_is_refused():
    rule = ruled(td.QLambda, learn=lambda self, q, step: self.traces.mark(q, step.state, FAR, 0.0))
    with pytest.raises(td.InputError, match="out of range"):
        td.train("cliff", rule(), steps=1)
