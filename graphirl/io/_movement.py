"""The tags under which logs, solutions and fits are stored."""

from graphirl.io._values import stateful
from graphirl.irl import Fit, Mixture
from graphirl.lmdp import Solution
from graphirl.lmdp.internal import Problem
from graphirl.states import StateSpace
from graphirl.transitions import Transitions

MOVEMENT_KINDS = {
    "transitions": stateful(Transitions),
    "fit": stateful(Fit),  # the first match wins, and a fit is a solution too
    "mixture": stateful(Mixture),
    "solution": stateful(Solution),
}
MOVEMENT_PARTS = {"space": stateful(StateSpace), "problem": stateful(Problem)}
