"""Sentences of the report that all analyses share: the headline and the methods paragraph."""

from collections.abc import Sequence

import pandas as pd

from gpuscore._util.errors import counted
from gpuscore.results.record import Record
from gpuscore.results.reportable import count_calls
from gpuscore.results.response import Analysis, ordering, sides

BOUNDS = "Least numbers of true discoveries are simultaneous 95% bounds (Blanchard et al., 2020)."


def describe_relation(result: Analysis, is_singular: bool) -> str:
    """Return the headline's predicate, such as "differ between A and B"."""
    differ, are, levels = "differs" if is_singular else "differ", "is" if is_singular else "are", result.run["levels"]
    if not levels and (test := result.run["settings"].get("test")):
        return f"{'shows' if is_singular else 'show'} an effect of {test}"
    if (column := ordering(result)) is not None:
        return f"{are} associated with {'survival' if 'event' in result.run['variables'] else column.name}"
    if len(levels) == 2:
        return f"{differ} between {levels[1]} and {levels[0]}"
    return f"{differ} among the {len(levels)} classes" if levels else f"{differ} from zero"


def describe_directions(result: Analysis, genes: pd.DataFrame, fdrs: Sequence[float]) -> list[str]:
    """Return the number of calls of each sign, at each FDR."""
    if len(names := [name[:1].upper() + name[1:] for name in sides(result)]) < 2:
        return [""] * len(fdrs)
    totals, positives = (count_calls(each, fdrs) for each in (genes["q_value"], genes["q_value"][genes["score"] > 0]))
    return [f"{names[0]}: {up:,}. {names[1]}: {total - up:,}." for total, up in zip(totals, positives, strict=True)]


def describe_statistic(run: Record) -> str:
    settings, score = run["settings"], "SAM's statistic d = r / (s + s0) (Tusher et al., 2001)"
    score += f", with r and s from the function {settings['statistic']}" if settings["statistic"] else ""
    return score + (", computed on ranks" if settings["ranks"] else "")


def describe_study(result: Analysis, action: str) -> str:
    versions = result.run["versions"]
    return (
        f"We analysed {counted(len(result.genes), result.row_noun)} with gpuscore {versions['gpuscore']} (Python "
        f"{versions['python']}, NumPy {versions['numpy']}, Numba {versions['numba']}), and {action}."
    )


def describe_preparation(result: Analysis) -> list[str]:
    run, reasons = result.run, result.genes["note"].value_counts()
    sentences = [f"We {step[0].lower()}{step[1:]}" for step in run["preparation"]]
    if len(reasons):
        aside = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
        sentences.append(
            f"We excluded {counted(reasons.sum(), result.row_noun)} ({aside}), which left {len(result.values):,}."
        )
    if "subjects" in run["variables"]:
        sentences.append("Subjects were the units of replication.")
    if "event" in run["variables"] and "covariates" in run["variables"]:
        sentences.append("Genes were related to the martingale residuals of Cox's model on the covariates alone.")
    if summary := run["settings"]["time_course"]:
        sentences.append(f"Each time course was reduced to its {summary}.")
    return sentences


def describe_error_rates(run: Record) -> list[str]:
    if not run["permutations"]:
        return []
    kind, noun = run["draws"], "sets" if run["analysis"] == "set_score" else "genes"
    source = {
        "drawn": f"{run['permutations']:,} random {kind} (seed {run['settings']['seed']})",
        "supplied": f"{run['permutations']:,} given {kind}",
        "enumerated": f"all {run['permutations'] + run['mirrors']:,} distinct {kind}",
    }[run["permutation_source"]]
    each = {"cluster_score": ", each choosing its own best clusters", "cat_score": ", each refitting the decorrelation"}
    each["sam"] = ", each finding its own eigengene" * (run["response"] == "eigengene")
    sentences = [
        f"False discovery rates were estimated from {source}{each.get(run['analysis'], '')}, as the mean number of "
        f"{noun} that reached a threshold over the number observed to reach it."
    ]
    if run["within_levels"]:
        sentences.append(
            "That rate was lowered, where they gave less, to that of all labellings within the covariates' levels."
        )
    if run["second_null"]:
        sentences.append(
            f"To allow for unequal noise, the mean was raised, where they gave more, to that from "
            f"{run['second_null']:,} random contrasts among the residuals."
        )
    if (guard := run.get("guard")) and run["analysis"] in ("sam", "cluster_score"):
        count = "taken instead from" if guard["alone"] else "raised, where they gave more, to that from"
        sentences.append(
            f"Since few, noisy samples carried the comparison, that mean was {count} as many random contrasts among "
            f"the residuals, whose scores were multiplied by {guard['factor']:.2f}."
        )
    return sentences
