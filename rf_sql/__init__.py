"""A random forest that trains in Python and scores as SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rf_sql.errors import RfSqlError
from rf_sql.version import __version__ as __version__

if TYPE_CHECKING:
    from rf_sql import bigquery
    from rf_sql.api import (
        from_sklearn,
        import_model,
        list_installed,
        load,
        load_installed,
        rollback,
        train,
        tune,
        uninstall,
    )
    from rf_sql.estimators import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from rf_sql.model import Model

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "Model",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RfSqlError",
    "bigquery",
    "from_sklearn",
    "import_model",
    "list_installed",
    "load",
    "load_installed",
    "rollback",
    "train",
    "tune",
    "uninstall",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that a program pays only for the libraries that it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'rf_sql' has no attribute {name!r}")
    if name == "bigquery":
        return import_module("rf_sql.bigquery")
    module = "model" if name == "Model" else "estimators" if name[0].isupper() else "api"
    return getattr(import_module(f"rf_sql.{module}"), name)


def __dir__() -> list[str]:
    return __all__
