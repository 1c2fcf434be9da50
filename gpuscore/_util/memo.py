"""What the responses of one screen have in common, so that it is computed once."""

from collections.abc import Callable, Hashable
from typing import Any


class Memo:
    """One that is not `active` keeps nothing."""

    def __init__(self, active: bool = False) -> None:
        self.active = active
        self._by_stage: dict[str, dict[Hashable, Any]] = {}

    def get[Made](
        self, stage: str, key: Callable[[], Hashable], make: Callable[[], Made], *, only_last: bool = False
    ) -> Made:
        """`key` gives all that the stage's value depends on. `only_last` is for values that take up a GPU's memory."""
        if not self.active:
            return make()
        known, name = self._by_stage.setdefault(stage, {}), key()
        if name not in known:
            if only_last:
                known.clear()
            known[name] = make()
        return known[name]
