"""Figures of one group of genes beside the response. `report/close_ups.js` fills in a view in the same way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints, reciprocal
from gpuscore._util.errors import InputError, counted, listing
from gpuscore.figures.chart import Axis, Chart, Marks, lines, points, require
from gpuscore.figures.labels import label, labels
from gpuscore.figures.view import MOST_LABELS, MOST_ROWS, View, view_of
from gpuscore.results.base import Result
from gpuscore.results.regions import RegionResult
from gpuscore.results.saveable import DEFAULT_FDR
from gpuscore.statistics.risk_set import kaplan_meier

type Module = int | str | Sequence[Any] | pd.Index | None
_TOP_GENES = 25
#: A region's figure has up to so many neighbours on each side, and the samples' dots if there are no more than so many.
_FLANK, MOST_DOTS = 3, 5000


def _choose(result: Result, module: Module, fdr: float) -> tuple[Ints, str]:
    """Rows of `values`, strongest first, and their title."""
    module = result.find_default_group(fdr) if module is None else module
    if module is None:
        rows: Ints = np.searchsorted(result.kept_rows, result.best_rows(min(_TOP_GENES, len(result.values))))
        return rows, f"The {counted(len(rows), 'strongest gene')}"
    if isinstance(module, str) or not np.iterable(module):
        rows, name = result.group(module)
        title = f"{label(name, 40)}: {counted(len(rows), 'gene')}"
    else:
        wanted = pd.Index(module)
        if len(unknown := wanted[~wanted.isin(result.values.index)]) or not len(wanted):
            raise InputError(
                f"module must list genes that were scored; these were not: {listing(unknown) or 'none given'}."
            )
        rows = np.flatnonzero(result.values.index.isin(wanted))
        title = label(wanted[0], 40) if len(rows) == 1 else counted(len(rows), "gene")
    return result.sort_members(rows, module), title


def heatmap(result: Result, module: Module = None, *, fdr: float = DEFAULT_FDR) -> Chart:
    """The module's strongest 300 genes, each in units of its standard deviation, with samples ordered by the response.

    `module` is a cluster's number, the name of a set or a region, or a list of gene ids. By default it is the first
    called set or region, or the largest of `modules(fdr)`; or else the best one; or the 25 strongest genes.
    """
    (rows, title), view = _choose(require(result, Result, "heatmap"), module, fdr), view_of(result)
    if len(rows) > MOST_ROWS:
        title, rows = f"{title} (the best {MOST_ROWS})", rows[:MOST_ROWS]
    is_negative = result.genes["score"].to_numpy()[result.kept_rows[rows]] < 0
    rows = rows[np.argsort(is_negative != is_negative[0], kind="stable")]
    values = result.get_observed_values(rows)[:, view.order]
    values = values - view.centred * _mean_observed(values, 1)[:, None]
    values *= reciprocal(np.sqrt(_mean_observed(values**2, 1)))[:, None]
    named = range(len(rows) if len(rows) <= MOST_LABELS else 0)
    up = Axis(
        "" if named else f"{result.row_noun.capitalize()}s",
        ticks=(named, labels(result.values.index[rows[: len(named)]], 19)),
    )
    assert view.heat_map.cells
    return view.heat_map._replace(title=title, y=up, cells=view.heat_map.cells._replace(values=values))


def module_response(result: Result, module: Module = None, *, fdr: float = DEFAULT_FDR) -> Chart:
    """The module's average against the response, unadjusted. For survival, Kaplan–Meier curves of its two halves.

    `module` is as for `heatmap`, except that by default a result without groups shows its strongest gene.
    """
    chart = create_response_charts(require(result, Result, "module_response"), module, fdr)[-1]
    return chart._replace(x=chart.x._replace(label=f"{chart.x.label}\n{chart.caption}".strip()))


def create_response_charts(result: Result, module: Module, fdr: float) -> list[Chart]:
    """Return the module's average against the response, and for survival its Kaplan–Meier curves too."""
    (rows, title), view = _choose(result, module, fdr), view_of(result)
    if module is None and result.find_default_group(fdr) is None:
        rows, title = rows[:1], label(result.values.index[rows[0]], 40)
    # At a common level, a gene's absence from a sample does not shift that sample's average.
    levels = _mean_observed(values := result.get_observed_values(rows), 1)
    average, chart = levels.mean() + _mean_observed(values - levels[:, None], 0), view.response
    observed = np.flatnonzero(~np.isnan(average))
    known = np.append(average, _compute_summaries(view, average, observed))
    missing = f"{len(average) - len(observed):,} of {len(average):,} values are missing, and not drawn. "
    chart = chart._replace(
        title=title,
        caption=missing * (len(observed) < len(average)) + chart.caption,
        y=chart.y._replace(label=chart.y.label + ", averaged" * (len(rows) > 1)),
        marks=[each._replace(y=known[each.y.astype(int)]) for each in chart.marks],
    )
    if view.curves is None or view.survival is None:
        return [chart]
    halves = np.array_split(observed[np.argsort(average[observed], kind="stable")], 2)[::-1]
    curves = (_curve(style, *view.survival[:, half]) for style, half in zip(view.curves.marks, halves, strict=True))
    return [chart, view.curves._replace(title=title, marks=[marks for curve in curves for marks in curve])]


def _mean_observed(values: Floats, axis: int) -> Floats:
    """As `np.nanmean`, without its warning where every value is missing."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.nansum(values, axis=axis) / np.where(counts > 0, counts, np.nan)


def _compute_summaries(view: View, values: Floats, observed: Ints) -> Floats:
    """Return the class means, or the ends of the regression line, from the `observed` samples."""
    if view.quantity is None:
        totals = (weights := view.summaries[:, observed]).sum(axis=1)
        return np.where(view.summaries.any(axis=1), weights @ values[observed] / np.where(totals, totals, np.nan), 0)
    centred = view.quantity - view.quantity[observed].mean()
    slope = centred[observed] @ values[observed] / ((centred[observed] ** 2).sum() or np.nan)
    return values[observed].mean() + slope * np.array([centred.min(), centred.max()])


def _curve(look: Marks, time: Floats, event: Floats) -> list[Marks]:
    times, _, surviving = kaplan_meier(time, event)
    censored = np.isin(times, time[event == 0])
    x, y = np.append(0, times.repeat(2)), np.append(1, surviving).repeat(2)[:-1]
    return [
        look._replace(x=x[None], y=y[None], key=f"{look.key} ({len(time)})"),
        points("ticks", times[censored], surviving[censored], look.colour, 6),
    ]


def with_flanks(result: RegionResult, firsts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """The first row of `places` that each region's figure shows, and the row after its last."""
    chromosomes, positions = result.places["chromosome"].array.codes, result.places["position"].to_numpy()
    reach = np.maximum(positions[firsts + sizes - 1] - positions[firsts], result.run["settings"]["max_gap"])

    def beside(ends: Ints, step: int) -> Ints:
        rows = ends[:, None] + step * np.arange(1, _FLANK + 1)
        inside = rows.clip(0, len(positions) - 1)
        near = (chromosomes[inside] == chromosomes[ends, None]) & (
            abs(positions[inside] - positions[ends, None]) <= reach[:, None]
        )
        return ends + step * (near & (rows == inside)).sum(axis=1)

    return beside(firsts, -1), beside(firsts + sizes - 1, 1) + 1


def region(result: RegionResult, name: str | None = None, *, fdr: float = DEFAULT_FDR) -> Chart:
    """A region's probes along the genome, by class or by a quantity's halves, with a few neighbours on each side.

    `name` is one of the index of `regions(fdr)`, or any stretch as "17:5000-9000". By default it is the strongest.
    """
    require(result, RegionResult, "region", "cluster_score with regions")
    if name is None and (name := next(iter(result.list_leading_groups(fdr)), None)) is None:
        raise InputError("No region is called at this FDR. Name a stretch, such as '17:5000-9000'.")
    inside, view = result.within(name), view_of(result)
    (first,), (stop,) = with_flanks(result, inside[:1], np.array([len(inside)]))
    places = result.places.iloc[first:stop]
    x, values = places["position"].to_numpy(), result.get_observed_values(places.index.to_numpy())
    ends = x[inside[[0, 0, -1, -1]] - first] + 0.02 * max(np.ptp(x), 1) * np.array([-1, -1, 1, 1])
    marks = [lines(ends, np.array([np.nanmin(values), np.nanmax(values)])[[0, 1, 1, 0]], "#EEEEEE", kind="areas")]
    for code, (key, colour) in enumerate(zip(view.groups.names, view.groups.colours, strict=True)):
        own = values[:, view.groups.codes == code]
        if values.size <= MOST_DOTS:
            marks.append(points("dots", x.repeat(own.shape[1]), own.ravel(), colour, 2))
        marks.append(lines(x, _mean_observed(own, 1), colour, 1.8, key=key))
    return view.region._replace(
        title=label(name, 50),
        x=Axis(f"Position on chromosome {places['chromosome'].iloc[0].removeprefix('chr')}"),
        marks=marks,
    )
