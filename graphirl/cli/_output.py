"""Write a command's files all together or not at all."""

import signal
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graphirl.errors import FileError

_RECORD = ".graphirl-results"


@contextmanager
def results(folder: Path, names: Collection[str], inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Stage some of `names` in place of all that the last run left, and touch no other file.

    A hidden file in the folder records what that run wrote.
    """
    record, needed = folder / _RECORD, {path.resolve() for path in inputs}
    recorded = record.read_text(encoding="utf-8").split() if record.is_file() else []
    earlier = {
        path.name
        for path in folder.glob("*")
        if path.name in recorded and path.resolve() not in needed
    }
    for path in (folder / name for name in names):
        if path.resolve() in needed or (path.exists() and path.name not in earlier):
            raise FileError(f"the results would overwrite {path}; choose another --out")
    with staged(folder, stale=earlier) as draft:
        yield draft
        written = sorted(path.name for path in draft.iterdir())
        (draft / _RECORD).write_text("\n".join(written) + "\n", encoding="utf-8")


@contextmanager
def staged(folder: Path, *, stale: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` if the block finishes.

    Entering fails at once if `folder` cannot be written. The `stale` files go as the new ones come.
    """
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        with tempfile.TemporaryDirectory(prefix=".graphirl-", dir=nearest) as scratch:
            yield Path(scratch)
            names = {path.name for path in Path(scratch).iterdir()}
            for name in names.union(stale):
                if (folder / name).is_dir():
                    raise FileError(f"cannot write {folder / name}: it is a folder")
            with _uninterrupted():
                folder.mkdir(parents=True, exist_ok=True)
                for name in names:
                    Path(scratch, name).replace(folder / name)
                for name in set(stale) - names:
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
