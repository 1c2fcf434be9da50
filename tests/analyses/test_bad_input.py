"""Each kind of bad input gets an InputError that names its cause."""

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from tests.helpers import make_study, shaped_tree

X, RESPONSE = make_study("two_class", genes=30, samples=12)
LABELS, TIME, EVENT = RESPONSE.labels, np.arange(12.0), np.arange(12) % 2
PAIRS = LABELS.groupby(LABELS).cumcount()
TREE = shaped_tree(30, "random")
COURSES = gs.TimeCourse(np.arange(12) % 3, np.arange(12) // 3)


def changed(values, place, value):
    values = values.astype(object) if isinstance(value, str | None) else values.copy()
    (values.iloc if hasattr(values, "iloc") else values)[place] = value
    return values


CASES = [
    ("transposed", {"x": X.T}),
    ("transposed", {"x": X.to_numpy().T}),
    ("length 11, but the matrix has 12", {"response": gs.TwoClass(LABELS.tolist()[1:])}),
    ("lacks the matrix's samples 's03', and has 'S3'", {"response": gs.TwoClass(LABELS.rename({"s03": "S3"}))}),
    ("repeats the sample ids 's01'", {"x": X.rename(columns={"s02": "s01"})}),
    ("ambiguous", {"response": gs.TwoClass(LABELS[::-1], blocks=[0, 1] * 6)}),
    ("only one in 'b'", {"response": gs.TwoClass(["a"] * 11 + ["b"])}),
    ("has 3: 'a', 'b', 'c'.*levels", {"response": gs.TwoClass(list("abc" * 4))}),
    ("constant", {"response": gs.TwoClass(["a"] * 12)}),
    ("constant", {"response": gs.Quantitative(np.ones(12))}),
    ("reference 'x' is not a class", {"response": gs.TwoClass(LABELS, "x")}),
    ("levels must list.*'control', 'treated'", {"response": gs.TwoClass(LABELS, levels=["control", "x"])}),
    ("No sample is left", {"response": gs.Quantitative(np.full(12, np.nan))}),
    ("sample 's04' is not a number: 'high'", {"response": gs.Quantitative(changed(TIME, 3, "high"))}),
    ("is infinite", {"response": gs.Quantitative(changed(TIME, 3, np.inf))}),
    ("one value per sample", {"response": gs.TwoClass("class")}),
    ("at least one column", {"response": gs.TwoClass(LABELS, blocks=pd.DataFrame(index=X.columns))}),
    ("single label", {"clusters": pd.Series([["a", "b"]] * 30, index=X.index)}),
    ("y of shape", {"response": gs.Survival(TIME, EVENT), "statistic": lambda x, y: ((x * y).sum(), 1.0)}),
    ("single column", {"response": gs.Quantitative(np.ones((12, 2)))}),
    ("must be a TwoClass", {"response": LABELS}),
    ("0/1 or true/false.*'2'", {"response": gs.Survival(TIME, EVENT + 1)}),
    ("at least two events", {"response": gs.Survival(TIME, TIME == 3)}),
    ("negative.*'s01'", {"response": gs.Survival(TIME - 1, EVENT)}),
    ("single labelling", {"response": gs.Survival(np.ones(12), np.ones(12))}),
    ("single labelling", {"response": gs.Survival(TIME, EVENT, blocks=TIME)}),
    ("pair", {"response": gs.Paired(LABELS, np.arange(12))}),
    ("pair '0' has (1 and 2|2 and 1)", {"response": gs.Paired(LABELS, changed(PAIRS, 11, 0))}),
    ("determine the response", {"response": gs.TwoClass(LABELS, blocks=LABELS)}),
    ("determine the response", {"response": gs.Quantitative(TIME, covariates=2 * TIME + 5)}),
    ("cannot carry 12 parameters", {"response": gs.TwoClass(LABELS, covariates=X[:10].T)}),
    ("not a number: 'old'", {"response": gs.TwoClass(LABELS, covariates=changed(TIME, 0, "old"))}),
    ("infinite.*'g3' in sample 's05'", {"x": changed(X, (2, 4), -np.inf)}),
    ("'n.d.' where a number belongs: gene 'g3'.*column 's05'", {"x": changed(X, (2, 4), "n.d.")}),
    ("All values are missing in the samples 's05'", {"x": changed(X, (slice(None), 4), np.nan)}),
    ("80% of the values are missing", {"x": changed(X, (slice(1, None), 4), np.nan), "impute": "neighbours"}),
    ("No gene can be scored", {"x": X * 0}),
    ("empty", {"x": X[:0]}),
    ("gpuscore.read", {"x": "expression.tsv"}),
    ("differ in length", {"x": [[1, 2], [3]]}),
    ("needs values of 0 or more", {"transform": "log2"}),
    ("For a small panel", {"x": np.round(2 ** (X[:20] + 5))}),
    (r"shape \(29, 4\)", {"clusters": TREE[1:]}),
    (r"shape \(29, 4\)", {"clusters": shaped_tree(31, "comb") + np.array([0, 0, 0.5, 0])}),
    ("Row 5 of the tree", {"clusters": changed(TREE, (5, 0), TREE[0, 0])}),
    ("Row 5 of the tree", {"clusters": changed(TREE, (5, 0), 58)}),
    ("Row 5 of the tree", {"clusters": changed(TREE, (5, 1), np.nan)}),
    ("Row 5 of the tree", {"clusters": changed(TREE, (5, 3), 99)}),
    ("other genes.*'h1'", {"clusters": gs.Tree(TREE, None, X.index.str.replace("g", "h"))}),
    ("other genes: it lacks 'g30'", {"clusters": gs.Tree(shaped_tree(29, "comb"), None, X.index[:29])}),
    ("ids like 'TP53'.*matrix like 'g1'", {"clusters": {"p53": ["TP53", "MDM2", "g2"]}}),
    ("list of gene ids", {"clusters": {"g1": "blue"}}),
    ("one label per gene", {"clusters": [1, 2, 1]}),
    ("Row 1 of permutations", {"permutations": [np.arange(12), np.zeros(12, dtype=int)]}),
    ("12 columns", {"permutations": [np.arange(11)]}),
    ("signs", {"permutations": [np.arange(12)], "response": gs.OneClass()}),
    *(
        (name, {name: value})
        for name, value in [("permutations", 0), ("permutations", 2.5), ("seed", -1), ("threads", 0)]
    ),
    *((name, {name: "other"}) for name in ("backend", "transform", "null", "memory", "s0_quantile", "permutations")),
    ("delta", {"deltas": [0.1, -1]}),
]


@pytest.mark.parametrize(("message", "arguments"), CASES)
def test_cluster_score(message, arguments):
    with pytest.raises(gs.InputError, match=message):
        gs.cluster_score(**{"x": X, "response": RESPONSE, "permutations": 9, **arguments})


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("explain the", lambda: gs.sam(X, gs.Survival(TIME, np.ones(12), covariates=TIME))),
        ("not both", lambda: gs.sam(X, RESPONSE, s0=1, s0_quantile=0.5)),
        ("min_fold_change must", lambda: gs.sam(X, RESPONSE, min_fold_change=0.5)),
        ("two classes, pairs or", lambda: gs.sam(X, gs.Quantitative(TIME), min_fold_change=2)),
        ("needs log2 values", lambda: gs.sam(100 * X, RESPONSE, min_fold_change=2)),
        ("change within course", lambda: gs.sam(X, gs.TwoClass(EVENT), time_course=COURSES)),
        ("three time points", lambda: gs.sam(X, gs.OneClass(), time_course=gs.TimeCourse(EVENT, TIME // 2))),
        ("'g3' are constant", lambda: gs.linkage(changed(X, 2, 1.0))),
        ("'g3' have missing", lambda: gs.linkage(changed(X, (2, 2), np.nan))),
        ("metric", lambda: gs.linkage(X, metric="euclidean")),
        ("a share", lambda: gs.sam(X, RESPONSE).significant(5)),
        ("no cluster 59", lambda: gs.cluster_score(X, RESPONSE).members(59)),
        ("several levels", lambda: gs.sam(X.set_index(pd.Index(range(30)), append=True), RESPONSE)),
    ],
)
def test_other_calls(message, call):
    with pytest.raises(gs.InputError, match=message):
        call()
