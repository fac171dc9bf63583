"""`read_log` counts in SQL; reading the whole table and counting in pandas has to agree."""

import numpy as np
import pandas as pd
import pytest

from graphirl import Transitions
from graphirl.errors import DataError
from graphirl.io import _staging, read_log, read_table


@pytest.fixture(params=[".csv", ".parquet"])
def save(request, tmp_path, monkeypatch):
    monkeypatch.setattr(_staging, "_VISITS_AT_ONCE", 70)

    def save(frame):
        path = tmp_path / f"log{request.param}"
        (frame.to_csv if request.param == ".csv" else frame.to_parquet)(path, index=False)
        return path

    return save


@pytest.mark.parametrize(
    "spell",
    [
        lambda hours: hours,
        lambda hours: hours / 8,
        lambda hours: pd.to_datetime(hours, unit="h"),
        lambda hours: [f"2024-05-01T{hour:02}:00:00+0{hour % 4}:00" for hour in hours],
        lambda hours: [f"{hour + 1}/{12 - hour % 12}/2024" for hour in hours],
    ],
)
def test_visits_in_batches(save, spell):
    rng = np.random.default_rng(0)
    columns = {
        "trip": rng.integers(15, size=200),
        "time": spell(rng.integers(24, size=200)),
        "state": rng.choice(["a", " a", "b\xa0", "é", "c d"], 200),
        "group": rng.choice(["car", "bus"], 200),
    }
    path = save(pd.DataFrame(columns))
    table = read_table(path, {"time": "time"}, others="text")
    expected = Transitions.from_visits(table).to_frame()
    pd.testing.assert_frame_equal(read_log(path).to_frame(), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"target": [None, None, "b", " "]},
        {"count": [None, "1", "x", "x"]},
        {"count": [None, 1, np.inf, 2]},
        {"count": [None, "1,234", "1", "1,234"]},
        {name: [None, "1", name, "1"] for name in ("source", "target", "count")},
    ],
)
def test_bad_rows_get_the_errors_of_any_table(save, change):
    good = {"source": [None, *"aaa"], "target": [None, *"bbb"], "count": [None, 1, 2, 3]}
    path = save(pd.DataFrame(good | change))
    with pytest.raises(DataError) as expected:
        read_table(path, {"source": "text", "target": "text", "count": "number"})
    with pytest.raises(DataError) as found:
        read_log(path)
    assert str(found.value) == str(expected.value)


def test_a_long_column_is_read_by_its_distinct_cells(save, monkeypatch):
    monkeypatch.setattr(_staging, "_CELLS_AT_ONCE", 2)
    frame = pd.DataFrame({"source": 1, "target": 2, "count": ["0,5", "0,5", "2", "0,5"]})
    assert read_log(save(frame)).n_moves == 3.5
    with pytest.raises(DataError, match=r"row 2 \(and 1 more distinct cell\): 'x' is not a number"):
        read_log(save(frame.assign(count=["1", "x", "x", "y"])))


def test_cells_under_no_name_are_refused(tmp_path):
    (path := tmp_path / "log.csv").write_text(",source,target,\n0,a,b,\n1,a,b,x\n2,a,b,y\n")
    with pytest.raises(DataError, match=r"column 4, row 2 \(and 1 more row\): 'x' stands under no"):
        read_log(path)
