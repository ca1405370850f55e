import gc
import signal

import pytest

from tdkit.methods import RULES

gc.set_threshold(100_000)  # compiling leaves millions of objects, which are slow to search
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it


@pytest.fixture(autouse=True, scope="module")
def _set_survivors_aside():
    """What compiling has left stays for good, so later collections need not search it."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _forget_new_rules():
    """A rule replaces any other of its name, which must not carry over to later tests."""
    before = dict(RULES)
    yield
    RULES.clear()
    RULES.update(before)
