"""What `motbf` offers to the other packages of graphirl. None of it is promised to users."""

from graphirl.motbf._basis import Domain, check_domain
from graphirl.motbf._build import DEFAULT_TOL, check_tol
from graphirl.motbf._carrier import FEWEST_POINTS_PER_CELL, Window
from graphirl.motbf._circuit import Circuit, Layout, Outcome
from graphirl.motbf._conditional import quantiles_by_row
from graphirl.motbf._density import check_levels
from graphirl.motbf._factor import Factor, Points, encode, frame_size, local_terms, read_frame
from graphirl.motbf._family import Family, Rows, take
from graphirl.motbf._heads import BasisChoice, check_basis, find_domain
from graphirl.motbf._local import Nodal
from graphirl.motbf._order import cliques, min_fill_order, order_cost
from graphirl.motbf._piecewise import Piecewise
from graphirl.motbf._potential import MEMORY_LIMIT, check_variables, labelled, row_blocks
from graphirl.motbf._quadrature import find_pieces, gauss_nodes, refinement, subdivide
from graphirl.motbf._tabulate import Request, Tabulated, tabulate_continuous, tabulate_discrete
from graphirl.motbf._tilt import binned_moments

__all__ = [
    "DEFAULT_TOL",
    "FEWEST_POINTS_PER_CELL",
    "MEMORY_LIMIT",
    "BasisChoice",
    "Circuit",
    "Domain",
    "Factor",
    "Family",
    "Layout",
    "Nodal",
    "Outcome",
    "Piecewise",
    "Points",
    "Request",
    "Rows",
    "Tabulated",
    "Window",
    "binned_moments",
    "check_basis",
    "check_domain",
    "check_levels",
    "check_tol",
    "check_variables",
    "cliques",
    "encode",
    "find_domain",
    "find_pieces",
    "frame_size",
    "gauss_nodes",
    "labelled",
    "local_terms",
    "min_fill_order",
    "order_cost",
    "quantiles_by_row",
    "read_frame",
    "refinement",
    "row_blocks",
    "subdivide",
    "tabulate_continuous",
    "tabulate_discrete",
    "take",
]
