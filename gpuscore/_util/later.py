"""Parts of a result that are computed when they are first read."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any


class Later:
    def __init__(self, make: Callable[[], dict[str, Any]]) -> None:
        self._make: Callable[[], dict[str, Any]] | None = make
        self._lock = threading.Lock()

    def get(self) -> dict[str, Any]:
        """The fields, by name. What they were made from is let go."""
        with self._lock:
            if self._make is not None:
                self._made, self._make = self._make(), None
        return self._made


class WithLater:
    """For a dataclass whose fields may be given as a `Later` that has them."""

    def __post_init__(self) -> None:
        own = vars(self)
        own["_later"] = {name: own.pop(name) for name, value in list(own.items()) if isinstance(value, Later)}

    def _read(self, name: str) -> Any:
        if (later := vars(self).get("_later", {}).get(name)) is None:
            return object.__getattribute__(self, name)
        return vars(self).setdefault(name, later.get()[name])

    if not TYPE_CHECKING:  # Which would let any misspelt attribute pass.
        __getattr__ = _read

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(self)["_later"]} | vars(self) | {"_later": {}}
