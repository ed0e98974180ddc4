"""Renders the statements in `sql_templates/`. Values arrive already quoted."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rf_sql.dialects import Dialect
from rf_sql.dialects.text import chain
from rf_sql.errors import RfSqlError
from rf_sql.files import PathLike
from rf_sql.forest.arrays import Array

# The templates are inside the package once it is installed, and beside it in a checkout.
_FOLDERS = [folder / "sql_templates" for folder in Path(__file__).parents[1:3]]
_LINE = 110


@cache
def _environment(own_folder: Path | None) -> jinja2.Environment:
    loaders: list[jinja2.BaseLoader] = [jinja2.FileSystemLoader(_FOLDERS)]
    if own_folder:
        own = jinja2.FileSystemLoader(own_folder)
        loaders.insert(0, jinja2.PrefixLoader({"bigquery": own}))
        loaders.insert(0, own)
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"chain": chain, "listed": _listed, "cells": _cells, "wrap": _wrap}
    return environment


def _texts(numbers: Array) -> list[str]:
    numbers = numbers.ravel()
    if np.abs(numbers).max(initial=0) < 2**53 and not (numbers % 1).any():
        numbers = numbers.astype(np.int64)
    return list(map(repr, numbers.tolist()))


def _in_lines(texts: list[str], comma: str) -> str:
    count = _LINE // (len(max(texts[:: len(texts) // 1000 + 1], key=len, default="")) + 1)
    lines = (comma.join(texts[start : start + count]) for start in range(0, len(texts), count))
    return f"{comma}\n".join(lines)


def _listed(numbers: Array) -> str:
    """Numbers and commas. An engine parses them far faster in one string than as literals."""
    return _in_lines(_texts(numbers), ",")


def _cells(numbers: Array) -> tuple[str, int]:
    """Numbers padded to one width, with line breaks among them, and that width."""
    width = max(map(len, texts := _texts(numbers)))
    return _in_lines([text.rjust(width) for text in texts], ""), width


def _wrap(expression: str, dialect: Dialect) -> str:
    """Break a long expression at spaces outside quotes. Trees come with their own line breaks."""
    if dialect.compact or len(expression) < _LINE or "\n     WHEN" in expression[:10]:
        return expression
    words = re.findall(rf"(?s)(?:{dialect.quoted}|[^ ])+", expression)
    lines = [words[0]]
    for word in words[1:]:
        starts_arm = word in ("WHEN", "ELSE") and len(lines[-1]) > _LINE // 2
        if starts_arm or len(lines[-1]) + len(word) >= _LINE:
            lines.append(word)
        else:
            lines[-1] += " " + word
    return "\n      ".join(lines)


def render(template: str, folder: PathLike | None = None, /, **values: Any) -> str:
    """Render `target/name`. A template in the user's `folder` takes the place of ours."""
    if folder is not None and not Path(folder).is_dir():
        raise RfSqlError(f"There is no template folder {str(folder)!r}.")
    environment = _environment(None if folder is None else Path(folder).resolve())
    try:
        return environment.get_template(f"{template}.sql.jinja").render(values).strip() + "\n"
    except jinja2.TemplateNotFound as error:
        raise RfSqlError(f"There is no template {error.name} in sql_templates.") from error
    except jinja2.TemplateError as error:
        raise RfSqlError(f"The template {template}.sql.jinja failed: {error}.") from error


def comment(text: str) -> str:
    """One line of comment. Nothing in it can end the line, the statement or a script's parser."""
    safe = (c if c.isprintable() and c not in "{}$;\\" else f"<U+{ord(c):04X}>" for c in text)
    return "-- " + "".join(safe)
