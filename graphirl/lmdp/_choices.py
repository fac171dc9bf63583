"""Ragged rows of options, and the softmax over each row.

A *choice* is a group standing at a state, and its *options* are the edges that leave the state.
Options lie in one flat array, those of a choice side by side.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from graphirl.states import StateSpace


def compact_matrix(
    data: np.ndarray, columns: np.ndarray, starts: np.ndarray, n_columns: int
) -> sparse.csr_array:
    """A CSR matrix with the narrowest indices, since products are limited by memory traffic."""
    narrow = sparse.get_index_dtype(maxval=max(len(data), n_columns))
    entries = data, columns.astype(narrow, copy=False), starts.astype(narrow, copy=False)
    return sparse.csr_array(entries, shape=(len(starts) - 1, n_columns))


@dataclass(frozen=True, eq=False)
class RaggedRows:
    """Rows of unequal `sizes`, none of them zero, laid end to end in a flat array."""

    sizes: np.ndarray

    @classmethod
    def of_edges(cls, space: StateSpace) -> Self:
        """One row for each state that can be left."""
        return cls(space.degrees[space.degrees > 0])

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def _adder(self) -> sparse.csr_array:
        # Several times faster than np.add.reduceat when rows are short.
        entries = np.arange(total := self.sizes.sum())
        bounds = np.append(self.starts, total)
        return compact_matrix(np.ones(total), entries, bounds, total)

    def weighted_adder(self, weights: np.ndarray) -> sparse.csr_array:
        """The matrix that adds up each row's entries with these weights."""
        return compact_matrix(weights, self._adder.indices, self._adder.indptr, len(weights))

    def sum(self, entries: np.ndarray) -> np.ndarray:
        return self._adder @ entries

    def spread(self, by_row: np.ndarray) -> np.ndarray:
        """Repeat each row's number for all its entries."""
        return by_row.take(self.owners, axis=0)

    def log_sum_exp(self, logits: np.ndarray) -> np.ndarray:
        peaks = np.maximum.reduceat(logits, self.starts)
        return peaks + np.log(self.sum(np.exp(logits - self.spread(peaks))))

    def log_softmax(self, logits: np.ndarray) -> np.ndarray:
        centred = logits - self.spread(np.maximum.reduceat(logits, self.starts))
        return centred - self.spread(np.log(self.sum(np.exp(centred))))


@dataclass(frozen=True, eq=False)
class Choices:
    """The choices at which a log has moves. Work on them never grows as edges × groups.

    Attributes
    ----------
    shape
        (groups, states), the shape of an array of values.
    rows
        The options of each choice.
    totals
        By choice: the moves made, n_ij· in the paper.
    groups, edges, counts
        By option: its group i, its edge (j, k), and the moves made, n_ijk.
    arrivals
        By option: the position of v_ik in a flattened array of values.
    """

    shape: tuple[int, int]
    n_edges: int
    rows: RaggedRows
    totals: np.ndarray
    groups: np.ndarray
    edges: np.ndarray
    counts: np.ndarray
    arrivals: np.ndarray

    @classmethod
    def from_counts(cls, space: StateSpace, counts: sparse.csr_array) -> Self:
        """Lay out a (group, edge) matrix of counts."""
        seen = counts.tocoo()
        group_of, edge_of = (numbers.astype(np.int64) for numbers in seen.coords)
        pairs, choice_of = np.unique(
            group_of * space.n_states + space.sources[edge_of], return_inverse=True
        )
        groups, states = np.divmod(pairs, space.n_states)
        rows = RaggedRows(space.degrees[states])
        first_edge = space.offsets[states] - rows.starts
        edges = rows.spread(first_edge) + np.arange(rows.sizes.sum())
        by_option = np.bincount(edge_of - first_edge[choice_of], seen.data, len(edges))
        groups = rows.spread(groups)
        arrivals = groups * space.n_states + space.targets[edges]
        shape = counts.shape[0], space.n_states
        totals = rows.sum(by_option)
        return cls(shape, space.n_edges, rows, totals, groups, edges, by_option, arrivals)

    @cached_property
    def trials(self) -> np.ndarray:
        """By option: the moves made at its choice."""
        return self.rows.spread(self.totals)

    @cached_property
    def shortfall_from_half(self) -> np.ndarray:
        """By option: n_ij· / 2 − n_ijk."""
        return self.trials / 2 - self.counts

    def logits(self, gamma: float, log_passive: np.ndarray, values: np.ndarray) -> np.ndarray:
        """By option: log p̄_jk − γ v_ik."""
        return log_passive.take(self.edges) - gamma * values.take(self.arrivals)

    def sum_by_arrival(self, by_option: np.ndarray) -> np.ndarray:
        """Add up options by their group and target, into a (group, state) array."""
        return (self._to_arrivals @ by_option).reshape(self.shape)

    def sum_by_edge(self, by_option: np.ndarray) -> np.ndarray:
        """Add up options over groups."""
        return self._to_edges @ by_option

    # Sparse products, because np.bincount holds the interpreter lock.
    @cached_property
    def _to_arrivals(self) -> sparse.csc_array:
        return self._scatter(self.arrivals, self.shape[0] * self.shape[1])

    @cached_property
    def _to_edges(self) -> sparse.csc_array:
        return self._scatter(self.edges, self.n_edges)

    def _scatter(self, places: np.ndarray, size: int) -> sparse.csc_array:
        return compact_matrix(self.rows._adder.data, places, np.arange(len(places) + 1), size).T
