"""Generated tables for the tests."""

import numpy as np
import pyarrow as pa

AWKWARD = [
    "it's",
    'say "hi"',
    "back`tick\\",
    "a;b -- c /* d",
    "two\nlines",
    "{{ x }} {% y %} ${z} %s",
    "<b>[red]é雪",
    "order",
    "1 + a.b",
]


def mixed(kind="binary", n_rows=400, seed=0):
    """Numbers, categories, booleans and times, each with missing values, and a label `y`."""
    random = np.random.default_rng(seed)
    size, count = random.normal(size=n_rows), random.integers(0, 30, n_rows)
    colour, flag = random.integers(0, 7, n_rows), random.random(n_rows) < 0.5
    seconds = random.integers(1_600_000_000, 1_700_000_000, n_rows)
    signal = (
        size + count / 15 + colour % 3 + flag + (seconds > 1.65e9) + random.normal(0, 0.5, n_rows)
    )
    labels = {
        "binary": np.where(signal > 3, "yes", "no"),
        "multiclass": np.digitize(signal, [1.5, 2.5, 3.5, 4.5]),
        "regression": signal * 1000,
    }

    def holed(values, type_=None):
        return pa.array(values, type_, mask=random.random(n_rows) < 0.1)

    names = np.array(["red", "green", "blue", "Blue-ish", "grey", "pink", "teal"])
    columns = {
        "size": holed(size),
        "count": holed(count),
        "colour": holed(names[colour]),
        "flag": holed(flag),
        "seen": holed(seconds * 10**6, pa.timestamp("us")),
    }
    return pa.table(columns | {"y": labels[kind]})


def awkward(n_rows=200):
    """Every awkward string as a column name, a level and a class."""
    random = np.random.default_rng(1)
    level = random.integers(0, len(AWKWARD), n_rows)
    columns = {name: level + random.normal(size=n_rows) for name in AWKWARD[1:]}
    texts = np.array(AWKWARD)[level]
    return pa.table({AWKWARD[0]: texts, **columns, 'la\'bel "x"': texts})


def numbers(n_rows=300, n_classes=2, seed=0, n_features=5):
    """A matrix and labels. Values are exact in float32, which scikit-learn converts to."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features)).astype(np.float32).astype(np.float64)
    y = X[:, 0] + X[:, 1] * X[:, 2] + random.normal(0, 0.5, n_rows)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return X, y


def as_table(X, y=None):
    columns = {f"x{i}": np.ascontiguousarray(column) for i, column in enumerate(X.T)}
    return pa.table(columns | ({} if y is None else {"y": y}))


def rare(n_rows, seed=0):
    """About 3% of the rows are "yes"."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    y = random.random(n_rows) < 1 / (1 + np.exp(6.3 - 2.8 * X[:, 0]))
    return as_table(X, np.where(y, "yes", "no"))


def daily(n_days=1400, seed=0, trend=0.0):
    """A label with a weekly and a yearly rhythm, from 2020 on."""
    random, days = np.random.default_rng(seed), np.arange(n_days)
    x = random.normal(size=n_days)
    y = 4 * ((days + 2) % 7 > 4) + 2 * np.sin(days / 58.1) + x / 2 + trend * days
    return pa.table(
        {"day": np.datetime64("2020-01-01") + days, "x": x, "y": y + random.normal(0, 0.3, n_days)}
    )
