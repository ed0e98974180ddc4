"""Columns stay in step when a table comes in many batches, which DuckDB's threads race through."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rf_sql
from rf_sql.features import columns

N_ROWS = 60_000
ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None}


@pytest.fixture
def batched(monkeypatch):
    """A label that follows exactly from a flag, a word and a number."""
    monkeypatch.setattr(columns, "_BATCH_CELLS", 1)
    flag, word, sign, month = np.random.default_rng(0).integers(0, [2, 2, 2, 12], (N_ROWS, 4)).T
    table = pa.table(
        {
            "place": np.arange(N_ROWS),
            "flag": flag == 1,
            "word": np.array(["No", "Yes"])[word],
            "sign": sign,
            "month": month,
            "y": flag + word + sign > 1,
        }
    )
    return pa.Table.from_batches(table.to_batches(1000))


def test_training_keeps_each_row_together(batched):
    model = rf_sql.train(batched, "y", exclude=["place", "month"], **ONE_TREE)
    assert model.forest.n_nodes <= 15
    assert model.evaluate(batched)["accuracy"] == 1


def test_a_hold_out_list_picks_the_rows_that_it_names(batched):
    condition = "month IN (0, 2, 4, 5, 7, 9, 11)"
    model = rf_sql.train(batched, "y", exclude="place", holdout_where=condition, max_depth=1)
    trained = model.oob_predictions(batched).aggregate("list_sort(list(DISTINCT month))")
    assert trained.fetchall() == [([1, 3, 6, 8, 10],)]


@pytest.mark.parametrize("route", [{"layout": "case"}, {"layout": "table"}, {"engine": "native"}])
@pytest.mark.parametrize("held_as", ["arrow", "pandas", "parquet", "table"])
def test_scoring_keeps_the_order_and_each_rows_prediction(batched, route, held_as, con, tmp_path):
    model = rf_sql.train(batched[:500], "y", exclude=["place", "month"], **ONE_TREE)
    pq.write_table(batched, tmp_path / "rows.parquet", row_group_size=2048)
    con.from_arrow(batched).create("given")
    data = {
        "arrow": batched,
        "pandas": batched.to_pandas(),
        "parquet": tmp_path / "rows.parquet",
        "table": "given",
    }
    scored = model.score(data[held_as], con=con, **route).to_arrow_table()
    assert scored["place"].equals(batched["place"])
    assert scored["predicted_y"].equals(batched["y"])


@pytest.mark.parametrize("layout", ["case", "table"])
@pytest.mark.parametrize("route", ["installed", "compiled", "score"])
def test_a_query_may_stop_reading_the_results_early(batched, route, layout, con):
    model = rf_sql.train(batched[:500], "y", exclude=["place", "month"], **ONE_TREE)
    con.from_arrow(batched).create("given")
    model.install(con, "forest", layout=layout)
    if route == "score":
        scored = model.score("given", layout=layout, con=con)
    else:
        sql = model.to_sql("given", layout=layout) if route == "compiled" else "FROM forest(given)"
        scored = con.sql(sql)
    for count, offset in [(5, 0), (3, 5000), (20_000, 0), (10, N_ROWS - 4)]:
        found = scored.limit(count, offset).project("place, y = predicted_y").fetchall()
        assert found == [(place, True) for place in range(N_ROWS)[offset : offset + count]]
    assert scored.filter("predicted_y AND place > 3000").limit(1).project("y").fetchall() == [
        (True,)
    ]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_several_files_are_one_table_in_one_order(batched, suffix, con, tmp_path):
    for part in range(3):
        con.from_arrow(batched[part * 20_000 :][:20_000]).query(
            "part", f"COPY part TO '{tmp_path}/{part}.{suffix}'"
        )
    files = f"{tmp_path}/*.{suffix}"
    settings = {"exclude": ["place", "month"], "max_features": None, "n_estimators": 5}
    model = rf_sql.train(files, "y", **settings)
    for scored in (model.score(files), model.oob_predictions(files)):
        for _ in range(3):  # a query that needs no order lets DuckDB read files side by side
            assert scored.aggregate("count_if(predicted_y <> y::BOOLEAN)").fetchall() == [(0,)]
    samples = (rf_sql.train(data, "y", sample=500, **settings) for data in (batched, files, files))
    assert len({own.forest.weight.tobytes() for own in samples}) == 1


@pytest.mark.parametrize("layout", ["case", "table"])
@pytest.mark.parametrize(
    "view",
    ["FROM given WHERE month IN (0, 1, 2, 4, 5, 7, 9, 11)", "FROM given UNION ALL FROM given"],
)
def test_a_view_with_no_order_is_scored(batched, view, layout, con):
    model = rf_sql.train(batched[:500], "y", exclude=["place", "month"], **ONE_TREE)
    con.from_arrow(pa.concat_tables([batched] * 5)).create("given")
    con.execute(f"CREATE VIEW unordered AS {view}")
    for _ in range(3):
        scored = con.sql(model.to_sql("unordered", layout=layout)).to_arrow_table()
        assert len(scored) == len(con.view("unordered"))
        assert scored["predicted_y"].equals(scored["y"])
