"""Expected traffic on a model's graph, and how a change moves it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from graphirl import lmdp
from graphirl.irl.internal import traffic
from graphirl.lmdp.internal import Start, joint_space, open_edges, problem_of
from graphirl.plot._maps import check_model, choose_groups, draw_panels, focused
from graphirl.plot._marks import draw_flows, mark_closed
from graphirl.plot._scene import Scene, arrange
from graphirl.states import StateSpace

_ROUNDING = 1e-9  # a change this small, relative to the largest flow, is not drawn


def flows(
    model: lmdp.Solution,
    start: Start = None,
    *,
    steps: int | None = None,
    baseline: lmdp.Solution | None = None,
    group: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw each group's expected moves as bands, wider and darker where more pass.

    A band lies on the right of its edge and tapers towards the target. A ring stands for staying
    put, and is capped at the largest band. Flows below a thousandth of that are left out.

    Parameters
    ----------
    model : Solution or Fit
    start, steps
        As in `lmdp.expected_visits`. With neither, and no baseline, a fit shares out its log's
        departures from each state by its policy.
    baseline : Solution or Fit, optional
        Draw the change from this model instead: gains in blue, losses in orange, and a cross on
        each edge that has been closed.
    group, ax
        As in `values`.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> before = lmdp.solve(lmdp.grid_world(5))
    >>> graph = before.to_networkx()
    >>> graph.remove_edge((2, 2), (2, 3))
    >>> plt.close(flows(lmdp.solve(graph), (2, 0), steps=8, baseline=before))
    """
    check_model(model)
    before = model if baseline is None else baseline
    space = joint_space(before, model)
    if baseline is None:
        both = table = traffic(model, start, steps)
    else:
        both = lmdp.compare_flows(before, model, start, steps=steps)
        table = both["change"]
    table, notes = choose_groups(table, group, ax)
    table = table.where(table.abs() > _ROUNDING * np.max(both.to_numpy(), initial=0), 0.0)
    # Walkers who wait at a goal would dwarf all traffic, so stays do not set the scale.
    sizes = table.abs().to_numpy()
    largest = sizes[space.sources != space.targets].max(initial=0) or sizes.max(initial=0) or 1.0
    if (sizes > largest).any():
        notes.insert(0, "Rings are capped at the end of the scale.")
    is_closed = open_edges(space, before) & ~open_edges(space, model)
    if is_closed.any():
        notes.insert(0, "A cross marks a closed edge.")

    def draw(panel: Axes, scene: Scene, numbers: np.ndarray, scale: Normalize) -> ScalarMappable:
        mark_closed(panel, scene, is_closed)
        return draw_flows(panel, scene, numbers, scale)

    scene = arrange(space, _positions(space, before, model))
    if baseline is None:
        scene = focused(scene, model)
    scale = Normalize(0 if baseline is None else -largest, largest)
    label = "expected moves" if baseline is None else "change in expected moves"
    return draw_panels(scene, space.states, table, draw, scale, label, notes, ax)


def _positions(space: StateSpace, *models: lmdp.Solution) -> pd.DataFrame | None:
    """The coordinates of every state, from whichever model has them."""
    points = np.full((space.n_states, 2), np.nan)
    for model in models:
        if (known := model.positions) is not None:
            points[space.states.get_indexer(problem_of(model).space.states)] = known
    return None if np.isnan(points).any() else pd.DataFrame(points, columns=["x", "y"])
