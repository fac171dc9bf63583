"""Make densities from printed coefficients, or by approximating any other."""

import warnings
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphirl.errors import GraphIRLWarning, ModelError
from graphirl.motbf._approximate.choose_basis import BasisChoice, check_basis
from graphirl.motbf._approximate.source import Source
from graphirl.motbf._approximate.tabulate import Request, tabulate_continuous
from graphirl.motbf._bases.basis import Basis, Domain, check_domain
from graphirl.motbf._bases.gauss import gauss_nodes
from graphirl.motbf._bases.mop_mte import MOP, MTE
from graphirl.motbf._bases.splines import Nodal
from graphirl.motbf._conditional import Conditional, Given, read_given
from graphirl.motbf._density import Density

DEFAULT_TOL = 1e-3
_PARENT_SAMPLES = 2000
_PDF_CELLS = 8192


def from_coefficients(
    coefficients: ArrayLike,
    domain: Domain,
    *,
    basis: str = "mop",
    rate: float = 1.0,
    given: Given | None = None,
) -> Any:
    """Make a density from coefficients as the literature prints them, and normalise it.

    Parameters
    ----------
    coefficients
        For "mop", those of 1, x, x², …; for "mte", those of 1, e^(−cx), e^(cx), e^(−2cx), …
        With `given`, an array with an axis for each parent before that one.
    domain
        The range of x.
    basis
        "mop" or "mte".
    rate
        c, for "mte".
    given
        The states, `Cells` or `Hats` of each parent.

    Returns
    -------
    Density, or Conditional if `given` is passed

    Examples
    --------
    >>> print(f"{from_coefficients([0, 6, -6], (0, 1)).pdf(0.5):.2f}")
    1.50
    """
    raw = np.array(coefficients, dtype=float, ndmin=1)
    if basis not in ("mop", "mte"):
        raise ModelError(f'basis must be "mop" or "mte", not {basis!r}')
    if not np.isfinite(raw).all():
        raise ModelError("the coefficients must be finite")
    size = raw.shape[-1]
    head = MOP(domain, size) if basis == "mop" else MTE(domain, size, rate=rate)
    orthogonal = head._from_raw(raw.reshape(-1, size)).reshape(raw.shape)
    return Density(head, orthogonal) if given is None else Conditional(head, orthogonal, given)


def approximate(
    density: Any,
    domain: Domain | None = None,
    *,
    basis: BasisChoice = "spline",
    tol: float = DEFAULT_TOL,
    given: Given | None = None,
) -> Any:
    """Approximate a density by a MoTBF that is non-negative and normalised.

    Parameters
    ----------
    density
        A `scipy.stats` distribution, or a vectorised function of x that need not be normalised.
        With `given`, a function from a mapping of parent values to a distribution.
    domain
        The density is cut off here. By default it holds all but the far tails; a plain function
        of x needs one.
    basis
        "spline", "mop", "mte", a `Basis`, or a subclass that is called with a domain and a size.
    tol
        The total-variation distance to aim for. A warning gives the distance if it is missed.
    given
        The states, `Cells` or `Hats` of each parent.

    Returns
    -------
    Density, or Conditional if `given` is passed

    Examples
    --------
    >>> from scipy import stats
    >>> print(f"{approximate(stats.gamma(3)).mean():.2f}")
    3.00
    """
    check_basis(basis)
    check_tol(tol)
    domain = basis.domain if isinstance(basis, Basis) else domain and check_domain(domain)
    if given is None and not hasattr(density, "cdf"):
        density = _from_function(density, domain)
    axes, rng = read_given(given), np.random.default_rng(0)
    rows: dict[Hashable, np.ndarray] = {
        parent: rng.uniform(*axis.basis.domain, _PARENT_SAMPLES)
        if axis.basis
        else rng.integers(axis.size, size=_PARENT_SAMPLES)
        for parent, axis in axes.items()
    }
    source = Source(density, {parent: axis.states for parent, axis in axes.items()})
    table, error = tabulate_continuous(Request(source, axes, rows, rows), domain, basis, tol, 1e7)
    if error > tol:
        warnings.warn(
            f"the approximation is {error:.2g} from the density in total variation, not {tol:g}",
            GraphIRLWarning,
            stacklevel=2,
        )
    return table.conditional({}) if given is None else table.conditional


def check_tol(tol: Any) -> None:
    if not isinstance(tol, Real) or not 0 < float(tol) < 1:
        raise ModelError(f"tol must be a number between 0 and 1, not {tol!r}")


def _from_function(pdf: Callable[[np.ndarray], Any], domain: Domain | None) -> Density:
    if not callable(pdf) or domain is None:
        raise ModelError("expected a scipy.stats distribution, or a function of x and a domain")
    breaks = np.linspace(*domain, _PDF_CELLS + 1)
    nodes, weights = gauss_nodes(breaks, 4)
    heights = np.broadcast_to(pdf(nodes.ravel()), nodes.size).reshape(nodes.shape)
    if (wrong := ~(np.isfinite(heights) & (heights >= 0))).any():
        raise ModelError(f"the density is negative or not finite at {nodes[wrong][0]:.6g}")
    if not heights.any():
        raise ModelError(f"the density is zero everywhere on {domain}")
    masses = (heights * weights).sum(axis=1)
    return Density._trusted(Nodal(breaks, 0), masses / masses.sum() / np.diff(breaks))
