"""Files and DataFrames are read by the same rules, and Parquet keeps its types."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from graphirl import Transitions, gps
from graphirl.errors import DataError, GraphIRLWarning
from graphirl.io import _staging, read_log, read_points, read_table


@pytest.fixture
def save(tmp_path):
    def save(suffix, **columns):
        frame, path = pd.DataFrame(columns), tmp_path / f"table.{suffix}"
        getattr(frame, f"to_{suffix}")(path, index=False)
        return path

    return save


def moves(log):
    return log.to_frame().drop(columns="group").to_numpy().tolist()


def readers(save):
    """Each way to count a table of visits."""
    return [
        lambda frame: read_log(save("csv", **frame)),
        lambda frame: read_log(save("parquet", **frame)),
        Transitions.from_visits,
        lambda frame: Transitions.from_visits(dd.from_pandas(frame, npartitions=3)),
    ]


@pytest.mark.parametrize("number", [1.234, np.float32(1.234), Decimal("1.234")])
def test_a_parquet_number_has_no_decimal_mark(save, number):
    path = save("parquet", source=["a"], target=["b"], count=[number])
    assert read_table(path, decimal=",")["count"].tolist() == [1.234]
    assert read_table(path, {"count": "number"}, decimal=",")["count"].tolist() == [1.234]
    assert read_log(path, decimal=",").n_moves == 1.234


def test_parquet_columns_keep_their_types(save):
    when = pd.to_datetime(["2024-01-31", "2024-02-01"])
    columns = {"id": ["1.10", "1.1"], "big": [2**63 - 1, 0], "is_new": [True, False], "when": when}
    table = read_table(save("parquet", **columns))
    assert table.to_dict("list") == {name: list(cells) for name, cells in columns.items()}
    marked = read_table(save("parquet", size=[-999.0, np.nan, 2.5]), missing="-999")
    assert marked["size"].isna().tolist() == [True, False]


def test_zoned_nanoseconds(save):
    start = pd.Timestamp("2024-01-31 08:30", tz="Europe/Berlin").as_unit("ns")
    times = start + pd.to_timedelta([2000, 1000, 3000], "ns")
    path = save("parquet", trip=1, time=times, state=list("bac"), lon=8.5, lat=47.0)
    assert moves(read_log(path)) == [["a", "b", 1], ["b", "c", 1]]
    assert read_points(path)["time"].tolist() == list(times)


@pytest.mark.parametrize("names", [("trip_id", "timestamp"), ("Trip", "Date Time"), ("ride", "t")])
def test_logs_and_points_know_the_same_headers(save, names):
    frame = pd.DataFrame({names[0]: 7, names[1]: [2, 1], "state": ["b", "a"], "x": 8, "y": 47})
    assert read_points(save("csv", **frame))[["trip", "time"]].sum().tolist() == [14, 3]
    for read in readers(save):
        assert moves(read(frame)) == [["a", "b", 1]]


def test_points_in_memory_know_those_headers_too():
    usual = pd.DataFrame({"trip": 1, "time": range(0, 600, 10), "lon": 8.0})
    usual["lat"] = 47 + usual.time / 1e4
    other = usual.set_axis(["trip_id", "Timestamp", "lng", "latitude"], axis="columns")
    graph = gps.landmark_graph(other)
    pd.testing.assert_frame_equal(gps.match(other, graph), gps.match(usual, graph))


def test_cells_that_read_like_column_names_make_no_header(save):
    path = save("csv", source=["ride"], target=["track"], group=["vehicle"])
    assert moves(read_log(path)) == [["ride", "track", 1]]


@pytest.mark.parametrize(
    "times",
    [
        ["01/02/2024", "02/01/2024", "31/12/2024"],  # only the last cell settles the order
        ["1,250", "1,1", "2,5"],
        ["2024-01-31T08-01:00", "2024-01-31T09+01:00", "2024-01-31T09:30Z"],
        ["2024-01-31 08:00:00-01", "2024-01-31 09:00:00+01:00", "2024-01-31T09:30:00.5Z"],
    ],
)
def test_times_are_read_alike_everywhere(save, times):
    for read in readers(save):
        log = read(pd.DataFrame({"trip": 1, "time": times, "state": list("bac")}))
        assert moves(log) == [["a", "b", 1], ["b", "c", 1]]


def test_times_are_refused_alike_everywhere(save):
    frame = pd.DataFrame({"trip": 1, "time": "01/02/2024", "state": list("bac")}, index=[1, 2, 3])
    for read in readers(save):
        with pytest.raises(DataError, match=r"row 1 \(and 2 more rows\): '01/02/2024' does not"):
            read(frame)


def test_a_trip_longer_than_a_slice_loses_no_move(save, monkeypatch):
    monkeypatch.setattr(_staging, "_CELLS_AT_ONCE", 4)
    path = save("csv", trip=1, time=range(21, 0, -1), state=list("abc") * 7)
    assert moves(read_log(path)) == [["a", "c", 6], ["b", "a", 7], ["c", "b", 7]]


def test_a_row_of_totals_in_a_dataframe_is_named():
    frame = pd.DataFrame({"source": ["a", "b", "Total"], "target": "c", "count": [4, 5, 9]})
    for table in (frame, dd.from_pandas(frame, npartitions=2)):
        with pytest.warns(GraphIRLWarning, match="row 2 is the total"):
            Transitions.from_frame(table)
