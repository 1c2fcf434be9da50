"""The `plan` command."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from gpuscore._util.errors import InputError, percent
from gpuscore.analyses.planning import plan_study
from gpuscore.cli.responses import one_response
from gpuscore.io.atomic import replacing_file
from gpuscore.io.tsv import write_tsv
from gpuscore.model.matrix import Dataset


def plan(args: Namespace, read: Callable[[], Dataset], options: dict[str, Any]) -> str:
    out, response = args.out, one_response(args)
    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} is not an empty folder. Name a new one.")
    table = plan_study(read(), response, fdr=args.fdr, **options)
    text = f"What sam would call at an FDR of {percent(args.fdr)}:\n\n{table.round(3).to_string(index=False)}"
    if out is None:
        return text
    from gpuscore.figures.planning import power
    from gpuscore.plots.drawing import as_pdf

    with replacing_file(out / "plan.tsv", parents=True) as new:
        write_tsv(new, table.set_index("size"))
    with replacing_file(out / "plan.pdf") as new:
        new.write_bytes(as_pdf([power(table)], args.fdr))
    return f"{text}\n\nSaved to {out}"
