"""By default, no value that identifies a person or a single thing is copied into a model."""

import numpy as np
import pyarrow as pa
import pytest

import rf_sql

FIRST = ["Maria", "Kwame", "John", "Yuki", "Priya", "Olaf", "Anna", "Tariq", "David", "Ximena"]
LAST = [
    start + end
    for start in ("Ash", "Bel", "Cor", "Dun", "Eld")
    for end in ("by", "ford", "ley", "ton")
]
SCATTERED = np.random.default_rng(0).choice(9 * 10**8, 200, replace=False) + 10**8
PEOPLE = [
    ("contact", lambda k: f"user{k}@example.com"),
    ("a", lambda k: f"Sales <rep{k % 5}@example.org>"),
    ("a", lambda k: f"{FIRST[k % 10]} {LAST[k // 10]}"),
    ("a", lambda k: f"{LAST[k // 10]}, {FIRST[k % 10]}"),
    ("Surname", lambda k: LAST[k % 12]),
    ("patient_name", lambda k: f"{LAST[k % 20]} {LAST[k // 20]}"),
    ("a", lambda k: f"+44 20 7946 {k:04}"),
    ("a", lambda k: f"(212) 555-{k:04}"),
    ("a", lambda k: f"07700 900{k:03}"),
    ("a", lambda k: f"{100 + k}-45-{6000 + k}"),
    ("a", lambda k: f"DE89 3704 0044 0532 0{k:03} 00"),
    ("a", lambda k: f"https://example.com/u/{k}"),
    ("a", lambda k: f"10.1.{k}.7"),
    ("a", lambda k: f"{k + 1} {LAST[k % 20]} Street"),
    ("a", lambda k: f"C-{k:05}"),
    ("a", lambda k: f"{SCATTERED[k]:032x}"),
    ("customerID", lambda k: f"cu{k}z"),
    ("user", lambda k: f"{LAST[k % 20].lower()}{k // 20}"),
    ("customer_id", lambda k: 77_000_000 + k),
    ("phone", lambda k: 5_550_000 + k * 37),
    ("a", lambda k: int(SCATTERED[k])),
]
CATEGORIES = [
    ("postcode", lambda k: f"{10_000 + 7 * k:06}"),
    ("a", lambda k: f"{1000 + 41 * k:05}"),
    ("a", lambda k: f"SW{k % 20} {k // 20}AB"),
    ("product_id", lambda k: f"P-{k:05}"),
    ("sku", lambda k: f"0{SCATTERED[k]}"),
    ("product_name", lambda k: f"{FIRST[k % 10]} {LAST[k // 10]}"),
    ("customer_city", lambda k: LAST[k % 20] + LAST[k // 20].lower()),
    ("dest", lambda k: "ABCDEFGHIJ"[k % 10] + LAST[k // 10][-4:].upper() + str(k // 50)),
    ("phone", lambda k: ["mobile", "landline", "none"][k % 3]),
    ("Name", lambda k: ["setosa", "versicolor", "virginica"][k % 3]),
    ("created", lambda k: 1_600_000_000 + 86_413 * k),
    ("revenue", lambda k: int(SCATTERED[k])),
    ("n_customers", lambda k: k),
]


def table_with(name, value):
    random = np.random.default_rng(0)
    who, x = random.integers(0, 200, 2000), random.normal(size=2000)
    return pa.table({name: [value(k) for k in who.tolist()], "x": x, "y": x + who % 2})


def described(case):
    return f"{case[0]} {case[1](7)}"


@pytest.mark.parametrize("case", PEOPLE, ids=described)
def test_identifiers_are_left_out_unless_insisted_on(case, tmp_path):
    name, table = case[0], table_with(*case)
    model = rf_sql.train(table, "y", n_estimators=2)
    assert model.summary.left_out[name].startswith("identifier")
    model.save(tmp_path / "m")
    assert str(case[1](7)) not in model.to_sql("t") + (tmp_path / "m").read_bytes().decode(
        "latin-1"
    )
    insisted = rf_sql.train(table, "y", n_estimators=2, features=[name, "x"])
    assert len(insisted.describe()["features"]) == 2


@pytest.mark.parametrize("case", CATEGORIES, ids=described)
def test_real_categories_and_quantities_are_kept(case):
    assert rf_sql.train(table_with(*case), "y", n_estimators=2).summary.left_out == {}


def test_a_stray_address_among_other_levels_counts_as_missing():
    table = table_with("note", lambda k: "ask kim@example.com" if k < 9 else f"plan {k % 9}")
    model = rf_sql.train(table, "y", n_estimators=5)
    assert "example.com" not in model.to_sql("t") + model.report(table)
    assert len(model.inputs[0].levels) == 9


def test_an_estimator_keeps_the_column_but_none_of_its_values(notices):
    frame = table_with(*PEOPLE[0]).to_pandas()
    y, forest = frame.pop("y"), rf_sql.RandomForestRegressor(3, random_state=0)
    assert "example.com" not in forest.fit(frame, y).model_.to_sql("t")
    assert (forest.n_features_in_, "'contact' is not learnt from" in notices()) == (2, True)
    assert "example.com" in forest.fit(frame.astype({"contact": "category"}), y).model_.to_sql("t")
