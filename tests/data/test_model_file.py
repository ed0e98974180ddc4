"""The model file keeps a model exactly, and refuses anything else."""

import gzip
import pickle
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from samples import mixed

import rf_sql
from rf_sql import RfSqlError
from rf_sql.decision import Curve, Head
from rf_sql.features.inputs import CodeInput, NumberInput
from rf_sql.storage import container

FIXTURES = Path(__file__).with_name("format1")


@pytest.fixture
def reloaded(tmp_path):
    def reload(model_or_bytes):
        is_bytes = isinstance(model_or_bytes, bytes | bytearray)
        (tmp_path / "m").write_bytes(
            model_or_bytes if is_bytes else container.to_bytes(model_or_bytes)
        )
        return rf_sql.load(tmp_path / "m")

    return reload


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_a_saved_model_is_the_same_model(kind, reloaded):
    settings = (
        {} if kind == "regression" else {"calibration": "isotonic", "class_weight": "balanced"}
    )
    model = rf_sql.train(
        mixed(kind), "y", n_estimators=3, importance=True, holdout_where="count > 25", **settings
    )
    for copy in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert copy.describe() == model.describe()
        assert copy.to_sql("t") == model.to_sql("t")


def test_any_sql_engine_can_open_it(binary, tmp_path):
    binary.save(tmp_path / "m.forest")
    assert duckdb.sql(
        f"SELECT count(child) FROM read_parquet('{tmp_path}/m.forest')"
    ).fetchall() == [(binary.forest.n_nodes,)]


def test_a_flipped_bit_or_a_cut_is_always_noticed(binary, reloaded):
    content = container.to_bytes(binary)
    for place in np.linspace(0, len(content) - 1, 200).astype(int):
        flipped = content.copy()
        flipped[place] ^= 1 << place % 8
        for damaged in (flipped, content[:place]):
            with pytest.raises(RfSqlError, match=r"damaged|cut short"):
                reloaded(damaged)


def test_foreign_and_newer_files_are_refused(binary, reloaded, tmp_path, monkeypatch):
    pq.write_table(mixed(), tmp_path / "table")
    for content in ((tmp_path / "table").read_bytes(), pickle.dumps(binary)):
        with pytest.raises(RfSqlError, match="not an rf_sql model"):
            reloaded(content)
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", 3)
        newer = container.to_bytes(binary)
    with pytest.raises(RfSqlError, match=r"version 3.*Upgrade"):
        reloaded(newer)


def with_node(model, field, value, leaf=False):
    nodes = model.forest.nodes.copy()
    nodes[field][np.argmax((nodes["side"] < 0) == leaf)] = value
    return with_forest(model, nodes=nodes)


def with_forest(model, **changes):
    return replace(model, forest=replace(model.forest, **changes))


def with_input(model, form=NumberInput, **changes):
    return replace(model, inputs=(model.inputs[0].as_form(form, **changes), *model.inputs[1:]))


ATTACK = "0); DROP TABLE t; --"
IMPOSSIBLE = {
    "a child past the end": lambda model: with_node(model, "child", 10**6),
    "a loop": lambda model: with_node(model, "child", 0),
    "a feature past the end": lambda model: with_node(model, "side", 10),
    "a negative feature": lambda model: with_node(model, "side", -7),
    "a cut past the end": lambda model: with_node(model, "cut", 10**6),
    "a cut in a leaf": lambda model: with_node(model, "cut", 10**6, leaf=True),
    "a value past the end": lambda model: with_node(model, "child", 10**6, leaf=True),
    "unordered trees": lambda model: with_forest(model, roots=model.forest.roots[[0, 2, 1, -1]]),
    "unordered cuts": lambda model: with_forest(
        model, cuts=model.forest.cuts._replace(values=-model.forest.cuts.values)
    ),
    "NaN shares": lambda model: with_forest(model, values=model.forest.values * np.nan),
    "too few features": lambda model: replace(model, features=model.features[1:]),
    "SQL as a type": lambda model: replace(model, label=replace(model.label, sql_type=ATTACK)),
    "SQL as a form": lambda model: with_input(model, type("Odd", (NumberInput,), {"form": ATTACK})),
    "SQL as a sentinel": lambda model: with_input(model, sentinels=(ATTACK,)),
    "SQL as a code": lambda model: with_input(model, CodeInput, levels=(ATTACK,)),
    "SQL as a threshold": lambda model: replace(model, head=Head(2, threshold=ATTACK)),
    "SQL as a curve": lambda model: replace(
        model, head=Head(2, curves=(Curve("sigmoid", (ATTACK, 1.0)),))
    ),
    "SQL as a row count": lambda model: replace(model, summary=replace(model.summary, rows=ATTACK)),
}


@pytest.mark.parametrize("flaw", IMPOSSIBLE)
def test_impossible_contents_are_refused_despite_a_valid_checksum(binary, reloaded, flaw):
    with pytest.raises(RfSqlError, match="not a valid model"):
        reloaded(IMPOSSIBLE[flaw](binary))


def test_format_1_still_opens_as_a_file_and_installed(tmp_path):
    """The fixtures were written once, with their predictions. They must never be regenerated."""
    (tmp_path / "db.duckdb").write_bytes(
        gzip.decompress((FIXTURES / "installed.duckdb.gz").read_bytes())
    )
    with duckdb.connect(tmp_path / "db.duckdb") as con:
        expected = con.table("expected").fetchall()
        models = [rf_sql.load(FIXTURES / "model.forest"), rf_sql.load_installed(con, "as_table")]
        results = [
            con.execute(f"FROM {name}(given)").fetchall() for name in ("as_case", "as_table")
        ]
        results += [
            model.score("given", engine, con=con).fetchall()
            for model in models
            for engine in ("sql", "native")
        ]
        for rows in results:
            assert [row[:-2] for row in rows] == [row[:-2] for row in expected]
            np.testing.assert_allclose(
                [row[-2:] for row in rows], [row[-2:] for row in expected], atol=1e-9
            )
        assert models[0].describe()["oob"]["rows"] > 0
        rf_sql.uninstall(con, "as_table")
        assert [own["name"] for own in rf_sql.list_installed(con)] == ["as_case"]
