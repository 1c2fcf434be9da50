"""Small real classes with their own variances, without signal: the percentage of runs with a call, beside t-tests.

python -m benchmarks.small_classes [--write]
"""

import argparse

import numpy as np
from scipy import optimize, special, stats

import gpuscore as gs
from benchmarks import calibration, pages

RUN_COUNT, SCENARIO_NAME = 400, "Real classes, 10 against 4: no signal"


def compute_moderated_p_values(first, second):
    """Return the p-values of Smyth's (2004) moderated t, with the moment estimate of its prior."""
    sizes = np.array([first.shape[1], second.shape[1]])
    dof = sizes.sum() - 2
    variances = np.maximum((sizes[0] * first.var(axis=1) + sizes[1] * second.var(axis=1)) / dof, 1e-12)
    logs = np.log(variances) - special.digamma(dof / 2) + np.log(dof / 2)
    excess = max(logs.var(ddof=1) - special.polygamma(1, dof / 2), 1e-5)
    prior_dof = 2 * optimize.brentq(lambda half: special.polygamma(1, half) - excess, 1e-6, 1e6)
    prior = np.exp(logs.mean() + special.digamma(prior_dof / 2) - np.log(prior_dof / 2))
    errors = np.sqrt((prior_dof * prior + dof * variances) / (prior_dof + dof) * (1 / sizes).sum())
    return 2 * stats.t.sf(np.abs(first.mean(axis=1) - second.mean(axis=1)) / errors, prior_dof + dof)


def detect_calls(scenario, run):
    """Return, for each method, whether it calls any gene."""
    x, response, *_ = calibration.draw_study(scenario, "golub", run)
    first, second = np.split(x, [scenario.sizes[0]], axis=1)
    q_values = [each(x, response, seed=run, threads=1).genes["q_value"] for each in (gs.sam, gs.cluster_score)]
    p_values = compute_moderated_p_values(first, second), stats.ttest_ind(first, second, axis=1, equal_var=False).pvalue
    q_values += [stats.false_discovery_control(np.nan_to_num(each, nan=1)) for each in p_values]
    return [(each <= calibration.FDR).any() for each in q_values]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    scenario = next(each for each in calibration.SCENARIOS if each.name == SCENARIO_NAME)
    rates = np.mean([detect_calls(scenario, run) for run in range(RUN_COUNT)], axis=0)
    row = [f"{100 * rate:.1f} ± {100 * np.sqrt(rate * (1 - rate) / RUN_COUNT):.1f}" for rate in rates]
    print(table := pages.table(["`sam`", "`cluster_score`", "Moderated t with BH", "Welch's t with BH"], [row]))
    if args.write:
        pages.fill(pages.DOCS / "calibration.md", {"small classes": table})


if __name__ == "__main__":
    main()
