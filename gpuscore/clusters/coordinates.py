"""Regions as the caller describes them, and the kept genes in their order on the genome."""

import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Bools, Floats, Ints, to_host
from gpuscore._util.errors import InputError, check_flag, check_number, counted, listing
from gpuscore.io.files import check_encoding
from gpuscore.io.manifest import find_coordinate_columns, is_zero_based, make_columns_error, read_manifest
from gpuscore.io.paths import checked_path
from gpuscore.model.matrix import Matrix, label_text, labels_of, text_index

#: The design and replicate code that EPICv2 appends to a probe's id.
_EPIC_V2_SUFFIX = r"_[TB][CO]\d+$"
#: What manifests give as the chromosome of a probe that is on none.
_NOWHERE = r"(chr)?(0|\*|-+|\.|na|nan|multi|un)?"


@dataclass(frozen=True, eq=False)
class Regions:
    """What `regions` returns, for `cluster_score`'s `clusters`."""

    chromosome: Any
    position: Any
    max_gap: float
    manifest: pd.DataFrame | None
    zero_based: bool | None = None


def regions(
    chromosome: Any = None,
    position: Any = None,
    *,
    max_gap: float = 500,
    manifest: Any = None,
    encoding: str | None = None,
    zero_based: bool | None = None,
) -> Regions:
    """Define clusters of neighbours on the genome, for ``cluster_score(..., clusters=regions(...))``.

    Parameters
    ----------
    chromosome, position : array_like, Series or str, optional
        One value per row of the matrix; or Series indexed by its ids; or the names of columns of its annotations, or
        of the manifest. By default the columns are found by their usual titles.
    max_gap : float
        Probes that are further apart than this many bases are never joined.
    manifest : path or DataFrame, optional
        The probes' ids and positions, such as Illumina's manifest or a BED file.
    encoding : str, optional
        The encoding of a text file that is not UTF-8.
    zero_based : bool, optional
        Whether positions count from 0. By default only those of a BED file do, and those of columns titled
        `chromStart`, `CpG_beg` or `Start_hg38`.

    Returns
    -------
    Regions
        A value for `clusters=`.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> clusters = gs.regions(["chr1"] * 400, range(100, 40_100, 100))
    >>> type(gs.cluster_score(study.data, study.response, clusters=clusters, permutations=100)).__name__
    'RegionResult'
    """
    check_number("max_gap", max_gap, 0)
    check_flag("zero_based", zero_based)
    check_encoding(encoding)
    are_names = [isinstance(each, str | None) for each in (chromosome, position)]
    if not all(are_names) and (any(are_names) or manifest is not None):
        raise InputError(
            "Give chromosome and position both as values, or both as the names of columns. A whole table goes in "
            "manifest=."
        )
    if isinstance(manifest, str | os.PathLike):
        manifest = read_manifest(checked_path("manifest", manifest), chromosome, position, encoding)
    elif not isinstance(manifest, pd.DataFrame | None):
        raise InputError(f"manifest must be a file's path or a DataFrame, not this {type(manifest).__name__}.")
    return Regions(chromosome, position, max_gap, manifest, zero_based)


def locate(given: Regions, matrix: Matrix) -> pd.DataFrame:
    """Return each row's `chromosome`, and its `position` and `end`, 1-based and inclusive; missing if unknown."""
    annotations = pd.DataFrame(index=matrix.ids) if matrix.annotations is None else matrix.annotations
    table, names = annotations if given.manifest is None else given.manifest, [given.chromosome, given.position]
    if all(_is_column_of(annotations, name) for name in names):
        names = [str(name.name) for name in names]  # These columns keep their convention and their ends.
    if isinstance(names[0], str | None):
        if not (indices := find_coordinate_columns(table.columns, *names)):
            source = "The matrix's annotation" if table is annotations else "The manifest"
            raise make_columns_error(source, table.columns, *names)
        coordinates = table.iloc[:, indices]
        if table is not annotations:
            text_columns = [column for _, column in table.select_dtypes(exclude="number").items()]
            coordinates = _align_by_id(coordinates, [*text_columns, table.index], matrix.ids)
        columns = [column for _, column in coordinates.items()]
    else:
        columns = [_align_values(getattr(given, name), name, matrix.ids) for name in ("chromosome", "position")]
    codes, chromosomes = _encode_chromosomes(columns[0])
    zero_based = is_zero_based(table if isinstance(names[0], str | None) else pd.DataFrame(), columns[1].name)
    positions = _parse_positions(columns[1]) + bool(zero_based if given.zero_based is None else given.zero_based)
    # A half-open, 0-based interval ends at the same number as a closed, 1-based one.
    ends = np.fmax(positions, _parse_positions(columns[2])) if len(columns) > 2 else positions
    is_known = (codes >= 0) & (positions >= 0)
    located = pd.DataFrame(
        {"chromosome": pd.Categorical.from_codes(codes, chromosomes), "position": positions, "end": ends}
    )
    located = located[is_known].reindex(range(len(codes)))
    return located.assign(tie_rank=_rank_ties(located, matrix))


def _is_column_of(table: pd.DataFrame, values: Any) -> bool:
    """Whether `values` is an unchanged column of `table`, apart from its dtype."""
    if not isinstance(values, pd.Series) or not isinstance(column := table.get(values.name), pd.Series):
        return False
    return values.equals(column) or values.map(label_text).equals(column.map(label_text))


def _rank_ties(located: pd.DataFrame, matrix: Matrix) -> Ints:
    """Order the rows that share a position by id, and then by their values, so that row order has no effect."""
    tied = np.flatnonzero(located.duplicated(["chromosome", "position"], keep=False) & located["position"].notna())
    ranks, ids = np.zeros(len(located), dtype=int), text_index(matrix.ids[tied]).to_numpy(dtype=str)
    has_ids = labels_of(matrix.ids) is not None
    totals = np.zeros(len(tied))
    if len(tied) and (not has_ids or matrix.ids[tied].has_duplicates):
        totals = np.nansum(to_host(matrix.values[tied]), axis=1)
    ranks[tied[np.lexsort((totals, ids) if has_ids else (totals,))]] = np.arange(len(tied))
    return ranks


def _align_values(values: Any, name: str, ids: pd.Index) -> pd.Series:
    if np.ndim(values) != 1:
        raise InputError(f"{name} must be one value per gene, or the name of a column.")
    column = pd.Series(values)
    if labels_of(column.index) is not None and labels_of(ids) is not None and not column.index.equals(ids):
        return _align_by_id(column.to_frame(), [column.index], ids).iloc[:, 0]
    if len(column) != len(ids):
        raise InputError(f"{name} has {len(column):,} values, but the matrix has {len(ids):,} genes.")
    return column


def _align_by_id(coordinates: pd.DataFrame, candidates: list[Any], ids: pd.Index) -> pd.DataFrame:
    """Align by whichever of `candidates` has the most `ids`. An id with several positions has none."""
    ids = text_index(ids)
    subsample = ids[:: len(ids) // 2000 + 1]
    subsample = subsample.append(subsample.str.replace(_EPIC_V2_SUFFIX, "", regex=True))
    keys = max(map(pd.Index, candidates), key=lambda keys: text_index(keys.dropna()).isin(subsample).sum())
    coordinates = coordinates.set_axis(text_index(keys))
    if coordinates.index.has_duplicates:
        coordinates = coordinates[~coordinates.reset_index(allow_duplicates=True).duplicated().to_numpy()]
        coordinates = coordinates[~coordinates.index.duplicated(keep=False)]
    rows = coordinates.index.get_indexer(ids)
    rows[rows < 0] = coordinates.index.get_indexer(ids[rows < 0].str.replace(_EPIC_V2_SUFFIX, "", regex=True))
    if (rows >= 0).mean() < 0.05:
        examples = max(map(pd.Index, candidates), key=lambda keys: keys.nunique())[:3]
        raise InputError(
            f"Only {(rows >= 0).sum():,} of the matrix's {len(ids):,} ids have a position. It has ids like "
            f"{listing(ids[:3])}, and the positions like {listing(examples)}. Use this array's manifest."
        )
    return coordinates.reset_index(drop=True).reindex(rows)


def _encode_chromosomes(column: pd.Series) -> tuple[Ints, list[str]]:
    """Codes, or −1, and the names in their natural order. 1 and chr1 are the same."""
    codes, distinct = pd.factorize(column)
    texts = [label_text(each).strip() for each in distinct]
    keys = [text.casefold().removeprefix("chr") for text in texts]
    names = {key: text for key, text in zip(keys, texts, strict=True) if not re.fullmatch(_NOWHERE, text, re.I)}
    ordered = sorted(names, key=lambda key: key.zfill(9) if key.isdigit() else f"~{key}")
    numbers = {key: number for number, key in enumerate(ordered)}
    return np.array([*(numbers.get(key, -1) for key in keys), -1])[codes], [names[key] for key in ordered]


def _parse_positions(column: pd.Series) -> Floats:
    bases = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    odd = np.flatnonzero((bases != np.floor(bases)) | (np.abs(bases) > 2**53))
    if bad := [each for each in column.iloc[odd].dropna().unique() if not re.fullmatch(_NOWHERE, str(each), re.I)]:
        raise InputError(f"Positions must be whole numbers of bases, not {listing(bad, 3)}.")
    return bases


def in_genome_order(located: pd.DataFrame, kept: Bools, max_gap: float) -> tuple[pd.DataFrame, Bools, list[str]]:
    """Return the kept genes that have a position, by node number; whether each may join the next; and notes."""
    probes = located[kept].reset_index(drop=True).rename_axis("node").dropna()
    probes = probes.astype({"position": np.int64, "end": np.int64}).sort_values(["chromosome", "position", "tie_rank"])
    covered_ends = probes.groupby("chromosome", observed=True)["end"].cummax().to_numpy()
    distances = probes["position"].to_numpy()[1:] - covered_ends[:-1]
    joins = np.append((np.diff(probes["chromosome"].array.codes) == 0) & (distances <= max_gap), False)
    if not joins.any():
        raise InputError(
            f"No two of the {len(probes):,} probes with a place lie within {max_gap:,g} bases of each other. Check "
            "the positions, raise max_gap (--max-gap), or use sam."
        )
    runs, lacking = int((np.diff(joins.astype(int), prepend=0) > 0).sum()), int(kept.sum()) - len(probes)
    joined = f"{joins.sum() + runs:,} probes"
    notes = [f"Found {counted(runs, 'run')} of neighbours at most {max_gap:,g} bases apart, with {joined} in all."]
    if lacking:
        notes.append(f"Scored {counted(lacking, 'probe')} without a place on the genome alone.")
    return probes.drop(columns="tie_rank"), joins, notes
