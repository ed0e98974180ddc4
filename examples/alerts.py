"""Synthetic monitoring alerts, of which a little over a quarter are real incidents."""

import numpy as np
import pyarrow as pa


def generate(n_rows: int = 5000, seed: int = 7) -> pa.Table:
    """With the defaults, the rows behind the published results that `reproduce.py` repeats."""
    random = np.random.default_rng(seed)
    alert = {
        "error_rate": random.uniform(0, 5, n_rows),
        "latency_ms": random.uniform(80, 900, n_rows),
        "since_deploy": random.uniform(0, 240, n_rows),
        "cpu_util": random.uniform(5, 100, n_rows),
        "queue_depth": random.poisson(20, n_rows),
        "hour": random.integers(0, 24, n_rows),  # has no effect
        "retries": random.poisson(2, n_rows),
        "replicas": random.integers(2, 12, n_rows),
    }
    risk = (
        -2.2
        + 1.2 * np.tanh(alert["error_rate"] - 2.5)
        + 1.5 * np.exp(-alert["since_deploy"] / 40) * (alert["latency_ms"] > 600)
        + 0.03 * np.maximum(alert["cpu_util"] - 70, 0)
        + 0.6 * np.log1p(alert["queue_depth"]) * (alert["replicas"] < 5)
        + 0.25 * alert["retries"]
    )
    return pa.table(alert | {"incident": random.binomial(1, 1 / (1 + np.exp(-2 * risk)))})


def split() -> tuple[pa.Table, pa.Table]:
    """The published split: 3,750 rows to train on and 1,250 to test."""
    from sklearn.model_selection import train_test_split

    alerts = generate()
    classes = alerts["incident"].to_numpy()
    train, test = train_test_split(
        np.arange(len(alerts)), test_size=0.25, stratify=classes, random_state=0
    )
    return alerts.take(train), alerts.take(test)
