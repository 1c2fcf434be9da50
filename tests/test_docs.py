"""The manual's examples run, and the README's shows its true output."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import gpuscore as gs
from gpuscore.cli import main
from tests.conftest import real_data

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def figures_stay_off_the_screen():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL)


@pytest.mark.parametrize(
    "page",
    ["docs/analyses.md", "docs/claims.md", "docs/designs.md", "docs/whitening.md", "docs/figures.md", "docs/samr.md"],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert len(names["result"].significant()) > 0


def test_the_tutorial_runs_and_shows_what_it_prints(tmp_path, monkeypatch, capsys):
    data = real_data("golub")
    monkeypatch.chdir(tmp_path)
    data.values.to_csv("expression.tsv", sep="\t")
    data.samples.to_csv("samples.tsv", sep="\t")
    for line in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        assert main(line.split()[1:]) == 0
    exec("".join(blocks("docs/tutorial.md", "python")), {})
    printed = capsys.readouterr().out
    assert all(shown in printed for shown in blocks("docs/tutorial.md", "text"))


def test_the_dask_example_runs(tmp_path):
    pytest.importorskip("distributed")
    (tmp_path / "example.py").write_text(blocks("docs/resources.md", "python")[0])
    done = subprocess.run([sys.executable, tmp_path / "example.py"], capture_output=True, text=True, timeout=200)
    assert "Dask worker" in done.stdout, done.stderr


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in gs.__all__ if not re.search(rf"`{name}\b", page)] == []
    assert all(f"`{name}(" in (ROOT / "docs/figures.md").read_text(encoding="utf-8") for name in gs.plots.__all__)


def test_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            assert target.is_file(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.MULTILINE)
                assert anchor in [each.lower().replace(" ", "-") for each in headings], (page.name, anchor)


def test_the_readme_shows_what_its_example_prints(capsys):
    exec(blocks("README.md", "python")[0], {})
    assert capsys.readouterr().out.startswith(blocks("README.md", "text")[0])
