"""The named methods of `impute=`. By default nothing is imputed."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuscore._util.arrays import Floats, Ints, row_dots, spans, to_host
from gpuscore._util.errors import InputError, listing
from gpuscore._util.progress import Progress
from gpuscore.backends.base import Queries
from gpuscore.backends.neighbours import Neighbours, padded_width
from gpuscore.model.step import Step, step
from gpuscore.model.study import Study
from gpuscore.prepare.censoring import estimate_quantile_limits
from gpuscore.prepare.genes import Genes

NEIGHBOURS = 10
#: The most genes among which they are sought. More would take time in proportion, and fill hardly better.
MOST_DONORS = 20_000


def impute(genes: Genes, method: str, study: Study, progress: Progress, memoize: Callable[..., Any]) -> list[Step]:
    """Fill the missing values of `genes`, and exclude the genes for which `method` cannot."""
    if method == "neighbours":
        is_observed, classes = to_host(~genes.backend.xp.isnan(genes.values)), study.sample_classes()
        for code, name in enumerate(() if classes is None else study.design.levels):
            genes.drop(is_absent := ~is_observed[:, classes == code].any(axis=1), f"no value in class {name}")
            is_observed = is_observed[~is_absent]
        genes.drop(genes.gaps > len(genes.samples) // 2, "more than half of the values are missing")
    values, is_incomplete = to_host(genes.values.copy()), genes.gaps > 0
    counts = {"gaps": int(genes.gaps.sum()), "genes": int(is_incomplete.sum())}
    if method == "low":  # The highest limit, since a sample with more loaded detects more.
        limit = float(np.nanmax(estimate_quantile_limits(values)))
        values[is_incomplete] = np.fmax(values[is_incomplete], limit)
        genes.replace(values)
        genes.drop(is_incomplete & (genes.high == limit), "never above the detection limit")
        return [step("below_detection", limit=limit, **counts)]
    if not is_incomplete.any():
        return []
    if (is_empty := np.isnan(values).mean(axis=0) > 0.8).any():
        raise InputError(
            f"More than 80% of the values are missing in the samples {listing(genes.samples[is_empty])}, "
            "too many to impute. Remove those samples."
        )
    # Where the mean itself is tested, filling in the mean would count the same evidence twice.
    fill = partial(_impute_neighbours, values, genes, progress, add_mean=not study.tests_level)
    genes.replace(memoize("imputed", fill, genes.rows, study.tests_level))
    return [step("imputed_around_zero" if study.tests_level else "imputed", neighbours=NEIGHBOURS, **counts)]


def _impute_neighbours(values: Floats, genes: Genes, progress: Progress, *, add_mean: bool) -> Floats:
    """Fill the gaps in place with the mean of the gene's neighbours' centred values, plus its own mean if `add_mean`.

    With x centred and 0 in the gaps, and m marking what was observed, the mean squared difference of two
    genes over their shared samples is −[−x², 2x, −m]·[m', x', x'²] / (m·m'): a search like the tree's.
    """
    (count, samples), gaps, backend = values.shape, genes.gaps, genes.backend
    width, targets = padded_width(samples), np.flatnonzero(gaps)

    def survey(span: slice) -> Floats:
        means, rows = values[span].mean(axis=1), np.flatnonzero(gaps[span])
        means[rows] = np.nanmean(values[span][rows], axis=1)
        return np.stack([means, np.maximum(genes.high[span] - means, means - genes.low[span])])

    means, reaches = np.hstack(backend.workers.map(survey, spans(count, max(1, 2**17 // samples))))
    # A power of two keeps the squares within float32, and changes no digit.
    scale = 2.0 ** np.frexp(reaches.max())[1]

    def as_points(some: Ints) -> Floats:
        points, rows = np.zeros((len(some), 3, width)), (values[some] - means[some, None]) / scale
        points[:, 0, :samples] = ~np.isnan(rows)
        points[:, 1, :samples] = np.nan_to_num(rows, copy=False)
        np.square(points[:, 1], out=points[:, 2])
        return points

    # Evenly over the genes' ranges, so that every gene has some like it, and their order does not matter.
    donors = np.sort(np.argsort(reaches)[np.linspace(0, count - 1, min(count, MOST_DONORS)).round().astype(int)])
    points, places = as_points(donors), np.full(count, -1, dtype=np.int32)
    places[donors] = everyone = np.arange(len(donors), dtype=np.int32)
    neighbours, seen, centred = Neighbours(points.reshape(len(donors), -1), backend), points[:, 0], points[:, 1]
    fewest_shared = np.maximum(samples - gaps - gaps.max(), 1)
    with progress.bar("Imputing", len(targets)) as advance:
        for span in spans(len(targets), neighbours.index.batch_size(len(donors))):
            some = targets[span]
            m, x, x2 = as_points(some).transpose(1, 0, 2)
            scales = 6 * row_dots(x, x) / fewest_shared[some] + 1e-30
            queries = Queries(
                np.hstack([-x2, 2 * x, -m]),
                np.ascontiguousarray(m),
                np.arange(len(some), dtype=np.int32),
                scales,
                places[some],
            )
            found = neighbours.find(queries, everyone, NEIGHBOURS)[0]
            rows, columns = np.nonzero(m[:, :samples] == 0)
            cells = found[rows], columns[:, None]
            weights = seen[cells] * (found[rows] >= 0)
            borrowed = row_dots(weights, centred[cells]) / np.maximum(weights.sum(axis=1), 1)
            values[some[rows], columns] = add_mean * means[some[rows]] + scale * borrowed
            advance(len(some))
    return values
