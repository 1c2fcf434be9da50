"""The record of a run: `result.run`, and `run.json`. Summaries and the methods paragraph are made from it."""

from typing import Any, NotRequired, TypedDict, cast

from gpuscore.model.step import Step


class Record(TypedDict):
    analysis: str
    #: The design's kind, its comparison and a positive score's meaning in words, and its classes.
    response: str
    comparison: str
    positive_means: str
    levels: list[str]
    #: How many columns of `samples` each of the response's arguments takes, in order.
    variables: dict[str, int]
    #: Whether the genes' means were tested; and without classes, how many leading columns group the samples in figures.
    tests_level: bool
    drawn_by: int
    settings: dict[str, Any]
    #: What the values were taken for, and what was done to them: as facts, and in the words of that release.
    values: str | None
    steps: list[Step]
    preparation: list[str]
    noise_ratio: float | None
    #: The first null's `flips`, `noun`, `source`, `count` and `mirrors`; and the other nulls' counts.
    null: str
    draws: str
    permutation_source: str
    permutations: int
    mirrors: int
    second_null: int
    within_levels: int
    #: The second null of version 0.2.0.
    guard: NotRequired[dict[str, Any] | None]
    notes: list[str]
    backend: str
    device: str | None
    shared_with: list[str]
    precision: str
    #: The tensor-core kernels that ran on `device`.
    fused_kernels: list[str]
    seconds: dict[str, float]
    versions: dict[str, str]


_EARLIER_STEPS = ("Took the values", "Took log2", "Took zeros", "Imputed ", "Subtracted ", "Divided ")
_EARLIER_VARIABLES = {"paired": "labels pairs", "quantitative": "y", "survival": "time event", "one_class": ""}


def upgraded(saved: dict[str, Any]) -> Record:
    """With what the releases before 0.3.0 did not record."""
    missing = {
        "variables": dict.fromkeys(_EARLIER_VARIABLES.get(saved["response"], "labels").split(), 1),
        "preparation": [note for note in saved["notes"] if note.startswith(_EARLIER_STEPS)],
        "tests_level": saved["response"] == "one_class",
        "drawn_by": 0,
        "draws": "sign flips" if saved["null"] == "flip" else "permutations",
        "values": None,
        "steps": [],
        "noise_ratio": None,
        "second_null": 0,
        "within_levels": 0,
        "shared_with": [],
        "fused_kernels": [],
    }
    return cast(Record, missing | saved)
