"""The progress bar that long jobs show."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_QUIET_SECONDS = 2.0
_current_bar: ContextVar[tqdm | None] = ContextVar("current_bar", default=None)


def progress_bar(title: str, is_wanted: bool, total: int | None = None) -> tqdm:
    """A counter of steps that shows only once a job has taken a while."""
    return tqdm(
        desc=title,
        total=total,
        delay=_QUIET_SECONDS,
        leave=False,
        disable=not (is_wanted and _is_watched()),
    )


@contextmanager
def counting(title: str) -> Iterator[None]:
    """Show one bar for every `count_step` within, however deep. The outermost title stands."""
    if _current_bar.get() is not None or not _is_watched():
        yield
        return
    with progress_bar(title, True) as bar:
        token = _current_bar.set(bar)
        try:
            yield
        finally:
            _current_bar.reset(token)


def count_step() -> None:
    if (bar := _current_bar.get()) is not None:
        bar.update()


def _is_watched() -> bool:
    """Tell whether errors go to a terminal or a notebook, and the user has not turned bars off."""
    if os.environ.get("TQDM_DISABLE", "").lower() not in ("", "0", "false"):
        return False
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return is_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
