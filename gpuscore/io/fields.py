"""Parsing a field as a number or a missing value."""

import re
from collections.abc import Iterable, Sequence

from gpuscore._util.errors import InputError

#: Missing in any column. The rest could name a class, and are missing only among numbers.
ALWAYS_MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "<NA>"})
MISSING = ALWAYS_MISSING | {"na", "NAN", "null", "NULL", "None", "-", "--", ".", "?", "n.a.", "N.A.", "n. def."}
MISSING |= {"Filtered", "#DIV/0!", "#NUM!", "#VALUE!"}

#: Thousands separated by spaces or apostrophes, which are unambiguous.
_SPACED = re.compile(r"[-+−]?[1-9]\d{0,2}([ \u00a0\u202f'’]\d{3})+([.,]\d+)?")
_NUMBER = re.compile(rf"[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?|{_SPACED.pattern}", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def is_mostly_numeric(fields: Iterable[str]) -> bool:
    """Also true of a column with no values."""
    present = [field for field in fields if field not in MISSING]
    return 2 * len(list(filter(_NUMBER.fullmatch, present))) >= len(present)


def is_row_numbering(fields: Sequence[str]) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..."""
    return len(fields) > 1 and any(all(f == str(n) for n, f in enumerate(fields, first)) for first in (0, 1))


def find_decimal_mark(fields: Iterable[str], separator: str | None, source: object) -> str:
    """Return the decimal mark of `fields`. Refuse one that could also be a thousands separator."""
    numbers = list(filter(_NUMBER.fullmatch, fields))
    commas, points = ([field for field in numbers if mark in field] for mark in ",.")
    if commas:
        is_ambiguous = bool(points) or all(map(_GROUPED[","].fullmatch, commas))
    else:  # 2.850 beside 950 may be thousands. Semicolons come from locales that write them so.
        is_grouped = len(points) >= (1 if separator == ";" else 10) and all(map(_GROUPED["."].fullmatch, points))
        is_ambiguous = is_grouped and any(re.fullmatch(r"-?[1-9]\d{0,2}", field) for field in numbers)
    if is_ambiguous:
        raise InputError(
            f"{source}: the decimal mark is ambiguous in {(commas or points)[0]!r}. Say which it is with "
            "decimal= (--decimal . or --decimal ,); the other mark may then separate thousands."
        )
    return "," if commas else "."


def parse_number(field: str, decimal: str, allow_thousands: bool) -> float:
    """Return NaN for a missing value. Raise ValueError for other text."""
    if field in MISSING:
        return float("nan")
    other_mark = "," if decimal == "." else "."
    is_grouped = allow_thousands and _GROUPED[other_mark].fullmatch(field.partition(decimal)[0])
    if (other_mark in field and not is_grouped) or "_" in field:
        raise ValueError(field)
    number = field.replace(other_mark, "").replace(decimal, ".").replace("−", "-")
    return float(re.sub(r"[\s'’]", "", number) if len(field) > 4 and _SPACED.fullmatch(field) else number)
