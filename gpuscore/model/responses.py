"""The public responses. Each names its variables, and turns their aligned values into a design."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError, check_number, counted, listing
from gpuscore._util.rounding import LARGEST, SMALLEST
from gpuscore.model.covariates import build_covariate_matrix, is_factor
from gpuscore.model.cox import FollowUp
from gpuscore.model.design import Design
from gpuscore.model.matrix import label_text
from gpuscore.model.regression import (
    Adjustments,
    describe_adjustment,
    firsts,
    is_constant_within,
    linear_design,
    regression,
)
from gpuscore.model.samples import (
    Variables,
    categories,
    check_class_sizes,
    control_first,
    indicators,
    numbers,
    single_column,
    statuses,
)


class Response:
    """Each argument that holds one value per sample may instead name columns of the sample table."""

    #: Those arguments, apart from `subjects`.
    variables: ClassVar[tuple[str, ...]] = ()
    #: Each sample's subject, if samples are not independent. False says that they all are.
    subjects: Any = None
    #: A sample table to use in place of the matrix's.
    data: Any = None

    def arguments(self, table: pd.DataFrame | None) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.variables}

    def get_tested_columns(self, table: Variables) -> list[pd.Series]:
        """Return the variables of `table` that the test is about."""
        return [table[name].iloc[:, 0] for name in self.variables[:1] if name in table]

    def is_averaged(self, argument: str, column: pd.Series, table: Variables) -> bool:
        """Whether a subject's samples may differ in this variable, and still become one."""
        return argument == "covariates" and not is_factor(column)

    def settings(self) -> dict[str, Any]:
        """For the record."""
        return {}

    def design(self, table: Variables, count: int) -> Design:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class TwoClass(Response):
    """Two classes. A positive score means higher than in the reference class.

    Parameters
    ----------
    labels : array_like or str
        Each sample's class. Here and below, a string names a column of the sample table.
    reference : optional
        The reference class. By default the first of `levels` or of an ordered Categorical; else the only label that
        names a control (control, ctrl, normal, healthy, untreated, vehicle, wt) or a baseline (pre, before,
        baseline); else the first in sorted order.
    levels : sequence, optional
        The classes to keep. By default all.
    blocks : array_like or str, optional
        Each sample's batch. Samples are permuted within blocks, and scores are adjusted for them.
    covariates : array_like, DataFrame, str or list of str, optional
        Variables to adjust for, one row per sample. Text and numbered batches are factors.
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> result = gs.sam(data, gs.TwoClass("class", covariates="quantity"), permutations=100)
    >>> result.run["positive_means"]
    'higher in treated than in control'
    """

    labels: Any
    reference: Any = None
    _: KW_ONLY
    levels: Sequence[Any] | None = None
    blocks: Any = None
    covariates: Any = None
    subjects: Any = None
    variables = ("labels", "blocks", "covariates")

    def design(self, table: Variables, count: int) -> Design:
        codes, names = _classes(table, self.levels, self.reference, two=True)
        title = f"{names[1]} ({codes.sum()} samples) against {names[0]} ({count - codes.sum()} samples)"
        direction = f"higher in {names[1]} than in {names[0]}"
        return regression("two_class", title, direction, codes, table, levels=names, classes=codes, is_difference=True)


@dataclass(frozen=True, eq=False)
class MultiClass(Response):
    """Two or more classes. Scores have no sign; the gene table has a contrast for each class.

    Parameters
    ----------
    labels : array_like or str
        Each sample's class. Here and below, a string names a column of the sample table.
    levels : sequence, optional
        The classes to keep. By default all.
    blocks : array_like or str, optional
        Each sample's batch. Samples are permuted within blocks, and scores are adjusted for them.
    covariates : array_like, DataFrame, str or list of str, optional
        Variables to adjust for, one row per sample. Text and numbered batches are factors.
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> result = gs.sam(data, gs.MultiClass(["a", "b", "c"] * 10), permutations=100)
    >>> list(result.genes.filter(like="contrast"))
    ['contrast_a', 'contrast_b', 'contrast_c']
    """

    labels: Any
    _: KW_ONLY
    levels: Sequence[Any] | None = None
    blocks: Any = None
    covariates: Any = None
    subjects: Any = None
    variables = ("labels", "blocks", "covariates")

    def design(self, table: Variables, count: int) -> Design:
        codes, names = _classes(table, self.levels, None, two=False)
        sizes = ", ".join(f"{name} ({size})" for name, size in zip(names, np.bincount(codes), strict=True))
        title = f"{len(names)} classes: {sizes}"
        response = indicators(codes)[:, 1:]
        return regression(
            "multi_class", title, "", codes, table, tested=response, levels=names, classes=codes, signed=False
        )


@dataclass(frozen=True, eq=False)
class Quantitative(Response):
    """A number per sample. A positive score means that the gene rises with it.

    Parameters
    ----------
    y : array_like or str
        Each sample's value. Here and below, a string names a column of the sample table.
    blocks : array_like or str, optional
        Each sample's batch. Samples are permuted within blocks, and scores are adjusted for them.
    covariates : array_like, DataFrame, str or list of str, optional
        Variables to adjust for, one row per sample. Text and numbered batches are factors.
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> result = gs.sam(data, gs.Quantitative("quantity"), permutations=100)
    >>> result.run["response"]
    'quantitative'
    """

    y: Any
    _: KW_ONLY
    blocks: Any = None
    covariates: Any = None
    subjects: Any = None
    variables = ("y", "blocks", "covariates")

    def design(self, table: Variables, count: int) -> Design:
        column = single_column(table, "y")
        y = numbers(column)
        if np.ptp(y) == 0:
            raise InputError(f"The response {str(column.name)!r} is constant ({y[0]:g}). Use one that varies.")
        if not SMALLEST <= np.ptp(y) <= LARGEST:
            raise InputError(f"The response {str(column.name)!r} spans {np.ptp(y):g}. Give it in other units.")
        title = f"the quantity {column.name} ({count} samples)"
        return regression("quantitative", title, f"rising with {column.name}", y, table)


@dataclass(frozen=True, eq=False)
class Survival(Response):
    """Times to an event or to censoring. A positive score means higher hazard.

    Parameters
    ----------
    time : array_like or str
        Each sample's follow-up time. Here and below, a string names a column of the sample table.
    event : array_like or str
        1 or true for an event, and 0 or false for censoring.
    blocks : array_like or str, optional
        Each sample's stratum.
    covariates : array_like, DataFrame, str or list of str, optional
        Genes are scored against the martingale residuals of Cox's model on these variables.
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> result = gs.sam(data, gs.Survival("time", "status"), permutations=100)
    >>> "log_hazard_ratio" in result.genes
    True
    """

    time: Any
    event: Any
    _: KW_ONLY
    blocks: Any = None
    covariates: Any = None
    subjects: Any = None
    variables = ("time", "event", "blocks", "covariates")

    def design(self, table: Variables, count: int) -> Design:
        column = single_column(table, "time")
        time, event = numbers(column), statuses(single_column(table, "event"))
        if (time < 0).any():
            raise InputError(
                f"Survival times cannot be negative, as they are for {listing(column.index[time < 0])}. "
                "Correct them, or mark them as missing (NA)."
            )
        if event.sum() < 2:
            raise InputError(
                f"Survival needs at least two events, and there are {event.sum():.0f}. "
                "Check that the status is 1 for an event and 0 for censoring."
            )
        adjust = Adjustments.of(table, count)
        return _survival_design(describe_adjustment(table, "stratified by"), time, event, adjust)


def _survival_design(adjustment: str, time: Floats, event: Floats, adjust: Adjustments) -> Design:
    direction, rest = "higher with higher hazard (shorter survival)", dict[str, Any]()
    if (subjects := adjust.subjects) is not None:
        if not all(is_constant_within(each, subjects) for each in (time, event, adjust.blocks)):
            raise InputError(
                "A subject has several survival times, statuses or strata. Give all of its samples the same; what "
                "differs between them can be a covariate."
            )
        time, event, adjust = time[firsts(subjects)], event[firsts(subjects)], adjust.average_by_subject()
        rest = {"members": subjects, "notes": (f"Tested on the means of the {len(time):,} subjects.",)}
    title = f"survival ({len(time)} {'subjects' if rest else 'samples'}, {event.sum():.0f} events){adjustment}"
    if len(time) < 3:
        raise InputError("Survival needs at least three samples.")
    assert adjust.blocks is not None
    nuisance = adjust.nuisance()
    rest["follow_up"] = follow_up = FollowUp.of(time, event, adjust.blocks, nuisance.of_covariates)
    if not (covariates := nuisance.of_covariates.shape[1]):
        return Design(
            "survival", title, direction, time, adjust.blocks, nuisance, np.zeros((len(time), 0)), event=event, **rest
        )
    residuals = follow_up.martingale_residuals()
    if covariates >= event.sum() or np.abs(residuals).max() < 1e-3:
        raise InputError(
            f"The covariates ({counted(covariates, 'column')}) explain the {event.sum():.0f} events entirely, so "
            "nothing is left to test. Use fewer, and none that follows from the survival time."
        )
    return linear_design("survival", title, direction, residuals, adjust, **rest)


@dataclass(frozen=True, eq=False)
class OneClass(Response):
    """Test whether each gene's mean differs from zero, as for log ratios.

    Parameters
    ----------
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Examples
    --------
    >>> import gpuscore as gs
    >>> import numpy as np
    >>> log_ratios = np.random.default_rng(0).standard_normal((400, 10))
    >>> log_ratios[:20] += 3
    >>> bool(gs.sam(log_ratios, gs.OneClass()).genes["q_value"][:20].max() < 0.05)
    True
    """

    _: KW_ONLY
    subjects: Any = None

    def design(self, table: Variables, count: int) -> Design:
        title, adjust = f"one class against zero ({count} samples)", Adjustments(None, np.zeros((count, 0)), [])
        return linear_design("one_class", title, "above zero", np.ones(count), adjust)


@dataclass(frozen=True, eq=False)
class Paired(Response):
    """Two classes with one sample of each in every pair. A sample without its partner is excluded.

    Parameters
    ----------
    labels : array_like or str
        Each sample's class. Here and below, a string names a column of the sample table.
    pairs : array_like or str
        Each sample's pair. The samples may be in any order.
    reference : optional
        The reference class. By default the first of `levels` or of an ordered Categorical; else the only label that
        names a control (control, ctrl, normal, healthy, untreated, vehicle, wt) or a baseline (pre, before,
        baseline); else the first in sorted order.
    levels : sequence, optional
        The classes to keep. By default all.
    covariates : array_like, DataFrame, str or list of str, optional
        Variables to adjust for, one row per sample. They enter as differences within pairs.
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> pairs = data.samples.groupby("class").cumcount()
    >>> result = gs.sam(data, gs.Paired("class", pairs), permutations=100)
    >>> result.run["draws"]
    'sign flips'
    """

    labels: Any
    pairs: Any
    reference: Any = None
    _: KW_ONLY
    levels: Sequence[Any] | None = None
    covariates: Any = None
    subjects: Any = None
    variables = ("labels", "pairs", "covariates")

    def design(self, table: Variables, count: int) -> Design:
        codes, names = _classes(table, self.levels, self.reference, two=True)
        pair_codes, pair_names = categories(single_column(table, "pairs"))
        members = np.bincount(2 * pair_codes + codes, minlength=2 * len(pair_names)).reshape(-1, 2)
        if (broken := (members != 1).any(axis=1)).any():
            first = int(broken.argmax())
            raise InputError(
                f"Every pair needs exactly one {names[0]} and one {names[1]} sample, but pair "
                f"{pair_names[first]!r} has {members[first, 0]} and {members[first, 1]}. "
                f"Correct or leave out the pairs {listing(np.array(pair_names)[broken])}."
            )
        pairs = np.lexsort((pair_codes, codes)).reshape(2, -1)
        covariates = build_covariate_matrix(table, count)
        title = f"{names[1]} against {names[0]} in {counted(len(pair_names), 'pair')}{describe_adjustment(table)}"
        direction = f"higher in {names[1]} than in {names[0]}"
        adjust = Adjustments(None, covariates[pairs[1]] - covariates[pairs[0]], [])
        rest: dict[str, Any] = {"levels": names, "classes": codes, "pairs": pairs, "is_difference": True}
        return linear_design("paired", title, direction, np.ones(len(pair_names)), adjust, **rest)


@dataclass(frozen=True, eq=False)
class Eigengene(Response):
    """For pattern discovery with `sam`: a principal component of the samples, in place of an outcome.

    Parameters
    ----------
    number : int
        Which component, counted from 1.
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> result = gs.sam(data, gs.Eigengene(1), permutations=100)
    >>> len(result.genes)
    400
    """

    number: int = 1
    _: KW_ONLY
    subjects: Any = None

    def design(self, table: Variables, count: int) -> Design:
        """Its quantity stands in until the values are prepared."""
        check_number("An Eigengene's number", self.number, 1, whole=True)
        if count < self.number + 3:
            raise InputError(f"Testing eigengene {self.number} needs {self.number + 3} samples, and there are {count}.")
        title = f"their eigengene {self.number} ({count} samples)"
        return regression("eigengene", title, "rising with the eigengene", np.arange(count), {})

    def settings(self) -> dict[str, Any]:
        return {"eigengene": self.number}


def _classes(table: Variables, levels: Any, reference: Any, *, two: bool) -> tuple[Ints, list[str]]:
    """Class codes and names, with the reference first where there are two."""
    column = single_column(table, "labels")
    codes, found = categories(column)
    if len(found) < 2:
        raise InputError(f"The response {str(column.name)!r} is constant: it has the one class {found[0]!r}.")
    if two and len(found) > 2:
        raise InputError(
            f"Two classes are needed, but {str(column.name)!r} has {len(found)}: {listing(found)}. "
            "Choose two with levels= (--levels), or compare them all with MultiClass (--multiclass)."
        )
    check_class_sizes(codes, found, "Correct the label, or leave the class out with levels= (--levels).")
    names = found if levels is None else list(dict.fromkeys(label_text(level) for level in levels))
    if two and levels is None:
        names = control_first(column, names)
    if reference is not None:
        if label_text(reference) not in names:
            raise InputError(f"The reference {reference!r} is not a class. The classes are {listing(names)}.")
        names = sorted(names, key=lambda name: name != label_text(reference))
    return np.array([names.index(name) for name in found])[codes], names
