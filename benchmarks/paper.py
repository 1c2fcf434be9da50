"""The analyses of Tibshirani et al. (2002), "Exploratory screening of genes and clusters from microarray experiments".

    python -m benchmarks.paper [--write]

It needs the lymphoma matrix, `alizadeh`. `--write` puts the tables and figures into docs/paper.md.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sklearn.cluster import KMeans

import gpuscore as gs
from benchmarks import pages
from benchmarks.common import available, real_data
from gpuscore import plots
from gpuscore.figures.chart import DOWN, INK, UP

DRAWS, TRUE_SIZE, KS = 20, 162, (10, 30, 100, 300, 1000)
#: Table 1: Δ, the mean false calls, and the calls.
TABLE_1 = [(0.0, 2713.25, 3258), (0.1, 1290.0, 1831), (0.2, 71.35, 156), (0.3, 11.45, 33), (0.4, 0.0, 0)]
#: The paper scales no gene, and only permutes.
cluster_score = partial(gs.cluster_score, standardize=False, null="permute", impute="neighbours")


def standardised(values):
    return stats.zscore(values, axis=-1)


def correlation(a, b):
    return (standardised(a) * standardised(b)).mean(axis=-1)


def spread(values, form=".0f"):
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    return f"{middle:{form}} ({low:{form}} to {high:{form}})"


class Lymphoma:
    """The matrix, imputed and clustered once. The paper's 3,906 genes cannot be identified; these are 3,919."""

    def __init__(self):
        data = real_data("alizadeh")
        self.survival = gs.Survival(data.samples["time"], data.samples["status"])
        complete_enough = data.values[data.values.isna().sum(axis=1) <= 6]
        self.result = cluster_score(complete_enough, self.survival, permutations=200)
        self.x, self.sizes = self.result.values, self.result.nodes["size"].to_numpy()

    def average(self, node, result=None):
        return self.x.loc[(result or self.result).members(node).index].mean().to_numpy()

    def score(self, times, **options):
        """Cox's score only needs the order of the times, so Gaussian ones are moved above 0. None is censored."""
        options = {"clusters": self.result.tree, "permutations": 200} | options
        return cluster_score(self.x, self.times(times), **options)

    @staticmethod
    def times(gaussian):
        return gs.Survival(gaussian - gaussian.min() + 1, np.ones(len(gaussian)))

    def planted(self, wanted, draw):
        """A cluster of about the paper's size, and Gaussian times with exactly this correlation to its average."""
        rng = np.random.default_rng(draw)
        node = rng.choice(np.flatnonzero(np.abs(self.sizes - TRUE_SIZE) <= 20))
        signal, noise = standardised(self.average(node)), standardised(rng.standard_normal(self.x.shape[1]))
        noise = standardised(noise - signal * correlation(signal, noise))
        return node, wanted * signal + (1 - wanted**2) ** 0.5 * noise


def strongest(result, count):
    return result.nodes["score"].abs().nlargest(count).index


def found_and_outside(called, truth):
    inside = called.index.isin(truth)
    return 100 * inside.sum() / len(truth), (~inside).sum()


def section_4(study):
    columns = []
    for wanted in (0.95, 0.75):
        rows = []
        for draw in range(DRAWS):
            node, times = study.planted(wanted, draw)
            result, truth = study.score(times), study.result.members(node).index
            least = result.delta_table.query("not fdr > 0.05")["delta"].min()
            lists = (result.significant(delta=1.64), result.significant(delta=least), result.significant(0.05))
            rows.append([len(result.clusters), *np.ravel([found_and_outside(each, truth) for each in lists])])
        columns.append([spread(column) for column in np.transpose(rows)])
    names = ["Winning clusters"] + [
        f"{rule}: {what}"
        for rule in ("Δ = 1.64", "The least Δ with an estimated FDR of 5%", "q ≤ 0.05")
        for what in ("% of the true cluster called", "other genes called")
    ]
    theirs = ["381", "100", "0", "", "", "", ""]
    return pages.table(["", "Paper, 0.95", "Ours, 0.95", "Ours, 0.75"], zip(names, theirs, *columns, strict=True))


def simulation_figure(study, figure):
    axes = figure.subplot_mosaic("AAA;BCD;EEE")
    for wanted, place in ((0.95, "A"), (0.75, "E")):
        node, times = study.planted(wanted, 0)
        result = study.score(times)
        ax, first = plots.dendrogram(result, ax=axes[place]), result.grouping.first_leaves()[node]
        ax.hlines(-0.06, first, first + study.sizes[node], color="black", linewidth=4)
        ax.set_title(f"Correlation {wanted}, q ≤ 0.05. The black bar is under the true cluster.", pad=20)
        if wanted == 0.95:
            plots.se_by_size(result, ax=axes["B"])
            plots.score_by_size(result, ax=axes["C"])
            alone = gs.sam(study.x, study.times(times), permutations=200)
            plots.false_vs_called(result, alone, rule="delta", ax=axes["D"])


def s0_sweep(study, ax):
    quantiles, sizes = np.arange(0, 101, 25), []
    for quantile in quantiles:
        results = (
            study.score(study.planted(0.95, i)[1], s0_quantile=quantile / 100, permutations=1) for i in range(DRAWS)
        )
        sizes.append(np.concatenate([study.sizes[strongest(result, 100)] for result in results]))
    ax.boxplot(sizes, tick_labels=quantiles, showfliers=False, medianprops={"color": DOWN})
    ax.set(xlabel="s0, as a percentile of s", ylabel="Size of the top 100 clusters")
    rows = [
        [name, *(f"{each(part):.0f}" for part in sizes)]
        for name, each in (("Median size", np.median), ("Mean size", np.mean))
    ]
    return pages.table(["Percentile of s", *quantiles], rows)


def section_4_1(study, size_axes, correlation_axes):
    """The paper speaks of a response y here, so it is scored both as times and as a quantity."""
    columns = []
    for name, response, colour in (("times", study.times, DOWN), ("a quantity", gs.Quantitative, UP)):
        rng, rows = np.random.default_rng(0), []
        for _ in range(50):
            node = rng.choice(np.flatnonzero(study.sizes == rng.choice(np.unique(study.sizes))))
            signal = standardised(study.average(node))
            y = signal + (1 / 0.75**2 - 1) ** 0.5 * rng.standard_normal(len(signal))
            result = cluster_score(study.x, response(y), clusters=study.result.tree, permutations=50)
            best = strongest(result, 1)[0]
            rows.append([*study.sizes[[node, best]], *np.abs(correlation(signal, [y, study.average(best)]))])
        true, chosen, with_y, with_best = np.transpose(rows)
        look = {
            "color": colour,
            "markersize": 4,
            "marker": "ox"[len(columns)],
            "linestyle": "",
            "label": f"y as {name}",
        }
        size_axes.loglog(true, chosen, **look)
        correlation_axes.semilogx(true, with_best, **look)
        agreement = stats.spearmanr(true, chosen).statistic
        columns.append(
            [f"{with_y.mean():.2f}", f"{with_best.mean():.2f}", (chosen < true / 2).sum(), f"{agreement:.2f}"]
        )
    size_axes.axline((1, 1), (10, 10), color=INK, linewidth=0.6)
    size_axes.set(xlabel="Size of the true cluster", ylabel="Size of the best-scoring cluster")
    size_axes.legend(fontsize="small")
    correlation_axes.set(xlabel="Size of the true cluster", ylabel="|Correlation| of their averages")
    theirs = {
        "Mean correlation of y with the true cluster": "about 0.75",
        "Mean size of the best cluster's correlation with the true one": "around 0.75",
        "Runs of 50 in which the best cluster is under half the true size": '"sometimes"',
        "Rank correlation of the two sizes": '"does quite well"',
    }
    header = ["", "Paper", "Ours, y as times", "Ours, y as a quantity"]
    return pages.table(header, zip(theirs, theirs.values(), *columns, strict=True))


def by_chance(study):
    draws = np.random.default_rng(0).standard_normal((50, study.x.shape[1]))
    largest = np.mean([np.abs(correlation(study.x.to_numpy(), y)).max() for y in draws])
    return f"A gene's largest correlation with random times averages {largest:.2f} over 50 draws. The paper has 0.54."


def section_4_2(study):
    rows = standardised(study.x.to_numpy())
    labels = pd.DataFrame({k: KMeans(k, n_init=1, random_state=0).fit_predict(rows) for k in KS}, study.x.index)
    choices = {"The tree": study.result.tree, **{f"k = {k}": labels[[k]] for k in KS}, "All five k": labels}
    table = []
    for name, clusters in choices.items():
        figures = []
        for draw in range(DRAWS):
            node, times = study.planted(0.75, draw)
            result = study.score(times, clusters=clusters)
            match = correlation(study.average(node), study.average(strongest(result, 1)[0], result))
            figures.append([*found_and_outside(result.significant(), study.result.members(node).index), abs(match)])
        found, outside, match = np.mean(figures, axis=0)
        table.append([name, f"{found:.0f}", f"{outside:.0f}", f"{match:.2f}"])
    header = [
        "Clusters",
        "% of the true cluster called",
        "Other genes called",
        "Size of the best cluster's correlation with it",
    ]
    return pages.table(header, table)


def section_5(study, figure):
    result = cluster_score(study.x, study.survival, permutations=200, deltas=[row[0] for row in TABLE_1])
    axes = figure.subplot_mosaic("AB;CC")
    plots.sam_plot(result, delta=0.3, ax=axes["A"])
    plots.cluster_vs_gene(result, ax=axes["B"]).axhline(-1.78, color=INK, linestyle="--", linewidth=0.8)
    plots.dendrogram(result, delta=0.3, ax=axes["C"])
    rows = [
        [delta, called, ours.called, f"{false:.2f}", f"{ours.false_mean:.2f}"]
        + [f"{a / b:.2f}" if b else "" for a, b in ((false, called), (ours.false_mean, ours.called))]
        for (delta, false, called), ours in zip(TABLE_1, result.delta_table.itertuples(), strict=True)
    ]
    header = ["Δ", *(f"{what}, {whose}" for what in ("Called", "False", "FDR") for whose in ("paper", "ours"))]
    below = result.genes.query("cluster_score <= -1.78")
    sizes = result.clusters["size"][below["cluster"].unique()]
    facts = [
        ["The lower cut at Δ = 0.3", "−1.78", f"{result.delta_table['cut_low'][3]:.2f}".replace("-", "−")],
        ["Genes whose winner scores −1.78 or less", 33, len(below)],
        ["The sizes of those winners", "1 to 4", f"{sizes.min()} to {sizes.max()}"],
        ["The least q-value", "", f"{result.genes['q_value'].min():.2f}"],
    ]
    return pages.table(header, rows) + "\n\n" + pages.table(["", "Paper", "Ours"], facts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--write", action="store_true")
    write = parser.parse_args().write
    if not available("alizadeh"):
        parser.error("the lymphoma matrix is not there: see docs/calibration.md")
    study = Lymphoma()
    sizes = {"simulation": (11, 9.5), "replications": (11, 3.3), "lymphoma": (10, 7)}
    figures = {name: Figure(size, layout="constrained") for name, size in sizes.items()}
    sweep, *replications = figures["replications"].subplots(1, 3)
    simulation_figure(study, figures["simulation"])
    tables = {
        "section 4": f"{section_4(study)}\n\n{by_chance(study)}",
        "s0": s0_sweep(study, sweep),
        "section 4.1": section_4_1(study, *replications),
        "section 4.2": section_4_2(study),
        "section 5": section_5(study, figures["lymphoma"]),
    }
    print(*(f"{name}\n\n{table}" for name, table in tables.items()), sep="\n\n")
    if write:
        pages.fill(pages.DOCS / "paper.md", tables)
        for name, figure in figures.items():
            figure.savefig(pages.DOCS / "figures" / f"paper-{name}.png", dpi=90)


if __name__ == "__main__":
    main()
