"""Real genes' p-values from 1,000 permutations, against the counts of 30 million.

python -m benchmarks.small_p_values [--write]
"""

import argparse
from functools import partial

import numpy as np

import gpuscore as gs
from benchmarks import pages
from benchmarks.common import available, real_data

MANY, GENES = 30_000_000, 300
BCR = {"levels": ["NEG", "BCR/ABL"]}
#: The study, its design in words, the response, and how many of its samples to take at random.
DESIGNS = (
    ("ALL", "37 against 74", gs.TwoClass("mol_biol", **BCR), None),
    ("leukemia_sets", "24 of its samples", gs.TwoClass("class"), 24),
    ("golub", "11 against 27", gs.TwoClass("class"), None),
    ("golub", "ranks", gs.TwoClass("class"), None),
    ("leukemia_sets", "24 against 24, values floored", gs.TwoClass("class"), None),
    ("kuriakose", "22 pairs", gs.Paired("tissue", "pair"), None),
    ("cervical_mirna", "29 pairs of counts", gs.Paired("tissue", "pair"), None),
    ("cervical_mirna", "the same as blocks", gs.TwoClass("tissue", blocks="pair"), None),
    ("alizadeh", "one class", gs.OneClass(), None),
    ("ALL", "two blocks", gs.TwoClass("mol_biol", blocks="sex", **BCR), None),
    ("liver", "four blocks, weights", gs.TwoClass("dose_class", blocks="time"), None),
    ("liver", "a quantity in four blocks", gs.Quantitative("dose", blocks="time"), None),
    ("liver", "a factor as covariate", gs.Model("~ C(time) + dose_class", test="dose_class"), None),
    ("nki", "three covariates", gs.TwoClass("er", covariates=["age", "grade", "diameter"]), None),
    ("nki", "a quantity", gs.Quantitative("pr_percent"), None),
    ("liver", "a quantity, ALB", gs.Quantitative("ALB"), None),
    ("liver", "a very skewed quantity, ALT", gs.Quantitative("ALT"), None),
    ("liver", "a quantity, 24 samples", gs.Quantitative("BUN"), 24),
    ("nki", "survival beside covariates", gs.Survival("time", "status", covariates=["age"]), None),
    ("leukemia_sets", "the means of sets", gs.TwoClass("class"), None),
)


def analysis(study, title, response, samples):
    """`sam` on genes whose t would give a p-value near the range of interest."""
    data, rng = real_data(study), np.random.default_rng(0)
    table = data.samples.sample(samples, random_state=0) if samples else data.samples
    values = data.values[table.index]
    if "sets" in title:
        rows = values.to_numpy()
        values = type(values)([rng.choice(rows, 30).mean(axis=0) for _ in range(2000)], columns=table.index)
    first = gs.sam(gs.Dataset(values, table, values[[]]), response, s0=0)
    sizes = first.genes["score"].abs()
    chosen = rng.permutation(sizes.index[sizes.between(3.2, 6.5)])[:GENES]
    values = first.values.loc[chosen].reindex(columns=table.index)
    data = gs.Dataset(values, table, values[[]])
    return partial(gs.sam, data, response, transform="none", ranks=title == "ranks", deltas=[1])


def row(title, ours, counted):
    known = (counted >= 0.95e-6) & (counted <= 1e-3)
    ratios = (ours / counted)[known]
    close = (np.abs(np.log2(ratios)) <= 1).mean()
    spread = " to ".join(f"{each:.2f}" for each in np.quantile(ratios, [0.05, 0.95]))
    return [title, known.sum(), f"{close:.0%}" if close >= 0.9 else f"**{close:.0%}**", spread]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_true")
    args, rows = parser.parse_args(), []
    for design in (each for each in DESIGNS if available(each[0])):
        run = analysis(*design)
        p_values = (each.genes["p_value"].to_numpy() for each in (run(), run(permutations=MANY, seed=5)))
        rows.append(row(f"`{design[0]}`: {design[1]}", *p_values))
        print(*rows[-1], sep=" | ", flush=True)
    if args.write:
        header = ["Design", "Genes", "Within a factor of 2", "Ratio, 5% to 95%"]
        pages.fill(pages.DOCS / "claims.md", {"small p-values": pages.table(header, rows)})


if __name__ == "__main__":
    main()
