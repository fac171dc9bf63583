"""What a change to the network does to a demand."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from graphirl.errors import ModelError, counted
from graphirl.notebook import html_view
from graphirl.routes._assignment import load
from graphirl.routes._model import Model, costs_of, units_of
from graphirl.routes._trips import DemandLike, read_demand


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `routes.compare`.

    Attributes
    ----------
    flows
        By (source, target): the expected trips "before" and "after", and their "change".
    costs
        By (origin, destination): the "trips", and the expected cost of one "before" and "after",
        with its "change". A cost is infinite where there is no route; if there never was one,
        the change is zero.
    cut_off
        The trips, by (origin, destination), that had a route before and have none after.
    """

    flows: pd.DataFrame
    costs: pd.DataFrame
    cut_off: pd.Series

    def _repr_html_(self) -> str:
        flows = self.flows.sort_values("change", key=abs, ascending=False)
        costs = self.costs.sort_values("change", ascending=False)
        return html_view(self, {"Flows": flows.head(10), "Expected costs": costs.head(10)})

    def __repr__(self) -> str:
        served = self.costs[np.isfinite(self.costs[["before", "after"]]).all(axis=1)]
        never = self.costs["trips"][np.isinf(self.costs["before"]) & np.isinf(self.costs["after"])]
        mean = served["change"] @ served["trips"] / (served["trips"].sum() or 1)
        return (
            f"<routes.Comparison: expected cost {mean:+.4g} a trip, "
            f"{counted(self.cut_off.sum(), 'trip')} cut off"
            + (f", {never.sum():,.12g} with no route in either>" if never.sum() else ">")
        )


def compare(
    before: Model, after: Model, demand: DemandLike, *, unit: Hashable = None
) -> Comparison:
    """Load one demand on two models, and give the change in flows and in expected costs.

    The expected cost of a trip is the logsum, −log Σ exp(−cost) over its routes: the mean cost of
    the route that a traveller finds best, up to a constant. Closing an edge never lowers it.

    Parameters
    ----------
    before, after
        Models with the same groups, such as a fit and its `changed`. Their graphs may differ.
    demand
        As in `Model.flows`. Trips that have no route load no edge.
    unit
        A feature, such as "length", in whose unit to give the costs.

    Examples
    --------
    >>> import networkx as nx
    >>> model = Model(nx.DiGraph(["ab", "bc", "ac", "cd"]), {"constant": 1})
    >>> closed = model.changed(close=[("a", "c"), ("c", "d")])
    >>> result = compare(model, closed, {("a", "c"): 100, ("a", "d"): 5})
    >>> result.flows.loc["a", "b"].round(1).to_dict()
    {'before': 28.2, 'after': 100.0, 'change': 71.8}
    >>> result.cut_off.to_dict()
    {('a', 'd'): 5.0}
    """
    if not costs_of(before).shares.index.equals(costs_of(after).shares.index):
        raise ModelError("the models need the same groups")
    flows, expected = {}, {}
    for side, costs in ("before", costs_of(before)), ("after", costs_of(after)):
        space = costs.network.space
        pairs = read_demand(space.states, costs.shares, demand)
        loading = load(costs, pairs, units_of(costs, unit))
        flows[side] = pd.Series(costs.network.by_edge(loading.flows), space.edge_index)
        expected["trips"] = pd.Series(pairs.trips.sum(axis=0), pairs.labels(space.states))
        expected[side] = pd.Series(loading.costs, expected["trips"].index)
    by_edge = pd.concat(flows, axis=1, sort=False).fillna(0)
    by_edge["change"] = by_edge["after"] - by_edge["before"]
    by_pair = pd.concat(expected, axis=1, sort=False)
    by_pair["change"] = (by_pair["after"] - by_pair["before"]).fillna(0)
    is_cut = np.isposinf(by_pair["change"]) & (by_pair["trips"] > 0)
    return Comparison(by_edge, by_pair, by_pair["trips"][is_cut])
