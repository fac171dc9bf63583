"""Turn the names of features into numbers for each link and each turn.

A name is an attribute of numbers ("length"), one level of a category ("highway=primary"), a product
("length*highway=primary"), or one that is built in: "constant" and the kinds of turn.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from graphirl.errors import ModelError, counted, offenders
from graphirl.labels import as_numbers, label_index
from graphirl.routes._network import Network

TURNS = ("left_turn", "right_turn", "u_turn")

_LEAST_TURN, _LEAST_U_TURN = 40, 170  # degrees
_MOST_LEVELS = 50
_COLLINEAR = 1e-6
_EQUAL_LENGTHS = 0.01


@dataclass(frozen=True, eq=False)
class Features:
    """The features' values: `links` is (link, feature) and `turns` is (turn, feature)."""

    network: Network
    names: pd.Index
    links: np.ndarray
    turns: np.ndarray

    @classmethod
    def named(cls, network: Network, names: Iterable[Hashable]) -> Self:
        index = label_index(names, "feature")
        links = np.zeros((len(network.link_edges), len(index)))
        turns = np.zeros((network.n_turns, len(index)))
        for at, name in enumerate(index):
            if name in TURNS and name not in network.attributes:
                turns[:, at] = _turn_column(network, name)
            else:
                links[:, at] = _link_column(network, name)
        return cls(network, index, links, turns)

    def edge_costs(self, coefficients: np.ndarray) -> np.ndarray:
        """The cost of each edge. Its weight, exp(−cost), is the sum of its parallel links'."""
        edges, costs = self.network.link_edges, self.links @ coefficients
        least = np.full(self.network.space.n_edges, np.inf)
        np.minimum.at(least, edges, costs)
        return least - np.log(np.bincount(edges, np.exp(least[edges] - costs)))

    def edge_values(self, coefficients: np.ndarray) -> np.ndarray:
        """(edge, feature): the mean over parallel links, which is the slope of `edge_costs`."""
        edges = self.network.link_edges
        shares = np.exp(self.edge_costs(coefficients)[edges] - self.links @ coefficients)
        return sparse.csr_array((shares, (edges, np.arange(len(edges))))) @ self.links


def features_to_fit(network: Network, asked: Iterable[Hashable] | None) -> Features:
    """Spell out categories, check that the features differ, and add the built-in ones."""
    if asked is None:
        asked = ["length"] if "length" in network.attributes else []
    asked = [asked] if isinstance(asked, str) else list(asked)
    names = [name for given in asked for name in _spelled_out(network, given)]
    own = Features.named(network, names)
    check_levels(network, names)
    values = np.vstack([own.links, own.turns])
    for at, name in enumerate(names):
        if not values[:, at].any():
            raise ModelError(f"feature {name!r} is zero everywhere, so it has no coefficient")
        if (parts := _made_of(values[:, at], values[:, :at])) is not None:
            raise ModelError(
                f"the features are collinear: {name!r} is a multiple or a weighted sum of "
                f"{offenders([names[part] for part in parts])}. Leave one out"
            )
    # Where the user's features already add up to a constant, as equal lengths do, none is added.
    lengths = own.links[:, names.index("length")] if "length" in names else None
    is_lattice = lengths is not None and np.ptp(lengths) < _EQUAL_LENGTHS * lengths.min()
    if not is_lattice and not _holds_constant(network, own.links):
        names.append("constant")
    if network.has_turns:
        kinds = TURNS if network.angles is not None else ("u_turn",)
        names += [kind for kind in kinds if _turn_column(network, kind).any()]
    return Features.named(network, dict.fromkeys(names))


def check_levels(network: Network, names: Iterable[Hashable]) -> None:
    """Refuse a level that no edge has. This is for names as typed: a change may empty a level."""
    for name in names:
        factors, level = parts_of(network, name)
        if level is not None and level not in (levels := set(levels_of(network, factors[-1]))):
            raise ModelError(
                f"no edge has {factors[-1]!r} = {level!r}; "
                f"its levels are {offenders(sorted(levels))}"
            )


def parts_of(network: Network, name: Hashable) -> tuple[list[Hashable], str | None]:
    """The attributes that a feature multiplies, and the level of the last if it is a category."""
    if name in network.attributes:
        return [name], None
    if name == "constant" or name in TURNS:
        return [], None
    product, has_level, level = str(name).partition("=")
    factors: list[Hashable] = list(product.split("*"))
    if unknown := [factor for factor in factors if factor not in network.attributes]:
        known = offenders(list(network.attributes), 12) or "none"
        raise ModelError(f"no edge has the attribute {unknown[0]!r}; the edges have {known}")
    return factors, level if has_level else None


def levels_of(network: Network, attribute: Hashable) -> pd.Series:
    """Each link's level of a category, as text."""
    cells = network.attributes[attribute]
    is_absent = [cell is None or cell is pd.NA or cell != cell or cell == "" for cell in cells]
    _refuse_links(network, np.array(is_absent), f"attribute {attribute!r} is missing")
    return pd.Series(list(map(level_of, cells)), dtype=object)


def level_of(cell: object) -> str:
    """OSMnx gives a merged street a list of its parts' classes, in no fixed order."""
    return "+".join(sorted(map(str, cell))) if isinstance(cell, list | set) else str(cell)


def is_category(network: Network, attribute: Hashable) -> bool:
    """Tell whether most values are words. A few words among numbers are mistakes."""
    given = [cell for cell in network.attributes[attribute] if cell is not None and cell == cell]
    return bool(given) and np.isnan(as_numbers(given)).mean() > 0.5


def _spelled_out(network: Network, name: Hashable) -> list[Hashable]:
    """A category stands for all its levels but the most common, against which they are measured."""

    def is_words(factor: Hashable) -> bool:
        return factor in network.attributes and is_category(network, factor)

    factors = [name] if name in network.attributes else str(name).split("*")
    *others, last = sorted(factors, key=is_words)
    if not is_words(last):
        return [name]
    product = "*".join(map(str, [*others, last]))
    counts = levels_of(network, last).value_counts().sort_index()
    if not 1 < len(counts) <= _MOST_LEVELS:
        raise ModelError(
            f"feature {name!r} has {counted(len(counts), 'level')}: {offenders(counts.index)}. "
            f"A category needs from 2 to {_MOST_LEVELS}"
        )
    return [f"{product}={level}" for level in counts.index.drop(counts.idxmax())]


def _link_column(network: Network, name: Hashable) -> np.ndarray:
    (factors, level), column = parts_of(network, name), np.ones(len(network.link_edges))
    if level is not None:
        column = (levels_of(network, factors.pop()) == level).to_numpy(float)
    for factor in factors:
        column = column * _numbers(network, factor)
    return column


def _numbers(network: Network, attribute: Hashable) -> np.ndarray:
    numbers = as_numbers(network.attributes[attribute])
    if np.isnan(numbers).any() and is_category(network, attribute):
        example = f"{attribute}={levels_of(network, attribute).iloc[0]}"
        raise ModelError(f"{attribute!r} is a category; name its levels, such as {example!r}")
    problem = f"attribute {attribute!r} is missing or not a finite number"
    _refuse_links(network, ~np.isfinite(numbers), problem)
    return numbers


def _turn_column(network: Network, kind: Hashable) -> np.ndarray:
    if not network.has_turns:
        raise ModelError(f"{kind!r} needs a model with turns; pass turns=True")
    space, (before, after) = network.space, network.turns
    via = space.targets[before]
    is_back = space.sources[before] == space.targets[after]  # which a loop taken twice is too
    if network.angles is None:
        if kind != "u_turn":
            raise ModelError(f"{kind!r} needs x and y on every node of the graph")
        return is_back
    # A bend in a road that no other road meets is not a turn.
    angles = network.angles * (network.neighbours.sum(axis=1)[via] > 2)
    is_back |= np.abs(angles) > _LEAST_U_TURN
    if kind == "u_turn":
        return is_back
    return ~is_back & ((angles if kind == "left_turn" else -angles) > _LEAST_TURN)


def _holds_constant(network: Network, links: np.ndarray) -> bool:
    """Tell whether these columns already give routes all that a constant on every edge would."""
    ones = np.ones(len(links))
    if len(network.on_cycles) or not links.size:
        return _made_of(ones, links) is not None
    # With no cycle a constant is not needed to end trips. It then matters only if, between the same
    # ends, routes differ in their number of edges in a way that the columns do not explain.
    gaps = _less_potentials(network, np.column_stack([ones, links]))
    return not gaps[:, 0].any() or _made_of(gaps[:, 0], gaps[:, 1:]) is not None


def _less_potentials(network: Network, links: np.ndarray) -> np.ndarray:
    """Add φ[source] − φ[target], which changes no choice, to make a spanning tree's links zero."""
    space = network.space
    sources, targets = space.sources[network.link_edges], space.targets[network.link_edges]
    joins = nx.Graph(
        (u, v, {"link": at}) for at, (u, v) in enumerate(zip(sources, targets, strict=True))
    )
    heights = np.zeros((space.n_states, links.shape[1]))
    for known, new in nx.dfs_edges(joins):
        link = joins[known][new]["link"]
        heights[new] = heights[known] + (links[link] if targets[link] == new else -links[link])
    gaps = links + heights[sources] - heights[targets]
    return np.where(np.abs(gaps) > _COLLINEAR**2 * np.abs(heights).max(axis=0), gaps, 0)


def _made_of(column: np.ndarray, others: np.ndarray) -> Sequence[int] | None:
    """The other columns of which this one is a weighted sum, if it is one."""
    sizes = np.linalg.norm(others, axis=0)
    column, others = column / np.linalg.norm(column), others / np.where(sizes > 0, sizes, 1)
    weights = np.linalg.lstsq(others, column)[0]
    if np.linalg.norm(others @ weights - column) > _COLLINEAR:
        return None
    return np.flatnonzero(np.abs(weights) > 10 * _COLLINEAR).tolist()


def _refuse_links(network: Network, is_wrong: np.ndarray, problem: str) -> None:
    if len(edges := np.unique(network.link_edges[is_wrong])):
        listed = offenders(network.space.edge_labels(edges))
        raise ModelError(f"{problem} on {counted(len(edges), 'edge')}: {listed}")
