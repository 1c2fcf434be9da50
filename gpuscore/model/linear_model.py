"""`Model`: a response that is given as a formula and a test."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError, listing
from gpuscore.model.covariates import get_subjects, is_factor_covariate
from gpuscore.model.design import Design
from gpuscore.model.formula import ModelMatrix, Term, is_in_c, is_text, mentions, model_matrix, terms_with, variables_of
from gpuscore.model.hypothesis import Hypothesis, parse_test
from gpuscore.model.nuisance import Nuisance
from gpuscore.model.regression import Adjustments, describe_adjustment, linear_design
from gpuscore.model.responses import Response
from gpuscore.model.samples import ColumnNames, Variables, categories, check_class_sizes, indicators, named_column


@dataclass(frozen=True, eq=False)
class Model(Response):
    """A linear model of the samples, and the hypothesis to test in it.

    Parameters
    ----------
    formula : str
        As in R, such as "~ batch + group * dose". It is run as code, so never take one from an untrusted source.
    test : str or sequence of str
        A term, such as "group:dose"; a contrast of the model's columns, such as "group[b] - group[a]"; or a list of
        them, which are tested together.
    data : DataFrame, optional
        The sample table. By default the matrix's own.
    blocks : array_like or str, optional
        Each sample's batch. Samples are permuted within blocks, and scores are adjusted for them.
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> result = gs.sam(data, gs.Model("~ quantity + status", test="quantity"), permutations=100)
    >>> len(result.genes)
    400
    """

    formula: str
    _: KW_ONLY
    test: str | Sequence[str]
    data: pd.DataFrame | None = None
    blocks: Any = None
    subjects: Any = None

    def __post_init__(self) -> None:
        if not self._tests or not all(isinstance(each, str) and each.strip() for each in (self.formula, *self._tests)):
            raise InputError('A Model takes its formula and its test as text: Model("~ batch + group", test="group").')
        if not isinstance(self.data, pd.DataFrame | None):
            raise InputError(f"data must be a DataFrame with one row per sample, not a {type(self.data).__name__}.")

    @property
    def _tests(self) -> list[str]:
        return list(self.test) if isinstance(self.test, list | tuple) else [self.test]  # type: ignore[list-item]

    def settings(self) -> dict[str, Any]:
        return {"formula": self.formula, "test": ", ".join(self._tests)}

    def _is_tested(self, name: str) -> bool:
        return any(mentions(test, name) or (" " in name and name in test) for test in self._tests)

    def _is_factor(self, column: pd.Series) -> bool:
        return is_text(column) or is_in_c(self.formula, str(column.name))

    def arguments(self, table: pd.DataFrame | None) -> dict[str, Any]:
        """The tested variables come first, and numbers before factors: figures draw the samples by the first."""
        names = variables_of(self.formula, table)
        names.sort(key=lambda name: (not self._is_tested(name), self._is_factor(named_column(table, name).dropna())))
        return {"terms": ColumnNames(names) or None, "blocks": self.blocks}

    def get_tested_columns(self, table: Variables) -> list[pd.Series]:
        return [column for label, column in table.get("terms", pd.DataFrame()).items() if self._is_tested(str(label))]

    def is_averaged(self, argument: str, column: pd.Series, table: Variables) -> bool:
        name = str(column.name)
        if argument != "terms" or self._is_factor(column) or self._is_tested(name):
            return False
        names = [*map(str, table["terms"].columns)]
        if self._is_integer_factor(column, names, get_subjects(table)):
            return False
        tested = [parts for each in names if self._is_tested(each) for parts in terms_with(self.formula, each, names)]
        return not any(parts in tested for parts in terms_with(self.formula, name, names))

    def _is_integer_factor(self, column: pd.Series, names: list[str], subjects: pd.Series | None) -> bool:
        """Return whether a numeric variable is only adjusted for, as a bare main effect, and looks like a batch."""
        name = str(column.name)
        if self._is_factor(column) or self._is_tested(name) or terms_with(self.formula, name, names) != [[name]]:
            return False
        return is_factor_covariate(column, subjects)

    def _find_integer_factors(self, table: Variables) -> list[Hashable]:
        variables, subjects = table.get("terms", pd.DataFrame()), get_subjects(table)
        if "unmerged terms" in table and subjects is not None:
            variables = table["unmerged terms"]
            subjects = subjects.iloc[variables.index]
        names = [*map(str, variables.columns)]
        return [label for label, column in variables.items() if self._is_integer_factor(column, names, subjects)]

    def _parse_model(self, table: Variables, count: int, blocks: Ints | None) -> tuple[ModelMatrix, Hypothesis]:
        # The mean of a logarithm is not the logarithm of the mean, so it is the model's columns that are averaged.
        unmerged = table.get("unmerged terms")
        variables = table.get("terms", pd.DataFrame(index=range(count))) if unmerged is None else unmerged
        model = model_matrix(self.formula, variables)
        if unmerged is not None:
            model = model._replace(values=pd.DataFrame(model.values, unmerged.index).groupby(level=0).mean().to_numpy())
        if not _spans_the_mean(model.values):
            raise InputError(f"The formula {self.formula!r} has no intercept, and no factor in its place. Add one.")
        return model, parse_test(self._tests, model, blocks if "blocks" in table else None)

    def design(self, table: Variables, count: int) -> Design:
        adjust, name = Adjustments.of(table, count), ", ".join(self._tests)
        model, hypothesis = self._parse_model(table, count, adjust.blocks)
        # A test of the genes' level keeps its numbers: as factors they would change what the level means.
        if (labels := self._find_integer_factors(table)) and _spans_the_mean(hypothesis.split(model.values)[1]):
            types = dict.fromkeys(labels, "category")
            table = table | {key: table[key].astype(types) for key in ("terms", "unmerged terms") if key in table}
            try:
                model, hypothesis = self._parse_model(table, count, adjust.blocks)
            except InputError as error:
                advice = f"Repeated integers are a factor, as in {listing(labels)}; I({labels[0]}) fits a slope."
                raise InputError(f"{error} {advice}") from error
        variables = table.get("terms", pd.DataFrame(index=range(count)))
        tested, rest = hypothesis.split(model.values)
        terms = [term for term in model.terms if np.isin(term.columns, hypothesis.involved()).any() and term.variables]
        shown = self.get_tested_columns(table)
        factors = [
            each for label, each in variables.items() if self._is_factor(each) and not self._is_tested(str(label))
        ]
        centred = _spans_the_mean(rest)
        rest = rest[:, np.ptp(rest, axis=0) > 0] if centred else rest
        adjust = adjust._replace(blocks=adjust.blocks if centred else None, covariates=rest, factors=factors)
        adjust = adjust._replace(tested_factors=[*filter(self._is_factor, shown)])
        where = f" in the model {self.formula.strip()} ({count} samples){describe_adjustment(table)}"
        notes = (*model.describe(), *hypothesis.notes, *_describe_margin(terms, model))
        if hypothesis.term and (classes := _classes(hypothesis.term, model, variables, tested)):
            return _of_classes(*classes, f"{name}{where}", adjust, notes)
        single, is_factorial = tested.shape[1] == 1, all(term.is_factorial for term in terms)
        if not single and not centred:
            raise InputError(f"{name} holds the genes' mean level. Test that on its own, or only differences.")
        direction = f"that {name} is above zero" if single else ""
        if single and hypothesis.term:
            direction = f"that the coefficient of {model.names[hypothesis.involved()[0]]} is above zero"
        return linear_design(
            "model",
            f"{name}{'' if centred else ' against zero'}{where}",
            direction,
            tested[:, 0],
            adjust,
            tested,
            signed=single,
            is_difference=single and centred and is_factorial,
            drawn_by=len(shown) if all(map(self._is_factor, shown)) else 0,
            notes=notes,
        )


def _spans_the_mean(columns: Floats) -> bool:
    return bool(np.abs(Nuisance(None, columns).remove(np.ones((1, len(columns))))).max() < 1e-8)


def _wider(term: Term, model: ModelMatrix) -> list[Term]:
    return [other for other in model.terms if other != term and set(term.variables) <= set(other.variables)]


def _describe_margin(terms: list[Term], model: ModelMatrix) -> list[str]:
    """A coefficient beside its interaction is easily taken for an average effect."""
    return [
        f"The model also has {wider[0].name}, so this is {term.name} at that term's baseline, which by default is "
        "where factors have their first level and numbers are 0."
        for term in terms
        if (wider := [other for other in _wider(term, model) if other not in terms])
    ]


def _classes(term: Term, model: ModelMatrix, variables: pd.DataFrame, tested: Floats) -> tuple[Any, list[str]] | None:
    """The codes and the names of a factor that is in no interaction, with its reference first."""
    if not term.is_factorial or len(term.parts) != 1 or len(term.variables) != 1 or _wider(term, model):
        return None
    (codes, found), names = categories(variables[term.variables[0]]), model.levels[term.parts[0]]
    if sorted(found) != sorted(names) or tested.shape[1] != len(names) - 1:
        return None
    codes = np.array([names.index(name) for name in found])[codes]
    if len(names) == 2 and tested[codes == 1].mean() < tested[codes == 0].mean():
        return 1 - codes, names[::-1]
    return codes, names


def _of_classes(codes: Any, names: list[str], title: str, adjust: Adjustments, notes: tuple[str, ...]) -> Design:
    # A mistyped label would otherwise become a class, and change what is tested.
    check_class_sizes(codes, names, "Correct the label, or mark it as missing (NA).")
    two = len(names) == 2
    return linear_design(
        "model",
        f"{names[1]} against {names[0]}, as {title}" if two else f"{len(names)} classes, as {title}",
        f"higher in {names[1]} than in {names[0]}" if two else "",
        codes,
        adjust,
        indicators(codes)[:, 1:],
        levels=names,
        classes=codes,
        signed=two,
        is_difference=two,
        notes=notes,
    )
