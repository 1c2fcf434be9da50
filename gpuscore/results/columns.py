"""Every column of a result's tables, with its meaning. The tests hold the results and the manual to this."""

from typing import Any, NamedTuple

import pandas as pd

from gpuscore.statistics.base import Statistic


class Column(NamedTuple):
    meaning: str
    #: "r" or "d", if it has that one's units.
    unit: str = ""
    #: Whether its presence says something of the result, so that no annotation may take its name.
    optional: bool = False


GENES = {
    "effect": Column("The gene's change in the data's units: r, a difference of means or a slope", "r"),
    "se": Column("Its standard error s, in the data's units"),
    "score": Column(
        "The gene's change over its noise: d = r / (s + s0), after scaling. In cat and CAR, that score", "d"
    ),
    "p_value": Column(
        "The chance of so large a score for this gene if it did not change. Not corrected for the many genes",
        optional=True,
    ),
    "q_value": Column("The least false discovery rate (FDR) at which the gene is called", optional=True),
    "local_fdr": Column(
        "The chance that a gene of just this strength is null. The q-value speaks of the whole list down to it. "
        "Not in CAR",
        optional=True,
    ),
    "p_fwer": Column(
        "The chance of any false call at all in the list down to this gene (maxT). Not in `cluster_score`"
    ),
    "q_alone": Column("In `cluster_score`: the q-value without clusters, which is the floor", optional=True),
    "p_pooled": Column(
        "The fraction of all genes' permuted values that reach the gene's |d|, or its h. `q_value` is its "
        "Benjamini-Hochberg value. It is valid on average over genes, and not for each one",
        optional=True,
    ),
    "p_pooled_alone": Column("In `cluster_score`: the same without clusters, which gives `q_alone`", optional=True),
    "cluster": Column("The winner's node number"),
    "cluster_name": Column("Its name, if sets were scored"),
    "cluster_score": Column("g, the winner's score", "d"),
    "evidence": Column(
        "The size of the gene's score, raised as far as its cluster supports it. It is h, which ranks the genes", "d"
    ),
    "module": Column("The called gene's module, if it is in one. In `significant.tsv`", optional=True),
    "fold_change": Column(
        "How many times as high the gene is. For two classes, pairs and contrasts, unless the values are fractions",
        optional=True,
    ),
    "difference": Column(
        "The difference of the means, unless they are logarithms. For several classes, their range", optional=True
    ),
    "log_hazard_ratio": Column(
        "For survival: Cox's coefficient per unit of the values, beside any covariates", optional=True
    ),
    "log_hazard_ratio_se": Column("Its standard error. Both are missing where the fit diverges", optional=True),
    "mean": Column("The mean of its observed values over the analysed samples, after any transform"),
    **dict.fromkeys(
        ["ci_low", "ci_high"],
        Column(
            "The 95% confidence interval of `effect` (Student's t), or for survival of `log_hazard_ratio` (Wald). "
            "Not adjusted for selection. Not for ranks or unsigned scores",
            optional=True,
        ),
    ),
    "passes_fold_change": Column("With `min_fold_change`. A gene that fails has a q-value of 1", optional=True),
    "passes_effect": Column("The same, with `min_effect`", optional=True),
    "contrast_*": Column("For several classes: the class's mean less the overall mean, over s"),
    "gaps": Column("How many values are missing"),
    "seen_*": Column("If any value is missing: how many were observed in the class"),
    "note": Column("Why the gene was set aside. Its numbers are then missing"),
    "occurrence": Column("If ids repeat: 1 for an id's first row, and so on", optional=True),
}
WHITENED = {
    "t": Column("The plain t: √((K − 1)·F) for several classes, and Cox's z for survival"),
    "t_q_value": Column("The q-value of that t, from the same permutations", optional=True),
    "differs_alone": Column("Whether a called gene's own t passes at the same FDR. In `significant()`", optional=True),
    "shrink_t": Column("cat's t just before decorrelation"),
    "marginal": Column("CAR's r just before decorrelation", "d"),
    "cat_*": Column("For several classes: the class's cat_k. `score` is √Σ(1 − f_k)·cat_k²"),
}
CLUSTERS = {
    "name": Column("If sets were scored"),
    "size": Column("The number of its genes, called or not"),
    "owned": Column("Those whose winner it is"),
    "effect": Column("r of its mean", "r"),
    "se": Column("s of its mean"),
    "s0": Column("s0 at its size"),
    "score": Column("The change of its genes' mean over that mean's noise: d", "d"),
    "own_score": Column("d of the owned genes' mean", "d"),
    "q_value": Column("The least FDR at which the cluster is called: q of its support"),
    "q_average": Column("The paper's rate, from |g| in place of h. It speaks of the average, not of each member"),
    "p_fwer": Column("The chance that any gene or cluster would score so high if nothing changed"),
}
_VOUCHED = Column("At least so many of its genes truly change, with a confidence of 95% over all rows at once")
MODULES = {
    "called": Column("The called genes that belong to it"),
    "true_discoveries": Column(_VOUCHED.meaning.replace("its genes", "its called genes")),
}
SETS = {
    "size": Column("The number of its genes that were scored"),
    "score": Column(
        "How far it stands out from the other genes, in its own standard deviations. The sign is its direction"
    ),
    "p_value": Column("The chance of standing out so far by chance. The other sets have no part in it"),
    "q_value": Column("The least FDR at which it is called as changing more than the other genes"),
    "mean_score": Column("The change of its genes' mean over that mean's noise: d"),
    "p_mean": Column("The chance of so large a `mean_score` if none of its genes changed"),
    "q_mean": Column("The least FDR at which its mean is called as changing at all"),
    "true_discoveries": _VOUCHED,
    "leading_genes": Column("Its genes whose scores lie a standard deviation or more to its side, strongest first"),
    "leading_names": Column("In the files: the same, by the annotation through which the sets were matched"),
    "note": Column("Why the set was not scored. Its numbers are then missing"),
}
GROUPED = {
    "size": SETS["size"],
    "score": Column("The root of its genes' summed squared cat scores, with the sign of their sum"),
    "p_value": Column("The chance of so large a score if no gene differed anywhere"),
    "q_value": Column("Benjamini and Hochberg's q-value of that"),
}
REGIONS = {
    "chromosome": Column("As it was given"),
    **dict.fromkeys(["start", "end"], Column("The first and the last base of its probes, counted from 1")),
    "size": Column("The number of its probes"),
    "called": Column("Those that are also called singly"),
    **dict.fromkeys(
        ["effect", "difference", "log_hazard_ratio"], Column("The mean of its probes' changes, in the data's units")
    ),
    "fold_change": Column("The geometric mean of its probes' fold changes"),
    "score": Column("The score of its strongest cluster: that mean's change over its noise"),
    "q_value": Column("The least FDR, counted in regions, at which some of it is called"),
    "p_fwer": CLUSTERS["p_fwer"],
    "true_discoveries": _VOUCHED,
    "genes": Column("Its probes' ids, in the genome's order"),
}
SCREEN = {
    "response": Column("The response's name"),
    "q_own": Column("The q-value that the gene would have if this were the only response"),
    "called": Column("The genes that are called at the joint FDR"),
    "called_alone": Column("Those that would be called if this were the only response"),
    "comparison": Column("What was compared"),
}
PLAN = {
    "fold_change": Column("By how much the changed genes do, where the values have fold changes"),
    "effect": Column("The same in the data's units: a difference, a slope or a log hazard ratio"),
    "size": Column("The samples in all, or the pairs or subjects"),
    "changed": Column("How many genes change"),
    "power": Column("The mean share of them that is called"),
    **dict.fromkeys(["power_low", "power_high"], Column("Its 10th and 90th percentiles over the simulated studies")),
    "fdr": Column("The mean share of the calls that is null"),
    "fdr_top": Column("The same for the list of the `changed` best genes, called or not"),
}
DELTAS = {
    "delta": Column("Δ, the half width of the band", "d"),
    **dict.fromkeys(["cut_low", "cut_up"], Column("The scores at which the band is left", "d")),
    "called": Column("The genes at or beyond the cuts"),
    **dict.fromkeys(["false_mean", "false_median", "false_q90"], Column("The same count over the permutations")),
    "fdr": Column("`false_mean` / `called`"),
    **dict.fromkeys(["quantile_low", "quantile_up"], Column("In `miss_rates`: an interval of the uncalled scores")),
    **dict.fromkeys(["score_low", "score_up"], Column("Its ends", "d")),
    "genes": Column("The genes in it"),
    "miss_rate": Column("The estimated share of those that truly change"),
}
_ALL = GENES | WHITENED | CLUSTERS | DELTAS
OPTIONAL = [name for name, column in (GENES | WHITENED).items() if column.optional]


def in_reported_units(columns: Any, statistic: Statistic, index: pd.Index | None = None) -> pd.DataFrame:
    by_unit = {"r": statistic.report_scale, "d": statistic.score_scale}
    factors = {name: by_unit.get(column.unit, 1) for name, column in _ALL.items()}
    scaled = {name: each if factors.get(name, 1) == 1 else each * factors[name] for name, each in columns.items()}
    return pd.DataFrame(scaled, index=getattr(columns, "index", index), copy=False)
