"""Calibration of repeated measures, identifiers as covariates, numeric covariates and CAR, under default settings.

    python -m benchmarks.repeated_measures [--runs 200] [--only PATTERN] [--write]

Errors, intercepts and slopes are resampled from a real matrix if one is present. `--write` puts the rows into
docs/repeated-measures-calibration.md.
"""

import argparse
import re
import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import gpuscore as gs
from benchmarks import pages
from benchmarks.common import available, real_data

FDR, MAX_FDP, GENE_COUNT, PERMUTATIONS = 0.05, 0.07, 500, 200
PAGE = pages.DOCS / "repeated-measures-calibration.md"
#: The runs with signal, as a fraction of those without.
SIGNAL_RUN_FRACTION = 1 / 5


class Scenario(NamedTuple):
    name: str
    #: Takes a sampler of null genes × columns and a generator. Returns the noise, the response and a unit effect.
    simulate: Callable
    effect_size: float
    options: dict = {}  # noqa: RUF012
    analyses: tuple = (gs.sam, gs.cluster_score)
    as_counts: bool = False


def make_sampler(rng):
    """Return a function that draws standardized null genes × columns, with a real matrix's correlations and skew."""
    if available("rosenwald"):
        pool = rng.choice(real_data("rosenwald").values.to_numpy(), GENE_COUNT, replace=False)
    else:
        pool = gs.simulate(GENE_COUNT, 240, modules=0, seed=int(rng.integers(2**32))).data.values.to_numpy()
    pool = rng.permutation(stats.zscore(pool, axis=1), axis=1)
    position = 0

    def draw_columns(count):
        nonlocal position
        position += count
        return pool[:, position - count : position]

    return draw_columns


def make_visit_table(arm_sizes, visit_count):
    subject, week = np.divmod(np.arange(sum(arm_sizes) * visit_count), visit_count)
    table = pd.DataFrame({"subject": subject, "week": week, "visit": [f"v{each}" for each in week]})
    return table.assign(arm=np.where(subject < arm_sizes[0], "treated", "control"))


def simulate_noise(draw_columns, rng, table, autocorrelation=0.6, slope_sd=0.0, treated_sd=1.0):
    """Return AR(1) errors, plus random slopes, plus intercepts whose standard deviation differs between genes."""
    subject, errors = table["subject"].to_numpy(), draw_columns(len(table)).copy()
    for column in np.flatnonzero(np.diff(subject) == 0) + 1:
        errors[:, column] *= (1 - autocorrelation**2) ** 0.5
        errors[:, column] += autocorrelation * errors[:, column - 1]
    errors += rng.uniform(0.3, 1.5, (GENE_COUNT, 1)) * draw_columns(subject.max() + 1)[:, subject]
    if slope_sd:
        errors += slope_sd * draw_columns(subject.max() + 1)[:, subject] * table["week"].to_numpy()
    return errors * np.where(table["arm"] == "treated", treated_sd, 1)


def simulate_trial(formula, test, draw_columns, rng, arm_sizes=(10, 10), visit_count=6, dropout=False, **noise):
    """With `dropout`, each treated subject leaves after a random visit, from the second on."""
    table = make_visit_table(arm_sizes, visit_count)
    if dropout:
        last_week = rng.integers(1, visit_count, sum(arm_sizes))
        last_week[:2] = last_week[arm_sizes[0] :] = visit_count
        table = table[table["week"] <= last_week[table["subject"]]].reset_index(drop=True)
    treated, time = (table["arm"] == "treated").to_numpy(), table["week"].to_numpy() / (visit_count - 1)
    effect = treated * time if ":" in test else treated if "arm" in test else time
    model = gs.Model(formula, test=test, data=table, subjects="subject")
    return simulate_noise(draw_columns, rng, table, **noise), model, effect


def simulate_few_repeats(draw_columns, rng, paired):
    """Return 84 subjects, of whom 4 are measured twice: in the other class if `paired`, or else at another BMI."""
    table = make_visit_table((0, 84), 2).query("week == 0 or subject < 4").reset_index(drop=True)
    noise, subjects = simulate_noise(draw_columns, rng, table), table["subject"]
    if paired:
        classes = np.arange(len(table)) % 2
        return noise, gs.TwoClass(classes, subjects=subjects), classes
    bmi = rng.normal(size=84)[subjects] + rng.normal(0, 0.25, len(table))
    return noise, gs.Quantitative(bmi, subjects=subjects), bmi


def simulate_chips(draw_columns, rng):
    chip, position = np.divmod(np.arange(96), 8)
    treated, identifiers = position < np.where(chip % 2, 6, 2), 2 * 10**11 + rng.choice(10**9, 12, replace=False)
    table = pd.DataFrame({"chip": identifiers[chip], "treated": treated})
    return (
        draw_columns(96) + draw_columns(12)[:, chip],
        gs.Model("~ chip + treated", test="treated", data=table),
        treated,
    )


def simulate_covariates(draw_columns, rng):
    treated, covariates = np.arange(24) < 6, rng.normal(size=(24, 5))
    noise = draw_columns(24) * rng.lognormal(0, 0.35, (GENE_COUNT, 1)) ** treated
    return noise + draw_columns(5) @ covariates.T, gs.TwoClass(treated, covariates=covariates), treated


def simulate_quantity(draw_columns, rng):
    y = rng.normal(size=40)
    return draw_columns(40), gs.Quantitative(y), y


slopes = partial(simulate_trial, "~ arm * week", "arm:week")
profiles = partial(simulate_trial, "~ arm * visit", "arm:visit")
arms = partial(simulate_trial, "~ visit + arm", "arm")
RANKS, CAR = {"ranks": True}, (gs.car_score,)
SCENARIOS = (
    Scenario("`arm:week`", slopes, 2.5),
    Scenario("`arm:week`, random slopes", partial(slopes, slope_sd=0.3), 3.5),
    Scenario("`arm:week`, random slopes, dropout", partial(slopes, slope_sd=0.3, dropout=True), 4.5),
    Scenario("`arm:week`, 3 + 3 subjects", partial(slopes, arm_sizes=(3, 3)), 6),
    Scenario("`arm:week`, 3 noisy + 6", partial(slopes, arm_sizes=(3, 6), treated_sd=2), 9),
    Scenario("`arm:visit`", profiles, 3.5),
    Scenario("`visit`, 4 subjects", partial(simulate_trial, "~ visit", "visit", arm_sizes=(2, 2), visit_count=4), 4),
    Scenario("`arm`, dropout", partial(arms, dropout=True), 2.3),
    Scenario("`arm`, 5 noisy + 15", partial(arms, arm_sizes=(5, 15), visit_count=3, treated_sd=2), 5),
    Scenario("`arm` at the first visit, dropout", partial(simulate_trial, "~ arm * visit", "arm", dropout=True), 2.6),
    Scenario("BMI of 84 subjects, 4 measured twice", partial(simulate_few_repeats, paired=False), 0.55),
    Scenario("4 pairs and 80 unpaired samples", partial(simulate_few_repeats, paired=True), 1.1),
    Scenario("Counts: `arm:week`, dropout", partial(slopes, dropout=True), 4, as_counts=True),
    Scenario("Ranks: `arm:week`, dropout", partial(slopes, dropout=True), 4, RANKS),
    Scenario("Ranks: `arm:visit`", profiles, 4, RANKS),
    Scenario("Ranks: `arm`, 5 noisy + 15", partial(arms, arm_sizes=(5, 15), visit_count=3, treated_sd=2), 6, RANKS),
    Scenario("Ranks: `arm`, 10 noisy + 10", partial(arms, visit_count=3, treated_sd=2), 4, RANKS),
    Scenario("Ranks: `arm:week`, 3 noisy + 6", partial(slopes, arm_sizes=(3, 6), treated_sd=2), 9, RANKS),
    Scenario("12 numeric chip identifiers in a formula", simulate_chips, 0.95),
    Scenario("6 against 18, five numeric covariates", simulate_covariates, 3),
    Scenario("CAR, 40 samples", simulate_quantity, 0.55, analyses=CAR),
    Scenario("CAR, 40 samples, strong effects", simulate_quantity, 2, analyses=CAR),
)


def run_study(scenario, has_signal, run_index):
    """Return analyses × (false discovery proportion, power). With signal, a tenth of the genes change."""
    rng = np.random.default_rng([zlib.crc32(scenario.name.encode()), has_signal, run_index])
    x, response, effect = scenario.simulate(make_sampler(rng), rng)
    changed = (np.arange(GENE_COUNT) < GENE_COUNT // 10) & has_signal
    x = x + scenario.effect_size * np.outer(changed * rng.choice([-1, 1], GENE_COUNT), effect)
    x *= rng.lognormal(-1.2, 0.3, (GENE_COUNT, 1))
    if scenario.as_counts:
        x = rng.poisson(2**x * rng.lognormal(5.5, 1, (GENE_COUNT, 1)) * rng.lognormal(0, 0.3, x.shape[1]))
    options = {"permutations": PERMUTATIONS, "seed": run_index, "threads": 1, **scenario.options}
    calls = (analysis(x, response, **options).genes["q_value"].to_numpy() <= FDR for analysis in scenario.analyses)
    return [
        ((call & ~changed).sum() / max(call.sum(), 1), call[changed].sum() / max(changed.sum(), 1)) for call in calls
    ]


def measure_scenario(scenario, has_signal, run_count):
    """Return the means and their standard errors, each analyses × (false discovery proportion, power)."""
    rates = np.array([run_study(scenario, has_signal, index) for index in range(run_count)])
    return rates.mean(axis=0), rates.std(axis=0, ddof=1) / run_count**0.5


def format_row(scenario, run_count):
    null = measure_scenario(scenario, False, run_count)
    signal = measure_scenario(scenario, True, max(2, round(run_count * SIGNAL_RUN_FRACTION)))
    fields = []
    for (means, errors), column in ((null, 0), (signal, 0), (signal, 1)):
        for mean, error in zip(means[:, column], errors[:, column], strict=True):
            text = f"{100 * mean:.1f} ± {100 * error:.1f}"
            fields.append(f"**{text}**" if column == 0 and mean - 2 * error > MAX_FDP else text)
        fields += [""] * (2 - len(means))
    return fields


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200, help="the runs without signal")
    parser.add_argument("--only", default="", help="the scenarios whose names match this pattern")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    measures = ("Null", "FDP", "Power")
    header = ["Scenario", *(f"{each}{suffix}" for each in measures for suffix in ("", ", clusters"))]
    for scenario in (each for each in SCENARIOS if re.search(args.only, each.name)):
        fields = format_row(scenario, args.runs)
        print(scenario.name, *fields, sep=" | ", flush=True)
        if args.write:
            rows = pages.rows(PAGE, "scenarios") | {scenario.name: fields}
            ordered = ([each.name, *rows[each.name]] for each in SCENARIOS if each.name in rows)
            pages.fill(PAGE, {"scenarios": pages.table(header, ordered)})


if __name__ == "__main__":
    main()
