"""The calibration study: how many called genes are null, and how many changed genes are found, under default settings.

    python -m benchmarks.calibration [--runs 100] [--only PATTERN] [--matrices NAME ...] [--write]

Each run draws genes and samples from a matrix, gives them random classes, so that every gene is null, and plants
a shift. `--write` puts the rows into the tables of docs/calibration-tables.md.
"""

import argparse
import re
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

import numpy as np
from scipy import special, stats
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import gpuscore as gs
from benchmarks import design_studies, pages, weight_studies
from benchmarks.common import available, real_data
from gpuscore.model.tree import TreeNodes

FDR, GENES, PAGE = 0.05, 2000, pages.DOCS / "calibration-tables.md"
#: For the null share. Small real classes with their own variances have no full remedy, and a limit of their own.
LIMIT, REAL_CLASS_LIMIT = 0.07, 0.12
#: The least power of `cluster_score`, as a share of that of `sam`.
LEAST_GAIN = 0.95
METHODS = ("`cluster_score`", "`sam`", "t-tests with BH")
#: For the scenarios in which a run tends to give all or nothing.
MORE_RUNS = 4


def nothing(x, rng):
    return []


def lone(count, x, rng):
    return list(rng.choice(len(x), (count, 1), replace=False))


def modules(count, size, x, rng, share=1.0):
    """Disjoint subtrees of about this size, from the tree of the matrix before anything is planted."""
    tree, taken, chosen = TreeNodes(gs.linkage(x, threads=1)), np.zeros(len(x), dtype=bool), []
    for node in np.argsort(np.abs(np.log(tree.sizes / size)) + rng.uniform(0, 0.2, len(tree.sizes))):
        if not taken[genes := tree.members(node)].any():
            taken[genes] = True
            chosen.append(rng.choice(genes, round(share * len(genes)), replace=False))
        if len(chosen) == count:
            break
    return chosen


def as_it_is(x, treated, rng):
    return x


def other_scales(x, treated, rng):
    return (x - x.mean(axis=1, keepdims=True)) * rng.lognormal(0, 1.5, (len(x), 1))


def counts(x, treated, rng, level=6, depth=2):
    return rng.poisson(2 ** (x - np.median(x) + level) * depth**treated * rng.lognormal(0, 0.3, len(treated)))


def estimated_counts(x, treated, rng):
    return counts(x, treated, rng) * rng.uniform(0.9, 1.1, x.shape)


def tpm(x, treated, rng):
    """Unfiltered: the genes' levels span many orders of magnitude, and a third are all but unexpressed."""
    per_length = counts(x + rng.normal(0, 2, (len(x), 1)), treated, rng, level=3) / rng.lognormal(0, 0.8, (len(x), 1))
    return per_length / per_length.sum(axis=0) * 1e4


def sparse_counts(x, treated, rng):
    return counts(x, treated, rng, level=-2.5)


def intensities(x, treated, rng, undetected=0.0):
    """Unlogged, with twice the load in one class. What falls below a blurred limit is written as 0."""
    logs = x + rng.normal(20, 1.5, (len(x), 1)) + treated
    blurred = logs + rng.normal(0, 0.4, x.shape)
    return 2**logs * (blurred >= np.quantile(blurred, undetected))


def logged_zeros(x, treated, rng):
    return (x + 20) * (rng.random(x.shape) > 0.1)


def fractions(x, treated, rng):
    return special.expit(x - np.median(x))


def random_gaps(x, treated, rng):
    return np.where(rng.random(x.shape) < 0.1, np.nan, x)


def low_gaps(x, treated, rng):
    """As below a detection limit: the lowest tenth of the matrix, blurred."""
    blurred = x + 0.25 * x.std() * rng.standard_normal(x.shape)
    return np.where(blurred < np.quantile(blurred, 0.1), np.nan, x)


@dataclass(frozen=True)
class Scenario:
    name: str
    #: Chooses groups of genes. Each group moves up or down by `shift` of each gene's standard deviation.
    plant: Callable = nothing
    shift: float = 0
    sizes: tuple = (19, 19)
    #: How many times as noisy the first class is, or the range from which each gene draws that factor.
    noise: tuple = (1, 1)
    distort: Callable = as_it_is
    #: For `cluster_score`: k-means with this many clusters, in place of the tree.
    k: int = 0
    genes: int = GENES
    #: Whether the classes are drawn from real ones, which lose their means and keep their variances.
    real_classes: bool = False
    #: How many numbered batches shift the genes, and are given as a covariate; and whether they go with the classes.
    batches: int = 0
    confounded: bool = False
    #: One of `design_studies`, in place of two classes.
    design: Callable | None = None


def with_and_without(name, plant, shift, **rest):
    return Scenario(f"{name}: no signal", **rest), Scenario(f"{name}: {shift} sd", plant, shift, **rest)


MODULE, LONE = partial(modules, 1, 100), partial(lone, 100)
HEADLINE = Scenario("A module of 100, 0.8 sd", MODULE, 0.8)
SCENARIOS = (
    Scenario("No signal"),
    Scenario("100 lone genes, 1.3 sd", LONE, 1.3),
    Scenario("20 lone genes, 1.5 sd", partial(lone, 20), 1.5),
    Scenario("100 lone genes, 1.3 sd, k-means with 50 clusters", LONE, 1.3, k=50),
    Scenario("15 lone genes of 300, 1.3 sd", partial(lone, 15), 1.3, genes=300),
    Scenario("A module of 10, 1.5 sd", partial(modules, 1, 10), 1.5),
    HEADLINE,
    Scenario("A module of 400, 0.8 sd", partial(modules, 1, 400), 0.8),
    Scenario("20 modules of 20, 1 sd", partial(modules, 20, 20), 1),
    Scenario("Half of a module of 100, 1.2 sd", partial(MODULE, share=0.5), 1.2),
    Scenario("A third of all genes, 1.3 sd", partial(lone, GENES // 3), 1.3),
    *with_and_without("8 noisy against 30", LONE, 3, sizes=(8, 30), noise=(2, 2)),
    *with_and_without("5 noisy against 20", LONE, 4, sizes=(5, 20), noise=(2, 2)),
    *with_and_without("3 noisy against 12", LONE, 6, sizes=(3, 12), noise=(2, 2)),
    Scenario("3 against 12, 1 to 4 times as noisy by gene: no signal", sizes=(3, 12), noise=(1, 4)),
    *with_and_without("4 very noisy against 4", LONE, 6, sizes=(4, 4), noise=(3, 3)),
    *with_and_without("10 very noisy against 10", LONE, 4, sizes=(10, 10), noise=(3, 3)),
    *with_and_without("30 noisy against 8", LONE, 2.5, sizes=(30, 8), noise=(2, 2)),
    *with_and_without("20 noisy against 5", LONE, 3, sizes=(20, 5), noise=(2, 2)),
    *with_and_without("8 against 16", LONE, 1.7, sizes=(8, 16)),
    Scenario("6 against 24, from half to twice as noisy by gene: no signal", sizes=(6, 24), noise=(0.5, 2)),
    *(
        Scenario(f"Real classes, {first} against {second}: no signal", sizes=(first, second), real_classes=True)
        for first, second in ((3, 12), (5, 20), (10, 4), (8, 8))
    ),
    *with_and_without("Very different scales", MODULE, 1.1, distort=other_scales),
    *with_and_without("Counts at unequal depth", MODULE, 1.1, distort=counts),
    *with_and_without("Estimated counts", MODULE, 1.1, distort=estimated_counts),
    *with_and_without("Low counts", MODULE, 1.5, distort=partial(counts, level=2.5)),
    *with_and_without("Unfiltered TPM", MODULE, 1.5, distort=tpm),
    *with_and_without("Sparse counts", MODULE, 3, distort=sparse_counts),
    *with_and_without("Intensities at unequal load", MODULE, 1.1, distort=intensities),
    *with_and_without("Intensities, a quarter undetected", MODULE, 1.1, distort=partial(intensities, undetected=0.25)),
    *with_and_without("Logarithms with zeros for gaps", MODULE, 1.1, distort=logged_zeros),
    *with_and_without("Fractions", MODULE, 1.1, distort=fractions),
    *with_and_without("Numbered batches that go with the classes", LONE, 1.7, batches=4, confounded=True),
    *with_and_without("4 against 4, in 4 numbered batches", LONE, 4, sizes=(4, 4), batches=4),
    *with_and_without("10% gaps at random", MODULE, 1.1, distort=random_gaps),
    *with_and_without("10% gaps at low values", MODULE, 1.1, distort=low_gaps),
    *with_and_without("3 against 3", LONE, 4, sizes=(3, 3)),
    *with_and_without("4 against 4", MODULE, 3, sizes=(4, 4)),
    *with_and_without("2 against 6", LONE, 5, sizes=(2, 6)),
    *(
        scenario
        for name, design, shift in (
            ("A contrast of 4 against 9, beside a third group and age", design_studies.contrast, 3),
            ("An interaction in cells of 3, 6, 10 and 5", partial(design_studies.interaction, [3, 6, 10, 5]), 4),
            ("An interaction in six cells of 2 to 6", partial(design_studies.interaction, [2, 3, 4, 5, 3, 6]), 5),
            ("A spline beside batches", design_studies.curve, 4),
            ("5 against 10 patients with 1 to 6 biopsies", design_studies.biopsies, 3),
            ("5 against 10 patients, before and after", design_studies.before_and_after, 4),
            ("The cells of 5 against 9 donors", design_studies.cells, 4),
            ("Survival beside two confounders", design_studies.survival, 1.5),
            ("A screen of four outcomes", design_studies.outcomes, 0.8),
        )
        for scenario in with_and_without(name, LONE, shift, sizes=(60,), design=design)
    ),
    *(
        scenario
        for name, design, sample_count, shift in (
            ("One sample with an eightfold detection limit", weight_studies.simulate_insensitive_sample, 30, 1.5),
            ("Up to four of six plexes missing", weight_studies.simulate_missing_plexes, 36, 1.5),
            ("10% and 30% dropout by class", weight_studies.simulate_unequal_dropout, 40, 1.5),
            ("Background-subtracted intensities in thousands", weight_studies.simulate_background_subtraction, 30, 1.7),
            ("Log-normalized cells, 4 of 16 donors with 1 to 3", weight_studies.simulate_small_donors, 16, 3),
            ("Survival with two very noisy samples", weight_studies.simulate_noisy_survivors, 60, 1),
            ("200 samples, unequal loading, gradual detection", weight_studies.simulate_gradual_detection, 200, 0.7),
            ("Counts of 200 samples at tenfold depth", weight_studies.simulate_tenfold_depth, 200, 0.7),
            ("TPM of 150 samples at fourfold depth", weight_studies.simulate_tpm, 150, 0.8),
            ("Markers of 6 samples against 200", weight_studies.simulate_markers, 206, 1),
        )
        for scenario in with_and_without(
            name, partial(lone, 50), shift, sizes=(sample_count,), design=design, genes=1000
        )
    ),
)
#: The real matrices with enough samples for those.
LARGE = ("ALL", "rosenwald")


#: The column with each matrix's real classes. The rarer of its two commonest values gives the first class.
REAL_CLASSES = {"golub": "class", "ALL": "lineage", "rosenwald": "status"}


def background(source, scenario, rng):
    """Genes × samples, and each gene's mean and standard deviation in the whole matrix."""
    if source == "simulated":
        pool = gs.simulate(scenario.genes, 80, modules=0, module_size=100, seed=int(rng.integers(2**32)))
        pool = pool.data.values.to_numpy()
    else:
        pool = rng.choice(real_data(source).values.to_numpy(), scenario.genes, replace=False)
    mean, deviation = pool.mean(axis=1)[:, None], pool.std(axis=1)[:, None]
    if not scenario.real_classes:
        return rng.choice(pool, sum(scenario.sizes), replace=False, axis=1), mean, deviation
    labels = real_data(source).samples[REAL_CLASSES[source]]
    classes = (pool[:, labels == label] for label in labels.value_counts().index[1::-1])
    parts = (
        rng.choice(each - each.mean(axis=1, keepdims=True), size, replace=False, axis=1)
        for each, size in zip(classes, scenario.sizes, strict=True)
    )
    return mean + np.hstack(list(parts)), mean, deviation


def draw_study(scenario, source, run):
    """The matrix, the response, which genes changed, and the clusters to score."""
    rng = np.random.default_rng([zlib.crc32(f"{scenario.name} {source}".encode()), run])
    x, mean, deviation = background(source, scenario, rng)
    treated, changed = np.arange(x.shape[1]) < scenario.sizes[0], np.zeros(len(x), dtype=bool)
    groups = scenario.plant(x, rng)
    if scenario.design:
        changed[np.array(groups, dtype=int)] = True
        effect = scenario.shift * deviation * (changed * rng.choice([-1, 1], len(x)))[:, None]
        return *scenario.design(x, deviation, effect, rng), changed, None
    x = mean + (x - mean) * np.exp(rng.uniform(*np.log(scenario.noise), (len(x), 1)) * treated)
    for genes in groups:
        x[genes] += rng.choice([-1, 1]) * scenario.shift * deviation[genes] * treated
        changed[genes] = True
    batch = None
    if scenario.batches:
        batch = np.arange(len(treated)) % scenario.batches
        if scenario.confounded:  # Most of the first class is in the middle batches, which no straight line sees.
            sorted_out = np.where(treated, 1 + batch % 2, 3 * (batch % 2))
            while not set((drawn := np.where(rng.random(len(batch)) < 0.6, sorted_out, batch))[treated]) & set(
                drawn[~treated]
            ):
                pass
            batch = drawn
        x = x + deviation * rng.standard_normal((len(x), scenario.batches))[:, batch]
    x = scenario.distort(x, treated, rng)
    labels = KMeans(scenario.k, n_init=1, random_state=run).fit_predict(stats.zscore(x, axis=1)) if scenario.k else None
    return x, gs.TwoClass(treated, covariates=batch), changed, labels


def one_run(scenario, source, run):
    """Methods × (the share of called genes that are null, the share of changed genes that are called)."""
    x, response, changed, labels = draw_study(scenario, source, run)
    analyses = partial(gs.cluster_score, clusters=labels), gs.sam
    if is_screen := isinstance(response, dict):
        analyses, changed = (
            (gs.screen, partial(gs.screen, method="sam")),
            np.pad(changed, (0, len(changed) * (len(response) - 1))),
        )
    results = [analysis(x, response, seed=run, deltas=[1], threads=1) for analysis in analyses]
    calls = [(result.table if is_screen else result.genes)["q_value"].to_numpy() <= FDR for result in results]
    calls += [] if scenario.design else [t_test_calls(results[0])]
    return [
        ((call & ~changed).sum() / max(call.sum(), 1), (call & changed).sum() / max(changed.sum(), 1)) for call in calls
    ]


def t_test_calls(result):
    """Student's t on the same prepared matrix, with Benjamini and Hochberg's rule."""
    values, first = result.values.to_numpy(), result.samples.iloc[:, 0].to_numpy(dtype=bool)
    classes = [
        (part.mean(axis=1), part.std(axis=1, ddof=1), part.shape[1]) for part in (values[:, first], values[:, ~first])
    ]
    p_values = np.nan_to_num(stats.ttest_ind_from_stats(*classes[0], *classes[1]).pvalue, nan=1)
    called = np.zeros(len(result.genes), dtype=bool)
    called[result.values.index] = stats.false_discovery_control(p_values) <= FDR
    return called


def measure(scenario, source, runs, each=map):
    """The means and their standard errors, each methods × (null share, power)."""
    runs *= 1 if scenario.shift and scenario is not HEADLINE else MORE_RUNS
    shares = np.array(list(each(partial(one_run, scenario, source), range(runs))))
    return shares.mean(axis=0), shares.std(axis=0, ddof=1) / runs**0.5


def rows_of(source, scenarios, runs, each):
    rows = {}
    for scenario in scenarios:
        if (scenario.real_classes and source not in REAL_CLASSES) or (scenario.design and source not in LARGE):
            continue
        if scenario.design and scenario.sizes[0] > real_data(source).values.shape[1]:
            continue
        mean, error = measure(scenario, source, runs, each)
        too_high = mean[:, 0] - 2 * error[:, 0] > (REAL_CLASS_LIMIT if scenario.real_classes else LIMIT)
        null, power = (
            [f"{100 * m:.1f} ± {100 * e:.1f}" for m, e in zip(*pair, strict=True)] + [""] * (len(METHODS) - len(mean))
            for pair in zip(mean.T, error.T, strict=True)
        )
        null = [f"**{text}**" if high else text for text, high in zip_longest(null, too_high)]
        rows[scenario.name] = [*null, *(power if scenario.shift else [""] * 3)]
        print(source, scenario.name, *rows[scenario.name], sep=" | ", flush=True)
    return rows


def section(rows):
    """How one matrix stands against the targets, and its table."""
    rows = {scenario.name: rows[scenario.name] for scenario in SCENARIOS if scenario.name in rows}
    missed = [f"{METHODS[i]} ({name})" for name, cells in rows.items() for i in (0, 1) if cells[i].startswith("**")]
    powers = {name: [float(cell.split()[0]) for cell in cells[3:5]] for name, cells in rows.items() if cells[3]}
    gains = {name: together / alone for name, (together, alone) in powers.items() if alone}
    weaker = "; ".join(f"{name} ({gain:.2f})" for name, gain in gains.items() if gain < LEAST_GAIN)
    verdicts = [
        f"Over the limit: {'; '.join(missed)}." if missed else "Both are within the limit in every scenario.",
        f"`cluster_score` has under {LEAST_GAIN} times the power of `sam` in {weaker or 'none'}.",
    ]
    if HEADLINE.name in gains:
        verdicts.append(f"On a module of 100 at 0.8 sd it has {gains[HEADLINE.name]:.1f} times.")
    header = ["Scenario", *(f"Null, {name}" for name in METHODS), *(f"Power, {name}" for name in METHODS)]
    return " ".join(verdicts) + "\n\n" + pages.table(header, ([name, *cells] for name, cells in rows.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--only", default="", help="the scenarios whose names match this pattern")
    parser.add_argument("--matrices", nargs="+", default=["simulated", *available("golub", "ALL", "rosenwald")])
    parser.add_argument("--processes", type=int)
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    scenarios = [scenario for scenario in SCENARIOS if re.search(args.only, scenario.name)]
    with ProcessPoolExecutor(args.processes, initializer=threadpool_limits, initargs=(1,)) as pool:
        each = partial(pool.map, chunksize=10)
        for source in args.matrices:
            rows = rows_of(source, scenarios, args.runs, each)
            print(section(rows).partition("\n")[0])
            if args.write:
                pages.fill(PAGE, {source: section(pages.rows(PAGE, source) | rows)})


if __name__ == "__main__":
    main()
