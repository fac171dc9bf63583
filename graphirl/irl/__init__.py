"""The inverse problem: learn costs and passive dynamics from logged moves."""

from graphirl.irl._compare import compare
from graphirl.irl._fit import fit
from graphirl.irl._identifiability import Identifiability, identifiability
from graphirl.irl._methods import METHODS
from graphirl.irl._mixture import Mixture, find_groups
from graphirl.irl._result import Fit

__all__ = [
    "METHODS",
    "Fit",
    "Identifiability",
    "Mixture",
    "compare",
    "find_groups",
    "fit",
    "identifiability",
]
