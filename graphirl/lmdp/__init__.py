"""The forward problem: linearly solvable MDPs that share their passive dynamics."""

from graphirl.lmdp._behaviour import evaluate, expected_flows, expected_visits
from graphirl.lmdp._grid import grid_world
from graphirl.lmdp._sampling import sample_moves, sample_paths
from graphirl.lmdp._solution import Score, Solution, solve
from graphirl.lmdp._twins import shift, two_state_example, zero_cost_twin

__all__ = [
    "Score",
    "Solution",
    "evaluate",
    "expected_flows",
    "expected_visits",
    "grid_world",
    "sample_moves",
    "sample_paths",
    "shift",
    "solve",
    "two_state_example",
    "zero_cost_twin",
]
