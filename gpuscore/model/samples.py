"""Lining a response's variables up with the matrix's columns, and reading their values."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, Ints, to_host
from gpuscore._util.errors import InputError, listing, near_matches
from gpuscore.model.matrix import Matrix, in_native_order, label_text, labels_of, match_samples, text_index

#: Each variable by its argument's name, with one row per sample.
Variables = dict[str, pd.DataFrame]
CONTROL_LABELS = frozenset({"control", "ctrl", "normal", "healthy", "untreated", "vehicle", "wt"})
#: Labels of the earlier of two times, alone or as a prefix: pre-treatment, before_dose.
_BASELINE_LABEL = re.compile(r"(pre|before|baseline)([\W_].*|treat.*|op.*|dose)?")
_EVENTS = ["event", "death", "relapse", "relapsed", "recurrence", "recurred", "progression", "progressed"]
STATUS_WORDS = dict.fromkeys(["0", "false", "f", "no", "n", "alive", "living", "censored", "censor", "ned", "awd"], 0)
STATUS_WORDS |= dict.fromkeys(["diseasefree", "disease free", "lost to follow up"], 0)
STATUS_WORDS |= {phrase.format(event): 0 for event in _EVENTS for phrase in ("no {}", "not {}", "non {}", "{} free")}
STATUS_WORDS |= dict.fromkeys(["1", "true", "t", "yes", "y", "dead", "deceased", "died", "dod", *_EVENTS], 1)
STATUS_WORDS |= {"recurred progressed": 1}
#: Alive or dead, and then a few words on the tumour. Death from another cause is an event only in some analyses.
_VITAL_STATUS = re.compile(
    r"(alive|living|dead|deceased|died)( (with|without|w|o|of|from|no|evidence|free|tumou?r|disease|cancer|ned))+"
)


def as_frame(values: Any, name: str) -> pd.DataFrame:
    """One or several variables, with one plain value in each cell."""
    frame = in_native_order(_frame(values, name))
    cells = (cell for _, column in frame.items() if column.dtype == object for cell in column)
    if not frame.shape[1] or not all(isinstance(cell, Hashable) for cell in cells):
        raise InputError(f"{name} must have at least one column, with a single label or number in each cell.")
    return frame


def _frame(values: Any, name: str) -> pd.DataFrame:
    if isinstance(values, list | tuple) and values and all(isinstance(each, pd.Series) for each in values):
        return pd.concat(values, axis=1)
    if isinstance(values, pd.DataFrame):
        return values
    if isinstance(values, pd.Series):
        return values.to_frame(name if values.name is None else values.name)
    if isinstance(values, pd.Categorical | pd.Index):
        return pd.DataFrame({name: values})
    if not np.iterable(values):
        raise InputError(f"{name} must hold one value per sample, such as data.samples[...], not {values!r}.")
    try:
        frame = pd.DataFrame(values if isinstance(values, dict) else list(to_host(values)))
    except ValueError as error:
        raise InputError(f"{name} must hold one value per sample: {error}.") from error
    if isinstance(values, dict):
        return frame
    return frame.set_axis([name] if frame.shape[1] == 1 else [f"{name} {i + 1}" for i in frame.columns], axis=1)


def named_column(table: pd.DataFrame | None, name: str) -> pd.Series:
    """By its exact name, or else whatever the case."""
    if table is None or not table.shape[1]:
        raise InputError(
            f"The column {name!r} must come from a sample table, and there is none. Read the matrix with samples= "
            "(--samples), or give one value per sample."
        )
    names = [str(each) for each in table.columns]
    places = [place for place, each in enumerate(names) if each == name]
    places = places or [place for place, each in enumerate(names) if each.casefold() == name.casefold()]
    if len(places) != 1:
        problem = "several columns named" if places else "no column"
        raise InputError(f"The sample table has {problem} {name!r}. {near_matches(name, names, 'columns')}")
    return table.iloc[:, places[0]]


class ColumnNames(list[str]):
    """A list that is sure to name columns, and not to hold one value per sample."""


def _column_names(given: Any, table: pd.DataFrame | None, samples: int) -> list[str]:
    """Those that an argument gives in place of values. A list of text that could be either is names if all are."""
    if isinstance(given, str):
        return [given]
    if isinstance(given, ColumnNames):
        return given
    if table is None or not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        return []
    known = [each in table.columns for each in given]
    could_be_names = len(set(given)) == len(given) and (
        all(known) or (len(given) != samples and len(given) <= table.shape[1])
    )
    return list(given) if could_be_names else []


def gather(arguments: dict[str, Any], table: pd.DataFrame | None, matrix: Matrix) -> Variables:
    """Each argument's variables, with one row per column of the matrix, indexed by that column's position."""
    # A table in the matrix's order needs no matching, so its labels may repeat, as the barcodes of cells do.
    in_order = table is not None and text_index(table.index).equals(matrix.sample_names())
    frames: Variables = {}
    placed: Variables = {}
    for name, given in arguments.items():
        if names := _column_names(given, table, matrix.values.shape[1]):
            frame = as_frame([named_column(table, each) for each in names], name)
            if in_order:
                placed[name] = frame.reset_index(drop=True)
            else:
                frames[name] = frame
        else:
            frames[name] = as_frame(given, name)
    placed |= _align(frames, matrix)
    return {name: placed[name] for name in arguments}


def _align(frames: Variables, matrix: Matrix) -> Variables:
    genes, count = matrix.values.shape
    labels = {name: labels_of(frame.index) for name, frame in frames.items()}
    given = [index for index in labels.values() if index is not None]
    wanted = matrix.samples if matrix.samples is not None else next(iter(given), None)
    aligned = {}
    for name, frame in frames.items():
        if labels[name] is None or matrix.samples is None:
            _check_length(name, len(frame), genes, count)
        if labels[name] is not None:
            frame = frame.iloc[match_samples(wanted, labels[name], matrix.ids, f"The response ({name})")]
        elif not all(index.equals(wanted) for index in given):
            raise InputError(
                f"{name} has no sample labels, while the rest of the response is labelled and in another "
                "order than the matrix, so its order is ambiguous. Pass it as a labelled Series."
            )
        aligned[name] = frame.reset_index(drop=True)
    return aligned


def _check_length(name: str, length: int, genes: int, samples: int) -> None:
    if length == samples:
        return
    if length == genes:
        raise InputError(
            f"The matrix looks transposed: it is {genes:,} x {samples:,}, and the response has {length:,} "
            "values. Put genes in rows and samples in columns (pass x.T)."
        )
    raise InputError(
        f"The response ({name}) has length {length:,}, but the matrix has {samples:,} samples (columns). "
        "Give one value per sample."
    )


def categories(column: pd.Series) -> tuple[Ints, list[str]]:
    """Codes and level names, in an ordered Categorical's order, or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        levels = list(column.cat.remove_unused_categories().cat.categories)
    else:
        levels = list(dict.fromkeys(column))
        numeric = all(isinstance(level, int | float | np.number) for level in levels)
        levels.sort(key=float if numeric else label_text)
    names = list(dict.fromkeys(label_text(level) for level in levels))
    code = {name: position for position, name in enumerate(names)}
    return np.array([code[label_text(label)] for label in column], dtype=np.int64), names


def check_class_sizes(codes: Ints, names: list[str], remedy: str) -> None:
    if lonely := [name for name, size in zip(names, np.bincount(codes), strict=True) if size < 2]:
        raise InputError(f"Each class needs at least two samples, but there is only one in {listing(lonely)}. {remedy}")


def control_first(column: pd.Series, names: list[str]) -> list[str]:
    """The levels, with the one that names a control first, unless the column has an order of its own."""
    controls = [name for name in names if name.lower() in CONTROL_LABELS]
    controls = controls or [name for name in names if _BASELINE_LABEL.fullmatch(name.lower())]
    if len(controls) != 1 or getattr(column.dtype, "ordered", False):
        return names
    return sorted(names, key=lambda name: name != controls[0])


def combinations(columns: list[Any]) -> Ints:
    codes = np.column_stack([categories(pd.Series(column))[0] for column in columns])
    return np.unique(codes, axis=0, return_inverse=True)[1].reshape(-1)


def single_column(table: Variables, name: str) -> pd.Series:
    if name not in table or table[name].shape[1] != 1:
        raise InputError(f"{name} must be a single column, with one value per sample.")
    return table[name].iloc[:, 0]


def numbers(column: pd.Series, advice: str = "") -> Floats:
    values = pd.to_numeric(column.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).argmin())
        cause = "is infinite" if np.isinf(values[row]) else "is not a number"
        raise InputError(
            f"{str(column.name)!r} of sample {str(column.index[row])!r} {cause}: {str(column.iloc[row])!r}. "
            "Correct it, or mark it as missing (NA) to leave the sample out." + advice
        )
    return values


def status_code(label: object) -> int | None:
    """1 for an event, 0 for censoring, and None for anything else."""
    text = label_text(label).strip().lower()
    if coded := re.fullmatch(r"(\d) *[:=-] *([a-z].*)", text):  # As in 1:DECEASED.
        by_number, by_word = STATUS_WORDS.get(coded[1]), status_code(coded[2])
        return by_number if by_word in (None, by_number) else None
    words = " ".join(re.findall(r"[^\W_]+", text)) if text[:1].isalpha() else text
    vital = _VITAL_STATUS.fullmatch(words)
    return STATUS_WORDS.get(vital[1] if vital else words)


def statuses(column: pd.Series) -> Floats:
    words = [label_text(value).strip().lower() for value in column]
    codes = {word: status_code(word) for word in set(words)}
    if unknown := sorted(word for word, code in codes.items() if code is None):
        remedy = "Recode it."
        if set(codes) <= {"1", "2"}:
            remedy = (
                "With 1 and 2 either could be the event. If 2 is the event, as in R's Surv, subtract 1; if 1 is, "
                "write 0 for 2."
            )
        raise InputError(
            f"The status {str(column.name)!r} must be 0/1 or true/false (1 is an event, 0 is censored), or "
            f"alive/dead, no/yes or censored/event, but it holds {listing(unknown)}. {remedy}"
        )
    return np.array([codes[word] for word in words], dtype=float)


def indicators(codes: Ints) -> Floats:
    return np.eye(codes.max() + 1)[codes]
