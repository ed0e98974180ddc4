"""Times options, single rows and whole processes beside scikit-learn, and measures a tall table."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
from common import RF_SQL, DataSet, data_sets, parser, race, run_process, show
from scoring import alerts
from sklearn import ensemble, inspection
from training import estimator, split_arrays

import rf_sql

_SKLEARN_SCRIPT = """
import sys, joblib, pandas as pd
from sklearn.ensemble import RandomForestClassifier
table = pd.read_parquet(sys.argv[1])
y = table.pop(sys.argv[2])
for name in table.select_dtypes(exclude="number"):
    table[name] = table[name].astype("category").cat.codes
joblib.dump(RandomForestClassifier(n_jobs=-1, oob_score=True).fit(table, y), sys.argv[3])
"""


def ratio(name: str, ours: Any, theirs: Any, repeats: int) -> dict[str, Any]:
    seconds = race({"rf_sql": ours, "other": theirs}, repeats)
    return {"what": name} | seconds | {"x": seconds["other"] / seconds["rf_sql"]}


def library_calls(data: DataSet, repeats: int) -> list[dict[str, Any]]:
    (X, y), (unseen, truth) = split_arrays(data.encoded())

    def fit(module: Any, weights: Any = None, **settings: Any) -> Any:
        return estimator(module, data, **settings).fit(X, y, weights)

    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "extra trees": {"family": "ExtraTrees"},
        "weights": {"weights": 1 + X[:, 0] % 3},
        "entropy": {"criterion": "entropy"},
        "out of bag": {"oob_score": True},
    }
    rows = [
        ratio(name, *(partial(fit, own, **settings) for own in (rf_sql, ensemble)), repeats)
        for name, settings in variants.items()
    ]
    ours, theirs = fit(rf_sql), fit(ensemble)
    table = {f"x{i}": column for i, column in enumerate(unseen.T)} | {"label": truth}
    shuffle = partial(ours.model_.permutation_importance, pd.DataFrame(table))
    their_shuffle = partial(inspection.permutation_importance, theirs, unseen, truth)
    one_row = (partial(forest.predict, unseen[:1]) for forest in (ours, theirs))
    threads = (partial(fit, rf_sql, n_jobs=n) for n in (2, 1))
    in_a_loop = race({"rf_sql": partial(ours.predict, unseen[:1])}, 1000)
    return [
        *rows,
        ratio("permutation importance", shuffle, their_shuffle, repeats),
        ratio("one row, taking turns", *one_row, 100),
        {"what": "one row, in a loop"} | in_a_loop,
        ratio("two threads, beside one", *threads, repeats),
    ]


def commands(data: DataSet, repeats: int, folder: Path) -> list[dict[str, Any]]:
    data.frame.to_parquet(rows := folder / "rows.parquet")
    small, out = folder / "small.forest", folder / "out"
    rf_sql.train(rows, data.label, max_depth=4).save(small)
    lines = {
        "train": [*RF_SQL, "train", rows, "--label", data.label, "-o", out],
        "scikit-learn script": [sys.executable, "-c", _SKLEARN_SCRIPT, rows, data.label, out],
        "--help": [*RF_SQL, "--help"],
        "compile": [*RF_SQL, "compile", small, "--table", "t"],
        "bigquery ddl": [*RF_SQL, "bigquery", "ddl", small, "--table", "d.t", "--name", "d.m"],
    }
    seconds = race({name: partial(run_process, *line) for name, line in lines.items()}, repeats)
    return [{"command": name, "seconds": own} for name, own in seconds.items()]


def five_million_rows(folder: Path) -> list[dict[str, Any]]:
    columns = ", ".join(f"random() AS x{i}" for i in range(20))
    label = "(x0 + x1 * x2 + random() / 2 > 1)::INT AS y"
    rows, model = str(folder / "tall.parquet"), folder / "tall.forest"
    duckdb.sql(f"SELECT *, {label} FROM (SELECT {columns} FROM range(5000000))").write_parquet(rows)
    command = [*RF_SQL, "train", rows, "--label", "y", "-o", model, "--min-samples-leaf", 20]
    found = []
    for name, more in {"--sample 200000": ["--sample", 200_000], "every row": []}.items():
        seconds, peak = run_process(*command, *more)
        found.append({"rows": name, "seconds": seconds, "peak MB": peak})
    return found


def main() -> None:
    arguments, parts = parser(__doc__), ["library", "commands", "memory"]
    arguments.add_argument("--parts", nargs="+", choices=parts, default=parts)
    given = arguments.parse_args()
    sets = data_sets(given.folder, given.only or ["adult"]) if given.folder else [alerts(50_000)]
    with tempfile.TemporaryDirectory() as folder:
        for data in sets:
            if "library" in given.parts:
                show(f"{data.name}: beside scikit-learn", library_calls(data, given.repeats))
            if "commands" in given.parts:
                show(f"{data.name}: whole processes", commands(data, given.repeats, Path(folder)))
        if "memory" in given.parts:
            show("Training on 5,000,000 x 20 from Parquet", five_million_rows(Path(folder)))


if __name__ == "__main__":
    main()
