"""Significance analysis of microarrays."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from gpuscore import tuning
from gpuscore._util.arrays import Floats, move
from gpuscore._util.errors import InputError, check_number
from gpuscore.analyses import stages
from gpuscore.analyses.patterns import observe_pattern, with_own_null
from gpuscore.analyses.samseq import check_design, observe_resampled
from gpuscore.analyses.shared_options import SharedOptions, with_shared_options
from gpuscore.analyses.tables import Findings, result_fields
from gpuscore.backends.base import Context
from gpuscore.inference.effects import least_effect, least_fold, select_large_effects
from gpuscore.inference.s0 import estimate_moderated_s0, sam_s0
from gpuscore.model.options import Options
from gpuscore.model.responses import Eigengene, Response
from gpuscore.model.sets import SetNodes
from gpuscore.model.time_course import TimeCourse
from gpuscore.prepare.prepared import prepare
from gpuscore.results.sam import SamResult
from gpuscore.statistics.pattern import Pattern
from gpuscore.statistics.resampled import MeanRanks, MeanScore


@with_shared_options
def sam(
    x: Any,
    response: Response,
    *,
    s0: float | None = None,
    s0_quantile: float | None = None,
    min_fold_change: float | None = None,
    min_effect: float | None = None,
    logged: bool | None = None,
    time_course: TimeCourse | None = None,
    statistic: Callable[..., Any] | None = None,
    ranks: bool = False,
    resamples: int | None = None,
    **shared: Unpack[SharedOptions],
) -> SamResult:
    """Score each gene against a response by SAM's d = r / (s + s0), with permutation error rates.

    Parameters
    ----------
    x : ndarray, DataFrame, Dataset or AnnData
        Genes × samples: a NumPy, CuPy or SciPy sparse array, a DataFrame, or what `read` returns. An AnnData is
        samples × genes. It is never modified.
    response : Response
        A `TwoClass`, `MultiClass`, `Quantitative`, `Survival`, `OneClass`, `Paired`, `Model` or `Eigengene`.
    s0 : float, optional
        The constant added to s. By default the median of s, reduced where the genes' variances differ widely; with
        ``null="permute"``, SAM's search.
    s0_quantile : float, optional
        Instead, take s0 as this quantile of s.
    min_fold_change : float, optional
        Call only genes that change this much, up or down. Permuted genes must pass it too.
    min_effect : float, optional
        The same filter on `effect`, in the data's units.
    logged : bool, optional
        For fold changes, whether values that are not transformed are log2. By default it is inferred from the values.
    time_course : TimeCourse, optional
        Reduce each time course to its slope or area first.
    statistic : callable, optional
        A custom score, ``f(profile, y) -> (r, s)``, which Numba compiles.
    ranks : bool
        Whether to score each profile's ranks (Wilcoxon's tests, rank regression).
    resamples : int, optional
        For SAMseq: score the ranks of this many resamples of the counts at one depth. samr draws 20.

    Returns
    -------
    SamResult
        The gene table and the Δ table.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> result = gs.sam(study.data, study.response, permutations=100)
    >>> called = result.significant(fdr=0.05)
    >>> bool(study.truth["changed"][called.index].mean() > 0.9)
    True
    """
    options = Options.of(**shared, statistic=statistic, ranks=ranks, logged=logged)
    settings = {"s0": s0, "s0_quantile": s0_quantile, "min_fold_change": min_fold_change, "min_effect": min_effect}
    _check(settings)
    plan, observe = _plan(x, response, options, time_course, resamples, settings)
    with plan.opened() as context:
        observed = observe(plan, prepare(plan.study, context), context)
        with context.progress.timed("observed"):
            s0 = _choose_s0(observed, s0_quantile, context) if s0 is None else s0
            scored = observed.measured.scored(s0)
            least_effects, passes = _filter(observed, min_fold_change, min_effect, context)
        scores, scorer = scored.scores, observed.measured.statistic
        winning = scores * next(iter(passes.values()), 1)
        genes = observed.grouping if scorer.refits else SetNodes.ranked(np.abs(scores))
        job = scored.job(genes, winning, least_effects=least_effects)
        nulls = plan.nulls(context, scorer)
        rates, exploration = stages.infer(job, scores, winning, nulls, context, miss_rates=True)
        p_values = stages.p_values(job, rates, context)
        bounds = None if isinstance(scorer, Pattern) else stages.bound(observed, nulls, context)
        with context.progress.timed("tables"):
            columns = {"score": scores, "p_value": p_values, **rates.of_lone_genes(scores, winning, observed.alike)}
            columns |= {name: pd.array(each, dtype="boolean") for name, each in passes.items()}
            settings |= {"s0": s0, "logged": logged} | ({"resamples": resamples} if resamples else {})
            findings = Findings("sam", settings, columns, scorer, rates, exploration, bounds=bounds)
            return SamResult(
                **result_fields(observed, findings, context), s0=float(s0), miss_table=cast(Any, exploration)
            )


def _plan(
    x: Any, response: Response, options: Options, course: TimeCourse | None, resamples: Any, settings: dict[str, Any]
) -> tuple[stages.Plan, Callable[..., stages.Observed]]:
    """With the stage that observes it."""
    plan = stages.plan(x, response, options, course, patterns=True)
    given = {"statistic": options.statistic, "ranks": options.ranks or None, **settings}
    if isinstance(response, Eigengene):
        _refuse(given | {"resamples": resamples, "s0": None, "s0_quantile": None}, "an Eigengene")
        return with_own_null(plan), partial(observe_pattern, number=response.number)
    if resamples is None:
        return plan, stages.observe
    check_number("resamples", resamples, 1, 1000, whole=True)
    _refuse(
        given | {"standardize": options.standardize or None, "center_samples": options.center_samples or None},
        "resamples",
    )
    check_design(plan)
    return plan, partial(observe_resampled, resamples=resamples)


def _refuse(options: dict[str, Any], because: str) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InputError(f"{' and '.join(given)} cannot be used with {because}. Leave that out.")


def _check(settings: dict[str, float | None]) -> None:
    given = {name: value for name, value in settings.items() if value is not None}
    for pair in (("s0", "s0_quantile"), ("min_fold_change", "min_effect")):
        if given.keys() >= set(pair):
            raise InputError(f"Give {' or '.join(pair)}, not both.")
    for name, value in given.items():
        check_number(name, value, *{"s0_quantile": (0, 1), "min_fold_change": (1,)}.get(name, (0,)))


def _choose_s0(observed: stages.Observed, quantile: float | None, context: Context) -> float:
    measured, options, backend = observed.measured, context.options, context.backend
    search = not (measured.statistic.ranks or isinstance(measured.statistic, Pattern))
    if quantile is not None:
        return float(np.quantile(measured.se, quantile))
    if isinstance(measured.statistic, MeanRanks | MeanScore):
        return 0.0
    if observed.scaling.by_level and search:  # SAM's search needs the trend that is now gone.
        return float(np.median(measured.se)) * min(1, tuning.TREND_DOF / measured.statistic.design.dof)
    reproduces_samr = options.null == "permute" or options.supplied
    if search and measured.statistic.is_linear and measured.statistic.noise_unit and not reproduces_samr:
        design = measured.statistic.design
        sizes = None if design.classes is None or design.subjects is not None else np.bincount(design.classes)
        return estimate_moderated_s0(measured.effect, measured.se, design.dof, sizes)
    return sam_s0(move(measured.effect, backend.xp), move(measured.se, backend.xp), search, backend)


def _filter(
    observed: stages.Observed, fold: float | None, size: float | None, context: Context
) -> tuple[Floats | None, dict[str, Any]]:
    """The least fall and rise in each gene's r, and the column that says which genes reach them."""
    effect, statistic = observed.measured.effect, observed.measured.statistic
    if fold is not None:
        name, least = "passes_fold_change", least_fold(fold, observed.prepared, statistic)
    elif size is not None:
        name, least = "passes_effect", least_effect(size, len(effect), statistic)
    else:
        return None, {}
    effect, least = observed.in_data_units(effect), least * (1 - 1e-9)
    passes, least = select_large_effects(observed.prepared, statistic, effect, least, context.backend)
    return least / observed.in_data_units(np.ones(len(effect)))[:, None], {name: passes}
