"""A model can tell what share of a table it was trained on."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from samples import as_table, mixed, numbers

import rf_sql

ALL = mixed(n_rows=2000)


@pytest.fixture(scope="module")
def model():
    return rf_sql.train(ALL[:1500], "y", n_estimators=10)


@pytest.mark.parametrize(
    ("rows", "share", "words"),
    [
        (ALL, 0.75, "75% were trained on"),
        (ALL[700:760], 1, "training rows"),
        (ALL[1400:].sort_by("count"), 1 / 6, "17% were trained on"),
        (ALL[1500:], 0, "held"),
    ],
    ids=["all", "a slice", "a few", "none"],
)
def test_every_measure_says_which_rows_it_is_of(model, rows, share, words, run):
    assert model.evaluate(rows)["trained_share"] == pytest.approx(share, abs=0.005)
    model.save("m")
    pyarrow.csv.write_csv(rows, "rows.csv")
    printed = [run(command, "m", "rows.csv").stdout for command in ("evaluate", "importance")]
    for text in (model.report(rows), *printed):
        assert words in text
        assert ("held-out" in text or "held out" in text) == (share == 0)


def test_a_large_table_is_judged_by_a_sample():
    table = as_table(*numbers(200_000, n_features=3))
    model = rf_sql.train(table[:150_000], "y", n_estimators=1, max_depth=1)
    assert len(model.summary.sketch.fingerprints) < 200_000
    assert model.evaluate(table[140_000:160_000])["trained_share"] == pytest.approx(0.5, abs=0.03)
    assert model.evaluate(table[150_000:])["trained_share"] == 0
    sampled = rf_sql.train(table, "y", sample=20_000, n_estimators=1, max_depth=1)
    assert sampled.evaluate(table)["trained_share"] == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize(("n_values", "new", "trained"), [(16, 0, 1), (3, None, None)])
def test_new_rows_that_equal_old_ones_by_chance_are_not_taken_for_them(n_values, new, trained):
    cells = np.random.default_rng(0).integers(0, n_values, (4, 4000))
    table = pa.table(dict(zip("abcy", cells, strict=True)))
    model = rf_sql.train(table[:2000], "y", n_estimators=2)
    assert model.evaluate(table[2000:])["trained_share"] == new
    assert model.evaluate(table[:2000])["trained_share"] == trained


def test_validation_rows_that_were_trained_on_are_named():
    model = rf_sql.train(ALL[:1000], "y", validation=ALL[500:1500], n_estimators=5)
    assert "50% trained on" in model.report()


def test_an_estimators_model_knows_as_much_as_a_trained_one():
    fitted = rf_sql.RandomForestClassifier(9, random_state=0).fit(
        ALL.drop(["y"]), ALL.to_pandas()["y"]
    )
    assert fitted.model_.evaluate(ALL[:100])["trained_share"] == 1
    assert fitted.model_.inputs[1].bounds == (0, 29)
    assert len(fitted.model_.oob_predictions(ALL)) == 2000
