"""Every public function and class documents its parameters in numpydoc form, with an example that runs."""

import doctest
import inspect
import re

import pytest

import gpuscore as gs

PUBLIC_NAMES = [name for name in gs.__all__ if callable(getattr(gs, name)) and not name.endswith("Error")]


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_the_docstring_describes_every_parameter(name):
    documented_object = getattr(gs, name)
    docstring = inspect.getdoc(documented_object)
    entries = re.findall(r"^\**(\w+(?:, \w+)*)(?: : .*)?\n    \S", docstring, flags=re.MULTILINE)
    documented_names = {name for entry in entries for name in entry.split(", ")}
    if not name.endswith("Result"):  # Users do not construct results.
        assert set(inspect.signature(documented_object).parameters) <= documented_names
    assert inspect.isclass(documented_object) or "\nReturns\n-------\n" in docstring


@pytest.mark.parametrize("name", PUBLIC_NAMES)
def test_the_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(getattr(gs, name)), {}, name, None, 0)
    failed_count, attempted_count = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted_count > 1 and not failed_count
