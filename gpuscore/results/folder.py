"""A result's folder: written whole or not at all, and never over other files."""

import hashlib
import json
import os
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np

from gpuscore._util.errors import InputError, listing
from gpuscore.io.atomic import (
    list_foreign_files,
    make_write_error,
    recover_directory,
    replace_directory,
    replacing_file,
)
from gpuscore.io.paths import checked_path, is_system_file, real_path
from gpuscore.results.codec import Encoder, decode
from gpuscore.results.record import upgraded

FORMAT_VERSION = 1
_RECORD, _ARRAYS = "run.json", "arrays.npz"
#: A report may be added to a folder later, so it is known by how it opens and not from the folder's list of files.
REPORT = "report.html"
REPORT_OPENING = b'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta name="generator" content="gpuscore">\n'
_BOOKKEEPING: dict[str, Any] = {"format": str, "format_version": int, "files": list, "fdr": (int, float)}
_TRIES_TO_OPEN = 8
#: How much later than run.json a copied or checked-out file may be, without counting as edited.
_MTIME_TOLERANCE_SECONDS = 0.05


def check_target(folder: Path) -> None:
    """Refuses a folder that a result may not be written to."""
    folder = checked_path("folder", folder)
    try:
        target = real_path(folder)
        needed = [next((parent for parent in target.parents if parent.exists()), target)]
        with suppress(FileNotFoundError):  # It is new, or another writer is replacing it.
            if os.path.lexists(target):
                _check_contents(folder, target)
                needed.append(target)
        for each in needed:
            if not os.access(each, os.W_OK | os.X_OK) and each.exists():
                raise InputError(f"Cannot write {folder}: {each} is not a writable folder.")
        if not needed[0].is_dir():
            raise InputError(f"Cannot write {folder}: {needed[0]} is not a folder.")
    except OSError as error:
        raise make_write_error(folder, error) from error


def _check_contents(folder: Path, target: Path) -> None:
    before = target.stat()
    if target.is_file():
        raise InputError(f"{folder} is a file. Name a new or empty folder.")
    foreign = [name for name in list_foreign_files(target, _list_own_files(target)) if not is_system_file(name)]
    # If another writer has replaced the folder meanwhile, the names and the record were of different results.
    if foreign and os.path.samestat(before, target.stat()):
        if {_RECORD, _ARRAYS} <= set(foreign):
            raise InputError(
                f"{folder} has a {_RECORD} that is damaged or not gpuscore's, so its files may be anyone's. "
                "Remove the folder yourself, or name a new or empty one."
            )
        if edited := _list_edited_files(target, foreign):
            raise InputError(
                f"{folder} holds files that were edited after they were saved: {listing(edited, 5)}. Saving would "
                "replace them. Move or delete them, or name a new or empty folder."
            )
        raise InputError(
            f"{folder} holds files that are not part of a gpuscore result: {listing(foreign, 5)}. "
            "Move them, or name a new or empty folder."
        )
    if os.path.samestat(before, os.stat(os.curdir)) or os.path.ismount(target):
        raise InputError(f"{folder} cannot be replaced as a whole, since it is in use. Name a folder inside it.")


def _list_edited_files(directory: Path, foreign_files: list[str]) -> list[str]:
    with suppress(InputError):
        saved_files = _read_record(directory)["files"]
        return [name for name in foreign_files if name in saved_files]
    return []


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_unedited(path: Path, record: dict[str, Any]) -> bool:
    """Whether a file is as it was saved. Releases before 0.4.0 recorded no checksums, so its age decides there."""
    if path.name == REPORT:
        return _is_report(path)
    if path.name not in record["files"] or path.name in (_RECORD, _ARRAYS):
        return path.name in record["files"]
    if isinstance(checksums := record.get("checksums"), dict):
        return checksums.get(path.name) == _compute_checksum(path)
    return path.stat().st_mtime <= path.with_name(_RECORD).stat().st_mtime + _MTIME_TOLERANCE_SECONDS


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(REPORT_OPENING)) == REPORT_OPENING


def saved_fdr(folder: Path) -> float:
    record, arrays = _open(checked_path("folder", folder))
    arrays.close()
    return record["fdr"]


def _list_own_files(folder: Path) -> list[str]:
    """The files that a save may replace. The record, which names the others, comes last."""
    try:
        record = _read_record(folder)
    except InputError as error:
        cause = error.__cause__
        if isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError | IsADirectoryError):
            raise cause from None  # The record may well be there.
        return []
    with os.scandir(folder) as entries:
        files = [entry.name for entry in entries if entry.is_file(follow_symlinks=False)]
    own = [name for name in files if _is_unedited(folder / name, record)]
    return sorted(own, key=lambda name: name == _RECORD)


def write_folder(folder: Path, result: Any, fdr: float, write_views: Callable[[Path], None]) -> None:
    """`write_views` adds the files that are for people and other tools."""
    check_target(folder)
    with replace_directory(folder, _list_own_files) as new:
        write_views(new)
        _write_contents(new, result, fdr)
        check_target(folder)


def _write_contents(folder: Path, result: Any, fdr: float) -> None:
    checksums = {path.name: _compute_checksum(path) for path in sorted(folder.iterdir()) if path.name != REPORT}
    encoder = Encoder()
    contents = json.dumps(encoder.fields(result)).encode()
    np.savez(folder / _ARRAYS, contents=np.frombuffer(contents, dtype=np.uint8), **encoder.arrays)
    values = ("gpuscore", FORMAT_VERSION, sorted([_RECORD, *os.listdir(folder)]), float(fdr))
    record = dict(zip(_BOOKKEEPING, values, strict=True)) | {"checksums": checksums} | result.run
    (folder / _RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def write_report(path: Path, render: Callable[[str | None], bytes], run: object, homes: Collection[Path]) -> Path:
    """`path` is an HTML file or a folder. `homes` are the folders that the result was saved to or loaded from."""
    folder = path if path.suffix.lower() not in (".html", ".htm") or os.path.isdir(path) else None
    path = path / REPORT if folder else path
    # The page links to the tables only within its own folder, so that it tells no reader of other paths.
    beside = (home for home in homes if home.is_relative_to(real_path(path.parent)))
    page = render(next((quote(f"{home.relative_to(real_path(path.parent)).as_posix()}/") for home in beside), None))
    recover_directory(path.parent, _list_own_files)
    with replacing_file(path, parents=True) as new:
        # A save that comes after these checks takes the draft away with the folder.
        if folder and path.exists() and not _is_report(path):
            raise InputError(f"{path} was not written by gpuscore. Move it, or name a file for the report.")
        if folder and real_path(folder) in homes and _holds_another_run(folder, run):
            raise InputError(f"{folder} now holds another result. Save this one again, or name a file for the report.")
        new.write_bytes(page)
    return path


def _holds_another_run(folder: Path, run: object) -> bool:
    try:
        return _run_of(_read_record(folder)) != run
    except (InputError, KeyError):
        return False


def _run_of(record: dict[str, Any]) -> Any:
    run = {name: value for name, value in record.items() if name not in (*_BOOKKEEPING, "checksums")}
    return run if run["analysis"] == "screen" else upgraded(run)


def _read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / _RECORD).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{folder} is not a saved result: its {_RECORD} cannot be read ({error}).") from error
    if not isinstance(record, dict) or record.get("format") != "gpuscore":
        raise InputError(f"{folder} is not a saved result: its {_RECORD} was not written by gpuscore.")
    if not all(isinstance(record.get(name), kind) for name, kind in _BOOKKEEPING.items()):
        raise damaged(folder / _RECORD, f"it needs {listing(_BOOKKEEPING)}")
    return record


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is missing or damaged ({cause}). Restore it, or run again.")


def _open(folder: Path) -> tuple[dict[str, Any], BinaryIO]:
    """The record and the arrays of one and the same save, though another may be replacing it."""
    for _ in range(_TRIES_TO_OPEN):
        place = recover_directory(folder, _list_own_files)
        try:
            record = _read_record(place)
            if (version := record["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{folder} has format {version}, from a later gpuscore. Upgrade to open it.")
            with ExitStack() as stack:
                arrays = stack.enter_context((place / _ARRAYS).open("rb"))
                if json.dumps(_read_record(place)) == json.dumps(record):
                    stack.pop_all()
                    return record, arrays
            failure = InputError(f"{folder} keeps being replaced. Load it when its writers have finished.")
        except InputError as error:
            failure = error
        except OSError as error:
            failure = damaged(folder / _ARRAYS, error)
    raise failure


def read_folder(folder: Path, only: Collection[str] | None = None) -> dict[str, Any]:
    """A saved result's fields. The tables in text are for people, and are not read."""
    folder = checked_path("folder", folder)
    record, file = _open(folder)
    try:
        with file, np.load(file, allow_pickle=False) as arrays:
            read = cache(arrays.__getitem__)
            contents = json.loads(arrays["contents"].tobytes())
            fields = {name: decode(spec, read) for name, spec in contents.items() if only is None or name in only}
    except MemoryError:
        raise
    except Exception as error:  # ZIP, NumPy and pandas each meet damage in their own way.
        raise damaged(folder / _ARRAYS, error) from error
    try:
        return fields | {"run": _run_of(record)}
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(folder / _RECORD, error) from error
