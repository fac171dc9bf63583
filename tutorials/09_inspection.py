# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---
# %% [markdown]
# # Inspect the pipe, or repair it?
#
# A buried pipe corrodes a little every year, and leaks once a pit is 6 mm deep. A rough gauge has
# been read in some years. We follow the depth over time, forecast a leak, and decide whether to dig
# for a closer look before the next survey, five years from now. The numbers are invented. Pictures
# go to `output/` in the current folder.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import pandas as pd

from graphirl import bn, plot

OUTPUT = Path("output")
OUTPUT.mkdir(exist_ok=True)

# %% [markdown]
# ## One year, written once
#
# The first slice says how things start, and the transition how one year follows another.
# `depth_prev` is last year's depth. `soil` has no distribution in the transition, which makes it a
# constant: we do not know how harsh the soil is, but it stays as it is. The gauge sometimes gives
# a wild reading, so its error is a Student t.

# %%
GROWTH = "0.12 if soil == 'harsh' else 0.07"  # mm; a year adds a gamma(2) multiple of this
LIMIT, YEARS = 6, 5

first = nx.DiGraph()
first.add_node("soil", distribution=bn.Discrete(["mild", "harsh"], [0.7, 0.3]))
first.add_node("depth", distribution=bn.Continuous("gamma(8, scale=0.1)"))

nodes = {
    "depth": bn.Continuous(f"gamma(2, loc=depth_prev, scale={GROWTH})"),
    "gauge": bn.Continuous("t(4, depth, 0.4)"),
    "leak": bn.Deterministic(f"depth > {LIMIT}"),
}
transition = nx.DiGraph([("depth_prev", "depth"), ("soil", "depth")])
transition.add_edges_from([("depth", "gauge"), ("depth", "leak")])
nx.set_node_attributes(transition, nodes, "distribution")
pipe = bn.DynamicNetwork(first, transition)

# %% [markdown]
# ## What the readings say
#
# Each row is a year, so years with no reading are empty rows. The score of each reading, given
# those before it, singles out 2016.

# %%
gauge = {2008: 0.7, 2011: 1.5, 2014: 1.7, 2016: 5.9, 2018: 2.9, 2021: 3.3, 2025: 4.3}
readings = pd.DataFrame({"gauge": gauge}).reindex(range(2008, 2026))
print(pipe.log_likelihood(readings)[list(gauge)].round(1).to_string())

# %% [markdown]
# `filter` gives what was known at the time, `smooth` what we know of each year with hindsight, and
# `forecast` the years to come. The wild reading hardly moves any of them.

# %%
known = pipe.filter(readings, ["depth", "soil"])
past = pipe.smooth(readings, "depth")
ahead = pipe.forecast(readings, YEARS, ["depth", "leak"])
print(ahead["leak", True].map("{:.2%}".format).to_string())

figure, (upper, lower) = plt.subplots(2, sharex=True, height_ratios=[3, 1], figsize=(7, 5.5))
for name, table in {"with hindsight": past["depth"], "forecast": ahead["depth"]}.items():
    upper.fill_between(table.index, table["5%"], table["95%"], alpha=0.25)
    upper.plot(table["mean"], label=f"{name}, 5% to 95%")
upper.plot(known["depth", "mean"], ":", color="grey", label="as known at the time")
upper.plot(readings["gauge"], "ko", label="gauge")
upper.axhline(LIMIT, color="firebrick", linewidth=0.8, label="leak")
upper.set_ylabel("depth (mm)")
upper.legend(frameon=False, loc="lower right")
lower.plot(known["soil", "harsh"], color="grey")
lower.set(ylabel="P(harsh soil)", ylim=(0, 1), xticks=range(2010, 2031, 5))
figure.savefig(OUTPUT / "depth_over_time.png")

# %% [markdown]
# ## Today's state, as the start of a small network
#
# The soil and the depth hold all that the past says about the future. They are not independent,
# so we take the depth for each soil in turn, by entering that soil as a reading. Five years of
# growth are one gamma step. The chance of a leak has to agree with the forecast.

# %%
soil = pipe.marginals(readings, variables="soil")["soil"]
depths = {
    s: pipe.marginals(readings.assign(soil=s), variables="depth")["depth"] for s in soil.index
}

nodes = {
    "soil": bn.Discrete(soil.index, soil.to_numpy()),
    "depth": bn.Continuous(lambda p: depths[p["soil"]]),
    "later": bn.Continuous(f"gamma({2 * YEARS}, loc=depth, scale={GROWTH})"),
    "leak": bn.Deterministic(f"later > {LIMIT}"),
    "measured": bn.Continuous("norm(depth, 0.1)"),  # by hand, if we dig
}
graph = nx.DiGraph([("soil", "later"), ("depth", "measured")])
nx.add_path(graph, ["soil", "depth", "later", "leak"])
nx.set_node_attributes(graph, nodes, "distribution")
today = bn.HybridNetwork(graph)

print(f"P(leak by 2030) = {today.probability({'leak': True}):.2%}")
plot.marginals(today, {"measured": 3.6}).savefig(OUTPUT / "after_digging.png")

# %% [markdown]
# ## The decision
#
# A repair costs 40 thousand and a leak 400. Arcs into a decision say what is known when it is made,
# and so far that is nothing new.

# %%
graph.add_edges_from([("repair", "cost"), ("leak", "cost")])
graph.nodes["repair"]["distribution"] = bn.Decision(["no", "yes"])
graph.nodes["cost"]["distribution"] = bn.Utility("-40 if repair == 'yes' else -400 * leak")
blind = bn.decide(graph)
print(blind.expected_utilities("repair").round(1).to_string())
print(f"Digging is worth up to {blind.value_of_information('measured', before='repair'):.1f}")

# %% [markdown]
# Digging costs 5, which is less than it is worth. So we dig, and let the repair wait for the
# measurement. The policy says from which depth on to repair.

# %%
graph.add_edge("measured", "repair")
informed = bn.decide(graph)
print(informed.policies["repair"])
print(f"Expected cost: {5 - informed.expected_utility:.1f}, against {-blind.expected_utility:.1f}")
