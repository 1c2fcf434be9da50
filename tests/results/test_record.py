"""`run.json`, the methods paragraph and `inspect` say what the analysis did."""

import json

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from gpuscore.cli import main
from gpuscore.report.stops import Stops
from gpuscore.report.wording import write_methods
from tests.inference.test_guards import tiny_noisy_class
from tests.prepare.test_prepare import COUNTS, KINDS, LOGS, RESPONSE


def paragraph(result):
    return write_methods(result, Stops(0.05))[0][0]


def write(path, x, **annotations):
    table = pd.DataFrame(annotations | {f"s{j:02}": column for j, column in enumerate(x.T)})
    table.rename(index="g{}".format).to_csv(path, sep="\t", index_label="id")
    return path


@pytest.mark.parametrize(
    ("analysis", "options"),
    [
        (gs.sam, {"min_fold_change": 1.1, "logged": False, "impute": "low", "null": "permute", "standardize": True}),
        (gs.sam, {"min_effect": 0.2, "s0": 0.1, "center_samples": True, "ranks": False, "seed": 3}),
        (gs.cluster_score, {"s0_quantile": 0.3, "transform": "log2", "standardize": False}),
        (gs.cat_score, {"shrinkage": 0.3, "variance_shrinkage": 0.2, "unequal_variances": True}),
    ],
)
def test_the_settings_are_those_that_were_given(analysis, options, tmp_path):
    folder = analysis(LOGS, RESPONSE, permutations=10, **options).save(tmp_path / "out")
    assert json.loads((folder / "run.json").read_text())["settings"].items() >= options.items()


def test_the_methods_name_each_step_whatever_else_was_noted(tmp_path):
    data = gs.read(write(tmp_path / "x.tsv", COUNTS, Length=np.arange(2000) + 500))
    text = paragraph(gs.cluster_score(data, RESPONSE, permutations=10))
    assert all(words in text for words in ("log2(x + 0.5)", "depth", "too few reads", "to the power 0.50"))


def test_the_methods_name_the_weights_and_the_second_null_only_if_they_were_used():
    auto, plain = (paragraph(gs.sam(*tiny_noisy_class(), null=null)) for null in ("auto", "permute"))
    for words in ("less weight", "among the residuals"):
        assert words in auto and words not in plain


@pytest.mark.parametrize("name", KINDS)
def test_inspect_shows_the_transform_of_the_analysis(name, tmp_path, capsys):
    path = write(tmp_path / "x.tsv", KINDS[name][0])
    assert main(["inspect", str(path)]) == 0
    assert gs.sam(gs.read(path), RESPONSE, permutations=5).run["preparation"][0] in capsys.readouterr().out


def test_inspect_foretells_a_refusal(tmp_path, capsys):
    path = write(tmp_path / "x.tsv", COUNTS[:25])
    with pytest.raises(gs.InputError, match="--transform none") as refusal:
        gs.sam(gs.read(path), RESPONSE)
    main(["inspect", str(path)])
    assert str(refusal.value) in capsys.readouterr().out


@pytest.mark.parametrize("response", [RESPONSE, gs.Quantitative(LOGS[0])], ids=["classes", "quantity"])
def test_an_annotation_is_never_taken_for_a_result(response, tmp_path):
    given = np.linspace(-2, 2, 300).round(3)
    result = gs.sam(gs.read(write(tmp_path / "x.tsv", LOGS, fold_change=given)), response, permutations=10)
    assert (result.genes["fold_change (input)"].astype(float) == given).all()
    assert ("fold_change" in result.genes) == (response is RESPONSE)
    assert result.report(tmp_path / "report.html").exists()
