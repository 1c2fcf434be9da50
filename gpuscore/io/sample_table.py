"""Sample tables and CLS files: reading them, parsing their variables, and matching their rows to a matrix."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.errors import InputError, counted, listing
from gpuscore.io.conventions import AMBIGUOUS_LABEL, ANY_ID, MISSING_LABEL, ROW_NUMBER, SAMPLE_ID, SPLIT_IDS, is_titled
from gpuscore.io.fields import ALWAYS_MISSING, MISSING, find_decimal_mark, is_number, is_row_numbering, parse_number
from gpuscore.io.files import open_lines
from gpuscore.io.grid import Grid, Row, count_titled_columns
from gpuscore.io.names import PARTIAL_LEVEL, Pairing, are_possible_typos, fold_case, pair_names
from gpuscore.io.plain import find_header
from gpuscore.io.sources import open_grid
from gpuscore.model.matrix import Dataset, check_unique, format_column_note, match_samples


class TextTable(NamedTuple):
    path: Path
    fields: pd.DataFrame
    separator: str | None


def read_text_table(path: Path, encoding: str | None, max_rows: int, *, allow_trimmed: bool) -> TextTable:
    """With `allow_trimmed`, rows may lack their last, empty fields."""
    with open_grid(path, encoding) as grid:
        _, start, titles = find_header(grid)
        if len(rows := list(islice(grid.iter_rows(start), max_rows + 1))) > max_rows:
            raise InputError(f"{path} has over {max_rows:,} rows, which is too many for this table.")
    rows = [row for row in rows if not row.fields[0].startswith("#") or any(row.fields[1:])]
    width = count_titled_columns(titles)
    min_width = 1 if allow_trimmed and rows and _is_only_trimmed(grid, rows, width) else width
    for row in rows:
        if len(row.fields) < min_width or any(row.fields[len(titles) :]):
            raise grid.make_width_error(row, titles)
    fields = pd.DataFrame([list(map(row.get, range(len(titles)))) for row in rows], columns=titles, dtype=object)
    return TextTable(path, fields.loc[:, (fields.columns != "") | (fields != "").any().to_numpy()], grid.separator)


def _is_only_trimmed(grid: Grid, rows: list[Row], width: int) -> bool:
    """Editors trim the tabs of a row's last, empty fields, but then in every row, and no field changes its column."""
    full_rows = [row.fields for row in rows if len(row.fields) >= width]
    is_truncated = len(rows[-1].fields) < width and grid.last_character not in "\r\n"
    if grid.separator != "\t" or is_truncated or not full_rows or not all(fields[-1] for fields in full_rows):
        return False
    kinds = [{is_number(fields[column]) or fields[column] for fields in full_rows} for column in range(width)]
    ends = ((len(fields) - 1, is_number(fields[-1]) or fields[-1]) for _, fields in rows if len(fields) < width)
    return not any(kind in kinds[column + 1] - kinds[column] for column, kind in ends)


def parse_variables(
    table: pd.DataFrame, source: object, separator: str | None = None, decimal: str | None = None, clinical: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """Return the columns as numbers or labels, and notes. `clinical` merges case variants and finds missing labels."""
    columns, notes = [pd.DataFrame(index=table.index)], []
    for name, column in table.items():
        missing = _find_missing_labels(set(column)) if clinical else set()
        fields = ["" if field in missing else field for field in column]
        changes = [f"{listing(sorted(missing))} as missing"] * bool(missing)
        values = _parse_numbers(fields, f"{source}, column {name!r}", separator, decimal)
        if values is None:
            labels = [field for field in fields if field not in ALWAYS_MISSING]
            spelling = _merge_case_variants(labels) if clinical else {label: label for label in labels}
            values = pd.Series([spelling.get(field) for field in fields])
            changes += [f"{label!r} as {usual!r}" for label, usual in spelling.items() if label != usual][:5]
        elif values.dtype.kind not in "if":
            changes.append("the numbers as labels, since some differ only in their zeros, as 3.1 and 3.10 do")
        notes += [format_column_note(name, f"read {', '.join(changes)}.")] * bool(changes)
        columns.append(values.set_axis(table.index).rename(name))
    return pd.concat(columns, axis=1), notes


def _find_missing_labels(fields: set[str]) -> set[str]:
    certain, ambiguous = (set(filter(p.fullmatch, fields - ALWAYS_MISSING)) for p in (MISSING_LABEL, AMBIGUOUS_LABEL))
    if (others := fields - ALWAYS_MISSING - certain - ambiguous) and all(map(is_number, others - MISSING)):
        return (certain | ambiguous) - MISSING
    return certain | ambiguous if len(set(map(fold_case, others))) > 1 else certain


def _parse_numbers(fields: list[str], source: str, separator: str | None, decimal: str | None) -> pd.Series | None:
    """Return None for other text. Numerals stay text if parsing would merge two, such as 3.1 and 3.10, or 1 and 01."""
    if not (present := set(fields) - MISSING) or not all(map(is_number, present)):
        return None
    mark = decimal or find_decimal_mark(fields, separator, source)
    try:
        values = pd.Series([parse_number(field, mark, decimal is not None) for field in fields])
    except ValueError:  # Such as a date, 1.2.2020.
        return None
    labels = {field: re.sub(r"^\+|\.0*$", "", field.replace(mark, ".")) for field in present}
    may_be_labels = all(re.fullmatch(r"\d+(\.\d+|[eE]\d+)?", label) for label in labels.values())
    if may_be_labels and len(set(labels.values())) > values.nunique():
        return pd.Series([labels.get(field) for field in fields])
    return values.astype(int) if (np.abs(values) < 2**53).all() and not (values % 1).any() else values


def _merge_case_variants(labels: list[str]) -> dict[str, str]:
    """Map each label to its commonest spelling. Genotypes such as AA, Aa and aa keep their case."""
    usual = {fold_case(label): label for label, _ in reversed(Counter(labels).most_common())}
    return {s: s if re.fullmatch(r"(?:([a-z])/?\1)+", fold_case(s)) else usual[fold_case(s)] for s in labels}


def read_cls(path: Path, encoding: str | None, samples: pd.Index) -> tuple[pd.DataFrame, list[str]]:
    """A CLS file has no ids: its values follow the matrix's columns."""
    with open_lines(path, encoding) as text:
        lines = [line.strip() for line in text if line.strip()]
    if lines[:1] == ["#numeric"]:
        profiles = re.findall(r"^#(.+)\n([^#]*)", "\n".join(lines[1:]), flags=re.MULTILINE)
        columns = {name.strip(): values.split() for name, values in profiles}
    elif len(lines) >= 3 and lines[1].startswith("#"):
        columns = {"class": " ".join(lines[2:]).split()}
    else:
        raise InputError(f"{path} is not a CLS file: it needs a line of counts, a line of # and names, and labels.")
    for name, fields in columns.items():
        if len(fields) != len(samples):
            raise InputError(f"{path} has {len(fields)} values of {name!r}, for {len(samples)} samples.")
    if lines[0] == "#numeric":
        return parse_variables(pd.DataFrame(columns, index=samples, dtype=object), path)
    names, labels = list(dict.fromkeys(lines[1].removeprefix("#").split())), columns["class"]
    codes = [str(code) for code in range(len(names))]
    keys = next((keys for keys in (names, codes) if set(labels) <= set(keys)), list(dict.fromkeys(labels)))
    if len(keys) != len(names) or lines[0].split()[:2] != [str(len(labels)), str(len(names))]:
        raise InputError(f"{path}, line 1: {lines[0]!r} does not fit {len(labels)} labels of {listing(names)}.")
    classes = pd.Categorical.from_codes([keys.index(label) for label in labels], names, ordered=True)
    note = f"In {path.name}, took 0 as {names[0]!r}, as GenePattern does. GSEA would give that name to the first label"
    is_ambiguous = keys is codes and list(dict.fromkeys(labels)) != codes
    return pd.DataFrame({"class": classes}, index=samples), [f"{note}. To be sure, use names as labels."] * is_ambiguous


class _IdColumn(NamedTuple):
    title: str
    fields: list[str]
    #: None for two columns that are joined.
    column: int | None

    @property
    def is_counter(self) -> bool:
        if is_titled(ROW_NUMBER, self.title):
            return all(map(str.isdecimal, self.fields))
        return is_row_numbering(self.fields) and not is_titled(SAMPLE_ID, self.title)


def _iter_id_columns(table: TextTable) -> Iterator[_IdColumn]:
    columns = [_IdColumn(str(title), fields.tolist(), i) for i, (title, fields) in enumerate(table.fields.items())]
    for ids in columns:
        if ids.column == 0 or is_titled(ANY_ID, ids.title) or 2 * len(set(ids.fields)) > sum(map(bool, ids.fields)):
            yield ids
    for patterns in SPLIT_IDS:
        first, second = ([ids for ids in columns if is_titled(re.compile(pattern), ids.title)] for pattern in patterns)
        for a, b in zip(first, second[:1], strict=False):
            yield _IdColumn(f"{a.title}_{b.title}", list(map("_".join, zip(a.fields, b.fields, strict=True))), None)


def list_id_candidates(table: TextTable) -> list[list[str]]:
    """Return the columns to look for in a matrix, before its samples are known."""
    columns = list(_iter_id_columns(table))
    textual = [ids for ids in columns if not ids.column or not all(map(is_number, ids.fields))]
    chosen = {ids.column: ids for ids in textual[:8] + [ids for ids in columns if is_titled(SAMPLE_ID, ids.title)]}
    return [ids.fields for ids in chosen.values() if not ids.is_counter or len(chosen) == 1]


def _choose_id_column(table: TextTable, names: list[str]) -> tuple[_IdColumn, Pairing]:
    """Return the first column, unless it only numbers the rows or another matches better."""

    def get_rank(candidate: tuple[_IdColumn, Pairing]) -> tuple[int, int, bool]:
        return len(candidate[1].rows), -candidate[1].level, is_titled(ANY_ID, candidate[0].title)

    pairings = ((c, pair_names(names, c.fields, allow_partial=not c.is_counter)) for c in _iter_id_columns(table))
    first, usual = default = next(pairings)
    if not first.is_counter and 2 * len(usual.matched) > len(names) and usual.level < PARTIAL_LEVEL:
        return default
    # A column of ages or ranks may hold a few numbers that also name samples.
    rivals = []
    for ids, pairing in pairings:
        may_hold_ids = is_titled(ANY_ID, ids.title) or not all(map(is_number, ids.fields))
        rivals += [(ids, pairing)] * (len(pairing.matched) >= (1 if may_hold_ids else len(names)))
    best = max(rivals, key=get_rank, default=default)
    if not rivals or (not first.is_counter and get_rank(default)[:2] >= get_rank(best)[:2]):
        return default
    tied = [rival for rival in rivals if get_rank(rival) == get_rank(best)]
    if first.is_counter and usual.rows and usual.rows != best[1].rows:
        if not is_titled(ANY_ID, best[0].title) and not is_titled(ROW_NUMBER, first.title):
            return default
        tied += [default] * (not (is_titled(SAMPLE_ID, best[0].title) and is_titled(ROW_NUMBER, first.title)))
    if titles := [ids.title or "the row numbers" for ids, pairing in tied if pairing.rows != best[1].rows]:
        raise InputError(
            f"{table.path}: it is ambiguous which column holds the sample ids, since {best[0].title!r} and "
            f"{listing(titles)} both fit the matrix, in different orders. Put the ids first, and call them 'sample'."
        )
    return best


def match_table(data: Dataset, table: TextTable) -> tuple[Dataset, pd.DataFrame]:
    """Return `data` without the columns that `table` lacks, and the table's rows in the order of the columns."""
    check_unique(data.values.columns, "The matrix")
    names, source, notes = list(map(str, data.values.columns)), f"The table {table.path}", []
    ids, pairing = _choose_id_column(table, names)
    check_unique(pd.Index([ids.fields[row] for _, rows in pairing.conflicts for row in rows]), source)
    for columns, conflicting in pairing.conflicts:
        raise InputError(
            f"{source} does not match the matrix one to one, so it is ambiguous: {ids.fields[conflicting[0]]!r} could "
            f"be {listing(names[i] for i in columns)}. Of a sample's lanes, aliquots or measures, list one, in full."
        )
    rows = dict(sorted(pairing.rows.items()))
    if unlisted := [name for index, name in enumerate(names) if index not in rows]:
        if len(pair_names(names, [*ids.fields, ids.title]).rows) > len(rows) and not is_titled(ANY_ID, ids.title):
            raise InputError(f"{source} has no header: its first row is the sample {ids.title!r}. Add a row of titles.")
        used_rows = set(rows.values())
        unused = list(dict.fromkeys(field for row, field in enumerate(ids.fields) if field and row not in used_rows))
        # A table that lists nothing else excludes these columns. One with other ids may hold typing errors.
        if len(rows) < 2 or (unused and (len(unlisted) >= len(rows) or are_possible_typos(unlisted, unused))):
            match_samples(pd.Index(names), pd.Index([names[i] for i in rows] + unused), data.values.index, source)
        notes.append(f"Left out {counted(len(unlisted), 'column')} that the sample table lacks: {listing(unlisted)}.")
        notes += [f"The matrix lacks {counted(len(unused), 'sample')} of the table: {listing(unused)}."] * bool(unused)
        data = replace(data, values=data.values.iloc[:, list(rows)], samples=data.samples.iloc[list(rows)])
    if ids.column != 0 or (ids.is_counter and not ids.title):
        notes.append(f"Took the sample ids from the table's column {ids.title or 'of row names'!r}.")
    if changed := [f"{names[i]!r} to {ids.fields[row]!r}" for i, row in rows.items() if names[i] != ids.fields[row]]:
        notes.append(f"Matched {counted(len(changed), 'sample')} to ids spelled otherwise, such as {changed[0]}.")
    kept = [index for index, title in enumerate(table.fields) if index != ids.column and (index or title)]
    fields = table.fields.iloc[list(rows.values()), kept].set_axis(data.samples.index)
    return replace(data, notes=(*data.notes, *notes)), fields
