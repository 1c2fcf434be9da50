"""A table's columns, for the page's script."""

from collections.abc import Iterable
from fnmatch import fnmatch
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Ints
from gpuscore.report.packing import packed, whole
from gpuscore.results.columns import Column


class Columns:
    """Makes columns with the meanings of one table."""

    def __init__(self, defined: dict[str, Column]) -> None:
        self._defined = defined

    def blank(self, name: object, kind: str, meaning: str | None = None) -> dict[str, Any]:
        known = (column.meaning for pattern, column in self._defined.items() if fnmatch(str(name), pattern))
        return {
            "name": str(name),
            "kind": kind,
            "meaning": (next(known, "") if meaning is None else meaning).replace("`", ""),
        }

    def text(self, name: object, values: Any, meaning: str | None = None) -> dict[str, Any]:
        cells = pd.Series(values).to_numpy(object, na_value="").tolist()
        return self.blank(name, "text", meaning) | {"cells": list(map(str, cells))}

    def numbers(self, table: pd.DataFrame, names: Iterable[str]) -> list[dict[str, Any]]:
        """Those that the table has. They take 7 digits, unless their size needs more room."""
        made = []
        for name, column in table.filter(list(names)).items():
            values, is_whole = column.to_numpy(dtype=float, na_value=np.nan), pd.api.types.is_integer_dtype(column)
            sizes = np.abs(values[np.isfinite(values) & (values != 0)])
            fits = sizes.max(initial=0) < (2**24 if is_whole else 1e37) and sizes.min(initial=1) > 1e-37
            made.append(
                self.blank(name, "whole" if is_whole else "number") | {"cells": packed(values, "f4" if fits else "f8")}
            )
        return made

    def by_stop(self, name: str, values: Ints, labels: list[str] | None = None) -> dict[str, Any]:
        """From stops × rows of counts, or of places in `labels`. It holds only what changes from stop to stop."""
        stops, rows = np.nonzero(np.diff(values, axis=0, prepend=0))
        changes = {"stops": whole(stops), "rows": whole(rows), "values": whole(values[stops, rows])}
        return self.blank(name, "whole" if labels is None else "text") | {"changes": changes, "labels": labels}
