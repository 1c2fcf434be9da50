"""A design: the response and what it is adjusted for, as numbers."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Array, Floats, Ints, move, namespace
from gpuscore._util.errors import InputError
from gpuscore.model.cox import FollowUp
from gpuscore.model.nuisance import Nuisance


class Draws(NamedTuple):
    """Relabellings, one per row: unit j takes the response of unit `rows[b, j]`, or that factor if `flips`."""

    rows: Array
    flips: bool

    def apply(self, response: Array) -> Array:
        response = move(response, namespace(self.rows))
        return self.rows * response if self.flips else response[self.rows]


class SubjectUnits(NamedTuple):
    """The linear map from repeated measures to units. `model/subject_design.py` builds it."""

    #: The same test with one row per sample, as if the samples were independent.
    sample_design: "Design"
    #: The subject code of each sample, and of each unit. A subject with no information on the test has no unit.
    sample_subjects: Ints
    unit_subjects: Ints
    #: Samples × units: `values @ reduction` is the matrix to score.
    reduction: Floats
    #: The working correlation within subjects. 1 means fixed subject effects.
    correlation: float


@dataclass(frozen=True, eq=False)
class Design:
    """Arrays have one row per unit: a sample, a time course, a pair of either, or a contrast within a subject."""

    #: Its name in the record. Code asks the fields below, and never this.
    kind: str
    #: The comparison in words, and what a positive score means.
    title: str
    direction: str
    #: Class codes, the quantity, the survival time, or ones.
    y: Floats
    blocks: Ints
    nuisance: Nuisance
    #: The response's residuals on `nuisance`, one column for each degree of freedom that it has.
    contrast: Floats
    has_covariates: bool = False
    #: False where the units have no intercept, and the null flips signs.
    centred: bool = True
    #: False where the response has several directions, so that a score has no sign.
    signed: bool = True
    event: Floats | None = None
    levels: list[str] = field(default_factory=list)
    #: The class of each column before pairing.
    classes: Ints | None = None
    #: For pairs: the columns of the reference members, and those of their partners.
    pairs: Ints | None = None
    #: For survival, if each unit is a subject's mean: the subject of each column.
    members: Ints | None = None
    #: For linear models in which a subject has several columns.
    subjects: SubjectUnits | None = None
    #: Whether r is a difference between means, which on logarithms is a fold change.
    is_difference: bool = False
    #: Without classes: how many of the leading variables are factors by which to draw the samples.
    drawn_by: int = 0
    #: For survival, even where its residuals are scored as a quantity.
    follow_up: FollowUp | None = None
    notes: tuple[str, ...] = ()
    #: With factors among the covariates: the units that share a block and a level of each.
    cells: Ints | None = None
    #: With numeric covariates: `nuisance` without them.
    factor_nuisance: Nuisance | None = None
    #: What each unit's values are multiplied by. `nuisance` and `contrast` have been already.
    weights: Floats | None = None

    @property
    def units(self) -> int:
        return len(self.y)

    @property
    def dof(self) -> int:
        return self.units - 2 if self.event is not None else self.units - self._parameters

    @property
    def _parameters(self) -> int:
        return self.nuisance.rank + self.contrast.shape[1]

    @property
    def compares_means(self) -> bool:
        """Those of classes, or one with zero."""
        return self.classes is not None or self.tests_level

    @property
    def tests_level(self) -> bool:
        """Whether the values' mean is held against zero."""
        if self.subjects is not None:
            return self.subjects.sample_design.tests_level
        return not self.centred and self.pairs is None

    @property
    def adjusted(self) -> bool:
        return self.nuisance.rank > self.centred or self.subjects is not None

    @property
    def sign_groups(self) -> Ints:
        """Codes from 0. Units with the same code share one sign flip, or one multiplier of the wild bootstrap."""
        if self.subjects is None:
            return np.arange(self.units)
        return np.unique(self.subjects.unit_subjects, return_inverse=True)[1]

    def compute_factor_leverages(self) -> Floats:
        """Return each unit's leverage from the intercept, the blocks and the factors.

        Numeric covariates would concentrate the wild bootstrap on the few samples with extreme values.
        """
        if self.subjects is not None:
            return np.full(self.units, 1 / self.units)
        if self.factor_nuisance is None:
            return self.nuisance.leverages()
        factors = self.factor_nuisance if self.weights is None else self.factor_nuisance.weighted(self.weights)
        return factors.leverages()

    def observed_draw(self, flips: bool = False) -> Draws:
        """The relabelling that changes nothing."""
        return Draws((np.ones(self.units, dtype=int) if flips else np.arange(self.units))[None], flips)

    def by_unit(self, values: Array) -> Array:
        """From the columns: the subjects' units or means, or the pairs' differences."""
        if self.subjects is not None:
            return values @ move(self.subjects.reduction, namespace(values))
        if self.members is not None:
            return values @ move(averaging(self.members).T, namespace(values))
        if self.pairs is None:
            return values
        reference, partner = move(self.pairs, namespace(values))
        return values.take(partner, axis=1) - values.take(reference, axis=1)

    def residuals(self, rows: Array) -> Array:
        if self.centred:  # First and apart, so that a large mean costs no precision.
            rows = rows - rows.mean(axis=1, keepdims=True)
        if self.weights is not None:
            return self.nuisance.remove(rows * move(self.weights, namespace(rows)))
        return self.nuisance.remove(rows) if self.adjusted else rows

    def weighted(self, weights: Floats) -> "Design":
        nuisance = self.nuisance.weighted(weights)
        return replace(self, nuisance=nuisance, contrast=nuisance.remove(self.contrast.T * weights).T, weights=weights)


def averaging(members: Ints) -> Floats:
    """Groups × members."""
    groups = np.arange(members.max() + 1)[:, None] == members
    return groups / groups.sum(axis=1, keepdims=True)


def residual_contrast(response: Floats, nuisance: Nuisance) -> Floats:
    """The response's residuals, after checking that something is left to test."""
    units, width = response.shape
    if units - nuisance.rank - width < 1:
        raise InputError(
            f"{units} samples (or pairs, or subjects) cannot carry {nuisance.rank + width} parameters for the mean, "
            "the response, the blocks and the covariates: no degree of freedom is left. Use fewer covariates "
            "or blocks (a text column takes one parameter per level), or more samples."
        )
    contrast = nuisance.remove(response.T).T
    if np.linalg.svd(contrast / np.linalg.norm(response, axis=0), compute_uv=False).min() < 1e-7:
        raise InputError(
            "The covariates or blocks determine the response, so their effects cannot be told apart. "
            "Remove the one that is confounded with it."
        )
    return contrast
