"""Each step of the preparation in words. A sentence must still read well after "We"."""

from gpuscore._util.errors import counted
from gpuscore.model.step import Step

_NOISE = "their variance differs {ratio:.1f}-fold with the response"
_POOLED = "{given:,} samples by subject into {pooled:,}, of {fewest:,} to {most:,} each"
_SENTENCES = {
    "summed": f"Summed {_POOLED}",
    "averaged": f"Averaged {_POOLED}",
    "as_given": "Took the values as given, with no transform",
    "fractions": "Took the values as fractions or percentages, with no transform",
    "linear": "Took the values as dosages or scores on a linear scale, with no transform",
    "logged_with_zeros": "Took the values as logarithms, and their zeros as missing",
    "negatives_as_zeros": "Counted negative values as zeros",
    "log2": "Took log2 of the values",
    "log2_plus_one": "Took log2 of the values plus 1, since some are zero",
    "unlogged": "Took the values as {kind}, and scored their log2",
    "zeros_as_gaps": "Took zeros as missing",
    "loading": "Corrected for each sample's loading",
    "too_few_for_loading": "Left each sample's loading uncorrected, since the genes are too few to show it",
    "counts": "Took the values as counts: log2(x + {added:.2g}), corrected for each sample's depth",
    "sparse": "Took the values as sparse counts: the expected log2(1 + x) after thinning the samples to one depth",
    "mean_corrections": "Thereby divided the samples, on average, by {by_class}",
    "below_detection": "Took {gaps} as below detection, and raised those genes' values to at least {limit:.3g}",
    "imputed": "Imputed {gaps} from the {neighbours} nearest genes",
    "imputed_around_zero": "Imputed {gaps} from the {neighbours} nearest genes, around zero",
    "count_weights": "Weighted each count by its inverse variance, from the sample's depth and a common dispersion",
    "zero_weights": "Gave weight zero to {gaps}",
    "censored": "Treated {gaps} as censored at each sample's detection limit, or as random dropouts of weight zero",
    "recovered_counts": "Recovered each sample's counts from its normalized values",
    "equalized": "Gave noisier samples less weight: the samples' variances differ {ratio:.1f}-fold",
    "centred": "Subtracted each sample's median",
    "weighted": f"Gave noisier samples less weight: {_NOISE}",
    "widened": f"Widened the null {{widening:.2f}}-fold for the noisier samples: {_NOISE}",
    "widened_subject_ranks": "Widened the null {widening:.2f}-fold, since the ranks are those of adjusted values",
    "resampled": "Thinned the counts to one depth {resamples} times, and ranked each gene's samples each time",
    "standardized": "Divided each gene by its {spread}",
    "scaled_by_level": "Scaled each gene by the spread that is usual at its level",
    "scaled": "Scaled each gene by its {spread} to the power {power:.2f}",
}


def sentence(step: Step) -> str:
    facts = dict(step)
    if "gaps" in step:
        facts["gaps"] = f"{counted(step['gaps'], 'missing value')} in {counted(step['genes'], 'gene')}"
    if "by_class" in step:
        facts["by_class"] = ", ".join(f"{factor:.2f} in {name}" for name, factor in step["by_class"].items())
    return _SENTENCES[step["step"]].format(**facts) + "."
