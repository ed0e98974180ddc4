"""Queries, literals and names, beside Google's reference engine; and what that engine lacks."""

from datetime import UTC, date, datetime

import duckdb
import pytest
from googlesql import ERROR, REFUSED, is_same, locally, on_reference

PEOPLE = """WITH people AS (
  SELECT * FROM UNNEST([
    STRUCT(1 AS id, 'a' AS team, 2.5 AS pay, [1, 2] AS marks, STRUCT('x' AS town, 3 AS floor) AS home),
    (2, 'a', NULL, [], ('y', NULL)), (3, 'b', -1.0, [5], ('x', 1)), (4, NULL, CAST('nan' AS FLOAT64), NULL, NULL)])
), teams AS (SELECT 'a' AS team, 10 AS size UNION ALL SELECT 'c', 20)
"""
EXPRESSIONS = r"""
EXTRACT(WEEK FROM DATE '2023-01-01')
CAST(CAST(2.5 AS FLOAT64) AS INT64), CAST(-0.5 AS INT64)
CAST(DATE_ADD(DATE '2024-01-01', INTERVAL 1 DAY) AS STRING)
0.1 + 0.2, 7 / 2, 2147483647 + 1, -9223372036854775808, 0x1F, 1e3, .5, - - 2, 2 * 3 + 4 * 5 - 6 / 3
NULL, CONCAT('a', NULL), COALESCE(NULL, 1, 2.5), IF(NULL, 1, 2), [NULL, 1][OFFSET(0)]
'a\nb\x41\u00e9\101', r'\d\\', "it's", '''two''', 'a' || 'b' || 'c', b'ab'
1 != 2, 1 <> 1, 1 IS NOT DISTINCT FROM NULL, NULL IS NULL, TRUE IS NOT FALSE, NOT 1 = 2 AND TRUE OR NULL
2 NOT IN (1, NULL), 2 NOT BETWEEN 1 AND 3, 'ab' NOT LIKE 'a_', 'a%' LIKE r'a\%', 'ab' LIKE ANY ('x', 'a%')
CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END, CASE WHEN FALSE THEN 1 / 0 ELSE 2 END, IF(TRUE, 1, ERROR('no'))
DATE '2024-01-02' > '2024-01-01', TIMESTAMP '2024-01-02' = '2024-01-02 00:00:00', DATE '2024-01-02' IN ('2024-01-02')
DATE_DIFF('2024-03-01', '2024-01-31', MONTH), DATE_ADD('2024-01-31', INTERVAL -1 + 2 MONTH), TIMESTAMP_SUB('2024-01-31', INTERVAL 1 HOUR)
DATE '2024-01-02' + 1, DATE '2024-01-02' + INTERVAL 1 DAY, DATE_TRUNC(DATE '2024-05-05', WEEK(MONDAY))
NUMERIC '1.5' * 2, NUMERIC '1' / 3, NUMERIC '1.5' + 0.25, CAST(1.1 AS NUMERIC), ROUND(NUMERIC '2.345', 2)
ROUND(2.675, 2), ROUND(0.125, 2), ROUND(1234.5, -2), ROUND(-2.5), TRUNC(0.29, 2), MOD(-7, 2), DIV(-7, 2)
[1, 2.5], ARRAY<STRING>[], ARRAY[1], [1, 2][SAFE_OFFSET(2)], [1, 2][1], SPLIT('a b', ' ')[SAFE_ORDINAL(2)]
STRUCT(1 AS a, 'x' AS b).b, (1, 'x'), STRUCT<a FLOAT64, b DATE>(1, '2024-01-02'), [STRUCT(1 AS a), STRUCT(2.5)]
GENERATE_ARRAY(0, 1, 0.1), GENERATE_ARRAY(5, 1, -2), GENERATE_DATE_ARRAY('2024-01-31', '2024-04-30', INTERVAL 1 MONTH)
TO_JSON_STRING(STRUCT(1 AS a, 2.0 AS b, 'é"\n' AS c, [DATE '2024-01-02'] AS d, NULL AS e, TRUE, ARRAY<INT64>[] AS f))
FARM_FINGERPRINT('1footrue'), MOD(ABS(FARM_FINGERPRINT(CAST(TIMESTAMP '2024-01-02 03:04:05' AS STRING))), 10)
SAFE.LOG(SQRT(4) - 2), SAFE_DIVIDE(1, 0), SAFE_CAST('1.5' AS INT64), SAFE.PARSE_DATE('%Y%m%d', 'x'), SAFE.SUBSTR('a', 1, -1)
ARRAY(SELECT x * 2 FROM UNNEST([3, 1, 2]) AS x ORDER BY x DESC LIMIT 2), ARRAY(SELECT 1 FROM UNNEST([1]) WHERE FALSE)
(SELECT AS STRUCT 1 AS a, 2 AS b).a, EXISTS(SELECT 1), 1 IN (SELECT 1.0), (SELECT 1 FROM UNNEST([1]) WHERE FALSE)
JSON_VALUE('{"a1": 19.90}', '$.a1'), JSON_VALUE(r'["x\"1.0", -1e3]', '$[1]'), JSON_VALUE(r'["x\"1.0\\", 2]', '$[0]'), JSON_VALUE('1.0'), JSON_VALUE('[true]', '$[0]')
SUBSTR('abc', 9223372036854775807, 2), SUBSTR('abc', 2, 9223372036854775807), TIME_SUB(TIME '01:02:03', INTERVAL 9223372036854775807 MINUTE)
(SELECT AS STRUCT CORR(x, y), COVAR_POP(x, y) FROM UNNEST([STRUCT(1.0 AS x, 2.0 AS y), (2.0, 5.0), (NULL, CAST('inf' AS FLOAT64))]))
SAFE.TIMESTAMP_SUB(TIMESTAMP '2024-01-31', INTERVAL 2147483648 MINUTE), UNIX_MICROS(TIMESTAMP_ADD(TIMESTAMP '9999-12-31 23:59:59.999998', INTERVAL 1 MICROSECOND))
SPLIT('', ''), TRUNC(1e308, -400), ROUND(1e308, -400), PARSE_TIMESTAMP('%s', '1', CAST(NULL AS STRING)), FORMAT_DATE('%G', DATE '0001-01-01')
GENERATE_ARRAY(NUMERIC '123456789012', 0, NUMERIC '0.000000001'), SAFE.GENERATE_ARRAY(1, 1000000000000) IS NULL, SAFE.GENERATE_TIMESTAMP_ARRAY('2000-01-01', '2024-01-01', INTERVAL 1 MICROSECOND) IS NULL
CURRENT_DATE = CURRENT_DATE('UTC'), DATE(CURRENT_TIMESTAMP) = CURRENT_DATE(), RAND() < 1, LENGTH(GENERATE_UUID())
""".strip().splitlines()
QUERIES = """
SELECT * EXCEPT (marks, home) REPLACE (id * 2 AS id) FROM people ORDER BY pay DESC
SELECT id, pay FROM people ORDER BY 2, 1 LIMIT 3 OFFSET 1
SELECT id FROM people WHERE pay > 0 OR pay = pay ORDER BY team NULLS LAST, id DESC
SELECT p.home.*, home.town AS t, p.id FROM people AS p ORDER BY id
SELECT TO_JSON_STRING(t) FROM teams AS t ORDER BY 1
SELECT team, COUNT(*) AS n, COUNTIF(pay > 0), SUM(id) / COUNT(*) FROM people GROUP BY team HAVING n > 0 ORDER BY n, team
SELECT DIV(id, 2) AS id, MAX(team) FROM people GROUP BY id ORDER BY id
SELECT CAST(SAFE_DIVIDE(id, 3) AS INT64), SAFE_DIVIDE(SUM(id), COUNT(*)) FROM people GROUP BY CAST(SAFE_DIVIDE(id, 3) AS INT64) ORDER BY 1
SELECT SAFE_CAST(team AS INT64) AS k, 'all' AS c, 7 AS seven, COUNT(*) FROM people GROUP BY k, c, seven ORDER BY c
SELECT team, id > 1 AS late, SUM(id) FROM people GROUP BY ALL ORDER BY 1, 2
SELECT team, SUM(id), GROUPING(team) FROM people GROUP BY ROLLUP (team) ORDER BY 2, 1, 3
SELECT DISTINCT team FROM people ORDER BY team DESC
SELECT * EXCEPT (marks, home) FROM people FULL JOIN teams USING (team) ORDER BY id
SELECT team, size, p.id FROM people p RIGHT JOIN teams t USING (team) ORDER BY id
SELECT id, size FROM people LEFT JOIN (teams CROSS JOIN (SELECT 1 AS one)) ON people.team = teams.team AND one = id ORDER BY 1
SELECT id, m, place FROM people, UNNEST(marks) AS m WITH OFFSET AS place ORDER BY id, m
SELECT id, m FROM people LEFT JOIN UNNEST(marks) m ORDER BY id, m
SELECT id, m FROM people p, p.marks m ORDER BY id, m
SELECT id, (SELECT SUM(m + id) FROM UNNEST(marks) m WHERE m > 1), 1 IN UNNEST(marks) FROM people ORDER BY id
SELECT id, ARRAY(SELECT AS STRUCT m, id FROM UNNEST(marks) m ORDER BY m DESC) FROM people ORDER BY id
SELECT id FROM people p WHERE NOT EXISTS (SELECT 1 FROM teams t WHERE t.team = p.team) ORDER BY 1
SELECT x.id, x FROM (SELECT AS STRUCT id, team FROM people) x ORDER BY 1
SELECT id, SUM(id) OVER w, AVG(id) OVER (w ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING), RANK() OVER (ORDER BY pay) FROM people WINDOW w AS (PARTITION BY team ORDER BY id) ORDER BY id
SELECT id, COUNT(*) OVER (ORDER BY id RANGE BETWEEN 2 PRECEDING AND CURRENT ROW), SUM(id) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) FROM people ORDER BY id
SELECT team, SUM(id) / SUM(SUM(id)) OVER () FROM people GROUP BY 1 ORDER BY 1
SELECT id, ROW_NUMBER() OVER (PARTITION BY team ORDER BY id DESC) AS r FROM people WHERE TRUE QUALIFY r = 1 ORDER BY id
SELECT STRING_AGG(DISTINCT team, '-' ORDER BY team DESC), ARRAY_AGG(home ORDER BY id LIMIT 1)[OFFSET(0)].town, ANY_VALUE(team HAVING MIN id), COUNT(DISTINCT team) FROM people
SELECT id, NULL AS x FROM people UNION ALL SELECT 0.5, 'a' ORDER BY id LIMIT 2
(SELECT team FROM people) EXCEPT DISTINCT (SELECT team FROM teams) ORDER BY 1
SELECT team FROM people INTERSECT DISTINCT SELECT team FROM teams
SELECT * FROM (SELECT id, team, id > 1 AS late FROM people) PIVOT (SUM(id) AS s, COUNT(*) AS n FOR team IN ('a', 'b' AS other)) ORDER BY late
SELECT * FROM (SELECT id, id * 2 AS a, NULLIF(id, 1) AS b FROM people) UNPIVOT (v FOR k IN (a, b AS 'second')) ORDER BY id, k
SELECT * FROM (WITH people AS (SELECT MAX(id) AS id FROM people) SELECT id FROM people)
FROM people |> WHERE id > 1 |> AGGREGATE SUM(id) AS s GROUP BY team |> ORDER BY s
""".strip().splitlines()
MISTAKES = """
SELECT 1 / 0
SELECT 9223372036854775807 + 1
SELECT 9223372036854775808
SELECT 1e308 * 10
SELECT [1][OFFSET(1)]
SELECT 1 = '1'
SELECT IF(1, 2, 3)
SELECT COALESCE(1, 'a')
SELECT CAST(TRUE AS FLOAT64)
SELECT MOD(1.5, 2)
SELECT DATE '2024-02-30'
SELECT DATE '2024-01-01' < TIMESTAMP '2024-01-01'
SELECT DATE(TIMESTAMP '2024-01-01', 'Nowhere')
SELECT REGEXP_EXTRACT('a', '(a)(b)')
SELECT SAFE.LOG(1 / 0)
SELECT ERROR('stop')
SELECT (SELECT id FROM people)
SELECT id + 1 AS next, next + 1 FROM people
SELECT id AS k FROM people WHERE k = 1
SELECT team FROM people, teams
SELECT id, COUNT(*) FROM people
SELECT SUM(team) FROM people
SELECT ROW_NUMBER() FROM people
SELECT SUM(id) OVER (PARTITION BY pay) FROM people
SELECT * EXCEPT (absent) FROM people
SELECT id FROM people UNION ALL SELECT team FROM teams
SELECT id FROM people UNION SELECT 1
SELECT 1 FROM people JOIN teams
SELECT 5 % 2
SELECT 1::STRING
SELECT 'it''s'
SELECT 1 == 1
""".strip().splitlines()


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as connection:
        yield connection.execute(
            "SET TimeZone = 'Asia/Tokyo'; SET default_null_order = 'nulls_last'"
        )


@pytest.mark.parametrize(
    "sql",
    [f"SELECT {own}" for own in EXPRESSIONS]
    + [PEOPLE + own for own in QUERIES]
    + [
        "WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 4) SELECT * FROM n ORDER BY i"
    ],
    ids=lambda sql: sql.removeprefix(PEOPLE)[:60],
)
def test_values_and_types_are_the_reference_engines(sql, con):
    ours, theirs = locally(sql, con), on_reference(sql)
    assert theirs != ERROR
    assert is_same(ours, theirs), f"{ours}, not {theirs}"


@pytest.mark.parametrize("sql", MISTAKES)
def test_an_error_is_an_error(sql, con):
    assert on_reference(PEOPLE + sql) == ERROR
    assert locally(PEOPLE + sql, con) in (ERROR, REFUSED)


@pytest.mark.parametrize(
    ("expression", "name"),
    [
        ("SOUNDEX('a')", "SOUNDEX"),
        ("NET.HOST('a')", "NET.HOST"),
        ("NO_SUCH(1)", "NO_SUCH"),
        ("CAST(1 AS BIGNUMERIC)", "BIGNUMERIC"),
        ("FORMAT_DATE('%C', CURRENT_DATE)", "%C"),
        ("@@project_id", "project_id"),
        ("(SELECT SUM(x HAVING MAX x) FROM UNNEST([1]) x)", "SUM with HAVING"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(expression, name, local_bigquery):
    with pytest.raises(ValueError, match=f"{name}.* not available locally"):
        local_bigquery.run(f"SELECT {expression}")


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("APPROX_QUANTILES(x, 2)", [1, 1, 10]),
        ("APPROX_COUNT_DISTINCT(x)", 5),
        ("APPROX_TOP_COUNT(x, 1)", [{"value": 1, "count": 5}]),
        ("MAX_BY(-x, x)", -10),
        ("ST_DISTANCE(ST_GEOGPOINT(0, 0), ST_GEOGPOINT(0, 1))", pytest.approx(111195.1011774839)),
        ("ST_ASTEXT(ST_SNAPTOGRID(ST_GEOGPOINT(1.234, -2.345), 0.1))", "POINT(1.2 -2.3)"),
        ("CONCAT(1, '-', DATE '2024-01-02', '-', 2.0)", "1-2024-01-02-2"),
        (
            "PARSE_TIMESTAMP('%F %T', '2024-01-02 03:04:05')",
            datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC),
        ),
        ("FORMAT_TIME('%k|%l', TIME '13:00:00')", "13| 1"),
        ("DATE(SUBSTR('2024-01-02 x', 1, 10))", date(2024, 1, 2)),
    ],
)
def test_what_the_reference_engine_lacks(expression, value, local_bigquery):
    sql = f"SELECT {expression} AS found FROM UNNEST([1, 1, 1, 1, 1, 4, 6, 7, 10]) x LIMIT 1"
    assert local_bigquery.run(sql) == [{"found": value}]


def test_a_random_argument_is_drawn_once(local_bigquery):
    sql = "SELECT DISTINCT CAST(GREATEST(FLOOR(RAND() * 2), 0) AS STRING) AS x FROM UNNEST(GENERATE_ARRAY(1, 500))"
    assert sorted(row["x"] for row in local_bigquery.run(sql)) == ["0", "1"]


def test_long_chains_of_arithmetic(local_bigquery):
    total = " + ".join(["x / 2"] * 120)
    assert local_bigquery.run(f"SELECT SUM({total}) AS s FROM UNNEST([1.0]) x") == [{"s": 60}]
