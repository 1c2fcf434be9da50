"""Validating path arguments, and interpreting file names."""

import os
import re
from pathlib import Path

from gpuscore._util.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
#: What macOS, Windows, Linux desktops, editors and file servers leave in directories.
_SYSTEM_FILE = re.compile(
    r"\.ds_store|\._.*|\.localized|icon\r|\.appledouble|__macosx|(eh)?thumbs.*\.db(:encryptable)?|desktop\.ini"
    r"|.*:zone\.identifier|\.directory|\.hidden|\.thumbnails|~\$.*|\.~lock\..*#|\..*\.sw[op]|\.ipynb_checkpoints"
    r"|\.nfs[0-9a-f].*|\.fuse_hidden.*|\.smbdelete.*|@eadir|\.@__thumb|\.dropbox.*"
)


def checked_path(name: str, value: object) -> Path:
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(text, str) or not text or re.search("[\0\ud800-\udc7f]", text):
        shown = repr(value) if isinstance(value, str | bytes | int | None) else f"a {type(value).__name__}"
        raise InputError(f"{name} must be a path, as a str or a Path, not {shown}.")
    if re.match(r"(https?|ftp|s3|gs)://", text):
        raise InputError(f"{name} must be a local path, not the URL {text}. Download it first.")
    return Path(os.path.expanduser(text))


def real_path(path: Path) -> Path:
    """Unlike `resolve`, this leaves a symlink loop to raise an OSError when it is used."""
    return Path(os.path.realpath(path))


def get_uncompressed_name(path: Path) -> str:
    """Return the file name in lower case, without a compression suffix."""
    return re.sub(r"(\.tar)?\.(gz|bz2|xz|zst|zip)$", "", path.name.lower())


def is_system_file(name: str) -> bool:
    return _SYSTEM_FILE.fullmatch(name.lower()) is not None
