import datetime as dt
from zoneinfo import ZoneInfo

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphirl import gps
from graphirl.errors import DataError, ModelError

CHICAGO = "America/Chicago"


def starting_at(times):
    return pd.DataFrame({"trip": range(len(times)), "time": times})


def at_hours(hours):
    return starting_at(np.array(hours) * 3600.0)


@pytest.mark.parametrize("first", ["2011-03-12", "2011-11-05"])
@pytest.mark.parametrize("as_timestamps", [False, True])
def test_clock_changes_agree_with_the_standard_library(first, as_timestamps):
    seconds = pd.Timestamp(first, tz="UTC").timestamp() + 1200 * np.arange(250)
    clocks = [dt.datetime.fromtimestamp(second, ZoneInfo(CHICAGO)) for second in seconds]
    visits = starting_at(pd.to_datetime(seconds, unit="s", utc=True) if as_timestamps else seconds)
    hourly = {hour: (hour, hour + 1) for hour in range(24)}
    assert gps.time_of_day(visits, hourly, tz=CHICAGO).tolist() == [c.hour for c in clocks]
    assert gps.day(visits, tz=CHICAGO).tolist() == [c.date().isoformat() for c in clocks]
    assert gps.weekday(visits, tz=CHICAGO).tolist() == [f"{c:%A}" for c in clocks]


def test_pieces_of_a_trip_take_its_start_in_any_row_order():
    visits = pd.DataFrame(
        {"trip": [9, 2, 1], "source_trip": ["a", "b", "a"], "time": [90_000, 90_000, 80_000]},
        index=[7, 7, 3],
    )
    days = gps.day(visits, tz="UTC")
    assert days.tolist() == ["1970-01-01", "1970-01-02", "1970-01-01"]
    assert days.index.equals(visits.index)
    assert gps.split(visits, by="day", tz="UTC")[0]["trip"].tolist() == [9, 1]
    for seed in range(5):
        assert {len(side) for side in gps.split(visits, 0.5, seed=seed)} == {1, 2}
        assert gps.split(visits, 0.5, seed=seed)[0]["source_trip"].nunique() == 1


def test_equal_periods_do_not_cut_the_night_in_two():
    found = gps.time_of_day(at_hours([20, 21, 23, 0.5, 1, 2]), 3, tz="UTC")
    assert found.tolist() == ["20:00-23:00"] * 2 + ["23:00-01:00"] * 2 + ["01:00-20:00"] * 2


def test_a_crowded_minute_leaves_no_period_empty():
    found = gps.time_of_day(at_hours([8] * 20 + [9, 10, 11, 12]), 3, tz="UTC")
    assert found.value_counts().tolist() == [20, 2, 2]


def test_periods_include_their_start_and_pass_midnight():
    visits = at_hours([22, 3, 6, 21.99])
    named = gps.time_of_day(visits, {"night": (22, 6), "day": (6, 22)}, tz="UTC")
    assert named.tolist() == ["night", "night", "day", "day"]
    listed = gps.time_of_day(visits, [22, 6], tz="UTC")
    assert listed.tolist() == ["22:00-06:00"] * 2 + ["06:00-22:00"] * 2
    assert set(gps.time_of_day(visits, {"all": (0, 24)}, tz="UTC")) == {"all"}


@pytest.mark.parametrize(
    ("periods", "message"),
    [
        ({"rush": (7, 9)}, "no period covers the start of 1 trip: 1, the first at 12:00"),
        ({"a": (22, 9), "b": (8, 13)}, "'a' and 'b' overlap"),
        ({"a": 7}, "needs hours"),
        ([7, 25], "from 0 to 24"),
        ([0, 24], "different hours"),
        (3, "too few for 3 periods"),
        (2.5, "whole number"),
    ],
)
def test_bad_periods(periods, message):
    with pytest.raises((DataError, ModelError), match=message):
        gps.time_of_day(at_hours([8, 12]), periods, tz="UTC")


def test_split_by_day():
    visits = at_hours(12 + 24 * np.arange(10))
    assert gps.split(visits, 0.2, by="day", tz="UTC")[1]["trip"].tolist() == [8, 9]
    listed = ["1970-01-02", dt.date(1970, 1, 4), pd.Timestamp("1970-01-05")]
    assert gps.split(visits, listed, by="day", tz="UTC")[1]["trip"].tolist() == [1, 3, 4]
    with pytest.raises(DataError, match="no day '1971-01-01'"):
        gps.split(visits, ["1971-01-01"], by="day", tz="UTC")
    with pytest.raises(DataError, match="the visits have 1 day"):
        gps.split(visits[:1], by="day", tz="UTC")


def test_split_by_trip_ignores_row_order():
    visits = at_hours(range(50))
    train, test = gps.split(visits, seed=3)
    assert len(test) == 10
    assert pd.concat([train, test]).sort_index().equals(visits)
    assert set(gps.split(visits[::-1], seed=3)[1]["trip"]) == set(test["trip"])
    assert set(gps.split(visits, seed=4)[1]["trip"]) != set(test["trip"])


@pytest.fixture
def corners():
    """At 70° north these corners are 1.1 km apart east to west, and 2.2 km south to north."""
    graph = nx.grid_2d_graph(2, 2)
    for i, j in np.ndindex(2, 2):
        graph.add_node((i, j), x=20 + 0.03 * i, y=70 + 0.02 * j)
    ends = [(0, 0), (1, 0), (0, 1), (1, 1), (0, 1), (1, 1)] * 3
    return graph, starting_at([0] * len(ends)).assign(state=ends)


def test_zones_are_measured_in_metres_and_numbered_by_size(corners):
    graph, visits = corners
    zones = gps.find_zones(visits, graph, 2)
    assert zones.to_dict() == {(0, 0): 1, (0, 1): 0, (1, 0): 1, (1, 1): 0}
    assert gps.destination_zone(visits, graph, 2).tolist() == [1, 1, 0, 0, 0, 0] * 3
    assert gps.find_zones(visits, graph, 4).nunique() == 4
    with pytest.raises(DataError, match="4 places: too few for 5 zones"):
        gps.find_zones(visits, graph, 5)


def test_given_zones_go_by_the_last_visit(corners):
    graph, _ = corners
    visits = pd.DataFrame({"trip": 1, "time": [5, 2], "state": [(1, 1), (0, 0)]})
    assert gps.destination_zone(visits, graph, {(1, 1): "port"}).tolist() == ["port", "port"]
    with pytest.raises(DataError, match=r"no zone for state \(1, 1\), where trip 1 ends"):
        gps.destination_zone(visits, graph, {(0, 0): "port"})


@pytest.mark.parametrize("times", [[20240131083000, 20240201231500], [202401310830, 202402012315]])
def test_times_whose_digits_run_together(times):
    assert gps.weekday(starting_at(times)).tolist() == ["Wednesday", "Thursday"]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([45302.0002, 45302.0004, 45302.0006, 45303.5], "day numbers"),
        ([3e10, 4e10], "no Unix time"),
    ],
)
def test_numbers_that_are_not_unix_times(times, message):
    with pytest.raises(DataError, match=message):
        gps.day(starting_at(times), tz="UTC")
