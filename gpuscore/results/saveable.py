"""What can be summarised, saved and reported: one analysis's result, or a screen's."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.errors import InputError, check_choice, check_number
from gpuscore._util.workers import using_threads
from gpuscore.io.atomic import replacing_file
from gpuscore.io.paths import checked_path, real_path
from gpuscore.io.tsv import write_tsv
from gpuscore.results.folder import REPORT, write_folder, write_report
from gpuscore.results.summary import Titled, as_html, as_text
from gpuscore.results.workbook import write_workbook

DEFAULT_FDR = 0.05


def checked_fdr(fdr: float | None) -> float:
    fdr = DEFAULT_FDR if fdr is None else fdr
    check_number("fdr (a share: 0.05 is 5%)", fdr, 0, 1)
    return fdr


class Saveable:
    run: Any

    def _summary_parts(self, fdr: float) -> tuple[list[str], list[str], list[Titled]]:
        """The opening lines, the notes, and the tables of findings."""
        raise NotImplementedError

    def _tables(self, fdr: float) -> dict[str, pd.DataFrame]:
        """The tables that are saved for people to read."""
        raise NotImplementedError

    def summary(self, fdr: float = DEFAULT_FDR) -> str:
        """What was compared, what was done to the data, and the strongest findings."""
        lines, notes, tables = self._summary_parts(fdr)
        return "\n".join([*lines, "", *(f"- {note}" for note in notes), *map(as_text, tables)])

    def _repr_html_(self) -> str:
        return as_html(*self._summary_parts(DEFAULT_FDR))

    def __repr__(self) -> str:
        return self.summary()

    def _exporters(self, fdr: float) -> dict[str, Callable[[Path], object]]:
        return {
            "xlsx": lambda folder: self._write_workbook(folder / "tables.xlsx", fdr),
            "pdf": lambda folder: (folder / "figures.pdf").write_bytes(self._figures(fdr)),
        }

    @cached_property
    def _homes(self) -> set[Path]:
        """The folders that this result was saved to or loaded from."""
        return set()

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        fdr: float = DEFAULT_FDR,
        export: Sequence[str] = (),
        report: bool = False,
        threads: int | None = None,
    ) -> Path:
        """Write the result to a new or empty folder, or over an earlier result; `load` brings it back.

        `fdr` chooses what the summary and the tables of called genes show. `export` adds "xlsx" and "pdf"; for cluster
        scoring "gmt" and "cdt"; and for regions "bed". `report` adds report.html. Nothing is written unless all is.
        """
        path, fdr = checked_path("folder", folder), checked_fdr(fdr)
        exporters = self._exporters(fdr)
        names = list(export) if np.iterable(export) and not isinstance(export, str) else [export]
        for name in names:
            check_choice("export", name, list(exporters))
        if not isinstance(report, bool | np.bool_):
            raise InputError(f"report must be True or False, not {report!r}.")

        def write_views(new: Path) -> None:
            for name, table in self._tables(fdr).items():
                write_tsv(new / f"{name}.tsv", table, escape=True)
            (new / "summary.txt").write_text(self.summary(fdr) + "\n", encoding="utf-8")
            for name, exporter in exporters.items():
                if name in names:
                    exporter(new)
            if report:
                (new / REPORT).write_bytes(self._report_page(fdr, ""))

        with using_threads(threads):
            write_folder(path, self, fdr, write_views)
        self._homes.add(real_path(path))
        return path

    def report(
        self, path: str | os.PathLike[str] = ".", *, fdr: float = DEFAULT_FDR, threads: int | None = None
    ) -> Path:
        """Write the report, one HTML file that works offline, and return its path.

        A path that does not end in .html is a folder, in which it is named report.html. Its slider starts at `fdr`.
        A path that ends in .pdf gets the figures alone, one on each page.
        """
        path, fdr = checked_path("path", path), checked_fdr(fdr)
        with using_threads(threads):
            if path.suffix.lower() != ".pdf" or os.path.isdir(path):
                return write_report(path, partial(self._report_page, fdr), self.run, self._homes)
            with replacing_file(path, parents=True) as new:
                new.write_bytes(self._figures(fdr))
        return path

    def _report_page(self, fdr: float, saved_in: str | None) -> bytes:
        from gpuscore.report.page import render_report

        return render_report(self, fdr, saved_in)

    def _figures(self, fdr: float) -> bytes:
        from gpuscore.report.page import render_pdf

        return render_pdf(self, fdr)

    def to_excel(self, path: str | os.PathLike[str], *, fdr: float = DEFAULT_FDR) -> None:
        """Write the summary and the tables as one workbook, in which ids stay text."""
        with replacing_file(checked_path("path", path)) as new:
            self._write_workbook(new, checked_fdr(fdr))

    def _write_workbook(self, path: Path, fdr: float) -> None:
        write_workbook(path, self.summary(fdr), self._tables(fdr))
