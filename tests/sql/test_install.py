"""Models stored in a database."""

import duckdb
import pytest
from parity import assert_matches_kernel
from samples import mixed

import rf_sql
from rf_sql import RfSqlError
from rf_sql.scoring import catalogue


def objects(con):
    macros = con.execute(
        "SELECT function_name FROM duckdb_functions() WHERE NOT internal"
    ).fetchall()
    return sorted(macros + con.execute("SELECT table_name FROM duckdb_tables()").fetchall())


@pytest.mark.parametrize("layout", ["case", "table"])
@pytest.mark.parametrize("name", ["churn", "ops.churn"])
def test_a_model_works_after_moving_and_reopening_read_only(binary, tmp_path, layout, name):
    with duckdb.connect(tmp_path / "a.duckdb") as con:
        con.from_arrow(mixed()).create("people")
        binary.install(con, name, layout=layout)
    with duckdb.connect(
        (tmp_path / "a.duckdb").rename(tmp_path / "b.duckdb"), read_only=True
    ) as con:
        assert_matches_kernel(binary, mixed(), con.execute(f"FROM {name}(people)").fetchall())
        assert (
            len(con.execute(f"WITH few AS (FROM people LIMIT 3) FROM {name}(few)").fetchall()) == 3
        )
        assert rf_sql.load_installed(con, name).to_sql("t") == binary.to_sql("t")
        assert [(own["name"], own["layout"]) for own in rf_sql.list_installed(con)] == [
            (name, layout)
        ]


def test_replacing_needs_asking_and_dropping_leaves_nothing(binary, con):
    other = rf_sql.train(mixed("regression"), "y", n_estimators=2)
    binary.install(con, "m", layout="table")
    with pytest.raises(RfSqlError, match="--replace"):
        other.install(con, "M")
    other.install(con, "m", replace=True)
    assert rf_sql.load_installed(con, "m").digest == other.digest
    rf_sql.uninstall(con, "m")
    assert objects(con) == []


@pytest.mark.parametrize("create", ["MACRO mine(t) AS TABLE SELECT 1", "MACRO mine(x) AS x + 1"])
def test_an_object_of_the_users_is_never_replaced(binary, con, create):
    con.execute(f"CREATE {create}")
    for attempt in (
        lambda: binary.install(con, "mine", replace=True),
        lambda: binary.register(con, "mine"),
        lambda: rf_sql.uninstall(con, "mine"),
        lambda: binary.install(con, "read_csv"),
    ):
        with pytest.raises(RfSqlError, match="did not create"):
            attempt()
    assert objects(con) == [("mine",)]


def test_an_attached_model_never_walks_the_trees_of_a_namesake(binary, con, tmp_path):
    with duckdb.connect(tmp_path / "other.duckdb") as other:
        rf_sql.train(mixed(seed=1), "y", n_estimators=10, max_depth=6).install(
            other, "m", layout="table"
        )
    binary.install(con, "m", layout="table")
    con.from_arrow(mixed()).create("people")
    con.execute(f"ATTACH '{tmp_path}/other.duckdb'")
    with pytest.raises(duckdb.Error, match=r"nodes_.* does not exist"):
        con.execute("FROM other.m(people)").fetchall()


def test_an_interrupted_install_leaves_the_previous_model(binary, con, monkeypatch):
    binary.install(con, "m", layout="table")
    before = objects(con)

    def interrupt(model):
        raise KeyboardInterrupt

    monkeypatch.setattr(catalogue, "to_bytes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        binary.with_threshold(0.1).install(con, "m", replace=True)
    assert objects(con) == before
    assert rf_sql.load_installed(con, "m").digest == binary.digest


def test_an_install_joins_the_callers_transaction(binary, con):
    con.begin()
    binary.install(con, "m")
    con.rollback()
    assert objects(con) == []
