"""Opening a saved result."""

import os
from typing import Any

from gpuscore.io.paths import checked_path, real_path
from gpuscore.results.cluster import ClusterResult
from gpuscore.results.folder import damaged, read_folder
from gpuscore.results.record import upgraded
from gpuscore.results.regions import RegionResult
from gpuscore.results.sam import SamResult
from gpuscore.results.screen import ScreenResult
from gpuscore.results.sets import SetResult
from gpuscore.results.whitened import WhitenedResult

_KINDS = {
    "sam": SamResult,
    "cluster_score": ClusterResult,
    "cat_score": WhitenedResult,
    "car_score": WhitenedResult,
    "set_score": SetResult,
}


def load(folder: str | os.PathLike[str]) -> ClusterResult | SamResult | WhitenedResult | SetResult | ScreenResult:
    """Open a saved result.

    Parameters
    ----------
    folder : path
        The directory that `save`, or a command's ``--out``, wrote.

    Returns
    -------
    result
        Of the class that was saved.

    Examples
    --------
    >>> import gpuscore as gs
    >>> study = gs.simulate(genes=400, samples=30, effect=2)
    >>> directory = gs.sam(study.data, study.response, permutations=100).save("results")
    >>> gs.load(directory).run["analysis"]
    'sam'
    """
    path = checked_path("folder", folder)
    fields = read_folder(path)
    try:
        result = _built(fields)
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(path, "its record does not fit its arrays") from error
    result._homes.add(real_path(path))
    return result


def _built(fields: dict[str, Any]) -> Any:
    if (run := fields["run"])["analysis"] != "screen":
        return (RegionResult if "places" in fields else _KINDS[run["analysis"]])(**fields)
    parts = fields["results"].items()
    return ScreenResult({name: _built(own | {"run": upgraded(run["responses"][name])}) for name, own in parts}, run)
