import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphirl import Transitions
from graphirl.errors import DataError

dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.usefixtures("cluster")


def spread(frame, n_parts=3):
    return dd.from_pandas(frame, npartitions=n_parts, sort=False)


def visits(n_rows=300):
    """Trips in no order, with many ties in time, under an index that repeats."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "trip": rng.integers(12, size=n_rows),
            "time": rng.integers(5, 15, size=n_rows),
            "state": rng.choice(list("abcde"), n_rows),
            "group": rng.choice(["car", "bus"], n_rows),
            "place": rng.integers(3, size=n_rows),
        },
        index=rng.integers(50, size=n_rows),
    )


def assert_same(build, frame, n_parts=3, **options):
    found, expected = build(spread(frame, n_parts), **options), build(frame, **options)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
    assert found.states.equals(expected.states)


def test_trips_cross_partitions_and_ties_keep_the_order_of_the_table():
    assert_same(Transitions.from_visits, visits(), 9, keep=["place", "trip", "time"])


@pytest.mark.parametrize(
    "change",
    [
        {"time": lambda frame: frame.time.astype(str)},
        {"time": lambda frame: [f"2024-05-01T{hour:02}:00+0{hour % 3}:00" for hour in frame.time]},
        {"time": lambda frame: pd.Categorical(frame.time, range(15, 0, -1), ordered=True)},
        {"trip": lambda frame: frame.trip.astype(str).astype("category")},
        {"state": lambda frame: [(state, 1) for state in frame.state], "trip": 1},
    ],
)
def test_kinds_of_times_and_labels(change):
    assert_same(Transitions.from_visits, visits(60).assign(**change), group=None)


def test_moves_with_counts_and_kept_columns():
    frame = visits().rename(columns={"state": "from"}).assign(target="a", n=np.arange(300) / 4)
    assert_same(Transitions.from_frame, frame, 9, source="from", count="n", keep="place")


GOOD = {"source": "a", "target": "b", "trip": 1, "time": 1, "state": "a"}


@pytest.mark.parametrize(
    ("count", "change"),
    [
        (Transitions.from_frame, {"count": [-1] * 8 + [1]}),
        (Transitions.from_frame, {"count": [-1, 1, 1, 1, None, -1, 1, None, 1]}),
        (Transitions.from_frame, {"Count": 1}),
        (Transitions.from_frame, {"target": list("baabbbaab")}),
        (Transitions.from_visits, {"state": [None, "a", "b"] * 3}),
        (Transitions.from_visits, {"time": ["1"] * 6 + ["2024-01-01"] * 3}),
        (Transitions.from_visits, {"time": ["2024-01-01T10:00"] * 6 + ["2024-01-01T10:00Z"] * 3}),
        (Transitions.from_visits, {"time": [1] * 6 + ["2"] * 3}),
        (Transitions.from_visits, {"trip": range(9)}),
        (Transitions.from_visits, {"trip": np.repeat([1.37264e12, 1.37265e12, 1.37266e12], 3)}),
    ],
)
def test_errors_speak_of_the_whole_table(count, change):
    frame, graph = pd.DataFrame(GOOD | change, index=range(10, 19)), nx.DiGraph(["ab"])
    with pytest.raises(DataError) as expected:
        count(frame, graph)
    with pytest.raises(DataError) as found:
        count(spread(frame), graph)
    assert str(found.value) == str(expected.value)
