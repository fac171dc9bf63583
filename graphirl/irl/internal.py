"""What `irl` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.irl._curvature import Curvature
from graphirl.irl._features import Design
from graphirl.irl._laplace_model import COEFFICIENT_RIDGE, VALUE_RIDGE, Model, Strengths
from graphirl.irl._traffic import traffic

__all__ = [
    "COEFFICIENT_RIDGE",
    "VALUE_RIDGE",
    "Curvature",
    "Design",
    "Model",
    "Strengths",
    "traffic",
]
