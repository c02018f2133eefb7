"""Fits that take more than one pass or more than one call, against refits by scikit-learn and against one call."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import assert_same, mixed, run
from ridge_stream import Ridge, RidgeClassifier
from sklearn import linear_model
from sklearn.feature_extraction.text import CountVectorizer
from test_groups import stores

pytestmark = pytest.mark.filterwarnings("ignore:.*unseen", "ignore:these columns were skipped")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"half_life": "10d", "interactions": True, "precise": True},
        {"formula": "y ~ a * b + city * a + s(b, [400, 900, 3000]):C(k)"},
        {"penalty_factor": {"k": 0}, "alpha_grid": [0.1, 3, 100]},
        {"bounds": {"k": (0, 1)}},
    ],
)
def test_each_group_leaves_rows_out_as_a_separate_fit_does(options):
    rows = stores(1500, groups=4)
    options |= {"alpha": "loo", "target": "y", "weight": "w", "time_column": "t"}
    model = Ridge(by="store", **options).fit(rows)
    assert len(model.groups_) == 4
    for store, own in rows.groupby("store"):
        alone = Ridge(**options).fit(own.drop(columns="store"))
        np.testing.assert_allclose(model.groups_[store]["alpha"], alone.alpha_, rtol=1e-6)
        np.testing.assert_allclose(model.predict(own), alone.predict(own), rtol=1e-7, atol=1e-7)


def test_classes_leave_rows_out_in_each_group():
    rows = stores(900, groups=3)
    rows = rows.drop(columns=["t", "y"]).assign(
        kind=pd.qcut(rows.y - rows.groupby("store").y.transform("mean"), 3).cat.codes
    )
    model = RidgeClassifier("loo", by="store", target="kind").fit(rows)
    for _, own in rows.groupby("store"):
        alone = RidgeClassifier("loo", target="kind").fit(own.drop(columns="store"))
        np.testing.assert_allclose(model.decision_function(own), alone.decision_function(own), atol=1e-8)


@pytest.mark.parametrize("groups", [3, 300])
def test_any_number_of_groups_takes_three_passes_and_equals_scikit_learn(groups):
    rng, grid = np.random.default_rng(groups), [0.01, 1, 5, 30, 1000]
    x, g = rng.normal(size=(6000, 3)), rng.integers(0, groups, 6000)
    rows = pd.DataFrame(x, columns=list("abc")).assign(g=g, y=x[:, 0] * (g % 3) ** 2 / 4 + rng.normal(size=len(g)))
    os.mkdir("d")
    for k in range(3):
        rows[2000 * k : 2000 * (k + 1)].to_parquet(f"d/{k}.parquet", row_group_size=700, index=False)
    flags = ["-i", "d", "--by", "g", "-l", "loo", "--lambda-grid", ",".join(map(str, grid)), "--no-standardize"]
    written = set()
    for threads in (1, 8, 64):
        done = run(*flags, "--threads", threads, "--json")
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["passes"] == 3
        written.add(Path("ridge-model.json").read_bytes())
    assert len(written) == 1
    fits = Ridge.load("ridge-model.json").groups_
    assert len(fits) > 0.9 * groups and len({fit["alpha"] for fit in fits.values()}) > 1
    for name, fit in fits.items():
        own = rows[rows.g == int(name)]
        expected = linear_model.RidgeCV(grid).fit(own[list("abc")], own.y)
        assert fit["alpha"] == expected.alpha_
        np.testing.assert_allclose(fit["coef"], expected.coef_, atol=1e-9)


@pytest.mark.parametrize("half_life", [None, "10d"])
def test_the_training_error_of_a_nearly_exact_fit_is_that_of_its_rows(half_life):
    rows = stores(3000)[["a", "k", "w", "t"]]
    filled = np.average(rows.a.dropna(), weights=(weights := weights_of(rows, half_life))[rows.a.notna()])
    rows = rows.assign(y=rows.a.fillna(filled) + 2 * rows.k + np.random.default_rng(7).normal(0, 1e-9, len(rows)))
    model = Ridge("loo", alpha_grid=[1e-12, 1], weight="w", time_column="t", half_life=half_life).fit(rows)
    expected = np.sqrt(np.average((rows.y - model.predict(rows)) ** 2, weights=weights))
    assert 5e-10 < expected < 2e-9 and model.summary_["passes"] == 3
    np.testing.assert_allclose(model.summary_["targets"][0]["rmse"], expected, rtol=1e-4)


def weights_of(rows, half_life):
    return rows.w * (1 if half_life is None else 0.5 ** ((rows.t.max() - rows.t) / pd.Timedelta(days=10)))


def test_partial_fit_keeps_the_words_of_its_first_rows():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(["good", "bad", "so", f"rare{row // 100}"], 4)) for row in range(600)]
    rows = pd.DataFrame({"text": texts, "y": [text.count("good") + rng.normal() for text in texts]})
    weights = np.r_[np.ones(400), rng.uniform(1, 2, 200)]
    model = Ridge(2, formula="y ~ words(text)", standardize=False).partial_fit(rows[:200])
    model = pickle.loads(pickle.dumps(model)).partial_fit(rows[200:400])
    model.partial_fit(rows[400:], sample_weight=weights[400:])
    counts = CountVectorizer().fit(texts[:200]).transform(texts).toarray()
    assert counts.shape[1] == 5
    assert_same(model, linear_model.Ridge(2).fit(counts, rows.y, weights))
    with pytest.raises(ValueError, match="'text'"):
        model.partial_fit(rows.rename(columns={"text": "other"}))


@pytest.mark.parametrize("class_weight", [None, {"ant": 3.0}])
def test_a_class_may_first_appear_in_a_later_call(class_weight):
    rng = np.random.default_rng(0)
    labels = np.r_[["dog"] * 50, rng.choice(["dog", "cat"], 150), rng.choice(["ant", "cat", "dog"], 200)]
    x = rng.normal(size=(400, 3)) + np.c_[labels == "ant", labels == "cat", labels == "dog"]
    model = RidgeClassifier(2, standardize=False, class_weight=class_weight)
    model.partial_fit(x[:50], labels[:50], classes=["dog", "cat", "ant"]).partial_fit(x[50:200], labels[50:200])
    assert list(model.classes_) == ["cat", "dog"]
    model = pickle.loads(pickle.dumps(model)).partial_fit(x[200:], labels[200:])
    expected = linear_model.RidgeClassifier(2, class_weight=class_weight).fit(x, labels)
    assert list(model.classes_) == ["ant", "cat", "dog"]
    np.testing.assert_allclose(model.decision_function(x), expected.decision_function(x), atol=1e-10)
    model.save("m.json")
    np.testing.assert_array_equal(RidgeClassifier.load("m.json").predict(x), expected.predict(x))


def test_classes_go_on_after_a_fit_and_come_from_a_table():
    rows = mixed().assign(y=lambda rows: np.where(rows.y > -25, "high", "low"))
    rows.loc[2500:, "y"] = "another"
    for options in ({}, {"formula": "y ~ s(a, [-1, 0, 1]) + city"}):
        whole = RidgeClassifier(2, **options).fit(rows)
        halves = RidgeClassifier(2, **options).fit(rows[:2000]).partial_fit(rows[2000:])
        assert list(halves.classes_) == ["another", "high", "low"]
        np.testing.assert_allclose(halves.decision_function(rows), whole.decision_function(rows), atol=1e-9)


def test_labels_must_be_declared_in_the_first_call():
    x, y = np.arange(12.0).reshape(6, 2), np.array([1, 2, 1, 2, 1, 2])
    with pytest.raises(ValueError, match="first call"):
        RidgeClassifier().partial_fit(x, y)
    with pytest.raises(ValueError, match="balanced"):
        RidgeClassifier(class_weight="balanced").partial_fit(x, y, classes=[1, 2])
    model = RidgeClassifier(1).fit(x, y)
    with pytest.raises(ValueError, match="3.*not among"):
        model.partial_fit(x, y + 1)
    with pytest.raises(ValueError, match="differ"):
        model.partial_fit(x, y, classes=[1, 2, 3])
    assert model.partial_fit(x, y).summary_["rows"] == 12
