"""What scripts do round their models: variables, tables, views and changes to rows."""

import inspect
import subprocess
import sys
from datetime import date

import pytest

import rf_sql
from rf_sql import RfSqlError

ROWS = [{"id": 1, "team": "a"}, {"id": 2, "team": "b"}, {"id": 3, "team": None}]


@pytest.fixture
def values(local_bigquery):
    """The first column of a script's result."""
    local_bigquery.load("prod.d.t", ROWS)
    return lambda sql, **given: [
        next(iter(row.values())) for row in local_bigquery.run(sql, **given)
    ]


@pytest.mark.parametrize(
    ("script", "wanted"),
    [
        ("DECLARE n INT64 DEFAULT (SELECT MAX(id) FROM d.t); SET n = n * 2; SELECT n", [6]),
        ("DECLARE a, b FLOAT64; SET (a, b) = (1, 2); SELECT a / b", [0.5]),
        ("DECLARE id INT64 DEFAULT 9; SELECT id FROM d.t ORDER BY id", [1, 2, 3]),
        ("DECLARE day DATE DEFAULT '2024-01-31'; SELECT day + 1", [date(2024, 2, 1)]),
        ("DECLARE n INT64 DEFAULT 0; WHILE n < 3 DO SET n = n + 1; END WHILE; SELECT n", [3]),
        ("IF 1 > 2 THEN SELECT 'a'; ELSEIF TRUE THEN SELECT 'b'; ELSE SELECT 'c'; END IF", ["b"]),
        ("BEGIN ASSERT (SELECT COUNT(*) FROM d.t) = 3 AS 'three'; SELECT 1; END", [1]),
        ("EXECUTE IMMEDIATE FORMAT('SELECT id + %d FROM d.t WHERE id = 1', 4)", [5]),
        ("CREATE TABLE d.u (x FLOAT64) AS SELECT id FROM d.t; SELECT SUM(x) FROM d.u", [6.0]),
        (
            "CREATE TABLE d.u PARTITION BY day CLUSTER BY id OPTIONS (description = 'x') "
            "AS SELECT id, CURRENT_DATE() AS day FROM d.t; SELECT COUNT(*) FROM d.u",
            [3],
        ),
        (
            "CREATE TABLE IF NOT EXISTS ml.s (p INT64); INSERT INTO ml.s (p) VALUES (2); "
            "SELECT p FROM ml.s",
            [2],
        ),
        ("CREATE TEMP TABLE u AS SELECT 7 AS x; SELECT x FROM u", [7]),
        ("CREATE TEMP FUNCTION twice(x ANY TYPE) AS (x * 2); SELECT twice(4)", [8]),
        ("CREATE FUNCTION d.half(x INT64) AS (x / 2); SELECT d.half(1)", [0.5]),
        (
            "CREATE VIEW d.v AS SELECT FARM_FINGERPRINT(team) AS h FROM d.t; "
            "DELETE FROM d.t WHERE id > 1; SELECT COUNT(*) FROM d.v",
            [1],
        ),
        ("INSERT d.t (id) VALUES (4), (5); SELECT SUM(id) FROM d.t", [15]),
        ("INSERT INTO d.t SELECT id + 3, team FROM d.t; SELECT COUNT(team) FROM d.t", [4]),
        ("UPDATE d.t SET id = id * 10 WHERE team = 'b'; SELECT MAX(id) FROM d.t", [20]),
        ("TRUNCATE TABLE d.t; SELECT COUNT(*) FROM d.t", [0]),
        (
            "MERGE d.t AS t USING (SELECT 3 AS id UNION ALL SELECT 4) AS s ON t.id = s.id "
            "WHEN MATCHED THEN UPDATE SET team = 'old' "
            "WHEN NOT MATCHED THEN INSERT (id, team) VALUES (s.id, 'new') "
            "WHEN NOT MATCHED BY SOURCE AND t.id = 1 THEN DELETE; "
            "SELECT team FROM d.t ORDER BY id",
            ["b", "old", "new"],
        ),
        ("ALTER TABLE d.t ADD COLUMN x STRING; SELECT COUNTIF(x IS NULL) FROM d.t", [3]),
        ("BEGIN TRANSACTION; DELETE d.t WHERE TRUE; ROLLBACK; SELECT COUNT(*) FROM d.t", [3]),
        ("SELECT CAST('20240131' AS DATE FORMAT 'YYYYMMDD')", [date(2024, 1, 31)]),
        ("SELECT SAFE_CAST('x' AS DATE FORMAT 'YYYY-MM-DD')", [None]),
        # Google's documentation gives this value.
        ("SELECT FARM_FINGERPRINT(CONCAT('1', 'foo', 'true'))", [-1541654101129638711]),
    ],
)
def test_a_construct(values, script, wanted):
    assert values(script) == wanted


def test_parameters(values):
    sql = "SELECT id FROM d.t WHERE id IN UNNEST(@ids) AND team = @team"
    assert values(sql, ids=[1, 2], team="b") == [2]
    with pytest.raises(RfSqlError, match="team"):
        values(sql, ids=[1])


def test_a_wildcard_reads_the_tables_that_it_matches(values, local_bigquery):
    for day in (1, 2, 3):
        local_bigquery.load(f"prod.d.events_2024010{day}", [{"n": day}])
    sql = "SELECT n FROM `prod.d.events_*` WHERE _TABLE_SUFFIX >= '20240102' ORDER BY n"
    assert values(sql) == [2, 3]


def test_two_projects_hold_two_tables(values):
    values("CREATE OR REPLACE TABLE `dev.d.t` AS SELECT * FROM `prod.d.t` LIMIT 1")
    assert [values(f"SELECT COUNT(*) FROM `{own}.d.t`") for own in ("prod", "dev")] == [[3], [1]]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("SELECT 1;\n\nASSERT 1 > 2 AS 'too few rows'", "(?s)too few rows.*line 3"),
        ("SELECT 1;\nSELECT\n  absent FROM d.t", "(?s)absent.*line 2: SELECT absent"),
        ("SET n = 1", "not been declared"),
        ("INSERT d.t (id) VALUES ('1')", "INT64"),
        ("DELETE FROM d.t", "WHERE"),
        ("CREATE TABLE d.t AS SELECT 1 AS x", "(?i)already exists"),
        ("DROP TABLE d.t; SELECT * FROM d.t", "Not found"),
    ],
)
def test_an_error_names_its_cause_and_statement(values, script, message):
    with pytest.raises(RfSqlError, match=message):
        values(script)


def test_a_file_is_loaded_with_its_types(local_bigquery, tmp_path):
    (tmp_path / "t.csv").write_text("n,x,day,ok\n1,0.5,2024-01-02,true\nNA,2,2024-01-03,false\n")
    local_bigquery.load("d.t", tmp_path / "t.csv")
    assert local_bigquery.run("SELECT * FROM d.t ORDER BY x") == [
        {"n": 1, "x": 0.5, "day": date(2024, 1, 2), "ok": True},
        {"n": None, "x": 2.0, "day": date(2024, 1, 3), "ok": False},
    ]


def test_the_plugin_costs_other_test_runs_nothing():
    heavy = "{'duckdb', 'numpy', 'pyarrow', 'sqlglot'}"
    code = f"import sys, rf_sql.pytest_plugin; sys.exit(len({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_public_signatures_can_be_inspected():
    assert "con" in inspect.signature(rf_sql.bigquery.run).parameters
    for name, method in inspect.getmembers(rf_sql.Model, inspect.isfunction):
        assert name.startswith("_") or "self" in inspect.signature(method).parameters
