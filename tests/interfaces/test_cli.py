"""The command line: its results, its messages, and what it leaves behind when things go wrong."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import as_table, mixed, numbers

import rf_sql

RF_SQL = [sys.executable, "-m", "rf_sql"]


@pytest.fixture
def run(run, binary):
    """The command line in a folder with a model, a file and a database."""
    binary.save("m.forest")
    pq.write_table(mixed(seed=1), "new.parquet")
    with duckdb.connect("shop.duckdb") as con:
        con.execute("CREATE TABLE people AS FROM 'new.parquet'; CREATE TABLE other AS SELECT 1")
    return run


def contents():
    return {path.name: path.is_file() and path.read_bytes() for path in Path().iterdir()}


def test_flags_reach_the_library_and_json_is_one_object(run):
    flags = [
        "--n-estimators",
        7,
        "--max-features",
        0.5,
        "--no-bootstrap",
        "--max-samples",
        300,
        "--class-weight",
        '{"yes": 2}',
        "--exclude",
        "seen,flag",
    ]
    facts = json.loads(
        run("train", "new.parquet", "--label", "y", "-o", "n.forest", "--json", *flags).stdout
    )
    settings = {
        "n_estimators": 7,
        "max_features": 0.5,
        "bootstrap": False,
        "max_samples": 300,
        "class_weight": {"yes": 2},
    }
    assert (
        facts == rf_sql.train("new.parquet", "y", exclude=["seen", "flag"], **settings).describe()
    )
    assert facts == json.loads(run("describe", "n.forest", "--json").stdout)
    assert (facts["task"], facts["rows"], facts["features"][2]["kind"]) == (
        "classification",
        400,
        "category",
    )


def test_summaries_say_what_matters(run):
    trained = run(
        "train",
        "people",
        "--db",
        "shop.duckdb",
        "--label",
        "y",
        "-o",
        "n.forest",
        "--holdout-where",
        "count > 24",
        "--exclude",
        "flag",
    ).stdout
    assert all(
        words in trained
        for words in (
            "classification",
            "'flag': excluded",
            "validation  out of bag  trivial baseline",
            "Chosen",
            "case layout",
        )
    )
    assert "biased" in run("describe", "m.forest").stdout
    assert (
        "best"
        in run(
            "tune",
            "new.parquet",
            "--label",
            "y",
            "-o",
            "t.forest",
            "--n-estimators",
            5,
            "--min-samples-leaf",
            "1,9",
            "--importance",
        ).stdout
    )
    assert "Permutation" in run("describe", "t.forest").stdout
    assert (
        "both" in run("importance", "m.forest", "new.parquet", "--group", "both=size,count").stdout
    )
    assert "predicted_y" in run("score", "m.forest", "new.parquet").stdout
    assert "matches" in run("verify", "m.forest", "new.parquet").stdout


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.tsv.gz", "out.jsonl"])
def test_scores_are_written_in_each_format(run, binary, name):
    run("score", "m.forest", "new.parquet", "-o", name, "--keep", "count")
    written = duckdb.sql(f"SELECT count, prob_y_yes FROM '{name}'").fetchall()
    assert written == binary.score("new.parquet").project("count, prob_y_yes").fetchall()


def test_tables_installed_models_and_compiled_sql_agree(run):
    run(
        "score",
        "m.forest",
        "people",
        "--db",
        "shop.duckdb",
        "--into",
        "scored",
        "--engine",
        "native",
    )
    run("score", "m.forest", "people", "--db", "shop.duckdb", "--into", "scored", "--replace")
    run("install", "m.forest", "--db", "shop.duckdb", "--name", "churn")
    with duckdb.connect("shop.duckdb", read_only=True) as con:
        scored = con.table("scored").fetchall()
        assert scored == con.execute("FROM churn(people)").fetchall()
        assert (
            scored == con.execute(run("compile", "m.forest", "--table", "people").stdout).fetchall()
        )
    assert len(run("score", "m.forest", "new.parquet", "-o", "-").stdout.splitlines()) == 401
    run("extract", "--db", "shop.duckdb", "--name", "churn", "-o", "back.forest")
    assert contents()["back.forest"] == contents()["m.forest"]
    assert "churn" in run("models", "--db", "shop.duckdb").stdout
    run("uninstall", "--db", "shop.duckdb", "--name", "churn")
    assert "churn" not in run("models", "--db", "shop.duckdb").stdout


def test_bigquery_statements_run_on_a_database(run):
    ddl = run(
        "bigquery",
        "ddl",
        "m.forest",
        "--table",
        "people",
        "--name",
        "m",
        "--option",
        "subsample=0.9",
    ).stdout
    Path("script.sql").write_text(
        ddl
        + ";"
        + run("bigquery", "sql", "evaluate", "m.forest", "--name", "m", "--table", "people").stdout
    )
    assert "SUBSAMPLE = 0.9" in ddl
    assert "roc_auc" in run("bigquery", "run", "script.sql", "--db", "shop.duckdb").stdout
    assert (
        "0.625"
        in run(
            "bigquery",
            "ddl",
            "--table",
            "d.t",
            "--name",
            "d.m",
            "--label",
            "y",
            "--features",
            "a,b,c,d",
        ).stdout
    )


def test_gates_and_verify_set_the_exit_status(run):
    run(
        "evaluate",
        "m.forest",
        "new.parquet",
        "--fail-under",
        "roc_auc=0.6",
        "--fail-over",
        "log_loss=2",
    )
    failed = run(
        "evaluate",
        "m.forest",
        "new.parquet",
        "--json",
        "--fail-under",
        "roc_auc=0.999",
        fails="under 0.999",
    )
    assert json.loads(failed.stdout)["roc_auc"] < 0.999
    Path("bad.sql").write_text(
        run("compile", "m.forest", "--table", "t").stdout.replace("size_lo <=", "size_lo <")
    )
    run("verify", "m.forest", "--sql", "bad.sql", "--table", "t", fails="differs")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv --label y -o out", "no file 'absent.csv'"),
        ("train new.parquet --label Colr -o m.forest", "Did you mean 'colour'"),
        ("train new.parquet --label y -o out --max-depth 0", "max_depth must be"),
        ("train new.parquet --label y -o out --task regression", "Regression needs numbers"),
        ("train new.parquet --label y -o out --weight size", "negative"),
        ("train new.parquet --label y -o out --holdout-where count>99", "no row"),
        ("train new.parquet --label y -o out --holdout-where 1;2", "condition"),
        ("train new.parquet --label y -o new.parquet", "also an input"),
        ("train new.parquet --label y -o no/folder", "folder does not exist"),
        ("train peple --db shop.duckdb --label y -o out", "Did you mean 'people'"),
        ("train people --db shp.duckdb --label y -o out", "no database"),
        ("train people --db new.parquet --label y -o out", "Cannot open"),
        ("train m.forest --label y -o out", "--encoding"),
        ("score new.parquet new.parquet", "not an rf_sql model"),
        ("score m.forest *.parquet -o ./new.parquet", "also an input"),
        ("score m.forest new.parquet -o out.doc", "format"),
        ("score m.forest other --db shop.duckdb -o out.csv", "needs 'size'"),
        ("score m.forest people --db shop.duckdb --into other", "--replace"),
        ("score m.forest people --db shop.duckdb --into PEOPLE --replace", "also the input"),
        ("score m.forest new.parquet --db shp.duckdb --into t", "no database"),
        ("install m.forest --db shp.duckdb --name m", "no database"),
        ("compile m.forest --table t --dialect oracle", "no dialect"),
        ("compile m.forest --table t -o m.forest", "also an input"),
        ("evaluate m.forest new.parquet --fail-under log_loss=1", "--fail-over"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(run, command, message):
    before = contents()
    run(*command.split(), fails=message)
    assert contents() == before


def test_data_given_as_a_statement_cannot_change_the_database(run):
    run(
        "score",
        "m.forest",
        "DROP TABLE other",
        "--db",
        "shop.duckdb",
        "--into",
        "t",
        fails="one SELECT",
    )


def test_an_output_is_never_something_that_a_query_or_view_reads(run):
    with duckdb.connect("shop.duckdb") as con:
        con.execute(
            "CREATE VIEW filed AS FROM 'new.parquet'; CREATE VIEW few AS FROM people LIMIT 3"
        )
    before, score = contents(), ("score", "m.forest", "--db", "shop.duckdb")
    for data in ("filed", "SELECT * FROM 'n*.parquet' WHERE flag"):
        run(*score, data, "-o", "new.parquet", fails="also an input")
    for data in ("few", "SELECT * FROM main.people WHERE flag"):
        run(*score, data, "--into", "people", "--replace", fails="also the input")
    assert contents() == before


def test_importance_says_which_rows_it_is_of(run):
    pq.write_table(mixed(seed=5), "trained.parquet")
    run("train", "trained.parquet", "--label", "y", "-o", "own.forest", "--n-estimators", 5)
    assert "held out" in run("importance", "own.forest", "new.parquet").stdout
    assert "on the training rows" in run("importance", "own.forest", "trained.parquet").stdout
    assert "out of bag" in run("importance", "own.forest", "trained.parquet", "--oob").stdout


def test_probabilities_worse_than_the_baseline_get_advice(run):
    train = ("train", "new.parquet", "--label", "y", "-o", "own.forest", "--n-estimators", 5)
    assert "--calibration" not in run(*train, "--classic").stdout
    train += ("--class-weight", '{"yes": 1000}', "--min-samples-leaf", 30)
    assert "--calibration" in run(*train).stdout
    assert "--calibration" not in run(*train, "--calibration", "sigmoid").stdout


@pytest.mark.parametrize("command", ["bigquery ddl", "bigquery sql predict"])
def test_bigquery_statements_can_go_to_a_file(run, command):
    line = (*command.split(), "m.forest", "--table", "d.t", "--name", "d.m")
    run(*line, "-o", "out.sql")
    assert Path("out.sql").read_text(encoding="utf-8") == run(*line).stdout
    run(*line, "-o", "m.forest", fails="also an input")


def test_input_past_a_limit_is_refused(run):
    pq.write_table(
        pa.table({"x": range(1001), "y": list(map("c{}".format, range(1001)))}), "many.parquet"
    )
    run("train", "many.parquet", "--label", "y", "-o", "out", fails="limit of 1,000")
    pq.write_table(as_table(*numbers(200_000, 0, n_features=3)), "tall.parquet")
    run(
        "train",
        "tall.parquet",
        "--label",
        "y",
        "-o",
        "out",
        "--n-estimators",
        100_000,
        fails="GB of memory",
    )


def test_control_characters_and_markup_are_shown_not_obeyed(run):
    nasty = "\x1b]0;x\x07[bold]\r"
    pq.write_table(
        pa.table({nasty + "x": [nasty + "a", "b"] * 9, "y": [nasty + "c", "d"] * 9}),
        "nasty.parquet",
    )
    for command in (
        "train nasty.parquet --label y -o n",
        "describe n",
        "score n nasty.parquet",
        "evaluate n nasty.parquet",
    ):
        output = run(*command.split()).output
        assert r"\x1b]0;x\x07[bold]" in output
        assert not set(output) & set("\x1b\x07\r")


def test_reading_shares_a_database_and_a_locked_one_is_explained(run):
    command = [*RF_SQL, "score", "m.forest", "people", "--db", "shop.duckdb"]
    for read_only in (True, False):
        with duckdb.connect("shop.duckdb", read_only=read_only):
            ended = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (ended.returncode == 0, "locked by another program" in ended.stderr) == (
            read_only,
            not read_only,
        )


@pytest.mark.parametrize(
    "command",
    [
        "train new.parquet --label y -o m.forest",
        "score m.forest new.parquet -o old.csv",
        "score m.forest people --db shop.duckdb --into other --replace",
        "install m.forest --db shop.duckdb --name churn --replace --threshold 0.1",
    ],
)
def test_a_full_disk_leaves_what_was_there(run, command, binary):
    run("install", "m.forest", "--db", "shop.duckdb", "--name", "churn")
    Path("old.csv").write_text("precious")
    before = contents()

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    ended = subprocess.run(
        [*RF_SQL, *command.split()],
        capture_output=True,
        text=True,
        preexec_fn=limit_files,
        check=False,
    )
    assert (ended.returncode, "Traceback" in ended.stderr) == (1, False)
    with duckdb.connect("shop.duckdb") as con:
        assert con.table("other").fetchall() == [(1,)]
        assert rf_sql.load_installed(con, "churn").digest == binary.digest
    assert contents() | {"shop.duckdb": None} == before | {"shop.duckdb": None}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_a_command_midway_leaves_the_previous_output(run, stop):
    pq.write_table(pa.concat_tables([mixed()] * 5000).combine_chunks(), "long.parquet")
    Path("old.csv").write_text("precious")
    with subprocess.Popen(
        [*RF_SQL, "score", "m.forest", "long.parquet", "-o", "old.csv"], stderr=subprocess.PIPE
    ) as child:
        while not list(Path().glob(".rf-sql-*/*")) and child.poll() is None:
            time.sleep(0.01)
        os.kill(child.pid, stop)
        assert b"Traceback" not in child.stderr.read()
    assert child.returncode != 0
    assert Path("old.csv").read_text() == "precious"


@pytest.mark.parametrize(
    ("command", "unloaded"),
    [
        ("--help", "numpy duckdb"),
        ("compile m.forest --table t", "numba sklearn pandas"),
        ("bigquery ddl m.forest --table t --name n", "numba sklearn pandas"),
        ("score m.forest new.parquet -o out.parquet", "numba sklearn pandas.core"),
        ("train new.parquet --label y -o out", "sklearn matplotlib pandas.core"),
    ],
)
def test_heavy_libraries_load_only_when_needed(run, command, unloaded):
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *RF_SQL[1:], *command.split()],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in imports.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & set(unloaded.split())
