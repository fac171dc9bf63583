"""Mixtures of truncated basis functions: bases, densities and potentials."""

from graphirl.motbf._basis import Basis
from graphirl.motbf._build import approximate, from_coefficients
from graphirl.motbf._conditional import Conditional
from graphirl.motbf._density import Density
from graphirl.motbf._global import MOP, MTE
from graphirl.motbf._local import Cells, Hats, Spline
from graphirl.motbf._potential import FactorisedPotential, Potential, SPFactorisedPotential

__all__ = [
    "MOP",
    "MTE",
    "Basis",
    "Cells",
    "Conditional",
    "Density",
    "FactorisedPotential",
    "Hats",
    "Potential",
    "SPFactorisedPotential",
    "Spline",
    "approximate",
    "from_coefficients",
]
