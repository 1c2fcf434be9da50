"""Tiny cases on which a GPU must agree with `numpy` before it is trusted with a job."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Floats, Ints, move, to_host
from gpuscore._util.errors import DeviceError
from gpuscore.backends.base import CANDIDATES, Backend, Job, Permuter, Precision, Queries
from gpuscore.backends.observed import measure, node_means
from gpuscore.backends.reference import NumpyBackend
from gpuscore.model.design import Draws
from gpuscore.model.responses import Quantitative, Survival
from gpuscore.model.sets import SetNodes
from gpuscore.model.tree import TreeNodes
from gpuscore.statistics.base import Statistic
from gpuscore.statistics.projection import Projection
from gpuscore.statistics.risk_set import RiskSet

_GENE_COUNT, _SAMPLE_COUNT, _PERMUTATION_COUNT = 140, 16, 10
_THRESHOLDS = np.array([0, 0.5, 1, 1.5])


class _Case:
    """Seeded data. With `_SAMPLE_COUNT` samples, no score lies within rounding of a threshold."""

    def __init__(self, sample_count: int) -> None:
        rng = np.random.RandomState(1)
        self.values: Floats = rng.standard_normal((_GENE_COUNT, sample_count))
        y, event = (
            pd.DataFrame(column) for column in (rng.exponential(size=sample_count), np.arange(sample_count) % 2)
        )
        self.draws = Draws(np.argsort(rng.rand(_PERMUTATION_COUNT, sample_count), axis=1), flips=False)
        self.projection = Projection(Quantitative(y).design({"y": y}, sample_count))
        self.risk_set = RiskSet(Survival(y, event).design({"time": y, "event": event}, sample_count))
        children, sizes = np.arange(2 * _GENE_COUNT - 2).reshape(-1, 2), [1] * _GENE_COUNT
        for left, right in children:
            sizes.append(sizes[left] + sizes[right])
        self.tree = TreeNodes(np.column_stack([children, np.arange(_GENE_COUNT - 1.0), sizes[_GENE_COUNT:]]))

    def build_jobs(self, statistic: Statistic, backend: Backend) -> tuple[Job, Job]:
        """One over the tree, and one over the ranked genes."""
        means = node_means(move(self.values, backend.xp), statistic, self.tree, backend)
        scored = measure(means, statistic, backend, _GENE_COUNT).scored(0.1)
        common: dict[str, Any] = {"thresholds": _THRESHOLDS, "permutations": _PERMUTATION_COUNT}
        tree_job, gene_job = scored.job(self.tree, _THRESHOLDS), scored.part(slice(_GENE_COUNT)).lone()
        return (
            replace(tree_job, gene_thresholds=np.full(_GENE_COUNT, 0.75), **common),
            replace(gene_job, grouping=SetNodes.ranked(gene_job.gene_thresholds), **common),
        )

    def iter_tallies(self, permuter: Permuter) -> Iterator[tuple[str, Array]]:
        histogram, exceedances, maxima, misses = map(to_host, permuter.tally(permuter.prepare(self.draws)))
        yield "counts of winners", np.cumsum(histogram[::-1])[::-1][permuter.bins(_THRESHOLDS)]
        yield "counts of exceedances", exceedances
        yield "largest scores", maxima
        yield "step-down counts", misses


def check_backend(backend: Backend) -> None:
    reference, case = NumpyBackend(backend.workers, None), _Case(_SAMPLE_COUNT)
    for (name, actual), (_, expected) in zip(_iter_answers(case, backend), _iter_answers(case, reference), strict=True):
        if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=1e-3, atol=1e-4):
            raise DeviceError(
                f"{backend.device} failed the self-check: its {name} differ from the numpy backend's. "
                "Nothing was computed on it. Use backend='cpu', and check the card with make gpu-check."
            )


def _iter_answers(case: _Case, backend: Backend) -> Iterator[tuple[str, Array]]:
    for statistic in (case.projection, case.risk_set):
        tree_job, gene_job = case.build_jobs(statistic, backend)
        yield "observed scores", gene_job.gene_thresholds
        yield from case.iter_tallies(permuter := backend.permuter(tree_job))
        scores = backend.sort_rows(permuter.scores(permuter.prepare(case.draws)))
        yield "ranks of permuted scores", backend.count_below(scores, _THRESHOLDS[1:])
        yield from case.iter_tallies(backend.permuter(gene_job))
    among = np.arange(_GENE_COUNT, dtype=np.int32)
    queries = Queries(case.values, case.values[:, :0], among[:3], np.ones(3), among[:3])
    candidates, _ = backend.index(case.values).search(queries, among, Precision(np.float32, 0))
    yield "nearest neighbours", np.sort(candidates)


def verify_permuter(make_permuter: Callable[[Job], Permuter], backend: Backend, sample_count: int) -> bool:
    """Whether a kernel that is compiled for `sample_count` gives upper bounds within rounding of `numpy`'s tallies."""
    reference, case = NumpyBackend(backend.workers, None), _Case(sample_count)
    for job in case.build_jobs(case.projection, reference):
        answers = zip(case.iter_tallies(make_permuter(job)), case.iter_tallies(reference.permuter(job)), strict=True)
        for (_, actual), (_, expected) in answers:
            if actual.dtype.kind == "f":
                if not ((expected <= actual) & (actual <= 1.001 * expected)).all():
                    return False
            elif np.abs(actual - expected).sum() > 2:  # A score may lie within the margin of a threshold.
                return False
    return True


def verify_search(find_candidates: Callable[[Floats, Floats], Ints], width: int) -> bool:
    """Whether a kernel that is compiled for `width` ranks points correctly. These have exact products."""
    points = np.random.default_rng(1).integers(-32, 32, (_GENE_COUNT, width)).astype(np.float32)
    vectors = points[:70]
    products = vectors @ points.T
    found = np.take_along_axis(products, find_candidates(vectors, points), axis=1)
    return np.array_equal(found, -np.sort(-products)[:, :CANDIDATES])
