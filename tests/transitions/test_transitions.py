import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphirl import Transitions
from graphirl.errors import DataError, GraphIRLWarning, ModelError


def counts(log):
    return (
        log.to_frame().groupby(["group", "source", "target"], sort=False)["count"].sum().to_dict()
    )


def moves(**columns):
    return pd.DataFrame({"source": ["a", "b", "a"], "target": ["b", "c", "b"], **columns})


EXPECTED = {("all", "a", "b"): 2, ("all", "b", "c"): 1}


def test_moves_counts_visits_and_paths_agree():
    counted = pd.DataFrame({"from": ["b", "a"], "to": ["c", "b"], "n": [1, 2]}, index=[5, 5])
    visits = pd.DataFrame(
        {"trip": [1, 2, 1, 2, 1, 3], "time": [30, 2, 10, 1, 20, 0], "state": list("cbaabc")},
        index=[0] * 6,
    )
    assert counts(Transitions.from_frame(moves())) == EXPECTED
    assert counts(Transitions.from_frame(moves().astype("category"))) == EXPECTED
    assert (
        counts(Transitions.from_frame(counted, source="from", target="to", count="n")) == EXPECTED
    )
    assert counts(Transitions.from_visits(visits)) == EXPECTED
    assert counts(Transitions.from_paths([["a", "b", "c"], ("a", "b"), ["c"]])) == EXPECTED


@pytest.mark.parametrize(
    "times",
    [
        ["9", "10"],
        ["2024-11-03T01:30:00-04:00", "2024-11-03T01:10:00-05:00"],
        ["2024-01-31", "2024-02-01 08:00"],
        pd.to_datetime(["2024-01-31", "2024-02-01"], utc=True),
        pd.Categorical(["9", "10"]),
    ],
)
def test_times_sort_as_times(times):
    visits = pd.DataFrame({"trip": 1, "time": times, "state": ["a", "b"]})[::-1]
    assert counts(Transitions.from_visits(visits)) == {("all", "a", "b"): 1}


@pytest.mark.parametrize(
    "times", [["01/02/2024", "02/01/2024"], ["2024-01-01T10:00Z", "2024-01-01T09:00"], [1, "x"]]
)
def test_ambiguous_times_are_refused(times):
    with pytest.raises(DataError, match="column 'time'"):
        Transitions.from_visits(pd.DataFrame({"trip": 1, "time": times, "state": ["a", "b"]}))


def test_labels_keep_their_types():
    path = [1, "x", (0, 1), 2.5]
    log = Transitions.from_paths({("car", 1): [path]})
    assert [(type(state), state) for state in log.states if state in path[:2]] == [
        (int, 1),
        (str, "x"),
    ]
    assert counts(log)[("car", 1), (0, 1), 2.5] == 1


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (moves(count=[1, -1, -2]), "'count' is negative in 2 rows: 1, 2"),
        (moves(count=[1, None, 2]), "'count' is empty in 1 row: 1"),
        (moves(count=[1, "many", np.inf]), "'count' is not a finite number in 2 rows"),
        (moves(group=["x", None, "x"]), "'group' is empty in 1 row: 1"),
        (moves(Count=[1, 2, 3]), "pass count='Count'"),
        (moves(target=["c", "a", "c"]), r"3 moves along 2 pairs.*\('a', 'c'\), \('b', 'a'\)"),
        (moves(target=["b", "z", "y"]), "2 unknown states: 'y', 'z'"),
        (moves().drop(columns="source"), "no column 'source'"),
        (moves()[:0], "no moves"),
    ],
)
def test_bad_tables_name_the_offenders(frame, message):
    with pytest.raises(DataError, match=message):
        Transitions.from_frame(frame, nx.path_graph("abc", nx.DiGraph))


def test_text_against_numbers_is_explained():
    with pytest.raises(DataError, match="There is a state '0'"):
        Transitions.from_paths([[0, 1]], nx.path_graph("01"))
    with pytest.raises(DataError, match="both as text and as numbers"):
        Transitions.from_paths([[0, 1], ["1", "0"]])


def test_a_bare_path_is_not_taken_for_paths():
    with pytest.raises(DataError, match="needs a list of paths"):
        Transitions.from_paths({"x": ["home", "work"]})


def test_logs_add_up_over_the_union_of_their_graphs():
    graph = nx.path_graph("abq")
    graph.nodes["q"]["shops"] = 3
    first = Transitions.from_paths({"x": [["a", "b"]]}, graph)
    second = Transitions.from_paths({"y": [["b", "c"]], "x": [["a", "b"]]})
    total = sum([first, second, first])
    assert counts(total) == {("x", "a", "b"): 3, ("y", "b", "c"): 1}
    assert total.to_networkx().nodes["q"] == {"shops": 3}


def test_random_split_loses_nothing():
    log = Transitions.from_frame(moves(count=[4000, 5999.5, 0.5]))
    train, test = log.split(0.3, seed=1)
    assert counts(train + test) == counts(log)
    assert test.n_moves == pytest.approx(3000, abs=4 * 46)


def test_split_by_a_column():
    log = Transitions.from_frame(moves(day=["mon", "tue", "tue"]), keep="day")
    train, test = log.split(["mon"], by="day")
    assert (counts(test), train.n_moves) == ({("all", "a", "b"): 1}, 2)
    assert [part.to_frame().day.nunique() for part in log.split(0.5, by="day")] == [1, 1]
    with pytest.raises(DataError, match="never has 'sun'"):
        log.split(["sun"], by="day")
    with pytest.raises(DataError, match="keep='week'"):
        log.split(by="week")
    with pytest.raises(DataError, match="one side"):
        log.split(["mon", "tue"], by="day")


def test_a_column_may_be_called_zero():
    by_group = Transitions.from_frame(pd.DataFrame([["g", 1, 2]]), group=0, source=1, target=2)
    assert counts(by_group) == {("g", 1, 2): 1}
    by_count = Transitions.from_frame(pd.DataFrame([[7, 1, 2]]), count=0, source=1, target=2)
    assert counts(by_count) == {("all", 1, 2): 7}


def test_a_list_is_not_a_state():
    with pytest.raises(DataError, match=r"such as a tuple; found \[0, 0\]"):
        Transitions.from_paths([[[0, 0], [0, 1]]])


@pytest.mark.parametrize("seed", [-1, "7", 0.5])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(ModelError, match="seed must be a whole number"):
        Transitions.from_frame(moves()).split(seed=seed)


@pytest.mark.parametrize("paths", [None, 3, {"x": None}, [None]])
def test_what_is_no_list_of_paths_is_refused(paths):
    with pytest.raises(DataError, match="needs a list of paths"):
        Transitions.from_paths(paths)


def test_a_count_or_group_under_another_name_is_pointed_out():
    with pytest.warns(GraphIRLWarning, match="'counts' is not read as the count"):
        assert counts(Transitions.from_frame(moves(counts=5))) == EXPECTED
    with pytest.warns(GraphIRLWarning, match="'group_id' is not read as the group"):
        assert counts(Transitions.from_frame(moves(group_id=5))) == EXPECTED


def test_one_path_of_grid_cells_is_not_silently_many_paths():
    path = [(0, 0), (0, 1), (1, 1)]
    with pytest.warns(GraphIRLWarning, match="put that path in a list"):
        Transitions.from_paths({"walkers": path})
    assert Transitions.from_paths({"walkers": [path]}).n_moves == 2
