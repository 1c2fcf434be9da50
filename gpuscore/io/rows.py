"""Rows of a matrix that are not genes: counters, summaries, labels, decoys and contaminants."""

import re
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Bools
from gpuscore._util.errors import InputError, counted, listing
from gpuscore.io.conventions import COUNTER_ROW, DECOY_ROW, FLAG, LABEL_ROW, SUMMARY_ROW, is_titled
from gpuscore.io.fields import MISSING
from gpuscore.io.sample_table import parse_variables
from gpuscore.model.matrix import Dataset, label_text

#: What spreadsheets make of MARCH1, SEPT7 and similar symbols.
_DATE = r"\d{4}-\d\d-\d\d( 00:00:00)?|\d\d?[/.]\d\d?[/.]20\d\d|\d\d?-(jan|feb|mar|apr|sep|oct|nov|dec)(-\d\d)?"
_DATE += r"|(?-i:(Mar|Sep|Dec)-\d\d)"
#: A column with a minus sign holds strands, not flags.
_FLAG_VALUES = {"+", "true", "false", *map(str.lower, MISSING - {"-"})}


def drop_non_gene_rows(data: Dataset, source: object) -> Dataset:
    ids, notes, patterns = data.values.index, [], (COUNTER_ROW.pattern, DECOY_ROW.pattern, _DATE)
    # One pass over the ids settles the usual file, in which nothing matches.
    found = ids.str.fullmatch("|".join(patterns), case=False)
    counters, decoys, dates = (np.array(ids.str.fullmatch(p, case=False) if found.any() else found) for p in patterns)
    for title, column in data.genes.items():
        if is_titled(FLAG, title) and set(flags := column.str.lower()) <= _FLAG_VALUES:
            decoys |= flags.isin(["+", "true"]).to_numpy()
    counters |= _match_last_rows(ids, SUMMARY_ROW)
    labels = _match_last_rows(ids, LABEL_ROW) | _match_last_rows(ids[::-1], LABEL_ROW)[::-1]
    for rows, kind in ((counters, "counters or summaries"), (decoys, "decoys, contaminants or flagged")):
        if rows.any():
            notes.append(f"Left out {counted(int(rows.sum()), 'row')} as {kind}: {listing(ids[rows], 5)}.")
    if labels.any():
        notes.append(f"Took {listing(ids[labels])} as describing the samples, not as genes.")
        codes = data.values[labels].T.map(label_text).set_axis(data.samples.index)
        data = replace(data, samples=pd.concat([data.samples, parse_variables(codes, source)[0]], axis=1))
    if dates.any():
        notes.append(
            f"Found {counted(int(dates.sum()), 'id')} in the form of a date: {listing(ids[dates], 5)}. A spreadsheet "
            "may have made them of names such as MARCH1 or SEPT7; restore those from the original file."
        )
    if not len(kept := np.flatnonzero(~(counters | labels | decoys))):
        raise InputError(f"{source} has no genes. {' '.join(notes)}")
    index = slice(kept[0], kept[-1] + 1) if kept[-1] - kept[0] < len(kept) else kept  # A slice copies nothing.
    return replace(data, values=data.values.iloc[index], genes=data.genes.iloc[index], notes=(*data.notes, *notes))


def _match_last_rows(ids: pd.Index, pattern: re.Pattern[str]) -> Bools:
    return np.arange(len(ids))[::-1] < len(list(takewhile(pattern.fullmatch, ids[:-21:-1])))
