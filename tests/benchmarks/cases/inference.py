"""Exact inference against pyAgrum and pgmpy, its growth with the network, and the import time."""

import gzip
import os
import subprocess
import sys
import warnings
from functools import partial
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from measure import PUBLIC_DATA, case, timed, verdict

NETWORKS = ("alarm", "hailfinder", "hepar2", "andes", "pigs")
N_QUERIES, N_ROUNDS = 10, 5


def read_model(name):
    from pgmpy.readwrite import BIFReader

    with gzip.open(PUBLIC_DATA / "networks" / f"{name}.bif.gz", "rt") as file:
        model = BIFReader(string=file.read()).get_model()
    for cpd in model.cpds:  # the files round their numbers
        cpd.normalize()
    return model


def lazy_propagation(states, tables):
    """pyAgrum's engine on one thread. A table is (its variables, head first; an array on them)."""
    import pyagrum as gum

    net = gum.BayesNet()
    for name, labels in states.items():
        net.add(gum.LabelizedVariable(name, name, labels))
    for (head, *parents), values in tables:
        for parent in parents:
            net.addArc(parent, head)
        net.cpt(head).fillWith(values.ravel(order="F").tolist())
    engine = gum.LazyPropagation(net)
    engine.setNumberOfThreads(1)
    return engine


def agrum_copy(model):
    states = {cpd.variable: cpd.state_names[cpd.variable] for cpd in model.cpds}
    return lazy_propagation(states, [(cpd.variables, cpd.values) for cpd in model.cpds])


def agrum_posteriors(engine, variables, evidence):
    engine.setEvidence(evidence)
    engine.makeInference()
    return {v: engine.posterior(v) for v in variables if v not in evidence}


def race(queries, *answerers):
    """For each answerer, its answers and its time per query in the best of alternating rounds."""
    rounds = [
        [timed(lambda answer=answer: list(map(answer, queries))) for answer in answerers]
        for _ in range(N_ROUNDS)
    ]
    return [
        (runs[0][0], min(seconds for _, seconds in runs) / len(queries))
        for runs in zip(*rounds, strict=True)
    ]


def against_peers(model, net, observed):
    """Seconds per query for graphirl, pyAgrum and pgmpy, given each query's observed variables."""
    from numpy.testing import assert_allclose
    from pgmpy.inference import VariableElimination

    rows = net.sample(len(observed), seed=1).to_dict("records")
    queries = [{v: row[v] for v in seen} for row, seen in zip(rows, observed, strict=True)]
    engine = agrum_copy(model)  # must outlive the posteriors that it returns
    (ours, our_time), (theirs, agrum_time) = race(
        queries, net.marginals, partial(agrum_posteriors, engine, net.variables)
    )
    for found, expected in zip(ours, theirs, strict=True):
        for variable, tensor in expected.items():
            assert_allclose(found[variable], tensor.toarray(), atol=1e-9)
    eliminate = partial(VariableElimination(model).query, evidence=queries[0], show_progress=False)
    # pgmpy takes one query for each variable and minutes in all, so a spread of them is timed.
    sampled = list(ours[0])[:: 1 + len(ours[0]) // 30]
    factors, seconds = timed(lambda: {v: eliminate([v]) for v in sampled})
    for variable, factor in factors.items():
        assert_allclose(ours[0][variable], factor.values, atol=1e-9)
    return our_time, agrum_time, seconds * len(ours[0]) / len(sampled)


@case("marginals")
def marginals():
    """All marginals under new evidence on a prepared network."""
    import numpy as np

    from graphirl import bn

    warnings.simplefilter("ignore", FutureWarning)  # pgmpy, about its own parts
    rng, ratios = np.random.default_rng(0), {"a random fifth": [], "the leaves": []}
    for name in NETWORKS:
        model = read_model(name)
        net, variables = bn.from_pgmpy(model), sorted(model)
        fifths = [rng.permutation(variables)[::5].tolist() for _ in range(N_QUERIES)]
        for kind, observed in zip(ratios, (fifths, [model.get_leaves()] * N_QUERIES), strict=True):
            ours, agrum, pgmpy = against_peers(model, net, observed)
            ratios[kind].append((agrum / ours, pgmpy / ours))
            yield (
                f"{name}, {kind} observed: {ours * 1e3:.2f} ms; {agrum / ours:.2f}× as fast as "
                f"pyAgrum, {pgmpy / ours:.0f}× as fast as pgmpy"
            )
    for kind, pairs in ratios.items():
        agrum, pgmpy = map(geometric_mean, zip(*pairs, strict=True))
        yield (
            f"geometric mean, {kind} observed: {agrum:.2f}× pyAgrum (target 1×, "
            f"{verdict(agrum >= 1)}), {pgmpy:.0f}× pgmpy (target 20×, {verdict(pgmpy >= 20)})"
        )


@case("predict")
def predict():
    """predict_proba on 10,000 rows of alarm with the leaves observed, against pyAgrum by row."""
    from numpy.testing import assert_allclose

    from graphirl import bn

    warnings.simplefilter("ignore", FutureWarning)
    model = read_model("alarm")
    net = bn.from_pgmpy(model)
    frame = net.sample(10_000, seed=1)[model.get_leaves()]
    rows = frame.to_dict("records")

    def by_row(target):
        engine = agrum_copy(model)
        engine.addTarget(target)
        engine.setEvidence(rows[0])
        for row in rows:
            engine.updateEvidence(row)
            yield engine.posterior(target).toarray()

    for target in ("HYPOVOLEMIA", "INTUBATION"):
        found, ours = timed(partial(net.predict_proba, frame, target), 5)
        expected, agrum = timed(lambda target=target: list(by_row(target)))
        assert_allclose(found, expected, atol=1e-9)
        yield (
            f"{target}: {ours * 1e3:.1f} ms; {agrum / ours:.0f}× as fast as pyAgrum "
            f"(target 20×, {verdict(agrum / ours >= 20)})"
        )


def hybrid_tree(shape, size):
    """A chain or a polytree in which every third variable is binary and the rest are Gaussian."""
    import networkx as nx
    import numpy as np
    from scipy import special, stats

    from graphirl import bn

    def shift(parents):
        return 0.6 * sum(parents.values()) / max(len(parents), 1)

    binary = bn.Discrete([-1, 1], lambda p: [special.expit(-shift(p)), special.expit(shift(p))])
    gaussian = bn.Continuous(lambda p: stats.norm(shift(p), 0.8))
    rng, graph = np.random.default_rng(0), nx.DiGraph()
    for node in range(size):
        graph.add_node(node, distribution=gaussian if node % 3 else binary)
        if node:
            other = node - 1 if shape == "chain" else int(rng.integers(max(node - 4, 0), node))
            is_parent = shape == "polytree" and graph.in_degree(other) < 2 and node % 5 == 0
            graph.add_edge(*((node, other) if is_parent else (other, node)))
    return graph


def tree_times(shape, size):
    """Seconds to build, for the first query, and for a later one on new evidence."""
    from numpy.testing import assert_allclose

    from graphirl import bn

    net, building = timed(partial(bn.HybridNetwork, hybrid_tree(shape, size)))
    opening, *rows = net.sample(21, seed=1)[list(range(4, size, 10))].to_dict("records")
    answer, first = timed(partial(net.marginals, opening))
    later = sum(timed(partial(net.marginals, row))[1] for row in rows) / len(rows)
    assert_allclose(answer[size // 2].mean(), net.query(size // 2, opening).mean(), atol=1e-9)
    return building, first, later


@case("hybrid-scaling")
def hybrid_scaling():
    """Hybrid chains and polytrees of 100 and 1,000 nodes: all marginals, a tenth observed."""
    for shape in ("chain", "polytree"):
        tree_times(shape, 10)  # loads what is imported on first use
        times = [tree_times(shape, size) for size in (100, 1000)]
        stages = ("building", "first query", "later query")
        for stage, small, large in zip(stages, *times, strict=True):
            yield (
                f"{shape}, {stage}: {small:.3g} s and {large:.3g} s, {large / small:.1f}× "
                f"(target at most 15×, {verdict(large / small <= 15)})"
            )


@case("import")
def import_time():
    """Importing graphirl with irl and bn, against pandas, networkx and scipy.sparse."""

    def seconds(statement):
        code = f"import time; t = time.process_time(); {statement}; print(time.process_time() - t)"
        # Both sides keep their bytecode, as installed packages do, whatever the environment says.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        return float(subprocess.check_output([sys.executable, "-c", code], env=environment))

    statements = ("from graphirl import bn, irl", "import pandas, networkx, scipy.sparse")
    with TemporaryDirectory() as cache:
        ours, peer = map(min, zip(*(map(seconds, statements) for _ in range(5)), strict=True))
    yield (
        f"{ours:.2f} s against {peer:.2f} s, {ours / peer:.2f}× "
        f"(target at most 1.5×, {verdict(ours / peer <= 1.5)})"
    )
