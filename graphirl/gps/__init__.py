"""From GPS points to visits on a graph."""

from graphirl.gps._groups import day, destination_zone, find_zones, split, time_of_day, weekday
from graphirl.gps._landmarks import landmark_graph
from graphirl.gps._match import match

__all__ = [
    "day",
    "destination_zone",
    "find_zones",
    "landmark_graph",
    "match",
    "split",
    "time_of_day",
    "weekday",
]
