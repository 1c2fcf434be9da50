"""Users' text and numbers, shortened to fit a figure."""

import re
from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from gpuscore._util.arrays import Floats


def label(text: object, most: int = 32) -> str:
    """On one line, and shortened in the middle."""
    text = re.sub(r"[\s\x00-\x1f]+", " ", str(text))
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def labels(given: Iterable[object], most: int) -> list[str]:
    """Labels that must stay apart. If they are too long, the words that all of them share go first."""
    texts = [str(each) for each in given]
    if len(set(texts)) > 1 and max(map(len, texts)) > most:
        words = [re.findall(r"[^\W_]+|.", text, flags=re.DOTALL) for text in texts]
        opening = _shared(words)
        ending = _shared([each[opening:][::-1] for each in words])
        texts = [
            ("…" if opening else "") + "".join(each[opening : len(each) - ending]) + ("…" if ending else "")
            for each in words
        ]
    return [label(text, most) for text in texts]


def _shared(lists: list[list[str]]) -> int:
    """How many items all the lists begin with."""
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))


def short_numbers(values: Floats) -> list[str]:
    """With enough decimals for their range."""
    decimals = 2 - int(np.floor(np.log10(np.ptp(values) or 1)))
    return [f"{value:,.{max(decimals, 0)}f}" if abs(decimals) < 6 else f"{value:.4g}" for value in values]


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
