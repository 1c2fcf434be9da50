"""From the caller's matrix to the one that is scored: transformed, filtered and weighted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuscore import tuning
from gpuscore._util.arrays import Array, Bools, Floats, Ints, move, namespace, row_dots, to_host
from gpuscore._util.errors import InputError, listing
from gpuscore.backends.base import Context
from gpuscore.model.design import Design
from gpuscore.model.step import Step, step
from gpuscore.model.study import Study
from gpuscore.model.weighted_fit import build_sample_model
from gpuscore.prepare.genes import Genes
from gpuscore.prepare.impute import impute
from gpuscore.prepare.size_factors import column_medians
from gpuscore.prepare.transform import LOW_COUNT_REASON, CountScale, Transformed, transform
from gpuscore.prepare.weights import ObservationWeights, WeightedMatrix, fit_weights


@dataclass(frozen=True, eq=False)
class Prepared:
    study: Study
    #: Kept genes × analysed samples, in float64, and what waits for their copy on the host. A missing value holds its
    #: expectation under the gene's fit without the response.
    values: Array
    host_values: Callable[[], Floats]
    #: The rows to score, by unit of the design. For time courses, each gene's fixed standard error too.
    units: Array
    course_errors: Array | None
    weights: ObservationWeights | None
    #: By input gene: whether it is kept, and if not, why.
    kept: Bools
    reasons: np.ndarray
    #: By kept gene: the number of missing values; and if there are any, the number of observed values in each class.
    gaps: Ints
    seen: dict[str, Ints]
    #: For the kept genes that have missing values: `np.packbits` of their masks.
    missing_bits: Any
    #: By sample: the fraction of the kept genes that are missing there.
    gap_shares: Floats
    #: A subsample of the kept genes, from which shared parameters are estimated.
    bulk_rows: Ints
    transformed: Transformed
    positive: bool
    #: What was done to the values, and which genes were excluded.
    steps: list[Step]
    set_aside: list[str]

    def bulk(self) -> Floats:
        return to_host(self.units[move(self.bulk_rows, namespace(self.units))])

    def get_host_units(self) -> Floats:
        return self.host_values() if self.units is self.values else to_host(self.units)


def prepare(study: Study, context: Context) -> Prepared:
    with context.progress.timed("prepare"):
        return _prepare(study, context)


def _prepare(study: Study, context: Context) -> Prepared:
    matrix, design, (options, backend, progress, _) = study.matrix, study.design, context

    def memoize(stage: str, make: Callable[[], Any], *more: Any) -> Any:
        """Share a stage among a screen's responses. `more` is what else its value depends on."""

        def build_key() -> tuple[Any, ...]:
            return (
                study.selection,
                backend.xp.__name__,
                *(np.asarray(each).tobytes() for each in more if each is not None),
            )

        return options.memo.get(stage, build_key, make, only_last=backend.xp is not np or stage == "weighted")

    def transform_matrix() -> tuple[Genes, Transformed]:
        genes = Genes(matrix, study.columns, backend)
        return genes, transform(genes, options.transform, matrix.log_base, options.logged, study.values_kind)

    genes, transformed = memoize("transformed", transform_matrix)
    genes, scale = genes.copy(backend), transformed.count_scale
    steps = [*study.steps, *transformed.steps, *_describe_size_factors(transformed, study, options.transform)]
    if scale:
        genes.drop(_select_low_counts(genes, scale, _get_min_class_size(study)), LOW_COUNT_REASON)
    incomplete_rows, is_observed = genes.rows[genes.gaps > 0], ~np.isnan(genes.take(np.flatnonzero(genes.gaps)))
    if len(is_observed) == len(genes.rows) and (is_empty := ~is_observed.any(axis=0)).any():
        raise InputError(f"All values are missing in the samples {listing(genes.samples[is_empty])}. Remove them.")
    gap_shares = (~is_observed).sum(axis=0) / len(genes.rows)
    if options.impute != "auto" and genes.gaps.any():
        steps += impute(genes, options.impute, study, progress, memoize)
    if options.center_samples:
        medians = column_medians(genes.values)
        genes.replace(memoize("centred", lambda: genes.values - medians, genes.rows, study.tests_level))
        genes.drop(genes.high - genes.low <= 1e-13 * np.abs(to_host(medians)).max(), "no variation left after centring")
        scale = scale and scale._replace(depths=scale.depths * np.exp2(to_host(medians)))
        steps.append(step("centred"))
    weighted = WeightedMatrix(genes.values, genes.values)
    if scale or genes.gaps.any():
        model = build_sample_model(study)
        may_be_censored = transformed.kind in ("intensities", "logged", "unlogged") and not study.tests_level
        fit = partial(fit_weights, genes, model, scale, may_be_censored, options.ranks)
        weighted = memoize("weighted", fit, genes.rows, model.blocks, model.covariates)
    if design.adjusted or design.units != len(study.samples):
        weighted = _drop_constant(genes, weighted, study)
    if weighted.weights and scale and scale.has_exact_reads:
        steps.append(step("count_weights"))
    if genes.gaps.any():
        name = "censored" if weighted.is_censored else "zero_weights"
        steps.append(step(name, gaps=int(genes.gaps.sum()), genes=int((genes.gaps > 0).sum())))
    kept, bulk_rows = np.zeros(len(matrix.ids), dtype=bool), genes.bulk_rows()
    kept[genes.rows] = True
    if design.subjects is not None:
        study = study.fit_subjects(to_host(weighted.profiles[move(bulk_rows, backend.xp)]))
    gaps, seen = _count_values(study, kept, incomplete_rows, is_observed)
    return Prepared(
        study,
        weighted.values,
        backend.start_download(weighted.values),
        *study.units(weighted.profiles),
        weights=weighted.weights,
        kept=kept,
        reasons=genes.reasons,
        gaps=gaps,
        seen=seen,
        missing_bits=np.packbits(~is_observed[kept[incomplete_rows]], axis=1),
        gap_shares=gap_shares,
        bulk_rows=bulk_rows,
        transformed=transformed,
        positive=bool(genes.low.min() > 0) and not options.center_samples,
        steps=steps,
        set_aside=genes.set_aside_notes(),
    )


def _drop_constant(genes: Genes, weighted: WeightedMatrix, study: Study) -> WeightedMatrix:
    """Exclude the genes that do not vary once the design's adjustments are made."""
    design = study.design

    def compute_sds(span: slice) -> Floats:
        residuals = design.residuals(study.units(weighted.profiles[span])[0])
        residuals = residuals - residuals.mean(axis=1, keepdims=True)
        return to_host(row_dots(residuals, residuals) / design.units) ** 0.5

    sds = np.concatenate(genes.backend.by_rows(compute_sds, *genes.values.shape))
    is_constant = sds <= 1e-13 * np.maximum(np.abs(genes.low), np.abs(genes.high))
    shares_values = weighted.values is genes.values
    genes.drop(is_constant, "no variation left after " + ("adjustment" if design.adjusted else "taking differences"))
    if weighted.weights is None:
        return WeightedMatrix(genes.values, genes.values)
    if not is_constant.any():
        return weighted
    return weighted.select_rows(~is_constant, genes.values if shares_values else None)


def _get_sample_design(study: Study) -> Design:
    return study.design if study.design.subjects is None else study.design.subjects.sample_design


def _get_min_class_size(study: Study) -> int:
    """Return the smallest class's size; in a model of factors, 1 / the max leverage; and otherwise the sample count."""
    design = _get_sample_design(study)
    if (classes := study.sample_classes()) is not None:
        return int(np.bincount(classes).min())
    if not (design.is_difference or design.drawn_by):
        return len(study.columns)
    basis = np.linalg.qr(design.contrast)[0]
    return max(2, round(1 / (1 / design.units + row_dots(basis, basis).max())))


def _select_low_counts(genes: Genes, scale: CountScale, min_class_size: int) -> Bools:
    """Return the mask of the genes whose 2 · `min_class_size` largest counts average under MIN_MEAN_COUNT reads."""
    xp, start = genes.backend.xp, max(len(genes.samples) - 2 * min_class_size, 0)
    # No count of a gene is below that of its min in the shallowest sample.
    rows = np.flatnonzero(np.exp2(genes.low) * scale.depths.min() - 0.5 < tuning.MIN_MEAN_COUNT + 1e-6)

    def select(span: slice) -> Bools:
        counts = scale.compute_counts(genes.values[move(rows[span], xp)])
        # A read adds more to a short gene's TPM. Zeros show where reads are too few, whatever their size.
        factors = 1 if scale.has_exact_reads else 1 + (tuning.MIN_MEAN_COUNT - 1) * (counts < 1e-6).any(axis=1)
        means = xp.sort(xp.nan_to_num(counts), axis=1)[:, start:].mean(axis=1)
        return to_host(means < tuning.MIN_MEAN_COUNT * factors - 1e-6)

    is_low = np.zeros(len(genes.rows), dtype=bool)
    if len(rows):
        is_low[rows] = np.concatenate(genes.backend.by_rows(select, len(rows), len(genes.samples)))
    return is_low


def _describe_size_factors(transformed: Transformed, study: Study, name: str) -> list[Step]:
    """Return the step with each class's mean size factor, or refuse one that may be a pull-down's enrichment."""
    corrections, classes, design = transformed.corrections, study.sample_classes(), _get_sample_design(study)
    if corrections is None or (classes is None and not design.is_difference):
        return []
    if classes is None:
        means = np.append(np.linalg.lstsq(design.contrast, corrections)[0], 0)
    else:
        means = np.bincount(classes, corrections) / np.bincount(classes)
    if (
        name == "auto"
        and transformed.kind == "intensities"
        and (ratio := 2 ** np.ptp(means)) > tuning.MAX_SIZE_FACTOR_RATIO
    ):
        raise InputError(
            f"The classes' size factors differ {ratio:.1f}-fold. If that is unequal loading, pass transform="
            "'intensities' (--transform intensities) to correct it. If most features are enriched, as in a pull-down, "
            "pass transform='log2' (--transform log2) to keep it."
        )
    if classes is None:
        return []
    return [step("mean_corrections", by_class=dict(zip(design.levels, np.exp2(means).tolist(), strict=True)))]


def _count_values(study: Study, kept: Bools, rows: Ints, is_observed: Bools) -> tuple[Ints, dict[str, Ints]]:
    """Return `Prepared.gaps` and `Prepared.seen`. `is_observed` has the input's `rows`, and the others are complete."""

    def count_observed(columns: Bools) -> Ints:
        counts = np.full(len(kept), columns.sum())
        counts[rows] = is_observed[:, columns].sum(axis=1)
        return counts[kept]

    gaps, classes = len(study.columns) - count_observed(np.ones(len(study.columns), bool)), study.sample_classes()
    if classes is None or not gaps.any():
        return gaps, {}
    return gaps, {name: count_observed(classes == code) for code, name in enumerate(study.design.levels)}
