"""Writing a table as tab-separated text, at full precision, with Arrow."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from gpuscore._util.arrays import spans
from gpuscore._util.workers import open_workers

#: Text that a spreadsheet would evaluate, and the signed numbers and single signs that it would not.
_FORMULA, _SIGNED_NUMBER = r"^\s*[-=+@]", r"^[-+](\d*\.?\d+([eE][-+]?\d+)?)?$"


def write_tsv(
    path: Path, table: pd.DataFrame, missing: str = "NA", header: list[list[str]] | None = None, *, escape: bool = False
) -> None:
    """Write the index first. With `escape`, text that a spreadsheet would evaluate gets a leading apostrophe."""
    matches, join = compute.match_substring_regex, compute.binary_join_element_wise

    def format_column(column: pd.Series) -> Any:
        is_numeric = column.dtype.kind in "fiub"
        if not is_numeric and pd.api.types.infer_dtype(column) not in ("string", "empty"):
            column = column.astype(object).map(str, "ignore")
        text = pa.array(column, from_pandas=True).cast(pa.string())
        if not is_numeric:
            if escape:
                is_formula = compute.and_not(matches(text, _FORMULA), matches(text, _SIGNED_NUMBER))
                text = compute.if_else(is_formula, join("'", text, ""), text)
            quoted = join('"', compute.replace_substring(text, '"', '""'), '"', "")
            text = compute.if_else(matches(text, '^"|[\t\r\n]'), quoted, text)
        return text.fill_null(missing)

    def format_rows(rows: slice) -> bytes:
        lines = join(*(format_column(column) for _, column in table.iloc[rows].items()), "\t")
        return "".join(line + "\n" for line in lines.to_pylist()).encode()

    table = table.reset_index(allow_duplicates=True)
    with path.open("wb") as file, open_workers(None) as workers:
        for titles in [[str(name) for name in table.columns]] if header is None else header:
            file.write(("\t".join(format_column(pd.Series(titles, dtype=object)).to_pylist()) + "\n").encode())
        # Each block has an overhead per column, so those of a wide table have more fields.
        block_fields = min(max(2**11 * table.shape[1], 2**19), 2**22)
        file.writelines(workers.stream(format_rows, spans(len(table), block_fields // table.shape[1] + 1)))
