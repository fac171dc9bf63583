"""Sums over all the walks to each destination, on arrays alone.

A *position* is where a walker can be: an edge if turns count, or else a node. An *arc* leads to a
position, either from another or, as a trip's first move, from an origin. With M[a, b] = exp(−cost)
on the arcs between positions,

    z_d = (I − M)⁻¹ 1[position is at d],    Z(o, d) = Σ_b exp(−cost of the arc o → b) z_d[b].

One factorisation serves every destination. Past a cost of about 700, z underflows. A *frame* then
shifts each cost by a potential, to c(a, b) + φ[b] − φ[a], which changes no probability. With φ the
least cost to one destination, z is near 1 for that destination and in range for its neighbours.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from graphirl.errors import LimitError
from graphirl.routes._linear import Endless, Factors, Series

_SMALLEST, _LARGEST = 1e-250, 1e250
_NEIGHBOURHOOD = 250.0  # a frame serves the destinations within this cost of its own
_WIDTH = 64  # destinations solved together
_ARCS_AT_ONCE = 2048  # so that their rows of z stay in the processor's cache
_MOST_SHIFTS = 30
_LONGEST_WALK = 1_000_000


@dataclass(frozen=True, eq=False)
class Layout:
    """The arcs, sorted by row. The rows are the positions, and then one for each origin.

    `columns` has the position that each arc enters, and `nodes` the node at each position.
    """

    rows: np.ndarray
    columns: np.ndarray
    nodes: np.ndarray
    n_nodes: int
    fills_in: bool

    @property
    def n_positions(self) -> int:
        return len(self.nodes)

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.searchsorted(self.rows, np.arange(self.n_positions + self.n_nodes + 1))

    @property
    def n_inner(self) -> int:
        """The number of arcs between positions. They come first."""
        return int(self.offsets[self.n_positions])

    @cached_property
    def arrivals(self) -> sparse.csr_array:
        """(node, position): one where the position is at the node."""
        cells = self.nodes, np.arange(self.n_positions)
        return sparse.csr_array((np.ones(self.n_positions), cells), (self.n_nodes, len(self.nodes)))

    def matrix(self, by_arc: np.ndarray) -> sparse.csr_array:
        """A square matrix over all rows."""
        size = len(self.offsets) - 1
        return sparse.csr_array((by_arc, self.columns, self.offsets), (size, size))

    def inner(self, by_arc: np.ndarray) -> sparse.csr_array:
        """A square matrix over the positions."""
        size, n = self.n_positions, self.n_inner
        return sparse.csr_array(
            (by_arc[:n], self.columns[:n], self.offsets[: size + 1]), (size,) * 2
        )

    def leaving(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arcs that leave these rows, and for each its place in `rows`."""
        degrees = self.offsets[rows + 1] - self.offsets[rows]
        owners = np.repeat(np.arange(len(rows)), degrees)
        return np.arange(len(owners)) + (self.offsets[rows + 1] - degrees.cumsum())[owners], owners


class Frame:
    """The arcs' weights under a potential by row, which is infinite at rows that are left out."""

    def __init__(self, layout: Layout, costs: np.ndarray, potential: np.ndarray) -> None:
        self.layout, self.potential = layout, potential
        with np.errstate(invalid="ignore", over="ignore"):
            shifted = costs + potential[layout.columns] - potential[layout.rows]
            self.weights = np.where(np.isfinite(shifted), np.exp(-shifted), 0.0)
        if not np.isfinite(self.weights).all():
            raise Endless
        self.solve = (Series if layout.fills_in else Factors)(layout.inner(self.weights)).solve


@dataclass(frozen=True, eq=False)
class Block:
    """Some (origin, destination) pairs, solved together.

    `pairs` are their numbers in the caller's list, and `slots` their columns in `z` and in `ends`,
    which are (position, destination). `totals` is Z in the frame's scale.
    """

    frame: Frame
    pairs: np.ndarray
    starts: np.ndarray
    slots: np.ndarray
    ends: np.ndarray
    z: np.ndarray
    totals: np.ndarray
    log_totals: np.ndarray

    def flows(self, trips: np.ndarray) -> np.ndarray:
        """The expected moves along each arc, given the trips of each pair."""
        layout, weights = self.frame.layout, self.frame.weights
        first, owners = layout.leaving(self.starts)
        cells = layout.columns[first], self.slots[owners]
        entering = (trips / self.totals)[owners] * weights[first]
        flows = np.bincount(first, entering * self.z[cells], len(weights)).astype(float)
        sources = np.zeros(self.z.shape)
        np.add.at(sources, cells, entering)
        reached = self.frame.solve(sources, transposed=True)
        for low in range(0, layout.n_inner, _ARCS_AT_ONCE):
            arcs = slice(low, min(low + _ARCS_AT_ONCE, layout.n_inner))
            both = np.vecdot(reached[layout.rows[arcs]], self.z[layout.columns[arcs]])
            flows[arcs] = weights[arcs] * both
        return flows

    def sample(self, repeats: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw routes, `repeats` for each pair in turn. List each move's route and arc, by step."""
        layout, weights = self.frame.layout, self.frame.weights
        rows, slots, ahead = (np.repeat(x, repeats) for x in (self.starts, self.slots, self.totals))
        walkers, moves = np.arange(len(rows)), list[tuple[np.ndarray, np.ndarray]]()
        for _ in range(_LONGEST_WALK):
            arcs, owners = layout.leaving(rows)
            chances = weights[arcs] * self.z[layout.columns[arcs], slots[owners]] / ahead[owners]
            # Of independent waits with these rates, each is the shortest with its own chance.
            speeds = chances / rng.standard_exponential(len(arcs))
            fastest = np.zeros(len(rows))
            np.maximum.at(fastest, owners, speeds)
            wins = (speeds == fastest[owners]) & (speeds > 0)
            if moves:
                stopping = self.ends[rows, slots] / ahead / rng.standard_exponential(len(rows))
                wins &= speeds > stopping[owners]
            arcs, owners = arcs[wins], owners[wins]
            walkers, rows, slots = walkers[owners], layout.columns[arcs], slots[owners]
            moves.append((walkers, arcs))
            if not len(walkers):
                walkers, arcs = map(np.concatenate, zip(*moves, strict=True))
                return walkers, arcs
            ahead = self.z[rows, slots]
        raise LimitError(f"a sampled route had not ended after {_LONGEST_WALK:,} moves")


class Walks:
    """All the walks under one cost for each arc. Raises `Endless` if their sum is infinite."""

    def __init__(self, layout: Layout, costs: np.ndarray) -> None:
        self.layout, self.costs = layout, costs
        self._plain = Frame(layout, costs, np.zeros(layout.n_positions + layout.n_nodes))

    def blocks(self, origins: np.ndarray, destinations: np.ndarray) -> Iterator[Block]:
        """Solve for pairs of nodes. Each is in one block, or in none if no route joins it."""
        is_pending = np.ones(len(origins), dtype=bool)

        def solved(frame: Frame, is_tried: np.ndarray) -> Iterator[Block]:
            pairs = np.flatnonzero(is_tried)
            pairs = pairs[np.argsort(destinations[pairs], kind="stable")]
            firsts = np.unique(destinations[pairs], return_index=True)[1]
            for some in np.split(pairs, firsts[_WIDTH::_WIDTH]) if len(pairs) else ():
                block = self._block(frame, some, origins[some], destinations[some])
                is_pending[block.pairs] = False
                if len(block.pairs):
                    yield block

        yield from solved(self._plain, is_pending)
        is_pending[is_pending] = self._are_joined(origins[is_pending], destinations[is_pending])
        while is_pending.any():
            pivot = np.bincount(destinations[is_pending]).argmax()
            frame, _ = self._frame_for(np.where(self.layout.nodes == pivot, 0, -np.inf), False)
            farthest = np.full(self.layout.n_nodes, -np.inf)
            np.maximum.at(
                farthest, self.layout.nodes, np.abs(frame.potential[: len(self.layout.nodes)])
            )
            is_near = (farthest[destinations] < _NEIGHBOURHOOD) | (destinations == pivot)
            yield from solved(frame, is_pending & is_near)
            if (destinations[is_pending] == pivot).any():
                raise Endless

    def to_anywhere(self, origins: np.ndarray) -> Block:
        """The walks from these nodes that may end anywhere. Their totals are Σ_d Z(o, d)."""
        layout, starts = self.layout, self.layout.n_positions + origins
        z, slots = self._free_sums, np.zeros(len(origins), dtype=int)
        totals = (layout.matrix(self._plain.weights)[:, : len(z)] @ z)[starts, 0]
        logs = np.log(np.maximum(totals, _SMALLEST))
        pairs = np.arange(len(origins))
        return Block(self._plain, pairs, starts, slots, np.ones(z.shape), z, totals, logs)

    def log_totals(self, origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """log Z for each pair, and −inf where no route joins it."""
        found = np.full(len(origins), -np.inf)
        for block in self.blocks(origins, destinations):
            found[block.pairs] = block.log_totals
        return found

    def log_solve(self, log_columns: np.ndarray, *, transposed: bool = False) -> np.ndarray:
        """log((I − M)⁻¹ exp(columns)) for a (position, column) array, with no underflow."""
        tops = log_columns.max(axis=0)
        tops[np.isinf(tops)] = 0
        sums = self._plain.solve(np.exp(log_columns - tops), transposed=transposed)
        is_sound = (sums > _SMALLEST) & (sums < _LARGEST)
        joins = self._open_inner.T if transposed else self._open_inner
        is_due = (log_columns > -np.inf) | (joins @ is_sound.astype(np.float32) > 0)
        with np.errstate(divide="ignore"):
            found = np.log(sums) + tops
        for column in np.flatnonzero((is_due & ~is_sound).any(axis=0)):
            found[:, column] = self._frame_for(log_columns[:, column], transposed)[1]
        return found

    def log_totals_from(self, rows: np.ndarray) -> np.ndarray:
        """(row, node): log z_d at each of these positions, or log Z at an origin's row."""
        layout = self.layout
        found = np.empty((len(rows), layout.n_nodes))
        for low in range(0, len(rows), _WIDTH):
            some = rows[low : low + _WIDTH]
            entering = np.full((layout.n_positions, len(some)), -np.inf)
            inside = np.flatnonzero(some < layout.n_positions)
            entering[some[inside], inside] = 0
            origins = np.flatnonzero(some >= layout.n_positions)
            arcs, owners = layout.leaving(some[origins])
            entering[layout.columns[arcs], origins[owners]] = -self.costs[arcs]
            reached = self.log_solve(entering, transposed=True)
            found[low : low + _WIDTH] = self._log_sum_by_node(reached).T
        return found

    def best(self, origin: int, destination: int) -> np.ndarray | None:
        """The positions along the cheapest route, if there is one."""
        layout, (graph, heights) = self.layout, self._levelled
        start = layout.n_positions + origin
        distances, previous = csgraph.dijkstra(graph, indices=start, return_predecessors=True)
        ends = np.flatnonzero(layout.nodes == destination)
        if not np.isfinite(distances[ends]).any():
            return None
        backwards = [ends[np.argmin(distances[ends] + heights[ends])]]
        while (row := previous[backwards[-1]]) != start:
            backwards.append(row)
        return np.array(backwards[::-1])

    def _log_sum_by_node(self, logs: np.ndarray) -> np.ndarray:
        arrivals = self.layout.arrivals
        entered = np.flatnonzero(np.diff(arrivals.indptr))
        tops = np.zeros((self.layout.n_nodes, logs.shape[1]))
        tops[entered] = np.maximum.reduceat(logs[arrivals.indices], arrivals.indptr[entered])
        tops[np.isinf(tops)] = 0
        with np.errstate(divide="ignore"):
            return tops + np.log(arrivals @ np.exp(logs - tops[self.layout.nodes]))

    def _block(
        self, frame: Frame, pairs: np.ndarray, origins: np.ndarray, destinations: np.ndarray
    ) -> Block:
        """Solve these pairs, and keep those whose Z is within the frame's range."""
        layout = self.layout
        targets, slots = np.unique(destinations, return_inverse=True)
        at = layout.arrivals[targets].tocoo()
        ends = np.zeros((layout.n_positions, len(targets)))
        ends[at.col, at.row] = np.exp(frame.potential[at.col])
        z = frame.solve(ends)
        starts = layout.n_positions + origins
        arcs, owners = layout.leaving(starts)
        terms = frame.weights[arcs] * z[layout.columns[arcs], slots[owners]]
        totals = np.bincount(owners, terms, len(pairs))
        kept = (totals > _SMALLEST) & (totals < _LARGEST * 1e10)
        logs = np.log(totals[kept]) - frame.potential[starts[kept]]
        return Block(frame, pairs[kept], starts[kept], slots[kept], ends, z, totals[kept], logs)

    def _are_joined(self, origins: np.ndarray, destinations: np.ndarray) -> np.ndarray:
        """Tell a Z that has underflowed from one that is truly zero."""
        is_joined = np.zeros(len(origins), dtype=bool)
        for origin in np.unique(origins):
            start = self.layout.n_positions + origin
            rows = csgraph.breadth_first_order(self._open, start, return_predecessors=False)
            is_reached = np.bincount(self.layout.nodes[rows[1:]], minlength=self.layout.n_nodes) > 0
            is_joined[origins == origin] = is_reached[destinations[origins == origin]]
        return is_joined

    @cached_property
    def _free_sums(self) -> np.ndarray:
        sums = self._plain.solve(np.ones((self.layout.n_positions, 1)))
        if not np.isfinite(sums).all():
            raise Endless
        return sums

    @cached_property
    def _open(self) -> sparse.csr_array:
        pattern = self.layout.matrix(1.0 * np.isfinite(self.costs)).copy()
        pattern.eliminate_zeros()
        return pattern

    @cached_property
    def _open_inner(self) -> sparse.csr_array:
        return self.layout.inner(np.isfinite(self.costs).astype(np.float32))

    @cached_property
    def _levelled(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Costs c(a, b) + h[a] − h[b] that are not negative, for Dijkstra's method, and h.

        y = (I − M)⁻¹ 1 has y[a] ≥ M[a, b] y[b], so h = log y will do.
        """
        layout = self.layout
        heights = np.zeros(layout.n_positions + layout.n_nodes)
        if (self.costs < 0).any():
            first = slice(layout.n_inner, None)
            heights[: layout.n_positions] = np.log(self._free_sums[:, 0])
            gains = heights[layout.columns[first]] - self.costs[first]
            np.maximum.at(heights, layout.rows[first], gains)
        levelled = self.costs + heights[layout.rows] - heights[layout.columns]
        return layout.matrix(np.maximum(levelled, 0)), heights

    def _frame_for(self, log_column: np.ndarray, transposed: bool) -> tuple[Frame, np.ndarray]:
        """A frame in which this column's solution is in range, and the log of that solution."""
        graph, heights = self._levelled
        n, sign = self.layout.n_positions, -1 if transposed else 1
        # One more row leads to each entry of the column, so that one search covers them all.
        seeds = np.flatnonzero(log_column > -np.inf)
        entry = sign * heights[seeds] - log_column[seeds]
        graph = sparse.csr_array(graph if transposed else graph.T)
        size = graph.shape[0]
        parts = (
            np.append(graph.data, entry - entry.min()),
            np.append(graph.indices, seeds).astype(np.int32),
            np.append(graph.indptr, graph.nnz + len(seeds)).astype(np.int32),
        )
        searched = csgraph.dijkstra(sparse.csr_array(parts, (size + 1, size + 1)), indices=size)
        least = searched[:size] + entry.min() - sign * heights
        for _ in range(_MOST_SHIFTS):
            frame = Frame(self.layout, self.costs, sign * least)
            column = np.zeros((n, 1))
            column[seeds, 0] = np.exp(log_column[seeds] + least[seeds])
            sums = frame.solve(column, transposed=transposed)[:, 0]
            if (sums < _LARGEST).all():
                with np.errstate(divide="ignore"):
                    return frame, np.log(sums) - least[:n]
            # So many routes are nearly as good as the best that their sum overflows.
            least[:n] -= np.log(np.clip(np.nan_to_num(sums, nan=_LARGEST), 1, _LARGEST))
            if not transposed:
                first = slice(self.layout.n_inner, None)
                via = self.costs[first] + least[self.layout.columns[first]]
                np.minimum.at(least, self.layout.rows[first], via)
        raise Endless
