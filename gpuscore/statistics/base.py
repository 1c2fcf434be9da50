"""A scorer: the statistic d = r / (s + s0), and what a backend needs to know to compute it."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from gpuscore._util.arrays import Array, Bools, Floats, Ints, move, namespace, reciprocal, spans, to_host
from gpuscore._util.jit import jit
from gpuscore.model.design import Design, Draws


class Estimates(NamedTuple):
    effect: Array
    se: Array
    norms: Array
    #: Profiles × the response's directions. Their cosines stand in for the sign of an unsigned score.
    projections: Array


class RunningSums(NamedTuple):
    #: One row per step: a_k, b_k and 1/k.
    weights: Floats
    #: Bounds on the float32 errors of r and of s, for a profile of unit length.
    margins: Floats
    #: Whether each sum is kept in two parts, of which the smaller is carried into the larger every `CARRY` steps.
    carries: bool


class Source(NamedTuple):
    """A Python function to compile, and all else that its compiled code depends on."""

    function: Callable[..., Any]
    response_dimensions: int
    fingerprint: object


class Statistic:
    #: A backend takes the first of these four that is set. The formula is refitted to every labelling;
    refits = False
    #: or r = effect_unit · t and s = noise_unit · √RSS, from the products t with so many directions of the response;
    planes, effect_unit, noise_unit = 0, 1.0, 0.0
    #: or they are running sums;
    running_sums: RunningSums | None = None
    #: or a compiled function gives them.
    source: Source | None = None
    #: Units × planes: those directions, orthonormal.
    basis: Floats
    #: Roughly, multiply-adds per value and permutation.
    cost = 0.5
    #: The part of s that no permutation changes: a number, or one per gene. `observe` leaves it out.
    fixed_se: Any = 0.0
    #: r and d are computed on a scale near 1, and reported times the first of these. d takes the second as well.
    report_scale, score_factor = 1.0, 1.0
    #: What the permuted scores are multiplied by to allow for heteroscedasticity.
    widening = 1.0
    signed = True
    #: Whether s follows from `Job.norms`, which for some genes are below their profiles' lengths.
    has_reduced_norms = False

    def __init__(self, design: Design, ranks: bool) -> None:
        self.design = design
        self.ranks = ranks

    def changed(self, **attributes: Any) -> Self:
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    @property
    def score_scale(self) -> float:
        return self.report_scale * self.score_factor

    @property
    def is_linear(self) -> bool:
        """Whether r and s are those of least squares on the values."""
        return self.planes > 0 and not self.ranks

    def second_null(self) -> "tuple[Statistic, Floats] | None":
        """What the second null scores and each unit's largest factor, if the design needs one."""
        return None

    def gene_rows(self, units: Array) -> Array:
        """The rows whose means over a cluster's genes go to `profiles`."""
        return units if self.ranks else self.design.residuals(units)

    def profiles(self, means: Array) -> Array:
        if not self.ranks:
            return means
        host = to_host(means)
        ranks = average_ranks(host) if self.design.centred else compute_signed_ranks(host, self.design.sign_groups)
        return self.design.residuals(move(ranks, namespace(means)))

    def observe(self, profiles: Array) -> Estimates:
        raise NotImplementedError

    def permute(self, draws: Draws) -> Any:
        """The permuted responses, in the form that `scores` and this family's kernels take."""
        raise NotImplementedError

    def scores(self, profiles: Floats, offsets: Floats, responses: Any) -> Floats:
        """The reference formula in float64: profiles × permutations of r / (s + offset)."""
        raise NotImplementedError

    def class_contrasts(self, projections: Floats) -> Floats:
        """For a score without a sign, profiles × classes: each class's (adjusted) mean minus the overall mean."""
        raise NotImplementedError

    def is_mirror(self, draws: Draws) -> Bools:
        """Which relabellings leave every |d| as it is. Arbitrary profiles show that."""
        units = self.design.units
        probes = self.profiles(self.gene_rows(np.random.default_rng(0).standard_normal((6, units))))

        def sizes(rows: Any) -> Floats:
            return np.abs(self.scores(probes, np.ones(len(probes)), self.permute(Draws(rows, draws.flips))))

        observed = sizes(self.design.observed_draw(draws.flips).rows)
        parts = (np.abs(sizes(draws.rows[span]) - observed).max(axis=0) for span in spans(len(draws.rows), 4096))
        return np.concatenate(list(parts)) <= 1e-10 * observed.max()


def compute_signed_ranks(rows: Floats, groups: Ints) -> Floats:
    """Replace the norm of each group of adjacent columns by its rank within the row, and keep its direction.

    Groups of one column give Wilcoxon's signed ranks. Larger ones give spatial signed ranks, which do not depend on
    the basis of a subject's units.
    """
    if groups[-1] + 1 == len(groups):
        return np.sign(rows) * average_ranks(np.abs(rows))
    norms = np.sqrt(np.add.reduceat(rows**2, np.flatnonzero(np.diff(groups, prepend=-1)), axis=1))
    return rows * (average_ranks(norms) * reciprocal(norms))[:, groups]


def average_ranks(rows: Floats) -> Floats:
    """Ranks within rows. Values that differ only by the rounding of a mean are tied."""
    ranks = np.empty(rows.shape)
    _fill_ranks(rows, np.argsort(rows, axis=1), ranks)
    return ranks


@jit
def _fill_ranks(rows: Floats, order: Ints, ranks: Floats) -> None:
    width = rows.shape[1]
    for i in range(len(rows)):
        tolerance = 1e-14 * max(abs(rows[i, order[i, 0]]), abs(rows[i, order[i, width - 1]]))
        start = 0
        for stop in range(1, width + 1):
            if stop == width or rows[i, order[i, stop]] - rows[i, order[i, stop - 1]] > tolerance:
                for tied in range(start, stop):
                    ranks[i, order[i, tied]] = (start + stop + 1) / 2
                start = stop
