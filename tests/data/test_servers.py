"""PostgreSQL and SQLite as the place where the rows are."""

import sqlite3
from contextlib import closing

import engines
import pyarrow as pa
import pytest
from samples import mixed

import rf_sql
from rf_sql import RfSqlError

SETTINGS = ["--label", "y", "--n-estimators", 5, "-o", "m.forest"]


def test_a_sqlite_file_and_connection(run):
    with closing(sqlite3.connect("shop.db")) as con:
        mixed().to_pandas().to_sql("given", con, index=False)
        run("train", "given", "--db", "shop.db", *SETTINGS)
        model = rf_sql.train("SELECT * FROM given;", "y", con=con, n_estimators=5)
        assert model.digest == rf_sql.load("m.forest").digest
        assert model.verify("given", con=con).rows == 400
        wrong = model.with_threshold(0.9).to_sql("given", "sqlite")
        assert not model.verify(con=con, sql=wrong)
    assert "matches" in run("verify", "m.forest", "given", "--db", "shop.db").output
    run("score", "m.forest", "given", "--db", "shop.db", "-o", "shop.db", fails="")
    run("score", "m.forest", "given", "--db", "shop.db", "--into", "t", fails="only read")
    run("evaluate", "m.forest", "absent", "--db", "shop.db", fails="no such table")


@pytest.fixture(scope="module")
def server():
    with engines.postgres_server() as con:
        engines.load_postgres(con, mixed())
        con.execute(
            "CREATE TYPE hue AS ENUM ('red', 'green', 'blue', 'Blue-ish', 'grey', 'pink', 'teal');"
            "ALTER TABLE given ALTER size TYPE real, ALTER count TYPE numeric(9, 2),"
            "  ALTER colour TYPE hue USING colour::hue;"
            "CREATE USER guest PASSWORD 's3cr3t';"
            "GRANT SELECT (size, count, colour, flag, seen) ON given TO guest"
        )
        yield con


def url(server, user="tester"):
    return f"postgresql://{user}@127.0.0.1:{server.info.port}/postgres"


@pytest.mark.engines
def test_a_postgres_url_and_connection(run, server):
    run("train", "given", "--db", url(server), *SETTINGS)
    model, rows = rf_sql.load("m.forest"), mixed()
    rows = rows.set_column(0, "size", rows["size"].cast(pa.float32()))
    assert rf_sql.train("public.given", "y", con=server, n_estimators=5).digest == model.digest
    assert model.evaluate("given", con=server) == model.evaluate(rows)
    assert model.verify("given", con=server)
    assert (
        "400 given"
        in run("verify", "m.forest", "given", "--db", url(server, "guest:s3cr3t")).output
    )


@pytest.mark.engines
@pytest.mark.parametrize(
    ("user", "data", "message"),
    [
        ("guest:wr0ng", "given", "password authentication failed"),
        ("guest:wr0ng%zz", "given", "Cannot connect"),
        ("guest:wr0ng@wr0ng", "given", "%40"),
        ("guest:s3cr3t", "given", "permission denied"),
        ("tester", "SELECT pg_terminate_backend(pg_backend_pid()) AS y", "Cannot read"),
        ("tester", "SELECT * FROM given FOR UPDATE", "read-only"),
    ],
)
def test_failures_are_clear_and_keep_the_password(run, server, user, data, message):
    error = run("train", data, "--db", url(server, user), *SETTINGS, fails=message).stderr
    assert "wr0ng" not in error
    assert "s3cr3t" not in error


@pytest.mark.engines
def test_a_users_connection_is_only_read_and_stays_usable(server):
    with pytest.raises(RfSqlError, match="read-only"):
        rf_sql.train("SELECT * FROM given FOR UPDATE", "y", con=server)
    server.execute("CREATE TEMP TABLE still_writable (x int)")
