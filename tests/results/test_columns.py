"""The results and the manual agree with the columns' definitions."""

from fnmatch import fnmatch

import numpy as np
import pandas as pd

import gpuscore as gs
from benchmarks import columns_page, pages
from gpuscore.results import columns
from tests.helpers import make_study


def every_kind_of_result():
    x, two = make_study("two_class")
    x = x.mask(np.eye(*x.shape, dtype=bool)).rename(index={"g2": "g1"})
    several, quantity, survival = (make_study(name)[1] for name in ("multi_class", "quantitative", "survival"))
    for analysis, response, options in (
        (gs.sam, two, {"min_fold_change": 1.2}),
        (gs.sam, two, {"min_effect": 0.2}),
        (gs.sam, survival, {}),
        (gs.cluster_score, several, {"clusters": np.arange(len(x)) % 9}),
        (gs.cat_score, several, {}),
        (gs.car_score, quantity, {}),
    ):
        yield analysis(x, response, permutations=20, **options)
    ids = pd.Index(x.index.unique(), name="id")
    named = gs.Dataset(x[~x.index.duplicated()], pd.DataFrame(), pd.DataFrame({"symbol": "S" + ids}, ids))
    yield gs.set_score(named, two, {"a": "S" + ids[:9]}, permutations=20)
    neighbours = gs.regions(np.ones(len(x)), np.arange(len(x)))
    for response in (two, several, survival):
        yield gs.cluster_score(x, response, clusters=neighbours, permutations=20)
    yield gs.screen(x, {"two": two}, permutations=20).results["two"]


def test_the_defined_columns_are_those_that_are_saved(tmp_path):
    by_file = {"significant": columns.GENES | columns.WHITENED, "clusters": columns.CLUSTERS}
    by_file |= {"sets": columns.SETS, "regions": columns.REGIONS, "modules": columns.CLUSTERS | columns.MODULES}
    by_file |= dict.fromkeys(["delta_table", "miss_rates"], columns.DELTAS)
    unused = {name for defined in by_file.values() for name in defined}
    for result in every_kind_of_result():
        by_file["significant"] = columns.SETS if isinstance(result, gs.SetResult) else columns.GENES | columns.WHITENED
        for path in result.save(tmp_path / "out").glob("*.tsv"):
            for name in pd.read_csv(path, sep="\t").columns[1:] if path.stem in by_file else []:
                matches = {pattern for pattern in by_file[path.stem] if fnmatch(name, pattern)}
                assert matches, (path.name, name)
                unused -= matches
    assert unused == {"delta"}  # It is its tables' index.


def test_the_manual_gives_each_meaning():
    page = (pages.DOCS / "output.md").read_text(encoding="utf-8")
    assert [name for name, table in columns_page.tables().items() if table not in page] == []
