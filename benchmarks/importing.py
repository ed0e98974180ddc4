"""Imported pipelines beside orbital's SQL, and imported boosters beside their own predict."""

import time
from typing import Any

import lightgbm
import xgboost
from common import DataSet, data_sets, parser, race, show
from scoring import into_table, loaded, resampled
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rf_sql


def measure(
    name: str, fitted: Any, rows: Any, repeats: int, orbital_sql: str = ""
) -> dict[str, Any]:
    seconds = race({"import": lambda: rf_sql.import_model(fitted).to_sql("given")}, 1)
    con = loaded(rows)
    runners = {"sql": into_table(con, rf_sql.import_model(fitted).to_sql("given"))}
    runners["own predict"] = lambda: fitted.predict_proba(rows)
    if orbital_sql:
        runners["orbital"] = into_table(con, orbital_sql)
    seconds |= race(runners, repeats)
    ratio = {"x orbital": seconds["orbital"] / seconds["sql"]} if orbital_sql else {}
    return {"model": name} | seconds | ratio


def pipelines(data: DataSet, given: Any) -> list[dict[str, Any]]:
    import orbital

    data = data._replace(frame=data.frame.dropna())  # orbital's encoder takes no missing text
    X, y = data.frame.drop(columns=data.label), data.frame[data.label].factorize()[0]
    numbers = dict.fromkeys(X.select_dtypes("number"), float)
    X, rows = X.astype(numbers), resampled(data, given.rows).astype(numbers)
    types = {
        name: orbital.types.DoubleColumnType()
        if name in numbers
        else orbital.types.StringColumnType()
        for name in X
    }
    found = []
    for name, last in {
        "one-hot, 100 trees of depth 6": ensemble.RandomForestClassifier(max_depth=6, n_jobs=-1),
        "one-hot, GradientBoosting": ensemble.GradientBoostingClassifier(),
    }.items():
        steps = make_column_transformer(
            (StandardScaler(), list(numbers)),
            (OneHotEncoder(handle_unknown="ignore"), [own for own in X if own not in numbers]),
        )
        fitted = Pipeline([("columns", steps), ("trees", last.set_params(random_state=0))]).fit(
            X, y
        )
        started = time.perf_counter()
        sql = orbital.export_sql("given", orbital.parse_pipeline(fitted, types), dialect="duckdb")
        compiling = {"orbital's export": time.perf_counter() - started}
        found.append(measure(name, fitted, rows, given.repeats, sql) | compiling)
    return found


def boosters(data: DataSet, given: Any) -> list[dict[str, Any]]:
    texts = data.frame.drop(columns=data.label).select_dtypes(exclude="number")
    data = data._replace(frame=data.frame.astype(dict.fromkeys(texts, "category")))
    X, y = data.frame.drop(columns=data.label), data.frame[data.label].factorize()[0]
    return [
        measure(name, own.fit(X, y), resampled(data, given.rows), given.repeats)
        for name, own in {
            "LightGBM": lightgbm.LGBMClassifier(verbose=-1),
            "XGBoost": xgboost.XGBClassifier(enable_categorical=True),
        }.items()
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1_000_000)
    given = arguments.parse_args()
    for data in data_sets(given.folder, given.only or ["adult"]):
        show(f"{data.name}: default boosters, seconds", boosters(data, given))
        show(f"{data.name}: pipelines, seconds", pipelines(data, given))


if __name__ == "__main__":
    main()
