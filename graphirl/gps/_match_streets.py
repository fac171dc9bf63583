"""Match points to streets with a hidden Markov model (Newson and Krumm 2009).

A point's candidates are its nearest places on directed links. One is likely if it lies near the
point, and a step between two is likely if its route is about as long as the straight line between
the points. The Viterbi algorithm picks the likeliest sequence. Costs are negative log-likelihoods.
"""

from collections.abc import Iterator
from math import dist
from typing import NamedTuple

import numpy as np
import shapely

from graphirl.gps._network import Network, longest_detour
from graphirl.gps._traces import Traces
from graphirl.gps._visits import Walk
from graphirl.progress import show_step

_CANDIDATES = 12
_U_TURN = 8.0
_BACKWARD_SLACK = 5.0  # deviations of the noise by which a point may seem to move backward
_BLOCK_POINTS = 20_000


class _Candidates(NamedTuple):
    """(point, candidate) arrays: the link, how far along it, and the distance to the point."""

    links: np.ndarray
    offsets: np.ndarray
    gaps: np.ndarray


def match_streets(
    traces: Traces, network: Network, noise: float, radius: float
) -> tuple[Traces, list[Walk]]:
    """Return the points near a street, split where no route joins them, and their walks."""
    show_step("finding streets")
    index = shapely.STRtree(network.lines)
    near, _ = index.query_nearest(shapely.points(traces.places), radius, all_matches=False)
    traces = traces.without(np.bincount(near, minlength=len(traces.rows)) == 0, "off the network")
    breaks, walks = np.zeros(len(traces.rows), dtype=bool), []
    for points in _blocks(traces, 2.5 * noise):
        show_step("following streets", points[0], len(traces.rows))
        block = traces.only(points)
        candidates = _find_candidates(block.places, network, index, radius)
        stretches = list(_viterbi(block, candidates, network, noise))
        firsts = points[[first for first, _ in stretches]]
        breaks[firsts] = True
        covered = map(slice, firsts, [*firsts[1:], points[-1] + 1])
        routes = _routes(block, candidates, stretches, network, noise)
        walks += [Walk(*route, span) for route, span in zip(routes, covered, strict=True)]
    return traces.split(breaks, "no route"), walks


def _blocks(traces: Traces, least_stride: float) -> Iterator[np.ndarray]:
    """The numbers of the points worth matching, in blocks of whole pieces.

    Points closer together than the noise show no direction, so a stop shrinks to a point or two.
    """
    places, kept = traces.places.tolist(), []
    for span in traces.spans():
        kept.append(span.start)
        for point in range(span.start + 1, span.stop):
            if point == span.stop - 1 or dist(places[point], places[kept[-1]]) >= least_stride:
                kept.append(point)
        if len(kept) >= _BLOCK_POINTS or span.stop == len(places):
            yield np.array(kept)
            kept = []


def _find_candidates(
    places: np.ndarray, network: Network, index: shapely.STRtree, radius: float
) -> _Candidates:
    points = shapely.points(places)
    owners, links = index.query(shapely.box(*(places - radius).T, *(places + radius).T))
    gaps = shapely.distance(network.lines[links], points[owners])
    order = np.lexsort((links, gaps, owners))
    ranks = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
    is_kept = (ranks < _CANDIDATES) & ((gaps[order] <= radius) | (ranks == 0))
    kept, slots = order[is_kept], (owners[order][is_kept], ranks[is_kept])
    shape = len(places), _CANDIDATES
    # Unused slots repeat the nearest link, infinitely far away.
    found = _Candidates(
        np.tile(links[order[ranks == 0], None], _CANDIDATES),
        np.zeros(shape),
        np.full(shape, np.inf),
    )
    found.links[slots], found.gaps[slots] = links[kept], gaps[kept]
    found.offsets[slots] = shapely.line_locate_point(
        network.lines[links[kept]], points[owners[kept]]
    )
    return found


def _stays(before: _Candidates, after: _Candidates, noise: float) -> np.ndarray:
    """Whether a step remains on its link, rather than leaving it and coming round again."""
    return (before.links == after.links) & (
        after.offsets - before.offsets > -_BACKWARD_SLACK * noise
    )


def _step_costs(
    block: Traces, candidates: _Candidates, network: Network, noise: float
) -> np.ndarray:
    """(point, earlier candidate, candidate) costs of the step that reaches each point."""
    before = _Candidates(*(np.roll(array, 1, axis=0)[:, :, None] for array in candidates))
    after = _Candidates(*(array[:, None, :] for array in candidates))
    strides, steps = block.strides, np.flatnonzero(block.continues)
    lengths = np.full((len(strides), _CANDIDATES, _CANDIDATES), np.inf)
    lengths[steps] = network.distances(
        block.places[steps],
        network.targets[candidates.links[steps - 1]],
        network.sources[candidates.links[steps]],
        longest_detour(strides[steps]),
    )
    lengths += network.lengths[before.links] - before.offsets + after.offsets
    stays = _stays(before, after, noise)
    lengths = np.where(stays, after.offsets - before.offsets, lengths)
    strides = strides[:, None, None]
    costs = np.abs(lengths - strides) / (noise + 0.1 * strides)
    turns_back = (network.sources[before.links] == network.targets[after.links]) & (
        network.targets[before.links] == network.sources[after.links]
    )
    return costs + _U_TURN * (turns_back & ~stays)


def _viterbi(
    block: Traces, candidates: _Candidates, network: Network, noise: float
) -> Iterator[tuple[int, list[int]]]:
    """Yield each unbroken stretch: its first point, and the candidate chosen at each point."""
    # Student's t: close to a Gaussian near the street, and it forgives an occasional wild point.
    own_costs = 5 * np.log1p((candidates.gaps / noise) ** 2 / 10)
    step_costs, slots = _step_costs(block, candidates, network, noise), np.arange(_CANDIDATES)
    for span in block.spans():
        first = span.start
        while first < span.stop:
            totals, pointers = own_costs[first], []
            for point in range(first + 1, span.stop):
                options = totals[:, None] + step_costs[point]
                best = options.argmin(axis=0)
                extended = options[best, slots] + own_costs[point]
                if extended.min() == np.inf:
                    break
                totals = extended
                pointers.append(best)
            backwards = [int(totals.argmin())]
            for best in reversed(pointers):
                backwards.append(best[backwards[-1]])
            yield first, backwards[::-1]
            first += len(backwards)


def _routes(
    block: Traces,
    candidates: _Candidates,
    stretches: list[tuple[int, list[int]]],
    network: Network,
    noise: float,
) -> Iterator[tuple[list[int], np.ndarray]]:
    """For each stretch, the states that it passes and the times at which it does."""
    slots = np.concatenate([chosen for _, chosen in stretches])
    chosen = _Candidates(*(array[np.arange(len(slots)), slots] for array in candidates))
    moves_on = ~_stays(_Candidates(*(np.roll(array, 1) for array in chosen)), chosen, noise)
    moves_on[[first for first, _ in stretches]] = False
    steps = np.flatnonzero(moves_on)
    ends = network.targets[chosen.links[steps - 1]], network.sources[chosen.links[steps]]
    between = dict(
        zip(
            steps.tolist(),
            network.routes(block.places[steps], *ends, longest_detour(block.strides[steps])),
            strict=True,
        )
    )
    places, lengths = network.places.tolist(), network.lengths[chosen.links].tolist()
    for first, own in stretches:
        # Distances along the route, of each state and of the start of each point's link.
        states, marks, origins = [network.sources[chosen.links[first]]], [0.0], []
        for point in range(first, first + len(own)):
            for state in between.get(point, ()):
                is_first = state == between[point][0]
                marks.append(
                    marks[-1]
                    + (lengths[point - 1] if is_first else dist(places[states[-1]], places[state]))
                )
                states.append(state)
            origins.append(marks[-1])
        states.append(network.targets[chosen.links[point]])
        marks.append(marks[-1] + lengths[point])
        span = slice(first, point + 1)
        travelled = np.maximum.accumulate(origins + chosen.offsets[span])
        # A first or last link counts only if the trip covers enough of it to be sure.
        covered = np.diff(np.clip(marks, travelled[0], travelled[-1]))
        is_used = covered >= np.minimum(np.diff(marks) / 2, 3 * noise)
        kept = slice(int(not is_used[0]), len(states) - int(not is_used[-1]))
        states, marks = _without_spurs(states[kept], marks[kept], _BACKWARD_SLACK * noise)
        yield states, np.interp(marks, travelled, block.seconds[span])


def _without_spurs(
    states: list[int], marks: list[float], depth: float
) -> tuple[list[int], list[float]]:
    """Remove the out-and-back steps that are no deeper than noise could make them."""
    kept: list[int] = []
    for position, state in enumerate(states):
        if (
            len(kept) > 1
            and states[kept[-2]] == state
            and marks[position] - marks[kept[-2]] < 2 * depth
        ):
            kept.pop()
        else:
            kept.append(position)
    return [states[position] for position in kept], [marks[position] for position in kept]
