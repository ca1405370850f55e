"""Numba's debugging switches, which users may have left on, crash nothing."""

import os
import subprocess
import sys

import numba

from tdkit.jit import kernel


def test_a_disabled_compiler_is_named():
    command = [sys.executable, "-m", "tdkit", "train", "cliff"]
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(command, env=env, text=True, capture_output=True, check=False)
    assert done.returncode
    assert "unset it" in done.stderr
    assert "Traceback" not in done.stderr


def test_kernels_are_optimised_at_any_level(monkeypatch, tmp_path):
    """Otherwise the large ones overflow the stack."""
    monkeypatch.setattr(numba.config, "OPT", type(numba.config.OPT)(0))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @kernel
    def total():
        so_far = 0
        for number in range(5):
            so_far += 1_000_003 * number
        return so_far

    assert total() == 10_000_030
    assert "10000030" in total.inspect_llvm(())
