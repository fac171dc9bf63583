"""What `transitions` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.transitions._checks import (
    ISO_OFFSET,
    ROWS_SHOWN,
    BadRows,
    column,
    ranks_in_time,
    refuse_rows,
)
from graphirl.transitions._encode import (
    describe_strays,
    distinct,
    edge_numbers,
    positions,
    without_passive,
)
from graphirl.transitions._frames import warn_of_synonyms
from graphirl.transitions._log import check_log
from graphirl.transitions._numbered import counts_of, log_from_numbers, on_space, space_of

__all__ = [
    "ISO_OFFSET",
    "ROWS_SHOWN",
    "BadRows",
    "check_log",
    "column",
    "counts_of",
    "describe_strays",
    "distinct",
    "edge_numbers",
    "log_from_numbers",
    "on_space",
    "positions",
    "ranks_in_time",
    "refuse_rows",
    "space_of",
    "warn_of_synonyms",
    "without_passive",
]
