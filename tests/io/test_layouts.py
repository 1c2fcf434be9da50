"""Which column holds the ids, which rows are genes, and which columns are samples."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from tests.tables import NAMES, TABLE, X, assert_study, before, named, notes, read, tsv

NUMBERS = np.arange(len(X))
HEADER, BODY = tsv(X).split("\n", 1)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flat(**columns):
    return tsv(before(**columns), index=False)


def below_header(*rows):
    return "\n".join([HEADER, *("\t".join(row) for row in rows), BODY])


def with_rows(ids, place):
    extra = pd.DataFrame(7, pd.Index(ids, name="gene"), NAMES)
    return pd.concat([X[:place], extra, X[place:]])


def measured(wanted, *others, **about):
    """`X` under the first template, among other values under the rest."""
    blocks = [named(template, X + 1000 * place) for place, template in enumerate(others, 1)]
    blocks.insert(len(blocks) // 2, named(wanted))
    columns = [block.iloc[:, place] for place in range(len(NAMES)) for block in blocks]
    return before(pd.concat(columns, axis=1), **about)


IDS = {
    "R's row numbers": X.reset_index().set_axis(NUMBERS + 1).to_csv(),
    "write.table's": X.reset_index().set_axis(NUMBERS + 1).to_csv(sep=" ", index_label=False),
    "pandas' twice": flat(**{"": NUMBERS, "Unnamed: 0": NUMBERS, "gene": X.index}),
    "filtered rows": flat(**{"": 3 * NUMBERS + 2, "gene_id": X.index}),
    "before an unknown title": flat(**{"No.": NUMBERS + 1, "locus": X.index}),
    "BED": flat(**{"#Chr": "1", "start": NUMBERS, "end": NUMBERS + 1, "pid": X.index, "gid": "g", "strand": "+"}),
    "an id that counts": flat(id=NUMBERS + 1, gene=X.index),
    "sorted rows": flat(**{"": NUMBERS[::-1] + 1, "symbol": X.index}),
    "after counts": tsv(X.assign(gene=X.index), index=False),
    "after flags": flat(Checked="FALSE", Master="Master Protein", Accession=X.index),
    "GTEx": "#1.3\n12\t6\t2\t0\n" + flat(id=NUMBERS, Name=X.index, Description="x"),
    "a commented header": "# made today\n#" + tsv(X),
    "a section": "[Header]\nA\t1\nB\t2\n[Sample Probe Profile]\n" + tsv(X),
}
ROWS = {
    "STAR, sorted": with_rows(["N_ambiguous", "N_multimapping", "N_noFeature", "N_unmapped"], 5),
    "HTSeq, first": with_rows(["__no_feature", "__ambiguous", "__too_low_aQual"], 0),
    "old HTSeq": with_rows(["no_feature", "not_aligned"], 12),
    "DEXSeq": with_rows(["_empty", "_ambiguous_readpair_position"], 12),
    "HUMAnN": with_rows(["READS_UNMAPPED", "UNINTEGRATED|g__Alpha"], 0),
    "decoys": with_rows(["REV__P1", "CON__P2;CON__P3", "rev_sp|P4|X", "Cont_P5", "sp|Cont_P6|X"], 3),
    "flagged": with_rows(["P1"], 2).assign(Reverse=["", "", "+", *[""] * 10], Contaminant=""),
    "contaminant": before(with_rows(["P1"], 0), Contaminant=[True, *[False] * 12]),
    "a mean": with_rows(["Total", "Mean"], 12),
    "a second header": below_header(["gene_id", *["normalized_count"] * 6]),
    "units": below_header(["", *["counts"] * 6]),
}
MEASURES = {
    "MaxQuant": measured("LFQ intensity {}", "Intensity {}", "iBAQ {}", "Sequence coverage {} [%]", Score=2.5),
    "MaxQuant through R": measured("LFQ.intensity.{}", "Razor...unique.peptides.{}", "Intensity.{}", Peptides=3),
    "MaxQuant without LFQ": measured("Intensity {}", "MS/MS count {}", **{"Protein IDs": "P", "Intensity": 9}),
    "TMT": measured("Reporter intensity corrected {}", "Reporter intensity {}", "Reporter intensity count {}"),
    "FragPipe": measured("{} MaxLFQ Intensity", "{} Intensity", "{} Unique Spectral Count", "{} Spectral Count"),
    "TMT-Integrator": measured("{}", NumberPSM=4, MaxPepProb=0.9, ReferenceIntensity=20.5),
    "Discoverer": measured("Abundances (Normalized): {}", "Abundance: {}", "Abundances Count: {}", **{"# AAs": 5}),
    "DIA-NN": measured("C:\\runs\\{}.d", Proteotypic=1, **{"Precursor.Charge": 2}),
    "Spectronaut": measured("[1] {}.raw.PG.Quantity", "[1] {}.raw.PG.NrOfPrecursorsIdentified", **{"PG.Qvalue": 0}),
    "GenomeStudio": measured("{}.AVG_Signal", "{}.Detection Pval", "{}.BEAD_STDERR", "{}.Avg_NBEADS", ProbeID=5),
    "BeadStudio": measured("AVG_Signal-{}", "Detection-{}"),
    "methylation": measured("{}.AVG_Beta", "{}.Intensity", "{}.Signal_A", "{}.Detection Pval"),
    "unnamed p-values": measured("{}", "Detection Pval"),
    "numbered p-values": measured("{}", "Detection.Pval.{}").rename(columns=lambda name: name.replace(".m", ".")),
    "p-values of raw files": measured("{}.raw", "Detection Pval"),
    "named p-values": measured("{}", "{}_pval"),
    "counts and FPKM": measured("{}_count", "{}_FPKM"),
    "two header rows": "\n".join(
        [
            "\t".join(["Hybridization REF", *np.repeat(NAMES, 2)]),
            "gene" + "\traw_count\tscaled_estimate" * 6,
            tsv(measured("{}", "other {}"), header=False),
        ]
    ),
}


@pytest.mark.parametrize("table", [None, TABLE], ids=["alone", "with a table"])
@pytest.mark.parametrize("form", [*IDS, *ROWS, *MEASURES])
def test_other_tools_tables_give_the_study(form, table):
    data = read((IDS | ROWS | MEASURES)[form], table)
    assert_study(data, X, table)
    assert data.notes or form in ("a commented header", "a section", "after counts")


@pytest.mark.parametrize(
    "ids",
    [
        [
            "REV1",
            "REV3L",
            "CON",
            "N",
            "Rev_1",
            "P1;CON__P2",
            "unassigned_gene_1",
            "Total",
            "class",
            "AGE",
            "SUMO1",
            "MAX",
        ],
        [str(number) for number in (1, 2, 3, 9, 10, 12, 13, 14, 15, 16, 18, 19)],
    ],
)
def test_genes_that_resemble_something_else_stay(ids):
    x = X.set_axis(pd.Index(ids, name=""))
    data = read(before(x, symbol=X.index, Reverse=["+", "-"] * 6))
    assert_study(data, x)
    assert not data.notes


@pytest.mark.parametrize(
    "names",
    [
        ["norm_1", "norm_2", "norm_3", "tumour_1", "tumour_2", "tumour_3"],
        ["Intensity low", "Intensity high", "dark 1", "dark 2", "Signal 1", "Peptides 1"],
        ["Peptides 1", "Peptides 2", "Peptides 3", "Vehicle 1", "Vehicle 2", "Vehicle 3"],
        ["a", "b", "c", "a_treated", "b_treated", "c_treated"],
        ["RT", "t", "B", "score", "mass", "Max"],
        ["0", "2", "4", "8", "16", "24"],
    ],
)
def test_samples_that_resemble_something_else_stay(names):
    data = read(named(names))
    assert_study(data)
    assert data.values.columns.tolist() == names


def test_the_sample_table_chooses_a_measure():
    x = measured("Intensity {}", "LFQ intensity {}")
    assert_study(read(x, named("Intensity {}", TABLE)), X, TABLE)
    assert_study(read(measured("{}", "{}_norm"), TABLE), X, TABLE)
    both = ["p1", "p2", "p3", "p1_norm", "p2_norm", "p3_norm"]
    assert_study(read(named(both), named(both, TABLE)), X, TABLE)


def test_a_rescaled_copy_is_known_under_any_title():
    x = gs.simulate(60, 8).data.values
    raw, other = x.iloc[:, :4], x.iloc[:, 4:].set_axis(x.columns[:4] + "_adj", axis=1)
    assert read(raw.join(other)).values.shape == (60, 8)
    with pytest.raises(gs.InputError, match="several measures"):
        read(raw.join((raw * 1.5).add_suffix("_adj")))


def test_samples_are_named_without_their_measure():
    data = read(MEASURES["MaxQuant"])
    assert data.values.columns.tolist() == NAMES and "took 'LFQ intensity'" in notes(data)


def test_rows_that_describe_the_samples():
    codes = [0, 1, 1, 0, 1, 0]
    data = read(below_header(["Label", *map(str, codes)], ["arm", *TABLE["arm"]]) + "batch\t1\t1\t1\t2\t2\t2\n")
    assert_study(data, X, TABLE[["arm"]].assign(Label=codes, batch=[1, 1, 1, 2, 2, 2]))
    in_rows = before(X.T.rename_axis("Sample"), Label=codes)
    assert_study(read(in_rows), X, TABLE[[]].assign(Label=codes))
    assert_study(read(X.rename(columns={"m2": "Treatment"}).rename_axis("Sample")))


def test_regions_without_names():
    data = read(flat(chrom="chr2", start=NUMBERS, end=NUMBERS + 50))
    assert_study(data, X.set_axis([f"chr2:{start}-{start + 50}" for start in NUMBERS]))


def test_ids_that_became_dates_are_noted():
    X.rename({"G1": date(2021, 3, 1)}).to_excel("x.xlsx")
    assert "1 id in the form of a date: '2021-03-01" in notes(gs.read("x.xlsx"))
    assert "'2-Sep'" in notes(read(X.rename({"G1": "2-Sep"})))


LONG = X.melt(var_name="sample", ignore_index=False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BODY, "row of values"),
        (tsv((X / 7).assign(**dict.fromkeys(NAMES[:4], 0)), header=False), "row of values"),
        (tsv(with_rows(["N_unmapped"], 0).iloc[:, :3], header=False), "no header.*one sample"),
        (measured("{}", "norm.{}"), "several measures.*sample table"),
        (measured("{} Methylated signal", "{} Unmethylated signal", "{} Detection Pval"), "several measures"),
        (measured("{}", "{}_TPM"), "several measures"),
        (named(["Length", "EffectiveLength", "TPM", "NumReads", "FPKM", "expected_count"]), "one sample"),
        (LONG, "long table"),
        (LONG.rename(columns={"sample": "mouse", "value": "level"}), "long table"),
        (LONG.reset_index().set_index("sample").assign(se=0.5, n=3), "long table"),
        (below_header(["G99", *["n.d."] * 6]), "'n.d.' where a number belongs"),
    ],
)
def test_what_is_ambiguous_or_no_matrix_is_refused(content, message):
    with pytest.raises(gs.InputError, match=message):
        read(content)


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("cells", [('"a', "b", '"c'), ('"a', 'b"', "c"), ("a", "b", '"c'), ('"a', "b", '5"')])
def test_stray_quotes_lose_no_row(cells, last, separator):
    text = ["x"] * 9 + ["Q0", "Q1", "Q2"]
    content = (X.assign(text=text) if last else before(text=text)).to_csv(sep=separator, lineterminator="\n")
    data = read(re.sub(r"Q(\d)", lambda match: cells[int(match[1])], content))
    assert_study(data)
    assert data.genes["text"].str.strip('"').tolist()[9:] == [cell.strip('"') for cell in cells]


GAPS = X.mask(np.isin(np.arange(72).reshape(12, 6), [11, 28, 29, 38]))
TRIMMED = re.sub(r"\t+\n", "\n", tsv(GAPS))


def test_trimmed_rows_end_in_gaps():
    data = read(TRIMMED)
    assert_study(data, GAPS)
    assert "end of 2 rows" in notes(data)


@pytest.mark.parametrize(
    "content",
    [
        TRIMMED[:-9],
        tsv(X)[:-9] + "\n",
        tsv(X) + "Made by hand\nin May\n",
        tsv(X).rpartition("\t")[0] + "\t",
        re.sub(r"(G4\t)\d+\t", r"\1", tsv(X)),
        re.sub(r"(G[78]\t)[\d.]+\t", r"\1", tsv(GAPS)),
        re.sub(r"(G[78]\t)[\d.]+\t", r"\1", tsv(GAPS, na_rep="NA")),
        tsv(X).replace("gene\t", "gene\tname\t"),
    ],
)
def test_other_short_rows_are_refused(content):
    with pytest.raises(gs.InputError, match=r"complete|cut off"):
        read(content)


@pytest.mark.parametrize("gap", ["Filtered", "#DIV/0!", "n. def."])
def test_other_tools_gaps(gap):
    assert_study(read(tsv(GAPS, na_rep=gap)), GAPS)


def test_thousands_between_spaces():
    x = X * 1001.5
    assert_study(read(x.map(lambda value: f"{value:,}".replace(",", "\u202f").replace(".", ","))), x)
