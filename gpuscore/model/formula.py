"""A formula's model matrix, by formulaic. A formula is code: none is ever taken from a file or a saved result."""

import keyword
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpuscore._util.arrays import Floats
from gpuscore._util.errors import InputError, counted, listing
from gpuscore.model.covariates import is_factor
from gpuscore.model.formula_functions import FORMULA_FUNCTIONS
from gpuscore.model.matrix import label_text
from gpuscore.model.samples import categories, control_first, named_column, numbers

_R_SPELLINGS = {
    r"\^": "**",
    r"(?<![\w.])(?:as\.)?factor\(": "C(",
    r"(?<![\w.])TRUE\b": "True",
    r"(?<![\w.])FALSE\b": "False",
}
_COMPARISON = re.compile(r"[=!]=|[<>]|\.isin\(")
#: A variable, and the string or the list that it is compared with.
_LEVEL_COMPARISON = re.compile(r"""(?<![\w.])(`.*?`|\w+)(?:\s*[=!]=\s*(?=["'])|\.isin\()((["']).*?\3|\[.*?\])""")


class Term(NamedTuple):
    name: str
    #: What it is the product of, as written, and the sample table's columns that those use.
    parts: list[str]
    variables: list[str]
    columns: list[int]
    #: Whether all of its parts are factors.
    is_factorial: bool


class ModelMatrix(NamedTuple):
    #: Samples × columns, and their names, such as `group[b]`.
    values: Floats
    names: list[str]
    terms: list[Term]
    #: Each factor's levels, by its name as written.
    levels: dict[str, list[str]]

    def describe(self) -> tuple[str, ...]:
        parts = dict.fromkeys(part for term in self.terms for part in term.parts if part != "1")
        ways = [
            f"{part} as a factor of {counted(len(levels), 'level')} ({listing(levels, 4)})"
            if (levels := self.levels.get(part))
            else f"{part} as a number"
            for part in parts
        ]
        return (f"Took {'; '.join(ways)}.",) if ways else ()


def mentions(text: str, name: str) -> bool:
    """Whether a formula or a test uses this variable. A function, a keyword or a level of that name is no use."""
    text = re.sub(r"""Q\((["'])(.*?)\1\)|(["']).*?\3|\[.*?\]""", lambda found: f"`{found[2] or ''}`", text)
    if f"`{name}`" in text:
        return True
    bare = re.fullmatch(r"[^\W\d][\w.]*", name)
    return bool(bare and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.]|\s*\(|=[^=])", re.sub("`.*?`", "", text)))


def _outside_quotes(text: str, pattern: str, replacement: str) -> str:
    return re.sub(rf"""(`.*?`|".*?"|'.*?'|\[.*?\])|{pattern}""", lambda found: found[1] or replacement, text)


def from_r(text: str) -> str:
    """Within a call, Python would take ^ for "exclusive or"."""
    for pattern, replacement in _R_SPELLINGS.items():
        text = _outside_quotes(text, pattern, replacement)
    return text


def is_in_c(formula: str, name: str) -> bool:
    return bool(re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", from_r(formula)))


def terms_with(formula: str, name: str, names: Iterable[str]) -> list[list[str]]:
    """The parts of each term that uses this variable, of all those `names`."""
    terms = ([part.expr for part in term.factors] for term in _parsed(formula, names))
    return [parts for parts in terms if any(part == name or mentions(part, name) for part in parts)]


@contextmanager
def explained(what: str, advice: str = "") -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:  # It is the user's own code.
        raise InputError(f"Cannot use {what}: {str(error).partition(chr(10))[0].rstrip('.')}.{advice}") from error


def _parsed(formula: str, names: Iterable[str] = ()) -> Any:
    """Of `names`, those that R allows and Python does not, such as cell.type, are quoted."""
    from formulaic import Formula, SimpleFormula

    advice = " For a random effect, such as (1 | patient), give subjects= (--subjects)." if "|" in formula else ""
    text = from_r(formula)
    for name in names:
        if keyword.iskeyword(name):  # Within a call, backticks do not protect these.
            text = re.sub(rf"(?<=\w\()\s*`?{name}\b`?", f"Q('{name}')", text)
        elif re.fullmatch(r"\w+(\.\w*)+", name):
            text = _outside_quotes(text, rf"(?<![\w.]){re.escape(name)}(?![\w.])", f"`{name}`")
    with explained(f"the formula {formula!r}", advice):
        parsed = Formula(text)
    if not isinstance(parsed, SimpleFormula):
        raise InputError(f"The formula {formula!r} must have only a right side, such as '~ batch + group'.{advice}")
    return parsed


def variables_of(formula: str, table: pd.DataFrame | None) -> list[str]:
    """The table's columns that the formula uses. formulaic's own list misses `scale`, and cuts `cell.type` short."""
    used = [] if table is None else [name for name in map(str, table.columns) if mentions(formula, name)]
    for name in sorted(map(str, _parsed(formula, used).required_variables - {"np", *FORMULA_FUNCTIONS, *used})):
        if any(name in (each.partition(".")[0], re.sub(r"\W", "_", each)) for each in used):
            continue
        if re.search(rf"\b{re.escape(name)}\(", formula):
            raise InputError(f"A formula has no function {name!r}. It has C, I, log, exp, poly, scale, bs, cr and ns.")
        raise InputError(f"The sample table has no column {name!r}. Did you mean {named_column(table, name).name!r}?")
    return used


def model_matrix(formula: str, table: pd.DataFrame) -> ModelMatrix:
    """Text is a factor, with a control as its reference. A number stays a number, unless it is in `C()`."""
    columns = {str(name): _convert_variable(column, formula) for name, column in table.items()}
    typed, parsed = pd.DataFrame(columns, index=range(len(table))), _parsed(formula, columns)
    with explained(f"the formula {formula!r}"):
        matrix = parsed.get_model_matrix(typed, na_action="ignore", context=FORMULA_FUNCTIONS)
        spec, values = matrix.model_spec, matrix.to_numpy(dtype=float)
        _check_comparisons(parsed, typed)
        # formulaic encodes a factor's missing value as its reference level.
        complete = parsed.get_model_matrix(typed, na_action="drop", context=FORMULA_FUNCTIONS)
        if len(complete) < len(typed) and np.isfinite(values).all():
            raise InputError(f"an expression gives no level to {len(typed) - len(complete)} of the samples")
    levels = {_unquoted(part.expr): [*map(str, state.levels)] for part, state in spec.factor_contrasts.items()}
    names = [plainly(name, levels) for name in spec.column_names]
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(f"{names[column]} is not a finite number for sample {str(table.index[row])!r}. Correct it.")
    terms = []
    for term, places in spec.term_indices.items():
        variables = [
            name for name in columns if any(part.expr == name or mentions(part.expr, name) for part in term.factors)
        ]
        parts = [_unquoted(part.expr) for part in term.factors]
        terms.append(Term(":".join(parts), parts, variables, list(places), all(part in levels for part in parts)))
    return ModelMatrix(values, names, terms, levels)


def _unquoted(text: str) -> str:
    return re.sub(r"""Q\((["'])(.*?)\1\)""", r"\2", text.replace("`", ""))


def plainly(text: str, levels: dict[str, list[str]]) -> str:
    """With `group[b]` for formulaic's `group[T.b]`, unless T.b is itself a level."""
    text = _unquoted(text)
    for part, names in levels.items():
        for name in names if "[T." in text else []:
            text = text if f"T.{name}" in names else text.replace(f"{part}[T.{name}]", f"{part}[{name}]")
    return text


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind == "b" or (column.dtype.kind not in "fiu" and is_factor(column))


def _check_comparisons(parsed: Any, table: pd.DataFrame) -> None:
    """Refuse a comparison that is constant or names an absent level: a term or a class would vanish from the model."""
    from formulaic import SimpleFormula
    from formulaic.parser.types import Term as FormulaTerm

    for factor in dict.fromkeys(factor for term in parsed for factor in term.factors):
        if _COMPARISON.search(re.sub(r"""([`"']).*?\1""", "", factor.expr)) and factor.expr not in table:
            columns = SimpleFormula([FormulaTerm([factor])]).get_model_matrix(table, context=FORMULA_FUNCTIONS)
            if len(columns.drop_duplicates()) < 2:
                observed = (value for name in table if mentions(factor.expr, name) for value in table[name].unique())
                raise InputError(f"{factor.expr} is the same for every sample. The values are {listing(observed)}")
            for variable, operand, _ in _LEVEL_COMPARISON.findall(factor.expr):
                if (name := variable.strip("`")) in table:
                    levels = table[name].unique().tolist()
                    requested = [match[2] for match in re.finditer(r"""(["'])(.*?)\1""", operand)]
                    if absent := [level for level in requested if level not in levels]:
                        raise InputError(f"{name} has no level {listing(absent)}. Its values are {listing(levels)}")


def _get_level_order(column: pd.Series, names: list[str]) -> list[str]:
    """A Categorical's own order. Sorted categories are pandas' and AnnData's default, so a control precedes them."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return control_first(column, names)
    order = list(dict.fromkeys(map(label_text, column.cat.remove_unused_categories().cat.categories)))
    natural_order = sorted(order, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return control_first(column, order) if order in (sorted(order), natural_order) else order


def _convert_variable(column: pd.Series, formula: str) -> Any:
    in_c = is_in_c(formula, str(column.name))
    # Labels such as 3.1 and 3.10 are text, and would be one level as numbers.
    has_equal_numbers = in_c and pd.to_numeric(column.astype(object), errors="coerce").nunique() < column.nunique()
    if is_text(column) or (has_equal_numbers and all(isinstance(label, str) for label in column)):
        codes, names = categories(column)
        factor = pd.Categorical(np.array(names, dtype=object)[codes], _get_level_order(column, names))
        uses_booleans = re.search(r"(?<![\w'\"])(True|False)\b", from_r(formula))
        if uses_booleans and sorted(map(str.lower, names)) == ["false", "true"]:
            return factor.rename_categories(lambda name: name.lower() == "true")
        return factor
    values = numbers(column, " For classes, use names that are not numbers.")
    # So that the levels of C(batch) are 1 and 2, and not 1.0 and 2.0.
    return values.astype(np.int64) if in_c and not (values % 1).any() else values
