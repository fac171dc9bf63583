"""Whole-table answers where every row misses other cells."""

import sys
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphirl import bn, progress

from support.tables import generated_table, with_gaps


@settings(max_examples=10)
@given(st.integers(0, 10_000), st.sampled_from([0.3, 0.6, 0.9]))
def test_discrete_rows_agree_with_enumeration(seed, share):
    rng, graph = np.random.default_rng(seed), nx.DiGraph()
    sizes = rng.integers(2, 4, 7)
    worlds = np.array(list(product(*map(range, sizes))))
    joint = np.ones(len(worlds))
    for child, size in enumerate(sizes):
        parents = sorted(rng.permutation(child)[: rng.integers(4)].tolist())
        table = rng.dirichlet(np.ones(size), sizes[parents].tolist())
        table[table < 0.15] = 0
        table /= table.sum(axis=-1, keepdims=True)
        graph.add_node(child, distribution=bn.Discrete(range(size), table))
        graph.add_edges_from((parent, child) for parent in parents)
        joint *= table[*worlds[:, [*parents, child]].T]
    net = bn.HybridNetwork(graph)
    rows = pd.DataFrame(worlds[rng.choice(len(worlds), 40, p=joint)])
    rows = rows.mask(rng.random(rows.shape) < share)
    fits = (rows.to_numpy()[:, None] == worlds) | rows.isna().to_numpy()[:, None]
    assert np.exp(net.log_likelihood(rows)).tolist() == pytest.approx(fits.all(axis=2) @ joint)
    filled = net.impute(rows)
    for variable, size in enumerate(sizes):
        weights = np.delete(fits, variable, axis=2).all(axis=2) * joint
        exact = weights @ np.eye(size)[worlds[:, variable]] / weights.sum(axis=1, keepdims=True)
        assert net.predict_proba(rows, variable).to_numpy() == pytest.approx(exact)
        is_gap = rows[variable].isna()
        assert filled[variable][is_gap].tolist() == exact.argmax(axis=1)[is_gap].tolist()


@pytest.mark.parametrize("basis", ["spline", "mop"])
def test_hybrid_rows_agree_with_single_queries(basis):
    table = generated_table(3000, 12, seed=1).filter(regex="plain|skewed|category|flag")[:150]
    names = table.columns[:6]
    arcs = [(names[i], names[j]) for j in range(6) for i in range(max(j - 2, 0), j)]
    learned = bn.fit(table[names], [*arcs, (names[0], names[5])], basis=basis)
    net, rows = (
        bn.HybridNetwork(learned.to_networkx()),
        with_gaps(table[names][:16], 0.55, "scattered", 0),
    )
    scores, filled = net.log_likelihood(rows), net.impute(rows)
    reals = rows.select_dtypes("number").columns
    medians = {name: net.predict_quantiles(rows, name, [0.5])[0.5] for name in reals}
    assert len(reals) >= 3
    for number, row in rows.iterrows():
        assert scores[number] == pytest.approx(net.log_evidence(row.dropna(), refine=False))
        for name, found in net.marginals(row.dropna(), refine=False).items():
            if name in reals:
                assert filled[name][number] == pytest.approx(found.mean())
                assert medians[name][number] == pytest.approx(found.median())
            else:
                assert filled[name][number] == found.idxmax()


def test_long_fits_and_predictions_show_progress(monkeypatch, capsys):
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    gappy = with_gaps(generated_table(60, 2, seed=0), 0.3, "scattered", 0)
    net = bn.fit(gappy)
    assert "learning" in capsys.readouterr().err
    net.impute(gappy)
    assert "predicting" in capsys.readouterr().err
