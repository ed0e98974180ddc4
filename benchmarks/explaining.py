"""Exact SHAP beside shap and woodelf, and what reasons and intervals add to scoring."""

from typing import Any

import numpy as np
import pandas as pd
from common import DataSet, data_sets, parser, race, show
from scoring import loaded

import rf_sql

_VISITS = 40_000_000  # rows x nodes: shap takes a few seconds for this


def shap_values(data: DataSet, forest: str, given: Any) -> dict[str, Any]:
    """The peers take minutes for a whole forest, so all three explain the same few trees."""
    import shap

    data = data.encoded()
    train, test = data.split()
    X = train.drop(columns=data.label)
    settings = rf_sql.train(train, data.label).summary.chosen if forest == "default" else {}
    kind = rf_sql.RandomForestClassifier if data.is_classification else rf_sql.RandomForestRegressor
    fitted = kind(given.trees, random_state=0, **settings).fit(X, train[data.label])
    n_rows = int(np.clip(_VISITS // fitted.model_.forest.n_nodes, 512, 8192))
    rows = test[X.columns].sample(n_rows, replace=True, random_state=0)
    rows, real = rows.reset_index(drop=True), fitted.to_sklearn()
    found: dict[str, Any] = {}
    ours = {"rf_sql": lambda: found.update(ours=fitted.model_.explain(rows).df())}
    peers = {"shap": lambda: found.update(theirs=shap.TreeExplainer(real).shap_values(rows))}
    if given.woodelf and len(fitted.model_.label.classes) <= 2:
        from woodelf import WoodelfExplainer

        peers["woodelf"] = lambda: WoodelfExplainer(real).shap_values(rows)
    seconds = race(ours, given.repeats) | race(peers, 1, warm_up=False)
    values, theirs = found["ours"].filter(like="shap_").to_numpy(), found["theirs"]
    if data.is_classification:
        column = fitted.predict_proba(rows).argmax(axis=1) if theirs.shape[2] > 2 else 1
        theirs = theirs[np.arange(n_rows), :, column]
    paths = fitted.model_.score(rows, "native", contributions=True).df()
    strongest = np.abs(paths.filter(like="contribution_").to_numpy()).argmax(axis=1)
    return {
        "data": data.name,
        "forest": forest,
        "rows": n_rows,
        "seconds": seconds["rf_sql"],
        **{f"x {name}": seconds[name] / seconds["rf_sql"] for name in peers},
        "gap / scale": np.abs(values - theirs).max() / np.abs(theirs).max(),
        "same top reason": np.mean(strongest == np.abs(values).argmax(axis=1)),
    }


def added_cost(data: DataSet, given: Any) -> dict[str, Any]:
    model = rf_sql.train(data.split()[0], data.label)
    con = loaded(data.frame.sample(100_000, replace=True, random_state=1))

    def runner(engine: str, **wanted: Any) -> Any:
        def run() -> None:
            con.execute("DROP TABLE IF EXISTS result")
            model.score("given", engine, con=con, **wanted).create("result")

        return run

    extras: dict[str, dict[str, Any]] = {"plain": {}, "reasons": {"reasons": 3}}
    extras |= {} if data.is_classification else {"interval": {"interval": 0.9}}
    found: dict[str, Any] = {"data": data.name}
    for engine in ("sql", "native"):
        seconds = race({name: runner(engine, **own) for name, own in extras.items()}, given.repeats)
        found[f"{engine}, s"] = plain = seconds.pop("plain")
        found |= {f"{engine} {name} / plain": own / plain for name, own in seconds.items()}
    return found


def intervals(data: DataSet, seed: int) -> dict[str, float]:
    from quantile_forest import RandomForestQuantileRegressor

    train, test = data.split(seed)
    frame = rf_sql.train(train, data.label).score(test, "native", keep=[], interval=0.9).df()
    predicted, lower, upper = frame.to_numpy().T
    encoded = data._replace(frame=data.encoded().frame.fillna(-1))  # the peer takes no NaN
    fitting, (X, y) = map(encoded.arrays, encoded.split(seed))
    peer = RandomForestQuantileRegressor(n_jobs=-1, random_state=0).fit(*fitting)

    def score(low: np.ndarray, high: np.ndarray) -> float:
        return float(np.mean(high - low + 20 * np.abs(y - np.clip(y, low, high))))

    covered = (lower <= y) & (y <= upper)
    thirds = np.array_split(covered[np.argsort(predicted)], 3)
    return {
        "coverage": covered.mean(),
        **{name: own.mean() for name, own in zip(("low", "middle", "high"), thirds, strict=True)},
        "score / peer's": score(lower, upper) / score(*peer.predict(X, [0.05, 0.95]).T),
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", default=["shap", "cost", "intervals"])
    arguments.add_argument("--trees", type=int, default=10)
    arguments.add_argument("--woodelf", action="store_true", help="also time woodelf-explainer")
    given = arguments.parse_args()
    sets = list(data_sets(given.folder, given.only))
    if "shap" in given.parts:
        rows = [shap_values(data, own, given) for data in sets for own in ("default", "full")]
        show("Exact SHAP", rows)
    if "cost" in given.parts:
        show("The default model on 100,000 rows", [added_cost(data, given) for data in sets])
    if "intervals" in given.parts:
        rows = [
            {"data": data.name} | dict(pd.DataFrame(intervals(data, k) for k in range(3)).mean())
            for data in sets
            if not data.is_classification
        ]
        show("90% intervals, mean of three splits", rows)


if __name__ == "__main__":
    main()
