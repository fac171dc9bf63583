"""The forward problem: linearly solvable MDPs that share their passive dynamics."""

from graphirl.lmdp._behaviour import evaluate, expected_flows, expected_visits
from graphirl.lmdp._changes import compare_flows
from graphirl.lmdp._grid import grid_world
from graphirl.lmdp._paths import forecast, group_posterior, most_likely_route, path_log_likelihood
from graphirl.lmdp._sampling import sample_moves, sample_paths
from graphirl.lmdp._solution import Score, Solution, solve
from graphirl.lmdp._twins import shift, two_state_example, zero_cost_twin

__all__ = [
    "Score",
    "Solution",
    "compare_flows",
    "evaluate",
    "expected_flows",
    "expected_visits",
    "forecast",
    "grid_world",
    "group_posterior",
    "most_likely_route",
    "path_log_likelihood",
    "sample_moves",
    "sample_paths",
    "shift",
    "solve",
    "two_state_example",
    "zero_cost_twin",
]
