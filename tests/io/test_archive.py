import dataclasses
import datetime as dt
import json
import uuid
import zipfile
from decimal import Decimal
from fractions import Fraction
from io import BytesIO
from zoneinfo import ZoneInfo

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import graphirl
from graphirl import Transitions, irl, lmdp
from graphirl.errors import FileError

LABELS = [
    *(7, "7", "", "=東", 2.5, True, 2**70, b"\xff", (0, ("a", 1.5)), (), frozenset({1, "a"})),
    *(dt.date(2024, 1, 31), dt.time(8, 30), dt.timedelta(days=-1, microseconds=3)),
    dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
    pd.Timestamp("2024-01-31 08:30:00.000000001+01:00"),
    *(pd.Period("2024-01"), pd.Interval(0, 5), pd.Timedelta(5), Decimal("1.10"), Fraction(1, 3)),
    uuid.UUID(int=5),
]


def assert_same(first, second):
    """Compare types and contents all the way down, so that a field left unsaved is noticed."""
    assert type(first) is type(second)
    if dataclasses.is_dataclass(first):
        for field in dataclasses.fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    elif isinstance(first, pd.Series):
        pd.testing.assert_series_equal(first, second, check_exact=True)
    elif isinstance(first, pd.Index):
        assert (first.dtype, first.names) == (second.dtype, second.names)
        assert_same(first.tolist(), second.tolist())
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, strict=True)
    elif isinstance(first, dict):
        assert_same(list(first.items()), list(second.items()))
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        assert repr(first) == repr(second) or first == second
        assert str(getattr(first, "tzinfo", None)) == str(getattr(second, "tzinfo", None))


def round_trip(model, folder):
    graphirl.save(model, folder / "model.graphirl")
    back = graphirl.load(folder / "model.graphirl")
    assert_same(model, back)
    return back


def holding(attribute):
    return lmdp.solve(nx.DiGraph([(0, 1)], note=attribute))


@pytest.fixture
def saved(tmp_path):
    graphirl.save(lmdp.solve(lmdp.grid_world(2)), tmp_path / "model.graphirl")
    return tmp_path / "model.graphirl"


def rewrite(path, name, data):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, contents in (members | {name: data}).items():
            archive.writestr(member, contents)


@pytest.mark.parametrize("method", irl.METHODS)
def test_a_fit_comes_back_whole(method, tmp_path):
    log = lmdp.sample_moves(lmdp.solve(lmdp.grid_world(3)), 20)
    fit = irl.fit(log, method=method, tol=1e-3)
    back = round_trip(fit, tmp_path)
    assert back.summary() == fit.summary()
    assert_same(back.policy, fit.policy)


def test_labels_and_attributes_keep_their_types(tmp_path):
    graph = nx.cycle_graph(LABELS)
    nx.set_node_attributes(graph, {state: {(1, "a"): 1, 2: 0} for state in graph}, "cost")
    graph.edges[7, "7"].update(cost=2.0, lanes=["1", "2"], width=np.float32(0.1))
    graph.graph.update(
        numbers=[np.nan, -np.inf, 1j, np.int8(3), np.str_(""), pd.NA, pd.NaT, {1, 2}],
        arrays=[np.eye(2), np.array([(1, 2), "a"], dtype=object)],
        series=pd.Series([1, 2], pd.MultiIndex.from_tuples([(1, "a"), (2, "b")]), name=("a", 1)),
    )
    assert_same(list(round_trip(lmdp.solve(graph), tmp_path).states), LABELS)


def test_a_log_keeps_its_columns(tmp_path):
    kept = {
        "day": pd.to_datetime(["2024-01-01", "2024-07-01"]).tz_localize("Europe/Oslo"),
        "size": pd.Categorical(["s", "l"], ["s", "m", "l"], ordered=True),
        "seats": pd.array([1, 2], dtype="Int64"),
        "line": ["007", "NA"],
    }
    frame = pd.DataFrame({"source": [1, 2], "target": [2, 1], "count": [0.5, 2], **kept})
    round_trip(Transitions.from_frame(frame, keep=list(kept)), tmp_path)


def test_a_graph_and_a_street_shape_as_attributes(tmp_path):
    streets = nx.MultiDiGraph([(1, (2, 3), "key", {"geometry": shapely.Point(0.1 + 0.2, 1 / 3)})])
    graphirl.save(holding(streets), tmp_path / "model")
    back = graphirl.load(tmp_path / "model").to_networkx().graph["note"]
    assert type(back) is nx.MultiDiGraph
    assert nx.utils.graphs_equal(back, streets)


atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes()


@given(st.recursive(atoms, lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text(), x)))
def test_any_nesting_of_plain_values(tmp_path_factory, value):
    round_trip(holding(value), tmp_path_factory.mktemp("models"))


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    with pytest.raises(FileError, match="type builtin_function"):
        graphirl.save(holding(print), saved)
    with pytest.raises(FileError, match="cannot save a dict"):
        graphirl.save({}, saved)
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(FileError, match="No space left"):
        graphirl.save(holding(1), saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_damage_is_an_error_or_changes_nothing(saved):
    whole, model = saved.read_bytes(), graphirl.load(saved)
    for at in range(0, len(whole), 7):
        saved.write_bytes(whole[:at])
        with pytest.raises(FileError):
            graphirl.load(saved)
        saved.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        try:
            back = graphirl.load(saved)
        except FileError:
            continue
        assert_same(back, model)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format": "other"}, "not a graphirl file"),
        ({"format": "graphirl", "version": 99, "by": "9.0"}, r"newer graphirl \(9.0"),
        ({"format": "graphirl", "version": 1, "kind": "tomorrow"}, "newer"),
        ({"format": "graphirl", "version": 1, "kind": "fit"}, "damaged"),
    ],
)
def test_foreign_and_newer_files(saved, header, message):
    rewrite(saved, "header.json", json.dumps(header))
    with pytest.raises(FileError, match=message):
        graphirl.load(saved)


def test_a_pickled_array_is_refused(saved):
    np.save(pickled := BytesIO(), np.array([1, "a"], dtype=object))
    rewrite(saved, "arrays/0.npy", pickled.getvalue())
    with pytest.raises(FileError, match="pickle"):
        graphirl.load(saved)


def test_a_refusal_speaks_in_public_names(saved):
    with pytest.raises(FileError, match=r"routes\.Model, intent\.Model"):
        graphirl.save({}, saved)
    with pytest.raises(FileError, match="the model comes first"):
        graphirl.save(saved, holding(1))
