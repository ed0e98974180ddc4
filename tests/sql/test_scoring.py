"""What `score` returns, and that a prediction depends on its row alone."""

import datetime
import decimal

import jinja2
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from parity import assert_matches_kernel, run_compiled
from samples import awkward, mixed

import rf_sql
from rf_sql import RfSqlError

ONE_TREE = {"n_estimators": 1, "bootstrap": False}


def predictions(model, data, **arguments):
    return model.score(data, keep=[], **arguments).fetchall()


def test_the_output_is_the_input_then_the_prediction_then_probabilities(binary):
    scored = binary.score(mixed()).to_arrow_table()
    assert scored.column_names == [*mixed().column_names, "predicted_y", "prob_y_no", "prob_y_yes"]
    assert scored.select(range(6)).equals(mixed())
    assert binary.score(scored).to_arrow_table().equals(scored)
    assert binary.score(scored, keep=["SIZE", "predicted_y"]).columns == [
        "size",
        *scored.column_names[6:],
    ]


@pytest.mark.parametrize(
    ("labels", "sql_type"),
    [
        ([True, False], "BOOLEAN"),
        (pa.array([7, -1], pa.int8()), "TINYINT"),
        ([1.0, 2.0], "DOUBLE"),
        (["007", "7"], "VARCHAR"),
    ],
)
def test_a_class_comes_back_in_the_labels_own_type(labels, sql_type):
    data = pa.table({"x": [1, 2], "y": labels})
    scored = rf_sql.train(data, "y", **ONE_TREE).score(data)
    assert str(scored.types[2]) == sql_type
    assert all(row[1] == row[2] for row in scored.fetchall())


def test_classes_that_differ_only_by_case_get_numbered_columns():
    data = pa.table({"x": [1, 2, 3], "y": ["a", "A", "a_2"]})
    assert rf_sql.train(data, "y", **ONE_TREE).score(data).columns[3:] == [
        "prob_y_A",
        "prob_y_a_3",
        "prob_y_a_2",
    ]


def test_a_declared_class_that_never_occurs_is_not_predicted():
    frame = pd.DataFrame({"x": [1, 2], "y": pd.Categorical(["b", "b"], ["a", "b"])})
    assert predictions(rf_sql.train(frame, "y"), frame) == [("b", 1.0)] * 2


def test_every_container_gives_the_same_predictions(binary, con, tmp_path):
    data = mixed(seed=1)
    data = data.set_column(0, "size", pa.array(data["size"].to_numpy()))  # NaN in place of NULL
    pq.write_table(data, tmp_path / "a[1].parquet")
    pq.write_table(data[:150], tmp_path / "part1.parquet")
    pq.write_table(data[150:].select(range(5, -1, -1)), tmp_path / "part2.parquet")
    pyarrow.csv.write_csv(data, tmp_path / "a.csv")
    data.to_pandas().to_json(
        tmp_path / "a.jsonl", orient="records", lines=True, date_format="iso", double_precision=15
    )
    con.from_arrow(data).create("people")
    con.execute('CREATE SCHEMA s; CREATE VIEW s."my view" AS FROM people')
    expected = predictions(binary, data)
    assert_matches_kernel(binary, data, expected)
    files = [tmp_path / name for name in ("a[1].parquet", "part*.parquet", "a.csv", "a.jsonl")]
    frames = [data.to_pandas(), pl.from_arrow(data), pl.from_arrow(data).lazy(), data.to_reader()]
    for other in (*files, *frames, con.table("people"), data.select(range(5, -1, -1))):
        assert predictions(binary, other) == expected
    for name in ("people", "s.my view", "SELECT * FROM people"):
        assert predictions(binary, name, con=con) == expected
    assert predictions(binary, con.table("people"), engine="native") == expected
    assert predictions(binary, data[7:8]) == expected[7:8]


@pytest.mark.parametrize("layout", ["case", "table"])
@pytest.mark.parametrize("missing_class", [0, 1])
def test_nan_is_missing_even_when_parquet_statistics_omit_it(layout, missing_class, con, tmp_path):
    model = rf_sql.train(pa.table({"x": [0, 2, None], "y": [0, 1, missing_class]}), "y", **ONE_TREE)
    for value in (0.5, 1.5):
        pq.write_table(
            pa.table({"x": [value, np.nan, None]}), path := tmp_path / f"{value}.parquet"
        )
        con.execute(f"CREATE OR REPLACE VIEW direct AS FROM '{path}'")
        for scored in (
            model.score(path, layout=layout),
            con.sql(model.to_sql("direct", layout=layout)),
        ):
            assert [row[1] for row in scored.fetchall()] == [
                round(value > 1),
                missing_class,
                missing_class,
            ]


def test_equal_instants_score_equally_in_any_unit_or_zone(con):
    seconds = pd.to_datetime(["2024-03-01 00:00:00", "2024-03-01 00:00:01", None]).as_unit("ns")
    model = rf_sql.train(
        pd.DataFrame({"t": seconds, "y": ["first", "second", "none"]}), "y", **ONE_TREE
    )
    con.execute("SET TimeZone = 'Asia/Tokyo'")
    forms = [
        "DATE '2024-03-01'",
        "TIMESTAMP_MS '2024-03-01'",
        "TIMESTAMPTZ '2024-03-01 09:00:00+09'",
        "'2024-03-01T01:00:00+01:00'",
        "'2024-03-01'",
    ]
    cases = dict.fromkeys(forms, "first") | {
        "'2024-03-01 00:00:01'": "second",
        "NULL": "none",
        "DATE '-infinity'": "first",
    }
    for value, answer in cases.items():
        con.execute(f"CREATE OR REPLACE TABLE one AS SELECT {value} AS t")
        assert con.sql(model.to_sql("one", keep=[])).fetchall()[0][0] == answer
        assert predictions(model, "one", con=con)[0][0] == answer


def test_unseen_empty_and_null_levels_are_all_missing():
    data = pa.table(
        {
            "c": [*"abcdef", None],
            "flag": [True, False, None] * 2 + [True],
            "y": [*"aaaaaa", "missing"],
        }
    )
    model = rf_sql.train(data, "y", features="c", **ONE_TREE)
    assert [
        row[1] for row in run_compiled(model, pa.table({"c": ["new", "", None, " a ", "A"]}))
    ] == ["missing"] * 3 + ["a", "missing"]


def test_a_boolean_feature_has_three_answers():
    data = pa.table({"flag": [True, False, None], "y": ["t", "f", "n"]})
    assert [row[2] for row in run_compiled(rf_sql.train(data, "y", **ONE_TREE), data)] == [
        "t",
        "f",
        "n",
    ]


def test_decimals_times_and_durations_are_features():
    for values in (
        [decimal.Decimal("1.10"), decimal.Decimal("1.11")],
        [datetime.time(9), datetime.time(9, 0, 1)],
        [datetime.timedelta(days=2), datetime.timedelta(days=3)],
    ):
        data = pa.table({"x": values, "y": ["a", "b"]})
        assert [row[2] for row in run_compiled(rf_sql.train(data, "y", **ONE_TREE), data)] == [
            "a",
            "b",
        ]


def test_numeric_codes_match_however_they_are_typed():
    model = rf_sql.train(
        pa.table({"zip": [7, 8, 9], "y": list("aba")}), "y", categorical="zip", **ONE_TREE
    )
    for values in ([8], [8.0], ["8.00"]):
        assert run_compiled(model, pa.table({"zip": values}))[0][1] == "b"


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("size", "'big'"),
        ("size", "DATE '2024-01-01'"),
        ("colour", "7"),
        ("seen", "45000"),
        ("seen", "'1/2/24'"),
    ],
)
def test_a_value_that_cannot_be_right_is_an_error_that_names_the_column(binary, con, column, value):
    con.from_arrow(mixed()).project(f"* REPLACE ({value} AS {column})").create("wrong")
    with pytest.raises(Exception, match=f"Column '{column}' must hold"):
        con.execute(binary.to_sql("wrong")).fetchall()
    with pytest.raises(RfSqlError, match=f"Column '{column}'"):
        binary.score("wrong", con=con)


def test_an_absent_feature_is_named(binary):
    with pytest.raises(RfSqlError, match="needs 'colour'"):
        binary.score(mixed().drop(["colour"]))


def test_training_data_and_drift_are_pointed_out(binary, notices):
    binary.score(mixed().sort_by("size"))
    assert "training data" in notices()
    binary.evaluate(mixed())
    assert "training data" in notices()
    binary.score(mixed(seed=1))
    assert notices() == ""
    binary.score(mixed(seed=1).to_pandas().assign(colour="mauve", count=99))
    found = notices()
    assert "'colour': 100% of the values are unseen levels, such as 'mauve'" in found
    assert "'count': 100% of the values lie outside" in found


def test_drift_late_in_a_long_table_is_noticed(binary, notices):
    late = mixed(n_rows=30_000, seed=1).to_pandas()
    late.loc[20_000:, "colour"] = "mauve"
    binary.score(late)
    assert "'colour': 33%" in notices()


def test_a_dbt_model_holds_no_jinja_but_its_ref():
    data = awkward()
    model = rf_sql.train(data, data.column_names[-1], n_estimators=2)
    template = jinja2.Template(model.to_sql(dbt_ref="people"), keep_trailing_newline=True)
    assert template.render(ref=lambda name: f'"{name}"') == model.to_sql("people")


def test_the_header_names_the_model(binary):
    header = binary.to_sql("t").split("WITH")[0]
    assert all(part in header for part in (binary.digest, "of y", "400 rows", "max_depth=6"))
