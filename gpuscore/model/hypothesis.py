"""What a model tests, as rows of weights on its columns."""

import re
from typing import NamedTuple

import numpy as np

from gpuscore._util.arrays import Floats, Ints
from gpuscore._util.errors import InputError, listing, near_matches
from gpuscore.model.formula import ModelMatrix, Term, explained, from_r, plainly
from gpuscore.model.nuisance import Nuisance


class Hypothesis(NamedTuple):
    #: Degrees of freedom × columns.
    weights: Floats
    #: The term, if the test is exactly one.
    term: Term | None
    notes: tuple[str, ...] = ()

    def involved(self) -> Ints:
        return np.flatnonzero(np.abs(self.weights).max(axis=0) > 1e-12 * np.abs(self.weights).max())

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        """The same model in other columns: those whose coefficients are tested, and the rest."""
        involved = self.involved()
        weights, part = self.weights[:, involved], values[:, involved]
        rest = np.column_stack([np.delete(values, involved, axis=1), part @ _null_space(weights)])
        return part @ np.linalg.pinv(weights), rest


def _null_space(matrix: Floats, least: float = 1e-9) -> Floats:
    _, strengths, rows = np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])
    return rows[(strengths > least * strengths.max(initial=1e-3)).sum() :].T


def parse_test(tests: list[str], model: ModelMatrix, blocks: Ints | None) -> Hypothesis:
    tests = [from_r(test) for test in tests]
    terms = [_find_term(test, model) for test in tests]
    rows = [
        _of_term(term, model) if term else _of_contrast(test, model) for test, term in zip(tests, terms, strict=True)
    ]
    weights = np.vstack(rows)
    if not weights.any():
        raise InputError(
            f"{listing(tests)} compares nothing: it has a single level, or weighs only a factor's reference level."
        )
    if len(weights) > 1:  # Rows may repeat each other, as all differences among three classes do.
        _, strengths, basis = np.linalg.svd(weights, full_matrices=False)
        independent = strengths > 1e-9 * strengths[0]
        weights = weights if independent.sum() == len(weights) else basis[independent]
    return _estimable(Hypothesis(weights, terms[0] if len(terms) == 1 else None), listing(tests), model, blocks)


def _find_term(test: str, model: ModelMatrix) -> Term | None:
    """As it is written, in any order; or by its variables, so that `dose` finds `log(dose)`."""

    def key(parts: list[str]) -> list[str]:
        return sorted(re.sub(r"[\s`]", "", part) for part in parts)

    wanted = key(["1"] if test.strip() == "Intercept" else test.split(":"))
    found = [term for term in model.terms if key(term.parts) == wanted]
    found = found or [term for term in model.terms if key(term.variables) == wanted]
    return found[0] if len(found) == 1 else None


def _of_term(term: Term, model: ModelMatrix) -> Floats:
    rows = np.eye(len(model.names))[term.columns]
    # Without an intercept a factor has a column for every level. What is meant is that they differ.
    if term.is_factorial and term.variables and np.allclose(model.values[:, term.columns].sum(axis=1), 1):
        return rows[1:] - rows[:1]
    # A natural spline's columns hold the mean as well.
    constant = np.linalg.lstsq(model.values[:, term.columns], np.ones(len(model.values)))[0]
    if len(rows) > 1 and np.allclose(model.values[:, term.columns] @ constant, 1):
        return _null_space(constant[None]).T @ rows
    return rows


def _of_contrast(test: str, model: ModelMatrix) -> Floats:
    from formulaic.utils.constraints import LinearConstraints

    # A factor's reference level has no column, and a coefficient of zero.
    lacking = ({f"{part}[{level}]" for level in levels} - set(model.names) for part, levels in model.levels.items())
    references = [names.pop() for names in lacking if len(names) == 1]
    names = list(dict.fromkeys([*model.names, *references]))
    # The levels' names may hold any sign, so the parser sees only stand-ins.
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    plain = plainly(test, model.levels)
    text = re.sub(rf"(?<![\w.:])({pattern})(?![\w.:\[])", lambda found: f" _{names.index(found[0])} ", plain)
    if unknown := re.search(r"(?<![\w.])(?!_\d+ )[^\W\d][\w.:()]*(\[.*?\][\w.:]*)*", text):
        if any(unknown[0] == term.name for term in model.terms):
            raise InputError(f"The test {test!r} is no single term. To test several together, give a list of them.")
        known = dict.fromkeys([*(term.name for term in model.terms if term.variables), *names])
        raise InputError(
            f"The model has no term or column {unknown[0]!r}. {near_matches(unknown[0], known, 'terms and columns')}"
        )
    with explained(f"the test {test!r}", " Write a term, or a sum such as 'group[b] - group[a]'."):
        parsed = LinearConstraints.from_spec(text, [f"_{place}" for place in range(len(names))])
    if np.any(parsed.constraint_values) or not np.isfinite(parsed.constraint_matrix).all():
        raise InputError(f"The test {test!r} must be a weighted sum of the model's columns, with no constant added.")
    return np.asarray(parsed.constraint_matrix, dtype=float)[:, : len(model.names)]


def _estimable(hypothesis: Hypothesis, name: str, model: ModelMatrix, blocks: Ints | None) -> Hypothesis:
    """Refuses a test that the samples cannot answer. An interaction with empty cells keeps the part that they can."""
    sizes = np.linalg.norm(model.values, axis=0)
    sizes[sizes == 0] = 1
    columns = model.values / sizes
    hidden = _null_space(Nuisance(blocks, columns[:, :0]).remove(columns.T).T)
    lengths = np.linalg.norm(hypothesis.weights / sizes, axis=1, keepdims=True)
    lost = hypothesis.weights / sizes / lengths @ hidden
    if np.abs(lost).max(initial=0) < 1e-7:
        return hypothesis
    kept, term = _null_space(lost.T, 1e-7).T, hypothesis.term
    if len(kept) and term and len(term.parts) > 1:
        note = f"The samples allow a test of {len(kept)} of the {len(lost)} degrees of freedom of {term.name}."
        return Hypothesis(kept @ (hypothesis.weights / lengths), term, (note,))
    shares = np.abs(lost @ hidden.T).max(axis=0)
    others = np.setdiff1d(np.flatnonzero(shares > 1e-6 * shares.max()), hypothesis.involved())
    if culprits := [model.names[place] for place in others if model.names[place] != "Intercept"]:
        cause = (
            f"it is confounded with {listing(culprits)}. If those are patients or donors, give them as subjects= "
            "(--subjects). Otherwise remove them from the formula"
        )
    elif blocks is not None:
        cause = "it is confounded with the blocks. Leave those out"
    else:
        cause = "it does not vary among the samples. Check the sample table"
    raise InputError(f"{name} cannot be estimated: {cause}, or test something else.")
