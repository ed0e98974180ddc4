"""scikit-learn's own tests of its forests, run from its installed package on our estimators."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

_ALLOWED_MESSAGES = "multi-output|absolute_error|has no attribute '_|Regex pattern did not match"
_DOCUMENTED_DIFFERENCES = {
    "test_class_weight_errors": "no warning for balanced weights with warm_start",
    "test_distribution": "nodes are numbered level by level",
    "test_estimators_samples": "a tree cannot be cloned and fitted",
    "test_extratrees_high_cardinality_categorical": "a category may have over 255 levels",
    "test_friedman_mse_deprecation": "friedman_mse is not deprecated",
    "test_max_samples_bootstrap": "max_samples works without a bootstrap",
    "test_mse_criterion_object_segfault_smoke_test": "a criterion is a name, not an object",
    "test_no_sparse_with_categorical": "categories may come in a sparse matrix",
    "test_warm_start_with_categorical_features_raises": "categories work with warm_start",
}


@pytest.mark.engines
def test_only_known_differences_fail(tmp_path):
    options = "-q -p swap_forests --tb=no -rfE --pyargs sklearn.ensemble.tests.test_forest"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "COLUMNS": "400"}
    command = [sys.executable, "-m", "pytest", *options.split()]
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    failures = re.findall(r"(?m)^(?:FAILED|ERROR) \S*::(\w+)(.*)", output.stdout)
    assert int(re.search(r"(\d+) passed", output.stdout)[1]) > 150
    assert any("multi-output" in message for _, message in failures)  # ours were swapped in
    assert not [
        (name, message)
        for name, message in failures
        if name not in _DOCUMENTED_DIFFERENCES and not re.search(_ALLOWED_MESSAGES, message)
    ]
