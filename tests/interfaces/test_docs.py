"""The manual's examples run, and it leaves out no command, flag or public call."""

import re
import runpy
import shlex
from pathlib import Path

import alerts
import click
import duckdb
import pyarrow.parquet as pq
import pytest

import rf_sql
from rf_sql.bigquery.googlesql.rewrites import REWRITES
from rf_sql.bigquery.local.functions import FUNCTIONS
from rf_sql.cli import cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")


def examples(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, run):
    pq.write_table(alerts.generate(500), "alerts.parquet")
    pq.write_table(alerts.generate(300, seed=1), "new.parquet")
    rf_sql.train("alerts.parquet", "incident", n_estimators=20).save("alerts.forest")
    with duckdb.connect("shop.duckdb") as con:
        con.execute("CREATE TABLE alerts AS FROM 'alerts.parquet'")
    for language, code in examples(page):
        if language == "python":
            exec(code, {})
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            assert program == "rf-sql"
            run(*arguments)


def test_the_quickstart_runs(capsys):
    runpy.run_path(ROOT / "examples/quickstart.py")
    assert "CREATE OR REPLACE MODEL" in capsys.readouterr().out


def commands(group=cli, path="rf-sql"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def test_every_command_and_flag_is_documented():
    shared, *sections = REFERENCE.split("\n### `")
    for path, command in commands():
        assert command.help
        (own,) = (text for text in sections if re.match(f"{path}[ `]", text))
        text = shared + (sections[0] if path.endswith("tune") else own)
        for option in (one for one in command.params if isinstance(one, click.Option)):
            assert option.help
            assert [
                flag for flag in option.opts + option.secondary_opts if f"`{flag}`" not in text
            ] == []


def test_every_public_call_is_documented():
    methods = [
        name for name, value in vars(rf_sql.Model).items() if callable(value) and name[0] != "_"
    ]
    modules = (rf_sql, rf_sql.bigquery)
    names = {f"{own.__name__}.{name}" for own in modules for name in own.__all__}
    in_code = set(re.findall(r"`([\w.]+)[(`]", REFERENCE))
    assert (names | {f"Model.{name}" for name in methods}) - in_code == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_function_that_runs_locally_is_listed():
    page = (ROOT / "docs/local-bigquery.md").read_text(encoding="utf-8")
    operators = {"AND", "OR", "NOT", "BETWEEN", "IN", "LIKE", "OFFSET", "ORDINAL", "INTERVAL"}
    names = {own for own in REWRITES if re.fullmatch(r"[\w.]+", own)} - operators
    assert names | {f"ML.{own}" for own in FUNCTIONS} <= set(re.findall(r"[\w.]*\w", page))


def test_the_readme_shows_real_output(run, capsys):
    pq.write_table(alerts.generate(500), "alerts.parquet")
    pq.write_table(alerts.generate(300, seed=1), "new.parquet")
    exec(examples(PAGES[0])[0][1], {})
    assert f"```text\n{capsys.readouterr().out}```" in PAGES[0].read_text(encoding="utf-8")
