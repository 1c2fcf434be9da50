"""Opening a file: decompressing and decoding it within limits, or naming its true format if it is no table."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from gpuscore._util.errors import InputError, listing
from gpuscore._util.limits import LONGEST_LINE, check_filler
from gpuscore.io.paths import get_uncompressed_name, is_system_file

_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: zipfile raises RuntimeError for an encrypted member or an unsupported method.
_DECOMPRESSION_ERRORS = (zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, RuntimeError)
_EXPORT = "Export the matrix as a table, with one column per sample."
#: A description, a pattern for the first bytes, and the suffixes under which the format is supported.
_SIGNATURES = (
    ("a Git LFS pointer, not the data. Fetch them with: git lfs pull", rb"version https://git-lfs", ""),
    ("a git-annex pointer, not the data. Fetch them with: git annex get", rb"(\.\./)*(\.git)?/annex/objects/", ""),
    ("a web page or XML. Fetch the raw file, or save it as a table.", rb"(?i)\W*<(!doctype|html|\?xml|head|table)", ""),
    ("an R data file. Export the matrix from R with write.csv.", rb"RD[XA]\d\n|X\n\0\0\0", ""),
    ("raw data or sequences. Quantify them first.", rb"IDAT\W\0|BAM\x01|\[CEL\]|##fileformat=VCF|@HD\t", ""),
    ("a file of sequences. Quantify them first.", rb"[>@][^\t\n,]*\n[ACGTN]{20}", ""),
    ("a GEO SOFT file. Use the series matrix file instead.", rb"\^(DATABASE|SERIES|DATASET) = ", ""),
    (f"a SomaScan ADAT file. {_EXPORT}", rb"(!Checksum.*\n)?\^HEADER", ""),
    (f"an Olink wide export, with LOD and QC fields among its samples. {_EXPORT}", rb'.*\n"?NPX data', ""),
    ("a Matrix Market file. End its name with .mtx, and give it as the matrix.", b"%%MatrixMarket", "mtx"),
    ("an HDF5 file. Only uncompressed AnnData (.h5ad) and 10x (.h5) files are read.", rb"\x89HDF", "h5ad|h5|hdf5"),
    ("a Parquet file. End its name with .parquet.", rb"PAR1[\x00-\x1f]", "parquet|pq"),
    ("an Excel workbook. End its name with .xls.", rb"\xd0\xcf\x11\xe0", "xls.?"),
    ("a zip archive or a workbook. Unpack it, or end its name with .zip or .xlsx.", rb"PK\x03\x04", "zip|xls.?|ods"),
    ("compressed with gzip. Unpack it, or add .gz to its name.", rb"\x1f\x8b", "gz"),
    ("compressed with bzip2. Unpack it, or add .bz2 to its name.", rb"BZh\d1AY", "bz2"),
    ("compressed with xz. Unpack it, or add .xz to its name.", rb"\xfd7zXZ", "xz"),
    ("an archive. Unpack it first.", rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]", "tar"),
    ("a PDF or an image, not a table.", rb"%PDF-|\x89PNG|\xff\xd8\xff", ""),
    ("a NumPy, pickle or Feather file. Load it in Python instead.", rb"\x93NUMPY|\x80[\x02-\x05]|ARROW1\0", ""),
    (f"JSON, not a table. {_EXPORT}", rb'\s*\[?\s*\{\s*"[^"\n]*"\s*:', ""),
    (f"a MATLAB, SPSS or SQLite file. {_EXPORT}", rb"MATLAB \d\.\d MAT|\$FL[23]@|SQLite format 3", ""),
)
#: Stand-ins for the signatures of formats that are compressed, or that have binary versions without one.
_SUFFIX_SIGNATURES = {".rds": b"RDX3\n", ".rda": b"RDX3\n", ".rdata": b"RDX3\n", ".cel": b"[CEL]", ".bam": b"BAM\x01"}


class LineReader:
    """Iterating gives the lines that have not been read yet."""

    def __init__(self, path: Path, text: IO[str], file: IO[bytes], is_compressed: bool) -> None:
        self.path, self.is_compressed, self._text, self.file = path, is_compressed, text, file
        self.file_size = path.stat().st_size or float("inf")  # A pipe has no size.
        self._blank_count = self._character_count = 0

    def __iter__(self) -> Iterator[str]:
        while line := self.read_lines():
            self._blank_count += not line.strip(' \t\r\n,;"')
            self._character_count += len(line)
            check_filler(self.path, self._blank_count, self._character_count, self.file_size)
            yield line

    def read_lines(self, min_length: int = 0) -> str:
        """Read `min_length` characters, and on to the end of the line."""
        text = self._text.read(min_length) + (line := self._text.readline(LONGEST_LINE))
        if len(line) == LONGEST_LINE:
            raise InputError(f"{self.path} has a line of over {LONGEST_LINE:,} characters. Is it a table?")
        return text


def check_encoding(encoding: Any) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding="utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"There is no encoding {encoding!r}. Try cp1252, latin-1 or utf-16.") from error


@contextmanager
def open_lines(path: Path, encoding: str | None) -> Iterator[LineReader]:
    try:
        with open_decompressed(path) as (file, content):
            # Some of these formats would parse as a table, so this cannot wait for a failure.
            check_signature(path, content.peek(512)[:512])
            with io.TextIOWrapper(content, encoding=encoding or "utf-8-sig", newline="") as text:
                yield LineReader(path, text, file, content is not file)
    except UnicodeError as error:
        remedy = "Name its encoding with encoding= (--encoding), such as cp1252 for Windows or utf-16 for Unicode text."
        if encoding:
            remedy = "encoding= (--encoding) applies to every text file, so save them all in the same encoding."
        raise InputError(f"{path} is not {encoding or 'UTF-8'} text. {remedy}") from error


@contextmanager
def open_decompressed(path: Path) -> Iterator[tuple[IO[bytes], Any]]:
    """Yield the file and a stream of its content, decompressed by the suffix of `path`."""
    with translate_errors(path, "text", *_DECOMPRESSION_ERRORS), path.open("rb") as file:
        if re.search(r"(?i)\.tar(\.(gz|bz2|xz|zst))?$|\.tgz$", path.name):
            with tarfile.open(fileobj=file) as tar:
                yield file, tar.extractfile(_get_only_member(path, [member.name for member in tar if member.isfile()]))
        elif path.suffix.lower() == ".zip":
            with zipfile.ZipFile(file) as archive:
                yield file, archive.open(_get_only_member(path, archive.namelist()))
        else:
            yield file, _DECOMPRESSORS.get(path.suffix.lower(), lambda stream: stream)(file)


def _get_only_member(path: Path, names: list[str]) -> str:
    names = [name for name in names if not name.endswith("/") and not is_system_file(Path(name).name)]
    if len(names) != 1:
        raise InputError(f"The archive {path} has {len(names)} files: {listing(names)}. Unpack it, and give the table.")
    return names[0]


def check_signature(path: Path, first_bytes: bytes, suffix: str = "text") -> None:
    """Refuse content that starts as another format than `suffix` stands for."""
    first_bytes = _SUFFIX_SIGNATURES.get(Path(get_uncompressed_name(path)).suffix, first_bytes)
    for description, pattern, supported_suffixes in _SIGNATURES:
        if re.match(pattern, first_bytes) and not re.fullmatch(rf"\.({supported_suffixes})", suffix.lower()):
            raise InputError(f"{path} is {description}")


def read_first_bytes(path: Path) -> bytes:
    """Return nothing for a pipe, which can be read only once."""
    with suppress(OSError), path.open("rb") if path.is_file() else io.BytesIO() as file:
        return file.read(512)
    return b""


@contextmanager
def translate_errors(path: Path, format_name: str, *error_types: type[Exception]) -> Iterator[None]:
    """Turn a library's failure into an InputError, which names the file's true format if that is another."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not isinstance(error, (OSError, EOFError, *error_types)):
            raise
        check_signature(path, read_first_bytes(path), path.suffix)
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"Cannot read {path} as {format_name}: {cause}.") from error
