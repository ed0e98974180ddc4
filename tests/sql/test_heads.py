"""Each transform and each head has the same meaning in NumPy and in every engine's SQL."""

from dataclasses import replace

import numpy as np
import pytest
from parity import assert_matches_kernel, numbered
from samples import mixed

import rf_sql
from rf_sql.decision import Curve, Head
from rf_sql.features.feature import DATE_PARTS, Blank, DatePart, Feature, InSet
from rf_sql.forest.build import from_thresholds
from rf_sql.scoring.edge_rows import edge_rows
from rf_sql.storage import container

HEADS = {
    "regression": [Head(0, False, (5.0,)), Head(0, False, (-1.0,), "log")],
    "binary": [Head(2, False, (0.2,), "logistic", (Curve("sigmoid", (-3.0, 1.0)),), 0, 0.4)],
    "multiclass": [Head(5, False, (0.1, 0.2, 0.3, 0.4, 0.5), "softmax")],
}


def check(engine, model, rows):
    model = rf_sql.Model.of(container.from_bytes(container.to_bytes(model), "it"))
    assert_matches_kernel(
        model, rows, engine.run(model.to_sql("given", engine.name), numbered(rows))
    )


@pytest.mark.parametrize(("kind", "head"), [(kind, own) for kind in HEADS for own in HEADS[kind]])
def test_a_base_and_a_link(engine, kind, head):
    model = rf_sql.train(mixed(kind, 100), "y", n_estimators=3, max_depth=3)
    values = np.random.default_rng(0).normal(size=(len(model.forest.values), head.n_scores))
    model = replace(model, head=head, forest=replace(model.forest, values=values))
    check(engine, model, edge_rows(model, 100))


def test_a_link_by_hand():
    chances = Head(2, link="logistic", base=(np.log(3),)).predict(np.zeros((1, 1))).probabilities
    np.testing.assert_allclose(chances, [[0.25, 0.75]])


def test_the_parts_of_a_date_by_hand():
    seconds = np.array(["2024-12-31T23:59:59", "1969-03-01T00:00:00"], "datetime64[s]").astype(
        float
    )
    parts = [DatePart(part).apply(seconds).tolist() for part in DATE_PARTS]
    assert parts == [[1, 5], [12, 3], [366, 60], [23, 0]]


def test_transforms(engine):
    """Each feature has stumps of its own, with leaves that no other sum of them can equal."""
    model = rf_sql.train(mixed("regression", 60), "y", n_estimators=1)
    place = {own.name: place for place, own in enumerate(model.inputs)}
    cuts = {
        **{Feature(place["seen"], DatePart(part)): [0.5, 3.5, 11.5, 59.5] for part in DATE_PARTS},
        Feature(place["size"], Blank(-0.5, 0.1, 0.25)): [0.2, 0.3],
        Feature(place["count"], Blank(0, 3, None)): [2, 10],
        Feature(place["colour"], InSet((1, 4))): [0.5],
    }
    stumps = [(index, cut) for index, own in enumerate(cuts.values()) for cut in own]
    forest = from_thresholds(
        len(cuts),
        side=np.array([[2 * index, -1, -1] for index, _ in stumps]).ravel(),
        threshold=np.array([[cut, 0, 0] for _, cut in stumps]).ravel(),
        child=np.array([[1, 0, k + 1] for k in range(len(stumps))]).ravel(),
        weight=np.tile([1, 0.5, 0.5], len(stumps)),
        gain=np.zeros(3 * len(stumps)),
        roots=np.arange(len(stumps) + 1) * 3,
        values=np.append(0, 2.0 ** np.arange(len(stumps)))[:, None],
    )
    model = replace(model, features=tuple(cuts), forest=forest, intervals=None)
    check(engine, model, edge_rows(model, 600))
