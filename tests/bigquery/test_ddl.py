"""The generated statements: their options, Google's own parser, and real XGBoost."""

import json

import engines
import numpy as np
import pyarrow as pa
import pytest
from samples import awkward, mixed, numbers

import rf_sql
from rf_sql import RfSqlError
from rf_sql.bigquery import HparamCandidates, HparamRange, create_model, statement
from rf_sql.bigquery.constants import constant
from rf_sql.bigquery.googlesql.parsing import parse_text
from rf_sql.bigquery.mapping import Shape, from_options, to_options
from rf_sql.bigquery.statements import KINDS
from rf_sql.parameters import Parameters

FEATURES = ["size", "count", "colour", "flag"]


def options_in(sql):
    create = parse_text(sql)
    return {own.name: constant(own.args["value"]) for own in create.args["properties"].expressions}


def generated():
    """CREATE MODEL statements that cover the whole template, with the table each reads."""
    settings = [
        ("binary", {}),
        ("binary", {"class_weight": {"yes": 3}, "holdout_where": "count > 25", "threshold": 0.2}),
        ("multiclass", {"class_weight": "balanced", "categorical": "count", "min_samples_leaf": 9}),
        ("multiclass", {"class_weight": "balanced", "weight": "w"}),
        ("binary", {"class_weight": {"no": 2}, "weight": "w", "extra_trees": True}),
        (
            "regression",
            {"weight": "w", "max_samples": 100, "holdout_where": "seen >= DATE '2023-06-01'"},
        ),
    ]
    for kind, own in settings:
        table = mixed(kind).append_column("w", [np.linspace(1, 2, 400)])
        yield (
            table,
            rf_sql.train(table, "y", n_estimators=3, **own).to_bigquery_ml("p.ops.m", "p.ops.t"),
        )
    model = rf_sql.train(
        awkward(), awkward().column_names[-1], n_estimators=3, class_weight={"it's": 2}
    )
    yield awkward(), model.to_bigquery_ml("ops.m", "ops.t")
    yield mixed(), create_model("ops.m", "ops.t", label="y", exclude="seen", n_estimators=3)
    yield (
        mixed("regression"),
        create_model(
            "ops.m",
            "ops.t",
            label="y",
            task="regression",
            features=FEATURES,
            categorical="count",
            n_estimators=3,
        ),
    )


def test_the_defaults_ask_for_the_closest_forest(binary):
    sql = binary.to_bigquery_ml("ops.m", "my-project.ops.t")
    assert options_in(sql) == {
        "MODEL_TYPE": "RANDOM_FOREST_CLASSIFIER",
        "INPUT_LABEL_COLS": ["y"],
        "NUM_PARALLEL_TREE": 10,
        "COLSAMPLE_BYNODE": 0.5,
        "SUBSAMPLE": 0.632,
        "MAX_TREE_DEPTH": 6,
        "MIN_TREE_CHILD_WEIGHT": 0,
        "TREE_METHOD": "HIST",
        "L1_REG": 0,
        "L2_REG": 0,
        "MIN_SPLIT_LOSS": 0,
        "DATA_SPLIT_METHOD": "NO_SPLIT",
    }
    assert all(part in sql for part in ("UNIX_MICROS", "`y` IS NOT NULL", "`my-project.ops.t`"))


def test_every_count_of_features_survives_the_round_trip():
    for n_features in [*range(1, 60), 500, 784]:
        for count in range(1, n_features + 1):
            options, _ = to_options(Parameters(max_features=count), Shape("regression", n_features))
            assert from_options(options, n_features, 0)[0]["max_features"] == count


def test_a_comment_names_each_setting_that_is_lost():
    settings = {
        "criterion": "entropy",
        "ccp_alpha": 0.1,
        "max_leaf_nodes": 9,
        "min_samples_split": 5,
        "voting": "hard",
    }
    comments = create_model("d.m", "d.t", features=FEATURES, **settings).split("CREATE")[0]
    assert all(name in comments for name in (*settings, "random_state", "max_depth"))


def test_options_can_be_overridden_or_removed():
    found = options_in(
        create_model(
            "d.m", "d.t", options={"subsample": 0.9, "L1_REG": None, "enable_global_explain": True}
        )
    )
    assert (found["SUBSAMPLE"], found["ENABLE_GLOBAL_EXPLAIN"], "L1_REG" in found) == (
        0.9,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learn_rate": 0.1}, "no option LEARN_RATE"),
        ({"subsample": 1.0}, "SUBSAMPLE must be"),
        ({"num_parallel_tree": 1}, "at least 2"),
        ({"min_tree_child_weight": 0.5}, "INT64"),
        ({"tree_method": "GPU"}, "TREE_METHOD must be"),
        ({"auto_class_weights": True, "instance_weight_col": "w"}, "cannot be used with"),
        ({"data_split_method": "CUSTOM"}, "DATA_SPLIT_COL"),
        ({"data_split_eval_fraction": 0.1}, "RANDOM or SEQ"),
        ({"max_parallel_trials": 2}, "needs NUM_TRIALS"),
        ({"subsample": HparamRange(0.1, 0.5)}, "needs NUM_TRIALS"),
        ({"num_trials": 5, "max_tree_depth": HparamRange(2, 30)}, "from 1 to 20"),
        ({"num_trials": 5, "hparam_tuning_objectives": ["r2_score"]}, "OBJECTIVES"),
        ({"num_trials": 5, "hparam_tuning_algorithm": "GRID_SEARCH"}, "HPARAM_CANDIDATES"),
    ],
    ids=str,
)
def test_what_bigquery_would_reject_is_refused(options, message):
    with pytest.raises(RfSqlError, match=message):
        create_model("d.m", "d.t", options=options)


def test_a_users_template_takes_the_place_of_ours(binary, tmp_path):
    (tmp_path / "create_model.sql.jinja").write_text(
        "{{ name }} with {{ options.NUM_PARALLEL_TREE }}"
    )
    assert binary.to_bigquery_ml("d.m", "d.t", templates=tmp_path) == "`d.m` with 10\n"
    assert "ML.PREDICT" in statement("predict", "d.m", "d.t", templates=tmp_path)


@pytest.mark.xdist_group("zetasql")
def test_googles_parser_accepts_every_statement(binary):
    space = {"tree_method": HparamCandidates(["HIST", "EXACT"]), "l2_reg": HparamRange(0.1, 2)}
    statements = [
        *(sql for _, sql in generated()),
        binary.to_bigquery_ml("d.m", "d.t", num_trials=9, holdout_where="flag"),
        binary.to_bigquery_ml("d.m", "d.t", num_trials=9, options=space, replace=False),
    ]
    values = {
        "table": "d.t",
        "threshold": 0.4,
        "trial_id": 2,
        "top_k_features": 3,
        "class_level_explain": True,
        "uri": "gs://b/it's",
    }
    for kind, takes in KINDS.items():
        for names in ([own.rstrip("?") for own in takes], {"table", "uri"}.intersection(takes)):
            statements += [
                statement(kind, "d.m", model=model, **{own: values[own] for own in names})
                for model in (None, binary)
            ]
    assert all(map(engines.parse_googlesql, statements))
    with pytest.raises(Exception, match="Syntax error"):
        engines.parse_googlesql(statements[0].replace("\n) AS", ",\n) AS"))


def test_every_generated_statement_runs_locally(con):
    con.execute("CREATE SCHEMA ops")
    for table, sql in generated():
        con.execute("DROP TABLE IF EXISTS ops.t")
        con.from_arrow(table).create("ops.t")
        result = rf_sql.bigquery.run(
            f"{sql}; SELECT * FROM ML.EVALUATE(MODEL ops.m)", con=con
        ).to_arrow_table()
        assert result["r2_score" if "REGRESSOR" in sql else "accuracy"][0].as_py() > 0.3


@pytest.mark.engines
@pytest.mark.parametrize(("count", "n_features"), [(1, 4), (7, 23), (13, 22), (6, 37)])
def test_xgboost_draws_as_many_features_as_the_local_forest(count, n_features):
    """A stump takes the best feature whenever it is drawn, which is count in n_features times."""
    import xgboost

    X = (numbers(3000, n_features=n_features)[0] > 0).astype(float)
    y = X @ np.linspace(1, 0.01, n_features) ** 2
    options, _ = to_options(Parameters(max_features=count), Shape("regression", n_features))
    settings = {
        "max_depth": 1,
        "num_parallel_tree": 4000,
        "colsample_bynode": options["COLSAMPLE_BYNODE"],
        "nthread": 1,
    }
    trees = xgboost.train(settings, xgboost.DMatrix(X, y), 1).get_dump(dump_format="json")
    chosen = np.bincount([int(json.loads(tree)["split"][1:]) for tree in trees])
    assert chosen.max() / len(trees) * n_features == pytest.approx(count, abs=0.45)


def test_class_weights_reach_a_label_of_floats(local_bigquery):
    table = pa.table({"x.1": np.arange(40.0), "w": np.ones(40), "y": [0.0, 0.0, 0.0, 1.0] * 10})
    local_bigquery.load("d.t", table)
    for class_weight, wanted in [({1.0: 5}, 5), ("balanced", 2)]:
        model = rf_sql.train(table, "y", weight="w", class_weight=class_weight, n_estimators=2)
        query = model.to_bigquery_ml("d.m", "d.t").split(") AS\n", 1)[1]
        assert max(row["rf_sql_weight"] for row in local_bigquery.run(query)) == wanted


def test_a_condition_that_bigquery_would_reject_is_refused():
    with pytest.raises(RfSqlError, match="FARM_FINGERPRINT"):
        create_model("d.m", "d.t", holdout_where="hash(id) % 5 = 0")


def test_a_forest_that_may_be_too_large_gets_a_warning(notices):
    model = rf_sql.train(mixed("regression", 4000), "y", n_estimators=2, classic=True)
    model.to_bigquery_ml("d.m", "d.t")
    assert " MB" not in notices()
    model.to_bigquery_ml("d.m", "d.t", n_estimators=10_000)
    assert " MB" in notices()
