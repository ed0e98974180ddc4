"""The SQL is the model: in every layout and engine, on a real DuckDB."""

import dataclasses

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parity import assert_matches_kernel, assert_sql_is_the_model, run_compiled
from samples import as_table, awkward, mixed, numbers

import rf_sql
from rf_sql.decision import Head
from rf_sql.features.arrays import label_of
from rf_sql.features.feature import Feature
from rf_sql.features.inputs import NumberInput
from rf_sql.forest.arrays import LEAF
from rf_sql.forest.build import from_thresholds, to_shares
from rf_sql.parameters import Parameters
from rf_sql.record import Summary
from rf_sql.scoring.edge_rows import edge_rows
from rf_sql.sql.layouts import choice

KINDS = ["binary", "multiclass", "regression"]
ONE_TREE = {"n_estimators": 1, "bootstrap": False}
ROUTES = ["case", "table", "batches", "native", "installed case", "installed table", "registered"]


def scored_by(route, model, data, con, monkeypatch):
    con.from_arrow(data).create("given")
    if route == "batches":
        monkeypatch.setattr(choice, "BATCH_NODES", 40)
        return model.score("given", layout="case", con=con).fetchall()
    if route in ("case", "table"):
        return model.score("given", layout=route, con=con).fetchall()
    if route == "native":
        return model.score("given", "native", con=con).fetchall()
    if route == "registered":
        model.register(con, "forest")
    else:
        model.install(con, "forest", layout=route.split()[1])
    return con.execute("FROM forest(given)").fetchall()


def leaves_only(values, classes=None):
    """A hand-made forest of trees that are single leaves."""
    n = len(values)
    arrays = {
        "threshold": np.zeros(n),
        "weight": np.ones(n),
        "gain": np.zeros(n),
        "roots": np.arange(n + 1),
    }
    values = (
        np.array(values, float)[:, None] if classes is None else to_shares(np.array(values, float))
    )
    forest = from_thresholds(1, side=np.full(n, LEAF), child=np.arange(n), values=values, **arrays)
    label = label_of("y", None if classes is None else np.array(classes))
    return rf_sql.Model(
        (NumberInput("x0"),),
        (Feature(0),),
        forest,
        Head(len(label.classes)),
        label,
        Parameters(n),
        Summary(1),
    )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("kind", "leaf"), [("binary", 4), ("multiclass", 1), ("multiclass", 4), ("regression", 4)]
)
def test_every_route_matches_the_kernel_on_edge_rows(kind, leaf, route, con, monkeypatch):
    model = rf_sql.train(mixed(kind, 200), "y", classic=True, n_estimators=4, min_samples_leaf=leaf)
    rows = edge_rows(model)
    assert_matches_kernel(model, rows, scored_by(route, model, rows, con, monkeypatch))


@pytest.mark.parametrize("route", ROUTES)
def test_awkward_names_levels_and_classes_stay_text(route, con, monkeypatch):
    data = awkward()
    model = rf_sql.train(data, data.column_names[-1], n_estimators=3)
    rows = scored_by(route, model, data, con, monkeypatch)
    assert_matches_kernel(model, data, rows)
    assert [row[: data.num_columns] for row in rows] == [
        tuple(row.values()) for row in data.to_pylist()
    ]


@pytest.mark.parametrize(
    "levels",
    [
        [float(k) for k in range(-150, 150)],
        [k / 10 for k in range(-60, 60)],
        [f"{'aBé雪'[k % 4]}{k}" for k in range(300)] + ["a\tb", "a\u00a0b", "it's", "0"],
    ],
)
def test_many_levels_each_keep_their_own_prediction(levels):
    data = pa.table({"x": levels, "y": np.arange(len(levels)) + 0.5})
    model = rf_sql.train(pa.concat_tables([data] * 3), "y", categorical="x", **ONE_TREE)
    others = [-0.0, 1e9, None] if isinstance(levels[0], float) else [" 0 ", "unseen", None]
    for layout in ("case", "table"):
        rows = run_compiled(model, pa.table({"x": levels + others}), layout=layout)
        *known, zero, unseen, missing = (row[1] for row in rows)
        assert known == data["y"].to_pylist()
        assert zero == known[levels.index("0" if "0" in levels else 0)]
        assert unseen == missing


VALUES = st.one_of(
    st.floats(),
    st.integers(-5, 5).map(float),
    st.sampled_from([0.41000000000000003, 0.9999999999999999, 1.0, 5e-324, 1e308, 1.2e308, -0.0]),
    st.none(),
)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(VALUES, VALUES, st.integers(0, 2)), min_size=1, max_size=30), st.booleans()
)
def test_any_doubles_give_exact_sql(rows, extra_trees):
    a, b, y = zip(*rows, strict=True)
    data = pa.table({"a": pa.array(a, pa.float64()), "b": pa.array(b, pa.float64()), "y": y})
    model = rf_sql.train(data, "y", features=["a", "b"], n_estimators=4, extra_trees=extra_trees)
    assert_sql_is_the_model(model, pa.concat_tables([data.drop(["y"]), edge_rows(model, 200)]))


def test_edge_rows_reach_every_leaf_and_sit_on_every_cut():
    X, y = numbers(200, 0)
    fitted = rf_sql.RandomForestRegressor(2, random_state=0).fit(X, y)
    forest, rows = fitted.model_.forest, np.column_stack(edge_rows(fitted.model_).columns)
    reached = np.unique(fitted.apply(rows) + forest.roots[:-1])
    np.testing.assert_array_equal(reached, np.flatnonzero(forest.nodes["side"] == LEAF))
    assert np.isin(forest.cuts.values, rows).all()


def test_a_value_on_the_cut_goes_left():
    model = rf_sql.train(pa.table({"x": [92, 94], "y": [0, 1]}), "y", **ONE_TREE)
    for layout in ("case", "table"):
        assert [
            row[1] for row in run_compiled(model, pa.table({"x": [93, 93 + 1e-9]}), layout=layout)
        ] == [0, 1]


@pytest.mark.parametrize(
    ("missing_class", "y"), [(0, [0, 1, 1, 1]), (1, [0, 0, 0, 1]), (1, [0, 0, 0, 0])]
)
def test_missing_takes_the_side_that_was_learnt(missing_class, y, tmp_path):
    data = pa.table({"x": [1, 2, 3, 4, None], "y": [*y, missing_class]})
    rf_sql.train(data, "y", **ONE_TREE).save(tmp_path / "m")
    new = pa.table({"x": [None, float("nan"), -np.inf, np.inf]})
    for layout in ("case", "table"):
        rows = run_compiled(rf_sql.load(tmp_path / "m"), new, layout=layout)
        assert [row[1] for row in rows] == [missing_class, missing_class, y[0], y[-1]]


@pytest.mark.parametrize("layout", ["case", "table"])
def test_trees_are_averaged(layout):
    assert run_compiled(leaves_only([1, 2, 4]), pa.table({"x0": [0]}), layout=layout)[0][
        1
    ] == pytest.approx(7 / 3, abs=1e-15)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "votes", [[[0, 1], [1, 0]] * 5, [[0, 0, 1], [0, 1, 0], [1, 0, 0]], [[1, 1, 1]]]
)
def test_a_tie_goes_to_the_first_class(votes, route, con, monkeypatch):
    model = leaves_only(votes, list("abc")[: len(votes[0])])
    assert scored_by(route, model, pa.table({"x0": [0]}), con, monkeypatch)[0][1] == "a"


@pytest.mark.parametrize("route", ["case", "table", "native"])
@pytest.mark.parametrize(
    ("columns", "answer"),
    [
        ({"x": [1, 2], "y": [0.5, 0.5]}, 0.5),
        ({"x": [1, 1], "y": [0.5, 1.5]}, 1),
        ({"x": [1], "y": ["b"]}, "b"),
    ],
)
def test_a_forest_of_single_leaves_scores_five_rows_and_none(
    columns, answer, route, con, monkeypatch
):
    model, new = rf_sql.train(pa.table(columns), "y", **ONE_TREE), pa.table({"x": range(5)})
    assert [row[1] for row in scored_by(route, model, new, con, monkeypatch)] == [answer] * 5
    con.execute("DROP TABLE given")
    assert scored_by(route, model, new[:0], con, monkeypatch) == []


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_two_thousand_trees(n_classes):
    X, y = numbers(50, n_classes)
    model = rf_sql.train(as_table(X, y), "y", classic=True, n_estimators=2000, max_depth=1)
    assert_sql_is_the_model(model, as_table(X))


def test_a_chain_1200_deep(tmp_path):
    x = np.arange(1201.0)
    data = pa.table({"x": x, "y": np.arange(1201) % 2})
    rf_sql.train(data, "y", features="x", **ONE_TREE).save(tmp_path / "m")
    model = rf_sql.load(tmp_path / "m")
    assert model.describe()["depth"] == 1200
    assert "1 trees" in repr(model)
    assert_sql_is_the_model(model, data)


def test_each_tree_is_written_once_so_size_follows_nodes():
    X, y = numbers(2000, 4)
    for n_trees in (2, 8):
        model = rf_sql.train(as_table(X, y), "y", classic=True, n_estimators=n_trees)
        trees = model.to_sql("t").split("rf_trees AS")[1].split("FROM rf_sides")[0]
        assert trees.count("WHEN") == (model.forest.n_nodes - n_trees) / 2


@pytest.mark.parametrize("route", ROUTES)
def test_row_order_survives_sorting_and_threads(route, con, monkeypatch):
    X, y = numbers(300)
    model, many = (
        rf_sql.train(as_table(X, y), "y", classic=True, n_estimators=2, max_depth=5),
        as_table(numbers(130_000, seed=1)[0]),
    )
    rows = scored_by(route, model, many, con, monkeypatch)
    assert [row[0] for row in rows] == many["x0"].to_pylist()
    assert_matches_kernel(model, many, rows)


@pytest.mark.parametrize("layout", ["case", "table"])
@pytest.mark.parametrize("preserve", [True, False])
def test_a_view_that_never_repeats_itself_keeps_rows_with_their_predictions(layout, preserve, con):
    model = rf_sql.train(pa.table({"x": [0.0, 1.0], "y": [0, 1]}), "y", **ONE_TREE)
    con.execute(f"SET preserve_insertion_order = {preserve}")
    con.execute("CREATE VIEW shifting AS SELECT random() AS x FROM range(300000) GROUP BY range")
    for scored in (
        con.sql(model.to_sql("shifting", layout=layout)),
        model.score("shifting", layout=layout, con=con),
    ):
        assert scored.aggregate("count(*), bool_and(predicted_y = (x > 0.5)::INT)").fetchall() == [
            (300_000, True)
        ]


@pytest.mark.parametrize("route", ROUTES)
def test_columns_named_like_our_aliases_change_nothing(route, con, monkeypatch):
    names = [
        "a",
        "a_lo",
        "a_value",
        "in:a",
        "row_place",
        "rf_sql_row",
        "node",
        "walking",
        "predicted",
        "rf_source",
        "tree0",
        "total0",
        "p1",
        "name",
        "rf_sql_table",
        "rf_result",
        "choice",
    ]
    X, y = numbers(100, n_features=len(names))
    data = as_table(X, y).rename_columns([*names, "y"])
    model = rf_sql.train(data, "y", classic=True, n_estimators=3)
    rows = scored_by(route, model, data, con, monkeypatch)
    assert_matches_kernel(model, data, rows)
    np.testing.assert_array_equal([row[: len(names)] for row in rows], X)


def test_verify_passes_the_real_query_and_catches_damaged_ones(binary):
    sql = binary.to_sql("people")
    assert binary.verify(mixed(seed=2)).rows == 400
    assert binary.verify(sql=sql, table="people")
    head, trees = sql.split("rf_trees AS")
    for old, new in [
        ("size_lo <=", "size_lo <"),
        ("size_hi <=", "size_lo <="),
        ("tree3 +", "tree4 +"),
        ("p1 > p0", "p1 < p0"),
    ]:
        assert old in trees
        assert binary.verify(
            sql=f"{head}rf_trees AS{trees.replace(old, new)}", table="people"
        ).differences


def test_auto_turns_to_the_table_layout_past_120000_nodes(binary, notices, monkeypatch):
    X, y = numbers(4000, 0)
    large = rf_sql.train(as_table(X, y), "y", classic=True, n_estimators=25)
    assert "rf_walk" in large.to_sql("t")
    assert "--max-leaf-nodes 2400" in notices()
    assert "rf_walk" not in large.to_sql("t", layout="case") + binary.to_sql("t")
    assert "GB to plan" in notices()
    assert "rf_walk" not in dataclasses.replace(large, forest=large.forest.take(0, 20)).to_sql("t")
