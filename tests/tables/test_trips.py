"""Trips and counts that are not what they seem, in files and DataFrames alike."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from graphirl import Transitions
from graphirl.errors import DataError, GraphIRLWarning
from graphirl.io import _staging, read_log


@pytest.fixture(params=["csv", "sliced parquet", "pandas", "arrow", "polars", "dask"])
def count(request, tmp_path, monkeypatch):
    """Each way to count a table, as sorted rows of group, source, target and count."""

    def count(frame, **options):
        build = Transitions.from_visits if "state" in frame else Transitions.from_frame
        if request.param == "csv":
            frame.to_csv(path := tmp_path / "log.csv", index=False)
            log = read_log(path, **options)
        elif request.param == "sliced parquet":
            monkeypatch.setattr(_staging, "_CELLS_AT_ONCE", max(len(frame) // 3, 7))
            frame.to_parquet(path := tmp_path / "log.parquet")
            log = read_log(path, **options)
        elif request.param == "dask":
            log = build(dd.from_pandas(frame, npartitions=2), **options)
        elif request.param == "arrow":
            arrow = pl.from_pandas(frame).to_arrow(compat_level=pl.CompatLevel.oldest())
            log = build(arrow.to_pandas(types_mapper=pd.ArrowDtype), **options)
        else:
            log = build(pl.from_pandas(frame) if request.param == "polars" else frame, **options)
        return sorted(" ".join(map(str, row)) for row in log.to_frame().to_numpy())

    return count


def two_modes(times, states="ABCXYZ"):
    groups = np.repeat(["walk", "car"], len(states) // 2)
    return pd.DataFrame({"trip": 1, "time": times, "state": list(states), "group": groups})


APART = ["car X Y 1", "car Y Z 1", "walk A B 1", "walk B C 1"]


def test_ids_that_restart_in_each_group_are_kept_apart(count):
    assert count(two_modes([1, 2, 3, 1, 2, 3])) == APART
    stamps = pd.to_datetime([1, 2, 3, 1, 2, 3], unit="h", utc=True)
    assert count(two_modes(stamps).sample(frac=1, random_state=1)) == APART


def test_a_trip_may_change_its_group(count):
    assert count(two_modes([1, 2, 3, 4, 5, 6])) == sorted([*APART, "walk C X 1"])
    assert "walk C C 1" in count(two_modes([1, 2, 3, 3, 4, 5], "ABCCYZ"))


def test_woven_groups_are_a_question(count):
    woven = two_modes([1, 3, 5, 2, 4, 6])
    with pytest.warns(GraphIRLWarning, match="'group' changes within 1 trip, such as '?1"):
        count(woven)
    assert count(woven, trips_restart=True) == APART
    assert "walk A X 1" in count(woven, trips_restart=False)


def test_ids_that_restart_on_another_day_are_a_question(count):
    days = pd.concat(two_modes([1, 2, 3, 7, 8, 9]).assign(trip=n) for n in range(30))
    with pytest.warns(GraphIRLWarning, match="trips_restart=True"):
        count(days.reset_index(drop=True))


def test_a_long_wait_at_the_change_of_group_is_a_question(count):
    hours = [1, 2, 3, 11, 12, 13]
    stamps = pd.to_datetime(hours, unit="h", utc=True)
    for times in (hours, stamps, stamps.strftime("%d %b %Y %H:%M")):
        with pytest.warns(GraphIRLWarning, match="trips_restart=True"):
            count(two_modes(times))
    assert "walk C X 1" in count(two_modes([1, 2, 3, 6, 7, 8]))  # a wait for the bus


def test_ids_that_a_narrow_column_rounded(count):
    visits = pd.DataFrame({"time": [1, 2, 3, 4], "state": list("ABXY")})
    with pytest.raises(DataError, match="spreadsheet rounded"):
        count(visits.assign(trip="1.37E+09"))
    with pytest.warns(GraphIRLWarning, match="look rounded"):
        Transitions.from_visits(visits.assign(trip=1.37e9))  # as pandas reads that file
    for trips in (["99999"] * 2 + ["1e+05"] * 2, [2e11] * 2 + [2e11 + 1] * 2):
        assert count(visits.assign(trip=trips)) == ["all A B 1", "all X Y 1"]


def test_rounded_ids_and_times_are_refused(count):
    visits = pd.DataFrame({"trip": 1, "time": [1, 2, 3, 4], "state": list("ABXY")})
    with pytest.raises(DataError, match=r"'trip' has ids that a spreadsheet rounded.*1\.37264E"):
        count(visits.assign(trip="1.37264E+12"))
    for times in (["1.37264E+12"] * 3 + ["1.37265E+12"], [1.37264e12] * 4):
        with pytest.raises(DataError, match="'time' has times that a spreadsheet rounded"):
            count(visits.assign(time=times))
    with pytest.warns(GraphIRLWarning, match="look rounded"):
        count(visits.assign(trip=1_372_640_000_000))
    whole = visits.assign(trip=1_372_636_858_620_000_589, time=1_372_640_000_000 + visits.time // 2)
    assert count(whole) == ["all A B 1", "all B X 1", "all X Y 1"]


def test_ids_that_floats_cannot_hold():
    visits = pd.DataFrame({"trip": 1372636858620000589.0, "time": [1, 2], "state": ["A", "B"]})
    with pytest.warns(GraphIRLWarning, match="look rounded"):
        Transitions.from_visits(visits)
    with pytest.raises(DataError, match="spreadsheet rounded"):
        Transitions.from_visits(visits.assign(trip=1.37264e12))


def test_a_trip_with_one_time_is_named(count):
    visits = pd.DataFrame({"trip": list("aabb"), "time": [1, 2, 5, 5], "state": list("ABYX")})
    with pytest.warns(GraphIRLWarning, match="one time for all the visits of 1 trip, such as 'b'"):
        assert count(visits) == ["all A B 1", "all Y X 1"]
    long = pd.DataFrame({"trip": 1, "time": [0] + [1] * 20, "state": ["A", "B", "C"] * 7})
    assert count(long) == ["all A B 7", "all B C 7", "all C A 6"]


@pytest.mark.parametrize("name", ["weight", "Count of trip", "Fahrten"])
def test_a_tally_is_known_by_its_shape(count, name):
    tally = pd.DataFrame({"source": ["A", "B"], "target": ["B", "A"], name: [900, 1]})
    by_day = pd.concat([tally.assign(day=day) for day in ("Mon", "Tue")], ignore_index=True)
    for table in (tally, by_day):
        with pytest.warns(GraphIRLWarning, match=f"column '{name}' is not read as the count"):
            count(table)
    assert count(tally, count=name) == ["all A B 900", "all B A 1"]
    assert count(tally, count=None) == ["all A B 1", "all B A 1"]


def test_a_log_with_other_numbers_is_no_tally(count):
    log = pd.DataFrame({"source": ["A", "B"] * 5, "target": "B", "seconds": np.arange(10) ** 2})
    assert count(log) == ["all A B 5", "all B B 5"]


def test_counts_past_the_integers():
    moves = pd.DataFrame({"source": [0, 0, 1], "target": [1, 1, 0], "count": 2**62})
    log = Transitions.from_frame(moves)
    assert log.to_frame()["count"].tolist() == [2**63, 2**62]
    assert log.split(0.25)[1].n_moves == pytest.approx(0.75 * 2**62)


@pytest.mark.parametrize("times", [[1, 2, 3, 2, 3, 4], [1, 2, 5, 1, 3, 4]])
def test_a_trip_in_two_groups_at_once_is_a_question(count, times):
    with pytest.warns(GraphIRLWarning, match="trips_restart=True"):
        count(two_modes(times))
    assert count(two_modes(times), trips_restart=True) == APART


def test_ids_that_restart_in_a_column_that_is_not_read(count):
    visits = two_modes([1, 2, 3, 1, 2, 3]).rename(columns={"group": "mode"})
    with pytest.warns(GraphIRLWarning, match="'time' starts over in 1 trip.*group="):
        count(visits)
    assert count(visits, group="mode") == APART
    assert "all C X 1" in count(visits.assign(time=[1, 1, 2, 2, 3, 3]))


def test_a_finely_split_tally_is_known_by_its_numbers(count):
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(1, 6, 300) for name in ("source", "target", "day", "hour", "age")}
    log = pd.DataFrame(columns)
    count(log)
    with pytest.warns(GraphIRLWarning, match="column 'riders' is not read as the count"):
        count(log.assign(riders=rng.geometric(0.4, 300)))


def test_rounded_ids_as_r_writes_them(count):
    with pytest.raises(DataError, match="spreadsheet rounded"):
        count(two_modes(range(6)).assign(trip="1.37264e+12"))
