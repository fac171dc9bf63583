"""What `gps` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.gps._groups import Trips, find_trips, start_times

__all__ = ["Trips", "find_trips", "start_times"]
