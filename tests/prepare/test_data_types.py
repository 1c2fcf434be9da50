"""The data type is inferred once, and does not depend on the storage format, the row order, one value or the unit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import gpuscore as gs

GENE_COUNT, SUBJECTS = 1200, np.arange(24) // 2
CLASSES = SUBJECTS % 2


def simulate_logs(rng, between_sd=2.0, within_sd=0.3):
    effects = np.outer((np.arange(GENE_COUNT) < 100) * rng.choice([-1, 1], GENE_COUNT), CLASSES - 0.5)
    return (
        rng.normal(0, between_sd, (GENE_COUNT, 1)) + rng.normal(0, within_sd, effects.shape) + 8 * within_sd * effects
    )


def simulate_counts(rng, level):
    return rng.poisson(2 ** (simulate_logs(rng) + level + CLASSES)).astype(float)


def normalize(x):
    return x / x.sum(axis=0)


def censor(logs, rng):
    return 2**logs * (logs + rng.normal(0, 0.5, logs.shape) > np.quantile(logs, 0.15))


#: The simulation, the inferred type, and the factors that change the unit.
UNITS = 1e-9, 1e-6, 1e-3, 1e3
TYPES = {
    "logarithms": (lambda rng: simulate_logs(rng) + 10, "logged", (np.log(2), np.log10(2))),
    "log ratios": (lambda rng: simulate_logs(rng, 0.1), "logged", (np.log(2), np.log10(2))),
    "intensities": (lambda rng: 2 ** (simulate_logs(rng) + 22 + CLASSES), "intensities", UNITS),
    "narrow intensities": (lambda rng: 2 ** (simulate_logs(rng, 0.7, 0.15) + 22 + CLASSES / 2), "intensities", UNITS),
    "censored intensities": (lambda rng: censor(simulate_logs(rng) + 22 + CLASSES, rng), "intensities", UNITS),
    "background-subtracted": (
        lambda rng: 2 ** (simulate_logs(rng) + 9 + CLASSES / 2) + rng.normal(0, 60, (GENE_COUNT, 24)),
        "intensities",
        UNITS,
    ),
    "ratios": (lambda rng: 2 ** simulate_logs(rng, 0.1), "ratios", (100,)),
    "fractions": (lambda rng: special.expit(simulate_logs(rng)), "fractions", (100,)),
    "dosages": (lambda rng: rng.binomial(2, special.expit(3 * simulate_logs(rng, 0.1))) * 1.0, "linear", ()),
    "counts": (lambda rng: simulate_counts(rng, 5), "counts", ()),
    "estimated counts": (lambda rng: simulate_counts(rng, 5) * rng.uniform(0.9, 1.1, (GENE_COUNT, 24)), "counts", ()),
    "proportions": (lambda rng: normalize(simulate_counts(rng, 3)), "counts", (100, 1e6)),
    "sparse proportions": (lambda rng: normalize(simulate_counts(rng, -2)), "sparse", (100, 1e6)),
    "TPM": (
        lambda rng: normalize(simulate_counts(rng, 4) / rng.lognormal(0, 0.8, (GENE_COUNT, 1))),
        "counts",
        (100, 1e4),
    ),
}


def run_sam(x, subjects=None, classes=CLASSES, **options):
    return gs.sam(x, gs.TwoClass(classes, subjects=subjects), permutations=100, **options)


def get_calls(result):
    return set(result.significant().index)


@pytest.mark.parametrize("subjects", [None, SUBJECTS], ids=["samples", "pooled"])
@pytest.mark.parametrize(("seed", "name"), list(enumerate(TYPES)))
def test_calls_are_invariant(seed, name, subjects):
    rng, (simulate, data_type, units) = np.random.default_rng(seed), TYPES[name]
    x = simulate(rng)
    result = run_sam(x, subjects)
    expected = get_calls(result)
    assert len(expected) >= 20 and (
        result.run["values"] == data_type or (subjects is not None and data_type == "sparse")
    )
    variants = {"CSR": sparse.csr_array(x), "CSC": sparse.csc_matrix(x), "float32": x.astype(np.float32)}
    variants["row order"] = pd.DataFrame(x).iloc[rng.permutation(GENE_COUNT)]
    for value in (0, -1, np.nan, 0.37 * x[x > 0].min(), 3 * x.max()):
        variants[f"one value of {value}"] = changed = x.copy()
        changed[rng.integers(100, GENE_COUNT), rng.integers(24)] = value
    refused = []
    for variant, values in (variants | {f"unit {unit}": x * unit for unit in units}).items():
        try:
            actual = get_calls(run_sam(values, subjects))
        except gs.InputError as error:
            assert "two data types" in str(error) and variant.startswith("unit"), variant
            refused.append(variant)
        else:
            assert len(actual ^ expected) <= 0.1 * len(expected), variant
    assert len(refused) <= 1


@pytest.mark.parametrize(("seed", "name"), list(enumerate(TYPES)))
def test_data_type_is_that_of_any_large_subset(seed, name):
    rng, (simulate, data_type, _) = np.random.default_rng(seed), TYPES[name]
    x = simulate(rng)
    assert {run_sam(x[rng.random(GENE_COUNT) < 0.6]).run["values"] for _ in range(3)} == {data_type}


def test_two_fitting_types_are_named():
    x = 2 ** simulate_logs(np.random.default_rng(0), 0.7, 0.15)
    with pytest.raises(gs.InputError, match="transform='fractions' or transform='intensities'"):
        run_sam(x / x.max())
    assert run_sam(x / x.max(), transform="fractions").run["values"] == "fractions"


@pytest.mark.parametrize(("unit", "other"), [(0.2, "fractions"), (4, "logged")])
def test_narrow_intensities_with_unequal_loading_are_not_scored_as_given(unit, other):
    rng = np.random.default_rng(0)
    sds = 0.3 * rng.lognormal(0, 0.4, (GENE_COUNT, 1))
    x = unit * 2 ** (rng.normal(0, 0.5, (GENE_COUNT, 1)) + sds * rng.normal(size=(GENE_COUNT, 8)))
    with pytest.raises(gs.InputError, match=f"transform='{other}' or transform='intensities'"):
        run_sam(x * 1.4 ** CLASSES[:8], classes=CLASSES[:8])
    assert run_sam(np.log2(x) + 24 + CLASSES[:8], classes=CLASSES[:8]).run["values"] == "logged"


def simulate_cycle_thresholds(rng):
    means = rng.uniform(18, 35, (GENE_COUNT, 1))
    return means + (0.2 + 0.12 * (means - 24).clip(0)) * rng.normal(size=(GENE_COUNT, 24))


def simulate_logs_with_background(rng):
    return np.log2(100 + 2 ** (4 + simulate_logs(rng, 2.5, 0.5)) + rng.normal(0, 3, (GENE_COUNT, 24)))


def simulate_log_fpkm(rng):
    counts = rng.poisson(rng.lognormal(2, 2.5, (GENE_COUNT, 1)) * rng.gamma(10, 0.1, (GENE_COUNT, 24)))
    return np.log2(1 + counts / rng.lognormal(4, 0.6, (GENE_COUNT, 1)))


@pytest.mark.parametrize("simulate", [simulate_cycle_thresholds, simulate_logs_with_background, simulate_log_fpkm])
def test_logarithms_whose_sd_rises_with_the_mean_are_scored_as_given(simulate):
    assert run_sam(simulate(np.random.default_rng(0))).run["values"] == "logged"


@pytest.mark.parametrize("as_model", [False, True])
def test_intensities_with_fivefold_size_factors_need_a_named_transform(as_model):
    x, table = 2 ** (simulate_logs(np.random.default_rng(0)) + 22), pd.DataFrame({"bait": list("ab")}).iloc[CLASSES]
    response = gs.Model("~ bait", test="bait", data=table.reset_index()) if as_model else gs.TwoClass(CLASSES)
    gs.sam(x * 3.5**CLASSES, response, permutations=5)
    with pytest.raises(gs.InputError, match=r"differ 5\.\d-fold.*'intensities'.*'log2'"):
        gs.sam(x * 5.5**CLASSES, response, permutations=5)
    for transform, expected in {"intensities": 1, "log2": 5.5}.items():
        genes = gs.sam(x * 5.5**CLASSES, response, permutations=5, transform=transform).genes
        assert genes["fold_change"].median() == pytest.approx(expected, rel=0.05)


def test_dosages_report_differences():
    x = TYPES["dosages"][0](np.random.default_rng(0))
    genes = run_sam(x, null="permute").genes
    assert "fold_change" not in genes and not genes["gaps"].any()
    assert_allclose(genes["difference"], x[:, CLASSES == 1].mean(axis=1) - x[:, CLASSES == 0].mean(axis=1), atol=1e-12)


def test_pooling_keeps_negative_logarithms():
    x = simulate_logs(np.random.default_rng(0)) + 10
    x[0] = 4 * CLASSES - 2 + x[-1] - x[-1].mean()
    assert run_sam(x, SUBJECTS).genes["effect"][0] == pytest.approx(4, abs=0.5)


def test_samseq_refuses_normalized_counts():
    with pytest.raises(gs.InputError, match="raw counts"):
        run_sam(TYPES["proportions"][0](np.random.default_rng(0)), resamples=5)


def test_the_recorded_log_base_applies_only_to_x_and_its_copies():
    logs = (simulate_logs(np.random.default_rng(0)) + 10).T
    layers = {"copy": logs * np.log(2), "log2": logs}
    data = pytest.importorskip("anndata").AnnData(layers["copy"], layers=layers, uns={"log1p": {"base": None}})
    expected = run_sam(data).genes["fold_change"]
    assert_allclose(run_sam(data, layer="copy").genes["fold_change"], expected)
    assert_allclose(run_sam(data, layer="log2", logged=True).genes["fold_change"], expected)
    result = run_sam(data, layer="log2")
    assert result.genes["fold_change"].isna().all() and "no fold changes" in str(result)
    with pytest.raises(gs.InputError, match="log base"):
        run_sam(data, layer="log2", min_fold_change=2)


@pytest.mark.parametrize(
    "labels", [("pre", "post"), ("Before", "After"), ("pre-dose", "day 7"), ("baseline", "Week 2")]
)
def test_the_earlier_time_is_the_reference(labels):
    x = simulate_logs(np.random.default_rng(0))
    assert_allclose(
        run_sam(x, classes=np.array(labels)[CLASSES]).genes["effect"], run_sam(x).genes["effect"], rtol=1e-6
    )


def test_a_reordered_gene_table_is_refused(tmp_path):
    result = run_sam(simulate_logs(np.random.default_rng(0)))
    result.genes["mine"] = 1
    assert result.true_discoveries(range(100)) > 50
    result.genes.sort_values("effect", inplace=True)
    for use in (lambda: result.true_discoveries(range(100)), lambda: result.save(tmp_path / "out")):
        with pytest.raises(gs.InputError, match="order"):
            use()


def test_options_without_an_effect_are_refused():
    x, response = simulate_logs(np.random.default_rng(0)), gs.TwoClass(CLASSES)
    with pytest.raises(gs.InputError, match="deltas"):
        gs.set_score(x, response, np.arange(GENE_COUNT) // 20, deltas=[1])
    with pytest.raises(gs.InputError, match="deltas"):
        gs.plan_study(x, response, deltas=[1])
