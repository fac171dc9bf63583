# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Learning a network from a table
#
# scikit-learn ships the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004): 442
# patients, ten measurements, and how far the disease had progressed a year later. One network
# learned from it predicts any column from any others. Run this as a script, or open it as a
# notebook with jupytext. Pictures go to `output/` in the current folder.

# %%
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score, train_test_split

import graphirl
from graphirl import bn, plot

OUTPUT = Path("output")
OUTPUT.mkdir(exist_ok=True)

names = {"s1": "cholesterol", "s2": "ldl", "s3": "hdl", "s4": "ratio", "s5": "log_triglycerides"}
names |= {"s6": "glucose", "target": "progression"}
table = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=names)
train, test = train_test_split(table, test_size=0.2, random_state=0)

# %% [markdown]
# ## Fit, and check how the columns were read
#
# `sex` is coded 1 and 2, so it becomes a category. Many values of `ratio` were rounded to whole
# numbers, and the summary shows what was made of that. Arcs show dependence, not cause.

# %%
net = bn.fit(train, progress=False)
print(net.summary().to_string())
print(f"Log-likelihood per held-out patient: {net.log_likelihood(test).mean():.2f}")

plot.network(net).savefig(OUTPUT / "diabetes_network.png")
shown = ["bmi", "hdl", "ratio", "progression"]
plot.densities(net, train, shown, by="sex").savefig(OUTPUT / "diabetes_densities.png")

# %% [markdown]
# ## Predict, with intervals
#
# A prediction is a whole density, so an interval need not be symmetric. Whatever is not known of a
# patient is integrated out.

# %%
patient = {"bmi": 33, "bp": bn.Interval(low=100)}
plot.posteriors(net, patient, ["progression", "hdl"]).savefig(OUTPUT / "diabetes_patient.png")

bands = net.predict_quantiles(test, "progression", [0.05, 0.95])
print(bands.assign(mean=net.predict(test, "progression"), truth=test["progression"]).head().round())
is_covered = test["progression"].between(bands[0.05], bands[0.95])
print(f"The 90% intervals hold {is_covered.mean():.0%} of {len(test)} held-out values")

# %% [markdown]
# ## Fill gaps
#
# Hide a fifth of the held-out cells, and predict each from the rest of its row. The errors are
# shown as shares of those made by filling in the column's mean, so below one is better.

# %%
is_hidden = np.random.default_rng(0).random(test.shape) < 0.2
filled = net.impute(test.mask(is_hidden))
errors = (filled - test).abs().sum() / (train.mean() - test).abs().where(is_hidden).sum()
print(errors.round(2).to_string())

# %% [markdown]
# ## Cross-validate
#
# `bn.Regressor` and `bn.Classifier` work wherever scikit-learn takes an estimator. This table is
# small and nearly linear, which suits least squares. The network's gain is in the intervals and
# the gaps.

# %%
X, y = table.drop(columns="progression"), table["progression"]
for model in (bn.Regressor(), LinearRegression()):
    scores = cross_val_score(model, X, y, cv=KFold(3, shuffle=True, random_state=0))
    print(f"{type(model).__name__}: R² {scores.mean():.2f}")

# %% [markdown]
# ## Keep it
#
# `graphirl bn query output/diabetes.graphirl progression --given bmi=33` now answers from a shell.

# %%
graphirl.save(net, OUTPUT / "diabetes.graphirl")
