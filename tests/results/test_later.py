"""The fields that are made when they are first read."""

import pickle

import numpy as np
import pandas as pd

import gpuscore as gs
from gpuscore.analyses import stages


def study():
    x, y = np.random.default_rng(0).standard_normal((200, 20)), np.arange(20) % 2
    x[:30] += 3 * y
    return x, gs.TwoClass(y)


def test_they_are_made_once_and_only_if_read(monkeypatch):
    explore, calls = stages.explore, []
    monkeypatch.setattr(stages, "explore", lambda *args, **options: calls.append(1) or explore(*args, **options))
    result = gs.sam(*study(), backend="cpu")
    assert len(result.significant()) and str(result) and not calls
    assert len(result.delta_table) == 50 and len(result.expected) and result.pi0 > 0 and calls == [1]


def test_no_later_edit_changes_them_and_a_pickle_has_them():
    (x, response), deltas = study(), [0.5, 1.0]
    wanted = gs.sam(x, response, deltas=deltas, backend="cpu")
    table, vouched = wanted.delta_table, wanted.true_discoveries(range(len(x)))
    result = gs.sam(x, response, deltas=deltas, backend="cpu")
    x[:], deltas[0], result.genes.loc[:, "score"], result.values.iloc[:] = np.nan, 9, 0.0, 0.0
    copy = pickle.loads(pickle.dumps(result))
    pd.testing.assert_frame_equal(copy.delta_table, table)
    assert copy.true_discoveries(range(len(x))) == vouched > 0
