"""Single decisions, blank rewards, and columns called time that are no clock."""

import numpy as np
import polars as pl
import pytest

import tdkit as td

_ = None
OFFERS = {"action": list("xxyy"), "reward": [1, 0, 0, 0]}


def test_one_decision_a_row(tmp_path):
    log = td.read_log(OFFERS | {"who": list("pqrs")})
    assert (log.reading.shape, log.states, len(log)) == ("decisions", ["all"], 4)
    assert not log.unfinished.any()
    td.fit(log).save(tmp_path / "fit.npz")
    fit = td.load(tmp_path / "fit.npz").update({"action": ["z"], "reward": [4]})
    assert fit.v.tolist() == [1]
    assert fit.predict({"who": ["t", "u"]})["value"].to_list() == [1, 1]


def test_decisions_in_a_context():
    rows = OFFERS | {"state": list("abab")}
    assert td.fit(rows).v.tolist() == [0.5, 0]
    with pytest.raises(td.InputError, match="episode; or set it to ''"):
        td.read_log(rows | {"trip": [1, 1, 2, 2]})
    assert len(td.read_log(rows | {"trip": [1, 1, 2, 2]}, episode="")) == 4


def test_episodes_are_not_taken_to_lack_a_state():
    rows = OFFERS | {"episode": [1, 1, 2, 2], "screen": list("abab")}
    with pytest.raises(td.InputError, match=r"hold the states.*set that to ''"):
        td.read_log(rows)
    assert td.read_log(rows, state="").lengths.tolist() == [2, 2]


def test_a_propensity_is_read_only_if_it_is_named():
    log = td.read_log(OFFERS | {"propensity_score": [0.5] * 4})
    assert log.propensity is None
    assert "name it with propensity" in log.reading.notes[0]


def steps(reward, state="aabaab", **options):
    rows = {"episode": [1, 1, 1, 2, 2, 2], "state": list(state), "reward": reward}
    return td.read_log(rows, **options)


@pytest.mark.parametrize(
    ("reward", "state"),
    [
        ([_, 3, _, _, _, 2], "aaaaaa"),  # no zero is written
        ([_, _, 0, _, _, 2], "aaaaaa"),  # only the last row earns
        ([0, 1, _, 1, 0, _], "aaaaaa"),  # the last row earns nothing
        ([2, _, 1, _, 2, 1], "abcbac"),  # one state earns nothing
        ([_, 0, _, 2, _, _], "ababaa"),  # only one state earns
    ],
)
def test_blank_rewards_that_plainly_mean_none(reward, state):
    log = steps(reward, state)
    assert log.reward.tolist() == [each or 0 for each in reward]
    assert any("taken as no reward" in note for note in log.reading.notes)
    more = {"episode": [3], "state": ["a"], "reward": [_]}
    assert len(td.fit(log).update(more).log) == 3


@pytest.mark.parametrize("reward", [[1, _, 3, 4, 5, 6], [0, _, _, _, _, 2], [_] * 6])
def test_other_blank_rewards_are_asked_about(reward):
    with pytest.raises(td.InputError, match=r"is empty in row [12] .*set blank_reward to 0"):
        steps(reward)
    assert steps(reward, blank_reward=-1).reward[1] == -1


@pytest.mark.parametrize("role", ["state", "action"])
def test_blanks_of_one_kind_are_unclear_where_the_others_write_their_zeros(role):
    rows = {"episode": range(6), "state": "s", "action": "x", "reward": [_, _, 0, 2, 1, 0]}
    with pytest.raises(td.InputError, match="set blank_reward to 0"):
        td.read_log(rows | {role: list("aabbcc")})


def test_a_mark_is_a_blank_only_if_blanks_have_a_worth():
    reward = ["NA", "1", "-", _, "null", "2"]
    with pytest.raises(td.InputError, match=r"has 'NA' in row 1 .*set blank_reward to 0"):
        steps(reward)
    assert steps(reward, blank_reward=0).reward.tolist() == [0, 1, 0, 0, 0, 2]
    with pytest.raises(td.InputError, match="has 'lots' in row 6"):
        steps([*reward[:5], "lots"], blank_reward=0)


def test_a_reward_may_be_yes_or_no_but_is_not_a_slip_of_the_finger():
    assert steps(["yes", "No", "TRUE", "false", "n", "y"]).reward.tolist() == [1, 0, 1, 0, 0, 1]
    with pytest.raises(td.InputError, match="has 't' in row 2"):
        steps(["4", "t", "5", "6", "1", "0"])


def test_blank_revenue_of_paths_is_noted():
    log = td.read_log({"path": ["a > b", "a", "a > a"], "reward": [6, _, _]})
    assert log.reward.tolist() == [0, 6, 0, 0, 0]
    assert "The 2 empty cells" in log.reading.notes[0]


def test_a_step_under_way_needs_no_reward():
    assert steps([1, 1, 0, 1, 1, _], "aazaaa", terminal="z").unfinished.tolist() == [False, True]


def test_a_path_that_never_converted_needs_no_revenue():
    paths = {"path": ["a", "b"], "conversions": [2, 0], "failures": [2, 5], "reward": [8, _]}
    assert td.fit(paths).v.tolist() == [2, 0]
    with pytest.raises(td.InputError, match="blank_reward"):
        td.read_log(paths | {"conversions": [2, 1]})


@pytest.mark.parametrize("cells", [["lunch", "dinner"], ["09:00", _], ["2 h", "5 min"]])
def test_a_time_that_is_none_names_the_way_out(cells):
    rows = {"episode": 1, "state": ["a", "b"], "reward": [1, 2], "time": cells}
    with pytest.raises(td.InputError, match="set time to the column that does, or to ''"):
        td.read_log(rows)
    assert td.fit(td.read_log(rows, time="")).v.tolist() == [3, 2]


def test_events_are_not_sorted_by_how_long_they_took():
    rows = {"case": [1, 1, 1, 2, 2, 2], "activity": list("abcabc"), "time": [5, 1, 3, 3, 4, 2]}
    with pytest.raises(td.InputError, match=r"goes backwards in row 2.*set reward to it"):
        td.read_log(rows)
    assert td.fit(td.read_log(rows, reward="time"), "td").v.tolist() == [9, 5, 2.5]
    assert td.read_log(rows, time="time").state.tolist() == [1, 2, 0, 2, 0, 1]


def visits(time, state):
    """Fifty cases of four events each."""
    return pl.DataFrame({"case": np.arange(200) // 4, "activity": state, "time": time})


def test_durations_are_noticed_however_cases_start_or_interleave():
    rng = np.random.default_rng(0)
    took, in_turn = rng.exponential(5, 200), np.arange(200) % 4
    for rows in (
        visits(took, rng.integers(4, size=200)),
        visits(took * (in_turn > 0), in_turn),  # opening a case takes no time
        visits(took, in_turn).sort("activity", maintain_order=True),
    ):
        with pytest.raises(td.InputError, match="set reward to it"):
            td.read_log(rows)


def test_a_clock_is_sorted_by_whatever_the_order_of_the_file():
    rows = visits(np.random.default_rng(0).exponential(5, 200).cumsum(), np.arange(200) % 4)
    shuffled, late = rows.sample(fraction=1, shuffle=True, seed=0), rows[[0, 2, 1, *range(3, 200)]]
    for each in rows.reverse(), shuffled, shuffled.sort("case"), late:
        assert td.read_log(each).state.tolist() == [0, 1, 2, 3] * 50


def test_the_length_of_each_case_is_no_clock():
    rows = visits(np.arange(200) // 4 + 0.5, np.arange(200) % 4)
    with pytest.raises(td.InputError, match=r"stands still in row 2.*set time to the column"):
        td.read_log(rows)
    assert td.fit(td.read_log(rows, goal=3)).v.tolist() == [1, 1, 1]
