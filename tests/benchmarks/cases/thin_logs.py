"""The default estimator and its uncertainty on thin logs, where the priors do much work."""

from functools import partial

import numpy as np
from cases.movement import city_log, cpu_timed, peer_sweeps, sweep_time
from measure import case, verdict


def goal_world(n_states, n_groups, n_kinds=0):
    """A grid with log-normal passive dynamics, a goal for each group, and kinds of place."""
    from graphirl import lmdp

    side, rng = round(n_states**0.5), np.random.default_rng(0)
    goals = dict(enumerate(map(tuple, rng.integers(side, size=(n_groups, 2)).tolist())))
    world = lmdp.grid_world(side, goals=goals, unevenness=1)
    effects = rng.normal(0, 0.3, (n_kinds, n_groups))
    for _, data in world.nodes(data=True) if n_kinds else ():
        kind = rng.integers(n_kinds)
        data["kind"] = f"kind {kind}"
        data["cost"] = {group: cost + effects[kind, group] for group, cost in data["cost"].items()}
    return lmdp.solve(world)


def timed_fit(log, **options):
    from graphirl import irl

    fit, seconds = cpu_timed(lambda: irl.fit(log, progress=False, **options))
    assert fit.converged
    return fit, seconds


@case("coefficients")
def coefficients():
    """fit.summary() with a feature of many categories, 4 groups, against the fit"""
    from graphirl import lmdp

    for n_states, n_kinds in [(1600, 30), (2500, 50)]:
        log = lmdp.sample_moves(goal_world(n_states, 4, n_kinds), 20)
        fit, fitting = timed_fit(log, cost_features="kind")
        _, seconds = cpu_timed(fit.summary)
        yield (
            f"{n_states:,} states, {len(fit.coefficients)} coefficients: {seconds / fitting:.2f} "
            f"times the fit ({seconds:.1f} s, {fitting:.1f} s); "
            f"target 2: {verdict(seconds <= 2 * fitting)}"
        )


@case("intervals")
def intervals():
    """fit.interval("policy"), 4 groups, against the fit"""
    from graphirl import lmdp

    for n_states in (1600, 10_000):
        truth = goal_world(n_states, 4)
        fit, fitting = timed_fit(lmdp.sample_moves(truth, 20))
        (low, high), seconds = cpu_timed(fit.interval)
        covered = ((low <= truth.policy) & (truth.policy <= high)).mean(axis=None)
        yield (
            f"{n_states:,} states: {seconds / fitting:.1f} times the fit ({seconds:.1f} s, "
            f"{fitting:.1f} s), 90% intervals cover {covered:.1%}; "
            f"target 4: {verdict(seconds <= 4 * fitting)}"
        )


@case("thin-fit")
def thin_fit():
    """irl.fit with 8 groups and 5 moves each per state, in sweeps of the transcribed equations"""
    from graphirl import lmdp

    worlds = {
        "goals": lambda n_states: lmdp.sample_moves(goal_world(n_states, 8), 5),
        "landscapes": lambda n_states: city_log(n_states, 8, per_state=5),
    }
    for name, make_log in worlds.items():
        _, small = timed_fit(make_log(1000))
        fit, large = timed_fit(log := make_log(10_000))
        sweeps = large / sweep_time(peer_sweeps(log))[1]
        yield (
            f"{name}, 10,000 states: {sweeps:.0f} sweeps ({large:.1f} s, {len(fit.history)} "
            f"steps); target 300: {verdict(sweeps <= 300)}"
        )
        yield (
            f"{name}: {large / small:.1f} times the time of 1,000 states; "
            f"target 15: {verdict(large <= 15 * small)}"
        )


def street_world(n_groups):
    """A grid of about 700 states less a quarter of its streets; costs rise away from each goal."""
    import networkx as nx

    from graphirl import lmdp

    grid, rng = nx.grid_2d_graph(27, 27), np.random.default_rng(1)
    grid.remove_edges_from([edge for edge in list(grid.edges) if rng.random() < 0.25])
    world = nx.DiGraph(grid.subgraph(max(nx.connected_components(grid), key=len)))
    for _, _, data in world.edges(data=True):
        data["passive"] = rng.lognormal(0, 0.7)
    goals = np.array(world)[rng.integers(len(world), size=n_groups)]
    for state, data in world.nodes(data=True):
        data["cost"] = dict(enumerate(0.1 * np.abs(goals - state).sum(axis=1)))
    return lmdp.solve(world)


@case("many-groups", is_long=True)
def many_groups():
    """irl.fit with three paths for each group on 700 states: 300 groups against 68"""
    from graphirl import Transitions, lmdp

    def measure(truth, steps):
        paths = lmdp.sample_paths(truth, 3, steps=steps)
        fit, seconds = timed_fit(Transitions.from_paths(paths, truth.to_networkx()))
        return seconds, len(fit.history)

    for name, world, steps in [
        ("goals", partial(goal_world, 700), 25),
        ("streets", street_world, 15),
    ]:
        (few, first), (many, second) = (measure(world(n), steps) for n in (68, 300))
        yield (
            f"{name}: {many / few:.1f} times the time ({many:.1f} s, {few:.1f} s; {second} and "
            f"{first} steps); target 4.4, as the groups: {verdict(many / few <= 300 / 68)}"
        )
