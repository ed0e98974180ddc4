"""Imported models give their library's own answers for raw rows, in SQL on every engine."""

import json
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from parity import assert_matches_kernel, assert_sql_is_the_model, numbered
from sklearn import ensemble, preprocessing
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import rf_sql
from rf_sql import RfSqlError

try:
    import lightgbm
    import xgboost
except OSError:
    pytest.skip("LightGBM needs the system's OpenMP library", allow_module_level=True)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NUMBERS, TEXTS = ["size", "count"], ["colour", "shop"]
COLOURS = ["red", " green", "Blue", "blue", "it's", "NA", "rare"]


def rows(seed, n_classes, n_rows=300, *, unseen=False):
    """Values repeat, so that new rows fall on the cuts."""
    random = np.random.default_rng(seed)
    colour = random.choice(7, n_rows, p=[0.2, 0.2, 0.2, 0.2, 0.1, 0.08, 0.02])
    X = pd.DataFrame(
        {
            "size": random.integers(-30, 30, n_rows) / (20 if unseen else 10),
            "count": random.poisson(2, n_rows).astype(float),
            "colour": pd.Series(np.array(COLOURS)[colour], dtype=object),
            "shop": pd.Series([f"s{k}" for k in random.integers(0, 20, n_rows)], dtype=object),
            "zone": random.integers(0, 4 + 2 * unseen, n_rows) * 10,
        }
    )
    y = X["size"] + X["count"] + 2 * (colour % 2) + X.shop.str[-1].astype(int) % 3 + (X.zone == 10)
    for name in NUMBERS + TEXTS:
        X.loc[random.random(n_rows) < 0.1, name] = np.nan
    if unseen:
        X.loc[::7, "colour"], X.loc[::9, "shop"] = "green", "new"
    return X, pd.qcut(y, n_classes, labels=False) if n_classes else y - y.min() + 1


def filled(*steps, **options):
    return make_pipeline(SimpleImputer(**options), *steps)


def one_hot(sparse, scaler=preprocessing.StandardScaler, **options):
    encoder = preprocessing.OneHotEncoder(**{"handle_unknown": "ignore"} | options)
    return make_column_transformer(
        (filled(scaler(), add_indicator=True), NUMBERS),
        (filled(encoder, strategy="most_frequent"), TEXTS),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["zone"]),
        sparse_threshold=float(sparse),
    )


def coded(encoder):
    texts = make_column_selector(dtype_include=object)
    return make_column_transformer((encoder, texts), remainder="passthrough")


def ordinal():
    return coded(preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1))


def boosted(library, n_classes, **options):
    prefix = {xgboost: "XGB", lightgbm: "LGBM"}[library]
    quiet = {"verbose": -1, "min_child_samples": 3, "min_data_per_group": 2, "cat_smooth": 1}
    options |= {"n_estimators": 4, "max_depth": 4, "n_jobs": 1} | (
        quiet if library is lightgbm else {}
    )
    return getattr(library, prefix + ("Classifier" if n_classes else "Regressor"))(**options)


def learner(module, name, n_classes, **options):
    return getattr(module, name + ("Classifier" if n_classes else "Regressor"))(
        random_state=0, **options
    )


INFREQUENT = {"min_frequency": 25, "handle_unknown": "infrequent_if_exist", "drop": "first"}
MODELS = {
    "one-hot forest": lambda k: make_pipeline(
        one_hot(True), learner(ensemble, "RandomForest", k, n_estimators=3)
    ),
    "infrequent levels": lambda k: make_pipeline(
        one_hot(False, preprocessing.RobustScaler, **INFREQUENT),
        VarianceThreshold(0.05),
        learner(ensemble, "GradientBoosting", k, n_estimators=4),
    ),
    "searched": lambda k: GridSearchCV(
        make_pipeline(
            coded(preprocessing.TargetEncoder(target_type="auto" if k else "continuous")),
            preprocessing.MaxAbsScaler(),
            learner(ensemble, "ExtraTrees", k),
        ),
        {f"extratrees{'classifier' if k else 'regressor'}__n_estimators": [2, 3]},
        cv=2,
    ),
    "ours": lambda k: make_pipeline(ordinal(), learner(rf_sql, "RandomForest", k, n_estimators=3)),
    "ours with text": lambda k: make_pipeline(
        make_column_transformer(
            ("passthrough", TEXTS), (preprocessing.StandardScaler(), NUMBERS)
        ).set_output(transform="pandas"),
        learner(rf_sql, "RandomForest", k, n_estimators=3),
    ),
    "binned": lambda k: learner(
        ensemble,
        "HistGradientBoosting",
        k,
        max_iter=4,
        categorical_features=[*TEXTS, "zone"],
        **({} if k else {"loss": "poisson"}),
    ),
    "sparse xgboost": lambda k: make_pipeline(
        one_hot(True, preprocessing.MinMaxScaler), boosted(xgboost, k)
    ),
    "xgboost missing": lambda k: make_pipeline(
        ordinal(), boosted(xgboost, k, missing=2, booster="dart")
    ),
    "xgboost categories": lambda k: boosted(
        xgboost, k, enable_categorical=True, **({} if k else {"objective": "reg:tweedie"})
    ),
    "lightgbm zeros": lambda k: make_pipeline(
        ordinal(), boosted(lightgbm, k, zero_as_missing=True)
    ),
    "lightgbm categories": lambda k: boosted(
        lightgbm, k, **({"sigmoid": 0.7} if k else {"objective": "poisson"})
    ),
}


def fitted_with_rows(name, n_classes, seed=0):
    (X, y), (new, _) = rows(seed, n_classes), rows(seed + 1, n_classes, unseen=True)
    table = pa.Table.from_pandas(new, preserve_index=False)
    if name.endswith("categories"):
        X = X.astype(dict.fromkeys(TEXTS, "category"))
        new = new.assign(
            **{own: new[own].where(new[own].isin(X[own])).astype(X[own].dtype) for own in TEXTS}
        )
    return MODELS[name](n_classes).fit(X, y), new, table


def assert_same_answers(model, fitted, frame, table, tolerance):
    method = "predict_proba" if model.label.classes else "predict"
    expected = getattr(fitted, method)(frame)
    np.testing.assert_allclose(getattr(model, method)(table), expected, tolerance, tolerance)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 1000))
def test_an_import_is_its_original(name, n_classes, seed):
    fitted, frame, table = fitted_with_rows(name, n_classes, seed)
    model = rf_sql.import_model(fitted, check=table)
    assert_same_answers(model, fitted, frame, table, 1e-5 if "xgboost" in name else 1e-9)
    assert_sql_is_the_model(model, table)


@pytest.mark.parametrize(
    ("name", "n_classes"), [("sparse xgboost", 3), ("binned", 0), ("one-hot forest", 2)]
)
def test_every_engine_runs_an_import(engine, name, n_classes):
    fitted, _, table = fitted_with_rows(name, n_classes)
    model, table = rf_sql.import_model(fitted), table[:100]
    sql = model.to_sql("given", engine.name)
    assert_matches_kernel(model, table, engine.run(sql, numbered(table)))
    assert "in_set" not in sql


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_an_import_does_all_that_a_trained_model_does(n_classes, con):
    fitted, frame, table = fitted_with_rows("lightgbm categories", n_classes)
    rf_sql.import_model(fitted, label="y").install(con, "imported")
    model = rf_sql.load_installed(con, "imported")
    labelled = table.append_column("y", pa.array(rows(1, n_classes, unseen=True)[1]))
    assert model.verify(table)
    quality = model.evaluate(labelled)["accuracy" if n_classes else "r2_score"]
    assert quality == pytest.approx(fitted.score(frame, labelled["y"].to_numpy()))
    assert "Boosted trees for y" in model.report(labelled)
    assert json.dumps(model.describe())
    value = model.predict(table) if not n_classes else model.predict_proba(table)
    value = value if not n_classes else value[:, 1] if n_classes == 2 else value.max(axis=1)
    for relation in (model.score(table, contributions=True), model.explain(table)):
        parts = relation.df().filter(regex="^(baseline|contribution_|shap_)")
        np.testing.assert_allclose(parts.sum(axis=1), value, 1e-9)
    for refused, message in [
        (lambda: model.to_bigquery_ml("a.b", "a.t"), "boosted"),
        (lambda: model.votes(table), "boosted"),
        (lambda: model.oob_predictions(labelled), "imported"),
    ]:
        with pytest.raises(RfSqlError, match=message):
            refused()


@pytest.mark.parametrize("file", ["m.json", "m.ubj", "m.txt"])
def test_saved_files_keep_early_stopping(run, file):
    (X, y), (new, other) = (rows(seed, 2) for seed in (0, 1))
    X, new = (own[[*NUMBERS, "zone"]] for own in (X, new))
    if file == "m.txt":
        fitted = lightgbm.LGBMClassifier(learning_rate=0.9, early_stopping_rounds=3, verbose=-1)
        fitted.fit(
            X, y, eval_X=new, eval_y=other, categorical_feature=["zone"]
        ).booster_.save_model(file)
    else:
        fitted = xgboost.XGBClassifier(learning_rate=0.9, early_stopping_rounds=3)
        fitted.fit(X, y, eval_set=[(new, other)], verbose=False).save_model(file)
    new.to_csv("new.csv", index=False)
    run("import", file, "-o", "m.forest", "--label", "y", "--check", "new.csv")
    for model in (rf_sql.load("m.forest"), rf_sql.import_model(fitted)):
        assert_same_answers(model, fitted, new, new, 1e-5)


def test_a_pickle_needs_trust(run):
    joblib.dump(fitted_with_rows("one-hot forest", 2)[0], "m.bin")
    run("import", "m.bin", "-o", "m.forest", fails="--trust-pickle")
    run("import", "m.bin", "-o", "m.forest", "--trust-pickle")
    assert "colour" in run("describe", "m.forest").output
    run("import", "m.forest", "-o", "other.forest", fails="no model that rf_sql can import")


def test_a_dropped_column_is_not_needed_and_booleans_are_levels():
    X, y = rows(0, 2)
    X["flag"] = X["size"] > 0
    steps = make_column_transformer((preprocessing.OneHotEncoder(), ["flag", "colour"]))
    fitted = make_pipeline(steps, ensemble.RandomForestClassifier(3)).fit(X, y)
    assert_same_answers(rf_sql.import_model(fitted), fitted, X, X[["flag", "colour"]], 1e-9)


def test_a_model_that_differs_from_its_trees_is_refused():
    class Doubled(ensemble.RandomForestRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    X, y = rows(0, 0)
    with pytest.raises(RfSqlError, match="differs from the original"):
        rf_sql.import_model(Doubled(2).fit(X[NUMBERS], y))


@pytest.mark.parametrize(
    ("unfitted", "message"),
    [
        (lightgbm.LGBMRegressor(n_estimators=2, linear_tree=True, verbose=-1), "linear leaves"),
        (
            lightgbm.LGBMRegressor(
                n_estimators=2, objective=lambda y, p: (p - y, y * 0 + 1), verbose=-1
            ),
            "custom",
        ),
        (xgboost.XGBRegressor(n_estimators=2, booster="gblinear"), "gblinear"),
        (xgboost.XGBClassifier(n_estimators=2, objective="binary:hinge"), "binary:hinge"),
        (
            make_pipeline(filled(preprocessing.Normalizer()), ensemble.ExtraTreesRegressor(2)),
            "Normalizer",
        ),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(unfitted, message):
    X, y = rows(0, 2)
    with pytest.raises(RfSqlError, match=message):
        rf_sql.import_model(unfitted.fit(X[NUMBERS], y))


def test_na_is_a_level_in_a_table_and_missing_in_a_text_file(tmp_path):
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    from sklearn.tree import DecisionTreeRegressor

    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    rows = pd.DataFrame({"x": ["a"] * 5 + ["b", "c"]})
    original = make_pipeline(*steps, DecisionTreeRegressor()).fit(rows, [9] * 5 + [1, 1])
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(original))
    command = ["import", tmp_path / "m.pkl", "--trust-pickle", "-o", tmp_path / "m.forest"]
    subprocess.run([sys.executable, "-m", "rf_sql", *command], check=True)
    model, new = rf_sql.load(tmp_path / "m.forest"), pd.DataFrame({"x": ["NA", "", "a"]})
    assert model.predict(new).tolist() == original.predict(new).tolist() == [1, 1, 9]
    (tmp_path / "new.csv").write_text("x,n\nNA,1\n,2\nb,3\n")
    assert model.predict(tmp_path / "new.csv").tolist() == [9, 9, 1]
    empty = pd.DataFrame({"x": pd.array([None] * 3, "string")})
    assert len(model.drift(empty, fail_over=0.25)) == 1
