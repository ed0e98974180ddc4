"""Times every command and public call on a small and a large table of mixed columns."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from common import RF_SQL, parser, race, run_process, show

import rf_sql

Runners = dict[str, Callable[[], Any]]
LABEL = "returned"
_SCRIPT = f"""
CREATE OR REPLACE MODEL forest OPTIONS (model_type='RANDOM_FOREST_CLASSIFIER',
  input_label_cols=['{LABEL}']) AS SELECT * FROM orders;
SELECT * FROM ML.EVALUATE(MODEL forest, TABLE orders)
"""


def orders(n_rows: int, seed: int) -> pd.DataFrame:
    """Numbers with gaps, categories of few and many levels, a flag, a time and an identifier."""
    random = np.random.default_rng(seed)
    shop, price = random.zipf(1.3, n_rows) % 800, random.lognormal(3, 1, n_rows).round(2)
    age, is_gift = random.integers(18, 90, n_rows), random.random(n_rows) < 0.2
    risk = np.log(price) - age / 25 + shop % 3 - is_gift + random.logistic(0, 0.7, n_rows)
    columns = {
        "order_id": np.arange(n_rows),
        "placed": pd.to_datetime(1.7e9 + random.integers(0, 5 * 10**7, n_rows), unit="s"),
        "shop": np.char.add("shop ", shop.astype(str)),
        "channel": random.choice(["web", "app", "phone", "store"], n_rows),
        "price": price,
        "age": np.where(random.random(n_rows) < 0.1, np.nan, age),
        "is_gift": is_gift,
        **{f"signal{k}": (risk / (k + 2) + random.normal(size=n_rows)).round(3) for k in range(6)},
        LABEL: np.where(risk > 2.5, "yes", "no"),
    }
    return pd.DataFrame(columns)


def commands(folder: Path) -> Runners:
    rows, new, model = folder / "orders.parquet", folder / "new.parquet", folder / "m.forest"
    out, labelled = folder / "out", ["--label", LABEL, "-o", folder / "other.forest"]
    db = ["--db", folder / "shop.duckdb"]
    in_bigquery = [model, "--table", "d.t", "--name", "d.m"]
    (script := folder / "script.sql").write_text(_SCRIPT, encoding="utf-8")
    lines = {
        "train": ["train", rows, *labelled],
        "train, CSV": ["train", rows.with_suffix(".csv"), *labelled],
        "train --max-sql-bytes": ["train", rows, *labelled, "--max-sql-bytes", 2**20],
        "tune, 4 settings": ["tune", rows, *labelled, "--min-samples-leaf", 10],
        "score, preview": ["score", model, new],
        "score": ["score", model, new, "-o", f"{out}.parquet"],
        "score, CSV": ["score", model, new.with_suffix(".csv"), "-o", f"{out}.csv"],
        "score --engine native": ["score", model, new, "-o", f"{out}.parquet", "--engine=native"],
        "compile": ["compile", model, "--table", "t"],
        "install": ["install", model, *db, "--name", "m", "--replace"],
        "models": ["models", *db],
        "extract": ["extract", *db, "--name", "m", "-o", out],
        "uninstall": ["uninstall", *db, "--name", "m"],
        "verify": ["verify", model],
        "evaluate": ["evaluate", model, new],
        "describe": ["describe", model],
        "importance": ["importance", model, new],
        "report": ["report", model, new, "-o", out],
        "bigquery ddl": ["bigquery", "ddl", *in_bigquery],
        "bigquery sql": ["bigquery", "sql", "predict", *in_bigquery],
        "bigquery run": ["bigquery", "run", script, *db],
    }
    return {name: partial(run_process, *RF_SQL, *line) for name, line in lines.items()}


def calls(folder: Path) -> Runners:
    rows, new = (pd.read_parquet(folder / f"{name}.parquet") for name in ("orders", "new"))
    X, y = rows.drop(columns=[LABEL, "order_id"]), rows[LABEL]
    model, fitted = rf_sql.load(folder / "m.forest"), rf_sql.RandomForestClassifier().fit(X, y)
    con = duckdb.connect()
    con.from_df(new).create("new")
    model.install(con, "installed")
    model.register(con, "registered")
    return {
        "train": lambda: rf_sql.train(rows, LABEL),
        "fit": lambda: rf_sql.RandomForestClassifier().fit(X, y),
        "predict": lambda: fitted.predict(new[X.columns]),
        "predict, one row": partial(fitted.predict, X[:1]),
        "apply": lambda: fitted.apply(new[X.columns]),
        "save": lambda: model.save(folder / "out"),
        "load": lambda: rf_sql.load(folder / "m.forest"),
        "score": lambda: model.score(new).to_arrow_table(),
        "score, one row": lambda: model.score(new[:1]).fetchall(),
        "score natively, one row": lambda: model.score(new[:1], "native").fetchall(),
        "installed": lambda: con.sql("FROM installed('new')").to_arrow_table(),
        "registered": lambda: con.sql("FROM registered('new')").to_arrow_table(),
        "oob_predictions": lambda: model.oob_predictions(rows).to_arrow_table(),
        "votes": lambda: model.votes(new),
        "diversity": lambda: model.diversity(new),
        "notebook view": model._repr_html_,
    }


def prepare(folder: Path, n_rows: int) -> None:
    """Rows to train on, a quarter as many new ones, a database and a model."""
    for name, frame in {"orders": orders(n_rows, 0), "new": orders(n_rows // 4, 1)}.items():
        frame.to_parquet(folder / f"{name}.parquet")
        frame.to_csv(folder / f"{name}.csv", index=False)
    with duckdb.connect(folder / "shop.duckdb") as con:
        con.read_parquet(str(folder / "orders.parquet")).create("orders")
    rf_sql.train(folder / "orders.parquet", LABEL).save(folder / "m.forest")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=[1_000, 200_000])
    given = arguments.parse_args()
    seconds: dict[str, dict[str, Any]] = {}
    for n_rows in given.rows:
        with tempfile.TemporaryDirectory() as name:
            prepare(folder := Path(name), n_rows)
            runners = {f"rf-sql {what}": run for what, run in commands(folder).items()}
            runners |= calls(folder)
            for what, own in race(runners, given.repeats, warm_up=False).items():
                seconds.setdefault(what, {"what": what})[f"{n_rows:,} rows"] = own
    show("Seconds", list(seconds.values()))


if __name__ == "__main__":
    main()
