"""Every backend against the worked cases and against samr's output."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuscore as gs
from gpuscore._util.arrays import namespace
from gpuscore.analyses import stages
from gpuscore.inference import evidence
from gpuscore.inference.rates import QValues
from tests.helpers import RATES, assert_false_counts_agree, assert_rates_agree, most_cautious

FOLDER = Path(__file__).parents[1] / "reference"


def cases(prefix):
    return [path.name.removesuffix(".json.gz") for path in sorted(FOLDER.glob(f"{prefix}_*.json.gz"))]


def read_case(name):
    return json.loads(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))


def no_floor(scored, genes, *_):
    xp = namespace(scored.scores)
    return QValues(*xp.ones((4, genes)), xp.arange(genes))


def plain_lifts(nodes, measured, *rest):
    dof = measured.statistic.design.dof
    return namespace(nodes).full(len(nodes), 1 + dof / (dof + 30))


@pytest.mark.parametrize("name", cases("cluster"))
def test_cluster_score(name, backend, monkeypatch):
    case = read_case(name)
    response = {
        "cluster_two_class": lambda: gs.TwoClass(case["y"]),
        "cluster_covariates": lambda: gs.TwoClass(case["y"], covariates=case["covariates"]),
        "cluster_quantitative": lambda: gs.Quantitative(case["y"]),
        "cluster_survival": lambda: gs.Survival(case["y"], case["status"]),
        "cluster_one_class": gs.OneClass,
    }[name]()
    table = pd.DataFrame(case["delta_table"]).fillna({"cut_low": -np.inf, "cut_up": np.inf}).astype(float)
    options = {"permutations": case["perms"], "deltas": table["delta"], "transform": "none", "standardize": False}
    # The cases were computed with a lift of 1 + ν/(ν + 30) for every cluster, and with no floor.
    monkeypatch.setattr(evidence, "lifts", plain_lifts)
    monkeypatch.setattr(stages, "rates_alone", no_floor)

    def run(backend):
        return gs.cluster_score(case["x"], response, backend=backend, **options)

    result, cautious = run(backend), most_cautious(run)
    assert_allclose(result.tree.linkage, case["tree"], atol=1e-12)
    for name in ("genes", "clusters"):
        got, wanted = getattr(result, name).reset_index(), pd.DataFrame(case[name])
        exact = wanted.columns if backend == "numpy" else wanted.columns.difference(RATES)
        assert_allclose(got[exact].to_numpy(dtype=float), wanted[exact], rtol=1e-10, atol=1e-12)
        assert_rates_agree(got, wanted, getattr(cautious, name), len(case["perms"]))
    exact = table.columns if backend == "numpy" else ["delta", "cut_low", "cut_up", "called"]
    assert_allclose(result.delta_table[exact], table[exact], rtol=1e-10)
    assert_false_counts_agree(result.delta_table, table)


def sam_arguments(case):
    """samr's response, permutations and options in our terms."""
    kind, y, perms, options = case["response_type"], np.array(case["y"]), np.array(case["perms"]), case["options"]
    each = y[case["course"]] if "course" in case else y
    if case["perms_kind"] == "labels":
        response, labels = gs.TwoClass(each), perms
        perms = np.empty_like(labels)
        np.put_along_axis(perms, np.argsort(labels, axis=1), np.argsort(y)[None], axis=1)
    elif case["perms_kind"] == "pair_labels":
        response = gs.Paired(each > 0, np.abs(each))
        perms = np.sign(perms[:, [np.flatnonzero(y == pair)[0] for pair in range(1, y.max() + 1)]])
    elif kind == "Survival":
        response = gs.Survival(y, case["status"])
    else:
        response = (
            gs.MultiClass(y)
            if kind == "Multiclass"
            else gs.Quantitative(y)
            if kind == "Quantitative"
            else gs.OneClass()
        )
    settings = {
        "permutations": perms,
        "ranks": bool({"wilcoxon", "ranks"} & set(options.values())),
        "min_fold_change": options["min.foldchange"] or None,
        "s0": 0 if options.get("s0.perc") == -1 else options.get("s0"),
        "s0_quantile": options["s0.perc"] / 100 if options.get("s0.perc", -1) >= 0 else None,
    }
    if "course" in case:
        summary = options["time.summary.type"].removeprefix("signed.")
        settings["time_course"] = gs.TimeCourse(case["time"], case["course"], summary)
    return case["x"] if "course" in case else case.get("x_used", case["x"]), response, settings


@pytest.mark.parametrize("name", cases("sam"))
def test_sam(name, backend):
    case = read_case(name)
    x, response, settings = sam_arguments(case)
    table = pd.DataFrame(case["delta_table_fixed"]).replace({1e10: np.inf, -1e10: -np.inf})
    result = gs.sam(x, response, deltas=table["delta"], transform="none", backend=backend, **settings)
    assert result.s0 == pytest.approx(case["s0"], rel=1e-10)
    for ours, theirs in (("effect", "r"), ("se", "s"), ("score", "d")):
        assert_allclose(result.genes[ours], case[theirs], rtol=1e-10, atol=1e-11)
    assert_allclose(result.expected, case["d_expected"], atol=1e-10 if backend == "numpy" else 1e-5)
    assert result.pi0 == pytest.approx(min(case["pi0"], 1))
    if name == "sam_two_class_wilcoxon_ties":  # samr calls by rank, and so splits genes that tie at a cut.
        scores = np.array(case["d"])[:, None]
        table["called"] = ((scores <= table["cut_low"].to_numpy()) | (scores >= table["cut_up"].to_numpy())).sum(axis=0)
    for column in ("cut_low", "cut_up", "called"):
        assert_allclose(result.delta_table[column], table[column], rtol=1e-10)
    called = [*case["called_up"].get("gene", []), *case["called_low"].get("gene", [])]
    assert_array_equal(np.sort(result.significant(delta=case["delta"]).index), np.sort(called))
    if "fold_change" in case and "course" not in case:
        assert_allclose(result.genes["fold_change"], case["fold_change"], rtol=1e-10)
    if "contrasts" in case:
        assert_allclose(result.genes.filter(like="contrast_"), case["contrasts"], atol=1e-10)


@pytest.mark.parametrize("name", ["sam_two_class", "sam_survival_ties", "sam_multiclass"])
def test_miss_rates(name, backend):
    case = read_case(name)
    x, response, settings = sam_arguments(case)
    result = gs.sam(x, response, transform="none", backend=backend, **settings)
    assert_allclose(100 * result.miss_rates(case["delta"])["miss_rate"], case["miss_rate_percent"], atol=0.006)
