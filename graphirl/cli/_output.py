"""Write a command's files all together or not at all."""

import signal
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from graphirl.errors import FileError


@contextmanager
def staged(folder: Path, *, owned: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` if the block finishes.

    Entering fails at once if `folder` cannot be written. Files named in `owned` that an earlier
    run left are removed, so that results never mix; all other files in `folder` are left alone.
    """
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        with tempfile.TemporaryDirectory(prefix=".graphirl-", dir=nearest) as scratch:
            yield Path(scratch)
            names = {path.name for path in Path(scratch).iterdir()}
            for name in names.union(owned):
                if (folder / name).is_dir():
                    raise FileError(f"cannot write {folder / name}: it is a folder")
            with _uninterrupted():
                folder.mkdir(parents=True, exist_ok=True)
                for name in names:
                    Path(scratch, name).replace(folder / name)
                for name in set(owned) - names:
                    (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write to {folder}: {error.strerror or error}") from error


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C for the moment that it takes to rename a few files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
