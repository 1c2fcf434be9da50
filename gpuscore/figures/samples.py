"""Figures of the sample checks and the principal components."""

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Bools, Floats, Ints, reciprocal
from gpuscore._util.errors import InputError, check_choice
from gpuscore.figures.chart import GREY, INK, SERIES, Axis, Chart, Marks, lines, points, require
from gpuscore.figures.labels import label, labels
from gpuscore.figures.view import Groups, colours_of, groups_of, sample_dots
from gpuscore.model.samples import categories
from gpuscore.results.base import Result
from gpuscore.results.sample_checks import MAX_NAMED_SAMPLES, select_subsample


class SampleFigures:
    def __init__(self, result: Result, *, only_named: bool = False) -> None:
        """With `only_named`, only the columns that the analysis named can colour the samples."""
        self.result, self.groups = result, groups_of(result)
        recorded = pd.DataFrame(index=result.samples.index) if result.by_sample is None else result.by_sample
        unnamed = pd.DataFrame() if only_named else recorded.drop(columns=["depth", "gaps"], errors="ignore")
        given = [*result.samples.iloc[:, 1:].items(), *unnamed.items()]
        tested = max(result.run["drawn_by"] - 1, "event" in result.run["variables"])
        self.factors = {
            str(name): column
            for name, column in given[tested:]
            if 1 < column.nunique() <= min(len(SERIES), len(column) // 2) and column.notna().all()
        }
        self.checks = result.sample_checks
        self._components = _components(result.values.iloc[select_subsample(result)].to_numpy())

    def components(self, by: str | None = None) -> Chart:
        (x, y), shares = self._components
        groups = self.groups
        if by is not None:
            codes, names = categories(self.factors[by])
            groups = Groups(codes, labels(names, 26), colours_of(len(names)))
        is_outlier = np.logical_or.reduce([check.is_outlier for check in self.checks.values()])
        return Chart(
            "Main components" + ("" if by is None else f", by {label(by)}"),
            "Samples that are alike lie close together. Point at one for its name."
            if by is None
            else "The design allows for these groups."
            if by in map(str, self.result.samples)
            else "The design does not allow for these groups. If they lie apart, it should.",
            Axis(f"Component 1: {shares[0]:.0%} of the variance"),
            Axis(f"Component 2: {shares[1]:.0%}"),
            [*sample_dots(self.result, x, y, groups), self._named(x, y, is_outlier)],
        )

    def by_sample(self, name: str) -> Chart:
        check, x = self.checks[name], np.argsort(self.groups.codes, kind="stable").argsort() + 1
        marks = [
            *sample_dots(self.result, x, check.values, self.groups),
            self._named(x, check.values, check.is_outlier),
        ]
        marks.insert(0, lines([0, len(x) + 1], check.references[0], GREY, 0.8))
        low, high = np.quantile((np.log if check.log else np.array)([*check.values, *check.references]), [0, 1])
        margin = 0.05 * (high - low) or 1
        limits = (np.exp if check.log else np.array)([low - margin, high + margin])
        across = Axis(f"{len(x):,} samples", (0, len(x) + 1), ([], []))
        return Chart(check.title, check.caption, across, Axis(check.unit, tuple(limits), log=check.log), marks)

    def _named(self, x: Floats | Ints, y: Floats, is_outlier: Bools) -> Marks:
        rows = np.flatnonzero(is_outlier)[:MAX_NAMED_SAMPLES]
        return points("names", x[rows], y[rows], INK, 8, texts=labels(self.result.samples.index[rows], 18))


def _components(rows: Floats) -> tuple[Floats, list[float]]:
    """The first two, by a few rounds of subspace iteration, and their shares of the variance."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    rows = rows * reciprocal(np.linalg.norm(rows))
    basis = np.cos(np.outer(np.arange(rows.shape[1]), np.arange(1, 13)) ** 1.5)
    for _ in range(12):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    projected = rows @ basis
    variances, turns = np.linalg.eigh(projected.T @ projected)
    variances, scores = variances[:-3:-1].clip(0), (basis @ turns[:, :-3:-1]).T
    scores *= np.where((scores**3).sum(axis=1, keepdims=True) < 0, -1, 1)
    return scores * np.sqrt(variances[:, None] * rows.shape[1]), variances.tolist()


def components(result: Result, by: str | None = None) -> Chart:
    """The samples' two main components, coloured by the response, or `by` a block, a covariate or a batch."""
    checks = SampleFigures(require(result, Result, "components"))
    if by is not None and not checks.factors:
        raise InputError("This result has no block, covariate or batch with 2 to 10 levels.")
    if by is not None:
        check_choice("by", by, list(checks.factors))
    return checks.components(by)


def by_sample(result: Result, check: str = "noise") -> Chart:
    """Each sample's "noise", "depth" (or level), "gaps", or "fit" to its class. Those that stand out are named."""
    checks = SampleFigures(require(result, Result, "by_sample"))
    check_choice("check", check, list(checks.checks))
    return checks.by_sample(check)
