from functools import partial

import engines
import pytest

SERVERS = [pytest.param(name, marks=pytest.mark.engines) for name in ("postgres", "spark")]
GOOGLE = pytest.param("bigquery", marks=pytest.mark.xdist_group("zetasql"))


@pytest.fixture(scope="session", params=["duckdb", "sqlite", GOOGLE, *SERVERS])
def engine(request):
    if request.param == "postgres":
        with engines.postgres_server() as con:
            yield engines.Engine("postgres", partial(engines.run_postgres, con), con)
    elif request.param == "spark":
        with engines.spark_session() as spark:
            yield engines.Engine("spark", partial(engines.run_spark, spark), spark)
    else:
        runners = {"duckdb": engines.run_duckdb, "sqlite": engines.run_sqlite}
        yield engines.Engine(request.param, runners.get(request.param, engines.run_googlesql))
