"""Scraped, pasted and exported tables: what each column becomes, and what is said about it."""

import unicodedata
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from samples import mixed

import rf_sql
from rf_sql import RfSqlError
from rf_sql.data.opening import open_source
from rf_sql.data.options import ReadOptions
from rf_sql.features.matching import read_inputs

N = 120
SIZES = [900 + 7 * (i * 37 % N) for i in range(N)]
SIDES = ["large" if size > 1300 else "small" for size in SIZES]
DAYS = [datetime(2021, 1, 13, 8) + timedelta(days=9 * i) for i in range(N)]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name="t.csv", **columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return saved_rows(rows, name)


def saved_rows(rows, name="t.csv"):
    if name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(list(row))
        book.save(name)
    else:
        lines = (",".join(f'"{cell}"' for cell in row) + "\n" for row in rows)
        Path(name).write_text("".join(lines), encoding="utf-8")
    return name


def train(data, label="y", **arguments):
    return rf_sql.train(data, label, n_estimators=5, **arguments)


def values_of(model, data):
    return read_inputs(model.inputs, open_source(data, None, ReadOptions()))[1]


def read(texts, name="x", **arguments):
    """The input that a column makes, and its values. Compiled SQL has to agree with `score`."""
    path = saved(**{name: texts, "y": SIDES[: len(texts)]})
    model = train(path, features=name, **arguments)
    with duckdb.connect() as con:
        con.execute("CREATE TABLE t AS FROM read_csv(?, all_varchar = true)", [path])
        assert con.sql(model.to_sql("t")).fetchall() == model.score(path).fetchall()
    return model.inputs[0], values_of(model, path)[0].tolist()


def with_strays(values, **strays):
    return [strays.get(f"at{i}", value) for i, value in enumerate(values)]


@pytest.fixture(params=["t.csv", "t.xlsx"])
def strayed(request):
    return saved(
        request.param,
        area=with_strays(SIZES, at3="1200 - 1350", at9="<500", at50="<500"),
        cost=with_strays(SIZES[::-1], at20="General"),
        ward=["General", "Private"] * (N // 2),
        y=with_strays([size / 8 for size in SIZES], at7="Ask"),
    )


def test_one_message_covers_every_column_with_strays(strayed):
    with pytest.raises(RfSqlError, match="--coerce") as raised:
        train(strayed)
    for finding in (
        "'area' holds numbers, but 3 of 120 values are not: '1200 - 1350' (line 5), "
        "'<500' (line 11)",
        "'cost' holds numbers, but 1 of 120 values are not: 'General' (line 22)",
        "'y' holds numbers, but 1 of 120 values are not: 'Ask' (line 9)",
    ):
        assert finding in str(raised.value)


def test_coerce_touches_only_those_values_and_is_remembered(strayed, notices):
    train(strayed, coerce=True).save("m.forest")
    assert "3 of 120" in notices()
    model = rf_sql.load("m.forest")
    assert [int(np.isnan(own).sum()) for own in values_of(model, strayed)] == [3, 1, 0]
    assert (model.summary.rows, len(model.score(strayed))) == (N - 1, N)
    assert "3 of 120" in notices()
    assert model.evaluate(strayed)["rows"] == N - 1


def test_a_clean_column_does_not_learn_to_coerce():
    model = train(saved(x=SIZES, y=SIDES), coerce=True)
    path = saved(x=with_strays(SIZES * 100, at11999="soon"))
    with pytest.raises(RfSqlError, match=r"'soon' \(line 12,001\)"):
        model.score(path)
    assert len(model.score(path, coerce=True).fetchall()) == 12_000


def test_lines_are_counted_past_titles_blanks_and_quoted_breaks():
    rows = [["Report"], [], ["note", "x", "y"], ["two\nlines", 1, "a"], [], ["", "", ""]]
    rows += [["", size, side] for size, side in zip(SIZES, SIDES, strict=True)] + [["", "?!", "a"]]
    with pytest.raises(RfSqlError, match=r"'\?!' \(line 128\)"):
        train(saved_rows(rows))


def test_a_stray_in_a_row_without_a_label_is_found_in_training():
    with pytest.raises(RfSqlError, match="'oops'"):
        train(saved(x=with_strays(SIZES, at5="oops"), y=with_strays(SIDES, at5="")))


def test_a_dash_in_a_row_without_a_label_is_a_gap():
    path = saved(x=with_strays(SIZES, at5="-"), y=with_strays(SIDES, at5=""))
    assert len(train(path).score(path).fetchall()) == N


def test_a_model_that_coerces_still_refuses_a_column_in_another_spelling():
    model = train(saved(x=with_strays(SIZES, at5="oops"), y=SIDES), coerce=True)
    with pytest.raises(RfSqlError, match="--decimal"):
        model.score(saved(x=[f"{size},5" for size in SIZES]))


def test_a_column_in_doubt_is_a_category_with_a_notice_or_a_number_on_request(notices):
    texts = [size if i % 4 else "on request" for i, size in enumerate(SIZES)]
    assert read(texts)[0].kind == "category"
    assert "30 value(s) such as 'on request'" in notices()
    assert np.isnan(read(texts, coerce=True)[1]).sum() == 30


@pytest.mark.parametrize(
    "spelt",
    [
        lambda n: (
            f"{n // 1000 // 100},{n // 1000 % 100:02},{n % 1000:03}" if n >= 1e5 else f"{n:,}"
        ),
        lambda n: f"{n:,}".replace(",", "\u2019"),
        lambda n: f"{n}kg",
        lambda n: f"{n:,} {'km' if n % 2 else 'KMs'}",
        lambda n: f"{n} sq. ft",
        lambda n: f"{n}m²",
        lambda n: f"{n} km/h",
        lambda n: f"Rs. {n:,}",
        lambda n: f"R${n}",
    ],
)
def test_numbers_with_any_grouping_or_unit(spelt):
    numbers = [size * 101 for size in SIZES]
    assert read(list(map(spelt, numbers)))[1] == numbers


def test_a_few_weights_are_numbers_and_a_unit_is_never_cut_from_the_middle():
    assert read(["1.37kg", "2kg", "2.5kg"] * 4)[1] == [1.37, 2, 2.5] * 4
    with pytest.raises(RfSqlError, match="'1m80'"):
        read(with_strays([f"{size}m" for size in SIZES], at4="1m80"))


@pytest.mark.parametrize(
    "texts",
    [
        ["41E3", "46E2"] * 9,
        ["1.1", "1.9", "1.10", "1.11"] * 9,
        ["16:9", "4:3", "21:90"] * 9,
        [f"{n}th" for n in range(4, 21)],
        [f"Store {n}" for n in range(20)],
        [f"Jan-{n}" for n in range(1, 32)],
        [f"{n}.5K" for n in range(20)] + ["950"],
    ],
    ids=lambda texts: texts[0],
)
def test_codes_stay_as_written(texts):
    assert set(read(texts)[0].levels) == set(texts)
    assert set(train(saved(x=range(len(texts)), y=texts), features="x").label.classes) == set(texts)


def test_a_column_named_for_versions_holds_no_numbers_or_dates():
    for texts in (["2.5", "3.1"] * 9, ["10.11.12", "10.11.13"] * 9):
        assert read(texts, "app_version")[0].kind == "category"


@pytest.mark.parametrize(
    "pattern",
    [
        "%d%b%y",
        "%d%b%Y:%H:%M:%S",
        "%a %b %d %H:%M:%S %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%A, %B %d, %Y at %I:%M %p",
        "%Y%m%dT%H%M%S",
        "%Y年%m月%d日",
        "%m/%d/%y %H:%M",
        "%y/%m/%d",
        "%b-%Y",
        "%b-%y",
        "%B %Y",
        "%Y-%m",
        "%m/%Y",
    ],
)
def test_dates_in_their_usual_spellings(pattern):
    days = DAYS if pattern != "%y/%m/%d" else [day.replace(year=day.year - 40) for day in DAYS]
    texts = [day.strftime(pattern) for day in days]
    wanted = [datetime.strptime(text, pattern).replace(tzinfo=UTC).timestamp() for text in texts]
    assert read(texts)[1] == wanted


def test_dates_in_several_spellings_at_once():
    texts = ["1st Sept 2023", "13/01/2023", "13/01/2023 08:30", "2023-01-14", "22nd March 2023"]
    seconds = read(texts * 3)[1][:5]
    days = [str(datetime.fromtimestamp(own, UTC))[5:16] for own in seconds]
    assert days == ["09-01 00:00", "01-13 00:00", "01-13 08:30", "01-14 00:00", "03-22 00:00"]


@pytest.mark.parametrize(
    ("name", "first", "last", "options"),
    [
        ("x", 1940, 2005, {}),
        ("x", 1950, 1966, {}),
        ("date_of_birth", 1925, 1990, {}),
        ("matures", 2020, 2055, {}),
        ("x", 2050, 2075, {"latest_year": 2099}),
    ],
)
def test_two_digit_years_get_their_century(name, first, last, options, notices):
    days = [date(year, 6, 25) for year in range(first, last + 1)]
    seconds = read([day.strftime("%m/%d/%y") for day in days], name, **options)[1]
    assert seconds == [(day - date(1970, 1, 1)).total_seconds() for day in days]
    assert options or f"read as {first} to {last}" in notices()


def test_an_ambiguous_date_gets_a_true_message():
    with pytest.raises(
        RfSqlError, match=r"a date or a time of day.*'%d\.%m\.%y' or .*'%H\.%M\.%S'"
    ):
        read(["15.01.19", "16.01.19"])
    with pytest.raises(RfSqlError, match="day first or month first"):
        read(["01/02/2024", "03/04/2024"])


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("padding", [[], ["", ""]])
def test_pasted_exports_and_a_row_of_units_are_tidied(name, padding, notices):
    rows = list(zip(SIZES, SIZES[::-1], SIDES, strict=True))
    top = [["Branch report", *padding], ["area", "cost", "y"], ["m2", "EUR", ""]]
    path = saved_rows([*top, *rows[:50], ["Total", 1, ""], [], *top, *rows[50:]], name)
    model = train(path)
    said = notices()
    assert "1 repeat(s) of the header" in said
    assert "row of units" in said
    assert model.digest == train(saved_rows([top[1], *rows], f"clean-{name}")).digest
    assert len(model.score(path)) == N
    model.to_sql("t")
    assert "a repeated header and a row of units" in notices()


def test_rows_that_only_resemble_a_header_or_units_are_kept():
    baskets = [["milk", "bread"], ["milk", "bread"], ["milk", ""], ["", "bread"], ["milk", ""]]
    unknown = [["a", "b"], ["NA", "unknown"], [1, 2], [3, 4]]
    for rows in (baskets, unknown):
        assert len(open_source(saved_rows(rows), None, ReadOptions()).relation) == len(rows) - 1


def test_a_second_header_in_another_order_is_refused():
    with pytest.raises(RfSqlError, match="another order"):
        train(saved_rows([["x", "y"], [1, 2], [3, 4], ["y", "x"], [5, 6]]))


def test_accents_composed_or_not_are_one_word():
    texts = [unicodedata.normalize(form, "résilié") for form in ("NFC", "NFD")] + ["actif"]
    assert read(texts * 9)[1][:3] == [0, 0, 1]
    model = train(path := saved(x=range(27), y=texts * 9), features="x")
    assert model.label.classes == ("actif", "résilié")
    assert np.sum(model.evaluate(path)["confusion_matrix"]) == 27


def test_a_client_number_is_left_out():
    numbers = [708_082_083 + 104_729 * size for size in SIZES]
    assert "CLIENTNUM" in train(saved(CLIENTNUM=numbers, x=SIZES, y=SIDES)).summary.left_out


def test_compile_tells_of_row_names(notices):
    rows = [[f"r{i}", size, size % 7, size % 2] for i, size in enumerate(SIZES)]
    model = train(saved_rows([["a", "b", "y"], *rows]))
    notices()
    model.to_sql("t")
    assert "row names" in notices()


def test_a_wide_file_is_read_rightly_and_a_wider_one_refused():
    numbers = np.random.default_rng(0).integers(0, 99, (8, 1600))
    model = train(path := saved(**{f"c{i}": own for i, own in enumerate(numbers.T)}, y="ab" * 4))
    assert np.array_equal(np.transpose(values_of(model, path)), numbers)
    rows, predictions = model.score(path).fetchall(), model.score(path, keep=[]).fetchall()
    assert [(row[0], *row[1601:]) for row in rows] == [
        (str(own), *more) for own, more in zip(numbers[:, 0], predictions, strict=True)
    ]
    Path("wider.csv").write_text(",".join(f"c{i}" for i in range(100_002)) + "\n")
    with pytest.raises(RfSqlError, match="past the limit"):
        train("wider.csv", "c0")


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_the_order_of_the_columns_makes_no_difference(kind):
    table = mixed(kind)
    first, second = (train(own) for own in (table, table.select(table.column_names[::-1])))
    assert first.score(table).fetchall() == second.score(table).fetchall()


def test_a_class_of_one_row_is_named(notices):
    train(saved(x=SIZES, y=with_strays(["stayed", "left"] * 60, at8="stayed.")))
    assert "1 row(s) of 'stayed.'. Is that a misspelling of 'stayed'?" in notices()
    train(saved(x=SIZES, y=with_strays(["Yes", "No"] * 60, at8="Yse", at9="Yse", at3="Maybe")))
    said = notices()
    assert "2 row(s) of 'Yse'. Is that a misspelling of 'Yes'?" in said
    assert "only one row of 'Maybe'" in said


def test_dates_in_another_language_are_never_half_read(notices):
    months = ["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"]
    texts = [f"{day.day}. {months[day.month - 1]} {day.year}" for day in DAYS[:30]]
    assert read(texts, coerce=True)[0].kind == "category"
    assert "may hold dates" in notices()


@pytest.mark.parametrize(
    ("name", "labels", "is_said"),
    [
        ("y", [0] * 60 + [1] * 35 + [2] * 20 + [3] * 5, True),
        ("y", [100, 250, 500] * 40, True),
        ("claim_count", [0, 1, 2] * 40, True),
        ("y", list(range(10)) * 12, False),
        ("y", [0, 1] * 60, False),
    ],
)
def test_a_count_or_an_amount_is_not_taken_for_classes_in_silence(name, labels, is_said, notices):
    train(saved(x=SIZES, **{name: labels}), name)
    assert ("--task regression" in notices()) == is_said


def test_amounts_that_a_frame_holds_as_text_are_a_quantity():
    table = pa.table({"x": SIZES, "y": [f"{size * 10:,}" for size in SIZES]})
    assert train(table).label.task == "regression"


def test_many_classes_keep_their_leaves_and_scores_small():
    x = np.random.default_rng(0).permutation(12_000)
    table = pa.table({"x": x / 7, "y": [f"c{own // 24}" for own in x]})
    model = rf_sql.train(table, "y", n_estimators=20, oob_output="oob.parquet")
    assert (model.forest.values.nbytes < 3e6, model.summary.oob["rows"] > 11_900) == (True, True)
    sampled = rf_sql.train(table, "y", n_estimators=20).summary.oob
    assert sampled["rows"] <= 10_000
    assert sampled["accuracy"] == pytest.approx(model.summary.oob["accuracy"], abs=0.01)
