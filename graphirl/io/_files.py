"""Open files so that failures are clear and nothing is left half-written."""

import bz2
import gzip
import lzma
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from graphirl.errors import DataError, FileError

PathLike = str | os.PathLike[str]

PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def format_suffix(path: Path) -> str:
    """Give ".csv" for both "log.csv" and "LOG.CSV.gz"."""
    return Path(path.stem if path.suffix.lower() in _OPENERS else path.name).suffix.lower()


@contextmanager
def reading(path: Path, mode: str = "rb", encoding: str | None = None) -> Iterator[IO[Any]]:
    """Open a file, unpacking it if its name ends in ".gz", ".bz2" or ".xz"."""
    try:
        with _open(path, mode, encoding) as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise FileError(f"cannot read {path}: {cause(error)}") from error


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Put the file's name in front of any complaint about its contents."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{path}: {error}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block finishes."""
    try:
        target = Path(os.path.realpath(path))
        with tempfile.TemporaryDirectory(prefix=".graphirl-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            with draft.open("rb+") as stream:
                os.fsync(stream.fileno())
            draft.replace(target)
    except OSError as error:
        raise FileError(f"cannot write {path}: {cause(error)}") from error


def write_text(text: str, path: PathLike) -> None:
    """Write UTF-8 atomically, packed if the name ends in ".gz", ".bz2" or ".xz"."""
    with replacing(path) as draft, _open(draft, "wt", "utf-8") as stream:
        stream.write(text)


def _open(path: Path, mode: str, encoding: str | None) -> IO[Any]:
    return _OPENERS.get(path.suffix.lower(), open)(path, mode, encoding=encoding)


def cause(error: Exception) -> str:
    """Say what went wrong in one line, without an error number."""
    return getattr(error, "strerror", None) or str(error).partition("\n")[0] or repr(error)
