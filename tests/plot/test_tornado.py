import pandas as pd
import pytest

from graphirl import bn, plot
from graphirl.errors import DataError

from support.diagrams import graph_of


@pytest.fixture(scope="module")
def net():
    nodes = {
        "sick": bn.Discrete([False, True], [0.999, 0.001]),
        r"$\test$": (bn.Discrete([r"$\no$", "yes"], [[0.999, 0.001], [0.1, 0.9]]), "sick"),
        "fever": (bn.Continuous("norm(37 + sick, 0.5)"), "sick"),
        "apart": bn.Discrete(["a", "b"], [0.5, 0.5]),
    }
    return bn.HybridNetwork(graph_of(**nodes))


def test_bars_span_the_answers_and_labels_stay_text(net):
    table = net.sensitivity("sick")
    figure = plot.tornado(table, top=2)
    figure.canvas.draw()
    (ax,) = figure.axes
    lower, higher = ax.containers
    assert [label.get_text() for label in ax.get_yticklabels()] == [r"$\test$", "fever"]
    assert lower[0].get_x() == pytest.approx(table.low.iloc[0])
    assert [bar.get_x() + bar.get_width() for bar in higher] == pytest.approx(
        table.high[:2].tolist()
    )
    assert (ax.get_xscale(), ax.get_title()) == ("log", "the first 2 of 3")


def test_arrows_lead_from_the_answer_without_each_finding(net):
    table = net.impact("sick", {"fever": 39, r"$\test$": "yes", "apart": "a"})
    (ax,) = plot.tornado(table).axes
    ax.figure.canvas.draw()
    arrows = [text for text in ax.texts if getattr(text, "arrow_patch", None)]
    assert [arrow.xyann[0] for arrow in arrows] == table.without[:2].tolist()


def test_other_tables_are_refused(net):
    for table in (None, pd.DataFrame({"share": [1]}), net.sensitivity("sick", variables=[])):
        with pytest.raises(DataError):
            plot.tornado(table)
