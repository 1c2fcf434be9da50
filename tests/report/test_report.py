"""The report, in a browser."""

import io
import re
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from numpy.testing import assert_allclose
from python_calamine import load_workbook

import gpuscore as gs
from gpuscore.figures import close_ups
from gpuscore.report import page as page_module
from gpuscore.report import tables
from tests.helpers import make_study, regions_result, sets_result

STUDY = gs.simulate(300, 24, effect=1.6)
SCREENS = pytest.mark.parametrize("screen", ["desktop", "phone"])
#: Reads a table by turning its pages.
READ = """name => {
    const rows = [], [previous, , next] = document.getElementById(name + "-pager").children;
    const heads = [...document.querySelectorAll(`#${name} th`)].map(cell => cell.textContent);
    const body = document.querySelector(`#${name} tbody`);
    do for (const row of body.rows) rows.push([...row.cells].map(cell => cell.textContent));
    while (next.ariaDisabled === "false" && !next.click());
    while (previous.ariaDisabled === "false") previous.click();
    return [rows, heads];
}"""
CLOSE_UPS = """[...document.querySelectorAll("#close-ups figure")].map(({figure: {chart}}) =>
    ({cells: chart.cells && [...chart.cells.values],
      marks: chart.marks.map(each => [each.kind, [...each.x], [...each.y]])}))"""


@cache
def clustered():
    return gs.cluster_score(STUDY.data, STUDY.response, permutations=200)


@cache
def screened():
    return gs.screen(STUDY.data, {"class": STUDY.response, "outcome": gs.Survival("time", "status")}, permutations=100)


def read(page, name="genes"):
    rows, heads = page.evaluate(READ, name)
    return pd.DataFrame(rows, columns=heads)


def slide(page, stop):
    page.fill("#fdr", str(stop))
    return round(float(page.inner_text("#level").rstrip("%")) / 100, 10)


def press(page, selector):
    """By the keyboard."""
    page.locator(selector).first.press("Enter")


def downloaded(page, selector):
    with page.expect_download() as download:
        press(page, selector)
    return download.value.suggested_filename, Path(download.value.path()).read_bytes()


def coloured(page, title):
    return page.evaluate(
        """title => [...document.querySelectorAll(`svg[aria-label^="${title}"] [data-key^=higher]`)]
            .map(path => path.getAttribute("d").split("M").length - 1).reduce((a, b) => a + b)""",
        title,
    )


@pytest.mark.parametrize("screen", ["desktop", "phone"])
def test_called_has_one_meaning_at_every_stop_and_modules_are_findings(screen, opened):
    sets = pd.DataFrame({"a": STUDY.truth["module"], "b": STUDY.truth["module"] // 2})
    result = (
        clustered()
        if screen == "phone"
        else gs.cluster_score(STUDY.data, STUDY.response, clusters=sets, permutations=200)
    )
    counts = set()
    with opened(result, screen, fdr=0.0125) as page:
        assert page.inner_text("#level") == "1.25%"
        for stop in range(int(page.get_attribute("#fdr", "max")), -1, -3):
            fdr = slide(page, stop)
            called, modules = result.significant(fdr), result.modules(fdr)
            genes, listed = read(page), read(page, "groups")
            names = modules.get("name", modules.index).astype(str).tolist()
            assert genes["id"].tolist() == called.index.tolist() and listed["module"].tolist() == names
            for name in ("called", "true_discoveries"):
                assert listed[name].astype(int).tolist() == modules[name].tolist()
            assert [genes["id"][genes["module"] == name].tolist() for name in names] == modules["genes"].tolist()
            assert all((called["score"][row["genes"]] * row["score"] > 0).all() for _, row in modules.iterrows())
            assert (modules["q_value"] <= fdr).all()
            assert coloured(page, "SAM plot") == coloured(page, "Volcano plot") == len(called)
            assert page.inner_text("#finding").startswith(f"{len(called)} of 300 genes differ between treated and")
            assert page.inner_text("#paragraph").endswith(f"{len(called)} genes had a q-value of at most {fdr:g}.")
            counts.add(len(called))
    assert len(counts) > 5


def test_sets_regions_and_screens_follow_the_slider(opened):
    for result, name, called in (
        (sets_result(), "groups", lambda fdr: sets_result().significant(fdr)),
        (regions_result(), "groups", regions_result().regions),
        (screened(), "genes", screened().significant),
    ):
        with opened(result) as page:
            for stop in (7, 22, 32):
                wanted, listed = called(slide(page, stop)), read(page, name)
                assert len(wanted) and sorted(listed.iloc[:, 0]) == sorted(wanted.index)
                assert page.inner_text("#count").startswith(f"{len(wanted)} ")
            if name == "groups":
                text = downloaded(page, "#groups-box [data-take=tsv]")[1]
                table = pd.read_csv(io.BytesIO(text), sep="\t", index_col=0).loc[wanted.index]
                assert table.iloc[:, -1].str.split(";").tolist() == wanted[table.columns[-1]].tolist()
                numbers = table.select_dtypes("number").columns
                assert_allclose(table[numbers], wanted[numbers].astype(float), rtol=1e-6)


@SCREENS
def test_choosing_searching_and_the_address(screen, opened):
    result = clustered()
    modules = result.modules(0.2)
    node = modules.index[modules["size"] > modules["called"]][-1]
    with opened(result, screen) as page:
        for _ in range(15):
            page.press("#fdr", "ArrowRight")
        page.fill("#groups-search", modules["genes"][node][0])
        press(page, f"#groups td button:text-is('{node}')")
        assert page.evaluate("document.activeElement.id") == "close-up" and page.url.endswith(f"#fdr=0.2&module={node}")
        members = read(page, "members")
        assert set(members["id"]) == set(result.members(node).index) and "no" in members["called"].tolist()
        press(page, "#back")
        assert page.evaluate("document.activeElement.textContent") == str(node)

        page.fill("#genes-search", " G1")
        genes = read(page)
        assert genes["id"][0] == "g1" and set(genes["id"]) == set(result.genes.filter(like="g1", axis=0).index)
        for ascending in (True, False):
            press(page, "#genes th:has-text('score') button")
            scores = read(page)["score"].astype(float).tolist()
            assert scores == sorted(scores, reverse=not ascending)
        page.fill("#genes-search", "g299")
        press(page, "#genes td button")
        address = page.url[page.url.index("#") :]
        page.go_back()
        assert page.inner_text("#chosen") == f"Module {node}"
    with opened(result, screen, address) as page:
        assert (page.inner_text("#chosen"), page.inner_text("#level")) == ("g299", "20%")
        assert page.locator("#close-ups circle").count() == 24


@SCREENS
def test_tables_and_figures_can_be_taken_away(screen, opened):
    nasty = ["=1+1", "SEPT2", "00123", "-x", 'a"\tb', "<b>&_x0041_"]
    x = STUDY.data.values.rename(index=dict(zip(clustered().significant().index, nasty, strict=False)))
    result = gs.cluster_score(x, STUDY.response, permutations=200)
    with opened(result, screen) as page:
        called = result.significant(slide(page, 12))
        name, book = downloaded(page, "#genes-box [data-take=xlsx]")
        titles, *rows = load_workbook(io.BytesIO(book)).get_sheet_by_index(0, load_merged_cells=False).to_python()
        assert name == "genes_fdr_0.1.xlsx" and [row[0] for row in rows] == called.index.tolist()
        assert_allclose([row[titles.index("p_value")] for row in rows], called["p_value"], rtol=1e-6)
        text = pd.read_csv(io.BytesIO(downloaded(page, "#genes-box [data-take=tsv]")[1]), sep="\t", dtype=str)
        assert text["id"][:6].tolist() == ["'=1+1", "SEPT2", "00123", "'-x", *nasty[4:]] and len(text) == len(called)
        press(page, "#genes-box [data-take=ids]")
        assert page.evaluate("navigator.clipboard.readText()").splitlines()[6:] == called.index[6:].tolist()

        drawing = ElementTree.fromstring(downloaded(page, "[aria-label='Save Volcano plot as SVG']")[1])
        words = {each.text for each in drawing.iter("{http://www.w3.org/2000/svg}text")}
        assert {
            "Volcano plot, FDR 10%",
            "log2 fold change",
            "|score|",
            "0",
            "higher in treated",
            "higher in control",
        } <= words
        pixels = image.imread(io.BytesIO(downloaded(page, "[aria-label='Save Volcano plot as PNG']")[1]))
        assert (
            pixels.shape[1] == 4 * int(drawing.get("width"))
            and pixels[-60:, :, 0].min() < 0.3 > pixels[:, :60, 0].min()
        )

        press(page, "#genes-meanings summary")
        assert "least false discovery rate" in page.inner_text("#genes-meanings")
        assert all(len(each) > 9 for each in page.locator("dd").all_text_contents())
        assert set(read(page)["called"]) == {"higher in treated", "higher in control"}


@SCREENS
def test_printing_gives_all_rows_or_says_how_many(screen, opened):
    study = gs.simulate(2100, 10)
    with opened(
        gs.sam(study.data, study.response, permutations=20) if screen == "desktop" else clustered(), screen
    ) as page:
        page.evaluate("document.getElementById('genes-uncalled').click()")
        page.emulate_media(media="print")
        page.wait_for_function(
            f"document.querySelectorAll('#genes tbody tr').length === {2000 if screen == 'desktop' else 300}"
        )
        assert ("Printed: the first 2,000 of 2,100" in page.inner_text("#genes-status")) == (screen == "desktop")
        page.emulate_media(media="screen")
        page.wait_for_function("document.querySelectorAll('#genes tbody tr').length === 15")


@SCREENS
def test_with_no_call_it_says_so_and_what_might_help(screen, opened):
    null = gs.simulate(300, 24, modules=0)
    result = gs.cluster_score(null.data, null.response)
    with opened(result, screen) as page:
        assert page.inner_text("#finding") == "Nothing found at an FDR of 5%."
        assert "pairs or batches" in page.inner_text("#nothing") and not page.locator("#close-ups figure").count()
        assert "best candidates, not findings" in page.inner_text("#genes-status")
        assert page.inner_text("#genes td") == result.genes["evidence"].idxmax()


@pytest.mark.parametrize(("make", "screen"), [(regions_result, "phone"), (screened, "desktop")])
def test_axe_finds_nothing_serious(make, screen, opened):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    with opened(make(), screen) as page:
        assert [(each["id"], each["nodes"][0]["html"]) for each in axe.run(page).response["violations"]] == []


def test_users_text_stays_text(opened):
    nasty = [
        "<script>alert(1)</script>",
        "</script><img src=x onerror=alert(1)>",
        "<!--",
        "$\\frac{$",
        "{{ 7*7 }}",
        "基因\u2028",
    ]
    rows = np.flatnonzero(STUDY.truth["module"] == 0)[: len(nasty)]
    x = STUDY.data.values.rename(index=dict(zip(STUDY.truth.index[rows], nasty, strict=True))).rename_axis(nasty[1])
    labels = STUDY.data.samples["class"].map({"control": nasty[1], "treated": nasty[3]})
    result = gs.cluster_score(x, gs.TwoClass(labels), clusters={nasty[0]: nasty, nasty[3]: x.index[:9]})
    with opened(result) as page:
        page.check("#genes-uncalled")
        assert set(nasty) < set(read(page)[nasty[1]])
        assert nasty[1] in page.inner_text("#finding") and nasty[3] in page.title()
        assert nasty[0] in read(page, "groups")["module"].tolist()
    assert not re.search("<(script|img|!--)", result._repr_html_()) and "<table" in result._repr_html_()


def test_a_page_that_holds_only_the_strongest_says_so_and_links_to_all(opened, monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "MOST_GENES", 10)
    result = gs.load(clustered().save(tmp_path / "a b"))
    with opened(result) as page:
        assert read(page)["id"].tolist() == result.significant().index[:10].tolist()
        assert page.inner_text("#count") == f"{len(result.significant())} genes"
        assert "strongest 10 of 300" in page.inner_text(
            "#gene-section"
        ) and "the figures show those" in page.inner_text("#about")
        assert page.locator("#gene-section a").evaluate("link => link.href") == (tmp_path / "a b/genes.tsv").as_uri()
        first = read(page, "groups").iloc[0]
        assert int(first["called"]) == result.modules()["called"][int(first["module"])] > 10
    assert "genes.tsv in the saved result" in result.report(tmp_path / "other/page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("id_length", [18, 200])
def test_it_keeps_to_its_room_with_long_ids_and_many_calls(id_length, tmp_path):
    study = gs.simulate(20_000, 100, modules=150, effect=0.6)
    ids = pd.Index([f"{i:0{id_length}}" for i in range(20_000)])
    notes = pd.DataFrame({"title": "a protein of the family " + ids.str[-5:], "symbol": "GENE" + ids.str[-5:]}, ids)
    result = gs.sam(
        gs.Dataset(study.data.values.set_axis(ids), study.data.samples, notes), study.response, permutations=50
    )
    page = result.report(tmp_path / "new").read_text(encoding="utf-8")
    assert len(page.encode()) <= page_module.ROOM[0] < 6e6 and ("rows. Its counts" in page) == (id_length == 200)
    assert "GENE" + result.significant().index[0][-5:] in page


def test_it_never_replaces_a_table(tmp_path):
    table = clustered().save(tmp_path / "out") / "genes.tsv"
    with pytest.raises(gs.InputError, match="Cannot write"):
        clustered().report(table)
    assert table.read_text().startswith("id\t")


def time_course():
    hours, cultures = np.arange(24) % 3, np.arange(24) // 3
    return gs.sam(STUDY.data, gs.TwoClass(cultures % 2), time_course=gs.TimeCourse(hours, cultures))


def assert_same_figure(drawn, chart):
    if chart.cells:
        assert_allclose(drawn["cells"], chart.cells.values.ravel(), atol=1e-3)
    for (kind, x, y), marks in zip(drawn["marks"], chart.marks, strict=True):
        got, wanted = np.column_stack([x, y]), np.column_stack([marks.x.ravel(), marks.y.ravel()])
        if "event" in chart.y.label:  # The page takes a step for each of several equal times.
            got, wanted = (pd.DataFrame(each).groupby(0).min().reset_index() for each in (got, wanted))
        assert kind == marks.kind
        assert_allclose(got, wanted, atol=1e-3)


@pytest.mark.parametrize(
    "make",
    [
        *(
            pytest.param(lambda design=design: gs.cluster_score(*make_study(design), permutations=50), id=design)
            for design in ("quantitative", "one_class", "paired", "strata", "multi_class_covariates")
        ),
        *(
            pytest.param(lambda name=name: gs.load(Path(__file__).parents[1] / "saved" / name), id=name)
            for name in ("format_1_cluster", "format_1_sam", "format_1_cat", "format_1_version_0_2")
        ),
        time_course,
        sets_result,
        regions_result,
        pytest.param(lambda: gs.car_score(*make_study("survival"), permutations=0), id="scores alone"),
        pytest.param(lambda: gs.car_score(*make_study("quantitative"), shrinkage=1), id="all scores 0"),
        pytest.param(lambda: gs.cluster_score(*make_study("two_class", genes=1)), id="one gene"),
    ],
)
def test_every_kind_of_result_has_a_report_whose_close_ups_are_matplotlibs(make, opened):
    result = make()
    with opened(result, fdr=0.3) as page:
        page.evaluate("document.getElementById('genes-uncalled').click()")
        assert sorted(read(page)["id"]) == sorted(result.genes.index)
        assert f"gpuscore {result.run['versions']['gpuscore']}" in page.inner_text("#paragraph")
        assert page.locator(".references li").count() and page.locator("figure").count() >= 4
        assert "NaN" not in page.inner_html("main")
        press(page, "#genes td button")
        charts = close_ups.create_response_charts(result, [page.inner_text("#genes td")], 0.3)
        for drawn, chart in zip(page.evaluate(CLOSE_UPS), charts, strict=True):
            assert_same_figure(drawn, chart)
        if page.locator("#groups td").count() and (isinstance(result, gs.SetResult | gs.ClusterResult)):
            press(page, "#groups td button")
            name = page.inner_text("#groups td")
            group = int(name) if name.isdigit() else name
            charts = [close_ups.region(result, group)] if isinstance(result, gs.RegionResult) else []
            charts += [close_ups.heatmap(result, group), *close_ups.create_response_charts(result, group, 0.3)]
            for drawn, chart in zip(page.evaluate(CLOSE_UPS), charts, strict=True):
                assert_same_figure(drawn, chart)
