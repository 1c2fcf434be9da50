"""Which column of a matrix the ids of gene sets are matched to."""

import numpy as np
import pandas as pd
import pytest

import gpuscore as gs
from gpuscore.clusters.id_matching import match_ids
from gpuscore.model.matrix import Matrix

ROW_NUMBERS = np.arange(1, 301).astype(str)
ENTREZ_IDS = (np.random.default_rng(0).permutation(450)[:300] + 1).astype(str)
SYMBOLS = np.array([f"G{row}" for row in range(300)])


def match_rows(requested, ids, column=None, **annotations):
    matrix = Matrix(np.zeros((len(ids), 2)), pd.Index(ids, name="id"), None, pd.DataFrame(annotations, ids))
    return match_ids(np.array(requested, dtype=object), matrix, column).rows.tolist()


def test_entrez_ids_skip_row_numbers_and_lengths():
    assert match_rows(ENTREZ_IDS[:90], ROW_NUMBERS, Length=ENTREZ_IDS[::-1], Entrez=ENTREZ_IDS) == [*range(90)]


def test_entrez_ids_without_their_column_are_refused_unless_named():
    with pytest.raises(gs.InputError, match=r"row numbers.*match='id'"):
        match_rows(ENTREZ_IDS, ROW_NUMBERS)
    assert match_rows(["7", "9", "999"], ROW_NUMBERS, "id") == [6, 8]
    assert match_rows([7, 9, 9], ROW_NUMBERS) == [6, 8, 8]


def test_the_column_with_the_most_matches_wins():
    old_symbols = np.where(np.arange(300) < 200, SYMBOLS, np.strings.add("old", SYMBOLS))
    assert match_rows(SYMBOLS, old_symbols, symbol=SYMBOLS) == [*range(300)]


@pytest.mark.parametrize(
    ("requested", "annotations"),
    [
        (SYMBOLS[:50], {"host": SYMBOLS, "target": SYMBOLS[::-1]}),
        (ROW_NUMBERS[:200], {"Entrez": ENTREZ_IDS}),
    ],
)
def test_a_tie_between_columns_is_refused(requested, annotations):
    with pytest.raises(gs.InputError, match=r"ambiguous.*match="):
        match_rows(requested, ROW_NUMBERS, **annotations)


def test_columns_that_agree_are_not_a_tie():
    assert match_rows(SYMBOLS[:5], ROW_NUMBERS, symbol=SYMBOLS, name=SYMBOLS) == [*range(5)]


def test_ids_that_list_several_genes_are_split_unless_requested_whole():
    ids = ["P1;P1-2", "P2 /// P3", "sp|P4|X", "P5", "P5;P6"]
    assert match_rows(["P1", "P3", "P4", "P6"], ids) == [0, 1, 2, 4]
    assert match_rows(["P5", "P5;P6"], ids) == [3, 4]


def test_filtered_row_numbers_are_refused():
    with pytest.raises(gs.InputError, match="row numbers"):
        match_rows(ENTREZ_IDS, ROW_NUMBERS[::3])


def test_sparse_entrez_ids_match_sets_that_exceed_them():
    ids = (50 * np.arange(1, 301)).astype(str)
    assert match_rows(ids, ids[:100]) == [*range(100)]


def test_entrez_ids_written_as_floats_match():
    assert match_rows(ENTREZ_IDS[:90], SYMBOLS, Entrez=np.strings.add(ENTREZ_IDS, ".0")) == [*range(90)]


def test_one_more_match_does_not_select_a_column_of_other_genes():
    with pytest.raises(gs.InputError, match=r"ambiguous.*'nearest_gene'.*'id'"):
        match_rows(SYMBOLS[:100], ["old", *SYMBOLS[1:]], nearest_gene=np.roll(SYMBOLS, 1))
