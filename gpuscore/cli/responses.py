"""The responses that a command's arguments describe, by the names of the sample table's columns."""

from argparse import Namespace
from typing import Any

from gpuscore._util.errors import InputError
from gpuscore.analyses.screen import one_vs_rest
from gpuscore.model.linear_model import Model
from gpuscore.model.responses import Eigengene, MultiClass, OneClass, Paired, Quantitative, Response, Survival, TwoClass
from gpuscore.model.samples import ColumnNames

_KINDS = ("classes", "multiclass", "quantity", "survival", "model", "one_class", "one_vs_rest")


def _refuse(args: Namespace, *names: str, because: str) -> None:
    if given := [f"--{name.replace('_', '-')}" for name in names if getattr(args, name, None)]:
        raise InputError(f"{' and '.join(given)} cannot be used with {because}. Leave that out.")


def _adjustments(args: Namespace) -> dict[str, Any]:
    named = {name: getattr(args, name) and ColumnNames(getattr(args, name)) for name in ("blocks", "covariates")}
    return named | {"subjects": args.subjects}


def one_response(args: Namespace) -> Response:
    adjust = _adjustments(args)
    if bool(args.model) != bool(args.test):
        raise InputError("--model and --test go together, as in --model '~ batch + group' --test group.")
    if args.model:
        _refuse(args, "levels", "pairs", "covariates", because="--model, whose formula holds the whole design")
        return Model(args.model, test=args.test, blocks=adjust["blocks"], subjects=args.subjects)
    if getattr(args, "eigengene", None) is not None:
        _refuse(args, "levels", "pairs", "blocks", "covariates", because="--eigengene")
        return Eigengene(args.eigengene, subjects=args.subjects)
    if args.one_class:
        _refuse(args, "levels", "pairs", "blocks", "covariates", because="--one-class")
        return OneClass(subjects=args.subjects)
    if args.quantity or args.survival:
        _refuse(args, "levels", "pairs", because="a quantity or survival")
        return Survival(*args.survival, **adjust) if args.survival else Quantitative(args.quantity, **adjust)
    labels = args.multiclass or args.classes
    if args.multiclass or len(args.levels or []) > 2:
        _refuse(args, "pairs", because="several classes")
        return MultiClass(labels, levels=args.levels, **adjust)
    if args.pairs:
        _refuse(args, "blocks", because="--pairs, which are blocks already")
        return Paired(labels, args.pairs, levels=args.levels, covariates=adjust["covariates"], subjects=args.subjects)
    return TwoClass(labels, levels=args.levels, **adjust)


def many_responses(args: Namespace) -> Any:
    """Each column, and each test of the model, is one."""
    if args.one_vs_rest:
        _refuse(args, *_KINDS[:-1], "test", "levels", "pairs", because="--one-vs-rest")
        return one_vs_rest(args.one_vs_rest, **_adjustments(args))
    chosen = [(name, {kind: name}) for kind in _KINDS[:3] for name in getattr(args, kind) or []]
    chosen += [(", ".join(pair), {"survival": pair}) for pair in args.survival or []]
    if args.model or args.test:
        chosen += [(test, {"model": args.model, "test": test}) for test in args.test or [None]]
    if not chosen or len(dict(chosen)) < len(chosen):
        raise InputError(
            "Name each response once, with --quantity, --classes, --multiclass, --survival, --model and --test, or "
            "--one-vs-rest."
        )
    blank = vars(args) | dict.fromkeys([*_KINDS, "test"])
    return {name: one_response(Namespace(**blank | given)) for name, given in chosen}
