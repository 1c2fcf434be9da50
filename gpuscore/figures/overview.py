"""The figures of a report, by the names under which a result lists them."""

from collections.abc import Callable
from inspect import signature

from gpuscore.figures import close_ups, clusters, scores
from gpuscore.figures.chart import Chart
from gpuscore.figures.samples import SampleFigures
from gpuscore.figures.screen import screen_map
from gpuscore.results.reportable import Reportable

_MAX_FACTORS, _MAX_CLOSE_UPS = 3, 3
FIGURES: dict[str, Callable[..., Chart]] = {
    "cat_vs_t": scores.cat_vs_t,
    "cluster_vs_gene": clusters.cluster_vs_gene,
    "dendrogram": clusters.dendrogram,
    "false_vs_called": scores.false_vs_called,
    "genome": clusters.genome,
    "sam_plot": scores.sam_plot,
    "score_by_size": clusters.score_by_size,
    "screen_map": screen_map,
    "se_by_size": clusters.se_by_size,
    "set_plot": scores.set_plot,
    "volcano": scores.volcano,
}
CLOSE_UPS: dict[str, Callable[..., Chart]] = {
    "heatmap": close_ups.heatmap,
    "module_response": close_ups.module_response,
    "region": close_ups.region,
}


def checks(result: Reportable) -> tuple[list[Chart], list[str]]:
    """Return the diagnostic figures and the remarks on outliers."""
    of_samples = SampleFigures(result.checked_part, only_named=True)
    charts = [of_samples.components(by) for by in (None, *list(of_samples.factors)[:_MAX_FACTORS])]
    charts += map(of_samples.by_sample, of_samples.checks)
    if result.parts[0].run["permutations"]:
        charts.append(scores.p_histogram(result))
    return charts, result.describe_outliers()


def findings(result: Reportable, fdr: float) -> list[Chart]:
    figures = [FIGURES[name] for name in result.list_figures()]
    return [figure(result, **({"fdr": fdr} if "fdr" in signature(figure).parameters else {})) for figure in figures]


def leading(result: Reportable, fdr: float) -> list[Chart]:
    """Return close-ups of the first few groups, for the PDF. Without a called group, there is no region to draw."""
    groups = result.list_leading_groups(fdr)[:_MAX_CLOSE_UPS].tolist()
    names = [name for name in result.close_up_figures if groups or name != "region"]
    return [CLOSE_UPS[name](result, group, fdr=fdr) for group in groups or [None] for name in names]
