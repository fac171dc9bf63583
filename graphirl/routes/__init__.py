"""Trips with destinations: route choice, flows for a demand, and what a closure changes."""

from graphirl.routes._compare import Comparison, compare
from graphirl.routes._fit import fit
from graphirl.routes._model import Model
from graphirl.routes._tours import split_tours

__all__ = ["Comparison", "Model", "compare", "fit", "split_tours"]
