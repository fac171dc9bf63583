"""The progress bar that long jobs show."""

import os
import sys

from tqdm import tqdm

_QUIET_SECONDS = 2.0


def progress_bar(title: str, is_wanted: bool) -> tqdm:
    """A counter of steps that shows only once a job has taken a while."""
    return tqdm(
        desc=title, delay=_QUIET_SECONDS, leave=False, disable=not (is_wanted and _is_watched())
    )


def _is_watched() -> bool:
    """Tell whether errors go to a terminal or a notebook, and the user has not turned bars off."""
    if os.environ.get("TQDM_DISABLE", "").lower() not in ("", "0", "false"):
        return False
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return is_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
