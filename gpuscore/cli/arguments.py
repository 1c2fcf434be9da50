"""The command line's arguments."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from gpuscore._util.errors import InputError
from gpuscore.model.choices import BACKENDS, FILLS, TRANSFORMS
from gpuscore.version import __version__

_CLASSES, _QUANTITY, _SURVIVAL = "--classes subtype", "--quantity age", "--survival time status"
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
_MODEL = "--model '~ batch + genotype * diet' --test genotype:diet"


def _examples(command: str, *responses: str) -> str:
    lines = (
        f"  gpuscore {command} expression.tsv.gz --samples samples.tsv {each} --out results\n" for each in responses
    )
    return "examples:\n" + "".join(lines)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def _add_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "matrix", type=Path, help="a table (text, Excel, Parquet), a GEO, GCT, CDT, SAM or .h5ad file, or a 10x matrix"
    )
    parser.add_argument("--samples", type=Path, metavar="TABLE", help="one row per sample, with its id; or a .cls")
    group = parser.add_argument_group("reading")
    group.add_argument("--sheet", help="of a workbook (default: the first that holds a table)")
    group.add_argument("--layer", help="of an .h5ad file (default: X)")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help=". or , where a file is ambiguous")
    group.add_argument("--encoding", help="of text that is not UTF-8, such as cp1252 or utf-16")


def _add_responses(parser: argparse.ArgumentParser, *, many: bool, patterns: bool) -> None:
    titled = parser.add_argument_group("responses (one or more)" if many else "response (choose one)")
    group: Any = titled if many else titled.add_mutually_exclusive_group(required=True)
    column: dict[str, Any] = {"metavar": "COLUMN", **(_SEVERAL if many else {})}
    group.add_argument("--classes", **column, help="two classes, or the several that --levels lists")
    group.add_argument("--multiclass", **column, help="all the classes of the column")
    group.add_argument("--quantity", **column, help="a number per sample")
    times: dict[str, Any] = {"nargs": 2, "metavar": ("TIME", "EVENT"), "action": "append" if many else "store"}
    group.add_argument("--survival", **times, help="the event is 0/1 or true/false")
    if many:
        group.add_argument("--one-vs-rest", metavar="COLUMN", help="each class against all the others")
    else:
        group.add_argument("--one-class", action="store_true", help="test each gene's mean against zero")
    if patterns:
        group.add_argument("--eigengene", type=int, metavar="K", help="pattern discovery: the samples' component K")
    group.add_argument("--model", metavar="FORMULA", help="such as '~ batch + group * dose'; it is run as code")
    several = "each is a response" if many else "several are tested together"
    titled.add_argument("--test", **_SEVERAL, help=f"the model's term, or a contrast: 'group[b] - group[a]'; {several}")


def _add_analysis(commands: Any, name: str, purpose: str, *responses: str) -> Any:
    parser = commands.add_parser(name, help=purpose, description=purpose, epilog=_examples(name, *responses))
    _add_input(parser)
    if saves := name != "plan":
        parser.add_argument(
            "--out", type=Path, required=True, metavar="FOLDER", help="new, empty, or an earlier result"
        )
        exports = ["xlsx", "pdf", "gmt", "cdt", "bed"] if name == "cluster" else ["xlsx", "pdf"]
        parser.add_argument("--export", nargs="+", default=[], choices=exports, help="also write these into the folder")
    else:
        parser.add_argument("--out", type=Path, metavar="FOLDER", help="new or empty, for plan.tsv and plan.pdf")

    _add_responses(parser, many=name == "screen", patterns=name == "sam")
    design = parser.add_argument_group("design")
    design.add_argument("--levels", nargs="+", metavar="CLASS", help="keep these classes; the first is the reference")
    design.add_argument("--pairs", metavar="COLUMN", help="with two classes: each sample's pair")
    design.add_argument("--blocks", **_SEVERAL, metavar="COLUMN", help="permute within these; strata, for survival")
    design.add_argument("--covariates", **_SEVERAL, metavar="COLUMN", help="adjust for these")
    subjects = design.add_mutually_exclusive_group()
    subjects.add_argument(
        "--subjects", metavar="COLUMN", help="each sample's donor: cells are summed, repeats averaged"
    )
    subjects.add_argument(
        "--no-subjects", dest="subjects", action="store_const", const=False, help="all samples are independent"
    )

    method = parser.add_argument_group("method")
    method.add_argument("--transform", default="auto", choices=TRANSFORMS, help="what the values are (default: judged)")
    method.add_argument(
        "--impute", default="auto", choices=FILLS, help="auto weights missing values; the others fill them"
    )
    method.add_argument("--center-samples", action="store_true", help="subtract each sample's median")
    method.add_argument(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="divide each gene by its standard deviation (default: partly, in cluster)",
    )
    if saves:
        method.add_argument("--null", default="auto", help="auto, which allows for unequal noise; or permute, or flip")
        method.add_argument("--deltas", type=float, nargs="+", metavar="DELTA", help="the rows of delta_table.tsv")
    _add_running(parser, saves=saves)
    return method


def _add_score(method: Any, *, has_s0: bool = True) -> None:
    method.add_argument("--ranks", action="store_true", help="score ranks (Wilcoxon, rank regression)")
    method.add_argument("--statistic", metavar="FILE.py:FUNCTION", help="run this file, and score with that function")
    if has_s0:
        method.add_argument("--s0-quantile", type=float, metavar="Q", help="take s0 as this quantile of s")


def _add_running(parser: argparse.ArgumentParser, *, saves: bool = True) -> None:
    group = parser.add_argument_group("running")
    group.add_argument("--fdr", type=float, default=0.05, help="at which genes are called (default 0.05)")
    group.add_argument("--seed", type=int, default=0, metavar="S", help="default 0")
    group.add_argument("--backend", default="auto", choices=BACKENDS)
    group.add_argument("--threads", type=int, metavar="N", help="default: all available cores")
    group.add_argument("--memory", type=float, metavar="BYTES", help="a budget, such as 2e9")
    if saves:
        group.add_argument("--permutations", type=int, default=1000, metavar="B", help="default 1000")
        group.add_argument("--devices", nargs="+", metavar="N", help="the numbers of the GPUs to use, or all")
        group.add_argument("--scheduler", metavar="ADDRESS", help="run the permutations on this Dask cluster")
        group.add_argument("--no-report", dest="report", action="store_false", help="do not write report.html")
    group.add_argument("--progress", action=argparse.BooleanOptionalAction, help="default: for long runs in a terminal")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gpuscore",
        description="Screen genes and gene clusters against an outcome, with permutation error rates.",
        epilog=_examples("cluster", _CLASSES, _SURVIVAL) + "  gpuscore demo\n",
    )
    parser.add_argument("--version", action="version", version=f"gpuscore {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    cluster = _add_analysis(
        commands, "cluster", "Score every gene and every cluster of genes.", _CLASSES, _SURVIVAL, _MODEL
    )
    source = cluster.add_mutually_exclusive_group()
    source.add_argument("--tree", type=Path, metavar="PATH", help="an earlier result's folder, or a CDT's .gtr file")
    source.add_argument(
        "--clusters", type=Path, metavar="FILE", help="score these instead: a .gmt, or a table of gene ids and labels"
    )
    source.add_argument(
        "--regions",
        nargs="?",
        const=True,
        type=Path,
        metavar="MANIFEST",
        help="score runs of neighbours on the genome; places come from this file, or from the matrix's annotations",
    )
    cluster.add_argument(
        "--position-columns",
        nargs=2,
        metavar=("CHROMOSOME", "POSITION"),
        help="for --regions (default: by their titles)",
    )
    cluster.add_argument(
        "--zero-based", action=argparse.BooleanOptionalAction, help="whether positions count from 0 (default: in BED)"
    )
    cluster.add_argument("--max-gap", type=float, metavar="BASES", help="between neighbours in a region (default 500)")

    purpose = "Test gene sets: whether each changes, and whether more than the other genes."
    sets = _add_analysis(commands, "sets", purpose, f"{_CLASSES} --sets hallmarks.gmt")
    sets.add_argument("--sets", type=Path, required=True, metavar="FILE", help="a .gmt, or a table of genes and labels")
    sets.add_argument("--match", metavar="COLUMN", help="the annotation that holds the sets' genes (default: found)")
    sets.add_argument("--min-size", type=int, metavar="N", help="leave out sets with fewer scored genes (default 2)")
    sets.add_argument("--max-size", type=int, metavar="N", help="or with more")
    _add_score(sets, has_s0=False)

    sam = _add_analysis(
        commands, "sam", "Score each gene on its own (significance analysis of microarrays).", _CLASSES, _SURVIVAL
    )
    sam.add_argument("--s0", type=float, help="default: SAM's rule")
    sam.add_argument("--min-fold-change", type=float, metavar="FOLD", help="call only genes that change this much")
    sam.add_argument("--min-effect", type=float, metavar="SIZE", help="the same, in the data's units")
    sam.add_argument(
        "--logged", action=argparse.BooleanOptionalAction, help="for fold changes: whether values are log2"
    )
    sam.add_argument("--time-course", nargs=2, metavar=("TIME", "COURSE"), help="collapse each course first")
    sam.add_argument("--course-summary", default="slope", choices=["slope", "area"])

    sam.add_argument(
        "--resamples", type=int, metavar="N", help="SAMseq: rank so many resamples of the counts, such as 20"
    )

    _add_score(cluster)
    _add_score(sam)

    cat = _add_analysis(commands, "cat", "Rank genes by correlation-adjusted t-scores.", _CLASSES)
    car = _add_analysis(commands, "car", "Rank genes by CAR scores (CARS, for survival).", _QUANTITY, _SURVIVAL)
    for method in (cat, car):
        method.add_argument("--shrinkage", type=float, help="of the correlations, from 0 to 1 (default: estimated)")
    cat.add_argument("--variance-shrinkage", type=float, help="the same for the variances")
    cat.add_argument("--unequal-variances", action="store_true", help="give each of two classes its own variances")
    cat.add_argument(
        "--clusters", type=Path, metavar="FILE", help="also score these sets: a .gmt, or a table of labels"
    )

    purpose = "Score the genes against many responses, with one FDR over them all."
    screen = _add_analysis(commands, "screen", purpose, "--quantity ALT AST BUN", "--one-vs-rest subtype")
    screen.add_argument("--method", default="cluster", choices=["cluster", "sam"], help="default: cluster")
    _add_score(screen)

    purpose = "From a pilot, predict the power and the FDR of larger studies."
    plan = _add_analysis(commands, "plan", purpose, f"{_CLASSES} --sizes 20 40 80 --fold-changes 1.5 2")
    plan.add_argument("--sizes", type=int, nargs="+", metavar="N", help="samples in all, or pairs (default: multiples)")
    plan.add_argument("--fold-changes", type=float, nargs="+", metavar="FOLD", help="default: 1.5 2 3")
    plan.add_argument("--effects", type=float, nargs="+", metavar="SIZE", help="instead, in the data's units")
    plan.add_argument("--changed", type=float, metavar="SHARE", help="of the genes (default 0.05)")
    plan.add_argument("--repeats", type=int, metavar="N", help="simulated studies for each row (default 10)")

    purpose = "Run cluster scoring on simulated data with planted modules."
    demo = commands.add_parser("demo", help=purpose, description=purpose, epilog="example:\n  gpuscore demo --out demo")
    demo.add_argument("--out", type=Path, metavar="FOLDER", help="also save the result")
    demo.set_defaults(export=[])
    _add_running(demo)

    purpose = "Write a saved result's report: one HTML file with figures and tables."
    example = "example:\n  gpuscore report results"
    report = commands.add_parser("report", help=purpose, description=purpose, epilog=example)
    report.add_argument("folder", type=Path, metavar="FOLDER", help="a saved result")
    report.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="a .html, or a .pdf for the figures (default: report.html in that folder)",
    )
    report.add_argument("--fdr", type=float, help="where the slider starts (default: as saved)")

    purpose = "Show how a file is read, and which columns could serve as a response."
    example = "example:\n  gpuscore inspect expression.tsv.gz --samples samples.tsv"
    _add_input(commands.add_parser("inspect", help=purpose, description=purpose, epilog=example))

    purpose = "Show which backends work here, and why the others do not."
    commands.add_parser("info", help=purpose, description=purpose, epilog="example:\n  gpuscore info")
    return parser
