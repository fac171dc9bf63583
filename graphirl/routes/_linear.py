"""Apply (I − M)⁻¹ = I + M + M² + … to many columns, for a sparse M with no negative entry.

The sum is finite when the spectral radius of M is under 1. Both solvers here add up terms of one
sign, so an entry of 1e-200 is as accurate as an entry of 1, and a zero means that no walk exists.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

_NARROW = 12  # columns; for so few, SuperLU's own solve is quicker than laying out its factors
_TOLERANCE = 1e-11
_MOST_TERMS = 5000
_TERMS_PER_CHECK = 3


class Endless(ArithmeticError):
    """The weights of the walks have no finite sum."""


class Factors:
    """One sparse LU factorisation, for graphs like streets, where the factors stay sparse."""

    def __init__(self, weights: sparse.csr_array) -> None:
        matrix = (sparse.eye_array(weights.shape[0]) - weights).tocsc()
        try:
            self._lu = splu(
                matrix, diag_pivot_thresh=0, relax=1, panel_size=4, options={"SymmetricMode": True}
            )
        except RuntimeError:
            raise Endless from None
        self._pivots = self._lu.U.diagonal()
        # Every pivot on the diagonal is positive exactly when the spectral radius is under 1.
        if (self._lu.perm_r != self._lu.perm_c).any() or not (self._pivots > 0).all():
            raise Endless
        self._triangles: dict[bool, tuple[sparse.csr_array, sparse.csr_array]] = {}

    def solve(self, columns: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        """Solve for a (state, column) array."""
        if columns.shape[1] <= _NARROW or not _SUBSTITUTES_IN_PLACE:
            return np.ascontiguousarray(self._lu.solve(columns, "T" if transposed else "N"))
        first, second = self._laid_out(transposed)
        work = _substitute(first, np.ascontiguousarray(columns[self._order]))
        work = _substitute(second, work[::-1] / self._pivots[::-1, None])
        return work[len(work) - 1 - self._lu.perm_c]

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self._lu.perm_c)

    def _laid_out(self, transposed: bool) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Both factors as I − T with T strictly lower, the second with its states reversed."""
        if transposed not in self._triangles:
            lower = -sparse.tril(self._lu.L, -1)
            upper = -sparse.triu(self._lu.U, 1)
            upper.data /= self._pivots[upper.row]
            first, second = (upper.T, lower.T) if transposed else (lower, upper)
            last = len(self._pivots) - 1
            flipped = (second.data, (last - second.row, last - second.col))
            self._triangles[transposed] = (
                sparse.csr_array(first),
                sparse.csr_array(flipped, second.shape),
            )
        return self._triangles[transposed]


def _substitute(strictly_lower: sparse.csr_array, columns: np.ndarray) -> np.ndarray:
    """Overwrite the columns with (I − T)⁻¹ times them.

    SciPy's kernel for Y += T X goes down the rows, so with X as Y it is forward substitution, on
    all columns at once. On street graphs that is ten times as fast as SuperLU's solve.
    """
    from scipy.sparse._sparsetools import csr_matvecs

    n, flat = len(columns), columns.reshape(-1)
    parts = strictly_lower.indptr, strictly_lower.indices, strictly_lower.data
    csr_matvecs(n, n, columns.shape[1], *parts, flat, flat)
    return flat.reshape(columns.shape)


# SciPy promises neither that kernel nor its order of work, so it is tried before it is relied on.
try:
    _SUBSTITUTES_IN_PLACE = bool(
        (_substitute(sparse.csr_array(np.eye(3, k=-1)), np.ones((3, 2)))[2] == 3).all()
    )
except (ImportError, TypeError):
    _SUBSTITUTES_IN_PLACE = False


class Series:
    """The power series itself, for graphs like the web, whose factors would be dense.

    On such graphs each term soon is a fixed multiple of the last, and the rest is a geometric sum.
    """

    def __init__(self, weights: sparse.csr_array) -> None:
        self._weights = {False: weights, True: sparse.csr_array(weights.T)}
        self.solve(np.ones((weights.shape[0], 1)))

    def solve(self, columns: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        """Solve for a (state, column) array with no negative entry."""
        weights, term, total = self._weights[transposed], columns, np.zeros(columns.shape)
        for power in range(1, _MOST_TERMS):
            following = weights @ term
            if power % _TERMS_PER_CHECK == 0:
                sizes = term.sum(axis=0)
                if not np.isfinite(sizes).all():
                    break
                ratios = following.sum(axis=0) / np.where(sizes > 0, sizes, 1)
                misfit = np.abs(following - ratios * term)
                if (ratios < 1).all():
                    # The guess leaves the residual misfit / (1 − ratio).
                    guess = total + term / (1 - ratios)
                    if (misfit <= _TOLERANCE * (1 - ratios) * guess).all():
                        return guess
                elif ((following >= term).all(axis=0) & (sizes > 0)).any():
                    break
            total += term
            term = following
        raise Endless
