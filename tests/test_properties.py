"""Random models, logs and saved files give the right answer or a clear error, and nothing else."""

import contextlib
import csv
import io
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pytest import approx

import tdkit as td

SAVED = sorted(Path(__file__).with_name("saved").glob("*.npz"))
seeded = settings(deadline=None, derandomize=True, database=None)


@contextlib.contextmanager
def clear_or_nothing():
    try:
        yield
    except td.InputError as error:
        message = str(error)
    else:
        return
    assert "\n" not in message
    assert message.endswith((".", "?"))


@st.composite
def models(draw):
    """Mostly valid, with many ties, cycles and dead ends."""
    shape = draw(st.integers(1, 4)), draw(st.integers(1, 3))
    weights = draw(arrays.arrays(float, (*shape, shape[0]), elements=st.sampled_from([1, 0, 1e-9])))
    weights[..., 0] += ~weights.any(axis=2)
    odd = st.sampled_from([0, 0, 0, 1, 1, -1, -1, 1e9, 1e-300, -np.inf])
    rewards = draw(arrays.arrays(float, shape, elements=odd))
    chances = weights / weights.sum(axis=2, keepdims=True)
    if draw(st.integers(0, 9)) == 9:
        draw(st.sampled_from([chances, rewards])).flat[0] = draw(st.floats())
    return chances, rewards, draw(arrays.arrays(bool, shape))


@seeded
@given(models(), st.sampled_from([0, 0.5, 0.9, 1]))
def test_a_model(parts, gamma):
    chances, rewards, ends = parts
    with clear_or_nothing():
        model = td.MDP(chances, rewards, terminated=ends, layout="states-first", time_limit=20)
        best = td.solve(model, gamma)
        slack = best.error_bound + 1e-9 * abs(best.start_value)
        assert abs(td.evaluate(model, best.policy, gamma).start_value - best.start_value) <= slack
        assert not td.evaluate(model, "random", gamma).start_value > best.start_value + slack
        if rewards.shape == (3, 2):  # each shape has its own compiled loops
            report = td.train(model, gamma=gamma, steps=200).report
            assert not report.policy_value > best.start_value + slack
        if gamma < 1:
            v = np.zeros(len(rewards))
            for _ in range(400):
                v = np.where(model.legal, rewards + gamma * ~ends * (chances @ v), -np.inf).max(1)
            assert best.v == approx(v, abs=1e-9 * (1 + abs(v).max()))


NAMES = st.sampled_from(["a", "b", "007", "NA", "x, y", 'say "hi"', "two\nlines", "é", "=1+1"])
STEPS = st.lists(st.tuples(st.integers(1, 4), NAMES, st.integers(-99, 99)), min_size=1, max_size=12)


@seeded
@given(STEPS, st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]), st.integers(0, 12))
def test_a_log_whole_or_cut_off(tmp_path_factory, steps, separator, newline, lost):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "steps.csv"
    writer = csv.writer(text, delimiter=separator, lineterminator=newline)
    writer.writerows([("episode", "state", "reward"), *steps])
    path.write_bytes(content := text.getvalue().encode()[: -lost or None])
    with clear_or_nothing() if lost else contextlib.nullcontext():
        fit = td.fit(path, "mc-every")
        rows = list(csv.reader(io.StringIO(content.decode(), newline=""), delimiter=separator))
        returns, so_far = defaultdict(list), defaultdict(float)
        for episode, state, reward in rows[:0:-1]:
            so_far[episode] += float(reward)
            returns[state].append(so_far[episode])
        expected = {state: np.mean(each) for state, each in returns.items()}
        assert dict(fit.table.select("state", "value").rows()) == approx(expected, abs=1e-9)


def use(path):
    """Returns numbers that depend on most of what the file holds."""
    loaded = td.load(path)
    if isinstance(loaded, td.Agent):
        loaded.observe(1, 0, False)
        return loaded.q
    if isinstance(loaded, td.Result | td.Prediction):
        resumed = loaded.resume(steps=50)
        return resumed.weights if resumed.features else resumed.values()["value"].to_numpy()
    return td.fit(loaded.log, "td").v + loaded.table["value"].to_numpy()


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.stem)
def test_a_file_cut_off_or_damaged(saved, tmp_path):
    whole, expected, path = saved.read_bytes(), use(saved), tmp_path / "file.npz"
    for at in np.random.default_rng(0).integers(len(whole), size=40):
        path.write_bytes(whole[:at])
        with pytest.raises(td.InputError, match="damaged"):
            use(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :])
        with clear_or_nothing():
            np.testing.assert_array_equal(use(path), expected)


def edits(array):
    yield from (array[..., :-1] if array.ndim else array[None], np.zeros(array.shape, "i1"))
    for field in array.dtype.names or [...]:
        if array[field].dtype.kind in "iu" and array.size:
            for wrong in -1, 10**6:
                (edited := array.copy())[field] = np.array(wrong).astype(array[field].dtype)
                yield edited


def header_edits(header):
    for key, value in header.items():
        yield {name: kept for name, kept in header.items() if name != key}
        for wrong in [*header_edits(value)] if isinstance(value, dict) else [None, -1, "text", []]:
            yield header | {key: wrong}


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.stem)
def test_a_file_with_any_one_part_changed(saved, tmp_path):
    parts, path = dict(np.load(saved)), tmp_path / "file.npz"
    name = "header" if "header" in parts else "fit"
    headers = map(json.dumps, header_edits(json.loads(parts[name].tobytes())))
    changes = [{name: np.frombuffer(text.encode(), np.uint8)} for text in headers]
    changes += [{key: edited} for key in parts.keys() - {name} for edited in edits(parts[key])]
    for change in changes:
        np.savez(path, **parts | change)
        with clear_or_nothing():
            use(path)
