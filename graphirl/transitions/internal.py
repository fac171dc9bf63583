"""What `transitions` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.transitions._accessors import (
    counts_of,
    log_from_moves,
    log_from_numbers,
    on_space,
    space_of,
)
from graphirl.transitions._edges import describe_strays, edge_numbers, without_passive
from graphirl.transitions._log import check_log
from graphirl.transitions._moves import pair_visits
from graphirl.transitions._trips import TripSurvey, Visits, survey_trips, surveyed

__all__ = [
    "TripSurvey",
    "Visits",
    "check_log",
    "counts_of",
    "describe_strays",
    "edge_numbers",
    "log_from_moves",
    "log_from_numbers",
    "on_space",
    "pair_visits",
    "space_of",
    "survey_trips",
    "surveyed",
    "without_passive",
]
