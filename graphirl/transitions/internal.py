"""What `transitions` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.transitions._encode import describe_strays, edge_numbers, without_passive
from graphirl.transitions._frames import moves_from_visits
from graphirl.transitions._log import check_log
from graphirl.transitions._parts import (
    counts_of,
    log_from_moves,
    log_from_numbers,
    on_space,
    space_of,
)

__all__ = [
    "check_log",
    "counts_of",
    "describe_strays",
    "edge_numbers",
    "log_from_moves",
    "log_from_numbers",
    "moves_from_visits",
    "on_space",
    "space_of",
    "without_passive",
]
