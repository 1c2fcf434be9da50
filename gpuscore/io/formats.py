"""The field's formats, each recognized by its first rows and described as a `Layout`."""

import re
from collections import Counter
from itertools import accumulate, islice, takewhile

from gpuscore._util.errors import InputError
from gpuscore.io.conventions import GENE_ID, is_titled, normalize_title
from gpuscore.io.fields import is_number, is_row_numbering
from gpuscore.io.grid import Grid, Layout, Row


def find_special_layout(grid: Grid) -> Layout | None:
    if not (head := grid.get_head()):
        raise InputError(f"{grid.path} is empty.")
    first = head[0].fields
    if first[0].startswith(("!Series_", "!Sample_", "!series_")):
        return _find_geo_layout(grid)
    if first[0] in ("#1.2", "#1.3"):
        return _find_gct_layout(grid)
    if any(row.fields[0].startswith("#!{Type}") for row in head):
        return _find_perseus_layout(grid)
    if "GWEIGHT" in first or first[0] == "GID":
        return _find_pcl_layout(grid)
    if len(first) > 3 and not any(first[:2]) and all(map(_SAM_RESPONSE.fullmatch, filter(None, first[2:]))):
        return _find_sam_layout(grid)
    return None


def _list_columns(names: list[str], first: int) -> list[int]:
    return [column for column in range(first, len(names)) if names[column]]


def _find_geo_layout(grid: Grid) -> Layout:
    """Each `key: value` characteristic becomes a variable. Samples need not list them in the same order."""
    first_rows = islice(grid.iter_rows(), 10_000)
    preamble = list(takewhile(lambda row: row.fields[0] != "!series_matrix_table_begin", first_rows))
    head = grid.get_head(len(preamble) + 1)
    if len(head) < 2 or len(preamble) == 10_000:
        raise grid.make_error(preamble[-1], "the file is cut off before its table. Fetch it again.")
    names, end = head[0].fields, "!series_matrix_table_end"
    if head[1].fields[0] == end:
        raise grid.make_error(head[1], "this GEO matrix has no rows, as for sequencing. Use its supplementary file.")
    samples = _list_columns(names, 1)
    variables: dict[str, list[str]] = {}
    for row in preamble:
        kind = row.fields[0].removeprefix("!Sample_")
        if kind == "title" or kind.startswith(("characteristics", "source_name")):
            channel = " (ch2)" if kind.endswith("ch2") else ""
            for index, column in enumerate(samples):
                key, colon, value = row.get(column).partition(":")
                if not colon or not kind.startswith("characteristics"):
                    key, value = kind.removesuffix("_ch1").removesuffix("_ch2"), row.get(column)
                if value:
                    fields = variables.setdefault(key.strip() + channel, [""] * len(samples))
                    fields[index] = "; ".join(filter(None, [fields[index], value.strip()]))
    # Titles often tell the groups apart, and differ within them only by a replicate's number.
    replicate = re.compile(r"(?i)[\W_]*((biological )?rep(licate)?)?[\W_]*\d+$")
    groups = [replicate.sub("", title) for title in variables.get("title", [])]
    if len(sizes := Counter(groups)) > 1 and min(sizes.values()) > 1:
        variables["title_group"] = groups
    return Layout("GEO series matrix", len(preamble) + 2, names, samples, [0], variables, end_marker=end)


def _find_gct_layout(grid: Grid) -> Layout:
    head = grid.get_head()
    version, counts = head[0].fields[0], [cell for row in head[1:2] for cell in row.fields if cell]
    counts += ["1", "0"] if version == "#1.2" else []
    if len(head) < 3 or len(counts) != 4 or not all(count.isdecimal() for count in counts):
        raise grid.make_error(head[min(1, len(head) - 1)], "a GCT file has its shape on line 2 and its header on 3.")
    rows, count, annotations, variables = map(int, counts)
    names = head[2].fields
    samples = _list_columns(names, 1 + annotations)
    if len(samples) != count:
        raise grid.make_error(head[1], f"it declares {count:,} samples, but the header names {len(samples):,}.")
    described = islice(grid.iter_rows(3), variables)
    fields = {row.fields[0]: [re.sub("^(-666|na)$", "", row.get(column)) for column in samples] for row in described}
    text, notes = list(range(1 + annotations)), []
    numbered = is_row_numbering([row.fields[0] for row in grid.get_head(3 + variables)])
    if numbered and annotations and normalize_title(names[0]) == "id" and is_titled(GENE_ID, names[1]):
        text[:2], notes = [1, 0], [f"Took the ids from the column {names[1]!r}, since {names[0]!r} numbers the rows."]
    return Layout(f"GCT {version[1:]}", 3 + variables, names, samples, text, fields, notes, rows)


def _find_perseus_layout(grid: Grid) -> Layout:
    head = grid.get_head()
    start = next(index for index, row in enumerate(head) if row.fields[0].startswith("#!{"))
    names = head[start - 1].fields
    marked = list(takewhile(lambda row: row.fields[0].startswith("#"), grid.iter_rows(start)))
    tags = (row.fields[0].removeprefix("#!{").partition("}") for row in marked)
    rows = {label: Row(row.line, [first, *row.fields[1:]]) for row, (label, _, first) in zip(marked, tags, strict=True)}
    if not start or "Type" not in rows:
        raise grid.make_error(marked[0], "a Perseus matrix starts with its header and then its #!{Type} row.")
    samples, texts = ([column for column in range(len(names)) if rows["Type"].get(column) == kind] for kind in "ET")
    if not samples or not texts:
        raise grid.make_error(rows["Type"], "a Perseus matrix needs columns of values (E) and of ids (T).")
    ranks = {"proteinids": 0, "majorityproteinids": 1, "uniprot": 2, "id": 3, "name": 4}
    ids = min(texts, key=lambda column: ranks.get(normalize_title(names[column]), len(ranks)))
    others = [column for column in _list_columns(names, 0) if column != ids and column not in samples]
    variables = {label[2:]: list(map(row.get, samples)) for label, row in rows.items() if label[1:2] == ":"}
    return Layout("Perseus matrix", start + len(marked), names, samples, [ids, *others], variables)


def _find_pcl_layout(grid: Grid) -> Layout:
    """Stanford's PCL, and CDT, which adds the GID column that its GTR refers to."""
    names = grid.get_head()[0].fields
    clustered = names[0] == "GID"
    leading = max((names.index(name) + 1 for name in ("GWEIGHT", "GORDER") if name in names), default=3)
    extra = takewhile(lambda row: row.fields[0] in ("AID", "EWEIGHT", "EORDER"), grid.iter_rows(1))
    text = [1, 0, *range(2, leading)] if clustered else list(range(leading))
    return Layout("CDT" if clustered else "PCL", 1 + len(list(extra)), names, _list_columns(names, leading), text)


_SAM_RESPONSE = re.compile(
    r"(?i)\( *(?P<survival>[\d.]+) *, *(?P<status>[01]) *\)"
    r"|(?P<label>-?[\d.]+)(Block(?P<block>\d+)|Time(?P<time>[\d.]+)(?P<mark>Start|End)?)?"
)


def _find_sam_layout(grid: Grid) -> Layout:
    """The first row holds responses in place of sample names. A gene's name and id come first, in either order."""
    header, *head = grid.get_head()
    samples = _list_columns(header.fields, 2)
    matches = [match for column in samples if (match := _SAM_RESPONSE.fullmatch(header.fields[column]))]
    groups = {name: [match[name] or "" for match in matches] for name in _SAM_RESPONSE.groupindex}
    labels, variables = groups["label"], {}
    if any(groups["survival"]):
        variables = {"time": groups["survival"], "status": groups["status"]}
    elif not all(label.removeprefix("-").isdecimal() for label in labels):
        variables = {"quantity": labels}
    elif sorted(map(int, set(labels))) == sorted(-int(label) for label in set(labels)):
        variables["class"] = ["1" if label[0] == "-" else "2" for label in labels]
        variables["pair"] = [label.lstrip("-") for label in labels]
    else:
        variables = {"class" if min(Counter(labels).values()) > 1 else "quantity": labels}
    if any(groups["block"]):
        variables["block"] = groups["block"]
    if any(groups["time"]):
        starts = [mark.lower() == "start" for mark in groups["mark"]]
        variables |= {"time": groups["time"], "course": list(map(str, accumulate(starts, initial=0)))[1:]}
    columns = [[row.get(column) for row in head] for column in (0, 1)]
    text = sorted([0, 1], key=lambda i: (-len(set(columns[i]) - {""}), all(map(is_number, columns[i]))))
    names = [f"s{column - 1:0{len(str(len(samples)))}}" if name else "" for column, name in enumerate(header.fields)]
    names[text[0]], names[text[1]] = "id", "name"
    return Layout("SAM sheet", 1, names, samples, text, variables)
