"""Making one sample of a subject's several: counts are summed, and other values averaged."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Floats, Ints, spans, to_host
from gpuscore._util.errors import InputError
from gpuscore._util.jit import jit
from gpuscore._util.limits import check_size
from gpuscore._util.workers import Workers, open_workers
from gpuscore.model.anndata import dense, is_sparse
from gpuscore.model.options import Options
from gpuscore.model.step import Step, step
from gpuscore.model.study import Study
from gpuscore.prepare import data_types
from gpuscore.prepare.genes import bulk_rows

_SUMMED = ("counts", "sparse")


def pooled(study: Study, options: Options) -> Study:
    """The study with a dense matrix that has one column for each of its samples."""
    matrix, pools = study.matrix, study.pools
    if pools is None or len(pools) == len(study.samples):
        columns = study.columns if pools is None else study.columns[pools.argsort()]
        return replace(study, matrix=options.memo.get("dense", tuple, matrix.densified), columns=columns)
    sizes = np.bincount(pools)
    check_size("The pooled matrix", len(matrix.ids), len(sizes))
    with open_workers(options.resources.threads) as workers:
        make = partial(_pool_samples, study, pools, options.transform, workers)
        values, data_type, steps = options.memo.get("pooled", lambda: study.selection, make)
    facts = {"given": len(pools), "pooled": len(sizes), "fewest": int(sizes.min()), "most": int(sizes.max())}
    return replace(
        study,
        matrix=replace(matrix, values=values, samples=study.samples.index, variables=None),
        columns=np.arange(len(sizes)),
        steps=(*steps, step("summed" if data_type in _SUMMED else "averaged", **facts)),
        values_kind=data_type,
    )


def _pool_samples(study: Study, pools: Ints, name: str, workers: Workers) -> tuple[Floats, str, list[Step]]:
    """Return the pooled values, the data type of the given ones, and the steps taken before pooling."""
    values, log_base, steps = study.matrix.values, study.matrix.log_base, []
    values = values.get() if type(values).__module__.startswith("cupyx") else to_host(values)
    if is_sparse(values):
        values = values if values.format in ("csr", "csc") else values.tocsr()
        if values.indices.view(f"u{values.indices.itemsize}").max(initial=0) >= values.shape[values.format == "csr"]:
            raise InputError("The sparse matrix is damaged: it has an entry outside its shape. Make it again.")
    subsample = _take_subsample(values, study.columns)
    data_type = data_types.infer_data_type(subsample, log_base) if name == "auto" else name
    has_large_pools = np.bincount(pools).mean() >= tuning.CELLS_PER_SUBJECT / 4
    are_cells = has_large_pools and (subsample == 0).mean() > 0.5
    if name == "auto" and data_type == "logged" and (subsample == 0).mean() > 0.2:
        # The mean of log(1 + normalized count) depends on the depth, and the sum of the counts does not.
        for base in [log_base] if log_base and log_base > 0 else [math.e, 2, 10]:
            if data_types.has_integer_multiples(np.expm1(subsample * math.log(base))):
                values, data_type, steps = _recover_counts(values, base), "counts", [step("recovered_counts")]
                break
    is_normalized = data_type == "counts" and not steps and not data_types.are_unscaled_counts(subsample)
    if is_normalized and data_types.has_integer_multiples(subsample):  # Or a shallow cell would count like a deep one.
        values, steps = _recover_counts(values, None), [step("recovered_counts")]
    is_geometric = data_type in ("intensities", "ratios")
    omits_zeros = is_geometric or (data_type == "logged" and not are_cells and data_types.are_zeros_missing(subsample))
    if name == "auto" and data_type in ("logged", "signed") and has_large_pools and not omits_zeros:
        _check_no_dropouts(subsample)
    if is_sparse(values) and not omits_zeros and not np.isnan(values.data.min(initial=0)):
        sums = _sum_sparse(values, study.columns, pools, workers)
        return sums if data_type in _SUMMED else sums / np.bincount(pools), data_type, steps
    values, sizes, columns = dense(values), np.bincount(pools), study.columns[np.argsort(pools, kind="stable")]
    starts = np.cumsum(sizes) - sizes

    def pool(span: slice) -> Floats:
        part = values[span][:, columns].astype(float)
        is_observed = ~np.isnan(part) & (part > 0 if is_geometric else (part != 0) | (not omits_zeros))
        terms = np.log(np.where(is_observed, part, 1)) if is_geometric else np.where(is_observed, part, 0)
        totals, counts = np.add.reduceat(terms, starts, axis=1), np.add.reduceat(is_observed, starts, axis=1, dtype=int)
        means = totals * ((sizes if data_type in _SUMMED else 1) / np.where(counts > 0, counts, np.nan))
        return np.exp(means) if is_geometric else means

    return np.vstack(workers.map(pool, spans(len(values), max(1, 2**18 // len(columns))))), data_type, steps


def _check_no_dropouts(logs: Floats) -> None:
    """Refuse to average logarithms that had many zero counts. After scaling, those are ties at each gene's min."""
    if len(logs) >= data_types.MIN_GENE_COUNT and (logs == np.nanmin(logs, axis=1, keepdims=True)).mean() > 0.2:
        raise InputError(
            "These look like logged or scaled values of cells, from which the counts cannot be recovered. Their mean "
            "depends on the cells' depth, which calls genes that do not change. Pass the raw counts (layer=, --layer) "
            "or unlogged TPM; or to average them anyway, transform='none' (--transform none)."
        )


def _take_subsample(values: Any, columns: Ints) -> Floats:
    """Return the same dense elements of the matrix in any storage format and any order of the rows."""
    columns = np.sort(columns)[:: len(columns) // int(np.clip(2**22 // values.shape[0], 32, 200)) + 1]
    part = dense(values[:, columns]).astype(float)
    low, high = np.fmin.reduce(part, axis=1), np.fmax.reduce(part, axis=1)
    rows = np.flatnonzero(np.isfinite(high - low) & (high > low))
    return part[rows[bulk_rows((low + high)[rows], len(columns))]] if len(rows) else np.zeros_like(part[:1])


def _recover_counts(values: Any, base: float | None) -> Any:
    """Invert count × the cell's factor, or log(1 + that) to `base`. A cell's smallest positive value is one read."""
    from scipy.sparse import csc_array

    counts = csc_array(values, dtype=np.float32, copy=True)
    counts.data = (np.expm1(counts.data * math.log(base)) if base else counts.data).clip(0)
    counts.eliminate_zeros()
    data, sizes = counts.data, np.diff(counts.indptr)
    starts, sizes = counts.indptr[:-1][sizes > 0], sizes[sizes > 0]
    is_smallest = data < 1.02 * np.repeat(smallest := np.fmin.reduceat(data, starts), sizes)
    second = np.fmin.reduceat(np.where(is_smallest, np.nan, data), starts)
    is_outlier = (
        (np.add.reduceat(is_smallest, starts, dtype=int) == 1) & (np.abs(second / smallest - 2) > 0.02) & (sizes > 20)
    )
    counts.data = np.rint(data / np.repeat(np.where(is_outlier & (second > 0), second, smallest), sizes))
    return counts


def _sum_sparse(matrix: Any, columns: Ints, pools: Ints, workers: Workers) -> Floats:
    """Read the stored values of a CSR or CSC matrix where they lie, without a copy."""
    sizes = np.bincount(pools)
    place = np.full(matrix.shape[1], -1)
    place[columns] = pools
    stored = matrix.data, matrix.indices, matrix.indptr, place
    if matrix.format == "csc":
        sums, parts = np.zeros((len(sizes), matrix.shape[0])), spans(len(sizes), -(-len(sizes) // (8 * workers.count)))
        workers.map(lambda span: _add_columns(*stored, span.start, span.stop, sums), parts)
        sums = sums.T
    else:
        sums = np.zeros((matrix.shape[0], len(sizes)))
        workers.map(lambda span: _add_within_rows(*stored, span.start, span.stop, sums), spans(len(sums), 256))
    return sums


@jit
def _add_columns(data: Floats, genes: Ints, starts: Ints, place: Ints, first: int, stop: int, sums: Floats) -> None:
    """Into the pooled samples from `first` up to `stop`."""
    for cell in range(len(place)):
        if first <= place[cell] < stop:
            total = sums[place[cell]]
            for i in range(np.uint64(starts[cell]), np.uint64(starts[cell + 1])):
                total[np.uint64(genes[i])] += data[i]


@jit
def _add_within_rows(data: Floats, cells: Ints, starts: Ints, place: Ints, first: int, stop: int, sums: Floats) -> None:
    for gene in range(first, stop):
        for i in range(np.uint64(starts[gene]), np.uint64(starts[gene + 1])):
            sample = place[np.uint64(cells[i])]
            if sample >= 0:
                sums[gene, np.uint64(sample)] += data[i]
