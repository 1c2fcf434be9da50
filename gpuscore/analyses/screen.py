"""Many responses against one matrix, with one error rate."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from gpuscore._util.errors import InputError, check_choice
from gpuscore._util.memo import Memo
from gpuscore._util.progress import Progress
from gpuscore.analyses.cluster_score import cluster_score
from gpuscore.analyses.sam import sam
from gpuscore.model.matrix import Matrix, as_matrix, label_text
from gpuscore.model.options import Options
from gpuscore.model.responses import Response, TwoClass
from gpuscore.model.samples import as_frame, categories, named_column, single_column
from gpuscore.model.study import choose_study
from gpuscore.results.screen import ScreenResult

_METHODS: dict[str, Any] = {"cluster": cluster_score, "sam": sam}


def screen(x: Any, responses: Any, *, method: str = "cluster", **options: Any) -> ScreenResult:
    """Score the genes against each of several responses, with one false discovery rate over them all.

    Each response's result is what it would be alone. Responses that use the same samples share the preprocessing,
    and if they adjust for the same variables, the tree.

    Parameters
    ----------
    x : ndarray, DataFrame, Dataset or AnnData
        Genes × samples: a NumPy, CuPy or SciPy sparse array, a DataFrame, or what `read` returns. An AnnData is
        samples × genes. It is never modified.
    responses : mapping
        From names to responses, or what `one_vs_rest` returns.
    method : {"cluster", "sam"}
        Whether to run `cluster_score` or `sam`.
    **options
        The options of that analysis.

    Returns
    -------
    ScreenResult
        Each response's result, and the joint table.

    Examples
    --------
    >>> import gpuscore as gs
    >>> data = gs.simulate(genes=400, samples=30, effect=2).data
    >>> responses = {"class": gs.TwoClass("class"), "quantity": gs.Quantitative("quantity")}
    >>> list(gs.screen(data, responses, method="sam", permutations=100).results)
    ['class', 'quantity']
    """
    check_choice("method", method, list(_METHODS))
    inspect.signature(_METHODS[method]).bind(x, responses, **options)
    Options.of(layer=options.get("layer"), progress=options.get("progress"))
    matrix = as_matrix(x, options.get("layer"))
    named, memo, results = _named(responses, matrix), Memo(active=True), {}
    shared = options | {"layer": None, "progress": False, "memo": memo}
    name = ""
    try:
        for name in named:  # So that a bad response is refused before the others have taken their time.
            choose_study(matrix, named[name], options.get("time_course"))
        with Progress(options.get("progress")).bar("Responses", len(named)) as advance:
            for name, response in named.items():
                results[name] = inspect.unwrap(_METHODS[method])(matrix, response, **shared)
                results[name].run["settings"]["layer"] = options.get("layer")
                advance(1)
    except InputError as error:
        raise InputError(f"For the response {name!r}: {error}") from error
    runs = {name: result.run for name, result in results.items()}
    return ScreenResult(results, {"analysis": "screen", "method": runs[name]["analysis"], "responses": runs})


class _OneVsRest(NamedTuple):
    """The classes of a column that is only named are known once the matrix is."""

    column: str
    adjustments: dict[str, Any]


def one_vs_rest(labels: Any, *, blocks: Any = None, covariates: Any = None, subjects: Any = None) -> Any:
    """Return the responses for `screen` that compare each class with all the others.

    Parameters
    ----------
    labels : array_like or str
        Each sample's class. Here and below, a string names a column of the sample table.
    blocks : array_like or str, optional
        Each sample's batch. Samples are permuted within blocks, and scores are adjusted for them.
    covariates : array_like, DataFrame, str or list of str, optional
        Variables to adjust for, one row per sample. Text and numbered batches are factors.
    subjects : array_like, str or False, optional
        Each sample's patient or donor, if samples are not independent. False states that they all are.

    Returns
    -------
    responses
        A `TwoClass` per class, in the form that `screen` takes.

    Examples
    --------
    >>> import gpuscore as gs
    >>> list(gs.one_vs_rest(["B", "T", "NK"] * 4))
    ['B', 'NK', 'T']
    """
    adjustments = {"blocks": blocks, "covariates": covariates, "subjects": subjects}
    if isinstance(labels, str):
        return _OneVsRest(labels, adjustments)
    column = single_column({"labels": as_frame(labels, "labels")}, "labels")
    text, responses = column.map(label_text, na_action="ignore").astype(object), {}
    for name in categories(column.dropna().drop_duplicates())[1]:
        two = text.where(text.isna() | (text == name), f"not {name}")
        responses[name] = TwoClass(two, reference=f"not {name}", **adjustments)
    return responses


def _named(responses: Any, matrix: Matrix) -> dict[str, Response]:
    if isinstance(responses, _OneVsRest):
        column: pd.Series = named_column(matrix.variables, responses.column)
        in_order = column.index.has_duplicates and column.index.equals(matrix.sample_names())
        responses = one_vs_rest(column.reset_index(drop=True) if in_order else column, **responses.adjustments)
    if not isinstance(responses, Mapping) or not responses:
        raise InputError('responses must map names to responses, as in {"age": gpuscore.Quantitative("age")}.')
    named = {label_text(name): response for name, response in responses.items()}
    if len(named) < len(responses):
        raise InputError("Two of the responses have the same name, once it is written as text. Rename one.")
    return named
