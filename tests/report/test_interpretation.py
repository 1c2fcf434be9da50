"""What a reader could misread in the report: missing values, uncalled rows, filters and truncated names."""

import io
import re
import shutil
import subprocess
from functools import cache
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from gpuscore.figures import close_ups
from tests.helpers import along_a_genome
from tests.report.test_report import CLOSE_UPS, STUDY, assert_same_figure, clustered, downloaded, press, read, slide
from tests.results.test_sample_checks import simulate_study

SET_NAMES = ["HALLMARK_KRAS_SIGNALING_UP", "HALLMARK_KRAS_SIGNALING_DN", "HALLMARK_MITOTIC_SPINDLE"]


@cache
def create_set_result():
    """The first set rises, except for its three strongest genes. All genes rise a little, so every mean changes."""
    classes = np.arange(24) % 2
    effects = np.concatenate([[-4] * 3, [2] * 57, [0.5] * 540])
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 24)) + np.outer(effects, classes)).rename(
        "g{}".format
    )
    sets = {name: values.index[60 * i : 60 * i + 60] for i, name in enumerate(SET_NAMES)}
    return gs.set_score(values, gs.TwoClass(np.array(["ALL", "AML"])[classes]), sets, permutations=200)


def copy_ids(page, table):
    press(page, f"#{table}-box [data-take=ids]")
    is_copied = "Copied" in page.inner_text(f"#{table}-status")
    return page.evaluate("navigator.clipboard.readText()").splitlines() if is_copied else []


def test_swapped_samples_are_named_without_overprinting(opened):
    values, response = simulate_study(6, 0, is_swapped=True)
    values[["sample_4", "sample_6"]] += 3
    with opened(gs.sam(values, response, permutations=20)) as page:
        assert "sample_0, sample_1: more like another class" in page.text_content("#remarks")
        for figure in page.locator("#checks figure").all():
            boxes = [name.bounding_box() for name in figure.locator(".sample-name").all()]
            for a, b in combinations(boxes, 2):
                assert abs(a["y"] - b["y"]) >= 11 or max(a["x"] - b["x"] - b["width"], b["x"] - a["x"] - a["width"]) > 0
        assert page.locator("#checks .sample-name").count() >= 4


@pytest.mark.parametrize(
    ("response", "options"),
    [
        (STUDY.response, {}),
        (gs.Quantitative("quantity"), {"impute": "neighbours"}),
        (gs.Survival("time", "status"), {}),
    ],
)
def test_missing_values_are_not_drawn_after_saving(response, options, opened, tmp_path):
    values = STUDY.data.values.copy()
    values.loc["g1", values.columns[[0, 5, 9]]] = values.loc["g2", values.columns[3]] = np.nan
    result = gs.sam(gs.Dataset(values, STUDY.data.samples, values[[]]), response, permutations=20, **options)
    result = gs.load(result.save(tmp_path / "saved"))
    assert np.isnan(close_ups.heatmap(result, ["g1", "g2", "g3"]).cells.values).sum() == 4
    with opened(result, address="#gene=g1") as page:
        assert page.locator("#close-ups circle").count() == 21
        assert "3 of 24 values are missing" in page.inner_text("#close-ups") and "NaN" not in page.inner_html("main")
        assert read(page, "members")["gaps"].tolist() == ["3"]
        charts = close_ups.create_response_charts(result, ["g1"], 0.05)
        assert len(charts) == 1 + isinstance(response, gs.Survival)
        for drawn, chart in zip(page.evaluate(CLOSE_UPS), charts, strict=True):
            assert_same_figure(drawn, chart)


def test_close_up_follows_a_region_whose_ends_move(opened):
    classes, effects = (
        np.arange(20) % 2,
        np.tile([3, 3, 0.5, 0.5, 0, 0, 0, 0] + [0] * 12, 20) * np.repeat([1, -1] * 10, 20),
    )
    values = np.random.default_rng(0).normal(size=(400, 20)) + np.outer(effects, classes)
    loci = gs.regions(np.ones(400, dtype=int), 100 * np.arange(1, 401) + 10_000 * (np.arange(400) // 10))
    result = gs.cluster_score(values, gs.TwoClass(classes), clusters=loci, permutations=200)
    strict, loose = result.regions(0.05), result.regions(0.5)
    name = next(name for name in strict.index if name not in loose.index)
    (expected,) = (other for other, genes in loose["genes"].items() if strict["genes"][name][0] in genes)
    with opened(result, address=f"#fdr=0.05&region={name}") as page:
        slide(page, 32)
        assert page.inner_text("#chosen") == f"Region {expected}" and "not a called" not in page.inner_text("#about")
        slide(page, 7)
        assert page.inner_text("#chosen") == f"Region {name}"


def test_regions_have_symbols_and_positions_and_are_found_by_locus(opened):
    x, response, loci = along_a_genome()
    data = gs.Dataset(x, pd.DataFrame(index=x.columns), pd.DataFrame({"symbol": "SYM" + loci["chr"]}).set_axis(x.index))
    result = gs.cluster_score(data, response, clusters=gs.regions(loci["chr"], loci["pos"]), permutations=100)
    region = result.regions().iloc[0]
    with opened(result) as page:
        page.fill("#groups-search", f"{region['chromosome']}:{region['start'] + 1:,}")
        assert read(page, "groups")[["region", "genes"]].to_numpy().tolist() == [
            [region.name, "SYM" + region["chromosome"]]
        ]
        page.fill("#genes-search", region.name.removeprefix("chr"))
        probes = read(page)
        assert set(probes["id"]) == set(region["genes"]) and f"{region['start']:,}" in probes["position"].tolist()
        assert page.inner_text("#gene-section h2") == "Probes"


def test_screen_exports_and_draws_only_called_genes(opened):
    noise = gs.Quantitative(np.random.default_rng(2).normal(size=24))
    result = gs.screen(STUDY.data, {"class": STUDY.response, "noise": noise}, permutations=100)
    assert result.counts(0.01)["called"]["noise"] == 0 < result.counts(0.01)["called"]["class"]
    expected = result.significant(0.01).index.tolist()
    with opened(result, address="#fdr=0.01&response=class") as page:
        assert copy_ids(page, "members") == expected
        page.fill("#genes-search", "class")
        assert copy_ids(page, "genes") == expected
        press(page, "#groups td button:text-is('noise')")
        assert page.inner_text("#about") == "No gene is called for it at this FDR."
        assert not page.locator("#close-ups figure").count() and copy_ids(page, "members") == []


def test_without_calls_the_export_needs_a_request_and_the_slider_stays(opened):
    null = gs.simulate(300, 24, modules=0)
    with opened(gs.sam(null.data, null.response, permutations=50)) as page:
        assert copy_ids(page, "genes") == [] and "no called row to export" in page.inner_text("#genes-status")
        page.check("#genes-uncalled")
        name, text = downloaded(page, "#genes-box [data-take=tsv]")
        assert name.startswith("with_uncalled_genes") and len(pd.read_csv(io.BytesIO(text), sep="\t")) == 300
    with opened(gs.sam(STUDY.data, STUDY.response, permutations=20)) as page:
        boxes, findings = [], []
        for stop in (32, 0):
            slide(page, stop)
            boxes.append(page.locator("#fdr").bounding_box())
            findings.append(page.is_visible("#nothing"))
        assert findings == [False, True] and boxes[0] == boxes[1]


def test_set_close_up_states_its_direction_and_leads_with_it(opened):
    result = create_set_result()
    leading = result.sets["leading_genes"][SET_NAMES[0]]
    with opened(result, "desktop", f"#set={SET_NAMES[0]}") as page:
        assert re.search(
            rf"higher in AML\. q_value .+; q_mean .+ Leading genes: {leading[0]},", page.inner_text("#about")
        )
        members = read(page, "members")["id"].tolist()
        assert members[0] == leading[0] and {"g0", "g1", "g2"} <= set(members[-5:])
        assert_same_figure(page.evaluate(CLOSE_UPS)[0], close_ups.heatmap(result, SET_NAMES[0]))
        box = page.locator("#groups th:has-text('leading_genes')").bounding_box()
        assert box["x"] + box["width"] < 1280
        drawing = ElementTree.fromstring(downloaded(page, "#close-ups [aria-label$='as SVG']")[1])
        assert drawing.find(".//{*}image") is None
        assert sum(path.get("d").count("z") for path in drawing.find("{*}g")) == 60 * 24


def test_sets_are_listed_by_mean_searched_by_words_and_readable_on_a_phone(opened):
    result = create_set_result()
    expected = result.sets.query("q_mean <= 0.05").index
    assert len(expected) > len(result.significant())
    with opened(result) as page:
        page.select_option("#groups-test", "mean")
        assert sorted(copy_ids(page, "groups")) == sorted(expected)
        is_clipped = "cells => cells.some(cell => cell.scrollWidth > cell.clientWidth + 1)"
        assert not page.locator("#groups td, #groups td button").evaluate_all(is_clipped)
        page.fill("#groups-search", "mitotic spindle")
        assert read(page, "groups")["set"].tolist() == SET_NAMES[2:]
        page.fill("#genes-search", "g10, G200")
        assert sorted(read(page)["id"]) == ["g10", "g200"]


def test_print_states_the_filter_in_readable_type(opened):
    with opened(clustered(), "desktop") as page:
        page.fill("#genes-search", "g1")
        page.emulate_media(media="print")
        assert "Filtered by the search “g1”" in page.inner_text("#genes-status")
        assert page.evaluate("parseFloat(getComputedStyle(document.querySelector('#genes td')).fontSize)") > 10.5
        page.emulate_media(media="screen")


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="reading a PDF needs Poppler")
def test_every_printed_page_of_a_table_has_its_header(opened):
    with opened(clustered(), "desktop") as page:
        page.check("#genes-uncalled")
        pdf = page.pdf(prefer_css_page_size=True)
    text = subprocess.run(
        ["pdftotext", "-layout", "-", "-"], input=pdf, capture_output=True, check=True
    ).stdout.decode()
    table_pages = [each for each in text.split("\f") if re.search(r"^ *g\d+ +(no|higher in)", each, re.MULTILINE)]
    assert len(table_pages) > 3 and all(re.search(r"id +called +q_value", each) for each in table_pages)


def test_several_classes_name_the_highest(opened):
    values, classes = STUDY.data.values.copy(), np.array(list("abc"))[np.arange(24) % 3]
    values.loc["g7"] += 9 * (classes == "b") - 9 * (classes == "c")
    result = gs.sam(values, gs.MultiClass(classes), permutations=50)
    assert re.search(r"g7 .* b +c\n", result.summary() + "\n")
    with opened(result) as page:
        assert read(page).loc[0, ["id", "highest_in", "lowest_in"]].tolist() == ["g7", "b", "c"]
