"""The grid of each container: delimited text, a workbook, or Parquet.

Arrow parses the body of a text file on all cores; `csv` parses its first rows, and the blocks that Arrow rejects.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from gpuscore._util.arrays import spans
from gpuscore._util.errors import InputError, listing
from gpuscore._util.limits import MOST_GENES, check_filler, check_size
from gpuscore._util.workers import available_cores, open_workers, thread_count
from gpuscore.io.conventions import ANY_ID, is_titled
from gpuscore.io.fields import MISSING
from gpuscore.io.files import LineReader, open_lines, read_first_bytes, translate_errors
from gpuscore.io.grid import Block, Grid, Layout, Row
from gpuscore.io.paths import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from gpuscore.model.matrix import label_text, numeric_values

#: Sheets that identify SAM's output workbook, and gpuscore's.
_RESULT_SHEETS = ({"Delta Table", "Current Settings"}, {"summary", "genes", "samples"})
#: Many pipelines name their text tables .xls. A workbook has null bytes early on.
_TEXT_START = re.compile(rb"[^\0]*[\t,;][^\0]*\Z|\xff\xfe")
_BLOCK_LENGTH, _CHARACTERS_PER_VALUE = 2**21, 32


@contextmanager
def open_grid(path: Path, encoding: str | None = None, sheet: str | None = None) -> Iterator[Grid]:
    if path.suffix.lower() in WORKBOOK_SUFFIXES and (sheet or not _TEXT_START.match(read_first_bytes(path))):
        yield _open_workbook(path, sheet)
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        yield _ParquetGrid(path)
    else:
        with open_lines(path, encoding) as reader:
            yield TextGrid(reader)


def _format_field(value: Any) -> str:
    return ";".join(map(label_text, value)) if isinstance(value, np.ndarray) else label_text(value).strip()


def _open_workbook(path: Path, sheet: str | None) -> Grid:
    """Open `sheet`, or else the first that holds a table."""
    from python_calamine import CalamineError, load_workbook

    with translate_errors(path, "a workbook", CalamineError), load_workbook(path) as book:
        if any(sheets <= set(book.sheet_names) for sheets in _RESULT_SHEETS):
            raise InputError(f"{path} is a workbook of results, not of data. Give the matrix that they came from.")
        names = [name for name in book.sheet_names if sheet in (None, name)]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        chosen = next((candidate for candidate in sheets if min(candidate.width, candidate.height) > 1), None)
        if chosen is None or chosen.start is None:
            cause = "holds no table" if names else f"has no sheet {sheet!r}"
            raise InputError(f"{path} {cause}. Its sheets are {listing(book.sheet_names)}.")
        check_size(path, max(chosen.height, chosen.width), min(chosen.height, chosen.width))
        rows = enumerate(chosen.to_python(), chosen.start[0] + 1)
    return Grid(path, (Row(line, list(map(_format_field, values))) for line, values in rows))


def _may_hold_ids(column: pd.Series, index: int) -> bool:
    is_key = column.dtype == "str" or (not index and column.dtype.kind in "iu" and not str(column.name)[-1:].isdigit())
    return (is_key and 2 * column.nunique() > len(column)) or is_titled(ANY_ID, str(column.name))


class _ParquetGrid(Grid):
    def __init__(self, path: Path) -> None:
        from pyarrow import parquet

        with translate_errors(path, "Parquet", pa.ArrowException):
            metadata = parquet.read_metadata(path)
            check_size(path, *sorted([metadata.num_rows, metadata.num_columns - 1], reverse=True))
            self._frame = frame = pd.read_parquet(path, use_threads=thread_count() >= available_cores())
        has_ids = any(_may_hold_ids(column, index) for index, (_, column) in enumerate(frame.items()))
        if not (has_ids and isinstance(frame.index, pd.RangeIndex) and frame.index.name is None):
            self._frame = frame = frame.reset_index(allow_duplicates=True)
        rows = chain([frame.columns], (frame.iloc[row].astype(object).fillna("") for row in range(len(frame))))
        super().__init__(path, (Row(line, list(map(_format_field, row))) for line, row in enumerate(rows, 1)))

    def iter_blocks(self, layout: Layout) -> Iterator[tuple[Block, float]]:
        frame = self._frame.iloc[layout.start - 1 :]
        text = [frame.iloc[:, column] for column in layout.text]
        text = [c.str.strip() if c.dtype == "str" else c.astype(object).map(_format_field, "ignore") for c in text]
        arrays = [pa.array(column.to_numpy(dtype=object, na_value=""), pa.string()) for column in text]
        values = numeric_values(frame.iloc[:, layout.numeric].set_axis(text[0]), str(self.path))

        def transpose_block(rows: slice) -> tuple[Block, float]:
            return Block(np.ascontiguousarray(values[rows]), [array[rows] for array in arrays]), rows.stop / len(frame)

        with open_workers(None) as workers:
            yield from workers.stream(transpose_block, spans(len(frame), 512))


def split_rows(lines: Iterable[str], separator: str, width: int, line_number: int = 1) -> Iterator[Row]:
    """Yield the non-empty rows. A quote that would join rows or fields of a table of this `width` is literal."""
    (lines,) = tee(lines, 1)
    for line in lines:
        fields, line_count = None, 1
        if '"' in line:
            # The final item makes a quote that is never closed a csv.Error.
            reader = csv.reader(chain([line], copy(lines), ['"\n\n"']), delimiter=separator, skipinitialspace=True)
            with suppress(csv.Error):
                parsed = next(reader)
                enclosed = sum(field.count(separator) for field in parsed if "\n" in field or "\r" in field)
                joins_fields = separator == "\t" and len(parsed) < width == line.count(separator) + 1
                if not joins_fields and enclosed < (1 if separator == "\t" else max(width - 1, 1)):
                    fields, line_count = [field.strip() for field in parsed], reader.line_num
                    list(islice(lines, line_count - 1))
        if fields is None:
            fields = [field.strip() for field in line.split(separator.strip(" ") or None, 2 * MOST_GENES)]
            if '"' in line:
                fields = [field[1:-1] if field[:1] == field[1:][-1:] == '"' else field for field in fields]
        if any(fields):
            yield Row(line_number, fields)
        line_number += line_count


def _find_separator(lines: list[str]) -> tuple[str, int]:
    """Return a tab if most lines have one; else whichever of , and ; splits evenly; else a space. And the width."""

    def score_separator(separator: str) -> tuple[int, int]:
        widths = [line.count(separator) + 1 for line in lines]
        if separator != "\t" and any('"' in line for line in lines):
            widths = [len(row.fields) for row in split_rows(lines, separator, max(widths))]
        counts = Counter(width for width in widths[len(widths) // 2 :] if width > 1)
        width = counts.most_common(1)[0][0] if 2 * counts.total() >= max(len(widths) - len(widths) // 2, 1) else 0
        return widths.count(width), width

    for separators in ("\t", ",;", " "):
        if width := score_separator(separator := max(separators, key=score_separator))[1]:
            break
    return separator, width


class TextGrid(Grid):
    separator: str

    def __init__(self, reader: LineReader) -> None:
        self._reader, self.is_compressed, self._read_lines = reader, reader.is_compressed, list[str]()
        first_lines: list[str] = []
        for line in filter(str.strip, self._iter_new_lines()):
            first_lines.append(line)
            if len(first_lines) == 200 or (len(first_lines) > 2 and sum(map(len, first_lines)) > 2**20):
                break
        self.separator, self._width = _find_separator(first_lines)
        if self._width > 2 * MOST_GENES:
            raise InputError(f"{reader.path} has lines of over {2 * MOST_GENES:,} fields. Is it a table?")
        lines = chain(self._read_lines.copy(), self._iter_new_lines())
        super().__init__(reader.path, split_rows(lines, self.separator, self._width))

    def _iter_new_lines(self) -> Iterator[str]:
        for line in self._reader:
            self._read_lines.append(line)
            self.last_character = line[-1]
            yield line

    def iter_blocks(self, layout: Layout) -> Iterator[tuple[Block, float]]:
        if (first_row := next(self.iter_rows(layout.start), None)) is None:
            return
        line_number, blank_count, filler_count = first_row.line, 0, 0
        chunks, parse = self._iter_chunks(first_row, layout), partial(_parse_with_arrow, self.separator, layout)
        with open_workers(None) as workers:
            for (text, fraction), (block, line_count) in workers.stream(lambda c: (c, parse(c[0].encode())), chunks):
                if block is None:
                    rows = split_rows(io.StringIO(text, newline=""), self.separator, self._width, line_number)
                    block = self.convert_rows(rows, layout)
                line_number, self.last_character = line_number + line_count, text[-1]
                blank_count += line_count - 2 * len(block.values)  # Some files have one after every row.
                filler_count += len(text) - _CHARACTERS_PER_VALUE * len(block.values) * len(layout.titles)
                check_filler(self.path, blank_count, filler_count, fraction * self._reader.file_size)
                yield block, fraction

    def _iter_chunks(self, first_row: Row, layout: Layout) -> Iterator[tuple[str, float]]:
        length = _BLOCK_LENGTH * min(len(layout.titles) // 256 + 1, 4)  # Each chunk has an overhead per column.
        text, file, size = "".join(self._read_lines[first_row.line - 1 :]), self._reader.file, self._reader.file_size
        while text := text + self._reader.read_lines(length):
            for _ in range(100 * ('"' in text and text.count('"') % 2)):  # A chunk must not end inside quotes.
                text += (line := self._reader.read_lines())
                if line.count('"') % 2 or len(line) > length:
                    break
            # Splitting off the end marker lets Arrow parse the last rows too.
            rows, marker, rest = text.partition(f"\n{layout.end_marker}") if layout.end_marker else (text, "", "")
            for chunk in [f"{rows}\n", marker[1:] + rest] if marker else [text]:
                yield chunk, min(file.tell() / size, 1) if size < float("inf") else 1
            text = ""


def _parse_with_arrow(separator: str, layout: Layout, content: bytes) -> tuple[Block | None, int]:
    """Return the block, or None if it is irregular, and its line count."""
    codes = np.frombuffer(content, dtype=np.uint8)
    line_count = int(np.count_nonzero(codes == ord("\n")) or np.count_nonzero(codes == ord("\r")))
    names = [str(column) for column in range(len(layout.titles))]
    types = {names[i]: pa.float64() for i in layout.numeric} | {names[i]: pa.string() for i in layout.text}
    conversion = {"column_types": types, "include_columns": list(types), "null_values": list(MISSING)}
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(**conversion, decimal_point=layout.decimal),
        ).combine_chunks()
    except pa.ArrowInvalid:
        return None, line_count
    # Lines that made no row, and separators inside quotes: a stray quote may have joined rows.
    if len(table) < line_count + (content[-1] not in b"\r\n") and b'"' in content:
        enclosed = content.count(separator.encode()) - len(table) * (len(names) - 1)
        if enclosed >= (1 if separator == "\t" else len(names) - 1):
            return None, line_count
    text = [compute.utf8_trim_whitespace(table[names[column]].combine_chunks()) for column in layout.text]
    # Arrow keeps a quote that follows a space. A row without an id may be only separators.
    keeps_quotes = layout.text != [0] and f'{separator} "'.encode() in content
    if not len(table) or keeps_quotes or compute.is_in(text[0], pa.array(["", layout.end_marker or ""])).true_count:
        return None, line_count
    values = table.select(range(len(layout.numeric))).to_batches()[0].to_tensor(null_to_nan=True).to_numpy()
    return Block(values, text), line_count
