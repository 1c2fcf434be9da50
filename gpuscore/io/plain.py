"""The layout of a table in no special format. `find_plain_layout` applies the rules in the order of docs/input.md."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice, zip_longest
from typing import NamedTuple

from gpuscore._util.errors import InputError, counted, listing
from gpuscore.io import conventions
from gpuscore.io.conventions import ANY_ID, CHROMOSOME, LABEL_ROW, ROW_NUMBER, is_titled, normalize_title
from gpuscore.io.fields import MISSING, is_mostly_numeric, is_number, is_row_numbering
from gpuscore.io.grid import Grid, Layout, Row
from gpuscore.io.names import fold_case, pair_names
from gpuscore.io.sample_columns import choose_measure


class Header(NamedTuple):
    row: Row
    #: The index of the row after it, and a title for each column of the body.
    body_start: int
    titles: list[str]


def find_plain_layout(grid: Grid, id_candidates: list[list[str]]) -> Layout:
    """`id_candidates` holds the columns of the sample table that may be its ids, and is empty without one."""
    header = _join_measure_row(grid, find_header(grid, id_candidates[0] if id_candidates else ()))
    titles, head = header.titles, grid.get_head(header.body_start)
    if {"effect", "se", "score"} <= {title.lower() for title in titles}:
        raise grid.make_error(header.row, "this is a table of results. Give the matrix that they came from.")
    if conventions.COUNTER_ROW.fullmatch(titles[0]):
        advice = "Join one measure from each sample's file into a table, under a header that names the samples."
        raise grid.make_error(header.row, f"there is no header, as in STAR's file of one sample. {advice}")
    columns = islice(zip_longest(titles, *(row.fields for row in head), fillvalue=""), len(titles))
    is_numeric = {index: is_mostly_numeric(fields[1:]) for index, fields in enumerate(columns) if any(fields)}
    listed = _find_listed_columns(titles, id_candidates)
    if (id_column := _find_id_column(titles, is_numeric, listed, head)) is None:
        raise grid.make_error(header.row, f"the columns {listing(titles, 3)} are all samples. Add a column of ids.")
    listed.discard(id_column)
    numeric = [column for column in is_numeric if column != id_column and (is_numeric[column] or column in listed)]
    if not (is_listed := 2 * len(listed) > len(numeric)) and numeric:
        _check_header_names_samples(grid, header, id_column, numeric)
    if not is_listed and _has_samples_in_rows(titles, head, id_column, id_candidates):
        genes = [column for column in numeric if is_numeric[column] and (column > id_column or titles[column])]
        layout, dropped = Layout("table, samples in rows", header.body_start, titles, genes, []), set[int]()
        layout.is_transposed = True
    else:
        layout, dropped = _select_sample_columns(grid, header, id_column, numeric, listed if id_candidates else None)
        if listed and (unlisted := set(layout.numeric) - listed):
            layout.excluded = unlisted.difference(*(pair_names(layout.titles, ids).matched for ids in id_candidates))
    if not layout.numeric:
        raise grid.make_error(header.row, f"none of the columns {listing(titles)} holds samples' numbers.")
    if unnamed := [column + 1 for column in layout.numeric if not titles[column]]:
        raise grid.make_error(header.row, f"column {unnamed[0]} holds numbers but has no name. Name it or remove it.")
    if id_column != min(is_numeric) and min(is_numeric) not in layout.numeric:
        layout.notes.append(f"Took the ids from the column {titles[id_column]!r}: the first does not name the rows.")
        dropped |= {column for column in numeric if column < id_column and is_titled(ROW_NUMBER, titles[column])}
    elif is_numeric[id_column] and titles[id_column] and not is_titled(ANY_ID, titles[id_column]) and not listed:
        layout.notes.append(f"Took the numbers in the first column, {titles[id_column]!r}, as the ids.")
    layout.text = [id_column, *sorted(set(is_numeric) - set(layout.numeric) - dropped - {id_column})]
    if names := [titles[column] for column in layout.text[1:] if is_numeric[column]]:
        layout.notes.append(f"Took {counted(len(names), 'numeric column')} as annotation: {listing(names)}.")
    return layout


def find_header(grid: Grid, sample_ids: Collection[str] = ()) -> Header:
    """Return the first row that has most of `sample_ids`, or else the first that is about as full as those below."""
    sections = (i for i, row in enumerate(grid.get_head(), 1) if conventions.SECTION_ROW.fullmatch(row.fields[0]))
    head, expected = grid.get_head(start := next(sections, 0)), set(map(fold_case, sample_ids)) - {""}
    lower_rows = head[len(head) // 2 :]
    width = Counter(len(row.fields) for row in lower_rows).most_common(1)[0][0] if head else 0
    used_count = len({column for row in lower_rows for column, field in enumerate(row.fields[:width]) if field})

    def has_sample_ids(row: Row) -> bool:
        is_text = expected and not all(map(is_number, row.fields[1:]))
        return bool(is_text and 2 * len(expected.intersection(map(fold_case, row.fields))) > len(expected))

    def is_full(row: Row) -> bool:
        count = sum(map(bool, row.fields))
        if len(row.fields) < 2 or (row.fields[0].startswith("#") and (count < used_count or _is_comment(row, head))):
            return False
        return 2 * count > used_count or (count == used_count - 1 and not row.fields[0])

    for is_header in (has_sample_ids, is_full):
        for index, row in enumerate(head, start + 1):
            if is_header(row):
                # R's write.table leaves the id column out of the header.
                return Header(row, index, [""] * (len(row.fields) == width - 1 == used_count - 1) + row.fields)
    raise InputError(f"{grid.path} holds no table: no line has a header of two or more columns.")


def _is_comment(candidate: Row, head: list[Row]) -> bool:
    """A header may start with # too, but then the first line without one is like the rest."""
    rows = [row for row in head if row.line > candidate.line and not row.fields[0].startswith("#")]
    if len(rows) < 2:
        return False
    numeric = [i for i, field in enumerate(rows[-1].fields) if is_number(field) and i < len(rows[0].fields)]
    titles = [rows[0].get(column) for column in numeric if is_mostly_numeric(row.get(column) for row in rows[1:20])]
    return is_titled(ANY_ID, rows[0].fields[0]) or (len(titles) > 1 and all(map(_is_text, titles)))


def _is_text(field: str) -> bool:
    return field not in MISSING and not is_number(field)


def _join_measure_row(grid: Grid, header: Header) -> Header:
    """Where the header repeats each sample and the next row names its measures, a column's title is both."""
    titles, head = header.titles, grid.get_head(header.body_start)
    if len(head) < 2 or any(map(is_number, head[0].fields)) or len(head[0].fields) != len(titles):
        return header
    pairs = list(zip(samples := titles[1:], measures := head[0].fields[1:], strict=True))
    if not all(samples) or len(set(pairs)) < len(pairs) or max(len(set(samples)), len(set(measures))) > len(pairs) / 2:
        return header
    return Header(header.row, header.body_start + 1, [titles[0], *map(" ".join, pairs)])


def _find_id_column(titles: list[str], numeric: dict[int, bool], listed: set[int], head: list[Row]) -> int | None:
    """Return the first column in `numeric`, unless it cannot hold ids and a later one can. `listed` are samples."""

    def get_fields(column: int) -> list[str]:
        return [row.get(column) for row in head]

    def is_distinct(column: int) -> bool:
        return 2 * len(set(get_fields(column)) - {""}) > len(head) and not is_row_numbering(get_fields(column))

    first, *others = numeric
    title, fields = titles[first], sorted(get_fields(first), key=lambda field: (len(field), field))
    titled = [column for column in others if column not in listed and is_titled(ANY_ID, titles[column])]
    text = [column for column in others if column not in listed and not numeric[column]]
    # Integers are counts, not ids, under a title that is one of a series, such as ctrl_1 before ctrl_2.
    series = {re.sub(r"\d", "", titles[column]) for column in others[:50] if numeric[column]}
    is_in_series = numeric[first] and not is_titled(ROW_NUMBER, title) and re.sub(r"\d", "", title) in series
    is_sample = first in listed or is_in_series
    if (is_sample or (numeric[first] and not all(map(str.isalnum, fields)))) and not is_titled(ANY_ID, title):
        return next(iter(sorted(titled, key=numeric.__getitem__) + text), None if is_sample else first)
    is_plain_id = normalize_title(title) == "id" and is_row_numbering(fields)
    is_counter = is_plain_id or (is_titled(ROW_NUMBER, title) and all(map(str.isdecimal, fields)))
    if not is_counter and not is_titled(CHROMOSOME, title) and (is_titled(ANY_ID, title) or is_distinct(first)):
        return first
    # Other integers may be Entrez ids or the user's own, which a column of symbols does not displace.
    if is_counter and not (is_row_numbering(fields) and (not is_plain_id or fields[0] == "0")):
        titled, text = [column for column in titled if not re.search("(?i)symbol|name", titles[column])], []
    if not is_counter and not is_titled(CHROMOSOME, title) and len(set(fields)) > 3:
        text = []
    words = [column for column in text if not any(" " in field for field in get_fields(column))]
    return next(filter(is_distinct, [*titled[:20], *words]), first)


def _find_label_rows(head: list[Row], id_column: int, samples: list[int]) -> list[Row]:
    """Return the rows of labels just below the header. One word throughout may be a gene's "not detected"."""
    rows: list[Row] = []
    for row in head[:-1]:
        title, fields = row.get(id_column), [row.get(column) for column in samples]
        labels, is_id_title = set(filter(_is_text, fields)), not title or is_titled(ANY_ID, title)
        is_second_header = is_id_title and (labels or (rows and not any(fields)))
        is_text_row = is_second_header or (len(labels) > 1 and MISSING.isdisjoint(fields))
        if not LABEL_ROW.fullmatch(title) and (any(map(is_number, fields)) or not is_text_row):
            break
        rows.append(row)
    return rows


def _check_header_names_samples(grid: Grid, header: Header, id_column: int, samples: list[int]) -> None:
    """Numbers can name samples too, so the id title and the rows below must show whether these are a gene's values."""
    id_title, titles = header.titles[id_column], [header.titles[column] for column in samples]
    numbers = list(filter(is_number, titles))
    if 2 * len(numbers) <= sum(title not in MISSING for title in titles) or is_titled(ANY_ID, id_title):
        return
    if 2 * sum(not number.isdigit() for number in numbers) <= len(numbers):
        is_padded = any(re.fullmatch(r"0\d+", number) for number in numbers)
        fields = [row.get(column) for row in grid.get_head(header.body_start) for column in samples]
        are_integers = [field.lstrip("-").isdigit() for field in fields if field not in MISSING]
        are_labels = len(set(filter(str.isdigit, titles))) == len(titles) and 4 * sum(are_integers) < len(are_integers)
        if not id_title or is_padded or are_labels or (len(titles) > 2 and is_row_numbering(titles)):
            return
    advice = "Add a header that names the samples; or if these numbers are their names, call the first column 'id'."
    raise grid.make_error(header.row, f"this is a row of values. {advice}")


def check_is_wide(source: object, numeric_titles: Collection[str]) -> None:
    """Refuse a table with repeated ids whose numeric columns are few, or are titled as quantities."""
    if len(numeric_titles) < 3 or any(is_titled(conventions.QUANTITY, title) for title in numeric_titles):
        advice = "Pivot it to one column per sample, with pandas' pivot or tidyr's pivot_wider."
        raise InputError(f"{source} is a long table, with a row for each gene and sample. {advice}")


def _find_listed_columns(titles: list[str], id_candidates: list[list[str]]) -> set[int]:
    """Return the columns that the sample table names in full."""
    best: set[int] = set()
    for index, ids in enumerate(id_candidates):
        if len(matched := pair_names(titles, ids, allow_partial=False).matched) > max(len(best), index > 0):
            best = matched
        if 2 * len(best) > min(len(ids), len(titles)):
            break
    return best


def _has_samples_in_rows(titles: list[str], head: list[Row], id_column: int, id_candidates: list[list[str]]) -> bool:
    if not id_candidates:
        # A sample may be called Treatment too, but has more than a few distinct values.
        labels = [column for column, title in enumerate(titles[:5]) if LABEL_ROW.fullmatch(title)]
        has_labels = any(len({row.get(column) for row in head}) <= min(len(head) / 2, 10) for column in labels)
        return has_labels and is_titled(conventions.SAMPLE_ID, titles[id_column])
    row_ids, is_transposed = [row.get(id_column) for row in head], False
    for index, ids in enumerate(id_candidates):
        in_header, in_rows = (len(pair_names(names, ids).matched) for names in (titles[:1000], row_ids))
        if 2 * in_header >= min(len(ids), len(titles) - 1):
            return False
        is_transposed |= in_rows > in_header and (index == 0 or 2 * in_rows > len(row_ids))
    return is_transposed


def _select_sample_columns(
    grid: Grid, header: Header, id_column: int, columns: list[int], listed: set[int] | None
) -> tuple[Layout, set[int]]:
    """Return a layout that lacks only its text columns, and the columns of the other measures."""
    titles = [normalize_title(title) for title in header.titles]
    tools = [tool for tool in conventions.TOOLS.values() if any(map(re.compile(tool.signature).fullmatch, titles))]
    patterns = [conventions.ANNOTATION.pattern, *(tool.annotations for tool in tools)]
    is_annotation = re.compile("|".join(patterns + ["t|b"] * ("logFC" in header.titles))).fullmatch
    counters = [column for column in range(id_column) if ROW_NUMBER.fullmatch(titles[column])]
    annotations = {column for column in columns if is_annotation(titles[column])}.union(counters) - (listed or set())
    candidates = {column: header.titles[column] for column in columns if column not in annotations}
    samples, dropped, notes = choose_measure(grid.path, candidates, listed, tools)
    label_rows = _find_label_rows(grid.get_head(header.body_start), id_column, list(samples))
    labels = {row.get(id_column) or f"line {row.line}": [row.get(column) for column in samples] for row in label_rows}
    if labels:
        notes.append(f"Took {counted(len(label_rows), 'row')} as describing the samples: {listing(labels)}.")
    variables = {name: fields for name, fields in labels.items() if len(set(fields)) > 1}
    names = [samples.get(column, title) for column, title in enumerate(header.titles)]
    return Layout("table", header.body_start + len(label_rows), names, list(samples), [], variables, notes), dropped
