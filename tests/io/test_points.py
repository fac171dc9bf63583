import pandas as pd
import pytest

from graphirl.errors import DataError
from graphirl.io import read_points


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "points.csv").write_text(text)
        return read_points(tmp_path / "points.csv", **options)

    return read


@pytest.mark.parametrize(
    "header",
    [
        "trip;time;lon;lat",
        "Survey of 2024\n\nTRIP_ID;Timestamp;Longitude;Latitude",
        "track id;DateTime;lng;LAT",
        "vehicle_id;t;x;y",
    ],
)
def test_usual_headers(read, header):
    points = read(f"{header};Kind\n7;2024-03-31T03:00+02:00;8,5;47,25;van\n")
    time = pd.Timestamp("2024-03-31T01:00Z")
    assert points.to_dict("index") == {
        1: {"trip": 7, "time": time, "lon": 8.5, "lat": 47.25, "Kind": "van"}
    }


def test_the_likelier_name_wins_and_no_column_is_lost(read):
    text = "vehicle_id,trip_id,time,x,y,lon,lat\n1,2,3,4,5,6,7\n"
    assert read(text).loc[1, ["trip", "lon", "x", "vehicle_id"]].tolist() == [2, 6, 4, 1]
    assert read(text, lon="x").loc[1, ["lon", "lon_"]].tolist() == [4, 6]


def test_a_missing_fix_is_kept_for_the_report(read):
    points = read("trip,time,lon,lat\n1,0,NaN,\n1,5,8.5,47\n")
    assert points["lon"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trip,time,lng,longitude,lat\n1,2,3,4,5\n", "any of the columns 'lng', 'longitude'"),
        ("trip,when,lon,lat\n1,2,3,4\n", "no column 'time'"),
        ("trip,time,lon,lat\n1,2,3,4\n,2,3,4\n", "'trip', row 2: the cell is empty"),
        ("trip,time,lon,lat\n1,2,east,4\n", "'lon', row 1: 'east' is not a number"),
    ],
)
def test_bad_tables(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)
