"""The flows that maps and files show."""

import pandas as pd

from graphirl import lmdp
from graphirl.irl._identifiability import departures
from graphirl.irl._result import Fit
from graphirl.lmdp.internal import Start, problem_of


def traffic(model: lmdp.Solution, start: Start = None, steps: int | None = None) -> pd.DataFrame:
    """Expected moves, (source, target) × groups.

    Unless other trips are described, a fit shares out its log's departures from each state by its
    policy. Simulated trips never end, so they would pile up wherever the real ones did end.
    """
    if not (isinstance(model, Fit) and start is None and steps is None):
        return lmdp.expected_flows(model, start, steps=steps)
    table = model.policy * departures(model.log).toarray().T[problem_of(model).space.sources]
    table.attrs.update(discount=1.0, measure="expected moves")
    return table
