"""Validation that fits the data, warnings only where something was found, and decisions."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import daily, mixed, rare

import rf_sql
from rf_sql import RfSqlError


def concerns(model):
    return [(own["kind"], own["column"]) for own in model.describe()["concerns"]]


def test_a_trend_is_found_by_itself_and_measured_with_the_flag():
    table = daily(trend=0.02)
    plain, timed = rf_sql.train(table, "y"), rf_sql.train(table, "y", time="day")
    assert concerns(plain) == [("later rows", "day")]
    assert "pass --time" in plain.report()
    facts = timed.describe()
    assert (facts["rows"], facts["validation"]["rows"], concerns(timed)) == (1400, 280, [])
    assert facts["validation"]["r2_score"] < 0.5 < 0.95 < facts["oob"]["r2_score"]
    assert timed.inputs[0].bounds == plain.inputs[0].bounds
    assert "latest rows by day" in timed.report()
    assert len(timed.oob_predictions(table)) == 1400


@pytest.mark.parametrize(
    "table", [daily(), mixed(n_rows=2000), rare(5000)], ids=["daily", "mixed", "rare"]
)
def test_sound_data_gets_no_warning(table, run):
    pq.write_table(table, "t.parquet")
    printed = run("train", "t.parquet", "--label", "y", "-o", "m").stdout
    assert "Chosen" in printed
    assert not any(words in printed for words in ("Warning", "flatter", "more trees"))


def test_whole_groups_are_held_out():
    random = np.random.default_rng(0)
    shop = random.integers(0, 100, 3000)
    table = pa.table(
        {"shop": shop, "area": random.random(100)[shop], "y": random.normal(size=100)[shop]}
    )
    facts = rf_sql.train(table, "y", group="shop", min_samples_leaf=1).describe()
    assert facts["validation"]["r2_score"] < 0.2 < 0.9 < facts["oob"]["r2_score"]
    assert facts["validation"]["rows"] == pytest.approx(600, abs=30)
    assert (facts["rows"], facts["left_out"]) == (3000, [{"name": "shop", "reason": "the group"}])


def test_a_size_budget_still_holds_after_the_refit():
    model = rf_sql.train(daily(), "y", time="day", max_sql_bytes=60_000, n_estimators=20)
    assert 45_000 < len(model.to_sql("t", "bigquery")) <= 60_000


def test_a_column_that_gives_the_label_away_is_named():
    table = mixed("regression", 1000)
    logged = table.append_column("log_y", [np.log(table["y"].to_numpy() + 1e4)])
    assert concerns(rf_sql.train(logged, "y")) == [("leak", "log_y")]
    table = mixed(n_rows=1000)
    cancelled = pa.array(
        np.arange(1000).astype("datetime64[D]"), mask=table["y"].to_numpy() == "no"
    )
    model = rf_sql.train(table.append_column("cancelled", cancelled), "y")
    assert concerns(model) == [("leak", "cancelled")]
    assert "possible leak" in model.report()


def test_the_index_that_pandas_saved_is_left_out(tmp_path):
    frame = mixed(n_rows=2000).to_pandas().sort_values("y", ignore_index=True)
    frame.sample(frac=0.3, random_state=0).to_parquet(tmp_path / "t.parquet")
    assert rf_sql.train(tmp_path / "t.parquet", "y").summary.left_out == {
        "__index_level_0__": "row number"
    }


def test_the_curve_of_a_rare_event_does_not_level_off_at_once():
    assert rf_sql.train(rare(5000), "y", classic=True).describe()["oob_levels_off_at"] >= 25


def test_a_capacity_chooses_a_threshold_that_holds_on_new_rows(run):
    pq.write_table(rare(8000), "t.parquet")
    printed = run("train", "t.parquet", "--label", "y", "-o", "m", "--flag-top", 0.05).stdout
    assert all(
        words in printed for words in ("flags 5.0% of rows as 'yes'", "precision", "recall", "lift")
    )
    model, new = rf_sql.load("m"), rare(30_000, seed=1)
    assert np.mean(model.score(new).fetchnumpy()["predicted_y"] == "yes") == pytest.approx(
        0.05, abs=0.007
    )
    point = model.describe()["operating_point"]
    assert point["recall"] == model.describe()["oob"]["recall"]
    assert point["recall"] == pytest.approx(model.evaluate(new)["recall"], abs=0.08)


def test_costs_choose_a_cheaper_threshold_than_a_half():
    model = rf_sql.train(rare(8000), "y", cost="fn=500,fp=20")
    assert model.digest == rf_sql.train(rare(8000), "y", cost={"fn": 500, "fp": 20}).digest

    def cost(threshold):
        (_, false), (missed, _) = model.evaluate(rare(30_000, 1), threshold=threshold)[
            "confusion_matrix"
        ]
        return 500 * missed + 20 * false

    assert cost(None) < min(0.5 * cost(0.5), 1.15 * cost(20 / 520))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"flag_top": 0.1}, "--positive 'bad'"),
        ({"flag_top": 5, "positive": "bad"}, "between 0 and 1"),
        ({"cost": "fn=5", "positive": "bad"}, "fn=500,fp=20"),
        ({"flag_top": 0.1, "threshold": 0.2}, "not both"),
        ({"time": "x0", "group": "x1"}, "not both"),
        ({"time": "y"}, "dates, times or numbers"),
        ({"flag_top": 0.1, "positive": "bad", "bootstrap": False}, "unseen rows"),
    ],
    ids=str,
)
def test_a_request_that_makes_no_sense_is_refused(arguments, message):
    table = rare(500)
    table = table.set_column(3, "y", [np.where(table["y"].to_numpy() == "yes", "bad", "good")])
    with pytest.raises(RfSqlError, match=message):
        rf_sql.train(table, "y", **arguments)


def test_evaluate_names_each_class_and_gives_lift_and_segments(run):
    def table(seed):
        rows = rare(4000, seed)
        rows = rows.append_column(
            "region", [np.array(["north", "south", None])[np.arange(4000) % 3]]
        )
        return rows.set_column(3, "y", [np.where(rows["y"].to_numpy() == "yes", "bad", "good")])

    (model := rf_sql.train(table(0), "y")).save("m")
    pq.write_table(new := table(1), "new.parquet")
    found = json.loads(run("evaluate", "m", "new.parquet", "--by", "region", "--json").stdout)
    scored = model.score(new).df()
    is_bad = scored["y"] == "bad"
    assert found["by_class"][0]["class"] == found["lift"]["class"] == "bad"
    assert found["by_class"][0]["recall"] == (scored["predicted_y"][is_bad] == "bad").mean()
    top = next(row for row in found["lift"]["table"] if row["top"] == 0.05)
    assert top["precision"] == pytest.approx(
        is_bad[scored["prob_y_bad"].nlargest(200).index].mean()
    )
    assert [own["segment"] for own in found["segments"]] == ["north", "south", None]
    assert found["segments"][1]["roc_auc"] == model.evaluate(new[1::3])["roc_auc"]
    assert [own["rows"] for own in model.evaluate(new, by="x0")["segments"]] == [400] * 10
    printed = run("evaluate", "m", "new.parquet", "--by", "region").stdout
    assert all(words in printed for words in ("recall of 'good'", "Lift", "(missing)"))
    page = model.report(new)
    assert page.index("The top 5% of rows holds") < page.index("Gains") < page.index("accuracy")


def test_a_chart_that_leaves_levels_out_keeps_those_that_matter():
    random = np.random.default_rng(0)
    grade = np.minimum(random.geometric(0.1, 6000), 35)
    table = pa.table(
        {"grade": [f"g{k}x" for k in grade], "y": (grade >= 33) + random.normal(0, 0.1, 6000)}
    )
    page = rf_sql.train(table, "y", n_estimators=10).report(table).split("How the top features")[1]
    assert all(
        words in page.split("Where it goes")[0] for words in ("of 35 levels", "g33x", "g34x")
    )
