"""The figures show what the result holds."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gpuscore as gs
from gpuscore.figures import overview
from gpuscore.figures.chart import DOWN, UP
from tests.helpers import make_study, regions_result, sets_result, shaped_tree

STUDY = gs.simulate(400, 30, effect=2)


@cache
def result(analysis="cluster_score", **options):
    return getattr(gs, analysis)(STUDY.data, STUDY.response, permutations=100, **options)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def dots(ax, colour=None):
    colours = [each.lower() for each in ([colour] if colour else [UP, DOWN])]
    return np.concatenate([line.get_xydata() for line in ax.lines if to_hex(line.get_color()) in colours])


@pytest.mark.parametrize("name", gs.plots.__all__)
def test_a_figure_draws_on_the_given_axes_or_its_own(name, ax):
    figure, shown = getattr(gs.plots, name), result("cat_score" if name == "cat_vs_t" else "cluster_score")
    if name == "screen_map":
        shown = gs.screen(shown.values, {"class": gs.TwoClass(shown.samples.iloc[:, 0])}, permutations=20)
    elif name in ("genome", "region", "set_plot"):
        shown = sets_result() if name == "set_plot" else regions_result()
    elif name == "power":
        shown = gs.plan_study(STUDY.data, STUDY.response, sizes=[10], repeats=1)
    assert figure(shown, ax=ax) is ax and ax.has_data() and not pyplot.get_fignums()
    pyplot.switch_backend("agg")
    own = figure(shown).figure
    assert pyplot.get_fignums() == [own.number]
    pyplot.close(own)


@pytest.mark.parametrize("make", [result, regions_result, sets_result])
def test_the_pdf_has_a_page_for_each_figure(make, tmp_path):
    pdf = make().report(tmp_path / "figures.pdf").read_bytes()
    charts = [*overview.checks(make())[0], *overview.findings(make(), 0.05), *overview.leading(make(), 0.05)]
    assert pdf.startswith(b"%PDF") and len(re.findall(rb"/Type /Page\b", pdf)) == len(charts) > 6


@pytest.mark.parametrize("fdr", [0.01, 0.2])
def test_coloured_genes_are_the_called_genes(fdr, ax):
    called = result().significant(fdr)
    gs.plots.cluster_vs_gene(result(), fdr=fdr, ax=ax)
    for colour, genes in ((UP, called.query("score > 0")), (DOWN, called.query("score < 0"))):
        assert len(genes) and sorted(map(tuple, dots(ax, colour))) == sorted(
            genes[["score", "cluster_score"]].itertuples(index=False)
        )


@pytest.mark.parametrize("options", [{}, {"min_fold_change": 2}])
def test_the_sam_plot_colours_the_called_genes_unless_it_is_given_a_delta(options):
    sam = result("sam", **options)
    delta = sam.delta_table.query("fdr <= 0.1")["delta"].iloc[0]
    for choice in ({"fdr": 0.02}, {"delta": delta}):
        ax = gs.plots.sam_plot(sam, ax=Figure().add_subplot(), **choice)
        assert_allclose(np.sort(dots(ax)[:, 1]), np.sort(sam.significant(**choice)["score"]))
    band = ax.collections[1].get_segments()[0]
    assert_allclose(band[:, 1] - band[:, 0], delta)
    assert [text.get_text() for text in ax.get_legend().texts] == ["Δ band", "higher in treated", "higher in control"]


def test_a_swapped_and_a_failed_sample_are_named():
    x, labels = STUDY.data.values.copy(), STUDY.data.samples["class"].copy()
    assert overview.checks(result())[1] == []
    labels["s03"] = {"treated": "control", "control": "treated"}[labels["s03"]]
    x["s07"] += np.random.default_rng(0).normal(0, 1.5, len(x))
    x.iloc[::4, 10] = np.nan
    table = pd.DataFrame({"class": labels, "plate": np.arange(30) % 3, "diagnosis": np.arange(30) % 2})
    analysis = gs.sam(gs.Dataset(x, table, x[[]]), gs.TwoClass("class"), permutations=20)
    charts, remarks = overview.checks(analysis)
    assert remarks == [
        "s11: many more missing values than the others.",
        "s07: much noisier than the others.",
        "s03: more like another class.",
    ]
    assert not [chart for chart in charts if "by plate" in chart.title or "diagnosis" in chart.title]
    assert "by plate" in gs.plots.components(analysis, by="plate", ax=Figure().add_subplot()).get_title()


def test_the_components_are_the_principal_ones(ax):
    values = result().values.to_numpy()
    exact = np.linalg.svd(values - values.mean(axis=1, keepdims=True))[2][:2]
    order = np.argsort(STUDY.data.samples["class"].to_numpy(), kind="stable")
    for got, wanted in zip(dots(gs.plots.components(result(), ax=ax))[::-1].T, exact[:, order[::-1]], strict=True):
        assert abs(np.corrcoef(got, wanted)[0, 1]) > 0.999


def test_the_dendrogram_marks_called_clusters_over_their_genes(ax):
    called = result().clusters.query("q_value <= 0.05")
    gs.plots.dendrogram(result(), ax=ax)
    assert len(dots(ax, UP)) == (called["score"] > 0).sum() > 0 and len(dots(ax)) == len(called)
    places, node = result().grouping.first_leaves(), called["size"].idxmax()
    assert (places[result().grouping.members(node)].mean() + 0.5, result().tree.linkage[node - 400, 2]) in map(
        tuple, dots(ax)
    )


@pytest.mark.parametrize("shape", ["comb", "balanced"])
def test_a_large_tree_is_pruned(shape, ax):
    x = np.random.default_rng(0).standard_normal((20_000, 6))
    large = gs.cluster_score(x, gs.OneClass(), clusters=shaped_tree(len(x), shape), deltas=[1])
    gs.plots.dendrogram(large, branches=50, ax=ax)
    assert len(ax.collections[1].get_segments()) == 50 and len(ax.collections[0].get_paths()) <= 51


def test_the_heat_map_orders_samples_by_the_response(ax):
    x, response = make_study("quantitative")
    x.iloc[0] = response.y
    gs.plots.heatmap(gs.sam(x, response, permutations=9), ["g1"], ax=ax)
    assert (np.diff(ax.images[0].get_array()[0]) > 0).all()


def test_survival_curves_are_kaplan_and_meiers(ax):
    reference = pytest.importorskip("statsmodels.duration.survfunc").SurvfuncRight
    x, response = make_study("survival")
    gs.plots.module_response(gs.sam(x, response, permutations=9), ["g1", "g2"], ax=ax)
    high = x.iloc[:2].mean() > x.iloc[:2].mean().median()
    wanted, curve = reference(response.time[high], response.event[high]), ax.collections[0]
    times, surviving = curve.get_segments()[0].T
    assert_allclose(surviving[np.searchsorted(times, wanted.surv_times, "right") - 1], wanted.surv_prob)
    assert to_hex(curve.get_color()[0]) == UP.lower() and "data that chose" in ax.get_xlabel()


def test_long_labels_stay_apart(ax):
    x = STUDY.data.values.rename(index=lambda name: f"ENSG{int(name[1:]):011}.12|protein_coding")
    gs.plots.heatmap(
        gs.sam(x, gs.MultiClass([f"Tumour subtype {i % 10} (relapsed)" for i in range(30)]), permutations=9), ax=ax
    )
    for labels, count in ((ax.get_xticklabels(), 10), (ax.get_yticklabels(), 25)):
        assert len({label.get_text() for label in labels}) == count


def test_the_s0_line_is_the_s0_that_was_used(ax):
    sizes, s0 = gs.plots.se_by_size(result(), ax=ax).collections[0].get_segments()[0].T
    assert_allclose(np.interp(result().clusters["size"], sizes, s0), result().clusters["s0"])


@pytest.mark.parametrize(
    ("name", "analysis", "options", "message"),
    [
        ("dendrogram", "sam", {}, "needs the result of cluster_score"),
        ("cat_vs_t", "sam", {}, "cat_score or car_score"),
        ("heatmap", "sam", {"module": 3}, "cluster_score"),
        ("heatmap", "sam", {"module": ["g1", "nobody"]}, "'nobody'"),
        ("module_response", "cluster_score", {"module": 10**6}, "no cluster"),
        ("volcano", "sam", {"fdr": 5}, "0.05 is 5%"),
    ],
)
def test_a_figure_that_does_not_apply_says_why(name, analysis, options, message, ax):
    with pytest.raises(gs.InputError, match=message):
        getattr(gs.plots, name)(result(analysis), ax=ax, **options)
