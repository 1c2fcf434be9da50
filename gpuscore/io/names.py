"""Pairing sample names that a tool has changed with their originals, only ever one to one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from gpuscore.io.conventions import FILE_SUFFIXES

_SUFFIXES = re.compile(rf"(?<=.)(?:(?:[._]|(?=aligned\.|readspergene\.))(?:{FILE_SUFFIXES}))+$")


def fold_case(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _strip_punctuation(name: str) -> str:
    """Also strip the X that R puts before a name that starts with no letter."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"^x(?=[\d._])", "", fold_case(name))))


def _strip_path(name: str) -> str:
    """Return the words of a file name, without its directory and suffixes. A slash alone may be a ratio's."""
    stem = _SUFFIXES.sub("", name := re.sub(r"^\[\d+\] ", "", fold_case(name)))
    is_path = stem != name or re.match(r"[./~\\]|[a-z]:[/\\]", name)
    return _strip_punctuation(re.split(r"[/\\]", stem.rstrip("/\\"))[-1] if is_path else stem)


#: From the strictest to the loosest. Partial matches are looser still.
_NORMALIZERS: tuple[Callable[[str], str], ...] = (str, fold_case, _strip_punctuation, _strip_path)
PARTIAL_LEVEL = len(_NORMALIZERS)


@dataclass
class Pairing:
    #: For the index of each paired name, the index of its id.
    rows: dict[int, int] = field(default_factory=dict)
    #: The indices of names and of ids that match, but not one to one.
    conflicts: list[tuple[list[int], list[int]]] = field(default_factory=list)
    #: The index of the loosest normalizer that was needed.
    level: int = 0

    @property
    def matched(self) -> set[int]:
        return set(self.rows).union(*(names for names, _ in self.conflicts))

    def add_pairs(self, name_keys: Iterable[str], id_keys: Iterable[str], level: int) -> None:
        """Pair those that are still unpaired, if no other has their key. An empty key matches nothing."""
        ids, taken = group_indices(id_keys), set(self.rows.values()).union(*(rows for _, rows in self.conflicts))
        for key, names in group_indices(name_keys).items():
            if key and not taken.issuperset(ids[key]) and not all(name in self.rows for name in names):
                self.level = level
                if len(names) == len(ids[key]) == 1:
                    self.rows[names[0]] = ids[key][0]
                else:
                    self.conflicts.append((names, ids[key]))


def group_indices(keys: Iterable[str]) -> defaultdict[str, list[int]]:
    indices = defaultdict(list)
    for index, key in enumerate(keys):
        indices[key].append(index)
    return indices


def pair_names(names: Sequence[str], ids: Sequence[str], *, allow_partial: bool = True) -> Pairing:
    """With `allow_partial`, an id may be part of a name, or a name of an id, where that holds for most of them."""
    pairing, max_count = Pairing(), min(len(names), len(ids))
    for level, normalize in enumerate(_NORMALIZERS):
        if len(pairing.matched) < max_count:
            pairing.add_pairs(map(normalize, names), map(normalize, ids), level)
            # Among names that no tool has changed, a longer one is another sample's.
            allow_partial &= not (normalize is fold_case and pairing.rows)
    attempts = [(find_key, is_swapped) for find_key in (_find_prefix, _find_infix) for is_swapped in (False, True)]
    for find_key, is_swapped in attempts if allow_partial and len(pairing.matched) < max_count else []:
        known = set(short_keys := list(map(_strip_path, names if is_swapped else ids)))
        keys = [find_key(name, known) for name in (ids if is_swapped else names)], short_keys
        trial = Pairing(dict(pairing.rows), list(pairing.conflicts), pairing.level)
        trial.add_pairs(keys[is_swapped], keys[not is_swapped], PARTIAL_LEVEL + (find_key is _find_infix))
        if len(trial.matched) > max(max_count / 2, len(pairing.matched)):
            pairing = trial
            break
    pairing.rows = {i: row for i, row in pairing.rows.items() if not _have_opposite_signs(names[i], ids[row])}
    return pairing


def _find_prefix(name: str, known: set[str]) -> str:
    """Return the longest known key that `name` starts with. 1 is not a prefix of 1.5."""
    words = _strip_path(name).split()[:20]
    prefixes = (" ".join(words[:n]) for n in range(len(words), 0, -1) if not "".join(words[: n + 1]).isdigit())
    return next((prefix for prefix in prefixes if prefix in known), "")


def _find_infix(name: str, known: set[str]) -> str:
    """Return the only known key within `name`. A small number, or a sequencer's S1, is no evidence."""
    words = _strip_punctuation(re.sub(r"_S\d+_L\d{3}", "", name)).split()[-30:]
    parts = {" ".join(words[start:stop]) for stop in range(len(words) + 1) for start in range(stop)} & known
    longest = max(parts, key=len, default="")
    is_unique = all(f" {part} " in f" {longest} " for part in parts)
    return longest if is_unique and not re.fullmatch(r"\d{1,3}", longest) else ""


def _have_opposite_signs(first: str, second: str) -> bool:
    """As CD4+ and CD4- have, though they differ only in punctuation."""
    return any("+" in one and "+" not in other and "-" in other for one, other in ((first, second), (second, first)))


def are_possible_typos(names: Sequence[str], ids: Sequence[str]) -> bool:
    """Whether, but for one character, some name is within some id, or the id within the name."""

    def is_near(name: str, other: str) -> bool:
        blocks = SequenceMatcher(None, other, name, autojunk=False).get_matching_blocks()
        return sum(block.size for block in blocks) >= max(min(len(name), len(other)) - 1, 1)

    names, ids = ([_strip_path(name).replace(" ", "") for name in side] for side in (names, ids))
    return len(names) * len(ids) > 100_000 or any(is_near(name, other) for name in names for other in ids)
