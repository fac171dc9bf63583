# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # From a log to a road closure
#
# We simulate a town, learn it back from a log of moves, and ask the fit an analyst's questions.
# Since the town is ours, every answer can be held to the truth. Run this as a script, or open it
# as a notebook with jupytext. Pictures go to `output/` in the current folder.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from graphirl import irl, lmdp, plot

OUTPUT = Path("output")
OUTPUT.mkdir(exist_ok=True)

# %% [markdown]
# ## The town
#
# A river with two bridges divides it, and three groups each head for a goal. We plant two effects:
# a shop lowers the shoppers' cost of a square by 0.15 and means nothing to the others, and cobbles
# lower a street's passive log-weight by 0.8. Streets also differ at random.

# %%
SHOP_EFFECT, COBBLE_EFFECT = -0.15, -0.8
goals = {"workers": (0, 9), "shoppers": (8, 8), "students": (9, 0)}
river = [(row, 5) for row in range(10) if row not in (2, 7)]
town = lmdp.grid_world(10, goals=goals, obstacles=river, unevenness=0.4)

rng = np.random.default_rng(0)
for _, square in town.nodes(data=True):
    square["shops"] = int(rng.poisson(1))
    square["cost"]["shoppers"] += SHOP_EFFECT * square["shops"]
for *_, street in town.edges(data=True):
    street["cobbled"] = int(rng.random() < 0.3)
    street["passive"] *= np.exp(COBBLE_EFFECT * street["cobbled"])

truth = lmdp.solve(town)
train = lmdp.sample_moves(truth, 30, seed=1)
test = lmdp.sample_moves(truth, 500, seed=2)

# %% [markdown]
# ## Which method?
#
# The default estimator, the variational Bayes of Kohjima, Matsubayashi and Sawada (2017) and
# smoothed counts all see the same 30 moves per square and group, and no features. The loss is on
# fresh moves, and the excess is what a method loses against the true policy.

# %%
table = irl.compare(train, test, methods=["laplace", "vb", "counts"])
print(table.assign(excess=table["test_loss"] - truth.score(test)).round(4))
plot.comparison(table).savefig(OUTPUT / "three_methods.png")

# %% [markdown]
# ## Why?
#
# Attributes of the graph can explain the costs and the passive dynamics. Each gets a coefficient
# with a standard error, and those of costs differ by group.

# %%
fit = irl.fit(train, cost_features=["shops"], passive_features=["cobbled"])
effects = fit.coefficients
effects["planted"] = 0.0
effects.loc[("cost", "shops", "shoppers"), "planted"] = SHOP_EFFECT
effects.loc[("passive", "cobbled", ""), "planted"] = COBBLE_EFFECT
print(effects.round(3))
plot.values(fit).savefig(OUTPUT / "learned_values.png")

# %% [markdown]
# ## How sure?
#
# About nine in ten of the 90% intervals should hold the true probability of a move. The picture
# follows the workers east along the row of the north bridge.

# %%
low, high = fit.interval("policy", level=0.9)
true_policy = truth.policy[low.columns]
covered = (low <= true_policy) & (true_policy <= high)
print(f"The 90% intervals cover {covered.mean(axis=None):.0%} of the true probabilities.")

columns = range(9)
eastward = [((2, column), (2, column + 1)) for column in columns]
bottom, top, fitted, actual = (
    [frame.at[edge, "workers"] for edge in eastward]
    for frame in (low, high, fit.policy, true_policy)
)
figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.vlines(columns, bottom, top, linewidth=7, alpha=0.3, label="90% interval")
ax.plot(columns, fitted, "o", label="estimate")
ax.plot(columns, actual, "kx", label="truth")
ax.set(xlabel="column", ylabel="probability of a move east", title="Workers in row 2", ylim=(0, 1))
ax.legend(frameon=False)
figure.savefig(OUTPUT / "intervals.png")

# %% [markdown]
# ## Who is this?
#
# Fresh walkers set out from one square west of the river. The more moves we see, the better we can
# tell their groups.

# %%
HOME = (4, 2)
walks = lmdp.sample_paths(truth, 200, steps=20, start=HOME, seed=3)
lengths = range(21)
belief = pd.DataFrame(
    {
        group: [
            lmdp.group_posterior(fit, [path[: moves + 1] for path in paths])[group].mean()
            for moves in lengths
        ]
        for group, paths in walks.items()
    }
)
figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
belief.plot(ax=ax, ylim=(0, 1), xticks=lengths[::5])
ax.set(xlabel="moves seen", ylabel="mean probability of the true group")
figure.savefig(OUTPUT / "who.png")

stranger = [HOME, (3, 2), (2, 2), (2, 3), (2, 4)]
print(lmdp.group_posterior(fit, {"stranger": stranger}).round(2))
print("Three moves on:", lmdp.forecast(fit, stranger, steps=3).nlargest(3).round(2).to_dict())
print("A worker's route:", lmdp.most_likely_route(fit, HOME, goals["workers"], group="workers"))

# %% [markdown]
# ## What if?
#
# Close the north bridge, let everyone plan anew, and follow 100 walkers of each group for 30 moves.
# `changed` gives a closed edge an infinite cost. Removing the edge from the graph would be wrong:
# its neighbours would take over its passive probability, and draw walkers towards the closure.

# %%
NORTH_BRIDGE = [((2, 4), (2, 5)), ((2, 6), (2, 5))]  # the ways onto it, from either bank
ONTO_SOUTH_BRIDGE = ((7, 4), (7, 5))
TRIPS, MOVES = {HOME: 100}, 30

closed = fit.changed(close=NORTH_BRIDGE)
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5.2), layout="constrained")
plot.flows(fit, TRIPS, steps=MOVES, group="workers", ax=left)
plot.flows(closed, TRIPS, steps=MOVES, baseline=fit, group="workers", ax=right)
left.set_title("workers today")
right.set_title("with the north bridge closed")
figure.savefig(OUTPUT / "closure.png")

# %% [markdown]
# Each posterior draw is a whole model, so repeating a calculation on the draws gives its
# uncertainty. A log cannot fully tell costs from passive dynamics, and a closure's effect depends
# on that split, so this answer leans on the prior more than the policy does.


# %%
def extra_crossings(model, **change):
    flows = lmdp.compare_flows(model, model.changed(**change), TRIPS, steps=MOVES)
    return flows["change", "workers"][ONTO_SOUTH_BRIDGE]


drawn = [extra_crossings(draw, close=NORTH_BRIDGE) for draw in fit.draws(60)]
least, most = np.quantile(drawn, [0.05, 0.95])
estimate, actual = (extra_crossings(model, close=NORTH_BRIDGE) for model in (fit, truth))
print(
    f"Workers step onto the south bridge {estimate:.0f} more times "
    f"(90% interval {least:.0f} to {most:.0f}); the truth is {actual:.0f}."
)

# %% [markdown]
# A toll is a finite cost on the same edges, here for workers alone. As it grows, its effect nears
# that of the closure.

# %%
for toll in (1, 3, 10, 30):
    costs = {edge: {"workers": toll} for edge in NORTH_BRIDGE}
    estimate, actual = (extra_crossings(model, costs=costs) for model in (fit, truth))
    print(f"A toll of {toll}: {estimate:.0f} more; the truth is {actual:.0f}.")
