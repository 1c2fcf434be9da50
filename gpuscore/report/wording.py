"""The report's methods paragraph, and its references."""

from gpuscore._util.errors import counted
from gpuscore.report.stops import Stops
from gpuscore.results.reportable import Reportable

_REFERENCES = {
    "Tusher et al., 2001": "Tusher VG, Tibshirani R, Chu G (2001). Significance analysis of microarrays applied to the "
    "ionizing radiation response. PNAS 98: 5116–5121.",
    "Tibshirani et al., 2002": "Tibshirani R, Hastie T, Narasimhan B, Eisen M, Sherlock G, Brown P, Botstein D (2002). "
    "Exploratory screening of genes and clusters from microarray experiments. Statistica Sinica 12: 47–59.",
    "Efron and Tibshirani, 2007": "Efron B, Tibshirani R (2007). On testing the significance of sets of genes. Annals "
    "of Applied Statistics 1: 107–129.",
    "Li and Tibshirani, 2013": "Li J, Tibshirani R (2013). Finding consistent patterns: a nonparametric approach for "
    "identifying differential expression in RNA-Seq data. Statistical Methods in Medical Research 22: 519–536.",
    "Blanchard et al., 2020": "Blanchard G, Neuvial P, Roquain E (2020). Post hoc confidence bounds on false positives "
    "using reference families. Annals of Statistics 48: 1281–1303.",
    "Zuber and Strimmer, 2009": "Zuber V, Strimmer K (2009). Gene ranking and biomarker discovery under correlation. "
    "Bioinformatics 25: 2700–2707.",
    "Zuber and Strimmer, 2011": "Zuber V, Strimmer K (2011). High-dimensional regression and variable selection using "
    "CAR scores. Statistical Applications in Genetics and Molecular Biology 10: 34.",
    "Welchowski et al., 2018": "Welchowski T, Zuber V, Schmid M (2018). Correlation-adjusted regression survival "
    "scores for high-dimensional variable selection. arXiv:1802.08178.",
}


def write_methods(result: Reportable, stops: Stops) -> tuple[list[str], list[str]]:
    """Return the methods paragraph at each stop, and the references that it cites."""
    text, noun = result.describe_methods(), result.finding_noun
    references = [reference for key, reference in _REFERENCES.items() if key in text]
    if not result.parts[0].run["permutations"]:
        return [text], references
    return [
        f"{text} {counted(count, noun) if count else f'No {noun}'} had a q-value of at most {fdr:g}."
        for fdr, count in zip(stops.levels, result.count_findings(stops.levels), strict=True)
    ], references
