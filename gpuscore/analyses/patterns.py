"""What `sam` observes with an `Eigengene`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpuscore._util.arrays import to_host
from gpuscore._util.errors import InputError
from gpuscore.analyses import stages
from gpuscore.backends.base import Context
from gpuscore.backends.observed import measure
from gpuscore.model.sets import SetNodes
from gpuscore.permute.draws import shuffled_genes
from gpuscore.permute.nulls import NullRule
from gpuscore.prepare.prepared import Prepared
from gpuscore.statistics.pattern import Pattern, eigengene


def with_own_null(plan: stages.Plan) -> stages.Plan:
    options = plan.options
    if options.supplied or options.null != "auto":
        raise InputError("An Eigengene has a null of its own. Leave out null, and give permutations as a number.")
    if options.resources.backend == "auto" and options.resources.devices is None:  # Its shuffles run on the host.
        options = replace(options, resources=replace(options.resources, backend="cpu"))
    return plan._replace(null_rule=NullRule(lambda *_: shuffled_genes(options.count, options.seed)), options=options)


def observe_pattern(plan: stages.Plan, prepared: Prepared, context: Context, number: int) -> stages.Observed:
    """The eigengene is that of the rows as they are scored, and takes the place of the design's quantity."""
    # Scaled as for clusters: otherwise the widest genes would be the eigengene of every shuffle.
    observed = stages.observe(plan, prepared, context, SetNodes.empty(len(prepared.units)))
    with context.progress.timed("observed"):
        rows = to_host(means := observed.measured.means)
        vector, products = eigengene(rows, min(number, len(rows)))
        if number >= len(rows) or np.linalg.norm(products) < 1e-6 * np.linalg.norm(rows):
            raise InputError(f"The {len(rows):,} genes that can be scored have no eigengene {number} to test.")
        design = replace(plan.study.design, y=vector, contrast=vector[:, None])
        samples = pd.DataFrame({"eigengene": vector}, plan.study.samples.index)
        study = replace(plan.study, design=design, samples=samples, variables={"y": 1})
        measured = measure(means, Pattern(design, number), context.backend, genes=0)
    return observed._replace(prepared=replace(prepared, study=study), measured=measured)
