"""Keeps the models that scripts create: each is installed, with further facts in the catalogue."""

from dataclasses import dataclass, field, fields
from typing import Any

from rf_sql.data.connections import Connection
from rf_sql.dialects import DUCKDB
from rf_sql.record import ModelRecord
from rf_sql.scoring import install
from rf_sql.sql.wanted import Wanted

COMPUTED = " after TRANSFORM"  # ends the name of a feature that the script computes
INPUT_ALIAS = "rf_input"  # how stored SQL names the rows that a model is given


@dataclass(frozen=True)
class LocalModel:
    """A model that no script created has only the first two fields."""

    name: str  # quoted for DuckDB
    model: ModelRecord
    # DuckDB SQL for the features that are not columns as they stand.
    inputs: dict[str, str] = field(default_factory=dict)
    # What the ML functions return when they are given no data.
    results: dict[str, Any] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)  # of the columns that it reads
    # For each feature: the name that explanations show, and the columns that it comes from.
    titles: dict[str, str] = field(default_factory=dict)
    origins: dict[str, list[str]] = field(default_factory=dict)
    # For each output of TRANSFORM: its SQL, and the columns that it comes from.
    transform: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    trial: int | None = None
    stands_for: str | None = None  # another type of model

    def title(self, feature: str) -> str:
        return self.titles.get(feature, feature.removesuffix(COMPUTED))

    def prepared(self, rows: str, *more: str) -> str:
        """The features of some rows, after TRANSFORM, and then the columns in `more`."""
        quoted = {own.name: DUCKDB.identifier(own.name) for own in self.model.inputs}
        columns = [f"{self.inputs.get(name, as_)} AS {as_}" for name, as_ in quoted.items()]
        return f"SELECT {', '.join([*columns, *more])} FROM {rows} AS {INPUT_ALIAS}"


def trial_name(name: str, trial: int) -> str:
    return f'{name[:-1]} (trial {trial})"'


def store_model(con: Connection, local: LocalModel) -> None:
    script = {own.name: getattr(local, own.name) for own in fields(local)[2:]}
    install.install(
        local.model, con, local.name, "auto", Wanted(), replace=True, force=True, script=script
    )


def find_model(con: Connection, name: str) -> LocalModel:
    """Any installed model will do, also one that no script created."""
    entry = install.find_installed(con, name)
    return LocalModel(name, entry.load(con), **(entry.script or {}))


def drop_trials(con: Connection, name: str) -> None:
    script = install.find_installed(con, name).script or {}
    for trial in script.get("results", {}).get("TRIAL_INFO", {}).get("trial_id", ()):
        if install.is_installed(con, trial_name(name, trial)):
            install.uninstall(con, trial_name(name, trial), force=True)


def drop_model(con: Connection, name: str, *, if_exists: bool) -> None:
    if not if_exists or install.is_installed(con, name):
        drop_trials(con, name)
        install.uninstall(con, name, force=True)
