"""A pytest plugin that puts our estimators in the place of scikit-learn's, for its own tests."""

import sklearn.ensemble

import rf_sql

for kind in ("RandomForest", "ExtraTrees"):
    for task in ("Classifier", "Regressor"):
        setattr(sklearn.ensemble, kind + task, getattr(rf_sql, kind + task))
