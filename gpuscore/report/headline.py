"""What the report opens with, for each stop of the slider: the finding, or what might help if there is none."""

from gpuscore._util.errors import counted, percent
from gpuscore.report.groups import Groups
from gpuscore.report.stops import Stops
from gpuscore.results.reportable import Reportable
from gpuscore.results.summary import describe_reach


def write_texts(result: Reportable, stops: Stops, groups: Groups, has_outliers: bool) -> dict[str, list[str]]:
    """Return each element's text at each stop. `advice` has one line per point, and is empty if anything is called."""
    first, noun = result.parts[0], result.finding_noun
    if not first.run["permutations"]:
        hint = "Run it with permutations to call genes. The table ranks them by the size of their scores."
        finding = f"{counted(len(first.values), noun)} scored, without error rates."
        return {"finding": [finding], "details": [hint], "advice": [""], "count": [""]}
    counts, row_counts = result.count_findings(stops.levels), stops.counts(result.row_table["q_value"])
    no_calls = f"No {noun} is called at this FDR. The least q-value is {result.get_finding_q_values().min():.2g}."
    texts: dict[str, list[str]] = {"finding": [], "details": [], "advice": []}
    details, advice = result.describe_details(stops.levels), _list_advice(result, has_outliers)
    for stop, (fdr, count) in enumerate(zip(stops.levels, counts, strict=True)):
        reach = describe_reach(first.run, fdr)
        # Genes may be called where no set or region is.
        finding = result.describe_finding(count) if count or row_counts[stop] else "Nothing found"
        texts["finding"].append(f"{finding} at an FDR of {percent(fdr)}.")
        if count:
            sentences = [details[stop], groups.describe_calls(stop), *reach]
        else:
            sentences = [no_calls, details[stop] * result.calls_groups]
        texts["details"].append(" ".join(filter(None, sentences)))
        texts["advice"].append("" if count else "\n".join([*reach, *advice]))
    return texts | {"count": [counted(count, noun) for count in counts]}


def _list_advice(result: Reportable, has_outliers: bool) -> list[str]:
    first = result.parts[0]
    advice = [
        "The checks below name samples that stand out. One swapped or failed sample can hide a real effect."
    ] * has_outliers
    if not {"blocks", "covariates", "pairs"} & set(first.run["variables"]) and "test" not in first.run["settings"]:
        advice.append("Name any pairs or batches (--pairs, --blocks, --covariates). That takes their noise out.")
    if first.run["analysis"] != "set_score":
        wider = (
            "Gene sets (gpuscore sets)"
            if first.run["analysis"] == "cluster_score"
            else "Cluster scoring (gpuscore cluster) and gene sets (gpuscore sets)"
        )
        advice.append(f"{wider} can find small changes that many genes share.")
    return [
        *advice,
        "A higher FDR gives a list of leads to test again, with that share of false ones.",
        f"This does not show that nothing changes: {len(first.samples):,} samples may be too few.",
    ]
