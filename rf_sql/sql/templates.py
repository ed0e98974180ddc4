"""Renders the statements in `sql_templates/`. Values arrive already quoted."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from rf_sql.errors import RfSqlError
from rf_sql.files import PathLike


@cache
def _environment(own_folder: Path | None) -> jinja2.Environment:
    loaders: list[jinja2.BaseLoader] = [jinja2.FileSystemLoader(str(files("rf_sql.sql_templates")))]
    if own_folder:
        own = jinja2.FileSystemLoader(own_folder)
        loaders.insert(0, jinja2.PrefixLoader({"bigquery": own}))
        loaders.insert(0, own)
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, folder: PathLike | None = None, /, **values: Any) -> str:
    """Render `target/name`. A template in the user's `folder` takes the place of ours."""
    if folder is not None and not Path(folder).is_dir():
        raise RfSqlError(f"There is no template folder {str(folder)!r}.")
    environment = _environment(None if folder is None else Path(folder).resolve())
    try:
        return environment.get_template(f"{template}.sql.jinja").render(values).strip() + "\n"
    except jinja2.TemplateError as error:
        raise RfSqlError(f"The template {template}.sql.jinja failed: {error}.") from error


def comment(text: str) -> str:
    """One line of comment. Nothing in it can end the line, the statement or a script's parser."""
    safe = (c if c.isprintable() and c not in "{}$;\\" else f"<U+{ord(c):04X}>" for c in text)
    return "-- " + "".join(safe)
