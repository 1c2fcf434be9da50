"""What each command does. Each returns the text to print."""

import platform
import runpy
from argparse import Namespace
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from gpuscore._util.errors import DeviceError, InputError, check_choice, check_number, gigabytes
from gpuscore._util.workers import Workers, open_workers, using_threads
from gpuscore.analyses.car import car_score
from gpuscore.analyses.cat import cat_score
from gpuscore.analyses.cluster_score import cluster_score
from gpuscore.analyses.sam import sam
from gpuscore.analyses.screen import screen
from gpuscore.analyses.set_score import set_score
from gpuscore.analyses.simulation import simulate
from gpuscore.backends.cuda.device import Unavailable, device_count
from gpuscore.backends.cuda.kernel_choice import read_speedups
from gpuscore.backends.selection import checked_device
from gpuscore.cli.inspection import describe
from gpuscore.cli.planning import plan
from gpuscore.cli.responses import many_responses, one_response
from gpuscore.cli.signals import unwinding_on_termination
from gpuscore.clusters.coordinates import regions
from gpuscore.io.clusters import read_clusters
from gpuscore.io.read import read
from gpuscore.io.single_cell import open_h5ad
from gpuscore.model.matrix import Dataset
from gpuscore.model.time_course import TimeCourse
from gpuscore.permute.dask import connected
from gpuscore.permute.nulls import NULL_RULES
from gpuscore.results.folder import REPORT, check_target, read_folder, saved_fdr
from gpuscore.results.load import load
from gpuscore.results.saveable import Saveable
from gpuscore.version import __version__

_ANALYSES: dict[str, Any] = {
    "cluster": cluster_score,
    "sam": sam,
    "cat": cat_score,
    "car": car_score,
    "screen": screen,
    "sets": set_score,
}
#: The arguments that go to an analysis as they are.
_OPTIONS = (
    *("permutations", "seed", "backend", "threads", "memory", "progress", "transform", "center_samples", "standardize"),
    *("null", "deltas", "ranks", "s0", "s0_quantile", "min_fold_change", "logged"),
    *("min_effect", "impute", "shrinkage", "variance_shrinkage", "unequal_variances", "match", "min_size", "max_size"),
    *("resamples", "sizes", "fold_changes", "effects", "changed", "repeats"),
)


def run(args: Namespace) -> str:
    if args.command == "info":
        return _info()
    if args.command == "inspect":
        return describe(_read(args))
    if args.command == "report":
        fdr = saved_fdr(args.folder) if args.fdr is None else args.fdr
        return f"Wrote {load(args.folder).report(args.out or args.folder, fdr=fdr)}"
    check_number("--fdr (a share: 0.05 is 5%)", args.fdr, 0, 1)
    if "null" in args:
        check_choice("--null", args.null, list(NULL_RULES))
    options = {name: getattr(args, name) for name in _OPTIONS if getattr(args, name, None) is not None}
    if args.command == "plan":
        with using_threads(args.threads):
            return plan(args, partial(_read, args), options)
    if args.out is not None:
        check_target(args.out)
    if args.devices:
        given = ",".join(args.devices).split(",")
        options["devices"] = [int(each) for each in given] if all(map(str.isdecimal, given)) else " ".join(args.devices)
    with using_threads(args.threads), connected(args.scheduler) if args.scheduler else nullcontext() as client:
        options["client"] = client
        return _demo(args, options) if args.command == "demo" else _analyse(args, options)


def _finish(result: Saveable, args: Namespace) -> str:
    text = result.summary(args.fdr)
    if args.out is not None:
        with unwinding_on_termination():
            folder = result.save(args.out, fdr=args.fdr, export=args.export, report=args.report)
        text += f"\n\nSaved to {folder}" + (f"\nOpen {folder / REPORT} to see it." if args.report else "")
    return text


def _read(args: Namespace, tree: Path | None = None) -> Dataset:
    options = {name: getattr(args, name) for name in ("samples", "sheet", "layer", "decimal", "encoding")}
    return read(args.matrix, tree=tree, **options)


def _analyse(args: Namespace, options: dict[str, Any]) -> str:
    given = {name for name, value in vars(args).items() if value}
    if "statistic" in given:
        options["statistic"] = _load_function(args.statistic)
    if "clusters" in given:
        options["clusters"] = read_clusters(args.clusters, encoding=args.encoding)
    if "sets" in given:
        options["sets"] = read_clusters(args.sets, encoding=args.encoding)
    if args.command == "cluster":
        options |= _regions(args)
    gtr = args.tree if "tree" in given and args.tree.suffix.lower() == ".gtr" else None
    if "time_course" in given:
        times, courses = args.time_course
        options["time_course"] = TimeCourse(times, courses, args.course_summary)
    if args.command == "screen":
        response, options["method"] = many_responses(args), args.method
    else:
        response = one_response(args)
    with ExitStack() as stack:
        if args.subjects and args.matrix.suffix.lower() == ".h5ad" and not (args.samples or gtr):
            # The cells are summed from the sparse matrix, which `read` would make dense.
            data, options["layer"] = stack.enter_context(open_h5ad(args.matrix)), args.layer
        else:
            data = _read(args, gtr)
        if "tree" in given:
            options["clusters"] = data.tree if gtr else _saved_tree(args.tree)
        result = _ANALYSES[args.command](data, response, **options)
    return _finish(result, args)


def _regions(args: Namespace) -> dict[str, Any]:
    options = {name: value for name in ("max_gap", "zero_based") if (value := getattr(args, name)) is not None}
    if not args.regions:
        if options or args.position_columns or "bed" in args.export:
            raise InputError("--max-gap, --zero-based, --position-columns and --export bed go with --regions.")
        return {}
    manifest = None if args.regions is True else args.regions
    return {"clusters": regions(*args.position_columns or (), manifest=manifest, encoding=args.encoding, **options)}


def _saved_tree(folder: Path) -> Any:
    tree = read_folder(folder, only=["tree"]).get("tree")
    if tree is None:
        raise InputError(f"The result in {folder} has no tree. Name one that gpuscore cluster built a tree for.")
    return tree


def _load_function(name: str) -> Any:
    file, _, function = name.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"--statistic takes FILE.py:FUNCTION, and {file or name!r} is not a file.")
    try:
        return runpy.run_path(file)[function]
    except Exception as error:  # It is the user's own code.
        raise InputError(f"Cannot get {function!r} from {file}: {type(error).__name__}: {error}.") from error


def _demo(args: Namespace, options: dict[str, Any]) -> str:
    study = simulate(5000, 40, effect=1.2, seed=args.seed)
    changed = study.truth["changed"]
    clustered = cluster_score(study.data, study.response, **options)
    lines = [f"Simulated 5,000 genes in 40 samples, with {changed.sum()} changed genes in 3 modules.", ""]
    lines += [_finish(clustered, args), ""]
    for name, result in (("Cluster scoring", clustered), ("SAM alone", sam(study.data, study.response, **options))):
        truth = changed[result.significant(args.fdr).index]
        lines.append(f"{name} calls {truth.sum()} of the {changed.sum()} changed genes, and {(~truth).sum()} others.")
    return "\n".join(lines)


def _describe_gpu(workers: Workers, number: int) -> str:
    device = checked_device(workers, number)
    with device.current():
        lines = [f"GPU {number}, {device.name}, {gigabytes(device.free_memory())} free, self-check passed"]
    for name, speedup in read_speedups(device).items():
        lines.append(f"{name}: {'used' if speedup > 1 else 'not used'}, {speedup:.1f} times as fast as tiles")
    return "\n                ".join(lines)


def _info() -> str:
    with open_workers(None) as workers:
        try:
            cuda = "works: " + "\n              ".join(_describe_gpu(workers, n) for n in range(max(device_count(), 1)))
        except (Unavailable, DeviceError) as error:
            cuda = f"does not work: {error}"
    return (
        f"gpuscore {__version__} on Python {platform.python_version()}\n"
        f"cuda   {cuda}\n"
        f"cpu    works: {workers.count} threads\n"
        "numpy  works: the slow float64 reference"
    )
