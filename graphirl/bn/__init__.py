"""Exact inference in Bayesian networks that mix discrete and continuous variables."""

from graphirl.bn._distributions import Continuous, Discrete
from graphirl.bn._engine import Plan
from graphirl.bn._evidence import Interval, Likelihood
from graphirl.bn._joint import JointPosterior
from graphirl.bn._learned import LearnedNetwork, fit
from graphirl.bn._network import HybridNetwork
from graphirl.bn._pgmpy import from_pgmpy
from graphirl.bn._weighting import WeightedSamples

__all__ = [
    "Continuous",
    "Discrete",
    "HybridNetwork",
    "Interval",
    "JointPosterior",
    "LearnedNetwork",
    "Likelihood",
    "Plan",
    "WeightedSamples",
    "fit",
    "from_pgmpy",
]
