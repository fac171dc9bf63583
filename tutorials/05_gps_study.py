# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # From GPS points to "where is this trip going?"
#
# We generate a city and ten days of noisy drives, and then run the field study of Kohjima,
# Matsubayashi and Sawada (2017) on the points alone: a graph, groups by time of day, a fit, a test
# on later days, and maps. Last we guess where a trip under way will end. Run this as a script, or
# open it as a notebook with jupytext. Results go to `output/` in the current folder.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pyproj
import shapely

from graphirl import Transitions, gps, intent, io, irl, plot

OUTPUT = Path("output")
OUTPUT.mkdir(exist_ok=True)

# %% [markdown]
# ## The city
#
# Its crossings lie about 300 m apart, and a river with two bridges divides it. Most drivers head
# for the offices in the morning, the market at midday and the suburb in the evening.

# %%
rng = np.random.default_rng(0)
city = nx.grid_2d_graph(9, 7)
city.remove_edges_from(((4, row), (5, row)) for row in range(7) if row not in (1, 5))
city.graph["crs"] = "EPSG:32629"  # metres, in Portugal
for crossing, place in city.nodes(data=True):
    place["x"], place["y"] = [530_000, 4_555_000] + 300 * np.array(crossing) + rng.normal(0, 25, 2)

GOALS = [(8, 6), (6, 0), (0, 3)]  # offices, market, suburb
HOURS = [8, 13, 19]
to_degrees = pyproj.Transformer.from_crs(city.graph["crs"], "EPSG:4326", always_xy=True)


def drive(trip: int) -> pd.DataFrame:
    """One driver's idea of the quickest way, at 10 m/s, with a fix each 5 s that is 10 m off."""
    period = rng.integers(3)
    goal = GOALS[period if rng.random() < 0.8 else rng.integers(3)]
    origins = [crossing for crossing in city if np.abs(np.subtract(crossing, goal)).sum() > 3]
    origin = origins[rng.integers(len(origins))]
    route = nx.dijkstra_path(city, origin, goal, weight=lambda *_: rng.uniform(0.5, 1.5))
    line = shapely.LineString([(city.nodes[at]["x"], city.nodes[at]["y"]) for at in route])
    metres = np.arange(0, line.length + 50, 50)
    places = shapely.get_coordinates(line.interpolate(metres))
    lon, lat = to_degrees.transform(*(places + rng.normal(0, 10, places.shape)).T)
    hours = 24 * rng.integers(10) + rng.normal(HOURS[period], 0.8)
    seconds = pd.to_timedelta(np.round(3600 * hours + metres / 10), unit="s")
    time = pd.Timestamp("2024-06-03", tz="Europe/Lisbon") + seconds
    return pd.DataFrame({"trip_id": trip, "timestamp": time, "longitude": lon, "latitude": lat})


pd.concat(map(drive, range(360))).to_csv(OUTPUT / "drives.csv", index=False)

# %% [markdown]
# ## Points to visits
#
# **For your own data, change the next line** to your file and its time zone. Nothing below it uses
# the generated city.

# %%
FILE, TZ = OUTPUT / "drives.csv", "Europe/Lisbon"

# %% [markdown]
# Landmarks need no map. To match to streets, use `graph = city` here, or read your own with
# `io.read_graph("edges.csv", nodes="nodes.csv", undirected=True)`. The report counts whatever was
# left out, and why.

# %%
points = io.read_points(FILE)
graph = gps.landmark_graph(points, spacing=150)
visits = gps.match(points, graph, tz=TZ)
print(pd.Series(visits.attrs["report"]).to_string())

# %% [markdown]
# ## Groups, and a test on later days
#
# Three periods of the day get equally many trips. Every method learns from the earlier days, and
# its loss is in nats per move on the last fifth.

# %%
visits["group"] = gps.time_of_day(visits, periods=3, tz=TZ)
earlier, later = gps.split(visits, test=0.2, by="day", tz=TZ)
train, test = (Transitions.from_visits(part, graph) for part in (earlier, later))
print(irl.compare(train, test, methods=["laplace", "counts", "uniform"]).round(4))

# %% [markdown]
# ## Maps
#
# Low values mark where a group is drawn to, compared with the others. The flows share out a
# group's departures from each landmark by its policy. The GeoJSON file holds it all, for a GIS.
# With the extra `maps`, `plot.interactive(fit)` gives the flows as a web map to hover over.

# %%
fit = irl.fit(train)
plot.values(fit).savefig(OUTPUT / "values_by_time.png")
plot.costs(fit).savefig(OUTPUT / "costs_by_time.png")
plot.flows(fit).savefig(OUTPUT / "flows_by_time.png")
plot.flows(fit, total=True).savefig(OUTPUT / "flows_all_day.png")
io.write_geojson(fit, OUTPUT / "study.geojson")

# %% [markdown]
# The command line does the same:
#
# ```sh
# graphirl fit output/drives.csv --group-by time-of-day --tz Europe/Lisbon --split day --out study
# ```
#
# ## Where is this trip going?
#
# Now the groups are destination zones, found on the earlier days. A hybrid network learns how the
# zone depends on the hour and the origin, and the path so far updates that prior. The table has
# the share of later trips whose zone is guessed right, after seeing a part of each.

# %%
zones = gps.find_zones(earlier, graph, zones=3)
for part in (earlier, later):
    part["group"] = gps.destination_zone(part, graph, zones)
known = ["start_hour", "origin_x", "origin_y"]
model = intent.fit(earlier, graph, known, tz=TZ)
by_zone = irl.fit(Transitions.from_visits(earlier, graph))
plot.flows(by_zone, zones=zones).savefig(OUTPUT / "flows_by_zone.png")

context = intent.trip_context(later, graph, known, tz=TZ)
truth = later.groupby("source_trip")["group"].first()
accuracy = pd.DataFrame(columns=["path alone", "path and context"], dtype=float)
for share in (0.1, 0.25, 0.5, 0.75):
    begun = intent.truncate(later, share)
    guesses = model.predict(begun), model.predict(begun, context, skip_unknown=True)
    accuracy.loc[share] = [guess.eq(truth).mean() for guess in guesses]
print(accuracy.rename_axis("share seen").round(2))
plt.close("all")
