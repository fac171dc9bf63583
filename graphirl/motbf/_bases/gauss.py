"""Gauss-Legendre quadrature on the pieces between break points."""

from functools import cache

import numpy as np
from numpy.polynomial import legendre


@cache
def gauss_rule(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [−1, 1] that integrate polynomials of degree 2n − 1 exactly."""
    return legendre.leggauss(n)


def gauss_nodes(breaks: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights, each (piece, node)."""
    nodes, weights = gauss_rule(n)
    half = np.diff(breaks)[:, None] / 2
    return breaks[:-1, None] + half * (nodes + 1), half * weights


@cache
def to_legendre(n: int) -> np.ndarray:
    """The (node, degree) matrix that takes values at n Gauss nodes to Legendre coefficients."""
    nodes, weights = gauss_rule(n)
    return weights[:, None] * legendre.legvander(nodes, n - 1) * (np.arange(n) + 0.5)


@cache
def between_rules(n: int, m: int) -> np.ndarray:
    """The matrix that takes a polynomial's values at n Gauss nodes to its values at m."""
    return to_legendre(n) @ legendre.legvander(gauss_rule(m)[0], n - 1).T


def subdivide(breaks: np.ndarray, parts: int) -> np.ndarray:
    """Cut every piece into equal parts."""
    inner = breaks[:-1, None] + np.diff(breaks)[:, None] * (np.arange(parts) / parts)
    return np.unique(np.append(inner, breaks[-1]))


def refinement(low: float, high: float, *break_sets: np.ndarray) -> np.ndarray:
    """The common refinement of several sets of breaks, on [low, high]."""
    return np.unique(np.clip(np.concatenate([[low, high], *break_sets]), low, high))


def find_pieces(breaks: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The piece that holds each x, and how far through it x lies, from 0 to 1.

    A piece includes its lower end. Points outside count as lying on the nearer end.
    """
    pieces = np.searchsorted(breaks[1:-1], x, side="right")
    low = breaks[pieces]
    return pieces, np.clip((x - low) / (breaks[pieces + 1] - low), 0.0, 1.0)
