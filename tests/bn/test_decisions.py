"""Decisions, against decision trees, pyAgrum, closed forms and quadrature."""

import pickle

import networkx as nx
import numpy as np
import pytest
from scipy import integrate, optimize, stats

from graphirl import bn
from graphirl.errors import DataError, GraphIRLWarning, LimitError, ModelError

from support.diagrams import (
    by_decision_tree,
    by_following,
    by_pyagrum,
    graph_of,
    random_diagram,
    wildcatter,
)


def positive_part(mean, deviation):
    """The mean of max(x, 0) for a Gaussian x."""
    return mean * stats.norm.cdf(mean / deviation) + deviation * stats.norm.pdf(mean / deviation)


def assert_honest(estimate, truth, rtol=0.02):
    assert abs(estimate - truth) <= estimate.error + 1e-9 * abs(truth)
    assert estimate.error <= rtol * abs(truth)


def bet(prior="norm(-1, 2)", hint="norm(gain, 2)"):
    return graph_of(
        gain=bn.Continuous(prior),
        hint=(bn.Continuous(hint), "gain"),
        bet=(bn.Decision([0, 1]), "hint"),
        pay=(bn.Utility("bet * gain"), "bet gain"),
    )


def test_the_oil_wildcatter():
    strategy = bn.decide(wildcatter())
    assert strategy.expected_utility == pytest.approx(22.5)
    assert (strategy.expected_utility.error, strategy.expected_utility.method) == (0, "exact")
    assert strategy.choose("test") is True
    drills = {r: strategy.choose("drill", {"test": True, "result": r}) for r in ("open", "diffuse")}
    assert drills == {"open": True, "diffuse": False}
    assert strategy.policies["drill"]["probability"].sum() == pytest.approx(1)
    assert strategy.expected_utilities("test").tolist() == pytest.approx([20, 22.5])
    later = strategy.expected_utilities("drill", {"test": True, "result": "closed"})
    assert later.tolist() == pytest.approx([-10, 77.5])
    assert strategy.value_of_information("oil") == pytest.approx(55 - 22.5)
    assert bn.decide(wildcatter(), {"test": False}).expected_utility == pytest.approx(20)
    assert "22.5" in repr(strategy) and "diffuse" in strategy._repr_html_()


@pytest.mark.parametrize("seed", range(12))
def test_discrete_diagrams_match_a_decision_tree(seed):
    graph = random_diagram(seed, n=7, zeros=0.3 * (seed % 2))
    strategy, truth = bn.decide(graph), by_decision_tree(graph)
    assert strategy.expected_utility == pytest.approx(truth)
    assert by_following(graph, strategy) == pytest.approx(truth)


def test_discrete_diagrams_match_pyagrum():
    """On a few, pyAgrum returns less; then our policies must truly earn what we claim."""
    pytest.importorskip("pyagrum", "3.3")  # older ones disagree with a decision tree on 7 of these
    agreed = 0
    for seed in range(16):
        strategy = bn.decide(graph := random_diagram(seed, n=10))
        if strategy.expected_utility == pytest.approx(theirs := by_pyagrum(graph)):
            agreed += 1
        else:
            assert (
                theirs < strategy.expected_utility == pytest.approx(by_following(graph, strategy))
            )
    assert agreed >= 14


@pytest.mark.parametrize("seed", range(200, 210))
def test_evidence_and_information_match_a_decision_tree(seed):
    graph = random_diagram(seed, n=7)
    first = next(v for v in graph if v.startswith("d"))
    free = [
        v for v in graph if v[0] == "c" and not any(a[0] == "d" for a in nx.ancestors(graph, v))
    ]
    strategy = bn.decide(graph)
    for variable in free[-2:]:
        truth = by_decision_tree(graph, {variable: 1})
        assert bn.decide(graph, {variable: 1}).expected_utility == pytest.approx(truth)
        informed = graph.copy()
        informed.add_edge(variable, first)
        gain = by_decision_tree(informed) - by_decision_tree(graph)
        assert strategy.value_of_information(variable) == pytest.approx(gain, abs=1e-9)


def test_a_decision_after_a_continuous_reading():
    strategy = bn.decide(bet())
    truth = positive_part(-1, 2**0.5)
    assert_honest(strategy.expected_utility, truth)
    assert_honest(strategy.value_of_information("gain"), positive_part(-1, 2) - truth)
    policy = strategy.policies["bet"]
    assert policy["choice"].tolist() == [0, 1]
    assert policy.index[0].right == pytest.approx(1, abs=0.01)
    assert policy["probability"].iloc[1] == pytest.approx(stats.norm(-1, 8**0.5).sf(1), rel=0.01)
    assert [strategy.choose("bet", {"hint": x}) for x in (-40, 0.9, 1.1, 40)] == [0, 0, 1, 1]
    assert strategy.expected_utilities("bet", {"hint": 3})[1] == pytest.approx(1, rel=0.005)


def test_an_inspection_and_a_repair_match_quadrature():
    graph = graph_of(
        crack=bn.Continuous("lognorm(0.6, scale=2)"),
        inspect=bn.Decision([False, True]),
        reading=(bn.Continuous("norm(crack if inspect else 0, 0.8)"), "crack inspect"),
        repair=(bn.Decision([False, True]), "reading"),
        fails=(bn.Deterministic("crack > 5 and not repair"), "crack repair"),
        cost=(bn.Utility("-1 * inspect - 20 * repair - 300 * fails"), "inspect repair fails"),
    )
    crack = stats.lognorm(0.6, scale=2)

    def over_cracks(function, low):
        return integrate.quad(lambda x: crack.pdf(x) * function(x), low, 60, points=[5.1])[0]

    def cost(limit):
        repairs = over_cracks(lambda x: stats.norm.sf(limit, x, 0.8), 0)
        return 1 + 20 * repairs + 300 * over_cracks(lambda x: stats.norm.cdf(limit, x, 0.8), 5)

    best, strategy = optimize.minimize_scalar(cost, bounds=(2, 7)), bn.decide(graph)
    assert_honest(strategy.expected_utility, -best.fun)
    assert strategy.choose("inspect")
    assert strategy.policies["repair"].xs(True).index[0].right == pytest.approx(best.x, abs=0.02)


def test_the_error_allows_for_a_switch_that_stays_on_one_edge():
    limit = float((load := stats.gamma(0.8, scale=2)).isf(1e-3))
    costs = [f"1260 * (x > {limit})", f"0.24 * max(x - {load.median()}, 0) + 0.3", "1.41 + x / 10"]
    graph = graph_of(
        x=bn.Continuous(load),
        y=(bn.Continuous("norm(x, 2)"), "x"),
        d=(bn.Decision(range(3)), "y"),
        u=(bn.Utility("-({} if d == 0 else {} if d == 1 else {})".format(*costs)), "x d"),
    )
    edges = np.append(np.linspace(0, limit, 1500), np.linspace(limit, 45, 3000)[1:])
    x, y = (edges[1:] + edges[:-1]) / 2, np.arange(-12, 55, 0.04)
    costs = [1260 * (x > limit), 0.24 * (x - load.median()).clip(0) + 0.3, 1.41 + x / 10]
    by_reading = (costs * -np.diff(load.sf(edges))) @ stats.norm.pdf(y, x[:, None], 2)
    assert_honest(bn.decide(graph).expected_utility, -0.04 * by_reading.min(axis=0).sum())


def test_a_function_of_a_continuous_variable_matches_quadrature():
    def profit(p):
        return 5 * np.minimum(p["demand"], p["order"]) - 2 * p["order"]

    orders, demand = range(60, 160, 10), stats.gamma(9, scale=11)
    graph = graph_of(
        demand=bn.Continuous(demand),
        order=bn.Decision(orders),
        profit=(bn.Utility(profit), "demand order"),
    )
    truths = [5 * integrate.quad(demand.sf, 0, order)[0] - 2 * order for order in orders]
    strategy = bn.decide(graph)
    assert_honest(strategy.expected_utility, max(truths))
    assert strategy.choose("order") == orders[np.argmax(truths)]


@pytest.mark.parametrize(("premium", "choice"), [(0.9, True), (1.1, False)])
def test_a_rare_catastrophe_counts(premium, choice):
    loss = 1 / stats.norm.sf(6.5)
    graph = graph_of(
        load=bn.Continuous("norm(0, 1)"),
        protect=bn.Decision([False, True]),
        cost=(bn.Utility(f"-{premium} if protect else -{loss} * (load > 6.5)"), "load protect"),
    )
    strategy = bn.decide(graph)
    assert strategy.choose("protect") is choice
    assert strategy.expected_utility == pytest.approx(-min(premium, 1), rel=0.02)


def test_a_deductible_for_one_who_dislikes_risk():
    graph = graph_of(
        loss=bn.CompoundSum("poisson(2)", "gamma(2, scale=1000)"),
        limit=bn.Decision([2000, 5000]),
        cost=(bn.Deterministic("min(loss, limit) + {2000: 3200, 5000: 1350}[limit]"), "loss limit"),
        utility=(bn.Utility("-exp(cost / 10000)"), "cost"),
    )
    counts = np.arange(1, 30)

    def mean_of(utility):
        def density(x):
            return stats.poisson.pmf(counts, 2) @ stats.gamma.pdf(x, 2 * counts, scale=1000)

        rest = integrate.quad(lambda x: density(x) * utility(x), 0, 1e5, points=[2000, 3850, 5000])
        return np.exp(-2) * utility(0) + rest[0]

    blind = mean_of(lambda x: -np.exp((min(x, 5000) + 1350) / 1e4))
    informed = mean_of(lambda x: -np.exp(min(x + 1350, 5200) / 1e4))
    strategy = pickle.loads(pickle.dumps(bn.decide(graph, memory_limit=2**28)))
    assert strategy.expected_utility == pytest.approx(blind, rel=1e-4)
    assert_honest(strategy.value_of_information("loss"), informed - blind)


def test_sharp_evidence_under_a_wide_prior():
    graph = bet("norm(0, 1000)", "norm(gain, 0.01)")
    graph.add_node("survey", distribution=bn.Continuous("norm(gain, 0.01)"))
    graph.add_edge("gain", "survey")
    strategy = bn.decide(graph, {"survey": 0.002})
    assert_honest(strategy.expected_utility, positive_part(0.002, 0.01 / 2**0.5))


def test_two_continuous_readings():
    graph = bet()
    graph.add_node("other", distribution=bn.Continuous("norm(gain, 1)"))
    graph.add_edges_from([("gain", "other"), ("other", "bet")])
    strategy = bn.decide(graph)
    assert_honest(strategy.expected_utility, positive_part(-1, (4 - 1 / 1.5) ** 0.5))
    assert [strategy.choose("bet", {"hint": 2, "other": x}) for x in (-0.5, 0)] == [0, 1]


@pytest.mark.slow
def test_a_function_of_many_variables_is_sampled():
    names = list("abcdefg")
    graph = graph_of(
        **dict.fromkeys(names, bn.Continuous("norm(0.1, 1)")),
        bet=(bn.Decision([0, 1]), "a"),
        pay=(bn.Utility(lambda p: p["bet"] * sum(p[v] for v in names)), "bet a b c d e f g"),
    )
    value = bn.decide(graph).expected_utility
    assert value.method == "sampling"
    assert_honest(value, positive_part(0.7, 1))


def test_a_long_chain_forgets_what_is_of_no_use():
    moves = np.array([[[0.8, 0.2], [0.0, 1.0]], [[1.0, 0.0], [0.9, 0.1]]])  # (fix, before, after)
    nodes, values = {"s0": bn.Discrete([0, 1], [1, 0])}, np.zeros(2)
    for t in range(12):
        after = bn.Discrete([0, 1], moves, parents=[f"d{t}", f"s{t}"])
        nodes[f"d{t}"] = bn.Decision([0, 1]), f"s{t}"
        nodes[f"s{t + 1}"] = after, f"d{t} s{t}"
        nodes[f"u{t}"] = bn.Utility(f"-3 * d{t} - 2 * s{t}"), f"d{t} s{t}"
        values = (moves @ values - [[0, 2], [3, 5]]).max(axis=0)
    strategy = bn.decide(graph_of(**nodes))
    assert strategy.expected_utility == pytest.approx(values[0])
    assert strategy.policies["d10"].index.names == ["s10"]


def test_a_utility_with_no_mean_warns():
    with pytest.warns(GraphIRLWarning, match="too heavy"):
        bn.decide(
            graph_of(
                gain=bn.Continuous("pareto(0.9)"),
                bet=bn.Decision([0, 1]),
                pay=(bn.Utility("bet * gain"), "bet gain"),
            )
        )


def edited(edges=(), without=(), **distributions):
    graph = wildcatter()
    graph.add_nodes_from((v, {"distribution": own}) for v, own in distributions.items())
    graph.add_edges_from(edges)
    graph.remove_nodes_from(without)
    return graph


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (edited([("drill", "result")]), "cycle"),
        (edited(sell=bn.Decision(["yes", "no"])), "is decided first"),
        (edited([("fee", "gain")]), "'fee' has the children 'gain'"),
        (edited(without=["fee", "gain"]), "no bn.Utility"),
        (edited([("price", "gain")]), "none at 'price'"),
        (edited(fee=bn.Utility("-10 * tset")), "'fee'.*uses 'tset'"),
        (edited(fee=bn.Utility("log(test)")), "'fee'.*no finite value"),
        (edited(fee=bn.Utility(lambda p: None)), "'fee'"),
        (edited(fee=bn.Utility(lambda p: "dear")), "'fee'.*numbers"),
        (edited(gain=bn.Utility("oil")), "'gain'.*Compare it"),
    ],
)
def test_a_bad_diagram_is_refused(graph, message):
    with pytest.raises(ModelError, match=message):
        bn.decide(graph)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: bn.decide(wildcatter(), {"oill": "dry"}), "oill"),
        (lambda s: bn.decide(wildcatter(), {"result": "open"}), "after the decision 'test'"),
        (lambda s: bn.decide(wildcatter(), {"test": False, "result": "open"}), "impossible"),
        (lambda s: s.choose("drill"), "depends on"),
        (lambda s: s.choose("oil"), "not an open decision"),
        (lambda s: s.choose("drill", {"test": False, "result": "open"}), "impossible"),
        (lambda s: s.value_of_information("result", before="test"), "follows from 'test'"),
        (lambda s: s.value_of_information("drill"), "is a decision"),
        (lambda s: s.expected_utilities("drill"), "'test'"),
    ],
)
def test_a_bad_question_is_refused(ask, message):
    with pytest.raises(DataError, match=message):
        ask(bn.decide(wildcatter()))


def test_bad_nodes_and_limits_are_refused():
    for make in (lambda: bn.Decision([]), lambda: bn.Decision([1, 1]), lambda: bn.Utility(None)):
        with pytest.raises(ModelError):
            make()
    with pytest.raises(ModelError, match=r"bn\.decide"):
        bn.HybridNetwork(wildcatter())
    signs = {f"x{n}": bn.Discrete([0, 1], [0.5, 0.5]) for n in range(40)}
    names = " ".join(signs)
    pay = bn.Utility(" + ".join(f"bet * ({x} - 0.5)" for x in signs))
    with pytest.raises(LimitError, match="observe fewer"):
        bn.decide(graph_of(**signs, bet=(bn.Decision([0, 1]), names), pay=(pay, names + " bet")))


def test_a_choice_warns_of_knowledge_that_its_policy_cannot_use():
    strategy, known = bn.decide(bet()), {"hint": 3, "gain": -5}
    with pytest.warns(GraphIRLWarning, match="'bet' does not observe 'gain'"):
        assert strategy.choose("bet", known) == 1
    assert strategy.expected_utilities("bet", known).tolist() == pytest.approx([0, -5])


@pytest.mark.parametrize("more", [{}, {"hint": 3}, {"hint": bn.Interval(low=3)}])
def test_options_are_valued_when_nothing_is_left_uncertain(more):
    worth = bn.decide(bet()).expected_utilities("bet", {"gain": 2} | more)
    assert worth.tolist() == pytest.approx([0, 2])


def test_a_fixed_plan_has_a_value_when_every_discrete_variable_is_known():
    graph = graph_of(
        rain=bn.Discrete([0, 1], [0.7, 0.3]),
        cover=(bn.Decision([0, 1]), "rain"),
        pay=(bn.Utility("-cover - 10 * rain * (1 - cover)"), "rain cover"),
    )
    assert bn.decide(graph).expected_utilities("cover", {"rain": 1}).tolist() == [-10, -1]
    assert bn.decide(graph, {"rain": 1, "cover": 0}).expected_utility == -10
