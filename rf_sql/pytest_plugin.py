"""The fixture that installing rf_sql gives pytest. It imports nothing until a test asks for it."""

from __future__ import annotations  # so that inspect.signature needs no type that loads late

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from rf_sql.bigquery.local.warehouse import LocalBigQuery


@pytest.fixture
def local_bigquery() -> Iterator[LocalBigQuery]:
    """An empty local BigQuery, with `load(table, data)` and `run(script)`."""
    from rf_sql.bigquery.local.warehouse import LocalBigQuery

    warehouse = LocalBigQuery()
    with warehouse.con:
        yield warehouse
