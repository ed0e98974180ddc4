import logging

import duckdb
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from samples import mixed

import rf_sql
from rf_sql.cli import cli

pytest.register_assert_rewrite("parity")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def con():
    with duckdb.connect() as connection:
        yield connection


@pytest.fixture(scope="session")
def binary():
    """A small classifier over every kind of feature."""
    return rf_sql.train(mixed("binary"), "y", n_estimators=10, max_depth=6, classic=True)


@pytest.fixture
def notices(caplog):
    """Returns the notices given since the last call."""
    caplog.set_level(logging.INFO, "rf_sql")

    def take():
        text = "\n".join(caplog.messages)
        caplog.clear()
        return text

    return take


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command line in an empty folder, and checks how it ends."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, fails=None):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert (result.exit_code != 0) == (fails is not None), result.output
        assert fails is None or fails in result.stderr
        return result

    return invoke
