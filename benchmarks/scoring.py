"""Times SQL scoring in DuckDB beside orbital and scikit-learn. Every time is a whole statement."""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
from common import RF_SQL, DataSet, data_sets, parser, race, run_process, show
from sklearn import ensemble
from sklearn.pipeline import Pipeline
from training import estimator

import rf_sql

_MULTICLASS_TREES = {"covertype50k": (5, 20, 100)}  # orbital stalls on the 26 classes of letter
_EXPORT_SECONDS = 240
_BOUNDED = """
import sys, duckdb, rf_sql
con = duckdb.connect(config={"memory_limit": "2GB", "temp_directory": sys.argv[3] + ".spill"})
rf_sql.load(sys.argv[1]).score(sys.argv[2], "sql", sys.argv[4], con=con).write_parquet(sys.argv[3])
"""


def alerts(n_rows: int = 5000, seed: int = 7) -> DataSet:
    from alerts import generate

    return DataSet("alerts", generate(n_rows, seed).to_pandas(), "incident", True).encoded()


def sklearn_forest(data: DataSet, **settings: Any) -> Any:
    train, _ = data.split()
    forest = estimator(ensemble, data, **settings)
    return forest.fit(train.drop(columns=data.label), train[data.label])


def orbital_export(forest: Any, dialect: str) -> tuple[str, float]:
    """orbital's SQL, and the seconds that it took to write."""
    import orbital

    started = time.perf_counter()
    types = {name: orbital.types.DoubleColumnType() for name in forest.feature_names_in_}
    parsed = orbital.parse_pipeline(Pipeline([("forest", forest)]), features=types)
    return orbital.export_sql("given", parsed, dialect=dialect), time.perf_counter() - started


def resampled(data: DataSet, n_rows: int) -> pd.DataFrame:
    rows = data.frame.sample(n_rows, replace=True, random_state=1)
    return rows.drop(columns=data.label).reset_index(drop=True)


def loaded(rows: pd.DataFrame, path: str = ":memory:") -> duckdb.DuckDBPyConnection:
    con = duckdb.connect(path)
    con.execute("SET enable_progress_bar = false")
    con.from_df(rows).create("given")
    return con


def into_table(con: duckdb.DuckDBPyConnection, sql: str) -> Any:
    return lambda: con.execute(f"CREATE OR REPLACE TEMP TABLE scored AS {sql}")


def beside_orbital(
    data: DataSet, rows: pd.DataFrame, repeats: int, **settings: Any
) -> dict[str, Any]:
    forest, con = sklearn_forest(data, **settings), loaded(rows)
    case = {"data": data.name, "forest": settings, "rows": len(rows)}
    with multiprocessing.get_context("spawn").Pool(1) as other:
        exporting = other.apply_async(orbital_export, [forest, "duckdb"])
        try:
            theirs, export = exporting.get(_EXPORT_SECONDS)
        except multiprocessing.TimeoutError:
            return case | {"orbital fails": f"no SQL after {_EXPORT_SECONDS} s"}
    ours = rf_sql.from_sklearn(forest).to_sql("given", layout="case")
    runners = {
        "compile": lambda: rf_sql.from_sklearn(forest).to_sql("given", layout="case"),
        "plan": lambda: con.execute(f"PREPARE planned AS {ours}"),
        "rf_sql": into_table(con, ours),
        "orbital": into_table(con, theirs),
        "sklearn": lambda: forest.predict_proba(rows),
    }
    seconds = race(runners, repeats)
    ratios = {
        "compile x": export / seconds["compile"],
        "x orbital": seconds["orbital"] / seconds["rf_sql"],
        "x sklearn": seconds["sklearn"] / seconds["rf_sql"],
    }
    return case | seconds | ratios


def default_forest(data: DataSet, n_rows: int, repeats: int, folder: Path) -> dict[str, Any]:
    forest, rows = sklearn_forest(data), resampled(data, n_rows)
    model, con = rf_sql.from_sklearn(forest), loaded(rows)
    predict = getattr(forest, "predict_proba", forest.predict)

    chosen = rf_sql.train(data.split()[0], data.label)

    def scored(engine: str, own: rf_sql.Model = model) -> None:
        con.execute("DROP TABLE IF EXISTS result")
        own.score("given", engine, con=con).create("result")

    def round_trip() -> None:
        fetched = con.table("given").df()
        found = pd.DataFrame(predict(fetched)).add_prefix("p")
        con.execute("DROP TABLE IF EXISTS result")
        con.from_df(fetched.join(found)).create("result")

    with loaded(rows[:1000], path := str(folder / f"{data.name}.duckdb")) as stored:
        model.install(stored, "forest")

    def installed() -> None:
        with duckdb.connect(path, read_only=True) as reopened:
            into_table(reopened, "FROM forest(given)")()

    runners = {
        "sklearn": lambda: predict(rows),
        "sql": lambda: scored("sql"),
        "default sql": lambda: scored("sql", chosen),
        "installed 1k": installed,
        "native": lambda: scored("native"),
        "round trip": round_trip,
    }
    seconds = race(runners, repeats)
    model.save(folder / "model.forest")
    rows.to_parquet(folder / "rows.parquet")
    files = folder / "model.forest", folder / "rows.parquet", "-o", folder / "out.parquet"
    ratios = {
        "sql / sklearn": seconds["sql"] / seconds["sklearn"],
        "default sql / sklearn": seconds["default sql"] / seconds["sklearn"],
        "native x": seconds["round trip"] / seconds["native"],
        "peak MB": run_process(*RF_SQL, "score", *files)[1],
    }
    return {"data": data.name, "nodes": model.forest.n_nodes} | seconds | ratios


def many_rows(n_rows: int, folder: Path, layout: str = "case", **settings: Any) -> dict[str, Any]:
    rf_sql.train(alerts().frame, "incident", classic=True, **settings).save(
        model := folder / "model.forest"
    )
    alerts(n_rows, seed=1).frame.to_parquet(rows := folder / "rows.parquet", row_group_size=122_880)
    seconds, peak = run_process(
        sys.executable, "-c", _BOUNDED, model, rows, folder / "out.parquet", layout
    )
    return {
        "forest": settings,
        "layout": layout,
        "rows": n_rows,
        "seconds": seconds,
        "peak MB": peak,
    }


def main() -> None:
    arguments = parser(__doc__)
    parts = ["orbital", "default", "rows"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    arguments.add_argument("--rows", type=int, default=100_000, help="for the default forests")
    given = arguments.parse_args()
    sets = [alerts()]
    if given.folder:
        sets = [data.encoded() for data in data_sets(given.folder, given.only)]
    if "orbital" in given.parts:
        million = alerts(1_000_000, seed=1).frame.drop(columns="incident")
        found = [
            beside_orbital(alerts(), million, given.repeats, max_depth=6),
            beside_orbital(alerts(), million, given.repeats, n_estimators=30),
        ]
        for data in sets:
            for trees in _MULTICLASS_TREES.get(data.name, ()):
                settings = {"n_estimators": trees, "max_depth": 8}
                found.append(
                    beside_orbital(data, resampled(data, 1_000_000), given.repeats, **settings)
                )
        show("Nested CASE beside orbital, in seconds", found)
    with tempfile.TemporaryDirectory() as name:
        if "default" in given.parts:
            found = [default_forest(data, given.rows, given.repeats, Path(name)) for data in sets]
            show(f"Default forests on {given.rows:,} rows, in seconds", found)
        if "rows" in given.parts:
            forests = ({"max_depth": 6}, {"n_estimators": 20, "layout": "table"})
            cases = [(n, settings) for settings in forests for n in (1_000_000, 10_000_000)]
            found = [many_rows(n, Path(name), **settings) for n, settings in cases]
            show("Parquet to Parquet with memory_limit at 2 GB", found)


if __name__ == "__main__":
    main()
