"""A file as rows of fields. A format inspects its first rows, and returns the `Layout` by which its body is read."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from gpuscore._util.arrays import Floats
from gpuscore._util.errors import InputError, counted
from gpuscore._util.limits import MOST_GENES, check_size, host_memory
from gpuscore.io.fields import MISSING, parse_number


class Row(NamedTuple):
    line: int
    fields: list[str]

    def get(self, column: int) -> str:
        return self.fields[column] if column < len(self.fields) else ""


@dataclass
class Layout:
    """Which rows and columns of a grid hold what."""

    format: str
    #: The index of the body's first row among the non-empty rows, and a title for every column.
    start: int
    titles: list[str]
    #: Column indices. The first text column holds the ids.
    numeric: list[int]
    text: list[int]
    #: The sample variables in the file itself, in the order of `numeric`.
    variables: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    declared_rows: int | None = None
    #: The first field of a row that closes the table. A GEO file must have it.
    end_marker: str | None = None
    is_transposed: bool = False
    #: Numeric columns that the sample table excludes, in which text is not an error.
    excluded: Collection[int] = ()
    decimal: str = "."
    allow_thousands: bool = False


class Block(NamedTuple):
    values: Floats
    #: One Arrow array per text column.
    text: list[Any]
    has_end_marker: bool = False
    #: The rows with fewer fields than the header, by their index in `values`.
    short_rows: Mapping[int, Row] = {}


def count_titled_columns(titles: list[str]) -> int:
    """Count the columns, without the empty ones that may follow a table."""
    return next((index for index in reversed(range(len(titles))) if titles[index]), 0) + 1


class Grid:
    #: These apply to text files. One that is truncated seldom ends in a line break.
    separator: str | None = None
    is_compressed, last_character = False, "\n"

    def __init__(self, path: Path, rows: Iterable[Row]) -> None:
        self.path, self._cached_rows, self._unread_rows = path, list[Row](), (row for row in rows if any(row.fields))

    def iter_rows(self, start: int = 0) -> Iterator[Row]:
        """Yield the non-empty rows, with their fields stripped of spaces."""
        while True:
            self._cached_rows += islice(self._unread_rows, max(start + 1 - len(self._cached_rows), 0))
            if start >= len(self._cached_rows):
                return
            yield self._cached_rows[start]
            start += 1

    def get_head(self, start: int = 0) -> list[Row]:
        """Return enough rows from `start` on to infer what the columns hold."""
        rows: list[Row] = []
        for row in self.iter_rows(start):
            rows.append(row)
            if len(rows) == 300 or (len(rows) >= 5 and len(rows) * len(row.fields) > 10_000):
                break
        return rows

    def iter_blocks(self, layout: Layout) -> Iterator[tuple[Block, float]]:
        """Yield the body in blocks, each with the fraction of the file that has been read."""
        yield self.convert_rows(self.iter_rows(layout.start), layout), 1.0

    def make_error(self, row: Row, cause: str) -> InputError:
        return InputError(f"{self.path}, line {row.line}: {cause}")

    def make_width_error(self, row: Row, titles: list[str]) -> InputError:
        advice = "Check that the file is complete, and that text which holds the separator is in quotes."
        widths = f"{len(row.fields)} fields, but the header has {count_titled_columns(titles)}"
        return self.make_error(row, f"{widths}. {advice} Write NA for a missing value.")

    def convert_rows(self, rows: Iterable[Row], layout: Layout) -> Block:
        """Convert field by field, which accepts every spelling of a number and names the line of an error."""
        numbers: list[Floats] = []
        text, short_rows, has_end_marker, width = [], dict[int, Row](), False, count_titled_columns(layout.titles)
        # Where spaces separate the fields, nothing shows which one a short row lacks.
        min_width = width if self.separator == " " else layout.text[0] + 1
        for row in rows:
            if has_end_marker := row.fields[0] == layout.end_marker:
                break
            is_endless = len(short_rows) > 0.99 * len(numbers) > 10_000
            if len(row.fields) < min_width or any(row.fields[len(layout.titles) :]) or is_endless:
                raise self.make_width_error(row, layout.titles)
            values = np.array([self._parse_field(row, column, layout) for column in layout.numeric])
            if row.get(layout.text[0]) or not np.isnan(values).all():  # Skips a row of dashes for units.
                if len(row.fields) < width:
                    short_rows[len(numbers)] = Row(row.line, [""] * len(row.fields))
                text.append([row.get(column) for column in layout.text])
                numbers.append(values)
        columns = [pa.array([fields[index] for fields in text], pa.string()) for index in range(len(layout.text))]
        return Block(np.array(numbers).reshape(len(numbers), len(layout.numeric)), columns, has_end_marker, short_rows)

    def _parse_field(self, row: Row, column: int, layout: Layout) -> float:
        try:
            return parse_number(row.get(column), layout.decimal, layout.allow_thousands)
        except ValueError:
            if column in layout.excluded:
                return np.nan
            position = f"row {row.get(layout.text[0])!r}, column {layout.titles[column]!r}"
            cause = f"{row.get(column)!r} where a number belongs: {position}. Correct it, or write NA if it is missing."
            raise self.make_error(row, cause) from None


def read_body(grid: Grid, layout: Layout) -> tuple[Floats, list[pd.Index]]:
    def check_limits(row_count: float, text_bytes: float = 0) -> None:
        check_size(grid.path, *(row_count, width)[:: -1 if layout.is_transposed else 1], text_bytes=text_bytes)

    if not (width := len(layout.numeric)):
        raise InputError(f"{grid.path} looks like a {layout.format} file, but its header names no samples.")
    check_limits(1)
    values, text_blocks, short_rows = np.empty((0, width)), [], dict[int, Row]()
    row_count, text_bytes, has_end_marker = 0, 0, False
    for block, fraction in grid.iter_blocks(layout):
        start, row_count = row_count, row_count + len(block.values)
        text_bytes += sum(column.nbytes for column in block.text)
        # Extrapolated with a margin for longer rows. A compressed file's first rows may take almost no space.
        scale = 1 if grid.is_compressed and row_count * width < 2**25 else max(0.7 / fraction, 1)
        check_limits(row_count * scale, text_bytes * scale)
        if row_count > len(values):  # Allocate for the whole file at this rate. Unused pages are never touched.
            capacity = 1.1 * row_count / fraction
            if grid.is_compressed:
                capacity = min(capacity, MOST_GENES, max(2 * row_count, host_memory() / 32 / width))
            previous, values = values[:start], np.empty((int(capacity), width))
            values[:start] = previous
        short_rows |= {start + index: row for index, row in block.short_rows.items()}
        values[start:row_count] = block.values
        text_blocks.append(block.text)
        if has_end_marker := block.has_end_marker:
            break
    if layout.format.startswith("GEO") and not has_end_marker:
        raise InputError(f"{grid.path} is cut off: it lacks {layout.end_marker}. Fetch it again.")
    if layout.declared_rows not in (None, row_count):
        counts = f"it declares {layout.declared_rows:,} rows, but {row_count:,} follow"
        raise InputError(f"{grid.path}, line 2: {counts}. If the file is complete, correct that line.")
    if not row_count:
        raise InputError(f"{grid.path} has a header but no genes.")
    values, columns = values[:row_count], map(pa.chunked_array, zip(*text_blocks, strict=True))
    text = [pd.Index(column.to_pandas()) for column in columns]
    if short_rows:
        _check_short_rows(grid, layout, values, text, short_rows)
        layout.notes.append(f"Took the fields absent at the end of {counted(len(short_rows), 'row')} as empty.")
    elif grid.last_character == grid.separator and np.isnan(values[-1, -1]) and np.isnan(values).sum() == 1:
        raise InputError(f"{grid.path} is cut off before its last value. If that is missing, write NA.")
    return values, text


def _check_short_rows(grid: Grid, layout: Layout, values: Floats, text: list[pd.Index], rows: dict[int, Row]) -> None:
    """Editors trim the separators of a row's last, empty fields. Other short rows are damaged or truncated."""
    # A line of one field may be a comment, so it is no evidence of trimming.
    has_several = sum(len(row.fields) > 1 for row in rows.values()) > 1
    is_complete = has_several and grid.last_character in "\r\n"
    if (final := rows.get(len(values) - 1)) and not (is_complete and len(final.fields) > 1):
        raise grid.make_width_error(final, layout.titles)
    last_column, empty_count = count_titled_columns(layout.titles) - 1, len(rows)
    if last_column in layout.numeric:
        empty_count = int(np.isnan(values[:, layout.numeric.index(last_column)]).sum())
    elif last_column in layout.text:
        empty_count = int((text[layout.text.index(last_column)] == "").sum())
    fields = {row.fields[i] for row in grid.get_head(layout.start) for i in layout.numeric if i < len(row.fields)}
    # Trimming leaves no row with an empty last field, and occurs in files that leave a missing value empty.
    spells_missing = "" not in fields and last_column in layout.numeric and (not has_several or fields & MISSING)
    if empty_count > len(rows) or len(rows) == len(values) or spells_missing:
        raise grid.make_width_error(next(iter(rows.values())), layout.titles)
