"""The linear model that every response but plain survival comes down to."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore.model.covariates import build_covariate_matrix, select_factors
from gpuscore.model.design import Design, averaging, residual_contrast
from gpuscore.model.nuisance import Nuisance
from gpuscore.model.samples import Variables, categories, combinations
from gpuscore.model.subject_design import build_subject_design


class Adjustments(NamedTuple):
    """What a test is adjusted for, by sample."""

    #: None where the mean itself is tested.
    blocks: Ints | None
    covariates: Floats
    #: The factors among the covariates, and the subjects if any has several samples.
    factors: list[pd.Series]
    subjects: Ints | None = None
    #: A model's tested factors. Their untested contrasts are among the covariates.
    tested_factors: Sequence[pd.Series] = ()

    @classmethod
    def of(cls, table: Variables, count: int) -> "Adjustments":
        blocks = (
            combinations([each for _, each in table["blocks"].items()]) if "blocks" in table else np.zeros(count, int)
        )
        subjects = categories(table["subjects"].iloc[:, 0])[0] if "subjects" in table else np.arange(count)
        return cls(
            blocks,
            build_covariate_matrix(table, count),
            select_factors(table),
            subjects if subjects.max() + 1 < count else None,
        )

    def nuisance(self) -> Nuisance:
        covariates = self.covariates
        if self.blocks is None:
            return Nuisance(None, covariates)
        # Centring a constant would leave its rounding errors.
        covariates = covariates[:, np.ptp(covariates, axis=0) > 1e-12 * np.abs(covariates).max(axis=0)]
        return Nuisance(self.blocks, covariates - covariates.mean(axis=0))

    def build_factor_nuisance(self) -> Nuisance | None:
        """Return the nuisance terms without the numeric covariates, or None if there are none of those."""
        strata = combinations([np.zeros(len(self.covariates), int), *self.factors, *self.tested_factors])
        is_discrete = np.isclose(self.covariates, self.covariates[firsts(strata)][strata], 1e-9, 0).all(axis=0)
        return None if is_discrete.all() else self._replace(covariates=self.covariates[:, is_discrete]).nuisance()

    def average_by_subject(self) -> "Adjustments":
        """Return the adjustments with one row per subject. Blocks must be constant within subjects."""
        assert self.subjects is not None and self.blocks is not None
        first = firsts(self.subjects)
        kept = [each.iloc[first] for each in self.factors if is_constant_within(categories(each)[0], self.subjects)]
        return Adjustments(self.blocks[first], averaging(self.subjects) @ self.covariates, kept)


def firsts(groups: Ints) -> Ints:
    return np.unique(groups, return_index=True)[1]


def is_constant_within(values: Any, groups: Ints) -> bool:
    return bool((values == values[firsts(groups)][groups]).all())


def describe_adjustment(table: Variables, blocked: str = "within blocks of") -> str:
    phrases = {"blocks": blocked, "covariates": "adjusted for"}
    return "".join(
        f", {phrase} {', '.join(map(str, table[name].columns))}" for name, phrase in phrases.items() if name in table
    )


def regression(kind: str, title: str, direction: str, y: Any, table: Variables, **rest: Any) -> Design:
    """The test of `y`, adjusted for the table's blocks, covariates and subjects."""
    return linear_design(kind, title + describe_adjustment(table), direction, y, Adjustments.of(table, len(y)), **rest)


def linear_design(
    kind: str, title: str, direction: str, y: Any, adjust: Adjustments, tested: Floats | None = None, **rest: Any
) -> Design:
    """`tested` has the tested columns, if they are not `y`. `rest` are further fields of the design."""
    y, centred = y.astype(float), adjust.blocks is not None
    tested = y[:, None] if tested is None else tested
    nuisance = adjust.nuisance()
    contrast = residual_contrast(tested - tested.mean(axis=0) if centred else tested, nuisance)
    blocks = np.zeros(len(y), int) if adjust.blocks is None else adjust.blocks
    cells = combinations([blocks, *adjust.factors]) if adjust.factors and centred else None
    has_covariates = adjust.covariates.shape[1] > 0 if centred else nuisance.rank > 0
    rest |= {"cells": cells, "factor_nuisance": adjust.build_factor_nuisance()}
    design = Design(kind, title, direction, y, blocks, nuisance, contrast, has_covariates, centred, **rest)
    return design if adjust.subjects is None else build_subject_design(design, adjust.subjects)
