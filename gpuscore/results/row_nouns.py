"""What a matrix's rows are, from the format of their ids."""

import re

import pandas as pd

_ID_PATTERNS = {
    # Illumina's methylation and expression arrays, Affymetrix and Agilent.
    "probe": r"cg\d{8}(_\w+)?|ILMN_\d+|\S+_at|A_\d\d_P\d+",
    # UniProt accessions, with any isoform or group; Ensembl and RefSeq proteins.
    "protein": r"((sp|tr)\|)?([OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d([A-Z][A-Z\d]{2}\d){1,2})([-;|].*)?"
    r"|ENS[A-Z]*P\d{11}.*|[NX]P_\d+.*",
}


def infer_row_noun(ids: pd.Index) -> str:
    """Return "probe" or "protein" if most of an evenly spaced subsample of `ids` has such a format, or else "gene"."""
    sample = [str(each) for each in ids[:: len(ids) // 100 + 1]]
    for noun, pattern in _ID_PATTERNS.items():
        if 2 * sum(bool(re.fullmatch(pattern, each)) for each in sample) > len(sample):
            return noun
    return "gene"
