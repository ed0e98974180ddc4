"""What 0.2.0 stored opens whole, with the same predictions and the same digest.

Commit 6bccbc7 wrote the files in format1/, with its own answers. They must never be regenerated.
"""

import gzip
import json
import pickle
from pathlib import Path

import duckdb
import numpy as np
import pytest
from samples import mixed

import rf_sql
from rf_sql.storage import container

FIXTURES = Path(__file__).with_name("format1")
INSTALLED = {"binary": "binary", "multiclass": "multiclass", "regression": "ops.regression"}
PREDICT = (
    "SELECT predicted_y, (SELECT prob FROM UNNEST(predicted_y_probs) WHERE label = 'yes') "
    "FROM ML.PREDICT(MODEL ops.transformed, TABLE given)"
)


def unzipped(name):
    return gzip.decompress((FIXTURES / f"{name}.gz").read_bytes())


EXPECTED = json.loads(unzipped("expected.json"))


@pytest.fixture
def con(tmp_path):
    (tmp_path / "old.duckdb").write_bytes(unzipped("released.duckdb"))
    with duckdb.connect(tmp_path / "old.duckdb") as con:
        yield con


def assert_scores(rows, expected):
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, expected, strict=True):
        assert list(row[-len(wanted) :]) == [
            pytest.approx(own, rel=1e-9) if isinstance(own, float) else own for own in wanted
        ]


@pytest.mark.parametrize("kind", INSTALLED)
def test_a_file_and_an_installed_model_are_unchanged(kind, con):
    expected, from_file = EXPECTED[kind], rf_sql.load(FIXTURES / f"{kind}.forest")
    from_file.save(path := Path(con.sql("CALL duckdb_databases()").fetchall()[0][2] + ".forest"))
    for model in (from_file, rf_sql.load_installed(con, INSTALLED[kind]), rf_sql.load(path)):
        facts = model.describe()
        facts["oob_levels_off_at"] = expected["describe"]["oob_levels_off_at"]  # not a stored fact
        for name, value in expected["describe"].items():
            assert value == (
                {key: facts[name][key] for key in value} if name == "parameters" else facts[name]
            )
        for route in ({"layout": "case"}, {"layout": "table"}, {"engine": "native"}):
            assert_scores(model.score("given", con=con, **route).fetchall(), expected["scores"])
    assert_scores(con.execute(f"FROM {INSTALLED[kind]}(given)").fetchall(), expected["scores"])
    again = from_file.oob_predictions(f"trained_{kind}", con=con).project("predicted_y")
    assert_scores(again.fetchall(), expected["oob"])


def test_digests_are_the_same_for_imported_and_adjusted_models():
    assert rf_sql.load(FIXTURES / "imported.forest").digest == EXPECTED["imported"]
    assert rf_sql.load(FIXTURES / "model.forest").digest == EXPECTED["first"]
    adjusted = rf_sql.load(FIXTURES / "binary.forest").with_threshold(0.6)
    assert adjusted.digest == EXPECTED["binary"]["overridden"]


@pytest.mark.parametrize("exported", [False, True])
def test_installed_models_are_found_and_installing_again_upgrades_them(exported, con, tmp_path):
    if exported:  # which loses the comments that 0.2.0 knew them by
        con.execute(f"EXPORT DATABASE '{tmp_path}/backup' (FORMAT parquet)")
        con = duckdb.connect()
        con.execute(f"IMPORT DATABASE '{tmp_path}/backup'")

    def listed():
        return [
            {key: own[key] for key in EXPECTED["installed"][0]}
            for own in rf_sql.list_installed(con)
        ]

    assert listed() == EXPECTED["installed"]
    for own in listed():
        model = rf_sql.load_installed(con, own["name"])
        model.install(con, own["name"], layout=own["layout"], replace=True)
    assert listed() == EXPECTED["installed"]
    tables = con.sql("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'rf_sql_models'")
    assert {name.split("_")[0] for (name,) in tables.fetchall()} == {"catalogue", "file", "nodes"}
    assert_scores(
        con.execute("FROM multiclass(given)").fetchall(), EXPECTED["multiclass"]["scores"]
    )
    assert_scores(rf_sql.bigquery.run(PREDICT, con=con).fetchall(), EXPECTED["bigquery"]["predict"])


def test_a_local_bigquery_model_keeps_its_transform_and_its_results(con):
    expected = EXPECTED["bigquery"]
    assert rf_sql.load_installed(con, "ops.transformed").digest == expected["digest"]
    assert_scores(rf_sql.bigquery.run(PREDICT, con=con).fetchall(), expected["predict"])
    evaluated = rf_sql.bigquery.run("SELECT * FROM ML.EVALUATE(MODEL ops.transformed)", con=con)
    assert_scores(evaluated.fetchall(), expected["evaluate"])


def test_pickled_estimators_predict_refit_and_pickle_again():
    old, expected = pickle.loads(unzipped("estimators.pickle")), EXPECTED["pickled"]
    X, frame = np.random.default_rng(0).normal(size=(60, 3)), mixed("binary", 40, 1).drop(["y"])
    for found in (old, pickle.loads(pickle.dumps(old))):
        classifier, regressor = found["classifier"], found["regressor"]
        assert classifier.predict_proba(frame.to_pandas()).tolist() == expected["classifier"]
        assert regressor.predict(X[:10]).tolist() == expected["regressor"]
        assert [classifier.model_.digest, regressor.model_.digest] == expected["digests"]
        assert classifier.oob_score_ == expected["oob_score"]
        assert classifier.model_.verify()
        from_file = rf_sql.load(FIXTURES / "binary.forest")
        assert container.to_bytes(found["model"]) == container.to_bytes(from_file)
        assert len(found["unfitted"].fit(X, X[:, 0])) == 7
    assert len(regressor.set_params(warm_start=True, n_estimators=5).fit(X, X[:, 0])) == 5


def test_an_old_model_never_calls_rows_held_out(con):
    model = rf_sql.load(FIXTURES / "binary.forest")
    assert model.evaluate("trained_binary", con=con)["trained_share"] is None
    assert "held-out" not in model.report("FROM trained_binary LIMIT 50", con=con)


def test_an_old_model_is_explained_and_checked_for_drift(con):
    model = rf_sql.load(FIXTURES / "regression.forest")
    rows = con.sql("FROM given LIMIT 50").to_arrow_table()
    for relation in (model.score(rows, contributions=True), model.explain(rows)):
        parts = relation.df().filter(regex="^(baseline|contribution_|shap_)")
        np.testing.assert_allclose(parts.sum(axis=1), model.predict(rows))
    drift = model.drift(rows).df().set_index("feature")
    assert drift.psi.isna().all()
    assert drift.missing["size"] == rows["size"].to_pandas().isna().mean()
    with pytest.raises(rf_sql.RfSqlError, match="no intervals"):
        model.score(rows, interval=0.9)


@pytest.mark.parametrize("name", INSTALLED.values())
def test_a_replacement_rolls_back_to_an_old_model(con, binary, name):
    before = rf_sql.load_installed(con, name).digest
    binary.install(con, name, replace=True, force=True)
    assert rf_sql.rollback(con, name) == before == rf_sql.load_installed(con, name).digest
