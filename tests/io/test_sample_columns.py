"""Without a sample table, a table must be plainly one column per sample."""

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from tests.tables import assert_study, before, read, tsv

RNG = np.random.default_rng(0)
NAMES = [f"m{number}" for number in range(1, 9)]
LEVELS = RNG.normal(0, 2, (200, 1))


def simulate_logs(names=NAMES, noise=0.5):
    ids = pd.Index([f"G{row}" for row in range(200)], name="gene")
    return pd.DataFrame(20 + LEVELS + RNG.normal(0, noise, (200, len(names))), ids, names).round(3)


LOGS = simulate_logs()
COUNTS = np.exp(LOGS - 14).astype(int)
AMBIGUOUS = {
    "residue numbers": before(LOGS, Site=RNG.integers(1, 900, 200)),
    "a constant": before(COUNTS, Multiplicity=1),
    "fractions among counts": COUNTS.assign(purity=RNG.random(200)),
    "an unrelated column on the same scale": before(LOGS, pI=RNG.permutation(LOGS["m1"])),
    "a series of counts": before(LOGS, **{f"hits{number}": RNG.integers(1, 30, 200) for number in (1, 2)}),
    "an uncorrelated column of another distribution": before(LOGS - LEVELS, pI=RNG.uniform(15, 25, 200)),
    "alleles": COUNTS.add_suffix("_ref").join(np.exp(simulate_logs() - 14).astype(int).add_suffix("_alt")),
    "row sums, by their values": COUNTS.assign(Total_counts=COUNTS.sum(axis=1)),
    "row means, by their values": LOGS.assign(meanExpr=LOGS.mean(axis=1).round(3)),
    "row maxima": LOGS.assign(rowMaxs=LOGS.max(axis=1)),
    "R's row medians": LOGS.assign(rowMedians=LOGS.median(axis=1)),
    "group means": LOGS.assign(ctrl_mean=LOGS.iloc[:, :4].mean(axis=1)),
    "a second measure, by its word": LOGS.add_suffix("_area").join(simulate_logs().add_suffix("_height")),
    "a second measure, by its correlation": LOGS.join((LOGS + RNG.normal(0, 0.2, LOGS.shape)).add_prefix("dx.")),
    "a second measure, by its values": COUNTS.add_suffix(" n").join((COUNTS / COUNTS.sum()).add_suffix(" rel")),
    "a monotonic copy": COUNTS.add_suffix(".ab").join((2 * COUNTS).add_suffix(".cd")),
    "totals beside a known tool's signature": before(
        LOGS, **{"Protein Probability": 1, "Total Intensity": 9.5, "Unique Intensity": LOGS.sum(axis=1)}
    ),
}


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_ambiguous_columns_need_a_sample_table(name):
    table = AMBIGUOUS[name]
    with pytest.raises(gs.InputError, match=r"not plainly one column per sample.*--samples"):
        read(table)
    samples = [next(title for title in table if sample in title) for sample in NAMES]
    assert_study(read(table, "sample\tarm\n" + "".join(f"{sample}\ta\n" for sample in samples)), table[samples])


@pytest.mark.parametrize(
    "names",
    [
        ["Alice", "Bob", "Carol", "Dan"],
        ["MCF7", "T47D", "SUM149", "SUM159"],
        ["P1_mock", "P2_mock", "P1_CoV", "P2_CoV"],
        ["0 min", "10 min", "30 min", "untreated"],
        ["ko1", "ko2", "ko3", "wt1", "wt2", "pool"],
        [f"{genotype}_{diet}_{number}" for genotype in ("ko", "wt") for diet in ("chow", "fat") for number in (1, 2)],
        ["a", "b", "c", "a_treated", "b_treated", "c_treated"],
        ["p1_norm", "p2_norm", "p1_tumour", "p2_tumour"],
        ["log1", "log2", "stationary1", "stationary2"],
        ["total RNA 1", "total RNA 2", "polysome 1", "polysome 2"],
    ],
)
def test_plain_tables_are_read_at_unequal_depths(names):
    counts = (np.exp(simulate_logs(names) - 15) * np.geomspace(1, 8, len(names))).astype(int)
    assert_study(read(counts), counts)


def test_paired_samples_and_technical_replicates_are_read():
    subjects = simulate_logs(["P1", "P2", "P3"])
    for suffixes in (["_pre", "_post"], ["_rep1", "_rep2"]):
        table = pd.concat([(subjects + RNG.normal(0, 0.2, subjects.shape)).add_suffix(s) for s in suffixes], axis=1)
        assert_study(read(table), table)


def test_a_table_without_ids_loses_no_sample():
    with pytest.raises(gs.InputError, match="Add a column of ids"):
        read(tsv(COUNTS, index=False))


def test_text_is_an_error_only_in_columns_that_the_sample_table_lists():
    table, samples = before(LOGS, band=["0"] * 150 + ["2 A1"] * 50), "sample\tarm\n" + "\ta\n".join([*NAMES, ""])
    assert_study(read(table, samples), LOGS)
    with pytest.raises(gs.InputError, match="'2 A1' where a number belongs"):
        read(table, samples + "band\ta\n")


def test_constant_first_column_is_not_the_ids():
    assert_study(read(tsv(before(LOGS, Checked="FALSE", Sequence=LOGS.index), index=False)), LOGS)


@pytest.mark.parametrize(
    ("first_lines", "message"), [("Project,NPX Manager\nNPX data,\n", "Olink"), ("^HEADER\n!Version\t1.2\n", "ADAT")]
)
def test_vendor_exports_are_named(first_lines, message):
    with pytest.raises(gs.InputError, match=message):
        read(first_lines + tsv(LOGS))
