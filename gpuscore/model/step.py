"""One thing that was done to the values, as facts. `results/steps.py` puts each into words."""

from typing import Any

type Step = dict[str, Any]


def step(name: str, **facts: Any) -> Step:
    return {"step": name, **facts}
