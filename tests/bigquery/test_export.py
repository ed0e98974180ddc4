"""Importing the folder that EXPORT MODEL writes."""

import json
import struct

import numpy as np
import pyarrow as pa
import pytest

import rf_sql
from rf_sql import RfSqlError

ROWS = pa.table({"city": ["a", "b", None, "new", "a"], "age": [1.0, 2.5, 9.0, 1.0, None]})


def old_booster(objective, n_classes, stumps):
    """XGBoost 0.82's binary layout. A stump is (class, feature, cut, left value, right value), and
    sends missing values right."""

    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    content = struct.pack("<fIi124x", 0.0, 2, n_classes) + text(objective) + text("gbtree")
    content += struct.pack("<iii4xqi132x", len(stumps), 1, 2, 0, max(n_classes, 1))
    for _, feature, cut, left, right in stumps:
        content += struct.pack("<iiiii128x", 1, 3, 0, 1, 2)
        content += struct.pack("<iiiIf", -1, 1, 2, feature, cut)
        content += struct.pack("<iiiIf", -(2**31), -1, -1, 0, left)
        content += struct.pack("<iiiIf", 0, -1, -1, 0, right)
        content += b"".join(struct.pack("<fffi", 1, weight, 0, 0) for weight in (2, 1, 1))
    return content + struct.pack(f"<{len(stumps)}i", *(own[0] for own in stumps))


def export(folder, booster, encoding="categorical_label", **metadata):
    (assets := folder / "assets").mkdir()
    (folder / "model.bst").write_bytes(booster)
    (assets / "0_categorical_label.txt").write_text("_null_filler\na\nb\n")
    features = {"city": {"encode_type": encoding}, "age": {"mean": 2.0}}
    metadata |= {"feature_names": list(features), "features": features, "label_col": "y"}
    (assets / "model_metadata.json").write_text(json.dumps(metadata | {"model_type": "forest"}))
    return folder


def test_a_regressor_with_null_unseen_and_a_value_on_the_cut(tmp_path):
    booster = old_booster("reg:linear", 0, [(0, 0, 1.5, 1, 2), (0, 1, 2.5, 10, 20)])
    model = rf_sql.import_model(export(tmp_path, booster))
    assert model.score(ROWS).df().predicted_y.tolist() == [11, 22, 21, 12, 11]


@pytest.mark.parametrize("names", [["3", "10", "1"], ["yes", "no"]])
def test_classes_keep_their_own_scores(tmp_path, names):
    stumps = [(k, 1, 2.5, k, -k) for k in range(len(names))]
    booster = old_booster("multi:softprob", len(names), stumps)
    frame = rf_sql.import_model(export(tmp_path, booster, class_names=names)).score(ROWS).df()
    powers = np.exp(np.arange(len(names)))
    assert np.allclose(
        frame.loc[0, [f"prob_y_{own}" for own in names]].tolist(), powers / powers.sum()
    )


def test_what_cannot_be_imported_is_named(tmp_path):
    with pytest.raises(RfSqlError, match="not a whole export"):
        rf_sql.import_model(tmp_path)
    with pytest.raises(RfSqlError, match="categorical_target"):
        rf_sql.import_model(export(tmp_path, b"", "categorical_target"))


def test_a_script_predicts_with_an_export(tmp_path, local_bigquery):
    booster = old_booster("reg:linear", 0, [(0, 0, 1.5, 1, 2), (0, 1, 2.5, 10, 20)])
    rf_sql.import_model(export(tmp_path, booster)).install(local_bigquery.con, "d.m")
    local_bigquery.load("d.t", ROWS)
    for function in ("PREDICT", "EXPLAIN_PREDICT"):
        rows = local_bigquery.run(f"SELECT predicted_y FROM ML.{function}(MODEL d.m, TABLE d.t)")
        assert [row["predicted_y"] for row in rows] == [11, 22, 21, 12, 11]
