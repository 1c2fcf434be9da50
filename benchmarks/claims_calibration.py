"""The error rates and the power of set tests, of regions and of the bounds, under default settings.

    python -m benchmarks.claims_calibration [--runs 200] [--only PATTERN] [--write]

As in `benchmarks.calibration`, each run gives real or simulated samples random classes, and plants a shift.
"""

import argparse
import re
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import signal
from threadpoolctl import threadpool_limits

import gpuscore as gs
from benchmarks import calibration, design_studies, pages
from benchmarks.calibration import FDR, LIMIT, Scenario, counts, lone
from benchmarks.common import SHARED, available, real_data

PAGE = pages.DOCS / "claims.md"
SETS, SIZE, PLANTED = 200, 40, 4


def shares(called, truth):
    """Of the calls that are null, and of the true ones that are called."""
    return (called & ~truth).sum() / max(called.sum(), 1), (called & truth).sum() / max(truth.sum(), 1)


def halves_of_sets(x, rng):
    return [np.arange(k * SIZE, k * SIZE + SIZE // 2) for k in range(PLANTED)]


def of_sets(scenario, source, run):
    """Half of the null sets are random, of 5 to 200 genes, and half are the 40 genes most like one gene."""
    x, response, changed, _ = calibration.draw_study(scenario, source, run)
    rng, is_planted = np.random.default_rng(run), scenario.plant is halves_of_sets
    pool = np.arange(PLANTED * SIZE, len(x))
    sets = [np.arange(k * SIZE, (k + 1) * SIZE) for k in range(PLANTED)]
    sets += [rng.choice(pool, int(size), replace=False) for size in np.geomspace(5, 200, SETS // 2)]
    if is_planted or not scenario.shift:  # Otherwise the changed genes would be each other's neighbours.
        rows = np.log1p(x[pool]) if x.dtype.kind == "i" else x[pool]
        rows = rows - rows.mean(axis=1, keepdims=True)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
        sets += list(pool[np.argsort(-rows[: SETS // 2] @ rows.T)[:, :SIZE]])
    table = gs.set_score(x, response, dict(enumerate(sets)), seed=run, threads=1).sets
    competing = shares(table["q_value"].to_numpy() <= FDR, (np.arange(len(sets)) < PLANTED) & is_planted)
    means = shares(table["q_mean"].to_numpy() <= FDR, np.array([changed[each].any() for each in sets]))
    return competing[0], means[0], competing[1] if is_planted else np.nan


def of_bounds(scenario, source, run):
    """Whether any list of the best genes is over-vouched, and the share of the changed genes that is vouched for."""
    x, response, changed, _ = calibration.draw_study(scenario, source, run)
    result = gs.sam(x, response, seed=run, deltas=[1], threads=1)
    vouched = result.true_discoveries(np.flatnonzero(changed)) / changed.sum() if changed.any() else np.nan
    # The bound fails for some list exactly when it vouches for one of the null genes.
    return result.true_discoveries(np.flatnonzero(~changed)) > 0, vouched


def places(rng, probes):
    """A stretch of a real array if one is at hand, and otherwise runs of like lengths."""
    if available("lokk_methylation"):
        table = pd.read_csv(SHARED / "data/lokk_methylation/genes.tsv.gz", sep="\t", usecols=["chromosome", "position"])
        return table.iloc[(first := rng.integers(len(table) - probes)) : first + probes].to_numpy().T
    return np.ones(probes), np.cumsum(np.where(rng.random(probes) < 0.5, 100, 5000))


def of_regions(sizes, shift, likeness, design, source, run, max_gap=500):
    """A region is null if none of its probes changed. A planted one is found if a called region overlaps it."""
    rng, probes = np.random.default_rng([zlib.crc32(repr((sizes, shift, likeness)).encode()), run]), 6000
    chromosome, position = places(rng, probes)
    x = calibration.background(source, Scenario("", sizes=sizes, genes=probes), rng)[0]
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    x = signal.lfilter([(1 - likeness**2) ** 0.5], [1, -likeness], x, axis=0)
    runs = np.cumsum((np.diff(position, prepend=0) > 500) | (np.diff(chromosome, prepend=0) != 0))
    planted, effect, first = np.full(probes, -1), np.zeros((probes, 1)), np.arange(x.shape[1]) < sizes[0]
    for number, each in enumerate(rng.choice(np.flatnonzero(np.bincount(runs) >= 6), 20 * bool(shift), replace=False)):
        members = np.flatnonzero(runs == each)[: rng.integers(4, 16)]
        planted[members], effect[members] = number, shift * rng.choice([-1, 1])
    x, response = design(x, first, effect, rng)
    clusters = gs.regions(chromosome, position, max_gap=max_gap)
    result = gs.cluster_score(x, response, clusters=clusters, seed=run, deltas=[1], threads=1)
    hits = [planted[each].max() for each in result.regions(FDR)["genes"]]
    null_probes = shares(result.genes["q_value"].to_numpy() <= FDR, planted >= 0)[0]
    return np.mean(np.less(hits, 0)) if hits else 0, null_probes, len({*hits} - {-1}) / 20 if shift else np.nan


def two_classes(x, first, effect, rng, noise=1):
    return x * np.where(first, noise, 1) + effect * first, gs.TwoClass(first)


def three_classes(x, first, effect, rng):
    return x + effect * first, gs.MultiClass(np.where(first, 0, 1 + np.arange(len(first)) % 2))


def beta_values(x, first, effect, rng):
    return 1 / (1 + np.exp(-(x + effect * first) / 2 - rng.choice([-3, 0, 3], (len(x), 1)))), gs.TwoClass(first)


def in_design(design, x, first, effect, rng):
    return design(x, 1, effect, rng)


#: Each with the shift at which a changed gene is about as easy to find as in the first.
DESIGNS = (
    Scenario("19 against 19", shift=1),
    Scenario("4 against 4", shift=3, sizes=(4, 4)),
    Scenario("5 noisy against 20", shift=2.5, sizes=(5, 20), noise=(2, 2)),
    Scenario("6 against 24, from half to twice as noisy by gene", shift=2, sizes=(6, 24), noise=(0.5, 2)),
    Scenario("Counts at unequal depth", shift=1.2, distort=counts),
    Scenario("Batches that go with the classes", shift=1.3, batches=4, confounded=True),
    Scenario("Survival beside two confounders", shift=0.6, sizes=(60,), design=design_studies.survival),
    Scenario(
        "An interaction in six cells",
        shift=3,
        sizes=(60,),
        design=partial(design_studies.interaction, [2, 3, 4, 5, 3, 6]),
    ),
)


def _with_and_without(measure, plant, factor=1):
    for each in DESIGNS:
        yield f"{each.name}: no signal", partial(measure, replace(each, shift=0))
        shift = round(factor * each.shift, 1)
        yield f"{each.name}: {shift:g} sd", partial(measure, replace(each, plant=plant, shift=shift))


def _regions():
    for name, sizes, shift, likeness, design, gap in (
        ("15 against 15, independent probes", (15, 15), 0.8, 0, two_classes, 500),
        ("15 against 15, neighbours correlated at 0.7", (15, 15), 1.3, 0.7, two_classes, 500),
        ("The same as beta values", (15, 15), 1.3, 0.7, beta_values, 500),
        ("The same as one long run", (15, 15), 1.3, 0.7, two_classes, 10**9),
        ("Three classes of 8 in one long run", (8, 16), 1.5, 0.4, three_classes, 10**9),
        ("4 against 4", (4, 4), 2.5, 0.4, two_classes, 500),
        ("5 noisy against 20", (5, 20), 3, 0.4, partial(two_classes, noise=2), 500),
        ("Survival beside two confounders", (60,), 0.7, 0.4, partial(in_design, design_studies.survival), 500),
    ):
        for each in (0, shift):
            title = f"{name}: {f'{each:g} sd' if each else 'no signal'}"
            yield title, partial(of_regions, sizes, each, likeness, design, max_gap=gap)


#: Each table's columns, of which all but the last are error rates, and its rows.
TABLES = {
    "sets": (
        ["Null, `q_value`", "Null, `q_mean`", "Power, `q_value`"],
        {
            **dict(_with_and_without(of_sets, halves_of_sets)),
            "Random sets, a third of all genes at 1.3 sd": partial(of_sets, Scenario("third", partial(lone, 666), 1.3)),
            "Random sets, 20 genes at 5 sd": partial(of_sets, Scenario("few", partial(lone, 20), 5)),
            "Random sets, 100 genes at 3 sd": partial(of_sets, Scenario("some", partial(lone, 100), 3)),
        },
    ),
    "regions": (["Null regions", "Null probes", "Regions found"], dict(_regions())),
    "bounds": (["Runs in which it fails", "Vouched for"], dict(_with_and_without(of_bounds, partial(lone, 100), 1.6))),
}


def cells(outcomes):
    mean, error = outcomes.mean(axis=0), outcomes.std(axis=0, ddof=1) / len(outcomes) ** 0.5
    texts = ["" if np.isnan(m) else f"{100 * m:.1f} ± {100 * e:.1f}" for m, e in zip(mean, error, strict=True)]
    return [
        *(f"**{t}**" if m - 2 * e > LIMIT else t for t, m, e in zip(texts[:-1], mean, error, strict=False)),
        texts[-1],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="the rows whose table and name match this pattern")
    parser.add_argument("--matrix", default=next(iter(available("ALL")), "simulated"))
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    if args.matrix != "simulated":
        real_data(args.matrix)
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for table, (header, scenarios) in TABLES.items():
            rows = pages.rows(PAGE, table) if args.write else {}
            for name, one_run in scenarios.items():
                if re.search(args.only, f"{table} {name}"):
                    outcomes = pool.map(partial(one_run, args.matrix), range(args.runs), chunksize=10)
                    rows[name] = cells(np.array(list(outcomes), dtype=float))
                    print(table, name, *rows[name], sep=" | ", flush=True)
            if args.write:
                lines = ([name, *rows[name]] for name in scenarios if name in rows)
                pages.fill(PAGE, {table: pages.table(["Scenario", *header], lines)})


if __name__ == "__main__":
    main()
