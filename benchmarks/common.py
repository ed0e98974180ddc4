"""Data sets and timing for the benchmarks."""

import argparse
import json
import logging
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil

logging.getLogger("rf_sql").setLevel(logging.ERROR)
sys.path.append(str(Path(__file__).parents[1] / "examples"))

SHAPES = {"tall": (1_000_000, 20, 2), "wide": (5_000, 2_000, 2), "classes": (40_000, 20, 200)}


class DataSet(NamedTuple):
    name: str
    frame: pd.DataFrame
    label: str
    is_classification: bool

    def split(self, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Three quarters of the rows to train on, and the rest."""
        shuffled = self.frame.sample(frac=1, random_state=seed).reset_index(drop=True)
        return shuffled[: len(shuffled) * 3 // 4], shuffled[len(shuffled) * 3 // 4 :]

    def encoded(self) -> DataSet:
        """With text as numbers in sorted order, for the libraries that take nothing else."""
        frame = self.frame.copy()
        for name in frame.select_dtypes(exclude="number"):
            frame[name] = pd.factorize(frame[name], sort=True)[0]
        features = frame.drop(columns=self.label).astype(float)
        return self._replace(frame=features.join(frame[self.label]))

    def arrays(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(rows.drop(columns=self.label)), rows[self.label].to_numpy()

    def quality(self, y: np.ndarray, predicted: np.ndarray) -> float:
        """Accuracy or R2."""
        if self.is_classification:
            return float(np.mean(y == predicted))
        return float(1 - np.mean((y - predicted) ** 2) / y.var())


def parser(description: str | None) -> argparse.ArgumentParser:
    found = argparse.ArgumentParser(description=description)
    found.add_argument("folder", nargs="?", type=Path, help="Parquet files and a MANIFEST.json")
    found.add_argument("--only", nargs="+", metavar="NAME", help="run just these data sets")
    found.add_argument("--repeats", type=int, default=3)
    return found


def data_sets(folder: Path | None, only: list[str] | None = None) -> Iterator[DataSet]:
    """The sets that a manifest lists by `file`, `label` and `task`, or else generated ones."""
    if folder is None:
        yield from (generated(name, *SHAPES[name]) for name in only or SHAPES)
        return
    for entry in json.loads((folder / "MANIFEST.json").read_text(encoding="utf-8")):
        if not only or Path(entry["file"]).stem in only:
            frame = pd.read_parquet(path := folder / entry["file"])
            yield DataSet(path.stem, frame, entry["label"], entry["task"] == "classification")


def generated(name: str, n_rows: int, n_features: int, n_classes: int) -> DataSet:
    from sklearn.datasets import make_classification

    X, y = make_classification(
        n_rows, n_features, n_informative=12, n_classes=n_classes, class_sep=1.5, random_state=0
    )
    return DataSet(name, pd.DataFrame(X).add_prefix("x").assign(y=y), "y", True)


def race(
    runners: dict[str, Callable[[], Any]], repeats: int, warm_up: bool = True
) -> dict[str, float]:
    """Median seconds for each runner, taking turns. A quick first run is only a warm-up."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for turn in range(not warm_up, repeats + 1):
        for name, run in runners.items():
            if sum(times[name]) < 15:
                started = time.perf_counter()
                run()
                seconds = time.perf_counter() - started
                if turn or seconds > 15:
                    times[name].append(seconds)
    return {name: statistics.median(own) for name, own in times.items()}


def added_megabytes(run: Callable[[], Any]) -> float:
    """How far the process's resident memory rises while `run` works."""
    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            seen.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    kept = run()
    seen.append(process.memory_info().rss)
    done.set()
    watcher.join()
    del kept
    return (max(seen) - seen[0]) / 1e6


def run_process(*command: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a whole process."""
    started, peak = time.perf_counter(), 0
    quiet = subprocess.DEVNULL
    with psutil.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as child:
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.005)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, str(command))
    return time.perf_counter() - started, peak / 1e6


def show(title: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    print(f"\n{title}\n{table.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
    return table


RF_SQL = (sys.executable, "-m", "rf_sql")
