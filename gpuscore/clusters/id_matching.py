"""Matching the gene ids of sets to the rows of a matrix, through its ids or one of its annotation columns."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Ints
from gpuscore._util.errors import InputError, listing, near_matches
from gpuscore.model.matrix import Matrix, text_index

#: Between the genes of a probe or a protein group that has several.
_SEPARATORS = r"///|[;,|]"
#: Titles of integer columns that hold a measurement or a coordinate, not an id.
_MEASUREMENT_TITLE = re.compile(r"length|width|start|(?<![a-z])(end|pos|chr)|mapinfo|count|peptides", re.IGNORECASE)


class IdMatches(NamedTuple):
    """Pairs of an index into the requested ids and a row of the matrix."""

    entries: Ints
    rows: Ints
    #: The annotation column that was matched, or None for the matrix's ids.
    column: str | None = None
    notes: tuple[str, ...] = ()


class _Candidate(NamedTuple):
    title: str | None
    #: The column's ids, indexed by row; and for each its index among the distinct requested ids, or -1.
    names: pd.Series
    codes: Ints
    match_count: int
    is_integer: bool

    @property
    def pairs(self) -> set[tuple[int, int]]:
        return set(zip(self.codes[self.codes >= 0].tolist(), self.names.index[self.codes >= 0], strict=True))


def match_ids(requested: Any, matrix: Matrix, column: str | None) -> IdMatches:
    """Match through `column`, or else the column with the most `requested` ids. An id may match several rows."""
    entry_codes, distinct = pd.factorize(requested, use_na_sentinel=False)
    text_codes, distinct = pd.factorize(text_index(pd.Index(distinct, dtype=object)))
    candidates = []
    for title, values in _iter_id_columns(matrix, column):
        candidates.append(candidate := _match_column(title, values, distinct))
        if title is None and candidate.match_count == len(distinct) and not candidate.is_integer:
            break
    best = _choose_column(candidates, distinct, matrix) if column is None else candidates[0]
    unmatched = distinct.delete(best.codes[best.codes >= 0])
    if not _has_enough_matches(best, distinct):
        raise InputError(
            f"Only {best.match_count:,} of the clusters' {len(distinct):,} gene ids are in the matrix. The clusters "
            f"have ids like {listing(unmatched[:4])}, and the matrix like {listing(best.names[:4])}. Use one kind of "
            "id, or give the matrix an annotation column of the clusters' kind."
        )
    notes = [] if best.title is None else [f"Matched the sets' genes by the column {best.title!r}."]
    if len(unmatched):
        notes.append(
            f"The matrix lacks {len(unmatched):,} of the clusters' {len(distinct):,} gene ids: {listing(unmatched, 3)}."
        )
    entries = pd.DataFrame({"code": text_codes[entry_codes]}).reset_index(names="entry")
    pairs = entries.merge(pd.DataFrame({"code": best.codes, "row": best.names.index}), on="code")
    return IdMatches(pairs["entry"].to_numpy(), pairs["row"].to_numpy(), best.title, tuple(notes))


def _iter_id_columns(matrix: Matrix, column: str | None) -> Iterator[tuple[str | None, pd.Series]]:
    annotations = pd.DataFrame() if matrix.annotations is None else matrix.annotations
    if column is None or (column == (matrix.ids.name or "id") and column not in annotations):
        yield None, pd.Series(matrix.ids)
    elif column not in list(map(str, annotations)):
        suggestions = near_matches(str(column), annotations, "annotations")
        raise InputError(f"The matrix has no annotation {column!r}. {suggestions}")
    for title, values in annotations.items():
        may_hold_ids = values.dtype.kind not in "fiub" or re.search("entrez|gene", str(title), re.IGNORECASE)
        if str(title) == column or (column is None and may_hold_ids):
            yield str(title), values.reset_index(drop=True)


def _match_column(title: str | None, values: pd.Series, requested: pd.Index) -> _Candidate:
    """A value that lists several genes is split, unless it is requested as a whole."""
    values = values.dropna()
    names = pd.Series(text_index(pd.Index(values)), values.index, dtype="str")
    is_requested = requested.get_indexer(names) >= 0
    # pandas writes a column of integers with missing values as floats, such as 7157.0.
    names = names.where(is_requested, names.str.replace(r"^(\d+)\.0$", r"\1", regex=True))
    is_list = names.str.contains(_SEPARATORS) & ~is_requested
    parts = names[is_list].str.split(_SEPARATORS, regex=True).explode().astype("str")
    names = pd.concat([names[is_requested], names[~is_requested & ~is_list].str.strip(), parts.str.strip()])
    names = names[names != ""].sort_index(kind="stable")
    codes = requested.get_indexer(names)
    matched = requested[np.unique(codes[codes >= 0])]
    return _Candidate(title, names, codes, len(matched), len(matched) > 0 and all(map(str.isdecimal, matched)))


def _has_enough_matches(candidate: _Candidate, requested: pd.Index) -> bool:
    return candidate.match_count >= max(2, 0.05 * min(len(requested), candidate.names.nunique()))


def _is_coincidental(candidate: _Candidate, requested: pd.Index) -> bool:
    """Whether the matches are of lengths or coordinates, or of row numbers that many requested ids exceed."""
    if not candidate.is_integer:
        return False
    if _MEASUREMENT_TITLE.search(candidate.title or ""):
        return True
    numbers = pd.to_numeric(candidate.names, errors="coerce")
    # An array's feature numbers stay dense after its probes are filtered. Entrez ids are far sparser.
    is_row_numbers = numbers.is_unique and numbers.max() <= 10 * len(numbers)
    return bool(is_row_numbers and (pd.to_numeric(requested, errors="coerce") > 1.05 * numbers.max()).mean() > 0.05)


def _choose_column(candidates: list[_Candidate], requested: pd.Index, matrix: Matrix) -> _Candidate:
    def get_title(candidate: _Candidate) -> str:
        return candidate.title or str(matrix.ids.name or "id")

    ranked = sorted(candidates, key=lambda candidate: -candidate.match_count)
    usable = [candidate for candidate in ranked if _has_enough_matches(candidate, requested)]
    if not usable:
        return ranked[0]
    plausible = [candidate for candidate in usable if not _is_coincidental(candidate, requested)]
    if not plausible:
        raise InputError(
            f"The sets' ids are integers, such as Entrez ids, and match the column {get_title(usable[0])!r} only as "
            "they would match any row numbers or lengths. Give the matrix an annotation column of the sets' kind of "
            f"id. If that column is right, name it in set_score with match={get_title(usable[0])!r} (--match)."
        )
    best, *rivals = plausible
    if best.title is None and not best.is_integer:
        return best
    for rival in rivals:
        # Integers match by coincidence, and so do the names of other genes, such as interactors or neighbours.
        if 2 * rival.match_count >= best.match_count:
            best_pairs, rival_pairs = best.pairs, rival.pairs
            if len(best_pairs & rival_pairs) < 0.95 * min(len(best_pairs), len(rival_pairs)):
                raise InputError(
                    f"It is ambiguous which column holds the sets' genes: {get_title(best)!r} matches "
                    f"{best.match_count:,} of their ids and {get_title(rival)!r} {rival.match_count:,}, in different "
                    "rows. Name one in set_score with match= (--match), or remove the other from the matrix."
                )
    return best
