"""How logs, solutions and fits are stored."""

from graphirl.io._values import record
from graphirl.irl import Fit, Mixture
from graphirl.lmdp import Solution
from graphirl.lmdp.internal import Problem
from graphirl.states import StateSpace
from graphirl.transitions import Transitions

MOVEMENT_KINDS = {
    "transitions": record(Transitions, "_space", "_groups", "_rows"),
    "fit": record(
        Fit,
        "_problem",
        "_values",
        "method",
        "converged",
        "log",
        "_passive_is_given",
        "_histories",
        "_hyperparameters",
        "_posterior",
        "_cost_features",
        "_passive_features",
    ),
    "mixture": record(Mixture, "fit", "converged", "_memberships"),
    "solution": record(Solution, "_problem", "_values"),
}

MOVEMENT_PARTS = {
    "space": record(
        StateSpace,
        "states",
        "sources",
        "targets",
        "weights",
        "terminal",
        "node_attributes",
        "edge_attributes",
        "graph_attributes",
    ),
    "problem": record(Problem, "space", "groups", "gamma", "log_passive", "costs", "edge_costs"),
}
