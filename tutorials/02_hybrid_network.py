# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Flood risk in a hybrid network
#
# An insurer covers a warehouse behind a levee. What might the next storm cost? Little here is
# Gaussian: rain is skewed, the tide has two modes, and damage starts at a threshold. The numbers
# are invented. Run this as a script, or open it as a notebook with jupytext. Pictures go to
# `output/` in the current folder.

# %%
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import special, stats

import graphirl
from graphirl import bn, plot

OUTPUT = Path("output")
OUTPUT.mkdir(exist_ok=True)

# %% [markdown]
# ## The model
#
# Each node gets a `scipy.stats` distribution, or a function from its parents' values to one. A
# discrete parent arrives as one label and a continuous parent as an array, so use NumPy on those.

# %%
CREST = {"sound": 5.0, "worn": 4.2}  # metres at which the levee is as likely to fail as to hold


def rain(parents):  # millimetres
    return stats.gamma(3, scale={"shower": 6, "front": 12, "cyclone": 25}[parents["storm"]])


def river(parents):  # metres
    return stats.gumbel_r(1.5 + 0.015 * parents["rain"] + 0.6 * parents["tide"], 0.25)


def breach(parents):  # a discrete child of a continuous parent
    chance = special.expit((parents["river"] - CREST[parents["levee"]]) / 0.25)
    return {"no": 1 - chance, "yes": chance}


def loss(parents):  # thousands; water reaches the floor at 3.5 m
    depth = np.maximum(parents["river"] - 3.5, 0)
    typical = 200 + 120 * depth if parents["breach"] == "yes" else 40 + 15 * depth
    return stats.gamma(8, scale=typical / 8)


neap, spring = stats.Normal(mu=0.5, sigma=0.2), stats.Normal(mu=2.0, sigma=0.3)
distributions = {
    "storm": bn.Discrete(["shower", "front", "cyclone"], [0.6, 0.3, 0.1]),
    "rain": bn.Continuous(rain),
    "tide": bn.Continuous(stats.Mixture([neap, spring], weights=[0.6, 0.4])),
    "river": bn.Continuous(river),
    "gauge": bn.Continuous(lambda parents: stats.logistic(parents["river"], 0.15)),
    "levee": bn.Discrete(["sound", "worn"], [0.7, 0.3]),
    "breach": bn.Discrete(["no", "yes"], breach),
    "loss": bn.Continuous(loss),
}
graph = nx.DiGraph()
nx.add_path(graph, ["storm", "rain", "river", "breach", "loss"])
graph.add_edges_from([("tide", "river"), ("river", "gauge"), ("river", "loss")])
graph.add_edge("levee", "breach")
nx.set_node_attributes(graph, distributions, "distribution")

net = bn.HybridNetwork(graph)
print(net.summary().to_string())

# %% [markdown]
# We gave no ranges and no bins. Each distribution was approximated once, and `error` is how far
# that moved it, in total variation. Each answer is checked too, and is refined if it needs to be.
#
# ## Before any news
#
# The answer for a continuous variable is a whole density, with the methods of `scipy.stats`.

# %%
prior = net.query("loss")
print(f"Mean {prior.mean():.0f}, median {prior.median():.0f}, 99% quantile {prior.ppf(0.99):.0f}")
print(f"A policy that pays above 100 costs {prior.expect(lambda x: np.maximum(x - 100, 0)):.1f}")
plot.posteriors(net).savefig(OUTPUT / "priors.png")

# %% [markdown]
# ## Four kinds of evidence
#
# A forecast rules out a shower (a set of states). The harbour reports a tide above 1.5 m (an
# interval). An inspector sees seepage, which is four times as likely at a worn levee (a
# likelihood). Then the gauge reads 4.4 m (a point).

# %%
news = {
    "storm": {"front", "cyclone"},
    "tide": bn.Interval(low=1.5),
    "levee": bn.Likelihood({"sound": 0.2, "worn": 0.8}),
    "gauge": 4.4,
}


def risk(evidence=None, do=None):
    """The figures that the insurer watches."""
    cost = net.query("loss", evidence, do=do)
    chance = net.query("breach", evidence, do=do)["yes"]
    return {"P(breach)": chance, "mean loss": cost.mean(), "P(loss > 300)": cost.sf(300)}


so_far, steps = {}, {"no news": risk()}
for variable, finding in news.items():
    so_far[variable] = finding
    steps[f"+ {variable}"] = risk(so_far)
print(pd.DataFrame(steps).T.round(3))

plot.network(net, news).savefig(OUTPUT / "network.png")
plot.posteriors(net, news).savefig(OUTPUT / "posteriors.png")

# %% [markdown]
# The loss now has two modes, one for a levee that holds and one for a breach, and its mean lies
# in the trough between them.
#
# Evidence also runs against the arcs. Rain and tide are independent, but once the river is known
# to be high, more of one means less of the other:

# %%
print(net.query(["rain", "tide"], {"gauge": 4.4}).cov().round(2))

# %% [markdown]
# ## Seeing and doing
#
# To *see* that the levee held suggests that the river was low. To *make* it hold says nothing of
# the river, so more water seeps in. `do` cuts a variable off from its parents.

# %%
wet = {"storm": "cyclone"}
options = {
    "cyclone": risk(wet),
    "levee seen to hold": risk(wet | {"breach": "no"}),
    "levee made to hold": risk(wet, do={"breach": "no"}),
    "levee repaired": risk(wet, do={"levee": "sound"}),
}
print(pd.DataFrame(options).T.round(3))
plot.network(net, wet, do={"breach": "no"}).savefig(OUTPUT / "intervention.png")

# %% [markdown]
# ## What a query costs
#
# A plan says so before anything runs. One that would pass `memory_limit` is refused, and
# likelihood weighting then gives an estimate with its standard error.

# %%
print(net.plan("loss", news))
print(net.likelihood_weighting(news, n=20_000).estimate("breach").round(3))

# %% [markdown]
# ## A check against the model as written
#
# A plain simulation of our functions shares nothing with the network. Take a cyclone on a worn
# levee:

# %%
rng, n = np.random.default_rng(0), 400_000
draws = {"storm": "cyclone", "levee": "worn"}
answer = net.query("loss", draws)
draws["rain"] = rain(draws).rvs(n, random_state=rng)
draws["tide"] = distributions["tide"].density.sample(n, rng=rng)
draws["river"] = river(draws).rvs(random_state=rng)
held, failed = (loss(draws | {"breach": s}).rvs(random_state=rng) for s in ("no", "yes"))
simulated = np.where(rng.random(n) < breach(draws)["yes"], failed, held)

levels = [0.5, 0.9, 0.99, 0.999]
quantiles = {"network": answer.ppf(levels), "simulation": np.quantile(simulated, levels)}
print(pd.DataFrame(quantiles, levels).round(1))

# %% [markdown]
# ## Mistakes
#
# A query that makes no sense is refused with its cause.

# %%
for mistake in ({"storm": "hurricane"}, {"gauge": 44}, {"guage": 4.4}):
    try:
        net.query("loss", mistake)
    except graphirl.GraphIRLError as error:
        print(error)

# %% [markdown]
# ## Keeping it
#
# A file holds no code, so it has the tables of our functions, and its answers are unchecked.
# Formulas, as in the reliability tutorial, are saved whole.

# %%
graphirl.save(net, OUTPUT / "flood.graphirl")
print(graphirl.load(OUTPUT / "flood.graphirl").query("loss", news))
print(net.query("loss", news))
