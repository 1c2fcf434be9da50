"""The error rates of SAMseq, of pattern discovery and of the local FDR; how well pilots predict; and the cuts' errors.

python -m benchmarks.samr_calibration [--runs 200] [--only PATTERN] [--write]
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import RepeatedStratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import gpuscore as gs
from benchmarks import calibration, pages
from benchmarks.calibration import FDR, Scenario, counts, lone, modules
from benchmarks.claims_calibration import cells, shares
from benchmarks.common import available, real_data

SOURCE, QUICK = next(iter(available("ALL")), "simulated"), {"permutations": 200, "threads": 1}


def with_outliers(x, treated, rng):
    return counts(x + 5 * (rng.random(x.shape) < 0.05), treated, rng)


def two_classes(labels, rng):
    return gs.TwoClass(labels)


def pairs(labels, rng):
    return gs.Paired(labels, np.arange(len(labels)) % labels.sum())


def three_classes(labels, rng):
    return gs.MultiClass(np.where(labels, 0, 1 + np.arange(len(labels)) % 2))


def quantity(labels, rng):
    return gs.Quantitative(labels + 0.3 * rng.standard_normal(len(labels)))


def survival(labels, rng):
    return gs.Survival(rng.exponential(np.where(labels, 1, 10)), rng.random(len(labels)) < 0.8)


def of_samseq(scenario, respond, run):
    """Return the FDP and the power of SAMseq and of the default, and whether SAMseq was refused and called nothing."""
    x, classes, changed, _ = calibration.draw_study(scenario, SOURCE, run)
    response = respond(classes.labels, np.random.default_rng(run))

    def measure(**options):
        return shares(gs.sam(x, response, seed=run, **options, **QUICK).genes["q_value"].to_numpy() <= FDR, changed)

    default_fdp, default_power = measure()
    try:
        (fdp, power), is_refused = measure(resamples=20), False
    except gs.InputError as error:
        if "heteroscedasticity" not in str(error):
            raise
        fdp, power, is_refused = 0, 0, True
    return fdp, default_fdp, *((power, default_power) if changed.any() else (np.nan, np.nan)), is_refused


def samseq_rows():
    base = Scenario("", partial(lone, 100), 1.5, distort=counts, genes=1000)
    low = partial(counts, level=2.5, depth=4)
    for name, changes, respond in (
        ("19 against 19", {}, two_classes),
        ("4 against 4", {"sizes": (4, 4), "shift": 5}, two_classes),
        ("Low counts at four times the depth", {"distort": low, "shift": 2.5}, two_classes),
        ("One count in 20 is 32-fold", {"distort": with_outliers}, two_classes),
        ("8 noisy against 30", {"sizes": (8, 30), "noise": (2, 2), "shift": 3}, two_classes),
        ("8 slightly noisy against 30", {"sizes": (8, 30), "noise": (1.25, 1.25), "shift": 2.2}, two_classes),
        ("19 pairs", {}, pairs),
        ("Three classes", {}, three_classes),
        ("A quantity", {}, quantity),
        ("Survival", {"shift": 3}, survival),
    ):
        scenario = replace(base, name=name, **changes)
        yield f"{name}: no signal", partial(of_samseq, replace(scenario, plant=calibration.nothing), respond)
        yield f"{name}: {scenario.shift:g} sd", partial(of_samseq, scenario, respond)


def of_pattern(loadings, samples, run):
    """Real genes, each shuffled on its own. Each pattern takes 100 of them, and the last one is tested."""
    rng = np.random.default_rng([run, samples, len(loadings)])
    x, _, deviation = calibration.background(SOURCE, Scenario("", sizes=(samples,), genes=1000), rng)
    x, part = rng.permuted(x, axis=1), np.arange(len(x)) // 100
    for number, loading in enumerate(loadings):
        x[part == number] += loading * deviation[part == number] * rng.standard_normal(samples)
    called = gs.sam(x, gs.Eigengene(max(len(loadings), 1)), seed=run, **QUICK).genes["q_value"].to_numpy() <= FDR
    return shares(called, part < len(loadings))[0], called[part == len(loadings) - 1].mean() if loadings else np.nan


def of_local_fdr(scenario, analysis, source, run):
    """For each band of 0.2: its genes, their summed local FDR, and those that are null."""
    x, response, changed, _ = calibration.draw_study(scenario, source, run)
    rates = analysis(x, response, seed=run, **QUICK).genes["local_fdr"].fillna(1).to_numpy()
    bands = np.minimum(5 * rates, 4).astype(int)
    return [np.bincount(bands, weights, 5) for weights in (None, rates, ~changed)]


def band_cells(outcomes):
    genes, rates, null = outcomes.sum(axis=0)
    return [
        "" if n < 100 else ("**{}**" if abs(r - v) > 0.08 * n else "{}").format(f"{v / n:.2f} for {r / n:.2f}")
        for n, r, v in zip(genes, rates, null, strict=True)
    ]


def independent(count, x, rng):
    """Lone genes, after each gene's values are shuffled."""
    rng.permuted(x, axis=1, out=x)
    return lone(count, x, rng)


def local_fdr_rows():
    for analysis in (gs.sam, gs.cluster_score, gs.cat_score):
        for scenario in (
            Scenario("independent genes, 200 at 1 sd", partial(independent, 200), 1),
            Scenario("200 lone genes, 1 sd", partial(lone, 200), 1),
            Scenario("independent genes, a third at 1 sd", partial(independent, 666), 1),
            Scenario("a third of all genes, 1 sd", partial(lone, 666), 1),
            Scenario("10 modules of 20, 1 sd", partial(modules, 10, 20), 1),
            Scenario("counts, 5 against 5", partial(lone, 200), 3, sizes=(5, 5), distort=counts),
        )[: None if analysis in (gs.sam, gs.cluster_score) else 2]:
            yield f"`{analysis.__name__}`: {scenario.name}", partial(of_local_fdr, scenario, analysis, SOURCE)


def of_plan(fold, distort, run):
    """The power that 6 against 6 predict for 20 against 20, and that of such a study."""
    rng = np.random.default_rng(run)
    x, changed = calibration.background(SOURCE, Scenario("", sizes=(52,)), rng)[0], np.arange(2000) < 100
    treated = np.arange(52) % 2 == 1
    x[changed] += np.log2(fold) * np.outer(rng.choice([-1, 1], 100), treated)
    x, options = distort(x, treated, rng), {"sizes": [40], "fold_changes": [fold], "repeats": 2, "seed": run}
    plan = gs.plan_study(x[:, :12], gs.TwoClass(treated[:12]), **options, **QUICK)
    called = gs.sam(x[:, 12:], gs.TwoClass(treated[12:]), threads=1).genes["q_value"].to_numpy() <= FDR
    return plan["power"].iloc[0], shares(called, changed)[1]


def plan_cells(outcomes):
    predicted, true = 100 * outcomes.mean(axis=0)
    error = 100 * np.abs(outcomes[:, 0] - outcomes[:, 1]).mean()
    return [("**{:.0f}**" if abs(predicted - true) > 10 else "{:.0f}").format(predicted), f"{true:.0f}", f"{error:.0f}"]


def of_classifier(name, column, selector):
    data = real_data(name)
    labels = data.samples[column].dropna()
    labels = labels[labels.map(labels.value_counts()) >= 10]
    x = data.values[labels.index].dropna().to_numpy().T
    model = make_pipeline(selector, LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"))
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    found = cross_validate(model, x, labels.to_numpy(dtype=str), cv=folds, return_estimator=True)
    kept = np.median([each[0].get_support().sum() for each in found["estimator"]])
    return f"{100 * (1 - found['test_score'].mean()):.1f} ({kept:,.0f})"


def classifiers(pool):
    selectors = [gs.selector(rule, shrinkage=shrinkage) for rule in ("hc", "fndr") for shrinkage in (None, 1)]
    studies = {"golub": "class", "khan2001": "class", "nki": "er"}
    rows = [
        [f"`{name}`", *pool.map(partial(of_classifier, name, studies[name]), selectors)] for name in available(*studies)
    ]
    return pages.table(["Study", "cat, `hc`", "t, `hc`", "cat, `fndr`", "t, `fndr`"], rows)


def samseq_cells(outcomes):
    return [*cells(outcomes[:, :3]), cells(outcomes[:, 3:4])[0], f"{100 * outcomes[:, 4].mean():.0f}"]


PATTERNS = {
    "No pattern, 30 samples": partial(of_pattern, (), 30),
    "No pattern, 8 samples": partial(of_pattern, (), 8),
    "One pattern, 0.7 sd": partial(of_pattern, (0.7,), 30),
    "The second of two, 0.8 sd": partial(of_pattern, (2, 0.8), 30),
}
PLANS = {
    f"{name}, {fold:g}-fold": partial(of_plan, fold, distort)
    for name, distort in (("Arrays", calibration.as_it_is), ("Counts", counts))
    for fold in (1.25, 1.5, 2)
}
#: Each with its header, its rows, what sums up their runs, and its share of the runs.
TABLES = {
    "samseq": (
        ["Null, SAMseq", "Null, default", "Power, SAMseq", "Power, default", "Refused"],
        dict(samseq_rows()),
        samseq_cells,
        1,
    ),
    "patterns": (["Null", "Power"], PATTERNS, cells, 1),
    "local fdr": (
        [f"{band / 5:g} to {(band + 1) / 5:g}" for band in range(5)],
        dict(local_fdr_rows()),
        band_cells,
        0.5,
    ),
    "plans": (["Predicted", "True", "Mean distance in one run"], PLANS, plan_cells, 0.25),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="the tables whose names match this pattern")
    parser.add_argument("--processes", type=int, help="by default, one per core")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()

    def show(page, name, text):
        print(text, flush=True)
        if args.write:
            pages.fill(pages.DOCS / page, {name: text})

    with ProcessPoolExecutor(args.processes, initializer=threadpool_limits, initargs=(1,)) as pool:
        for table, (header, scenarios, summed, share) in TABLES.items():
            if re.search(args.only, table):
                runs = range(int(args.runs * share))
                found = ((name, list(pool.map(each, runs, chunksize=5))) for name, each in scenarios.items())
                rows = [[name, *summed(np.array(outcomes, dtype=float))] for name, outcomes in found]
                show("samr.md", table, pages.table(["Scenario", *header], rows))
        if re.search(args.only, "classifiers"):
            show("whitening.md", "classifiers", classifiers(pool))


if __name__ == "__main__":
    main()
