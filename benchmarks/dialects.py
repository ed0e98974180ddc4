"""Times the compiled SQL beside orbital's on SQLite and PostgreSQL, and by itself on Spark."""

import sqlite3
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
from common import parser, race, show
from scoring import alerts, orbital_export, sklearn_forest

import rf_sql

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import engines


def compare(
    dialect: str, forest: Any, execute: Callable[[str], Any], repeats: int
) -> dict[str, Any]:
    def timed(sql: str) -> Callable[[], Any]:
        return lambda: (
            execute("DROP TABLE IF EXISTS scored"),
            execute(f"CREATE TABLE scored AS {sql}"),
        )

    ours = timed(rf_sql.from_sklearn(forest).to_sql("given", dialect))
    try:
        theirs, _ = orbital_export(forest, dialect)
        seconds = race({"rf_sql": ours, "orbital": timed(theirs)}, repeats)
    except Exception as error:
        failure = {"orbital fails": str(error)[:50]}
        return {"engine": dialect} | race({"rf_sql": ours}, repeats) | failure
    return {"engine": dialect} | seconds | {"x orbital": seconds["orbital"] / seconds["rf_sql"]}


def main() -> None:
    repeats = parser(__doc__).parse_args().repeats
    forest = sklearn_forest(alerts(), max_depth=8)
    rows = alerts(100_000, seed=1).frame.drop(columns="incident")
    lite = sqlite3.connect(":memory:")
    rows.to_sql("given", lite, index=False)
    found = [compare("sqlite", forest, lite.execute, repeats)]
    with engines.postgres_server() as con:
        engines.load_postgres(con, pa.Table.from_pandas(rows))
        found.append(compare("postgres", forest, con.execute, repeats))
    with engines.spark_session() as spark, tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(f"{folder}/given.parquet")
        spark.read.parquet(f"{folder}/given.parquet").createOrReplaceTempView("given")

        def written(layout: str) -> Callable[[], Any]:
            sql = rf_sql.from_sklearn(forest).to_sql("given", "spark", layout)
            return lambda: spark.sql(sql).write.parquet(f"{folder}/scored", "overwrite")

        written("auto")()  # the JVM's first query is far slower than any other
        seconds = race({"rf_sql": written("auto"), "as CASE": written("case")}, repeats, False)
        found.append({"engine": "spark"} | seconds)
    show("100 trees of depth 8 on 100,000 rows, in seconds", found)


if __name__ == "__main__":
    main()
