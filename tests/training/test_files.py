import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields
from support import Corridor

import tdkit as td
from tdkit.jit import Memory


@pytest.fixture
def saved(tmp_path):
    td.train("max-bias", td.MonteCarlo(epsilon=1), steps=101, runs=9).save(tmp_path / "result.npz")
    return tmp_path / "result.npz"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    change(arrays)
    np.savez(path, **arrays)


def test_the_name_is_used_as_given(tmp_path):
    result = td.train("cliff", td.Sarsa(epsilon=td.Decay(1, 0, episodes=9)), episodes=3, seed=None)
    result.save(tmp_path / "run.1")
    assert [path.name for path in tmp_path.iterdir()] == ["run.1"]
    loaded = td.load(tmp_path / "run.1")
    assert (loaded.seed, loaded.gamma) == (result.seed, 1)
    assert loaded.method.settings == result.method.settings
    assert loaded.world.grid == result.world.grid


def test_damage_anywhere_is_refused_or_harmless(saved):
    whole, rng = saved.read_bytes(), np.random.default_rng(0)
    expected = td.load(saved).resume(steps=9).q
    for at in rng.integers(len(whole), size=120):
        saved.write_bytes(whole[:at])
        with pytest.raises(td.InputError, match="damaged"):
            td.load(saved)
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            loaded = td.load(saved)
        except td.InputError:
            continue
        assert np.array_equal(loaded.resume(steps=9).q, expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays: arrays["checkpoint/now"]["state"].fill(2),
        lambda arrays: arrays["checkpoint/now"]["action"].fill(-1),
        lambda arrays: arrays["checkpoint/place"]["position"].fill(10**6),
        lambda arrays: arrays["checkpoint/tally"]["origin"].fill(10**6),
        lambda arrays: arrays["checkpoint/rule.episode.used"]["size"].fill(10**6),
        lambda arrays: arrays["checkpoint/rule.episode.entries"]["state"].fill(10**6),
        lambda arrays: arrays["world/next_state"].fill(10**6),
        lambda arrays: arrays.pop("results/visits"),
        lambda arrays: arrays.update({"results/values": arrays["results/values"][:, :1]}),
        lambda arrays: arrays.pop("header"),
    ],
)
def test_indices_from_a_file_never_reach_compiled_code_unchecked(saved, change):
    rewrite(saved, change)
    with pytest.raises(td.InputError):
        td.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    def bump(arrays):
        header = json.loads(arrays["header"].tobytes()) | {"format": 999}
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    rewrite(saved, bump)
    with pytest.raises(td.InputError, match="upgrade"):
        td.load(saved)


def test_loading_runs_no_code(saved, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    rewrite(saved, lambda arrays: arrays.update(header=np.array([Trap()], object)))
    (tmp_path / "plain.npz").write_bytes(pickle.dumps(Trap()))
    for path in saved, tmp_path / "plain.npz":
        with pytest.raises(td.InputError):
            td.load(path)
    assert not (tmp_path / "sprung").exists()


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def fill_the_disk(file, array, **options):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    before, result = saved.read_bytes(), td.load(saved)
    monkeypatch.setattr(np.lib.format, "write_array", fill_the_disk)
    with pytest.raises(td.InputError, match="No space left"):
        result.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_missing_files_and_folders_are_named(saved):
    with pytest.raises(td.InputError, match="No such file"):
        td.load(saved.with_name("other.npz"))
    with pytest.raises(td.InputError, match="does not exist"):
        td.load(saved).save(saved.with_name("nowhere") / "result.npz")


@pytest.mark.parametrize(
    "make_env", [Corridor, lambda: gym.wrappers.TransformReward(gym.make("Taxi-v4"), abs)]
)
def test_a_live_environment_must_be_supplied_again(make_env, tmp_path):
    result = td.train(make_env(), episodes=3)
    result.save(tmp_path / "live.npz")
    loaded = td.load(tmp_path / "live.npz")
    assert loaded.policy()(1) == result.policy()(1)
    with pytest.raises(td.InputError, match="world="):
        loaded.resume(episodes=1)
    with pytest.raises(td.InputError, match="trained on"):
        td.load(tmp_path / "live.npz", world="Blackjack-v1")
    assert td.load(tmp_path / "live.npz", world=make_env()).resume(episodes=1).episodes[0] == 4


def test_another_model_is_not_silently_ignored(tmp_path):
    td.train(td.make("FrozenLake-v1", masks=False), episodes=3).save(tmp_path / "lake.npz")
    assert td.load(tmp_path / "lake.npz", world="FrozenLake-v1").runs == 1
    with pytest.raises(td.InputError, match="another world"):
        td.load(tmp_path / "lake.npz", world=gym.make("FrozenLake-v1", is_slippery=False))


def test_a_checkpoint_from_before_a_field_was_added_still_resumes(saved):
    expected = td.load(saved).resume(steps=9).q

    def drop_a_field(arrays):
        arrays["checkpoint/clock"] = repack_fields(
            arrays["checkpoint/clock"][["steps", "episodes"]]
        )

    rewrite(saved, drop_a_field)
    assert np.array_equal(td.load(saved).resume(steps=9).q, expected)


def test_a_part_can_make_an_array_that_older_files_lack():
    plan, old = Memory(0), Memory(2, {"total": np.array([6.0, 8.0])})
    plan.array("total", (), float)
    plan.array("half", (), float)
    with pytest.raises(ValueError, match="other arrays"):
        plan.adopt(old)
    plan.upgrade("half", lambda saved: saved["total"] / 2)
    assert plan.adopt(old).arrays["half"].tolist() == [3, 4]


@pytest.mark.parametrize(("world", "features"), [("cliff", None), ("mountain-car", td.Tiles())])
def test_a_result_can_be_sent_to_another_process(world, features, tmp_path):
    result = td.train(world, td.SarsaLambda(), steps=50, features=features)
    result.save(tmp_path / "result.npz")
    expected = result.resume(steps=50).values()
    for each in result, td.load(tmp_path / "result.npz"):
        assert pickle.loads(pickle.dumps(each)).resume(steps=50).values().equals(expected)
