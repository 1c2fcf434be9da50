"""The last stage: an analysis's findings as the fields of a result."""

import math
import platform
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
import pandas as pd

from gpuscore._util.arrays import reciprocal
from gpuscore._util.later import Later
from gpuscore.analyses.stages import Observed
from gpuscore.backends.base import Context
from gpuscore.inference.descriptive import compute_intervals, compute_means
from gpuscore.inference.effects import (
    WeightedEstimates,
    compute_readable_effects,
    estimate_hazard_ratios,
    estimate_weighted_effects,
)
from gpuscore.inference.rates import Rates
from gpuscore.model.matrix import Matrix
from gpuscore.permute.draws import NO_PERMUTATIONS
from gpuscore.prepare.prepared import Prepared
from gpuscore.results.columns import OPTIONAL, in_reported_units
from gpuscore.results.record import Record
from gpuscore.results.steps import sentence
from gpuscore.statistics.base import Statistic
from gpuscore.version import __version__

_TECHNICAL = r"batch|(?<![a-z])(plate|lane|run|slide|chip|sentrix|library|series|flow_?cell|plex|platform)(?![a-z])"
_UNKNOWN_BASE = (
    "There are no fold changes: the recorded log base describes X, and not this layer. `effect` is in its units."
)


class Findings(NamedTuple):
    analysis: str
    #: The analysis's own options, its own columns for the kept genes, and the statistic whose units those have.
    settings: dict[str, Any]
    columns: dict[str, Any]
    statistic: Statistic
    rates: Rates | None
    #: What gives the fields of the Δ table, and those of the bounds.
    exploration: Later | None
    notes: Sequence[str] = ()
    bounds: Later | None = None


def result_fields(observed: Observed, findings: Findings, context: Context) -> dict[str, Any]:
    """Those that every result has."""
    prepared, divisors = observed.prepared, observed.scaling.divisors
    explored = {"expected": np.zeros(0), "delta_table": pd.DataFrame(), "pi0": None}
    genes, values, samples = _gene_table(observed, findings, context), prepared.host_values(), prepared.study.samples
    if context.options.standardize and divisors is not None:
        values = values / divisors[:, None]
    kept_ids = genes.index if prepared.kept.all() else genes.index[prepared.kept]
    return {
        "genes": genes,
        **(dict.fromkeys(explored, findings.exploration) if findings.exploration else explored),
        "samples": samples,
        "by_sample": _by_sample(prepared),
        "missing_bits": prepared.missing_bits if prepared.gaps.any() else None,
        "values": pd.DataFrame(values, index=kept_ids, columns=samples.index, copy=False),
        "run": _record(observed, findings, context, has_folds="fold_change" in genes),
        **dict.fromkeys(("p_like", "pivot_quantiles"), findings.bounds),
    }


def _by_sample(prepared: Prepared) -> pd.DataFrame:
    """Of the sample table's other columns only the technical ones are kept: the rest may be private."""
    study, corrections, columns = prepared.study, prepared.transformed.corrections, {}
    if corrections is not None:
        columns["depth"] = np.exp2(corrections)
    if prepared.gap_shares.any():
        columns["gaps"] = prepared.gap_shares
    if (
        (table := study.matrix.variables) is not None
        and study.pools is None
        and len(table) == study.matrix.values.shape[1]
    ):
        for name, column in table.items():
            if re.search(_TECHNICAL, str(name), re.IGNORECASE) and name not in study.samples:
                columns[str(name)] = column.array[study.columns]
    return pd.DataFrame(columns, study.samples.index)


def _gene_table(observed: Observed, findings: Findings, context: Context) -> pd.DataFrame:
    prepared, measured, genes = observed.prepared, observed.measured, observed.grouping.genes
    statistic, matrix, se = measured.statistic, prepared.study.matrix, measured.se[:genes]
    columns = {"effect": measured.effect[:genes], "se": se, **findings.columns}
    columns |= {name: observed.in_data_units(columns[name]) for name in ("effect", "se")}
    estimates = estimate_weighted_effects(prepared, statistic, context.backend)
    if estimates and statistic.is_linear:
        # As factors, since cat reports a shrunken se, and for several classes an effect in its own units.
        for name, plain in {"effect": measured.effect[:genes], "se": se}.items():
            factors = (columns[name] * reciprocal(observed.in_data_units(plain)))[estimates.rows]
            is_same = name not in findings.columns or (name == "effect" and statistic.signed)
            columns[name][estimates.rows] = getattr(estimates, name) * (1 if is_same else factors)
    columns |= compute_readable_effects(prepared, statistic, estimates)
    columns |= estimate_hazard_ratios(prepared, context.backend)
    columns |= {"mean": compute_means(prepared), **_compute_interval_columns(observed, columns, estimates)}
    if not statistic.signed and statistic.design.levels:
        contrasts = statistic.class_contrasts(measured.projections[:genes]) / np.where(se > 0, se, np.nan)[:, None]
        columns |= {f"contrast_{name}": contrasts[:, code] for code, name in enumerate(statistic.design.levels)}
    counts = {"gaps": prepared.gaps} | {f"seen_{name}": seen for name, seen in prepared.seen.items()}
    columns |= {name: pd.array(values, dtype="Int64") for name, values in counts.items()}
    table = in_reported_units(columns, findings.statistic, pd.Index(np.flatnonzero(prepared.kept)))
    if not prepared.kept.all():
        table = table.reindex(range(len(prepared.kept)))
    table.index = matrix.ids.rename(matrix.ids.name or "id")
    table["note"] = pd.Series(prepared.reasons, index=table.index, dtype=object, copy=False)
    _annotate(table, matrix)
    return table


def _compute_interval_columns(
    observed: Observed, columns: dict[str, Any], estimates: WeightedEstimates | None
) -> dict[str, Any]:
    """Only a signed least-squares or Cox estimate has an interval. It uses the plain standard error, never cat's."""
    statistic, gene_count = observed.measured.statistic, observed.grouping.genes
    if "log_hazard_ratio" in columns:
        return compute_intervals(columns["log_hazard_ratio"], columns["log_hazard_ratio_se"], np.inf)
    if not (statistic.is_linear and statistic.signed):
        return {}
    errors, dof = observed.in_data_units(observed.measured.se[:gene_count]), statistic.design.dof
    if estimates is None:
        return compute_intervals(columns["effect"], errors, dof)
    dof_by_gene = np.full(gene_count, float(dof))
    errors[estimates.rows], dof_by_gene[estimates.rows] = estimates.se, np.minimum(estimates.dof, dof)
    return compute_intervals(columns["effect"], errors, dof_by_gene)


def _annotate(table: pd.DataFrame, matrix: Matrix) -> None:
    """Add what tells repeated ids apart, and the input's annotations."""
    if matrix.ids.has_duplicates:
        table["occurrence"] = table.groupby(level=0, dropna=False).cumcount().to_numpy() + 1
    for name, column in () if matrix.annotations is None else matrix.annotations.items():
        while name in table or name in (table.index.name, *OPTIONAL):
            name = f"{name} (input)"
        table[name] = column.set_axis(table.index)


def _record(observed: Observed, findings: Findings, context: Context, *, has_folds: bool) -> Record:
    prepared, (options, backend, progress, remarks) = observed.prepared, context
    study, transformed, tallies = prepared.study, prepared.transformed, findings.rates and findings.rates.tallies
    null = tallies.first.null if tallies else NO_PERMUTATIONS
    steps = [*prepared.steps, *observed.weighed.steps, *observed.scaling.steps]
    preparation = [sentence(each) for each in steps]
    reader_notes = study.matrix.select_notes(study.samples.columns)
    notes = [*reader_notes, *study.notes, *preparation, *prepared.set_aside, *remarks, *findings.notes]
    if options.null == "flip" and null.source in ("drawn", "enumerated") and not null.flips:
        notes.append("Survival and Python scores cannot flip signs, so the null permutes.")
    if has_folds and transformed.transform in ("none", "logged"):
        base = transformed.log_base
        scale = "natural logarithms" if base == math.e else f"log{base:g}" if base else "unlogged"
        is_unknown = base and math.isnan(base)
        notes.append(_UNKNOWN_BASE if is_unknown else f"Fold changes take the values as {scale}.")
    settings = {
        name: getattr(options, name) for name in ("seed", "ranks", "impute", "null", "center_samples", "standardize")
    }
    settings |= {
        **findings.settings,
        **study.settings,
        "layer": options.layer,
        "statistic": getattr(options.statistic, "__name__", None),
        "time_course": study.courses.summary if study.courses else None,
        "transform": transformed.transform,
    }
    versions = {module.__name__: module.__version__ for module in (np, numba, pd)}
    return Record(
        analysis=findings.analysis,
        response=study.design.kind,
        comparison=study.design.title,
        positive_means=study.design.direction,
        levels=study.design.levels,
        variables=study.variables,
        tests_level=study.design.tests_level,
        drawn_by=study.design.drawn_by,
        settings={name: value.item() if isinstance(value, np.generic) else value for name, value in settings.items()},
        values=transformed.kind,
        steps=steps,
        preparation=preparation,
        noise_ratio=observed.weighed.noise_ratio,
        null="flip" if null.flips else "permute",
        draws=null.noun or ("sign flips" if null.flips else "permutations"),
        permutation_source=null.source,
        permutations=null.count,
        mirrors=null.mirrors,
        second_null=tallies.second.null.count if tallies and tallies.second else 0,
        within_levels=tallies.within_levels.null.count if tallies and tallies.within_levels else 0,
        notes=notes,
        backend=backend.name,
        device=backend.device,
        shared_with=sorted(tallies.shared_with) if tallies else [],
        precision="float64" if backend.name == "numpy" else "float32 upper bounds",
        fused_kernels=sorted(backend.kernels),
        seconds=progress.seconds,
        versions={"gpuscore": __version__, "python": platform.python_version(), **versions},
    )
