"""Quality checks of a result's samples, on a bounded subsample of its genes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Bools, Floats, Ints, reciprocal
from gpuscore.model.design import averaging
from gpuscore.model.samples import categories
from gpuscore.results.label_check import MAX_PAIRWISE_SAMPLES, find_mislabelled
from gpuscore.results.response import Analysis, classes

MAX_NAMED_SAMPLES = 6
_SUBSAMPLE_VALUES, _MIN_SUBSAMPLE_ROWS, _MAX_SUBSAMPLE_ROWS = 400_000, 1000, 10_000
#: A sample's level says nothing of its class, but among fewer genes its median may be the signal.
_MIN_ROWS_TO_CENTRE = 100


class Check(NamedTuple):
    title: str
    caption: str
    unit: str
    values: Floats
    is_outlier: Bools
    remark: str
    #: Values that the axis must include, so that small differences look small. A line marks the first.
    references: tuple[float, ...] = (0,)
    log: bool = False


def select_subsample(result: Analysis) -> Ints:
    """Return evenly spaced rows of `values`."""
    row_count, sample_count = result.values.shape
    limit = min(max(_MIN_SUBSAMPLE_ROWS, _SUBSAMPLE_VALUES // sample_count), _MAX_SUBSAMPLE_ROWS)
    return np.arange(0, row_count, max(1, row_count // limit))


def run_checks(result: Analysis, top_rows: Ints) -> dict[str, Check]:
    """Return the checks that apply, by name. `top_rows` are the strongest rows of `values`."""
    rows, recorded = select_subsample(result), pd.DataFrame() if result.by_sample is None else result.by_sample
    subsample = result.values.iloc[rows].to_numpy()
    checks = {
        "depth": _check_depth(recorded["depth"].to_numpy()) if "depth" in recorded else _check_level(subsample),
        "gaps": _check_missing(recorded["gaps"].to_numpy()) if "gaps" in recorded else None,
        "noise": _check_noise(subsample, classes(result)[0]),
        # A sparse signal may escape the subsample. In a small study, though, the top rows reflect any wrong label.
        "fit": _check_labels(result, np.union1d(rows, top_rows) if len(subsample.T) > MAX_PAIRWISE_SAMPLES else rows),
    }
    return {name: check for name, check in checks.items() if check is not None}


def describe_outliers(checks: dict[str, Check], samples: pd.Index) -> list[str]:
    remarks = []
    for check in checks.values():
        if len(names := samples[check.is_outlier]):
            rest = f" and {len(names) - MAX_NAMED_SAMPLES} more" if len(names) > MAX_NAMED_SAMPLES else ""
            remarks.append(f"{', '.join(map(str, names[:MAX_NAMED_SAMPLES]))}{rest}: {check.remark}.")
    return remarks


def _check_depth(depths: Floats) -> Check:
    caption = "The size factor that each sample was corrected for. A very shallow sample is noisy even so."
    depths, remark = depths / np.median(depths), "under a fifth of the usual depth"
    return Check(
        "Depth by sample", caption, "Times the median sample's", depths, depths < 0.2, remark, (1, 0.5, 2), True
    )


def _check_level(values: Floats) -> Check:
    levels, typical_sd = values.mean(axis=0), np.median(values.std(axis=1))
    deviations = np.abs(levels - np.median(levels))
    is_outlier = _find_high_outliers(deviations) & (deviations > typical_sd)
    references = tuple(np.median(levels) + typical_sd * np.array([0, -0.5, 0.5]))
    caption = "Each sample's mean over the genes. Normalised samples lie level."
    return Check("Level by sample", caption, "Mean value", levels, is_outlier, "far from the others' level", references)


def _check_missing(fractions: Floats) -> Check:
    is_outlier = (fractions > np.median(fractions) + 0.05) & (fractions > 2 * np.median(fractions))
    caption, remark = "The values that were not measured.", "many more missing values than the others"
    return Check("Missing values by sample", caption, "Per cent missing", 100 * fractions, is_outlier, remark, (0, 5))


def _check_noise(values: Floats, codes: Ints) -> Check:
    sizes, residuals = np.bincount(codes)[codes], _subtract_means(values, codes)
    scales = reciprocal(np.median(np.abs(residuals), axis=1, keepdims=True))
    noise = np.abs(residuals * scales).clip(max=20).mean(axis=0) * np.sqrt(sizes / np.maximum(sizes - 1, 1))
    noise *= reciprocal(np.median(noise))
    caption = "How far each sample's genes lie from their class's means. A failed sample stands high."
    is_outlier, remark = (noise > 1.75) & _find_high_outliers(noise), "much noisier than the others"
    return Check("Noise by sample", caption, "Times the median sample's", noise, is_outlier, remark)


def _check_labels(result: Analysis, rows: Ints) -> Check | None:
    codes, levels = classes(result)
    if len(levels) < 2 or np.bincount(codes).min() < 3 or result.run["settings"]["time_course"]:
        return None
    blocks = _find_blocks(result, codes)
    values = _subtract_means(result.values.iloc[rows].to_numpy(), np.zeros_like(codes) if blocks is None else blocks)
    if len(values) >= _MIN_ROWS_TO_CENTRE:
        values -= np.median(values, axis=0)
    fits, is_suspect = find_mislabelled(values * reciprocal(np.abs(values).max()), codes, blocks)
    caption = (
        "On genes selected without the sample, 1 is the centre of its own class, and −1 that of the nearest other. "
        "Without signal, samples lie around 0."
    )
    return Check("Fit to the class", caption, "Cross-validated fit", fits, is_suspect, "more like another class")


def _find_blocks(result: Analysis, codes: Ints) -> Ints | None:
    """Return the codes of the design's finest factor in which most samples share a level with every class."""
    factors = []
    for _, column in result.samples.iloc[:, max(result.run["drawn_by"], 1) :].items():
        if column.notna().all():
            levels = categories(column)[0]
            class_counts = np.bincount(np.unique(levels * len(codes) + codes) // len(codes))
            if (class_counts[levels] > codes.max()).mean() > 0.75:
                factors.append(levels)
    return max(factors, key=np.max, default=None)


def _subtract_means(values: Floats, codes: Ints) -> Floats:
    return values - (values @ averaging(codes).T)[:, codes]


def _find_high_outliers(values: Floats) -> Bools:
    """Mark the values that exceed the median by four robust standard deviations."""
    deviations = values - np.median(values)
    return deviations > 4 * 1.48 * np.median(np.abs(deviations))
