"""The HTML report and the notebook view."""

from html.parser import HTMLParser

import pyarrow as pa
import pytest
from samples import mixed

import rf_sql

NASTY = '<script src="x">$\\frac$ & {{ 1 }}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.mark.parametrize(
    ("kind", "parts"),
    [
        ("binary", ["ROC curve", "Calibration", "confusion"]),
        ("multiclass", ["ROC curve"]),
        ("regression", ["Residuals"]),
    ],
)
def test_the_report_has_every_part_and_needs_no_network(kind, parts):
    page = Page(rf_sql.train(mixed(kind), "y", n_estimators=10).report(mixed(kind, seed=1)))
    common = [
        "trivial baseline",
        "held-out rows",
        "Permutation",
        "Impurity",
        "Partial dependence",
        "out-of-bag",
        "all rows",
        "BigQuery",
    ]
    assert [part for part in common + parts if part not in page.text] == []
    assert all(link.startswith("#") for link in page.links)


def test_training_data_is_shown_out_of_bag(binary):
    page = Page(binary.report(mixed()))
    assert f"{binary.summary.oob['accuracy']:.1%}" in page.text
    assert "held-out" not in page.text
    assert "flatter it" in Page(binary.report(mixed().sort_by("count"))).text


def test_users_text_stays_text():
    table = pa.table({NASTY: [NASTY, "b", "c"] * 20, NASTY + "y": [NASTY, "d", "d"] * 20})
    model = rf_sql.train(table, NASTY + "y", n_estimators=5)
    for html in (model.report(table), model.report(), model._repr_html_()):
        page = Page(html)
        assert "script" not in page.tags
        assert NASTY in page.text


def test_a_model_with_nothing_measured_or_learnt_still_has_a_report():
    table = pa.table({"x": [1.0, 1.0], "y": ["a", "a"]})
    model = rf_sql.train(table, "y", n_estimators=1, bootstrap=False)
    assert "not been measured" in model.report()
    assert "100.0%" in model.report(table)
