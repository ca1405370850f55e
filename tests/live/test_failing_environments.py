"""An environment that fails loses no work, and its error stays its own."""

import shlex
import traceback
from pathlib import Path

import numpy as np
import pytest
from support import Corridor, same_results

import tdkit as td
from tdkit.cli import main
from tdkit.jit import directory
from tdkit.jit.tape import Tape


class Jam(Exception):
    pass


class Fragile(Corridor):
    """Its step number `lasts` + 1 goes wrong, or with the fault "reset" the reset after that."""

    def __init__(self, fault="step", lasts=50):
        self.fault, self.lasts, self.count = fault, lasts, 0

    def reset(self, **options):
        if self.fault == "reset" and self.count >= self.lasts:
            raise Jam("no power")
        return super().reset(**options)

    def step(self, action):
        self.count += 1
        cell, reward, *ends, info = super().step(action)
        if self.count > self.lasts:
            match self.fault:
                case "reward":
                    reward = np.nan
                case "observation":
                    cell, ends = 99, (False, False)
                case "mask":
                    info, ends = {"action_mask": [0, 0]}, (False, False)
                case "step":
                    raise Jam("no power")
                case type():
                    raise self.fault
        return cell, reward, *ends, info

    def close(self):
        if self.count > self.lasts:
            raise OSError("nothing to close")


def failure(source, kind, method="q-learning", **options):
    with pytest.raises(kind) as caught:
        td.train(source, method, **{"steps": 80} | options)
    return caught.value


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("step", Jam),
        ("reset", Jam),
        *((fault, td.InputError) for fault in ("reward", "observation", "mask")),
        *((kind, kind) for kind in (MemoryError, KeyboardInterrupt, SystemExit)),
    ],
)
def test_the_work_can_be_saved_graded_and_resumed(fault, kind, tmp_path):
    result = failure(lambda: Fragile(fault), kind).result
    [steps] = result.steps
    assert steps >= 50 if fault == "reset" else steps == 50
    assert not result.finished
    assert same_results(result, td.train(Corridor, "q-learning", steps=int(steps)))
    assert result.resume().steps == [80]  # in a new environment, which lasts long enough
    result.save(tmp_path / "so-far.npz")
    mended = td.load(tmp_path / "so-far.npz", world=Corridor).resume(steps=2000)
    assert mended.steps == [2080]
    assert mended.report.policy_value == pytest.approx(0.99**2)


def test_the_error_is_the_users_own():
    error = failure(Fragile(), Jam)
    assert error.args == ("no power",)
    shown = "".join(traceback.format_exception(error))
    assert 'raise Jam("no power")' in shown
    assert shown.count("this exception's .result") == 1


def test_an_errors_own_result_is_left_alone():
    class Refused(Exception):
        result = 503

    error = failure(Fragile(Refused), Refused)
    assert (error.result, error.tdkit_result.steps) == (503, [50])


@pytest.mark.further
def test_a_rule_learns_from_the_broken_episode_and_every_run_is_kept():
    def worse_each_time():
        lives.append(lives[-1] - 10)
        return Fragile(lasts=lives[-1])

    lives = [10**4]
    world = td.make(worse_each_time)
    lives.append(100)  # so the third run is the one that fails
    result = failure(world, Jam, "n-step-sarsa", runs=4).result
    assert result.steps.tolist() == result.visits.sum(axis=(1, 2)).tolist() == [80, 80, 70, 0]
    lives.append(10**4)
    resumed = result.resume()
    assert resumed.visits.sum(axis=(1, 2)).tolist() == [80] * 4
    assert same_results(resumed, td.train(Corridor, "n-step-sarsa", steps=80, runs=4), [0, 1, 3])


@pytest.mark.parametrize("kind", [directory.OutOfRoom, MemoryError])
@pytest.mark.further
def test_a_run_that_outgrows_memory_is_kept(kind, monkeypatch):
    class Treadmill(Corridor):
        def step(self, action):
            return 0, 1.0, False, False, {}

    def cramped(cls, memory, name, *details):
        if memory.used(f"{name}.used") > 1000:
            raise kind("full")
        return roomy(memory, name, *details)

    roomy, method = Tape.of, td.NStepSarsa(n=10**5)
    with monkeypatch.context() as patch:
        patch.setattr(Tape, "of", classmethod(cramped))
        result = failure(Treadmill, kind, method, steps=3000).result
    assert 1000 < result.steps[0] == result.visits.sum() < 3000
    assert result.resume().visits.sum() == 3000


def test_a_sweep_raises_the_error_bare():
    with pytest.raises(Jam) as caught:
        td.sweep(Fragile, td.QLearning, steps=80, runs=1, threads=1)
    assert not hasattr(caught.value, "result")


@pytest.mark.parametrize(("steps", "in_all"), [(80, 80), (40, 80)], ids=["training", "grading"])
def test_the_command_saves_the_work_and_its_advice_works(steps, in_all, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my hall.py").write_text(Path(__file__).read_text())
    line = f"train 'my hall.py:Fragile' --with lasts=50 --method q-learning --steps {steps}"
    with pytest.raises(Exception, match="no power") as caught:
        main(shlex.split(line))
    [advice] = caught.value.__notes__
    assert td.load("interrupted.npz").steps == [min(steps, 50)]
    mended = advice.partition("To go on: tdkit ")[2].replace("lasts=50", "lasts=1e9")
    assert main([*shlex.split(mended), "--out", "done.npz"]) == 0
    assert td.load("done.npz").steps == [in_all]
