"""Tables as an Excel workbook, in which an id never becomes a formula, a number or a date."""

import io
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gpuscore._util.errors import InputError

_MAX_ROWS, _MAX_TEXT_LENGTH = 1_048_576, 32_767


def write_workbook(path: Path, summary: str, tables: Mapping[str, pd.DataFrame]) -> None:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    if (row_count := max(map(len, tables.values()))) >= _MAX_ROWS:
        raise InputError(f"A sheet holds {_MAX_ROWS:,} rows, and a table has {row_count:,}. Use the TSV files.")
    # XlsxWriter's temporary files hold the data, so they go beside the workbook and are removed on failure too.
    with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
        book = xlsxwriter.Workbook(archive := io.BytesIO(), options)
        fixed_width, sheet = book.add_format({"font_name": "Courier New"}), book.add_worksheet("summary")
        for row, line in enumerate(summary.splitlines()):
            sheet.write_string(row, 0, line, fixed_width)
        for name, table in tables.items():
            _write_sheet(book, name, table.reset_index(allow_duplicates=True))
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    path.write_bytes(archive.getbuffer())


def _write_sheet(book: Any, name: str, table: pd.DataFrame) -> None:
    # Without the text format, Excel would reinterpret a cell as soon as it is edited.
    sheet, bold, text = book.add_worksheet(name), book.add_format({"bold": True}), book.add_format({"num_format": "@"})
    sheet.freeze_panes(1, 1)
    sheet.set_column(0, table.shape[1] - 1, 14)
    for column, title in enumerate(table.columns):
        sheet.write_string(0, column, str(title), bold)
    kinds = [dtype.kind for dtype in table.dtypes]
    rows = zip(table.itertuples(index=False, name=None), table.notna().to_numpy(), strict=True)
    for row, (values, is_present) in enumerate(rows, 1):
        for column in is_present.nonzero()[0].tolist():
            if kinds[column] in "fiu" and math.isfinite(values[column]):
                sheet.write_number(row, column, values[column])
            elif kinds[column] == "b":
                sheet.write_boolean(row, column, values[column])
            else:
                sheet.write_string(row, column, str(values[column])[:_MAX_TEXT_LENGTH], text)
