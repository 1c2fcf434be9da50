"""Replacing a file or a directory atomically.

It is written in a hidden staging directory beside the target. An entry's name says how to clean it up after a kill:

    draft-*   being written; deleted whole
    ready-*   a complete new directory; after an exchange, the directory that it replaced
    old-*     the target between two renames, where there is no exchange; restored if the second did not happen
    spent-*   being emptied: gpuscore's files are deleted, and all others return to the target

An entry is renamed before it is deleted. So even without locks its writer fails, and publishes no partial result.
"""

import ctypes
import errno
import hashlib
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuscore._util.console import tell
from gpuscore._util.errors import InputError
from gpuscore.io.paths import is_system_file, real_path

_STAGING_SUFFIX, _LOCK_SUFFIX = ".gpuscore-save", ".gpuscore-lock"
#: Lists the files of a directory that may be deleted, with the one that names the others last.
type OwnFileLister = Callable[[Path], list[str]]
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_SILENT_WAIT_SECONDS = 2


def make_write_error(path: Path, error: Exception, outcome: str = "Nothing was changed.") -> InputError:
    return InputError(f"Cannot write {path}: {getattr(error, 'strerror', None) or error}. {outcome}")


@contextmanager
def replacing_file(path: Path, *, parents: bool = False) -> Iterator[Path]:
    """Yield the path to write, in a directory of its own."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"Cannot write {path}: it is not a regular file. Name another file.")
    with _open_draft(path, lambda directory: [], parents) as (target, draft):
        if target.exists():
            (draft / target.name).touch(target.stat().st_mode | 0o600)  # A private file is never readable by others.
        yield draft / target.name
        _finalize_files(draft, target.parent)
        (draft / target.name).replace(target)


@contextmanager
def replace_directory(path: Path, list_own_files: OwnFileLister) -> Iterator[Path]:
    """Yield the directory to fill. Whatever `path` holds beside its own files is carried over."""
    with _open_draft(path, list_own_files, parents=True) as (target, draft):
        if existed := target.exists():
            _copy_permissions(target, draft)
        yield draft
        _finalize_files(draft, target)
        for file in draft.iterdir() if existed else ():
            _copy_owners(draft, file)
        ready = draft.rename(_make_entry_path(draft.parent, "ready"))
        if not target.exists():
            ready.rename(target)
        elif not exchange_paths(ready, target):
            target.rename(_make_entry_path(draft.parent, "old"))
            ready.rename(target)


def recover_directory(path: Path, list_own_files: OwnFileLister) -> Path:
    """Return where to read `path`: there, after restoring it if a save was killed, or else in its backup."""
    with suppress(OSError):
        if _find_backup(target := real_path(path)):
            with suppress(OSError), hold_lock(_get_sibling(target, _LOCK_SUFFIX), target, blocking=False):
                _clean_staging(target, list_own_files)
            return _find_backup(target) or path
    return path


def list_foreign_files(directory: Path, own_files: list[str]) -> list[str]:
    return sorted(name for name in set(os.listdir(directory)) - set(own_files) if not _is_leftover(directory / name))


@contextmanager
def _open_draft(path: Path, list_own_files: OwnFileLister, parents: bool) -> Iterator[tuple[Path, Path]]:
    """Yield the resolved target and an empty draft directory, while holding the target's lock."""
    target, created_parents = path, []
    try:
        target = real_path(path)
        if parents:
            created_parents = [parent for parent in target.parents if not parent.exists()]
            target.parent.mkdir(parents=True, exist_ok=True)
        target.parent.stat()  # filelock would create it.
        with hold_lock(_get_sibling(target, _LOCK_SUFFIX), target):
            _clean_staging(target, list_own_files)
            draft = _make_entry_path(_get_sibling(target, _STAGING_SUFFIX), "draft")
            try:
                _make_shared_directory(draft.parent)
                draft.mkdir()
                yield target, draft
            except FileNotFoundError as error:
                raise error if draft.exists() else OSError("another writer got there first") from None
            finally:
                _clean_staging(target, list_own_files)
    except (OSError, UnicodeError) as error:
        if backup := _find_backup(target):
            raise make_write_error(path, error, f"What it held is in {backup}, and still loads.") from error
        raise make_write_error(path, error) from error
    finally:
        for parent in created_parents:
            with suppress(OSError):
                parent.rmdir()  # It is empty only after a failure.


def _get_sibling(target: Path, suffix: str) -> Path:
    name = os.fsencode(target.name)
    return target.parent / f".{target.name if len(name) < 200 else hashlib.sha256(name).hexdigest()}{suffix}"


def _make_entry_path(directory: Path, state: str) -> Path:
    return directory / f"{state}-{uuid.uuid4().hex[:12]}"


def _finalize_files(draft: Path, destination: Path) -> None:
    for file in filter(Path.is_file, draft.iterdir()):
        with file.open("r+b") as stream:  # A network file system may report a full disk only at fsync.
            try:
                os.fsync(stream.fileno())
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
                    raise
        if (destination / file.name).is_file():
            _copy_permissions(destination / file.name, file)


def _is_leftover(entry: Path) -> bool:
    """Whether this is a lock file, or a staging directory that holds only drafts."""
    with suppress(OSError):
        if entry.name.endswith(_STAGING_SUFFIX):
            return all(name.startswith(("draft-", "lock")) for name in os.listdir(entry))
    return entry.name.endswith(_LOCK_SUFFIX)


def _find_backup(target: Path) -> Path | None:
    """An empty target counts as absent, since a script that runs again may begin by creating it."""
    with suppress(OSError):
        staging = _get_sibling(target, _STAGING_SUFFIX)
        backup = next(staging.glob("old-*"), None) if _is_trusted_directory(staging) else None
        return backup if backup and not (target.exists() and os.listdir(target)) else None
    return None


def _clean_staging(target: Path, list_own_files: OwnFileLister) -> None:
    """Clean up after this writer or a killed one. What cannot be removed now is left for the next."""
    staging = _get_sibling(target, _STAGING_SUFFIX)
    with suppress(OSError):
        if backup := _find_backup(target):
            with suppress(FileNotFoundError):
                target.rmdir()
            backup.rename(target)
        for entry in list(staging.iterdir()) if _is_trusted_directory(staging) else []:
            state = None if entry.is_symlink() else entry.name.partition("-")[0]
            with suppress(OSError):
                if state == "draft":
                    shutil.rmtree(entry.rename(_make_entry_path(staging, "draft")))
                elif state in ("ready", "spent") or (state == "old" and os.listdir(target)):
                    _remove_replaced(entry.rename(_make_entry_path(staging, "spent")), target, list_own_files)
        staging.rmdir()


def _remove_replaced(replaced: Path, target: Path, list_own_files: OwnFileLister) -> None:
    own_files = list_own_files(replaced)
    for name in list_foreign_files(replaced, own_files):
        target.mkdir(exist_ok=True)
        if not os.path.lexists(target / name):
            (replaced / name).rename(target / name)
        elif is_system_file(name) and (replaced / name).is_file():
            (replaced / name).unlink()  # The target has a newer one.
        else:
            (replaced / name).rename(f"{_make_entry_path(target, 'kept')}-{name}")
    for entry in [*filter(_is_leftover, replaced.iterdir()), *map(replaced.joinpath, own_files)]:
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    replaced.rmdir()


@contextmanager
def hold_lock(lock_path: Path, target: Path, *, blocking: bool = True) -> Iterator[None]:
    """Exclude other writers of `target`, unless the file system has no locks. The lock file is then removed."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_path, mode=0o666)  # Another user must be able to take over from a killed process.
    try:
        lock.acquire(timeout=_SILENT_WAIT_SECONDS * blocking)
    except Timeout:
        if not blocking:
            raise
        tell(f"waiting for another writer of {target}.")
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.ENOLCK, errno.ENOTSUP):
            raise
    try:
        yield
    finally:
        for cleanup in (lock_path.unlink, lock.release):  # A waiter that locks an unlinked file retries.
            with suppress(OSError):
                cleanup()


def exchange_paths(first: Path, second: Path) -> bool:
    """Swap two directories in one step. Return False where that is unsupported, as on Windows and NFS."""
    if sys.platform == "win32":
        return False
    libc, a, b = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, a, _AT_FDCWD, b, _RENAME_EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(a, b, _RENAME_EXCHANGE) == 0


def _copy_owners(source: Path, path: Path) -> None:
    """Copy the group and the owner, as far as this user may."""
    for owners in ((-1, source.stat().st_gid), (source.stat().st_uid, -1)):
        with suppress(OSError, AttributeError):  # Windows has no chown.
            os.chown(path, *owners)


def _copy_permissions(source: Path, path: Path) -> None:
    """Copy the owners and the mode, and on Linux the access control lists."""
    _copy_owners(source, path)
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copystat(source, path)
        os.utime(path)


def _is_trusted_directory(path: Path) -> bool:
    """False for a symlink, and for another user's directory in a world-writable one such as /tmp."""
    is_own = sys.platform == "win32" or path.lstat().st_uid == os.geteuid()
    return stat.S_ISDIR(path.lstat().st_mode) and (is_own or ~path.parent.stat().st_mode & 0o1002 != 0)


def _make_shared_directory(path: Path) -> None:
    """Create a directory if it is absent, with its parent's permissions, so that its other users can clean it up."""
    with suppress(FileExistsError):
        path.mkdir()
        if not path.parent.stat().st_mode & stat.S_ISVTX:
            _copy_permissions(path.parent, path)
    if not _is_trusted_directory(path):
        raise FileExistsError(f"{path} is in the way, and is not a directory of yours")
