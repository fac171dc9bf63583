import json
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import graphirl
from graphirl.cli import main

from support.drives import random_drives, town

QUICK = ["--out", "out", "--no-pictures"]
STREETS = "--graph edges.csv --nodes nodes.csv --undirected"


@pytest.fixture(scope="module")
def world():
    graph = nx.convert_node_labels_to_integers(town(5))
    points, routes = random_drives(graph, 24)
    # Two trips on each of 12 days, at 08:00 and 20:00 in New York.
    seconds = points["time"] - 1.7e9 + points["trip"] * 12 * 3600
    stamps = pd.Timestamp("2024-01-01T08:00-05:00") + pd.to_timedelta(seconds, unit="s")
    points = points.assign(time=stamps, state=(points["trip"] % 3).map("kind {}".format))
    points.columns = ["Trip ID", "Timestamp", "lng", "Latitude", "state"]
    return graph, points, routes


@pytest.fixture(autouse=True)
def files(world, tmp_path, monkeypatch):
    graph, points, _ = world
    monkeypatch.chdir(tmp_path)
    points.to_csv("gps.csv", index=False)
    nx.to_pandas_edgelist(nx.Graph(graph)).to_csv("edges.csv", index=False)
    pd.DataFrame.from_dict(dict(graph.nodes), orient="index").to_csv("nodes.csv", index_label="id")


def test_points_on_streets_by_the_local_clock(world, capsys):
    flags = "--group-by time-of-day --periods 6 18 --tz America/New_York --split day --holdout 0.25"
    assert main(f"fit gps.csv {STREETS} {flags} --out out".split()) == 0
    visits = pd.read_csv("out/visits.csv")
    trips = visits.groupby("source_trip").first()
    assert trips["group"].tolist() == ["06:00-18:00", "18:00-06:00"] * 12
    assert trips["held_out"].tolist() == [False] * 18 + [True] * 6
    assert visits["state"][visits["trip"] == 0].tolist() == world[2][0]

    fit = graphirl.load("out/model.graphirl")
    test = graphirl.Transitions.from_visits(visits[visits["held_out"]])
    table = pd.read_csv("out/comparison.csv", index_col="method")
    assert table["test_loss"]["laplace"] == pytest.approx(fit.score(test))
    assert fit.log.n_moves + test.n_moves == len(visits) - visits["trip"].nunique()
    assert f"points: {len(world[1]):,}" in capsys.readouterr().out
    assert len(json.loads(Path("out/model.geojson").read_text())["features"]) == 25 + 80
    assert {"values", "costs", "flows", "comparison"} <= {p.stem for p in Path("out").glob("*.png")}


@pytest.mark.parametrize(
    ("flags", "n_groups"),
    [
        ("", 1),
        ("--group-by State --spacing 100", 3),
        ("--group-by destination --zones 2", 2),
        ("--group-by weekday --tz UTC", 7),
    ],
)
def test_groups_on_landmarks(flags, n_groups):
    assert main(["fit", "gps.csv", *QUICK, "--holdout", "0", *flags.split()]) == 0
    assert len(graphirl.load("out/model.graphirl").groups) == n_groups
    assert not Path("out/comparison.csv").exists()


def test_the_maps_of_destination_groups_show_their_zones(monkeypatch):
    drawn = {}

    def record(draw, fit, path):
        drawn[path.stem] = getattr(draw, "keywords", {}).get("zones")

    monkeypatch.setattr("graphirl.cli._results.write_picture", record)
    assert (
        main(
            [
                "fit",
                "gps.csv",
                "--out",
                "out",
                "--holdout",
                "0",
                "--group-by",
                "destination",
                "--zones",
                "2",
            ]
        )
        == 0
    )
    groups = set(graphirl.load("out/model.graphirl").groups)
    for name in "values", "costs", "policy", "passive", "flows":
        assert set(drawn[name]) == groups


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--group-by time-of-day", "--tz"),
        ("--split day", "--tz"),
        ("--group-by driver", "no column 'driver'"),
        ("--zones 3", "--group-by destination"),
        ("--holdout 20", "share"),
        ("--test gps.csv", "--holdout"),
        (f"{STREETS} --spacing 100", "landmarks"),
        ("--nodes nodes.csv", "--graph"),
        ("--group-by weekday --tz UTC --split day --holdout 0.7", "is held out"),
    ],
)
def test_bad_requests_write_nothing(capsys, flags, message):
    assert main(["fit", "gps.csv", *QUICK, *flags.split()]) == 1
    assert message in capsys.readouterr().err
    assert not Path("out").exists()
