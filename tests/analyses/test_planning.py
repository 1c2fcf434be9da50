"""Planning a study from a pilot."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import gpuscore as gs
from gpuscore.cli import main

SPREADS = np.random.default_rng(0).lognormal(-0.5, 0.4, (1000, 1))


def study(design, size, effect, seed):
    """The first 100 genes change."""
    rng = np.random.default_rng([size, seed])
    x, signs, y = 8 + SPREADS * rng.standard_normal((1000, size)), (-1) ** np.arange(100)[:, None], np.arange(size) % 2
    if design == "pairs":
        x = np.repeat(x, 2, axis=1) + SPREADS * rng.standard_normal((1000, 2 * size))
        y = np.arange(2 * size) % 2
    y = 3 * (np.arange(size) % 4) if design == "quantity" else y
    x[:100] += effect * signs * y
    if design == "pairs":
        return x, gs.Paired(y, np.arange(2 * size) // 2)
    return x, (gs.Quantitative if design == "quantity" else gs.TwoClass)(y)


@pytest.mark.parametrize(("design", "effect"), [("classes", 0.6), ("pairs", 0.4), ("quantity", 0.1)])
def test_a_pilot_of_12_predicts_the_power_of_40(design, effect):
    options = {"sizes": [40], "effects": [effect], "changed": 0.1, "repeats": 3}
    plans = pd.concat([gs.plan_study(*study(design, 12, effect, seed), **options) for seed in range(3)])
    truth = np.mean([(gs.sam(*study(design, 40, effect, seed)).significant().index < 100).sum() for seed in range(8)])
    assert 25 < truth < 75 and abs(100 * plans["power"].mean() - truth) < 10
    assert plans["fdr"].mean() < 0.1 < plans["fdr_top"].mean()


def test_the_command_writes_the_table_and_the_figure(tmp_path, capsys):
    data = gs.simulate(300, 12).data
    data.values.to_csv(tmp_path / "x.csv")
    data.samples.to_csv(tmp_path / "samples.csv")
    command = f"plan {tmp_path}/x.csv --samples {tmp_path}/samples.csv --classes class --repeats 1 --out {tmp_path}/out"
    assert not main(command.split())
    table = pd.read_csv(tmp_path / "out/plan.tsv", sep="\t")
    assert table["size"].tolist() == [12, 24, 36, 60, 120] * 3 and set(table["fold_change"]) == {1.5, 2, 3}
    assert table["power"].iloc[0] < 0.2 and table["power"].iloc[-1] > 0.9
    assert (tmp_path / "out/plan.pdf").read_bytes().startswith(b"%PDF")
    legend = gs.plots.power(table, ax=Figure().add_subplot()).get_legend()
    assert [text.get_text() for text in legend.texts] == ["1.5-fold", "2-fold", "3-fold"]
    assert main(command.split()) and "not an empty folder" in capsys.readouterr().err


def test_what_it_cannot_do_is_refused():
    x, classes = study("classes", 12, 0, 0)
    for response, options, cause in (
        (gs.MultiClass(np.arange(12) % 3), {}, "choose two"),
        (classes, {"sizes": [3]}, "sizes"),
        (classes, {"sizes": []}, "sizes"),
        (classes, {"changed": 50}, "share"),
        (gs.Quantitative(np.arange(12)), {"fold_changes": [2]}, "Use effects"),
    ):
        with pytest.raises(gs.InputError, match=cause):
            gs.plan_study(x, response, **options)
