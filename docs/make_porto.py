"""Draw the README's map of Porto: python docs/make_porto.py DATA

DATA is the folder of public data sets, with routes/porto.csv.gz and streets/porto-*.csv.gz.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image

from graphirl import io, plot, routes

CREDIT = (
    "Trips: Moreira-Matias et al., UCI Taxi Service Trajectory, CC BY 4.0. "
    "Streets: © OpenStreetMap contributors, ODbL."
)
CITY, CENTRE = (-8.692, 41.137, -8.566, 41.187), (-8.620, 41.1435, -8.601, 41.157)

data = Path(sys.argv[1])
streets = io.read_graph(
    data / "streets/porto-edges.csv.gz", nodes=data / "streets/porto-nodes.csv.gz"
)
visits = pd.read_csv(data / "routes/porto.csv.gz")
demand = visits.groupby("trip").state.agg(origin="first", destination="last").assign(trips=1)

model = routes.fit(visits, streets)
before = model.flows(demand).rename("trips")
busiest = [before.idxmax()]
after = model.changed(close=busiest).flows(demand).rename("trips")

figure, (city, centre) = plt.subplots(
    1, 2, figsize=(13, 4.6), width_ratios=[1.78, 1], layout="constrained"
)
plot.flows(before, graph=streets, extent=CITY, ax=city)
plot.flows(after, graph=streets, baseline=before, closed=busiest, extent=CENTRE, ax=centre)
city.set_title(f"Porto: modelled flows of {len(demand):,} taxi trips", loc="left")
centre.set_title("If the busiest street is closed", loc="left")
figure.supxlabel(CREDIT, fontsize="small", color="dimgrey", x=0.005, ha="left")
picture = Path(__file__).parent / "images" / "porto.png"
figure.savefig(picture, dpi=130, bbox_inches="tight")
# A palette makes the file a quarter of the size.
Image.open(picture).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
    picture, optimize=True
)
