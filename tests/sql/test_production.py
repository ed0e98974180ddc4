"""A model's life in a database: versions, views, drift and nightly loads."""

import json

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import awkward, mixed, numbers
from sklearn.ensemble import RandomForestClassifier

import rf_sql
from rf_sql import RfSqlError


def shifted(kind="binary"):
    frame = mixed(kind, 3000, 1).to_pandas()
    frame.loc[::2, "colour"] = "mauve"
    return frame.assign(size=frame["size"] * 100 + 200)


def ask(path, sql):
    with duckdb.connect(path) as con:
        return con.execute(sql).fetchall()


@pytest.mark.parametrize("layout", ["case", "table"])
def test_the_whole_story(run, layout):
    first, second = (
        rf_sql.train(mixed(n_rows=2000), "y", n_estimators=n, max_depth=5) for n in (8, 9)
    )
    first.save("first.forest")
    second.save("second.forest")
    pq.write_table(mixed(seed=1), "today.parquet")
    shifted().to_parquet("later.parquet")
    ask(
        "shop.duckdb",
        "CREATE TABLE today AS FROM 'today.parquet'; CREATE TABLE later AS FROM 'later.parquet'",
    )
    where, ids = ["--db", "shop.duckdb"], "SELECT DISTINCT model_id FROM churn('today')"
    named = [*where, "--name", "churn"]

    run("install", "first.forest", *named, "--model-id", "--layout", layout)
    scored = ask("shop.duckdb", "FROM churn('today')")
    for _ in range(2):
        run("score", "first.forest", "today", *where, "--into", "log", "--append", "--model-id")
    run("score", "first.forest", "today", *where, "--into", "log", "--append", fails="model_id")
    assert ask("shop.duckdb", "SELECT count(*) FROM log") == [(800,)]

    drifted = "SELECT feature FROM churn_drift('{}') WHERE psi > 0.25 AND feature NOT LIKE 'pred%'"
    assert ask("shop.duckdb", drifted.format("today")) == []
    assert ask("shop.duckdb", drifted.format("later")) == [("size",), ("colour",)]
    run("drift", "first.forest", "today", *where, "--fail-over", 0.25)
    run("drift", "first.forest", "later", *where, "--fail-over", "unseen=0.3", fails="'colour'")

    run("install", "second.forest", *named, "--model-id", "--replace")
    current = "SELECT digest, replaces FROM rf_sql_models.catalogue WHERE retired_at IS NULL"
    assert ask("shop.duckdb", current) == [(second.digest, first.digest)]
    ask("shop.duckdb", "EXPORT DATABASE 'backup'")
    ask("copy.duckdb", "IMPORT DATABASE 'backup'")
    for path in ("shop.duckdb", "copy.duckdb"):
        assert ask(path, ids) == [(second.digest,)]
        run("rollback", "--db", path, "--name", "churn")
        assert ask(path, "FROM churn('today')") == scored
        assert ask(path, drifted.format("later")) == [("size",), ("colour",)]
        run("rollback", "--db", path, "--name", "churn", fails="no earlier")


def test_history_is_bounded_and_goes_with_the_model(con, binary):
    for threshold in range(1, 9):
        binary.with_threshold(threshold / 10).install(con, "m", layout="table", replace=True)
    assert con.sql("SELECT count(*) FROM rf_sql_models.catalogue").fetchall() == [(6,)]
    assert len(rf_sql.list_installed(con)) == 1
    for threshold in (0.7, 0.6):
        assert rf_sql.rollback(con, "m") == binary.with_threshold(threshold).digest
    rf_sql.uninstall(con, "m")
    assert not con.sql(
        "SELECT 1 FROM duckdb_tables() UNION SELECT 1 FROM duckdb_functions() WHERE NOT internal"
    ).fetchall()


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_view_is_not_broken_unless_forced(con, binary, in_transaction):
    con.from_arrow(mixed()).create("given")
    binary.install(con, "m", layout="table")
    con.execute("CREATE VIEW risky AS SELECT prob_y_yes FROM m('given')")
    before, other = (
        con.sql("FROM risky").fetchall(),
        rf_sql.train(mixed("regression"), "y", n_estimators=2),
    )
    binary.install(con, "m", replace=True, reasons=1)  # more columns do this view no harm
    for change in (
        lambda: other.install(con, "m", replace=True),
        lambda: rf_sql.uninstall(con, "m"),
    ):
        if in_transaction:
            con.begin()
        with pytest.raises(RfSqlError, match="risky"):
            change()
        if in_transaction:
            con.commit()
        assert con.sql("FROM risky").fetchall() == before
    other.install(con, "m", replace=True, force=True)
    assert rf_sql.load_installed(con, "m").digest == other.digest


def test_an_attached_model_works_or_says_what_to_type(con, binary, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as shop:
        for layout in ("case", "table"):
            binary.install(shop, f"as_{layout}", layout=layout)
    con.from_arrow(mixed()).create("given")
    con.execute(f"ATTACH '{tmp_path}/shop.duckdb' AS other")
    scored = con.sql("FROM other.as_case('given')").fetchall()
    assert len(con.sql("FROM other.as_case_drift('given')").fetchall()) == 6
    with pytest.raises(duckdb.CatalogException, match="USE that_database"):
        con.sql("FROM other.as_table('given')")
    assert con.execute("USE other; FROM as_table('memory.given')").fetchall() == scored


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_every_form_of_drift_gives_the_same_figures(con, kind):
    training, later = mixed(kind, 3000).to_pandas(), shifted(kind)
    model = rf_sql.train(training, "y", n_estimators=50, max_depth=6)
    con.from_df(later).create("later")
    model.install(con, "m")
    found = model.drift("later", con=con).df().set_index("feature")
    for sql in ("FROM m_drift('later')", model.drift_sql("later")):
        np.testing.assert_allclose(con.sql(sql).df().set_index("feature"), found)
    assert list(found.index) == [*training.columns[:-1], "predicted_y"]
    assert found.unseen["colour"] == 0.5
    assert found.missing["size"] == pytest.approx(later["size"].isna().mean())
    assert found.training_missing["size"] == pytest.approx(training["size"].isna().mean())
    outside = (later["size"] < training["size"].min()) | (later["size"] > training["size"].max())
    assert found.out_of_range["size"] == pytest.approx(outside.mean())
    now, usual = (own.flag.value_counts(normalize=True, dropna=False) for own in (later, training))
    assert found.psi["flag"] == pytest.approx(((now - usual) * np.log(now / usual)).sum())
    assert found.psi["predicted_y"] > 0.25 > 3 * model.drift(mixed(kind, 3000, 2)).df().psi.max()
    failing = con.sql(model.drift_sql("later", fail_over=0.25)).df().feature
    assert list(failing) == ["size", "colour", "predicted_y"]


def test_drift_gives_what_is_known_of_an_imported_model():
    model = rf_sql.import_model(RandomForestClassifier(2).fit(*numbers(n_features=3)))
    rows = pa.table({"x0": [1.0, None], "x1": [1.0, 2.0], "x2": [np.nan, np.nan]})
    frame = model.drift(rows).df()
    assert frame.missing.tolist() == [0.5, 0, 1]
    assert frame[["psi", "out_of_range", "training_missing"]].isna().all(axis=None)


def test_drift_with_awkward_names_and_with_no_rows(run):
    data = awkward()
    rf_sql.train(data, data.column_names[-1], n_estimators=3).save("m.forest")
    pq.write_table(data, "all.parquet")
    pq.write_table(data[:0], "none.parquet")
    rows = json.loads(run("drift", "m.forest", "all.parquet", "--json").stdout)["drift"]
    assert [own["feature"] for own in rows[:-1]] == data.column_names[:-1]
    assert max(own["psi"] for own in rows[:-1]) < 1e-9
    run("drift", "m.forest", "none.parquet", "--fail-over", 0.25, fails="no rows")
