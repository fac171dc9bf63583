"""What `gps` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.gps._groups import Trips, find_trips, start_times
from graphirl.gps._plane import to_degrees

__all__ = ["Trips", "find_trips", "start_times", "to_degrees"]
