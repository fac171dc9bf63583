"""Draw the README's picture from its own examples: python docs/make_overview.py"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

from graphirl import plot

DOCS = Path(__file__).parent

names = {}
readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
for example in re.findall(r"^```python\n(.*?)^```", readme, re.S | re.M):
    exec(example, names)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.3), layout="constrained")
for ax, group in zip(axes, ["north-west", "south-east"], strict=False):
    plot.values(names["fit"], group=group, ax=ax)
plot.posteriors(names["net"], {"ride": "yes"}, ["temp"], ax=axes[2])
figure.savefig(DOCS / "images" / "overview.png", dpi=90)
