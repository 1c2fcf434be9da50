"""Planning a study: `sam` on simulated studies that have a pilot's noise."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats, reciprocal, row_dots, to_host
from gpuscore._util.errors import InputError, check_number
from gpuscore._util.limits import MOST_SAMPLES
from gpuscore.analyses import stages
from gpuscore.analyses.sam import sam
from gpuscore.analyses.shared_options import SharedOptions, with_shared_options
from gpuscore.inference.local_fdr import likeness
from gpuscore.model.options import Options
from gpuscore.model.responses import OneClass, Quantitative, Response
from gpuscore.prepare.genes import evenly_ranked
from gpuscore.prepare.prepared import prepare
from gpuscore.results.saveable import DEFAULT_FDR, checked_fdr
from gpuscore.statistics.choice import linear_part

#: Power depends on the share of the genes that change, and hardly on their number, so this many stand for all.
_GENES = 5000
_PERMUTATIONS = 200


class _Pilot(NamedTuple):
    #: By gene: its residuals at unit length; its noise as it is scored; and the shift there for an effect of 1.
    patterns: Floats
    noise: Floats
    gains: Floats
    #: What is left of the response after any adjustment.
    response: Floats
    centred: bool
    #: The share of the noise that follows the patterns. The rest is each gene's own.
    shared: float

    def simulated(self, size: int, effect: float, changed: int, rng: np.random.Generator) -> tuple[Floats, Response]:
        """The first `changed` genes change, half of them upward."""
        genes, y = (
            rng.permutation(len(self.noise)),
            np.quantile(self.response, (np.arange(size) + 0.5) / size, method="inverted_cdf"),
        )
        if self.centred and not np.ptp(y):
            raise InputError(
                f"With {size} samples in the pilot's proportions, the response would not vary. Plan for more."
            )
        x = self.patterns[genes] @ rng.standard_normal((self.patterns.shape[1], size))
        x = (self.shared**0.5 * x + (1 - self.shared) ** 0.5 * rng.standard_normal(x.shape)) * self.noise[genes, None]
        x[:changed] += np.outer(effect * self.gains[genes[:changed]] * (-1) ** np.arange(changed), y)
        return x, Quantitative(y) if self.centred else OneClass()


@with_shared_options
def plan_study(
    x: Any,
    response: Response,
    *,
    sizes: Sequence[int] | None = None,
    fold_changes: Sequence[float] | None = None,
    effects: Sequence[float] | None = None,
    changed: float = 0.05,
    fdr: float = DEFAULT_FDR,
    repeats: int = 10,
    **shared: Unpack[SharedOptions],
) -> pd.DataFrame:
    """Estimate by simulation the power and the FDR that `sam` would have in studies like a pilot.

    Parameters
    ----------
    x : ndarray, DataFrame, Dataset or AnnData
        The pilot, genes × samples: a NumPy, CuPy or SciPy sparse array, a DataFrame, or what `read` returns. An
        AnnData is samples × genes. It is never modified.
    response : Response
        The pilot's response. It must have a sign, so of several classes choose two.
    sizes : sequence of int, optional
        Total numbers of samples, pairs or subjects. By default 1, 2, 3, 5 and 10 times the pilot's.
    fold_changes : sequence of float, optional
        The fold changes of the changed genes. By default 1.5, 2 and 3, where the values have fold changes.
    effects : sequence of float, optional
        Instead, differences, slopes or log hazard ratios in the data's units. By default 0.5, 1 and 2 times a
        typical gene's residual standard deviation.
    changed : float
        The fraction of genes that change.
    fdr : float
        The FDR at which genes are called.
    repeats : int
        The number of simulated studies per row.

    Returns
    -------
    DataFrame
        One row per size and effect.

    Examples
    --------
    >>> import gpuscore as gs
    >>> pilot = gs.simulate(genes=400, samples=10)
    >>> table = gs.plan_study(pilot.data, pilot.response, sizes=[10, 20], fold_changes=[2], repeats=2)
    >>> len(table)
    2
    """
    options, fdr = Options.of(**shared), checked_fdr(fdr)
    check_number("changed (a share of the genes)", changed, 1e-9, 1)
    if options.deltas is not None or options.supplied:
        raise InputError("plan_study has no Δ table and draws its own permutations: omit deltas, and pass a count.")
    check_number("repeats", repeats, 1, 10**6, whole=True)
    plan = stages.plan(x, response, options)
    design = plan.study.design
    if not design.signed or design.dof < 2:
        raise InputError(
            "A plan needs a response with one direction, and a pilot with two degrees of freedom for its noise. Of "
            "several classes, choose two with levels= (--levels)."
        )
    sizes = (
        design.units * np.array([1, 2, 3, 5, 10])
        if sizes is None
        else _numbers("sizes", sizes, 4, MOST_SAMPLES, whole=True)
    )
    with plan.opened() as context:
        observed = stages.observe(plan, prepare(plan.study, context), context, weighs=False)
        pilot = _pilot(observed)
    table = _effects(observed, pilot, fold_changes, effects)
    count = max(1, round(changed * len(pilot.noise)))
    running: dict[str, Any] = {
        name: value for name, value in shared.items() if name in ("backend", "threads", "memory", "null")
    }

    def outcome(size: int, effect: float, repeat: int) -> tuple[Any, ...]:
        study = pilot.simulated(size, effect, count, np.random.default_rng([options.seed, repeat]))
        result = sam(*study, permutations=min(options.count, _PERMUTATIONS), transform="none", **running)
        called = result.called_rows(fdr)
        return (
            (called < count).sum() / count,
            (called >= count).sum() / max(len(called), 1),
            np.mean(result.best_rows(count) >= count),
        )

    cases = list(product(table["effect"], sizes, range(repeats)))
    found = []
    with context.progress.bar("Simulated studies", len(cases)) as advance:
        for effect, size, repeat in cases:
            found.append(outcome(size, effect, repeat))
            advance(1)
    power, false, false_top = np.reshape(found, (-1, repeats, 3)).transpose(2, 0, 1)
    table = table.merge(pd.DataFrame({"size": sizes}), how="cross")
    low, high = np.quantile(power, [0.1, 0.9], axis=1)
    genes = round(count / len(pilot.noise) * len(observed.prepared.values))
    return table.assign(
        changed=genes,
        power=power.mean(axis=1),
        power_low=low,
        power_high=high,
        fdr=false.mean(axis=1),
        fdr_top=false_top.mean(axis=1),
    )


def _numbers(name: str, given: Any, *limits: float, whole: bool = False) -> list[Any]:
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    for value in values or [None]:
        check_number(f"Each of {name}", value, *limits, whole=whole)
    return sorted(set(values))


def _pilot(observed: stages.Observed) -> _Pilot:
    from scipy.special import digamma, polygamma

    design, measured = observed.prepared.study.design, observed.measured
    linear, genes = linear_part(design), evenly_ranked(measured.norms, _GENES)
    residuals = linear.without_response(to_host(measured.means)[genes])
    squares, half = row_dots(residuals, residuals), design.dof / 2
    # A few samples' variances scatter more than the true ones, by a known amount in their logarithms.
    logs = np.log(np.maximum(squares, 1e-6 * squares.mean()) / 2) - digamma(half)
    kept = max(0, 1 - polygamma(1, half) / (logs.var() or 1)) ** 0.5
    noise = np.exp((logs.mean() + kept * (logs - logs.mean())) / 2)
    units = observed.in_data_units(np.ones(len(measured.norms)))[genes]
    # Under a small log hazard ratio β, a gene shifts by β·σ² times the martingale residual.
    gains = 1 / units if design.follow_up is None else noise**2 * units
    patterns = residuals * reciprocal(np.sqrt(squares))[:, None]
    true, found = likeness(residuals[:: len(genes) // 1000 + 1], design.dof)  # Their correlations likewise.
    shared = (true / found) ** 0.5 if found else 0.0
    response = linear.design.contrast[:, 0]
    if design.subjects is not None:  # Simulated as one class of subjects, each with the pilot's mean information.
        response = np.full(design.units, np.sqrt(np.mean(response**2)))
    return _Pilot(patterns, noise, gains, response, design.centred, shared)


def _effects(observed: stages.Observed, pilot: _Pilot, folds: Any, effects: Any) -> pd.DataFrame:
    study, base = observed.prepared.study, observed.prepared.transformed.log_base
    has_folds = base and base > 0 and study.design.is_difference
    if folds is not None and (effects is not None or not has_folds):
        raise InputError(
            "fold_changes go with two classes or pairs of logarithms or counts, and without effects. Use effects alone."
        )
    if effects is None and base and has_folds:
        folds = _numbers("fold_changes", (1.5, 2, 3) if folds is None else folds, 1)
        return pd.DataFrame({"fold_change": folds, "effect": np.log(folds) / np.log(base)})
    if effects is None:
        units = study.design.subjects
        response = pilot.response if units is None else units.sample_design.contrast
        span = 1 if study.design.compares_means else 2 * response.std()
        effects = [float(f"{times * np.median(pilot.noise / pilot.gains) / span:.2g}") for times in (0.5, 1, 2)]
    return pd.DataFrame({"effect": _numbers("effects", effects, 0)})
