"""Finding the kernels' source, and reading their parameters from it."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parents[2]
#: Inside the package once it is installed, and beside it in a checkout.
FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

_DTYPES = {
    "int": "int32",
    "IntQuad": "int32",
    "Step": "int32",
    "float": "float32",
    "Quad": "float32",
    "double": "float64",
    "unsigned long long": "uint64",
    "void": None,
}

#: The names and values of the macros for which a tensor-core kernel is compiled.
type Constants = tuple[tuple[str, int], ...]


class Parameter(NamedTuple):
    name: str
    #: Of the value, or of the array's elements. None takes any array.
    dtype: str | None
    is_array: bool


@cache
def source(file: str) -> str:
    """With its headers pasted in, so that CuPy's cache of compiled code notices a change to them."""
    text = (FOLDER / file).read_text(encoding="utf-8")
    text = re.sub(r'#include "(.+)"', lambda match: source(match[1]), text)
    if name := re.search(r"#define KERNEL (\w+)", text):  # So that the kernel can be found under its name.
        text = text.replace(" KERNEL(", f" {name[1]}(")
    return text


def specialize_source(file: str, constants: Constants) -> str:
    return "".join(f"#define {name} {int(value)}\n" for name, value in constants) + source(file)


def uses_tensor_cores(file: str) -> bool:
    """Such a file is compiled on first use, for the width of the matrix."""
    return "multiply_tile" in source(file)


@cache
def kernels() -> dict[str, tuple[str, list[Parameter]]]:
    """Each kernel's file and parameters."""
    pattern = r'extern "C" __global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\((.*?)\) \{'
    return {
        name: (path.name, [_parameter(text) for text in parameters.split(",")])
        for path in sorted(FOLDER.glob("*.cu"))
        for name, parameters in re.findall(pattern, source(path.name), flags=re.DOTALL)
    }


def _parameter(text: str) -> Parameter:
    *kind, name = re.sub(r"\bconst\b|__restrict__|\*", " ", text).split()
    return Parameter(name, _DTYPES[" ".join(kind)], "*" in text)
