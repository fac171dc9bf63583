"""What `transitions` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.transitions._checks import (
    ISO_OFFSET,
    ROWS_SHOWN,
    BadRows,
    column,
    ranks_in_time,
    refuse_rows,
)
from graphirl.transitions._encode import distinct, positions, without_passive
from graphirl.transitions._frames import warn_of_synonyms
from graphirl.transitions._log import check_log

__all__ = [
    "ISO_OFFSET",
    "ROWS_SHOWN",
    "BadRows",
    "check_log",
    "column",
    "distinct",
    "positions",
    "ranks_in_time",
    "refuse_rows",
    "warn_of_synonyms",
    "without_passive",
]
