"""Cut trips that come back on themselves into legs that each head somewhere."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from graphirl import tables
from graphirl.lmdp.internal import read_paths
from graphirl.routes._trips import TripsLike, ordered_visits


def split_tours(trips: TripsLike) -> pd.DataFrame | dict[tuple[Hashable, int], list[Hashable]]:
    """Cut each trip that returns to a state, halfway round that loop. No move is lost.

    A driver who comes back has usually made a stop on the way. `fit` would read the loop as a
    detour by choice, and conclude that length matters little.

    Parameters
    ----------
    trips
        As in `fit`.

    Returns
    -------
    For a table of visits, a table in which `trip` numbers the legs from 0, and `source_trip` has
    the old ids unless it was there already. For lists of states, a mapping by (trip, leg).

    Examples
    --------
    >>> split_tours({"van": ["depot", "a", "shop", "b", "depot"]})
    {('van', 0): ['depot', 'a', 'shop'], ('van', 1): ['shop', 'b', 'depot']}
    """
    if not isinstance(trips := tables.as_pandas(trips), pd.DataFrame):
        ids, paths = read_paths(trips)
        return {
            (trip, number): list(path[leg.start : leg.stop])
            for trip, path in zip(ids.tolist(), paths, strict=True)
            for number, leg in enumerate(_legs(path))
        }
    trip, state = tables.usual_names(trips, trip="trip", state="state")
    _, owners, order = ordered_visits(trips)
    states = tables.column(trips, state).to_numpy()
    legs = [
        rows[leg.start : leg.stop]
        for rows in np.split(order, np.flatnonzero(np.diff(owners)) + 1)
        for leg in _legs(states[rows].tolist())
    ]
    visits = trips.iloc[np.concatenate(legs)].reset_index(drop=True)
    if "source_trip" not in visits:
        visits["source_trip"] = visits[trip]
    visits[trip] = np.repeat(np.arange(len(legs)), list(map(len, legs)))
    return visits


def _legs(path: Sequence[Any]) -> Iterator[range]:
    """The places in the path of each leg. A leg begins at the state where the last one ended."""
    first, seen = 0, dict[Hashable, int]()
    for at, state in enumerate(path):
        before = seen.get(state, -1)
        if first <= before < at - 1:
            cut = (before + at) // 2
            yield range(first, cut + 1)
            first = cut
        seen[state] = at
    yield range(first, len(path))
