"""Options that several commands share. Flags are the library's argument names, with dashes."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from rf_sql.data.options import ReadOptions
from rf_sql.parameters import CHOSEN, Parameters

if TYPE_CHECKING:
    from rf_sql.data.connections import Connection
    from rf_sql.model import Model

Decorator = Callable[[Any], Any]


def literal(text: str) -> Any:
    """A flag's value as Python would have it: 3, 0.5, None, a mapping, or else the text."""
    try:
        return None if text.lower() == "none" else json.loads(text)
    except ValueError:
        return text


def combined(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def declared_options(declaration: type, several: tuple[str, ...] = ()) -> Decorator:
    """An option for each field of a dataclass. One that is not given is None or empty."""
    options = []
    for declared in fields(declaration):
        flag, meaning = declared.name.replace("_", "-"), declared.metadata["meaning"]
        if declared.type in (bool, bool | None):
            options.append(click.option(f"--{flag}/--no-{flag}", default=None, help=meaning))
            continue
        if declared.name in several:
            meaning += " Repeat it to list the values to try."
        elif declared.default not in (None, ()) and declared.name not in CHOSEN:
            meaning += f"  [default: {declared.default}]"
        kind = int if declared.type in (int, int | None) and declaration is ReadOptions else str
        multiple = declared.default == () or declared.name in several
        options.append(
            click.option(f"--{flag}", type=kind, multiple=multiple, metavar="VALUE", help=meaning)
        )
    return combined(*options)


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """The options that the user gave, with the forest's parameters parsed."""
    found = {name: value for name, value in arguments.items() if value not in (None, ())}
    for declared in fields(Parameters):
        if isinstance(value := found.get(declared.name), str):
            found[declared.name] = literal(value)
        elif isinstance(value, tuple) and declared.name in CHOSEN:
            found[declared.name] = list(map(literal, split(value)))
    return found


def pairs_option(flag: str, form: str, meaning: str) -> Decorator:
    """A repeatable flag that takes NAME=VALUE, and gives a mapping."""

    def parse(_context: Any, _option: Any, given: tuple[str, ...]) -> dict[str, str]:
        if not all("=" in pair for pair in given):
            raise click.BadParameter(f"write it as {form}.")
        return dict(pair.split("=", 1) for pair in given)

    return click.option(flag, multiple=True, metavar=form, callback=parse, help=meaning)


def split(names: tuple[str, ...]) -> list[str]:
    return [name for listed in names for name in listed.split(",")]


def read_sql(file: Any) -> str:
    try:
        return str(file.read())
    except UnicodeError as error:
        raise click.UsageError(f"{file.name!r} is not UTF-8 text. Save it as UTF-8.") from error


def names_option(flag: str, meaning: str) -> Decorator:
    return click.option(
        flag, multiple=True, metavar="COLUMN", help=f"{meaning} Repeat it, or use commas."
    )


model_argument = click.argument("model_path", metavar="MODEL")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
layout_option = click.option(
    "--layout", type=click.Choice(["auto", "case", "table"]), help="The form of the SQL."
)
sql_output_option = click.option(
    "-o", "--output", metavar="FILE", help="Write to a file, not standard output."
)
keep_option = names_option("--keep", "Carry only these input columns.")
output_options = combined(
    keep_option,
    click.option("--reasons", type=int, metavar="K", help="Add each row's K strongest reasons."),
    click.option("--contributions", is_flag=True, help="Add every column's contribution."),
    click.option("--model-id", is_flag=True, help="Add the id of the model to each row."),
    click.option(
        "--interval", type=float, metavar="LEVEL", help="Add bounds at a level such as 0.9."
    ),
)
decision_options = combined(
    click.option(
        "--threshold",
        type=float,
        help="Predict the positive class above this probability. At it, the first class wins.",
    ),
    click.option("--positive", metavar="CLASS", help="The positive class. By default, the second."),
)
data_options = combined(
    click.option(
        "--db",
        metavar="FILE",
        help="A DuckDB or SQLite file or a PostgreSQL URL, so DATA can be a table or a SELECT.",
    ),
    declared_options(ReadOptions),
)
column_options = combined(
    click.option(
        "--task",
        type=click.Choice(["classification", "regression"]),
        help="By default, decided from the label.",
    ),
    names_option("--features", "Use exactly these columns."),
    names_option("--exclude", "Leave these columns out."),
    names_option("--categorical", "Treat these columns as categories."),
    click.option("--weight", metavar="COLUMN", help="A column of row weights."),
    click.option(
        "--holdout-where",
        metavar="CONDITION",
        help="Validate on the rows that meet this SQL condition.",
    ),
)


def opened(path: str, *, write: bool = False, create: bool = False) -> Connection:
    from rf_sql.data.connections import open_database
    from rf_sql.data.servers import is_server

    if is_server(path):
        raise click.UsageError("This needs a DuckDB database. PostgreSQL and SQLite are only read.")
    return open_database(path, write=write, create=create)


def database(path: str | None, *, write: bool = False) -> AbstractContextManager[Connection | None]:
    from rf_sql.data.servers import is_server, open_server

    if path is None:
        return nullcontext()
    return open_server(path) if is_server(path) and not write else opened(path, write=write)


def load_model(path: str) -> Model:
    from rf_sql.api import load

    return load(path)


def check_output(output: str | None, *inputs: str | None, db: str | None = None) -> None:
    """Refuse an output that is one of the files that the inputs name or, in `db`, read."""
    if output is None:
        return
    from rf_sql import files
    from rf_sql.data.formats import find_files
    from rf_sql.data.lineage import check_not_read
    from rf_sql.data.opening import table_or_query
    from rf_sql.data.servers import is_address, is_server
    from rf_sql.data.source import Source

    db = None if db and is_address(db) else db
    files.check_output(
        output, [path for name in (*inputs, db) if name for path in find_files(name)]
    )
    if db and os.path.exists(output) and not is_server(db):
        with opened(db) as con:
            for name in filter(None, inputs):
                if (relation := table_or_query(name, con)) is not None:
                    check_not_read(output, Source(relation, con, title=repr(name)))
