"""Choosing and ordering the samples that enter an analysis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Array, Bools, Floats, Ints
from gpuscore._util.errors import InputError, counted, listing
from gpuscore.model.anndata import is_sparse
from gpuscore.model.covariates import describe_covariates
from gpuscore.model.design import Design
from gpuscore.model.matrix import Matrix, label_text
from gpuscore.model.responses import OneClass, Paired, Response, TwoClass
from gpuscore.model.samples import Variables, categories, gather
from gpuscore.model.step import Step
from gpuscore.model.subject_design import describe_subject_design, fit_subject_design
from gpuscore.model.subjects import check_independent, merge_samples
from gpuscore.model.time_course import Courses, TimeCourse, group_courses


@dataclass(frozen=True, eq=False)
class Study:
    matrix: Matrix
    design: Design
    #: The matrix's columns that are used, in sorted label order, so that their given order changes nothing.
    columns: Ints
    #: The response's variables for those columns.
    samples: pd.DataFrame
    #: How many columns of `samples` each of the response's arguments takes, in order.
    variables: dict[str, int]
    courses: Courses | None
    notes: list[str]
    #: With subjects: the sample that each of those columns becomes part of.
    pools: Ints | None
    settings: dict[str, Any]
    #: Equal for studies of one matrix that take the same values from it.
    selection: tuple[bytes, bytes]
    #: Once they are pooled: what was done, and the data type of the values as they were given.
    steps: tuple[Step, ...] = ()
    values_kind: str | None = None

    @property
    def tests_level(self) -> bool:
        """Whether adding a constant to a gene changes its score."""
        return self.design.tests_level and (self.courses is None or self.courses.summary == "area")

    def units(self, values: Array) -> tuple[Array, Array | None]:
        """Genes × units, and for time courses each gene's fixed standard error."""
        values, error = self.courses.collapse(values) if self.courses else (values, None)
        return self.design.by_unit(values), error

    def fit_subjects(self, gene_rows: Floats) -> "Study":
        """Return the study with its within-subject correlation estimated from prepared genes × samples."""
        design = fit_subject_design(self.design, gene_rows)
        if design.subjects is None:
            return self
        notes = describe_subject_design(design.subjects, categories(self.samples.iloc[:, -1])[1])
        return replace(self, design=design, notes=[*self.notes, *notes])

    def sample_classes(self) -> Ints | None:
        classes = self.design.classes
        if classes is None or self.courses is None:
            return classes
        expanded = np.empty(len(self.columns), dtype=np.int64)
        for members, code in zip(self.courses.members, classes, strict=True):
            expanded[members] = code
        return expanded


def choose_study(matrix: Matrix, response: Response, time_course: TimeCourse | None = None) -> Study:
    known = sample_table(matrix, response)
    table = gather(_arguments(response, known, time_course), known, matrix)
    names = matrix.sample_names()
    kept, notes = _choose_samples(table, names, getattr(response, "levels", None))
    for each in (matrix.variables, response.data) if response.subjects is None else ():
        if each is not None:
            check_independent(each, matrix, response, table, kept)
    if "pairs" in table and (alone := _without_partner(table, kept)).any():
        notes.append(f"Left out {counted(int(alone.sum()), 'sample')} without a partner: {listing(names[alone], 5)}.")
        kept &= ~alone
    return _study_of(np.flatnonzero(kept), matrix, response, table, time_course, notes)


def sample_table(matrix: Matrix, response: Response) -> pd.DataFrame | None:
    if not isinstance(response, Response):
        raise InputError(
            f"The response must be a TwoClass, MultiClass, Quantitative, Survival, OneClass, Paired or Model, not a "
            f"{type(response).__name__}. Write, for example, gpuscore.TwoClass(labels). Several go to gpuscore.screen."
        )
    return matrix.variables if response.data is None else response.data


def _arguments(response: Response, table: pd.DataFrame | None, time_course: TimeCourse | None) -> dict[str, Any]:
    given = response.arguments(table) | {"subjects": None if response.subjects is False else response.subjects}
    if time_course is not None:
        if not isinstance(time_course, TimeCourse) or not isinstance(response, OneClass | TwoClass | Paired):
            raise InputError("time_course must be a TimeCourse, with a OneClass, TwoClass or Paired response.")
        if given["subjects"] is not None:
            raise InputError("Each time course is a subject already. Leave out subjects.")
        given |= {"times": time_course.times, "courses": time_course.courses}
    return {name: value for name, value in given.items() if value is not None}


def _study_of(
    columns: Ints,
    matrix: Matrix,
    response: Response,
    table: Variables,
    time_course: TimeCourse | None,
    notes: list[str],
) -> Study:
    names, courses, pools, unmerged = matrix.sample_names(), None, None, Variables()
    # Sorting many cells would take longer than summing them.
    if "subjects" not in table or not is_sparse(matrix.values):
        columns = columns[names[columns].argsort()]
    names = names[columns]
    table = {name: frame.iloc[columns].set_axis(names) for name, frame in table.items()}
    if "subjects" in table:
        pools, table, unmerged = merge_samples(table, response)
        names = table["subjects"].index
    samples = pd.concat([pd.DataFrame(index=names), *table.values()], axis=1).rename_axis("sample")
    widths = {name: frame.shape[1] for name, frame in table.items()}
    if time_course is not None:
        courses, table = group_courses(table, time_course.summary)
        notes = [*notes, f"Each of {len(courses.members)} time courses counts as one sample: its {courses.summary}."]
    design = response.design(table | unmerged, len(courses.members if courses else names))
    notes = [*notes, *([describe_covariates(table)] if "covariates" in table else []), *design.notes]
    selection = columns.tobytes(), b"" if pools is None else pools.tobytes()
    return Study(matrix, design, columns, samples, widths, courses, notes, pools, response.settings(), selection)


def _choose_samples(table: Variables, names: pd.Index, levels: Any) -> tuple[Bools, list[str]]:
    kept = np.ones(len(names), dtype=bool)
    notes = []
    if levels is not None and "labels" in table:
        column = table["labels"].iloc[:, 0]
        labels = column.dropna().map(label_text)
        wanted = [label_text(level) for level in levels] if np.iterable(levels) else []
        if isinstance(levels, str) or not wanted or set(wanted) - set(labels):
            raise InputError(
                f"levels must list classes of {str(column.name)!r}, which are {listing(sorted(set(labels)))}; "
                f"got {levels!r}."
            )
        kept[labels.index[~labels.isin(wanted).to_numpy()]] = False
        if not kept.all():
            notes.append(f"Left out {counted(int((~kept).sum()), 'sample')} of other classes.")
    for frame in table.values():
        for name, column in frame.items():
            if (missing := kept & column.isna().to_numpy()).any():
                count = counted(int(missing.sum()), "sample")
                notes.append(f"Left out {count} with missing {name}: {listing(names[missing], 5)}.")
                kept &= ~missing
    if not kept.any():
        raise InputError(f"No sample is left: the response is missing for all of them. {' '.join(notes)}")
    return kept, notes


def _without_partner(table: Variables, kept: Bools) -> Bools:
    """The samples, or time courses, that are alone in their pair."""
    alone = np.zeros(len(kept), dtype=bool)
    pairs = categories(table["pairs"].iloc[kept, 0])[0]
    members = categories(table["courses"].iloc[kept, 0])[0] if "courses" in table else np.arange(len(pairs))
    alone[kept] = pd.Series(members).groupby(pairs).transform("nunique") == 1
    if alone[kept].all():
        name = str(table["pairs"].columns[0])
        raise InputError(f"No two samples share a value of {name!r}. Give both samples of a pair the same one.")
    return alone
