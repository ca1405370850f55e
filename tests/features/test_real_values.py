"""Features with real values, against tables, hand-worked updates and NumPy."""

import numpy as np
import pytest
from pytest import approx
from support import random_mdp

import tdkit as td

PROCESS = random_mdp(0, 30, 1)
MATRIX = np.random.default_rng(0).normal(size=(30, 11))


@pytest.mark.parametrize("alpha", [0.1, None])
def test_an_identity_matrix_equals_the_table(alpha):
    table, identity = (
        td.predict(PROCESS, td.TDLambda(alpha=alpha), episodes=200, initial=2, features=features)
        for features in (False, td.Features(np.eye(30)))
    )
    assert np.array_equal(identity.v, table.v)
    assert np.array_equal(identity.visits, table.visits)
    assert identity.rms_error == approx(table.rms_error)
