"""The part of a network that one question needs, and the form of a solver's answer."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from graphirl.bn._infer.evidence import Evidence
from graphirl.bn._specification.forward import Runs, Values, run_forward
from graphirl.bn._specification.laws import check_runs
from graphirl.bn._specification.nodes import Node
from graphirl.bn._specification.rules import Step
from graphirl.progress import count_step

_PILOT_RUNS = 2000
_PILOT_WIDTHS = (1.0, 1.0, 2.0, 3.0)  # of the normal scores, so that some runs reach far tails
_UNDEFINED_SHARE = 0.002


class Solved(NamedTuple):
    """`findings` are by wanted variable. `draws` of the hidden ones are made on request."""

    log_evidence: float
    log_error: float
    findings: dict[Hashable, Any]
    method: str
    draws: Values | None = None

    @property
    def error(self) -> float:
        """What a solver works to bring down: the findings' error, or else the evidence's."""
        return max((finding.error for finding in self.findings.values()), default=self.log_error)


IMPOSSIBLE = Solved(-np.inf, 0.0, {}, "grid")


@dataclass(frozen=True, eq=False)
class Question:
    """`nodes` come parents first, and leave out those that were intervened on."""

    nodes: Mapping[Hashable, Node]
    evidence: Evidence
    wanted: tuple[Hashable, ...]
    seed: Any = 0
    hits: Values | None = None  # runs that meet the evidence, if the usual pilot misses it

    @cached_property
    def hidden(self) -> list[Hashable]:
        return [variable for variable in self.nodes if variable not in self.evidence.points]

    @cached_property
    def ends(self) -> set[Hashable]:
        """Hidden variables that matter only through the chance of their own range or states."""
        parents = {parent for node in self.nodes.values() for parent in node.source.parents}
        soft = self.evidence.weights
        ends = {v for v in self.hidden if v in soft and not callable(soft[v])}
        return ends - parents - set(self.wanted)

    @cached_property
    def pinned(self) -> list[Hashable]:
        """Continuous deterministic variables that were observed at a point."""
        seen = (self.nodes[v] for v in self.evidence.points if v in self.nodes)
        return [node.variable for node in seen if node.rule and node.states is None]

    @property
    def owners(self) -> list[Hashable]:
        """The user's variables behind the nodes."""
        return [v.owner if isinstance(v, Step) else v for v in self.nodes]

    def hidden_parents(self, variable: Hashable) -> list[Hashable]:
        return [p for p in self.nodes[variable].source.parents if p not in self.evidence.points]

    def run(self, scores: Mapping[Hashable, np.ndarray], n: int) -> Runs:
        count_step()
        return run_forward(
            self.nodes, n, scores.__getitem__, self.evidence.points, self.evidence.weights
        )

    def pilot(self, stretch: float = 1.0) -> Values:
        """Runs that show where each variable can go. They ignore the evidence below it."""
        if self.hits is not None:
            return self.hits
        rng, widths = np.random.default_rng(0), np.resize(_PILOT_WIDTHS, _PILOT_RUNS)
        normals = rng.standard_normal((len(self.hidden), _PILOT_RUNS))
        scores = (normals * np.where(widths > 1, widths * stretch, 1)).clip(-37, 37)
        runs = self.run(dict(zip(self.hidden, scores, strict=True)), _PILOT_RUNS)
        # Values that evidence or an intervention leads to were not tried when building.
        often = {
            v: bad
            for v, bad in runs.undefined.items()
            if bad[widths == 1].mean() > _UNDEFINED_SHARE
        }
        check_runs(self.nodes, runs.values, often)
        return runs.values


def ancestors(
    nodes: Mapping[Hashable, Node], evidence: Evidence, wanted: Sequence[Hashable]
) -> dict[Hashable, Node]:
    needed = {*wanted, *evidence.points, *evidence.weights}
    for variable in reversed(list(nodes)):
        if variable in needed and variable not in evidence.forced:
            needed.update(nodes[variable].source.parents)
    return {v: node for v, node in nodes.items() if v in needed and v not in evidence.forced}


def independent_parts(
    nodes: Mapping[Hashable, Node], evidence: Evidence, wanted: Sequence[Hashable]
) -> list[Question]:
    """Split a question where the evidence cuts the network. The parts' evidence multiplies."""
    relevant, joined = ancestors(nodes, evidence, wanted), nx.utils.UnionFind()
    hidden = {
        v: [member for member in (v, *node.source.parents) if member not in evidence.points]
        for v, node in relevant.items()
    }
    for members in hidden.values():
        joined.union(*members)
    parts: dict[Any, dict[Hashable, Node]] = {}
    for variable, members in hidden.items():
        parts.setdefault(joined[members[0]] if members else None, {})[variable] = relevant[variable]
    questions = []
    for own in parts.values():
        named = {member: None for v, node in own.items() for member in (v, *node.source.parents)}
        points = {v: evidence.points[v] for v in named if v in evidence.points}
        weights = {v: evidence.weights[v] for v in own if v in evidence.weights}
        part = Evidence(points, weights, evidence.forced.intersection(named))
        questions.append(Question(own, part, tuple(v for v in wanted if v in own)))
    return questions
