"""`Model`, and columns by name."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpuscore as gs
from tests.helpers import assert_agrees

ols = pytest.importorskip("statsmodels.formula.api").ols
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "group": RNG.permutation(np.repeat(list("abc"), [6, 10, 8])),
        "sex": list("fm" * 12),
        "age": RNG.uniform(20, 70, 24),
        "batch": np.arange(24) // 8 + 1,
        "arm": list(np.repeat(["drug", "vehicle"], 6)) * 2,
    },
    index=[f"s{j:02}" for j in RNG.permutation(24)],
)
DATA = gs.Dataset(
    pd.DataFrame(RNG.standard_normal((60, 24)), columns=TABLE.index), TABLE, pd.DataFrame(index=range(60))
)
PLAIN = {"s0": 0, "null": "permute", "transform": "none", "permutations": 20}


def fits(formula):
    formula = formula.replace("^", "**").replace("factor", "C")
    return [ols(f"y {formula}", TABLE.assign(y=row)).fit() for _, row in DATA.values[:4].iterrows()]


@pytest.mark.parametrize(
    ("formula", "test", "theirs"),
    [
        ("~ 0 + group + age", "group[c] - (group[a] + group[b]) / 2", None),
        ("~ group + age", "group[c] - group[a]", "group[T.c]"),
        ("~ group + age", "group[T.c] - group[T.b]", None),
        ("~ C(batch) + np.log(age)", "age", "np.log(age)"),
        ("~ sex * age + group", "age:sex", "sex[T.m]:age"),
        ("~ sex * age + group", "sex", "sex[T.m]"),
        ("~ batch + sex", "batch", None),
        ("~ C(sex, Treatment('m'))", "sex", "C(sex, Treatment('m'))[T.f]"),
        ("~ 0 + group + age", "group[b]", None),
        ("~ age", "Intercept", None),
        ("~ batch + I(batch^2) + sex", "I(batch^2)", "I(batch ** 2)"),
        ("~ factor(batch) + sex", "factor(batch)[3] - factor(batch)[1]", "C(batch)[T.3]"),
    ],
)
def test_one_column_is_least_squares(formula, test, theirs):
    genes = gs.sam(DATA, gs.Model(formula, test=test), **PLAIN).genes[:4]
    tests = [fit.t_test(theirs or test) for fit in fits(formula)]
    assert_allclose(genes[["effect", "score"]], [[each.effect.item(), each.tvalue.item()] for each in tests])


@pytest.mark.parametrize(
    ("formula", "test", "without"),
    [
        ("~ group * sex", "group:sex", "~ group + sex"),
        ("~ sex + bs(age, df=4)", "age", "~ sex"),
        ("~ sex + cr(age, df=4)", "age", "~ sex"),
        ("~ 0 + group:sex", "group:sex", "~ 1"),
        ("~ group + sex + age", ["sex", "age"], "~ group"),
        ("~ 0 + group", ["group[b] - group[a]", "group[c] - group[a]", "group[c] - group[b]"], "~ 1"),
    ],
)
def test_several_columns_give_the_root_of_f(formula, test, without):
    wanted = [full.compare_f_test(rest)[0] for full, rest in zip(fits(formula), fits(without), strict=True)]
    assert_allclose(gs.sam(DATA, gs.Model(formula, test=test), **PLAIN).genes["score"][:4] ** 2, wanted)


def test_an_interaction_with_an_empty_cell_tests_the_rest():
    table = TABLE.assign(sex=TABLE["sex"].where(TABLE["group"] != "a", "f"))
    result = gs.sam(DATA, gs.Model("~ group * sex", test="group:sex", data=table), **PLAIN)
    full, rest = (ols(f, table.assign(y=DATA.values.iloc[0])).fit() for f in ("y ~ C(group + sex)", "y ~ group + sex"))
    assert result.genes["score"][0] ** 2 == pytest.approx(full.compare_f_test(rest)[0])
    assert "1 of the 2 degrees of freedom" in str(result)


@pytest.mark.parametrize(
    ("model", "response"),
    [
        (gs.Model("~ arm", test="arm"), gs.TwoClass("arm")),
        (gs.Model("~ C(batch) + age + arm", test="arm"), gs.TwoClass("arm", covariates=["batch", "age"])),
        (gs.Model("~ group", test="group", blocks="sex"), gs.MultiClass(TABLE["group"], blocks=TABLE["sex"])),
        (gs.Model("~ age + sex", test="age"), gs.Quantitative("AGE", covariates="sex")),
    ],
)
def test_the_other_responses_are_special_cases(model, response):
    pd.testing.assert_frame_equal(*(gs.cluster_score(DATA, each, permutations=50).genes for each in (model, response)))


@pytest.mark.parametrize("test", ["group:sex", "group[b] - group[c]"])
def test_backends_agree_and_the_result_is_saved_and_reported(test, fast_backend, tmp_path):
    model = gs.Model("~ group * sex + age", test=test)
    result = assert_agrees(
        lambda backend: gs.cluster_score(DATA, model, permutations=70, backend=backend), fast_backend
    )
    page = gs.load(result.save(tmp_path / "out")).report(tmp_path).read_text(encoding="utf-8")
    assert f"tested {test} in the model ~ group * sex + age" in page and "age as a number" in page


def test_a_contrast_of_classes_has_a_fold_change():
    genes = gs.sam(DATA, gs.Model("~ 0 + group", test="group[b] - group[a]"), min_fold_change=1.5).genes
    assert_allclose(genes["fold_change"], 2 ** genes["effect"])
    assert (genes["passes_fold_change"] == (genes["effect"].abs() >= np.log2(1.5))).all()
    assert "fold_change" not in gs.sam(DATA, gs.Model("~ age", test="age")).genes


def test_awkward_names_and_missing_values():
    table = TABLE.rename(columns={"group": "cell type", "age": "scale", "sex": "the.sex"}).assign(unused=np.nan)
    table["cell type"] = table["cell type"].map({"a": "BCR/ABL", "b": "CD4+ T", "c": "CD4"})
    table.loc["s03", "scale"] = np.nan
    model = gs.Model(
        "~ 0 + `cell type` + scale + the.sex", test="cell type[CD4+ T] - cell type[BCR/ABL]", data=table[::-1]
    )
    plain = gs.Model("~ 0 + group + age + sex", test="group[b] - group[a]", data=TABLE)
    got, wanted = gs.sam(DATA.values, model), gs.sam(DATA.values.drop(columns="s03"), plain)
    assert_allclose(got.genes["score"], wanted.genes["score"])
    assert "missing scale: 's03'" in str(got)


@pytest.mark.parametrize(
    ("formula", "test", "message"),
    [
        ("~ gruop + age", "age", "no column 'gruop'. Did you mean 'group'"),
        ("~ Group + age", "age", "no column 'Group'. Did you mean 'group'"),
        ("~ group + age", "gruop", "no term or column 'gruop'. Did you mean 'group'"),
        ("~ 0 + group", "group[d] - group[a]", r"no term or column 'group\[d\]'. Did you mean 'group\["),
        ("~ sex + twin", "sex", r"confounded with 'twin\[y\]'"),
        ("~ age + I(2 * age) + sex", "I(2 * age)", "confounded with 'age'"),
        ("~ group", "group[a]", "compares nothing"),
        ("~ 0 + group", "group[a] - 1", "no constant"),
        ("~ 0 + group", "group[a] * group[b]", "Cannot use the test"),
        ("~ 0 + age", "age", "no intercept"),
        ("y ~ group", "group", "only a right side"),
        ("~ group + (1 | batch)", "group", "subjects="),
        ("~ log(batch - 1)", "batch", "not a finite number for sample"),
        ("~ C(group, contr.sum)", "C(group, contr.sum)[c]", "no term or column"),
        ("~ 0 + group:sex", "group[a]:sex[m] - group[b]", "no term or column"),
        ("~ group * sex", "group * sex", "give a list"),
        ("~ rcs(age, 3)", "age", "no function 'rcs'"),
        ("~ C(mistyped)", "mistyped", "only one in 'f.'"),
        ("~ group", 3, "as text"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(formula, test, message):
    with pytest.raises(gs.InputError, match=message):
        gs.sam(
            DATA,
            gs.Model(formula, test=test, data=TABLE.assign(twin=list("xy" * 12), mistyped=["f.", *TABLE["sex"][1:]])),
        )


def test_cat_and_car_take_only_plain_models():
    assert len(gs.cat_score(DATA, gs.Model("~ group", test="group"), permutations=0).genes) == 60
    for analysis, formula in ((gs.cat_score, "~ sex + age"), (gs.car_score, "~ bs(age, df=3)")):
        with pytest.raises(gs.InputError, match="Use sam or cluster_score"):
            analysis(DATA, gs.Model(formula, test="age"))


@pytest.mark.parametrize("name", ["cell.type", "class"])
def test_names_from_r_work_within_calls(name):
    table = pd.DataFrame({name: TABLE["sex"].map({"f": "B.cell", "m": "T.cell"})})
    wanted = gs.sam(DATA, gs.TwoClass("sex")).genes["score"]
    for formula, test in ((f"~ C({name})", name), (f"~ {name}", f"{name}[T.cell] - {name}[B.cell]")):
        assert_allclose(gs.sam(DATA, gs.Model(formula, test=test, data=table)).genes["score"], wanted)


def test_names_need_a_table_and_labels_are_not_names():
    with pytest.raises(gs.InputError, match="must come from a sample table"):
        gs.sam(DATA.values, gs.TwoClass("sex"))
    with pytest.raises(gs.InputError, match="no column 'ages'"):
        gs.sam(DATA, gs.TwoClass("sex", covariates=["batch", "ages"]))
    assert gs.sam(DATA, gs.TwoClass(["sex", "age"] * 12)).run["levels"] == ["age", "sex"]
    shuffled = replace(DATA, samples=TABLE.sort_values("age"))
    pd.testing.assert_frame_equal(*(gs.sam(each, gs.TwoClass("sex")).genes for each in (DATA, shuffled)))


def test_a_layer_and_the_columns_of_obs():
    cells = pytest.importorskip("anndata").AnnData(np.zeros((24, 60)), TABLE, layers={"real": DATA.values.T.to_numpy()})
    result = gs.sam(cells, gs.TwoClass("sex"), layer="real")
    assert_allclose(result.genes["q_value"], gs.sam(DATA, gs.TwoClass("sex")).genes["q_value"])
    for x, message in ((cells, "Its layers are 'real'"), (DATA, "Only an AnnData")):
        with pytest.raises(gs.InputError, match=message):
            gs.sam(x, gs.TwoClass("sex"), layer="raw")
