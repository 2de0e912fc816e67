import json

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from trustveil.cli.commands import lab
from trustveil.errors import InvalidInput
from trustveil.formats.options import ReadOptions
from trustveil.formats.tables import read_table
from trustveil.formats.writing import write_table
from trustveil.lab import multilevel
from trustveil.lab.multilevel import experiments
from trustveil.lab.multilevel.data import choose
from trustveil.lab.multilevel.decision_tree import classify
from trustveil.privacy import nested_noise


@pytest.fixture(autouse=True)
def few_repeats(monkeypatch):
    monkeypatch.setattr(experiments, "TRAININGS", 8)
    monkeypatch.setattr(experiments, "ATTACKS", 2)


def market(rows=1000):
    rng = np.random.default_rng(0)
    size = rng.normal(size=rows)
    return pa.table(
        {
            "month": 1900 + np.arange(rows) / 12,
            "price": np.exp(size + 0.3 * rng.normal(size=rows)),
            "note": ["text"] * rows,
            "label": size + rng.normal(size=rows),
            "rate": size + 0.3 * rng.normal(size=rows),
        }
    )


def chosen(table):
    return choose(pa.table(table), "t.csv", np.random.default_rng(0))


def test_the_report_finds_what_theory_predicts(tmp_path):
    write_table(market(), tmp_path / "t.csv")
    arguments = ["multilevel", str(tmp_path / "t.csv"), "--out", str(tmp_path / "r.html")]
    assert CliRunner().invoke(lab.reproduce, arguments, catch_exceptions=False).exit_code == 0
    report = json.loads((tmp_path / "r.json").read_text())
    found = report["figures"]
    assert (found["columns"], found["target"]) == (["price", "label"], "rate")
    levels, pooled = np.array(found["levels"]), found["pooled_error_best_first"]
    for method in ("sequential", "on_demand"):
        assert pooled[method] == pytest.approx([1 / 11] * 10, rel=0.1)
        shared = found["covariance_with_middle_level"][method]
        assert shared == pytest.approx(np.minimum(levels, 0.5), rel=0.15)
    assert pooled["independent"] == pytest.approx(1 / (1 + np.cumsum(1 / levels)), rel=0.1)
    accuracy = np.array(found["scores"]["on_demand"])[:, -1]
    assert 0.5 < accuracy[-3:].mean() < accuracy[:3].mean() < found["true_scores"][-1]
    verdicts = [claim["verdict"] for claim in report["claims"]]
    assert verdicts == ["agrees", "agrees", "agrees", "disagrees", "partly"]


def test_a_broken_generator_changes_the_verdicts(monkeypatch):
    monkeypatch.setattr(nested_noise, "neighbours", lambda level, others: (0.0, None))
    report = multilevel.reproduce(market(200), "t.csv", np.random.default_rng(0))
    assert [claim.verdict for claim in report.claims[:3]] == ["agrees", "disagrees", "disagrees"]
    assert "gains nothing" not in " ".join(report.summary)


def test_the_metrics_are_the_usual_ones():
    said, true = np.random.default_rng(0).random((2, 200)) < [[0.3], [0.6]]
    usual = precision_recall_fscore_support(true, said, average="binary")[:3]
    assert experiments.metrics(said, true) == pytest.approx([*usual, accuracy_score(true, said)])
    assert experiments.metrics(said & False, true)[:3].tolist() == [0, 0, 0]


def test_only_zeros_around_a_positive_series_are_read_as_empty():
    positive = np.random.default_rng(0).uniform(1, 2, 100)
    row = np.arange(100)
    table = {"padded": positive * (row < 90), "counts": positive * (row % 3)}
    data = chosen({"month": row, **table})
    assert (data.padded, len(data.values)) == (["padded"], 90)
    assert len(chosen(table).values) == 100


def test_a_label_that_is_mostly_its_largest_value_still_has_two_classes():
    data = chosen({"x": np.arange(100) % 7, "y": (np.arange(100) % 10 > 0) * 1})
    assert data.labels.mean() == 0.9


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (market().select(["month", "note", "price"]), "needs two columns.* has 'price'"),
        (market(20), "has 20 rows"),
        (market()[:0], "needs two columns"),
    ],
)
def test_a_table_that_will_not_do_is_refused_with_the_reason(table, message):
    with pytest.raises(InvalidInput, match=message):
        chosen(table)


def test_shillers_csv_and_workbook_give_the_same_months(data_dir):
    folder = data_dir / "shiller"
    text = chosen(read_table(folder / "data.csv", ReadOptions()))
    book = chosen(read_table(folder / "shiller.xls", ReadOptions(sheet="Data", skip_footer=1)))
    assert (book.names, book.target) == (["P", "D", "E", "CPI"], "Rate GS10")
    assert text.values == pytest.approx(book.values, rel=0.01)
    assert text.values.min() > 0 and text.is_shillers and book.is_shillers
    assert text.flat_at_first == ["Dividend", "Earnings"]


def test_the_tree_finds_a_box_and_no_more_than_its_depth_allows():
    known, asked = np.random.default_rng(0).random((2, 2000, 3))
    inside, wanted = ((rows[:, 0] > 0.3) & (rows[:, 2] < 0.6) for rows in (known, asked))
    assert np.mean(classify(known, inside, asked, 2) == wanted) > 0.99
    assert np.mean(classify(known, inside, asked, 1) == wanted) < 0.85
    assert classify(np.zeros((3, 1)), np.array([True, True, False]), asked[:, :1], 5).all()
