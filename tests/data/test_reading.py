"""A file as people save it gives the same model as the clean one, or a message with the cause."""

import csv
import datetime
import gzip
import io

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rf_sql
from rf_sql import RfSqlError
from rf_sql.data import delimited, spool

HEADER = ["price", "rooms", "town", "sold", "garden", "quick"]


def houses():
    random = np.random.default_rng(0)
    for i in range(60):
        price, rooms = (
            round(random.uniform(500, 9000), 2),
            None if i % 9 == 4 else int(random.integers(1, 30)),
        )
        day = datetime.date(2024, 1, 1) + datetime.timedelta(int(random.integers(0, 300)))
        town, garden = (
            random.choice(["Åre", "St. Mary's, Hill", "#1 Bay"]),
            random.choice(["Yes", "No"]),
        )
        yield [
            price,
            rooms,
            str(town),
            day,
            str(garden),
            "Yes" if price + 200 * (rooms or 0) > 7000 else "No",
        ]


def text(cell=lambda column, value: value, header=HEADER, **dialect):
    out = io.StringIO()
    rows = (
        [cell(column, value) for column, value in zip(HEADER, row, strict=True)] for row in houses()
    )
    csv.writer(out, lineterminator="\n", **dialect).writerows([header, *rows] if header else rows)
    return out.getvalue()


def only(name, change):
    return lambda column, value: change(value) if column == name else value


def european(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


CLEAN = text()
SAME = {
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "bars and quotes": text(delimiter="|", quoting=csv.QUOTE_ALL),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 7),
    "empty rows": "\n" + CLEAN.replace("No\n", "No\n\n,,,,,\n   \n", 3) + "\n\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "spaces": text(lambda column, value: f" {value or ''}\u00a0", [f" {name} " for name in HEADER]),
    "header case": text(header=[name.upper() for name in HEADER]),
    "title": "Sales, spring\nExported today\n\n" + CLEAN,
    "padded title": "Sales,,,,,\n,,,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + text(delimiter=";"),
    "a NUL in a note": CLEAN + "Source: the\0 land registry\n",
    "row names without a header": "".join(
        f"{i}," * bool(i) + line for i, line in enumerate(CLEAN.splitlines(True))
    ),
    "footer": CLEAN + "\nSource: the land registry\n",
    "totals": CLEAN + "Total,900,,,,\n",
    "decimal commas": text(
        only("price", lambda value: str(value).replace(".", ",")), delimiter=";"
    ),
    "thousands commas": text(only("price", "{:,}".format)),
    "thousands points": text(only("price", european), delimiter=";"),
    "thousands spaces": text(only("price", lambda value: f"{value:,}".replace(",", "\u202f"))),
    "currency": text(only("price", "${:,}".format)),
    **{
        f"missing as {mark!r}": text(only("rooms", lambda value, mark=mark: value or mark))
        for mark in ("NA", "?", " ", "n/a", "-", "#DIV/0!")
    },
    **{
        f"dates as {form}": text(only("sold", lambda day, form=form: day.strftime(form)))
        for form in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%Y",
            "%d.%m.%y",
            "%Y/%m/%d",
            "%d %b %Y",
            "%B %d, %Y",
            "%m/%d/%y %H:%M",
            "%Y-%m-%dT%H:%M:%SZ",
        )
    },
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="houses.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def outcome(path, label="quick", **options):
    model = rf_sql.train(path, label, n_estimators=5, **options)
    reading = {
        name: value
        for name, value in options.items()
        if name not in ("na", "decimal", "date_format")
    }
    return [feature.kind for feature in model.inputs], model.score(
        path, keep=[], **reading
    ).fetchall()


@pytest.fixture
def clean(saved):
    found = outcome(saved(CLEAN, "clean.csv"))
    assert found[0] == ["number", "number", "category", "time", "category"]
    return found


@pytest.mark.parametrize("form", SAME)
def test_the_same_table_saved_another_way(form, saved, clean):
    assert outcome(saved(SAME[form])) == clean


def test_other_formats_and_flags(saved, clean, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("houses")
    for row in [["Sales"], [], HEADER, *houses(), [], ["Total", 900]]:
        sheet.append(row)
    book.save(tmp_path / "houses.XLSX")
    assert outcome(tmp_path / "houses.XLSX") == clean
    assert outcome(saved(gzip.compress(text(delimiter="\t").encode()), "houses.tsv.gz")) == clean
    assert outcome(saved(CLEAN.encode("utf-16")), encoding="utf-16") == clean
    assert outcome(saved(CLEAN.encode("cp1252")), encoding="cp1252") == clean
    assert outcome(saved(text(header=None)), "column5", header=False) == clean
    assert outcome(saved("a,b,c,d,e,f\n" + CLEAN), skip=1) == clean
    assert outcome(saved(text(only("rooms", lambda value: value or "-200.0"))), na=-200) == clean
    monkeypatch.setattr(spool, "_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)
    assert outcome(saved(SAME["totals"])) == clean


def column(values, delimiter=","):
    return f"x{delimiter}y\n" + "".join(
        f"{value}{delimiter}{'ab'[i % 2]}\n" for i, value in enumerate(values)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (column(["01/02/2024", "03/04/2024"]), "'x'.*day first or month first.*--date-format"),
        (column(["2.500", "950", "1.250"]), "'x'.*'2.500'.*--decimal"),
        (column(["2,500", "1,250"], ";"), "'x'.*--decimal"),
        (column([*range(100, 150), "12o"]), "'x' holds numbers, but 1 of 51 values are not: '12o'"),
        (text(header=None), "line 1 looks like data.*--no-header"),
        (CLEAN + "1,2,3,4,5,6,7\n", "line 62 has 7"),
        (CLEAN + "1,2,3", "line 62 has 3"),
        (CLEAN.replace("No\n", "No\nstray\n", 1), "line \\d+ has 1"),
        ('x,y\n1,a\n2,"b\n3,a\n', "never closed"),
        ('x,y\n1,a\n2,"b\n3,a', "never closed"),
        ("x,X,y\n1,2,a\n", "'x' and 'X'"),
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,\n2,NA\n", "no usable rows"),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str) else "",
)
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(RfSqlError, match=message):
        rf_sql.train(
            saved(content), "y" if isinstance(content, str) and content[:1] == "x" else "quick"
        )


@pytest.mark.parametrize(
    ("positive", "negative", "delimiter"),
    [
        ("{}.5", "({}.5)", ","),
        ("{}.5", "{}.5-", ","),
        ("${}.5", "(${}.5)", ","),
        ("$ {}.5", "$ ({}.5)", ","),
        ("{},5", "{},5-", ";"),
    ],
)
def test_negative_numbers_as_accounts_write_them(saved, positive, negative, delimiter):
    def read(positive, negative, delimiter):
        values = [(negative if k % 3 else positive).format(k) for k in range(40)]
        model = rf_sql.train(path := saved(column(values, delimiter)), "y", n_estimators=5)
        return model.inputs[0].bounds, model.score(path, keep=[]).fetchall()

    assert read(positive, negative, delimiter) == read("{}.5", "-{}.5", ",")


def test_a_flag_settles_what_is_ambiguous(saved):
    def bounds(content, **options):
        return rf_sql.train(saved(content), "y", **options).inputs[0].bounds

    assert bounds(column(["2.500", "950"]), decimal=",") == (950, 2500)
    assert bounds(column(["2.500", "950"]), decimal=".") == (2.5, 950)
    assert bounds(column(["01/02/1970", "02/02/1970"]), date_format="%d/%m/%Y") == (
        31 * 86400,
        32 * 86400,
    )
    assert bounds("x;z;y\n2.500;1,5;a\n950;2;b\n") == (950, 2500)
    assert rf_sql.train(saved(column(["NA", "ZA"])), "y", default_na=False).inputs[0].levels == (
        "NA",
        "ZA",
    )


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("title", "skipped 3 line"),
        ("empty rows", "empty row"),
        ("footer", "land registry"),
        ("totals", "totals"),
    ],
)
def test_no_line_is_dropped_in_silence(saved, notices, form, words):
    outcome(saved(SAME[form]))
    assert words in notices()


def test_numbers_become_categories_only_with_a_notice(saved, notices):
    for values in (["007", "012"], ["1", "2", "3+"], ["1", "2", "2-"]):
        assert rf_sql.train(saved(column(values)), "y").inputs[0].kind == "category"
        assert "Column 'x'" in notices()


def test_useless_columns_are_left_out_with_their_reasons():
    random, n = np.random.default_rng(0), 80
    table = pa.table(
        {
            "line": np.arange(1, n + 1),
            "customer_id": random.choice(10**6, n, replace=False),
            "code": [f"A{i}" for i in range(n)],
            "remark": [f"this is remark number {i % 60}" for i in range(n)],
            "planet": ["Earth"] * n,
            "nothing": pa.nulls(n, pa.float64()),
            "tags": [[1]] * n,
            "predicted_y": random.random(n),
            "income": random.choice(10**6, n, replace=False),
            "year": np.arange(1940, 1940 + n),
            "y": random.random(n),
        }
    )
    reasons = [
        "row number",
        "identifier",
        "identifier",
        "free text",
        "constant",
        "empty",
        "unsupported type BIGINT[]",
        "an earlier prediction",
    ]
    assert rf_sql.train(table, "y").summary.left_out == dict(
        zip(table.column_names, reasons, strict=False)
    )
    assert [own.name for own in rf_sql.train(table, "y", features="line,code").inputs] == [
        "line",
        "code",
    ]


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        (["Yes", "No"], "classification", ["No", "Yes"]),
        (["007", "7"], "classification", ["007", "7"]),
        (["none", "1", "2"], "classification", ["1", "2", "none"]),
        (["10", "9"], "classification", [9, 10]),
        (list(map(str, range(20))), "classification", list(range(20))),
        (list(map(str, range(21))), "regression", None),
        (["0.5", "1.5"], "regression", None),
    ],
)
def test_the_label_decides_the_task_and_comes_back_as_written(saved, labels, task, classes):
    facts = rf_sql.train(
        saved("x,y\n" + "".join(f"{i}.5,{y}\n" for i, y in enumerate(labels))), "y"
    ).describe()
    assert (facts["task"], facts["classes"]) == (task, classes)


def test_a_row_number_is_left_out_despite_gaps():
    y = np.repeat(["a", "b", None], [500, 490, 10])[np.roll(np.arange(1000), 300)]
    table = pa.table({"seq": np.arange(1000), "x": np.random.default_rng(0).random(1000), "y": y})
    for sample in (None, 100):
        assert rf_sql.train(table, "y", sample=sample, n_estimators=2).summary.left_out == {
            "seq": "row number"
        }


def test_partition_folders_are_columns(tmp_path):
    for region in ("east", "west"):
        (tmp_path / f"region={region}").mkdir()
        (tmp_path / f"region={region}/a.csv").write_text(f"x,y\n1,{region}\n")
    assert rf_sql.train(tmp_path / "*/a.csv", "y").inputs[0].levels == ("east", "west")


def test_files_may_differ_in_the_order_case_and_width_of_columns(tmp_path, monkeypatch):
    parts = {"k=a%20b": {"x": [1], "y": ["p"]}, "k=it's[1]": {"Y": ["q"], "X": [2.5]}}
    for folder, columns in parts.items():
        (tmp_path / folder).mkdir()
        pq.write_table(pa.table(columns), tmp_path / folder / "0.parquet")
    monkeypatch.chdir(tmp_path / "k=a%20b")
    scored = rf_sql.train("../*/0.parquet", "y").score(".././*/0.parquet", keep=["x", "y", "k"])
    assert [row[:3] for row in scored.fetchall()] == [(1, "p", "a b"), (2.5, "q", "it's[1]")]


def test_whole_numbers_keep_the_files_decimal_mark_and_new_codes_are_missing(saved):
    rows = "n;z;store;y\n5;1,5;1;a\n900;1,5;2;b\n"
    model = rf_sql.train(
        saved(rows), "y", features="n", n_estimators=1, bootstrap=False, decimal=","
    )
    assert model.score(pa.table({"n": ["1.200"]})).fetchall()[0][1] == "b"
    model = rf_sql.train(saved(rows), "y", categorical="store", features="store")
    unseen, missing = model.score(pa.table({"store": ["A7", None]}), keep=[]).fetchall()
    assert unseen == missing


def test_carried_columns_come_out_as_they_went_in(saved, run):
    content = 'zip,price,note,quick\n007,1.50," two\nlines ",Yes\n010,1e3,NA,No\n'
    run("train", saved(content), "--label", "quick", "-o", "m")
    run("score", "m", saved(content), "-o", "out.csv")
    with open("out.csv", newline="") as out:
        assert [row[:4] for row in csv.reader(out)] == list(csv.reader(io.StringIO(content)))


@pytest.mark.parametrize(
    "form",
    [
        "semicolons",
        "missing as ' '",
        "missing as 'NA'",
        "thousands commas",
        "decimal commas",
        "dates as %d %b %Y",
    ],
)
def test_the_same_file_loaded_by_plain_duckdb_scores_the_same(saved, con, form):
    model = rf_sql.train(path := saved(SAME[form]), "quick", n_estimators=5)
    con.execute(f"CREATE TABLE loaded AS FROM read_csv('{path}', comment = '')")
    model.install(con, "forest")
    assert "BOOLEAN" in map(str, con.table("loaded").types)
    for sql in (model.to_sql("loaded"), "FROM forest(loaded)"):
        assert [row[-3:] for row in con.execute(sql).fetchall()] == model.score(
            path, keep=[]
        ).fetchall()


def test_a_third_level_does_not_stop_yes_and_no_loading_as_boolean(con):
    table = pa.table({"line": ["Yes", "No", "No phone"], "y": list("abc")})
    model = rf_sql.train(table, "y", n_estimators=1, bootstrap=False)
    con.execute("CREATE TABLE loaded AS SELECT unnest([true, false]) AS line")
    assert [row[1] for row in con.execute(model.to_sql("loaded")).fetchall()] == ["a", "b"]


def test_compile_and_install_name_the_columns_to_load_as_text(saved, con, notices):
    model = rf_sql.train(saved("x;day;z;y\n2.500;13/01/2024;1,5;a\n950;14/01/2024;2;b\n"), "y")
    for action in (lambda: model.to_sql("t"), lambda: model.install(con, "m")):
        action()
        assert "Load 'x', 'day' as text" in notices()


def test_scoring_never_guesses_a_spelling_but_takes_one(saved, clean):
    model = rf_sql.train(saved(CLEAN), "quick", n_estimators=5)
    for form, option in [
        ("decimal commas", {"decimal": ","}),
        ("dates as %d/%m/%Y", {"date_format": "%d/%m/%Y"}),
    ]:
        with pytest.raises(RfSqlError, match="pass --decimal or --date-format"):
            model.score(saved(SAME[form]))
        assert model.score(saved(SAME[form]), keep=[], **option).fetchall() == clean[1]


def test_a_hold_out_condition_compares_text_as_what_it_holds(saved):
    model = rf_sql.train(
        saved(SAME["dates as %d/%m/%Y"]),
        "quick",
        holdout_where="rooms > 9 AND sold >= '2024-03-01'",
    )
    assert model.summary.validation["rows"] == sum(
        (row[1] or 0) > 9 and row[3].month >= 3 for row in houses()
    )
