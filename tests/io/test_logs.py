import networkx as nx
import pytest

from graphirl.errors import DataError, GraphIRLWarning
from graphirl.io import read_log


@pytest.fixture
def read(tmp_path):
    def read(text, graph=None, **options):
        (tmp_path / "log.csv").write_text(text, encoding="utf-8")
        return read_log(tmp_path / "log.csv", graph, **options)

    return read


def moves(log):
    return log.to_frame().to_numpy().tolist()


def test_moves_with_other_names_and_an_unused_column(read):
    text = "From,To,Rider Type,time\n1,2,5,?\n1,2,5,\n"
    assert moves(read(text, source="from", target="to", group="rider_type")) == [[5, 1, 2, 2]]
    with pytest.raises(DataError, match="no column 'rider'"):
        read(text, source="from", target="to", group="rider")
    with pytest.raises(DataError, match=r"header has 'From'.*--source"):
        read(text)


def test_visits_are_ordered_by_time_and_not_by_text(read):
    text = "trip;time;state\n7;01.02.2024;NA\n007;02.02.2024;t\n7;31.01.2024;007\n"
    assert moves(read(text)) == [["all", "007", "NA", 1]]


def test_the_graph_or_the_training_log_decides_the_labels(read):
    text = "group,source,target\n1,1,2\n"
    assert moves(read(text, nx.DiGraph([("1", "2"), ("2", "x")]))) == [[1, "1", "2", 1]]
    assert moves(read(text, like=read(text + "g,1,x\n"))) == [["1", "1", "2", 1]]
    assert moves(read(text + "1,3,x\n", like=read(text))) == [[1, 1, 2, 1], [1, 3, "x", 1]]
    grid = nx.grid_2d_graph(1, 2)
    assert moves(read('source,target\n"(0, 0)","(0, 1)"', grid)) == [["all", (0, 0), (0, 1), 1]]


def test_errors_name_the_file_and_count_rows_from_one(read):
    with pytest.raises(DataError, match=r"log\.csv: .*negative in 1 row: 2"):
        read("source,target,count\na,b,1\nb,a,-1\n")


def test_a_row_of_totals_is_not_a_move(read):
    text = "group,source,target,count\ng,1,2,4\ng,2,1,5\nTotal,3,3,"
    with pytest.raises(DataError, match="row 3 is the total"):
        read(text + "9")
    assert read(text + "2").n_moves == 11


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ("Main St,Main\xa0St", "look alike"),
        ("Café,Cafe\u0301", "look alike"),
        ("north,NORTH", "look alike"),
        ("2,2.0", "look alike"),
        ("1,#DIV/0!", "missing or rounded"),
        ("1,1.01E+12", "missing or rounded"),
    ],
)
def test_doubtful_ids_are_kept_and_named(read, ids, message):
    with pytest.warns(GraphIRLWarning, match=message):
        assert moves(read(f"source,target\n{ids}\n")) == [["all", *ids.split(","), 1]]


def test_visits_with_no_trip_are_not_joined_into_one(read):
    with pytest.raises(DataError, match=r"row 3.*names no trip"):
        read("trip,time,state\n1,1,10\n1,2,11\nNaN,3,12\nNaN,9,10\n")


def test_a_count_under_another_name_is_pointed_out(read):
    text = "source,target,Num Trips\na,b,900\n"
    with pytest.warns(GraphIRLWarning, match="'Num Trips' is not read as the count"):
        assert read(text).n_moves == 1
    assert read(text, count="num_trips").n_moves == 900
    assert read(text, count=None).n_moves == 1
