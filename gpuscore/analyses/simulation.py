"""Simulated studies with planted modules, whose truth is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpuscore._util.errors import InputError, check_choice, check_number
from gpuscore.model.matrix import Dataset
from gpuscore.model.responses import Quantitative, Response, Survival, TwoClass

RESPONSES = ("two_class", "quantitative", "survival")


@dataclass(frozen=True, eq=False)
class Simulation:
    """What `simulate` returns.

    Attributes
    ----------
    data : Dataset
        The matrix. Its sample table has `class`, `quantity`, `time` and `status`.
    response : Response
        The response that the planted modules follow.
    truth : DataFrame
        By gene: its `module` (−1 for none), its `effect` in standard deviations, and `changed`.

    Examples
    --------
    >>> import gpuscore as gs
    >>> int(gs.simulate(modules=2, module_size=10).truth["changed"].sum())
    20
    """

    data: Dataset
    response: Response
    truth: pd.DataFrame


def simulate(
    genes: int = 2000,
    samples: int = 40,
    *,
    response: str = "two_class",
    modules: int = 3,
    module_size: int | None = None,
    effect: float = 1.5,
    correlation: float = 0.4,
    seed: int = 0,
) -> Simulation:
    """Simulate log2 expression values in which half of the genes form correlated modules.

    Parameters
    ----------
    genes, samples : int
        The shape of the matrix.
    response : {"two_class", "quantitative", "survival"}
        The response that the planted modules follow.
    modules : int
        The number of modules that follow the response, alternately up and down. The others are null.
    module_size : int, optional
        Genes per module: by default 50, or a twentieth of the genes if that is fewer.
    effect : float
        The planted genes' shift between the classes, or per two standard deviations of the quantity or of the log
        hazard, in units of their residual standard deviation.
    correlation : float
        The residual correlation between two genes of a module.
    seed : int
        The seed of the random generator.

    Returns
    -------
    Simulation
        The data, the response and the true effects.

    Examples
    --------
    >>> import gpuscore as gs
    >>> gs.simulate(genes=100, samples=8).data.values.shape
    (100, 8)
    """
    check_choice("response", response, RESPONSES)
    for name, value, least in (
        ("genes", genes, 1),
        ("samples", samples, 4),
        ("modules", modules, 0),
        ("seed", seed, 0),
    ):
        check_number(name, value, least, whole=True)
    size = max(1, min(50, genes // 20)) if module_size is None else module_size
    check_number("module_size", size, 1, whole=True)
    check_number("effect", effect, 0)
    check_number("correlation", correlation, 0, 1)
    if modules * size > genes:
        raise InputError(f"{modules} modules of {size} genes do not fit into {genes} genes.")

    rng = np.random.default_rng(seed)
    treated = rng.permutation(samples) % 2 == 1
    quantity = rng.standard_normal(samples)
    death, censoring = rng.exponential(np.exp(-quantity)), rng.exponential(3, samples)
    sample_ids = pd.Index([f"s{j + 1:0{len(str(samples))}}" for j in range(samples)], name="sample")
    columns = {"class": np.where(treated, "treated", "control"), "quantity": quantity}
    table = pd.DataFrame(
        {**columns, "time": np.minimum(death, censoring), "status": (death <= censoring) * 1}, sample_ids
    )

    count = max(modules, genes // (2 * size))
    module = rng.permutation(genes) // size
    module[module >= count] = -1
    effects = np.where((module >= 0) & (module < modules), np.where(module % 2, -effect, effect), 0.0)
    factors = correlation**0.5 * rng.standard_normal((count, samples))
    values = rng.standard_normal((genes, samples))
    values[module >= 0] = (1 - correlation) ** 0.5 * values[module >= 0] + factors[module[module >= 0]]
    values[effects != 0] += effects[effects != 0, None] * (treated - 0.5 if response == "two_class" else quantity / 2)
    values *= 0.5 * rng.lognormal(0, 0.25, (genes, 1))
    values += rng.normal(8, 1.5, (genes, 1))

    ids = pd.Index([f"g{i + 1}" for i in range(genes)], name="id")
    truth = pd.DataFrame({"module": module, "effect": effects, "changed": effects != 0}, index=ids)
    data = Dataset(pd.DataFrame(values, index=ids, columns=sample_ids, copy=False), table, truth[[]])
    responses = {
        "two_class": TwoClass(table["class"]),
        "quantitative": Quantitative(table["quantity"]),
        "survival": Survival(table["time"], table["status"]),
    }
    return Simulation(data, responses[response], truth)
