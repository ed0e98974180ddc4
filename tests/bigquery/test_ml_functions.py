"""BigQuery ML's functions and options, locally: their columns, and the rules that Google states."""

import math

import alerts
import pytest

import rf_sql
from rf_sql import RfSqlError

FOREST = "model_type = 'RANDOM_FOREST_CLASSIFIER', num_parallel_tree = 4, max_tree_depth = 3"
LABEL = "input_label_cols = ['incident']"
FEW = "SELECT error_rate, replicas, hour, incident FROM ops.alerts"


@pytest.fixture
def run(local_bigquery):
    local_bigquery.load("ops.alerts", alerts.generate(600))
    return local_bigquery.run


def create(options="", transform="", query=FEW):
    listed = ", ".join(filter(None, [FOREST, LABEL, options]))
    return f"CREATE MODEL ops.m {transform} OPTIONS ({listed}) AS {query};"


@pytest.mark.parametrize(
    ("call", "given", "wanted"),
    [
        ("BUCKETIZE(x, [1, 2, 3])", "0.5, 2, 2.5, NULL", ["bin_1", "bin_3", "bin_3", None]),
        ("BUCKETIZE(x, [1, 2, 3], TRUE)", "0.5, 2.5", ["bin_1", "bin_2"]),
        ("BUCKETIZE(x, [1, 2], FALSE, 'bucket_ranges')", "0.5, 1.5", ["(-inf, 1)", "[1, 2)"]),
        ("QUANTILE_BUCKETIZE(x, 2) OVER ()", "1, 2, 3, 4, 5", ["bin_1"] * 2 + ["bin_2"] * 3),
        ("HASH_BUCKETIZE(x, 3)", "'a', 'b', 'c', 'd'", [0, 1, 1, 2]),
        ("IMPUTER(x, 'mean') OVER ()", "NULL, 1, 4", [2.5, 1, 4]),
        ("IMPUTER(x, 'most_frequent') OVER ()", "NULL, 'b', 'b', 'a'", ["b", "b", "b", "a"]),
        ("LABEL_ENCODER(x, 2, 1) OVER ()", "NULL, 'c', 'c', 'b', 'b', 'a'", [0, 2, 2, 1, 1, 0]),
        ("FEATURE_CROSS(STRUCT(x AS p, 'z' AS q))", "'a'", [{"p_q": "a_z"}]),
        ("POLYNOMIAL_EXPAND(STRUCT(x AS p))", "3", [{"p": 3, "p_p": 9}]),
        ("STANDARD_SCALER(x) OVER ()", "1, 2, 3", [-1, 0, 1]),
        ("MIN_MAX_SCALER(x) OVER ()", "1, 2, 5", [0, 0.25, 1]),
        ("MAX_ABS_SCALER(x) OVER ()", "-4, 2", [-1, 0.5]),
        ("ROBUST_SCALER(x) OVER ()", "1, 2, 3, 4, 5", [-1, -0.5, 0, 0.5, 1]),
    ],
)
def test_preprocessing_in_a_query(local_bigquery, call, given, wanted):
    sql = f"SELECT ML.{call} AS y FROM UNNEST([{given}]) AS x WITH OFFSET AS i ORDER BY i"
    assert [row["y"] for row in local_bigquery.run(sql)] == wanted


def test_transform_keeps_what_it_learnt_in_training(run):
    transform = """TRANSFORM (ML.MIN_MAX_SCALER(hour) OVER () AS late, error_rate, incident,
        ML.FEATURE_CROSS(STRUCT(ML.BUCKETIZE(replicas, [5]) AS size, 'x' AS x)) AS crossed)"""
    new = "SELECT 46 AS hour, 9 AS replicas, 1.0 AS error_rate UNION ALL SELECT 0, 1, 1"
    rows = run(
        create("", transform) + f"SELECT * FROM ML.TRANSFORM(MODEL ops.m, ({new})) ORDER BY late"
    )
    assert [(row["late"], row["crossed"]["size_x"]) for row in rows] == [
        (0, "bin_1_x"),
        (1, "bin_2_x"),
    ]
    names = {row["feature"] for row in run("SELECT * FROM ML.FEATURE_IMPORTANCE(MODEL ops.m)")}
    assert names == {"hour", "error_rate", "replicas"}


def test_struct_features_and_the_older_name_of_the_label(run):
    query = "SELECT STRUCT(error_rate AS rate, replicas) AS facts, incident FROM ops.alerts"
    run(create(query=query).replace("input_label_cols", "labels"))
    assert run(f"SELECT roc_auc FROM ML.EVALUATE(MODEL ops.m, ({query}))")[0]["roc_auc"] > 0.8


def test_explanations_add_up_to_the_prediction(run):
    explain = "ML.EXPLAIN_PREDICT(MODEL ops.m, TABLE ops.alerts, STRUCT({} AS top_k_features))"
    rows = run(create("enable_global_explain = TRUE") + f"SELECT * FROM {explain.format(3)}")
    assert list(rows[0])[:6] == [
        "predicted_incident",
        "probability",
        "top_feature_attributions",
        "baseline_prediction_value",
        "prediction_value",
        "approximation_error",
    ]
    for row in rows:
        total = sum(own["attribution"] for own in row["top_feature_attributions"])
        assert row["baseline_prediction_value"] + total == pytest.approx(row["prediction_value"])
    assert len(run(f"SELECT * FROM {explain.format(1)}")[0]["top_feature_attributions"]) == 1
    overall = run("SELECT * FROM ML.GLOBAL_EXPLAIN(MODEL ops.m)")
    assert (list(overall[0]), overall[-1]["feature"]) == (["feature", "attribution"], "hour")


def test_feature_and_training_info(run):
    (hour,) = run(create() + "SELECT * FROM ML.FEATURE_INFO(MODEL ops.m) WHERE input = 'hour'")
    assert (hour["min"], hour["max"], hour["null_count"]) == (0, 23, 0)
    (info,) = run("SELECT * FROM ML.TRAINING_INFO(MODEL ops.m)")
    (measured,) = run("SELECT log_loss FROM ML.EVALUATE(MODEL ops.m)")
    assert info["eval_loss"] == pytest.approx(measured["log_loss"])


def test_tuning_keeps_every_trial_and_uses_the_best(run):
    space = "num_trials = 3, subsample = HPARAM_RANGE(0, 0.6)"
    trials = run(create(space) + "SELECT * FROM ML.TRIAL_INFO(MODEL ops.m)")
    assert all(0 < own["hyperparameters"]["subsample"] < 0.6 for own in trials)
    best = max(trials, key=lambda own: own["hparam_tuning_evaluation_metrics"]["roc_auc"])
    predict = "SELECT DISTINCT trial_id FROM ML.PREDICT(MODEL ops.m, TABLE ops.alerts{})"
    assert run(predict.format("")) == [{"trial_id": best["trial_id"]}]
    assert run(predict.format(", STRUCT(2 AS trial_id)")) == [{"trial_id": 2}]
    assert len(run("SELECT * FROM ML.EVALUATE(MODEL ops.m)")) == 3


def test_one_rule_decides_at_the_threshold(run):
    predict = "ML.PREDICT(MODEL ops.m, TABLE ops.alerts{})"
    chance = "predicted_incident_probs[OFFSET(0)].prob"
    chances = [row["p"] for row in run(create() + f"SELECT {chance} p FROM {predict.format('')}")]
    setting = f", STRUCT({chances[0]!r} AS threshold)"
    (predicted,) = run(f"SELECT SUM(predicted_incident) AS n FROM {predict.format(setting)}")
    matrix = run(f"SELECT * FROM ML.CONFUSION_MATRIX(MODEL ops.m, TABLE ops.alerts{setting})")
    above = sum(own > chances[0] for own in chances)
    assert (predicted["n"], sum(row["_1"] for row in matrix)) == (above, above)
    assert [row["expected_label"] for row in matrix] == [0, 1]


def test_precision_without_a_predicted_positive_is_nan(run):
    measure = "SELECT * FROM ML.EVALUATE(MODEL ops.m, TABLE ops.alerts, STRUCT(1 AS threshold))"
    assert math.isnan(run(create() + measure)[0]["precision"])


@pytest.mark.parametrize(("n_rows", "trained"), [(499, 499), (600, 480)])
def test_a_random_split_without_a_fraction_is_automatic(run, local_bigquery, n_rows, trained):
    run(create("data_split_method = 'RANDOM'", query=f"{FEW} LIMIT {n_rows}"))
    assert rf_sql.load_installed(local_bigquery.con, "ops.m").summary.rows == trained


def test_a_sequential_split_trains_on_nulls(run):
    query = "SELECT hour, incident, IF(incident = 1, NULL, error_rate) AS turn FROM ops.alerts"
    run(create("data_split_method = 'SEQ', data_split_col = 'turn'", query=query))
    matrix = run("SELECT expected_label, _0 + _1 AS n FROM ML.CONFUSION_MATRIX(MODEL ops.m)")
    assert {row["expected_label"]: row["n"] for row in matrix if row["n"]} == {0: 120}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            create(query="SELECT hour, CAST(incident AS STRING) incident FROM ops.alerts").replace(
                "CLASSIFIER", "REGRESSOR"
            ),
            "numeric label",
        ),
        (
            create("num_trials = 2, hparam_tuning_objectives = ['roc_auc', 'recall']"),
            "HPARAM_TUNING_OBJECTIVES",
        ),
        (create().replace("RANDOM_FOREST_CLASSIFIER", "LOGISTIC_REG"), "stand_in"),
    ],
)
def test_what_bigquery_refuses(run, script, message):
    with pytest.raises(RfSqlError, match=message):
        run(script)


def test_a_forest_stands_in_on_request(run, local_bigquery, notices):
    local_bigquery.stand_in = True
    script = f"CREATE MODEL ops.m OPTIONS (model_type = 'logistic_reg', {LABEL}, learn_rate = 0.1)"
    assert run(f"{script} AS {FEW}; SELECT * FROM ML.EVALUATE(MODEL ops.m)")[0]["roc_auc"] > 0.8
    assert "stands in for LOGISTIC_REG" in notices()


def test_any_installed_model_serves(run, local_bigquery):
    model = rf_sql.train(alerts.generate(600), "incident", n_estimators=5)
    model.install(local_bigquery.con, "ops.m")
    wanted = model.predict(alerts.generate(600)).tolist()
    for function in ("PREDICT", "EXPLAIN_PREDICT"):
        rows = run(f"SELECT * FROM ML.{function}(MODEL ops.m, TABLE ops.alerts)")
        assert [row["predicted_incident"] for row in rows] == wanted
    for function in ("FEATURE_INFO", "FEATURE_IMPORTANCE", "GLOBAL_EXPLAIN"):
        assert len(run(f"SELECT * FROM ML.{function}(MODEL ops.m)")) == len(model.inputs)


def test_a_label_keeps_its_spaces(local_bigquery):
    rows = (
        "SELECT x, [' a', 'a', '', 'NA'][DIV(x, 25)] AS label FROM UNNEST(GENERATE_ARRAY(0, 99)) x"
    )
    script = f"""CREATE MODEL d.m OPTIONS ({FOREST}) AS {rows};
        SELECT DISTINCT label FROM ML.PREDICT(MODEL d.m, ({rows})) WHERE label = predicted_label"""
    assert len(local_bigquery.run(script)) == 4
    with pytest.raises(RfSqlError, match="unseen in training"):
        local_bigquery.run("SELECT * FROM ML.EVALUATE(MODEL d.m, (SELECT 1 AS x, 'b' AS label))")
