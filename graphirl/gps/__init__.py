"""From GPS points to visits on a graph."""

from graphirl.gps._landmarks import landmark_graph
from graphirl.gps._match import match

__all__ = ["landmark_graph", "match"]
