"""Times this checkout beside another one, such as the last release, on the same forests and rows.

Each runs in a process of its own and they take turns. Both score the model that the other trained.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
from common import DataSet, data_sets, parser, race, show
from scoring import alerts, into_table, loaded

import rf_sql

_FORESTS: dict[str, dict[str, Any]] = {
    "depth 6": {"max_depth": 6},
    "full": {},
}
_FIXED = {"max_features": "auto", "min_samples_leaf": 1}
_MOST_CELLS = 30_000_000


def measure(folder: Path, routes: list[str]) -> dict[str, float]:
    """Runs in the child process, with whichever rf_sql is on its path."""
    model, rows = rf_sql.load(folder / "model.forest"), pd.read_parquet(folder / "rows.parquet")
    trained = pd.read_parquet(folder / "trained.parquet")
    con = loaded(rows.assign(id=range(len(rows))))
    con.execute("CREATE TABLE hundred AS FROM given LIMIT 100")
    model.install(con, "forest")

    def score(engine: str) -> None:
        con.execute("DROP TABLE IF EXISTS result")
        model.score("given", engine, con=con).create("result")

    def fit() -> None:
        kind = "Classifier" if model.label.classes else "Regressor"
        forest = getattr(rf_sql, f"RandomForest{kind}")(max_depth=model.parameters.max_depth)
        forest.fit(trained.drop(columns=model.label.name), trained[model.label.name])

    runners: dict[str, Callable[[], Any]] = {
        "fit": fit,
        "score": lambda: score("sql"),
        "native": lambda: score("native"),
        "compile": into_table(con, model.to_sql("given") if "compile" in routes else ""),
        "installed": into_table(con, "FROM forest('given')"),
        "lookup": into_table(con, f"FROM forest('given') WHERE id = {len(rows) // 2}"),
        "100 rows": into_table(con, "FROM forest('hundred')"),
    }
    quick = {"fit", "native", "100 rows"}
    seconds = race({name: runners[name] for name in routes if name in quick}, 3)
    return seconds | race({name: runners[name] for name in routes if name not in quick}, 1, False)


def in_child(checkout: Path | None, *arguments: object) -> Any:
    path = {"PYTHONPATH": str(checkout)} if checkout else {}
    command = [sys.executable, __file__, "--child", json.dumps(arguments, default=str)]
    return json.loads(subprocess.check_output(command, env=os.environ | path))


def compare(data: DataSet, forest: str, given: Any) -> list[dict[str, Any]]:
    n_rows = min(given.rows, _MOST_CELLS // data.frame.shape[1])
    with tempfile.TemporaryDirectory() as name:
        folder, task = Path(name), "classification" if data.is_classification else "regression"
        data.split()[0].to_parquet(folder / "trained.parquet")
        data.frame.sample(n_rows, replace=True, random_state=1).to_parquet(
            folder / "rows.parquet", index=False
        )
        in_child(
            given.other, "train", folder, data.label, _FORESTS[forest] | {"task": task} | _FIXED
        )
        turns = [
            [in_child(own, "measure", folder, given.routes) for own in (given.other, None)]
            for _ in range(given.repeats)
        ]
    other, this = (
        {route: statistics.median(turn[side][route] for turn in turns) for route in given.routes}
        for side in (0, 1)
    )
    case = {"data": data.name, "forest": forest, "rows": n_rows}
    ratios = {route: this[route] / other[route] for route in this}
    lines = {"other, s": other, "this, s": this, "this / other": ratios}
    return [case | {"": title} | values for title, values in lines.items()]


def child(action: str, folder: str, *arguments: Any) -> None:
    if action == "train":
        label, settings = arguments
        model = rf_sql.train(Path(folder, "trained.parquet"), label, **settings)
        model.save(Path(folder, "model.forest"))
    print(json.dumps(measure(Path(folder), *arguments) if action == "measure" else None))


def main() -> None:
    routes = ["fit", "score", "native", "compile", "installed", "lookup", "100 rows"]
    arguments = parser(__doc__)
    arguments.add_argument("--other", type=Path, help="a folder from which the other imports")
    arguments.add_argument("--rows", type=int, default=1_000_000)
    arguments.add_argument("--forests", nargs="+", choices=_FORESTS, default=list(_FORESTS))
    arguments.add_argument("--routes", nargs="+", choices=routes, default=routes)
    arguments.add_argument("--child", help="used by this script itself")
    given = arguments.parse_args()
    if given.child:
        child(*json.loads(given.child))
        return
    for data in data_sets(given.folder, given.only) if given.folder else [alerts()]:
        found = [row for forest in given.forests for row in compare(data, forest, given)]
        show(f"DuckDB {duckdb.__version__}", found)


if __name__ == "__main__":
    main()
