"""Compiled code is reused across processes, and never after an edit."""

import os
import subprocess
import sys

import numba

import tdkit as td
from tdkit.jit import Bundle
from tdkit.jit.fingerprint import fingerprint
from tdkit.training.loop import run_slice

RULE = """
import tdkit as td
import helpers

@td.rule
class Shifted:
    def learn(self, q, step):
        q.move(step.state, step.action, helpers.shift(step.reward) + {own})
"""
HELPERS = "AMOUNT = {amount}\ndef shift(reward):\n    return reward + AMOUNT\n"
MAIN = """
from numba.core import event
import tdkit as td
from {module} import Shifted

with event.install_recorder("numba:compile") as compiles:
    result = td.train("FrozenLake-v1", Shifted(alpha=1, epsilon={epsilon}), steps=500)
    result.report
print(result.q[0, 0].max(), bool(compiles.buffer))
"""


def test_a_second_start_compiles_nothing_and_an_edit_is_never_missed(tmp_path):
    def start(own=1, amount=10, epsilon=0.5, module="shifted"):
        (tmp_path / "shifted.py").unlink(missing_ok=True)
        (tmp_path / f"{module}.py").write_text(RULE.format(own=own))
        (tmp_path / "helpers.py").write_text(HELPERS.format(amount=amount))
        command = [sys.executable, "-B", "-c", MAIN.format(epsilon=epsilon, module=module)]
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True).split()

    assert start() == ["11.0", "True"]
    assert start(epsilon=0.7) == ["11.0", "False"]
    assert start(module="renamed") == ["11.0", "False"]
    assert start(own=2) == ["12.0", "True"]
    assert start(amount=20) == ["21.0", "True"]
    for file in (tmp_path / "cache").rglob("run_slice*"):
        file.write_bytes(file.read_bytes()[:-9])
    assert start() == ["11.0", "True"]


def test_code_at_another_optimisation_level_is_kept_apart(monkeypatch):
    target = run_slice.targetctx
    before = run_slice._cache._path((), target)
    monkeypatch.setattr(numba.config, "OPT", 0)
    assert run_slice._cache._path((), target) != before


BONUS = 1.0


def test_a_constant_changed_within_one_process_is_seen(monkeypatch):
    @td.rule
    class Bonus:
        def learn(self, q, step):
            q.move(step.state, step.action, BONUS)

    assert td.train("cliff", Bonus(alpha=1), steps=9).q.max() == 1
    monkeypatch.setitem(globals(), "BONUS", 2.0)
    assert td.train("cliff", Bonus(alpha=1), steps=9).q.max() == 2


def test_a_global_that_only_shares_an_attributes_name_is_no_edit(monkeypatch):
    def learn(self, q, step):
        q.move(step.state, step.action, step.reward)

    before = fingerprint(learn)
    monkeypatch.setitem(globals(), "reward", 3.0)
    assert fingerprint(learn) == before


def test_the_key_does_not_depend_on_what_the_process_has_done():
    before = fingerprint(run_slice)
    Bundle((1.5, (True, "unlike any other")))
    assert fingerprint(run_slice) == before
