"""The progress bar that long jobs show."""

from tqdm import tqdm

_QUIET_SECONDS = 2.0


def progress_bar(title: str, is_wanted: bool) -> tqdm:
    """A counter of steps that shows only once a job has taken a while."""
    return tqdm(desc=title, delay=_QUIET_SECONDS, leave=False, disable=not is_wanted)
