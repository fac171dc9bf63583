"""Random MTE networks, each written both as a HybridNetwork and as classical potentials."""

import networkx as nx
import numpy as np

from graphirl import bn, motbf

from support.expanded_mte import Axis, Expanded, eliminate

EXPONENTS = np.array([0.0, -1, 1, -2, 2])
N_CELLS = 3
N_PARENTS, REACH = 2, 4  # parents come from the few variables just before
SHARE_DISCRETE = 0.25
TARGET = 0

STATES, WHOLE, FIXED = np.arange(3.0), np.array([0.0, 1.0]), np.linspace(0, 1, N_CELLS + 1)
POINTS = np.linspace(0, 1, 41)


class SplitMTE(motbf.Basis):
    """Each exponential on each cell: a head with split points."""

    degree = 16

    def __init__(self, splits):
        super().__init__((0, 1), (len(splits) - 1) * len(EXPONENTS))
        self._axis = Axis(splits, EXPONENTS)

    @property
    def breaks(self):
        return self._axis.splits

    def evaluate(self, x):
        inside = self._axis.cells(x)[:, None] == np.arange(len(self.breaks) - 1)
        return (inside[:, :, None] * np.exp(np.outer(x, EXPONENTS))[:, None]).reshape(len(x), -1)


class Problem:
    """The posterior of the first variable, given every variable that has no child."""

    def __init__(self, n_variables, *, random_splits, seed):
        self._rng = rng = np.random.default_rng(seed)
        self._random_splits = random_splits
        self._is_discrete = rng.random(n_variables) < SHARE_DISCRETE
        self._is_discrete[TARGET] = False
        self.graph = nx.empty_graph(n_variables, nx.DiGraph)
        for child in self.graph:
            near = rng.permutation(range(max(child - REACH, 0), child))
            self.graph.add_edges_from((int(parent), child) for parent in near[:N_PARENTS])
        self.potentials = [self._random_potential(variable) for variable in self.graph]
        self.evidence = {
            variable: int(rng.integers(2)) if self._is_discrete[variable] else rng.random()
            for variable, n_children in self.graph.out_degree
            if not n_children
        }
        self.order = None
        plan = self.network().plan(TARGET, self.evidence)
        self._needed = [p for v, p in enumerate(self.potentials) if v not in plan.pruned]
        self.summed = [variable for variable in plan.order if variable != TARGET]
        self.order = [*self.summed, *(v for v in self.graph if v not in self.summed)]

    def network(self):
        """A new network, which has made no plan or integral table yet."""
        graph = self.graph.copy()
        for variable in graph:
            graph.nodes[variable]["distribution"] = self._distribution(variable)
        return bn.HybridNetwork(graph, order=self.order)

    def by_motbf(self, network):
        return network.query(TARGET, self.evidence).pdf(POINTS)

    def classically(self):
        """The same heights, and the number of coefficients in the largest potential."""
        posterior, largest = eliminate(self._needed, self.evidence, self.summed)
        return posterior.pdf(POINTS), largest

    def _splits(self, variable, fixed):
        if self._is_discrete[variable]:
            return STATES
        return np.r_[0, np.sort(self._rng.random(N_CELLS - 1)), 1] if self._random_splits else fixed

    def _random_potential(self, variable):
        axes = {parent: Axis(self._splits(parent, FIXED)) for parent in self.graph.pred[variable]}
        splits = self._splits(variable, WHOLE)
        head = axes[variable] = Axis(splits) if splits is STATES else Axis(splits, EXPONENTS)
        shape = [n for axis in axes.values() for n in (len(axis.splits) - 1, len(axis.exponents))]
        array = self._rng.exponential(size=shape) ** 2
        return Expanded(axes, array / (array * head.integrals()).sum((-2, -1), keepdims=True))

    def _distribution(self, variable):
        axes, array = self.potentials[variable]
        given = {
            parent: [0, 1] if self._is_discrete[parent] else motbf.Cells(axes[parent].splits)
            for parent in self.graph.pred[variable]
        }
        rows = array.reshape(*array.shape[:-2:2], -1)
        if self._is_discrete[variable]:
            return bn.Discrete([0, 1], motbf.Conditional([0, 1], rows, given))
        if self._random_splits:
            return bn.Continuous(motbf.Conditional(SplitMTE(axes[variable].splits), rows, given))
        return bn.Continuous(motbf.from_coefficients(rows, (0, 1), basis="mte", given=given))
