"""BigQuery scripts on a local DuckDB."""

import alerts
import duckdb
import numpy as np
import pytest
from samples import mixed

import rf_sql
from rf_sql import RfSqlError

REFERENCE = """
CREATE OR REPLACE MODEL `ops.incident_forest`
OPTIONS (
  model_type = 'RANDOM_FOREST_CLASSIFIER',
  input_label_cols = ['incident'],
  num_parallel_tree = 300,
  colsample_bynode = 0.35,  -- two of seven features
  subsample = 0.8
) AS
SELECT error_rate, latency_ms, since_deploy, cpu_util, queue_depth, retries, replicas, incident
FROM `ops.alerts`;
"""
SMALL = (
    "model_type = 'RANDOM_FOREST_CLASSIFIER', input_label_cols = ['incident'], "
    "num_parallel_tree = 5, max_tree_depth = 4"
)


@pytest.fixture
def run(con):
    con.execute("CREATE SCHEMA ops")
    for name, table in zip(("alerts", "test"), alerts.split(), strict=True):
        con.from_arrow(table).create(f"ops.{name}")

    def rows(sql):
        result = rf_sql.bigquery.run(sql, con=con)
        return result and result.to_arrow_table().to_pylist()

    return rows


@pytest.fixture
def small(run):
    run(f"CREATE MODEL ops.m OPTIONS ({SMALL}) AS SELECT * FROM ops.alerts")
    return run


def test_the_reference_statement_runs_as_written(run, con, notices):
    (metrics,) = run(
        REFERENCE + "SELECT * FROM ML.EVALUATE(MODEL `p.ops.incident_forest`, TABLE `p.ops.test`)"
    )
    assert list(metrics) == ["precision", "recall", "accuracy", "f1_score", "log_loss", "roc_auc"]
    assert metrics["roc_auc"] >= 0.89
    model = rf_sql.load_installed(con, "ops.incident_forest")
    wanted = {
        "n_estimators": 300,
        "max_features": 2,
        "max_depth": 15,
        "min_samples_leaf": 2,
        "bootstrap": False,
        "max_samples": 0.8,
    }
    assert (model.parameters.changed(), model.summary.rows) == (wanted, 3000)
    assert "squeezes" in notices()


def test_predict_has_bigquerys_columns_and_takes_a_threshold(small):
    rows = small(
        "SELECT * FROM ML.PREDICT(MODEL ops.m, (SELECT * FROM ops.test), STRUCT(0.2 AS threshold))"
    )
    assert list(rows[0])[:3] == ["predicted_incident", "predicted_incident_probs", "error_rate"]
    chances = [
        {own["label"]: own["prob"] for own in row["predicted_incident_probs"]}[1] for row in rows
    ]
    assert [row["predicted_incident"] for row in rows] == [int(chance > 0.2) for chance in chances]
    for query in (
        "SELECT (SELECT prob FROM UNNEST(predicted_incident_probs) WHERE label = 1) AS p FROM {}",
        "SELECT own.prob AS p FROM {} AS scored, UNNEST(scored.predicted_incident_probs) AS own "
        "WHERE own.label = 1",
        "SELECT predicted_incident_probs[OFFSET(0)].prob AS p FROM {}",
    ):
        found = small(query.format("ML.PREDICT(MODEL ops.m, TABLE ops.test)"))
        assert sorted(row["p"] for row in found) == sorted(chances)


def test_functions_work_anywhere_in_a_query(small):
    (row,) = small("""
        WITH late AS (SELECT * FROM ops.test WHERE hour > 11),
        scored AS (SELECT * FROM ML.PREDICT(MODEL ops.m, TABLE late)),
        quality AS (SELECT e.accuracy FROM ML.EVALUATE(MODEL ops.m, (SELECT * FROM scored)) AS e)
        SELECT COUNTIF(incident = predicted_incident) / COUNT(*) AS counted,
          ANY_VALUE(accuracy) AS measured,
          (SELECT SUM(_0 + _1) FROM ML.CONFUSION_MATRIX(MODEL ops.m, TABLE late)) - COUNT(*) AS gap
        FROM scored CROSS JOIN quality""")
    assert (row["counted"], row["gap"]) == (row["measured"], 0)
    small("CREATE VIEW ops.v AS SELECT * FROM ML.PREDICT(MODEL ops.m, TABLE ops.test)")
    assert small("SELECT COUNT(*) AS n FROM ops.v") == [{"n": 1250}]


def test_the_roc_curve_agrees_with_the_confusion_matrix(small):
    curve = small("SELECT * FROM ML.ROC_CURVE(MODEL ops.m, TABLE ops.test, [0.1, 0.3, 0.5])")
    negatives, positives = small(
        "SELECT * FROM ML.CONFUSION_MATRIX(MODEL ops.m, TABLE ops.test, STRUCT(0.3 AS threshold))"
    )
    assert [point["threshold"] for point in curve] == [0.1, 0.3, 0.5]
    assert (curve[1]["true_positives"], curve[1]["true_negatives"]) == (
        positives["_1"],
        negatives["_0"],
    )
    stored = small("SELECT * FROM ML.ROC_CURVE(MODEL ops.m)")[-1]
    assert stored["true_positives"] + stored["false_positives"] == 750


def test_feature_importance_counts_splits(small, con):
    rows = small(
        "SELECT * FROM ML.FEATURE_IMPORTANCE(MODEL ops.m) "
        "ORDER BY importance_gain * importance_weight DESC"
    )
    assert {row["feature"] for row in rows[:2]} == {"error_rate", "replicas"}
    assert (
        sum(row["importance_weight"] for row in rows)
        == (rf_sql.load_installed(con, "ops.m").forest.n_nodes - 5) / 2
    )


def test_transform_is_applied_again_to_raw_columns(run, con):
    run(f"""CREATE MODEL ops.m
        TRANSFORM (ML.STANDARD_SCALER(error_rate) OVER () AS z,
          IF(replicas < 5, 'few', 'many') AS replicas, incident)
        OPTIONS ({SMALL}) AS SELECT * FROM ops.alerts""")
    rows = run(
        "SELECT * FROM ML.PREDICT(MODEL ops.m, (SELECT 4.9 AS error_rate, r AS replicas "
        "FROM UNNEST([2, 11]) AS r))"
    )
    assert [(row["replicas"], row["predicted_incident"]) for row in rows] == [(2, 1), (11, 0)]
    with pytest.raises(RfSqlError, match="replicas after TRANSFORM"):
        rf_sql.load_installed(con, "ops.m").score("ops.test", con=con)
    assert run("SELECT accuracy FROM ML.EVALUATE(MODEL ops.m, TABLE ops.test)")[0]["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("options", "trained", "judged"),
    [
        ("data_split_method = 'NO_SPLIT'", 3750, 3750),
        ("data_split_method = 'RANDOM', data_split_eval_fraction = 0.1", 3375, 375),
        ("data_split_method = 'SEQ', data_split_col = 'cpu_util'", 3000, 750),
        ("data_split_method = 'CUSTOM', data_split_col = 'held'", 3750 - 1040, 1040),
    ],
)
def test_data_splits(run, con, options, trained, judged):
    held = ", IF(ROW_NUMBER() OVER (ORDER BY cpu_util) <= 1040, NULL, FALSE) AS held" * (
        "CUSTOM" in options
    )
    run(f"CREATE MODEL ops.m OPTIONS ({SMALL}, {options}) AS SELECT *{held} FROM ops.alerts")
    assert rf_sql.load_installed(con, "ops.m").summary.rows == trained
    assert run("SELECT SUM(_0 + _1) AS n FROM ML.CONFUSION_MATRIX(MODEL ops.m)") == [{"n": judged}]


def test_create_replace_and_drop(small, con):
    create = f"ops.m OPTIONS ({SMALL.replace('= 5', '= 2')}) AS SELECT * FROM ops.alerts"
    with pytest.raises(RfSqlError, match="already exists"):
        small(f"CREATE MODEL {create}")
    for start, trees in [("CREATE MODEL IF NOT EXISTS", 5), ("CREATE OR REPLACE MODEL", 2)]:
        small(f"{start} {create}")
        assert rf_sql.list_installed(con)[0]["trees"] == trees
    small("DROP MODEL ops.m; DROP MODEL IF EXISTS ops.m")
    with pytest.raises(RfSqlError, match="No model"):
        small("DROP MODEL ops.m")


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (
            f"CREATE MODEL ops.n OPTIONS ({SMALL}, learn_rate = 1) AS SELECT * FROM ops.alerts",
            "LEARN_RATE",
        ),
        (
            f"CREATE MODEL ops.n OPTIONS ({SMALL}, subsample = 1.5) AS SELECT * FROM ops.alerts",
            "SUBSAMPLE",
        ),
        (f"CREATE MODEL ops.n OPTIONS ({SMALL},) AS SELECT * FROM ops.alerts", "comma"),
        (
            f"CREATE MODEL ops.n OPTIONS ({SMALL}) TRANSFORM (hour, incident) AS SELECT * "
            "FROM ops.alerts",
            "before OPTIONS",
        ),
        (
            f"CREATE MODEL ops.n OPTIONS ({SMALL}, class_weights = [STRUCT('1', 2)]) AS SELECT * "
            "FROM ops.alerts",
            "every class",
        ),
        (
            f"CREATE MODEL ops.n OPTIONS ({SMALL}) AS SELECT hour, NULLIF(incident, "
            "1) AS incident FROM ops.alerts",
            "NULL in",
        ),
        ("CREATE MODEL ops.n OPTIONS (model_type = 'KMEANS') AS SELECT 1 AS x", "KMEANS"),
        ("SELECT * FROM ML.GLOBAL_EXPLAIN(MODEL ops.m)", "ENABLE_GLOBAL_EXPLAIN = TRUE"),
        ("SELECT * FROM ML.PREDICT(MODEL ops.m, (SELECT 1 AS hour))", "needs 'error_rate'"),
        ("EXPORT MODEL ops.m OPTIONS (uri = 'gs://b')", "EXPORT MODEL"),
        ("SELECT * FROM ML.FORECAST(MODEL ops.m)", "ML.FORECAST is not available"),
        ("SELECT * FROM WHERE", "Syntax error"),
    ],
)
def test_what_cannot_run_is_named(small, sql, message):
    with pytest.raises(RfSqlError, match=message):
        small(sql)


def test_compiled_scoring_sql_is_refused_by_name(binary, local_bigquery):
    local_bigquery.load("ops.people", mixed())
    with pytest.raises(RfSqlError, match="compiled scoring SQL"):
        local_bigquery.run(binary.to_sql("ops.people", "bigquery"))


def test_options_with_no_local_meaning_are_named(run, notices):
    run(
        f"CREATE MODEL ops.m OPTIONS ({SMALL}, l1_reg = 2, enable_global_explain = TRUE) "
        "AS SELECT * FROM ops.alerts"
    )
    assert "L1_REG: no effect" in notices()


def test_a_regressor_in_a_database_named_like_its_dataset(tmp_path):
    with duckdb.connect(tmp_path / "ops.duckdb") as con:
        con.execute("CREATE SCHEMA ops")
        table = mixed("regression")
        con.from_arrow(table).query("v", "CREATE TABLE ops.ops.t AS FROM v")
        model = rf_sql.train(table, "y", n_estimators=20)
        script = (
            model.to_bigquery_ml("ops.m", "ops.t")
            + ";"
            + rf_sql.bigquery.statement("predict", "ops.m", "ops.t", model=model)
        )
        scored = rf_sql.bigquery.run(script, con=con).to_arrow_table()
    assert np.corrcoef(scored["y"], scored["predicted_y"])[0, 1] > 0.9
