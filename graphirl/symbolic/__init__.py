"""Derive the package's formulas with sympy, and hold the numerical code to them."""

from graphirl.symbolic import (
    _forward_checks,
    _laplace_checks,
    _motbf_checks,
    _refinement_checks,
    _route_checks,
    _vb_checks,
)
from graphirl.symbolic._report import Claim, Report

__all__ = ["Claim", "Report", "verify"]

_FAMILIES = (
    _forward_checks.CHECKS,
    _vb_checks.CHECKS,
    _laplace_checks.CHECKS,
    _route_checks.CHECKS,
    _motbf_checks.CHECKS,
    _refinement_checks.CHECKS,
)


def verify() -> Report:
    """Derive each formula, compare it with the paper's, and evaluate it against the code.

    Returns
    -------
    Report
        A claim for each formula. Code that disagrees, gives NaN or raises an exception fails its
        claim; nothing is raised.

    Examples
    --------
    >>> from graphirl import symbolic
    >>> report = symbolic.verify()
    >>> report.ok
    True
    >>> print(report.claims[0])
    ok     (6) optimal policy: ...
    """
    return Report(tuple(check.run() for family in _FAMILIES for check in family))
