"""What `lmdp` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.lmdp._behaviour import Start
from graphirl.lmdp._bellman import Bellman
from graphirl.lmdp._changes import joint_space, open_edges
from graphirl.lmdp._choices import Choices, Rows, compact_matrix
from graphirl.lmdp._paths import Path, Paths, count_moves, read_path, read_paths
from graphirl.lmdp._problem import MEMORY_LIMIT, Problem, log_normalised, read_gamma
from graphirl.lmdp._solution import check_solution
from graphirl.lmdp._twins import from_values

__all__ = [
    "MEMORY_LIMIT",
    "Bellman",
    "Choices",
    "Path",
    "Paths",
    "Problem",
    "Rows",
    "Start",
    "check_solution",
    "compact_matrix",
    "count_moves",
    "from_values",
    "joint_space",
    "log_normalised",
    "open_edges",
    "read_gamma",
    "read_path",
    "read_paths",
]
