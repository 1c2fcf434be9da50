"""The values of `null=`: which relabellings each draws, and which other nulls go with them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Bools
from gpuscore._util.errors import check_choice
from gpuscore.backends.base import Context
from gpuscore.model.design import Draws
from gpuscore.model.options import Options
from gpuscore.model.study import Study
from gpuscore.permute.draws import Null, make_null, supplied_null, within_levels
from gpuscore.statistics.base import Statistic

type MirrorTest = Callable[[Draws], Bools]


class NullRule(NamedTuple):
    draw: Callable[[Statistic, Options, MirrorTest], Null]
    #: Whether noisy samples are weighed, and the labellings within the covariates' levels tried.
    adapts: bool = False
    has_second: bool = False


def _permuted(statistic: Statistic, options: Options, is_mirror: MirrorTest, flips: bool = False) -> Null:
    design = statistic.design
    return make_null(design, options.count, options.seed, flips or not design.centred, is_mirror)


def _flipped(statistic: Statistic, options: Options, is_mirror: MirrorTest) -> Null:
    return _permuted(statistic, options, is_mirror, flips=statistic.planes > 0)


NULL_RULES = {
    "auto": NullRule(_permuted, adapts=True, has_second=True),
    "permute": NullRule(_permuted),
    "flip": NullRule(_flipped, has_second=True),
}


def choose_rule(study: Study, options: Options) -> NullRule:
    check_choice("null", options.null, list(NULL_RULES))
    if not options.supplied:
        return NULL_RULES[options.null]
    supplied = supplied_null(study, study.design, options.permutations)
    if study.design.subjects is not None:  # The units depend on the correlation, which is estimated later.
        return NullRule(lambda statistic, *_: supplied_null(study, statistic.design, options.permutations))
    return NullRule(lambda *_: supplied)


class Nulls(NamedTuple):
    first: Null
    within_levels: Null | None
    has_second: bool


def draw_nulls(rule: NullRule, plain: Statistic, scorers: Sequence[Statistic], context: Context) -> Nulls:
    """For scorers that will share their relabellings. `plain` has the study's own design, with no weights."""
    if plain.design.subjects is not None:  # Only the scorers have the units of the estimated correlation.
        plain = scorers[0]

    def is_mirror(draws: Draws) -> Bools:
        return np.logical_and.reduce([each.is_mirror(draws) for each in scorers])

    with context.progress.timed("setup"):
        first = rule.draw(plain, context.options, is_mirror)
        within = within_levels(plain.design, context.options.count, is_mirror) if rule.adapts else None
        return Nulls(first, within, rule.has_second)
