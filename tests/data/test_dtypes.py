"""Every ordinary dtype of pandas and Polars trains, and any other is refused by its column."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rf_sql

X = np.arange(60) * 7 % 30
Y = (X >= 15).astype(int)
_WIDE_DECIMAL = pd.ArrowDtype(pa.decimal256(50, 2))
PANDAS = {
    "qcut": pd.qcut(X, 4),
    "intervals": pd.arrays.IntervalArray.from_arrays(Y, Y + 1),
    "sparse": pd.arrays.SparseArray(Y),
    "sparse flags": pd.arrays.SparseArray(Y == 1),
    "half": X.astype(np.float16),
    "long double": X.astype(np.longdouble),
    "big-endian": X.astype(">i4"),
    "nullable": pd.array(X, "UInt64"),
    "periods": pd.to_datetime(X, unit="D").to_period("D"),
    "durations": pd.to_timedelta(X, unit="h"),
    "mixed levels": pd.Categorical([[1, "a"][own] for own in Y]),
    "wide decimals": pd.array([Decimal(int(own)) for own in X], _WIDE_DECIMAL),
}
POLARS = {
    **{str(own): pl.Series(X).cast(own) for own in (pl.Int128, pl.UInt128, pl.Float16, pl.Date)},
    "enum": pl.Series(["ab"[own] for own in Y], dtype=pl.Enum(["a", "b"])),
    "objects": pl.Series(X.tolist(), dtype=pl.Object),
}
FRAMES = {f"pandas {name}": pd.DataFrame({"x": own, "y": Y}) for name, own in PANDAS.items()}
FRAMES |= {f"polars {name}": pl.DataFrame({"x": own, "y": Y}) for name, own in POLARS.items()}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_dtype_trains_and_scores(frame):
    model = rf_sql.train(frame, "y", n_estimators=1, bootstrap=False)
    assert [own for (own,) in model.score(frame).project("predicted_y").fetchall()] == Y.tolist()
    forest = rf_sql.RandomForestClassifier(1, bootstrap=False).fit(frame[["x"]], Y)
    assert forest.predict(frame[["x"]]).tolist() == Y.tolist()


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"odd": X * 1j, "y": Y}),
        pl.DataFrame({"odd": pl.Series([[1]] * 60, dtype=pl.List(pl.Int128)), "y": Y}),
        pl.DataFrame({"odd": pl.Series([2**127 - 1] * 60, dtype=pl.Int128), "y": Y}),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_column(frame):
    with pytest.raises(rf_sql.RfSqlError, match="Column 'odd'"):
        rf_sql.train(frame, "y")
