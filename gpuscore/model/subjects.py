"""Samples that are not independent: which of a subject's become one, and the refusal to take them for replicates."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from gpuscore import tuning
from gpuscore._util.arrays import Bools, Ints
from gpuscore._util.errors import InputError
from gpuscore.model.matrix import Matrix, label_text
from gpuscore.model.regression import firsts, is_constant_within
from gpuscore.model.responses import OneClass, Response
from gpuscore.model.samples import Variables, gather, numbers, single_column

#: Column names, in lower case and without punctuation, that identify the source of several samples.
_SUBJECT_NAME = re.compile(
    r"(characteristics)?(donor|patient|subject|subj|individual|indiv|ind|participant|person|volunteer|mouse|rat|animal"
    r"|(bio)?sample|specimen|replicate|origident)s?(id|identifier|name|no|nr|num|number|code|label|uuid|barcode)?(ch1)?"
    r"|(case|pat|pt|u?subj)(id|no|number)|pid"
    r"|.*(donor|patient|subject|individual|participant|mouse|animal)(id|identifier|uuid|barcode|accession)(ch1)?"
)


def check_independent(table: pd.DataFrame, matrix: Matrix, response: Response, used: Variables, kept: Bools) -> None:
    """Refuse a sample `table` with a column that identifies subjects, where ignoring it would give false calls.

    `used` has the response's variables for all samples of `matrix`, and `kept` marks the analysed ones.
    """
    for index, name in enumerate(table.columns):
        if not _SUBJECT_NAME.fullmatch(re.sub(r"[\W_]", "", str(name).lower())):
            continue
        if any(name == column.name for column in response.get_tested_columns(used)):
            continue
        column = gather({"subjects": str(name)}, table.iloc[:, [index]], matrix)["subjects"].iloc[:, 0]
        rows = kept & column.notna().to_numpy()
        subjects, values = pd.factorize(column[rows])
        if not 1 < len(values) < len(subjects):
            continue
        if len(subjects) >= tuning.CELLS_PER_SUBJECT * len(values):
            cause = "Cells of one donor are not replicates"
        elif _is_pseudoreplicated(subjects, name, response, {key: frame[rows] for key, frame in used.items()}):
            cause = "Samples of one subject that share their response are not replicates"
        else:
            continue
        raise InputError(
            f"The column {str(name)!r} has {len(values):,} values for {len(subjects):,} samples. {cause}, and taking "
            f"them so calls genes that do not change. Pass subjects={str(name)!r} (--subjects), or if the samples are "
            "independent, subjects=False (--no-subjects)."
        )


def _is_pseudoreplicated(subjects: Ints, name: Hashable, response: Response, used: Variables) -> bool:
    """Return whether most repeated `subjects` have one value of a tested variable, and `used` does not model them."""
    for argument, frame in used.items():
        for label, column in frame.items():
            is_categorical = argument in ("labels", "blocks", "pairs", "courses") or column.dtype.kind not in "fiu"
            codes = pd.factorize(column)[0]
            is_recoding = is_constant_within(codes, subjects) and is_constant_within(subjects, codes)
            if is_recoding and (is_categorical or label == name or subjects.max() == 1):
                return False
    if isinstance(response, OneClass):
        return True
    is_repeated = np.bincount(subjects) > 1
    value_counts = (column.groupby(subjects).nunique().to_numpy() for column in response.get_tested_columns(used))
    return any((counts[is_repeated] == 1).mean() > 0.5 for counts in value_counts)


def merge_samples(table: Variables, response: Response) -> tuple[Ints, Variables, Variables]:
    """Each sample's place among the merged ones; their variables; and by that place, those that were averaged.

    A subject's samples become one if they agree in all but the numeric covariates, which are averaged.
    """
    subjects = pd.factorize(single_column(table, "subjects"))[0]
    table = _with_subjects_as_pairs(table, subjects)
    groups, telling, averaged = subjects, [table["subjects"].iloc[:, 0]], []
    for argument, frame in table.items():
        for place, (_, column) in enumerate(frame.items()):
            codes = pd.factorize(column)[0]
            if is_constant_within(codes, subjects):
                continue
            if response.is_averaged(argument, column, table):
                averaged.append((argument, place))
            else:
                groups = pd.factorize(groups * (codes.max() + 1) + codes)[0]
                telling.append(column)
    first = firsts(groups)
    names = pd.Index(
        [", ".join(map(label_text, cells)) for cells in zip(*(each.iloc[first] for each in telling), strict=True)]
    )
    order = names.argsort()
    groups = order.argsort()[groups]
    merged = {argument: frame.iloc[first[order]].set_axis(names[order]) for argument, frame in table.items()}
    for argument, place in averaged:
        merged[argument].isetitem(
            place, np.bincount(groups, numbers(table[argument].iloc[:, place])) / np.bincount(groups)
        )
    unmerged = {f"unmerged {argument}": table[argument].set_axis(groups) for argument, _ in averaged}
    return groups, merged, unmerged


def _with_subjects_as_pairs(table: Variables, subjects: Ints) -> Variables:
    """Several pairs of one subject count once."""
    if "pairs" not in table:
        return table
    pairs = pd.factorize(single_column(table, "pairs"))[0]
    if is_constant_within(pairs, subjects):
        return table
    if not is_constant_within(subjects, pairs):
        raise InputError("Pairs must lie within subjects, or subjects within pairs. These cross each other.")
    return table | {"pairs": table["subjects"].set_axis(table["pairs"].columns, axis=1)}
