"""A result's response, from its table of samples."""

from typing import Protocol

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Ints
from gpuscore.model.matrix import label_text
from gpuscore.model.samples import categories
from gpuscore.results.record import Record


class Analysis(Protocol):
    """The fields of a `Result` that describe its data. `base.py` imports the modules that use this."""

    run: Record
    genes: pd.DataFrame
    samples: pd.DataFrame
    values: pd.DataFrame
    by_sample: pd.DataFrame | None

    @property
    def row_noun(self) -> str: ...


def variable(result: Analysis, name: str) -> pd.Series:
    """One of the response's leading arguments, or a time course's "times" or "courses", which come last."""
    places = {each: i for i, each in enumerate(result.run["variables"])} | {"times": -2, "courses": -1}
    return result.samples.iloc[:, places[name]]


def ordering(result: Analysis) -> pd.Series | None:
    """The quantity or the time by which samples go, if they do not go by class."""
    run = result.run
    return None if run["levels"] or run["drawn_by"] or run["tests_level"] else result.samples.iloc[:, 0]


def classes(result: Analysis) -> tuple[Ints, list[str]]:
    """Each sample's class and the classes' names: the response's, or the combinations of a model's tested factors."""
    if levels := result.run["levels"]:
        return np.array([levels.index(label_text(label)) for label in result.samples.iloc[:, 0]]), levels
    if count := result.run["drawn_by"]:
        rows = result.samples.iloc[:, :count].itertuples(index=False)
        return categories(pd.Series([", ".join(map(label_text, row)) for row in rows]))
    return np.zeros(len(result.samples), dtype=int), []


def sides(result: Analysis) -> list[str]:
    """What a called gene with a positive score is, in a few words; and one with a negative score, if there can be."""
    run, levels = result.run, result.run["levels"]
    if not run["positive_means"]:
        return ["called"]
    if run["settings"]["statistic"] or run["analysis"] == "car_score":
        return ["positive score", "negative score"]
    if len(levels) == 2:
        verb = (
            "points to"
            if run["analysis"] == "cat_score"
            else "steeper in"
            if run["settings"]["time_course"] == "slope"
            else "higher in"
        )
        return [f"{verb} {level}" for level in levels[::-1]]
    if "event" in run["variables"]:
        return ["higher with risk", "lower with risk"]
    if "test" not in run["settings"] and (column := ordering(result)) is not None:
        return [f"rises with {column.name}", f"falls with {column.name}"]
    subject = "effect " if "test" in run["settings"] else ""
    return [f"{subject}above zero", f"{subject}below zero"]
