"""The flows that maps and files show."""

import pandas as pd

from graphirl import lmdp
from graphirl.irl._result import Fit
from graphirl.lmdp.internal import Start


def traffic(model: lmdp.Solution, start: Start = None, steps: int | None = None) -> pd.DataFrame:
    """Expected moves, (source, target) × groups.

    Unless other trips are described, a fit shares out its log's departures from each state by its
    policy. Simulated trips never end, so they would pile up wherever the real ones did end.
    """
    if not (isinstance(model, Fit) and start is None and steps is None):
        return lmdp.expected_flows(model, start, steps=steps)
    moves = model._by_edge(model.log._counts.toarray())
    departures = moves.groupby(model._problem.space.sources).transform("sum")
    return model.policy * departures.to_numpy()
