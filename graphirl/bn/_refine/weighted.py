"""A pass over a grid that can be contracted again with more factors, as expectations need.

Cells that follow the posterior alone would drop a rare event however much it costs. So a subclass
blends into `masses` the posterior *tilted* by each quantity that it averages, and the next cells
follow that blend.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from graphirl.bn._refine.cells import Cells
from graphirl.bn._refine.grid_pass import GridPass, Placer
from graphirl.bn._refine.question import Question
from graphirl.contraction import JoinTree, Scope, Sparse, min_fill_order
from graphirl.errors import check_memory

Masses = Mapping[Hashable, np.ndarray]

_ATOM_SHARE = 0.002  # of draws: a value that is repeated more often is a point mass


class Weight(NamedTuple):
    """A further factor, with an axis over the cells of each of its variables."""

    variables: tuple[Hashable, ...]
    array: np.ndarray


class WeightedPass(GridPass):
    def __init__(self, question: Question, placer: Placer, memory_limit: float) -> None:
        self._memory_limit = memory_limit
        super().__init__(question, placer)

    def _contract(self) -> None:
        super()._contract()
        if self.log_evidence > -np.inf and not self.is_tempered:
            self._trees: dict[Any, JoinTree] = {}
            self._log_unit = 0.0
            total, log_scale, _ = self._run((), (), ())
            self._log_unit = np.log(total.item()) + log_scale
            self.weigh()

    def weigh(self) -> None:
        """Do the work of a subclass, if it has any, once the posterior is known."""

    def sums(self, weights: Sequence[Weight], keep: Sequence[Hashable] = ()) -> np.ndarray:
        """The posterior times the weights, summed onto the cells of the kept variables."""
        result, log_scale, _ = self._run(weights, keep, ())
        return result * np.exp(log_scale)

    def sums_of_each(
        self, terms: Sequence[Weight], weights: Sequence[Weight], keep: Sequence[Hashable] = ()
    ) -> Iterator[np.ndarray]:
        """`sums` for each term in turn. They share a plan, and the messages that no term enters."""
        first, tree = len(self._leaves), self._plan([*terms, *weights], keep)
        blanks = [np.ones((1, *term.array.shape)) for term in terms]
        for leaf, term in enumerate(terms, first):
            leaves = [*self._leaves, *blanks, *(weight.array[None] for weight in weights)]
            leaves[leaf] = term.array[None]
            result, log_scale, _ = tree.run(leaves, changed=[leaf])
            yield result[0] * np.exp(np.sum(log_scale) - self._log_unit)

    def tilted(self, weights: Sequence[Weight]) -> tuple[float, Masses]:
        """The mean of weights that are not negative, and each variable's masses under them."""
        result, log_scale, incoming = self._run(weights, (), range(len(self._variables)))
        total = float(result * np.exp(log_scale))
        masses = {v: incoming[number][0] for v, number in self._numbers.items()}
        if not (total > 0 and all(0 < own.sum() < np.inf for own in masses.values())):
            return 0.0, {v: np.zeros(len(own)) for v, own in masses.items()}
        return total, {v: own / own.sum() for v, own in masses.items()}

    def _run(
        self, weights: Sequence[Weight], keep: Sequence[Hashable], wanted: Sequence[int]
    ) -> tuple[np.ndarray, float, dict[int, np.ndarray]]:
        if (key := (tuple(keep), *(weight.variables for weight in weights))) not in self._trees:
            self._trees[key] = self._plan(weights, keep)
        leaves = [*self._leaves, *(np.asarray(weight.array)[None] for weight in weights)]
        result, log_scale, incoming = self._trees[key].run(leaves, wanted)
        return result[0], float(np.sum(log_scale)) - self._log_unit, incoming

    def _layout(self) -> tuple[list[Scope], list[int], dict[int, int]]:
        """The leaves' scopes, the axes' sizes, and the entries of the sparse leaves."""
        sizes = [self.cells[variable].size for variable in self._variables]
        singles = [(number,) for number in range(len(sizes))]
        scopes = [*singles, *self._logs, *(scope for scope, _ in self._sparse)]
        sparse = {
            number: len(leaf.values) + 1
            for number, leaf in enumerate(self._leaves)
            if isinstance(leaf, Sparse)
        }
        return scopes, sizes, sparse

    def _plan(self, weights: Sequence[Weight], keep: Sequence[Hashable]) -> JoinTree:
        scopes, sizes, sparse = self._layout()
        kept = tuple(self._numbers[variable] for variable in keep)
        scopes += [tuple(self._numbers[v] for v in weight.variables) for weight in weights]
        order = min_fill_order([*scopes, kept], sizes, last=kept)[: len(sizes) - len(kept)]
        groups = [[leaf] for leaf in range(len(scopes))]
        tree = JoinTree(scopes, groups, sizes, order, kept, sparse)
        needed = 8 * tree.entries(range(len(scopes)))
        check_memory("this grid", needed, self._memory_limit, "Raise memory_limit")
        return tree


def blend(parts: Sequence[tuple[float, Masses]]) -> dict[Hashable, np.ndarray]:
    """Average masses in proportion to their shares; nothing if there are no shares."""
    parts = [(share, masses) for share, masses in parts if share > 0 and masses]
    total = sum(share for share, _ in parts)
    variables = parts[0][1] if parts else ()
    return {
        v: sum((share / total * own[v] for share, own in parts), np.zeros(1)) for v in variables
    }


def of_draws(values: np.ndarray, states: Sized | None, n: int) -> tuple[Cells, np.ndarray]:
    """About n cells for a variable's draws, finer in the tails, and the cell of each draw."""
    if states is not None:
        return Cells(atoms=np.arange(len(states))), values
    values = np.nan_to_num(values)
    points, counts = np.unique(values, return_counts=True)
    is_atom = counts > _ATOM_SHARE * values.size
    atoms, rest = points[is_atom], points[~is_atom]
    if len(rest) < 2:
        return Cells(atoms=points), np.searchsorted(points, values)
    levels = ndtr(1.5 * ndtri(np.linspace(0, 1, n + 1)))
    edges = np.unique(np.quantile(rest, levels))
    places = np.searchsorted(edges[1:-1], values)
    on_atom = len(edges) - 1 + np.searchsorted(atoms, values)
    return Cells(edges, atoms), np.where(np.isin(values, atoms), on_atom, places)
