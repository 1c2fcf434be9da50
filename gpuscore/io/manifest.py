"""Genomic coordinates: their columns and convention, in a matrix, an array's manifest, a BED file or any table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from gpuscore._util.errors import InputError, listing
from gpuscore.io.conventions import CHROMOSOME, GENE_ID, is_titled, normalize_title
from gpuscore.io.fields import is_number
from gpuscore.io.grid import Grid, Layout, read_body
from gpuscore.io.paths import get_uncompressed_name
from gpuscore.io.sources import open_grid

#: Normalized titles, best first. A manifest may have a pair for each genome build: the main one comes first.
_CHROMOSOMES = CHROMOSOME.pattern, r"cpgchrm|chromosomename|chrhg\d+"
_POSITIONS = "mapinfo|pos|position|genomiccoordinate", r"start|cpgbeg|chromstart|startposition|starthg\d+"
_ZERO_BASED = "cpgbeg", "chromstart", "starthg38"
#: The key in `DataFrame.attrs` of the title of a BED file's start column.
_BED_START = "zero_based_column"


def find_coordinate_columns(titles: Sequence[object], chromosome: str | None, position: str | None) -> list[int]:
    """Return the indices of the chromosome, the position and, if there is one, the end; or an empty list."""
    normalized, columns = [normalize_title(str(title)) for title in titles], []
    same_build = [f"chr{build}" for build in re.findall(r"hg\d+", (position or "").lower())]
    for name, usual in ((chromosome, (*same_build, *_CHROMOSOMES)), (position, _POSITIONS)):
        patterns = usual if name is None else [re.escape(normalize_title(name))]
        columns += [i for pattern in patterns for i, title in enumerate(normalized) if re.fullmatch(pattern, title)][:1]
    if len(columns) < 2:
        return []
    ends = {re.sub("start|beg(in)?", word, start := normalized[columns[1]]) for word in ("end", "stop")} - {start}
    return columns + [index for index, title in enumerate(normalized) if title in ends][:1]


def is_zero_based(table: pd.DataFrame, title: object) -> bool:
    """True of a BED file's start, SeSAMe's CpG_beg and the EPIC manifest's Start_hg38."""
    return table.attrs.get(_BED_START, ()) == title or normalize_title(str(title)) in _ZERO_BASED


def annotate_intervals(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Record whether a table is BED. If its first column, the ids, holds chromosomes, prepend chr:start-end as ids."""
    columns = find_coordinate_columns(table.columns, None, None)
    if len(columns) == 3:
        chromosome, start, end = (table.iloc[:, column] for column in columns)
        if get_uncompressed_name(path).endswith(".bed") or str(chromosome.name).startswith("#"):
            table.attrs[_BED_START] = start.name
        if columns[0] == 0:
            table.insert(0, "id", chromosome + ":" + start + "-" + end, allow_duplicates=True)
    return table


def make_columns_error(source: object, titles: Any, chromosome: str | None, position: str | None) -> InputError:
    return InputError(
        f"{source} has no columns for {chromosome or 'the chromosome'} and {position or 'the position'}: it has "
        f"{listing(titles, 12) or 'none'}. Name them (--position-columns), or give a manifest that has them."
    )


def read_manifest(path: Path, chromosome: str | None, position: str | None, encoding: str | None) -> pd.DataFrame:
    """Return the columns that may hold the probes' ids, and the coordinate columns."""
    with open_grid(path, encoding) as grid:
        values, text = read_body(grid, layout := _find_layout(grid, chromosome, position))
    titles = [layout.titles[column] for column in layout.text + layout.numeric]
    return annotate_intervals(pd.DataFrame(dict(enumerate([*text, *values.T]))).set_axis(titles, axis=1), path)


def _find_layout(grid: Grid, chromosome: str | None, position: str | None) -> Layout:
    head, is_bed = grid.get_head(), get_uncompressed_name(grid.path).endswith(".bed")
    for index, row in enumerate(head):
        # R's write.table leaves the id column out of the header.
        titles = [""] * (len(row.fields) + 1 == len(head[min(index + 1, len(head) - 1)].fields)) + row.fields
        if columns := find_coordinate_columns(titles, chromosome, position):
            others = [column for column in range(len(titles)) if column not in columns]
            ids = [column for column in others if column == others[0] or is_titled(GENE_ID, titles[column])]
            if not ids:
                raise InputError(f"{grid.path} has no column of probe ids.")
            return Layout("manifest", index + 1, titles, columns[1:], [*ids, columns[0]], end_marker="[Controls]")
        if is_bed and is_number(row.get(1)) and is_number(row.get(2)):
            if not row.get(3):
                raise InputError(f"{grid.path} has no fourth column, for the probes' ids.")
            return Layout("BED", index, ["chrom", "chromStart", "chromEnd", "name", *row.fields[4:]], [1, 2], [3, 0])
    raise make_columns_error(grid.path, max((row.fields for row in head), key=len, default=[]), chromosome, position)
