"""Class labels, against scikit-learn's `RidgeClassifier`."""

import json
import pickle
import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from conftest import command_fit, command_predict, mixed, run
from ridge_stream import Ridge, RidgeClassifier
from sklearn import datasets, linear_model, metrics
from sklearn.utils.estimator_checks import parametrize_with_checks

NAMES = np.array(["=cat()", "O'Brien", "<b>dog"])


def summary(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pets(rows=3000, seed=0):
    frame = mixed(rows, seed)
    return frame.assign(y=NAMES[np.digitize(frame.y, [-25.5, -24])])


@parametrize_with_checks([RidgeClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("solver", ["closed-form", "dual", "gradient"])
@pytest.mark.parametrize("classes", [2, 10])
def test_digits_get_scikit_learns_labels_and_scores(solver, classes):
    x, y = datasets.load_digits(n_class=classes, return_X_y=True)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    expected = linear_model.RidgeClassifier(300).fit(x, y, weights)
    found = RidgeClassifier(300, standardize=False, solver=solver, tolerance=1e-14).fit(x, y, weights)
    np.testing.assert_array_equal(found.predict(x), expected.predict(x), strict=True)
    np.testing.assert_allclose(found.decision_function(x), expected.decision_function(x), atol=1e-6)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-6, strict=True)


@pytest.mark.parametrize("solver", ["closed-form", "dual"])
def test_the_classes_share_the_lambda_of_least_error_together(solver):
    x, y = datasets.load_digits(return_X_y=True)
    x, y, grid = x[:300], y[:300], np.geomspace(1, 1e5, 30)
    expected = linear_model.RidgeCV(grid).fit(x, 2 * np.eye(10)[y] - 1).alpha_
    found = RidgeClassifier("loo", grid, standardize=False, solver=solver).fit(x, y)
    assert {own["lambda"] for own in found.summary_["targets"]} == {found.alpha_} == {expected}


@pytest.mark.parametrize(
    "options",
    [
        {"weight": "w", "categorical": "k"},
        {"precise": True, "fit_intercept": False},
        {"hash": {"b": 2000}},
        {"formula": "city * k + s(a, 4):city"},
        {"by": "k"},
    ],
)
def test_the_scores_are_fits_of_one_target_for_each_class(options):
    rows = pets()
    rows.loc[::50, "y"] = None
    found = RidgeClassifier(5.0, target="y", **options).fit(rows)
    known = rows.dropna(subset="y")
    targets = np.column_stack([2.0 * (known.y == name) - 1 for name in sorted(NAMES)])
    expected = Ridge(5.0, **options).fit(known.drop(columns="y"), targets)
    np.testing.assert_allclose(found.decision_function(known), expected.predict(known), atol=1e-8)
    assert list(found.classes_) == sorted(NAMES) and found.summary_["rows_skipped"] == 60


@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": "cv"}, {"alpha": "by-term"}, {"solver": "gradient"}, {"hash": {"w": 5000}}, {"formula": "auto"}],
)
def test_every_way_to_choose_gives_one_lambda_and_good_labels(options):
    model, test = RidgeClassifier(target="y", **options).fit(pets()), pets(seed=1)
    assert len({own["lambda"] for own in model.summary_["targets"]}) == 1
    assert model.score(test, test.y) > 0.6


@pytest.mark.parametrize("labels", [NAMES, np.array([10, 9, -1]), np.array([True, False, True])])
def test_labels_keep_their_type_in_files_in_sql_and_in_python(labels):
    rows = pets()
    rows["y"] = rows.y.map(dict(zip(NAMES, labels, strict=True)))
    rows.to_parquet("t.parquet")
    rows.to_csv("t.csv", index=False)
    in_python = RidgeClassifier().fit(rows.drop(columns="y"), rows.y)
    expected = pickle.loads(pickle.dumps(in_python)).predict(rows)
    flags = ["--classes"] * (labels.dtype.kind != "U")
    for fit in (lambda: in_python.save("ridge-model.json"), lambda: command_fit("-i", "t.csv", *flags)):
        fit()
        written = command_predict("-i", "t.parquet", "--scores", "--explain")
        assert written.prediction.tolist() == expected.tolist() and written.prediction.dtype == rows.y.dtype
        np.testing.assert_array_equal(RidgeClassifier.load("ridge-model.json").classes_, np.unique(labels))
        assert summary("evaluate", "-i", "t.parquet")["accuracy"] == pytest.approx(np.mean(expected == rows.y))
    last = str(np.unique(labels)[-1]).replace("True", "true")
    of_last = [name for name in written if name.endswith(f"_{last}") and not name.startswith("score")]
    np.testing.assert_allclose(written[of_last].sum(axis=1), written[f"score_{last}"], atol=1e-9)
    assert list(command_predict("-i", "t.parquet")) == ["prediction"]

    sql = run("export", "--format", "sql", "-o", "-").stdout
    link = sqlite3.connect(":memory:")
    rows.to_sql("data", link)
    for found in (duckdb.connect().register("data", rows).execute(sql), link.execute(sql)):
        assert [label for (label,) in found.fetchall()] == expected.tolist()


def test_evaluate_and_the_report_give_accuracy_and_a_confusion_table():
    pets().to_parquet("t.parquet")
    command_fit("-i", "t.parquet", "--weight", "w")
    test = pets(seed=1)
    test.loc[:4, "y"] = "fish"
    test.to_csv("v.csv", index=False)
    found, predicted = summary("evaluate", "-i", "v.csv"), command_predict("-i", "v.csv").prediction
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(test.y, predicted, sample_weight=test.w))
    expected = pd.crosstab(test.y.replace("fish", "(unseen)"), predicted).T.to_dict()
    assert found["confusion"] == {actual: {k: n for k, n in row.items() if n} for actual, row in expected.items()}
    assert "actual \\ predicted" in run("evaluate", "-i", "v.csv").stdout
    page = run("report", "-i", "v.csv", "-o", "-").stdout
    assert "Confusion table" in page and "&lt;b&gt;dog" in page and "<b>dog" not in page
    assert "'=cat()" in run("predict", "-i", "v.csv", "-o", "-").stdout.splitlines()


def test_the_gate_goes_by_accuracy_and_state_keeps_the_classes():
    Path("d").mkdir()
    rows = pets()
    rows[rows.y == NAMES[0]].to_parquet("d/0.parquet")
    rows[rows.y != NAMES[0]].to_parquet("d/1.parquet")
    pets(seed=1).to_parquet("v.parquet")
    nightly = ["-i", "d", "--state", "state", "--validate", "v.parquet"]
    first, second = summary(*nightly), summary(*nightly)
    accuracy = summary("evaluate", "-i", "v.parquet")["accuracy"]
    assert second["files_reused"] == 2 and second["classes"] == first["classes"]
    assert second["validation"][0]["previous_accuracy"] == second["validation"][0]["accuracy"] == accuracy
    rows.assign(y=np.roll(rows.y, 1)).to_parquet("shuffled.parquet")
    done = run("-i", "shuffled.parquet", "--validate", "v.parquet")
    assert done.returncode == 4 and "its accuracy is" in done.stderr


def test_a_stream_and_merged_scans_give_the_same_classes():
    rows = pets()
    expected = command_fit("-i", "-", input=rows.to_csv(index=False))["targets"]
    for name, part in rows.groupby(rows.y == NAMES[1]):
        part.to_csv("part.csv", index=False)
        assert run("scan", "-i", "part.csv", "-o", f"{name}.moments").returncode == 0
    for found, own in zip(command_fit("-i", "*.moments")["targets"], expected, strict=True):
        assert found["name"] == own["name"]
        np.testing.assert_allclose(found["coefficients"], own["coefficients"], rtol=1e-5)


def test_sparse_rows_and_class_weights():
    rng = np.random.default_rng(0)
    x = scipy.sparse.random_array((400, 3000), density=0.01, format="csr", rng=rng)
    y = rng.choice(NAMES, 400, p=[0.8, 0.1, 0.1])
    expected = linear_model.RidgeClassifier(class_weight="balanced", tol=1e-12).fit(x, y)
    found = RidgeClassifier(1.0, class_weight="balanced").fit(x, y)
    np.testing.assert_allclose(found.decision_function(x), expected.decision_function(x), atol=1e-7)


def test_a_numeric_label_gets_a_hint_and_ridge_refuses_words():
    rows = mixed().rename(columns={"k": "label", "y": "z"})
    rows.to_parquet("t.parquet")
    assert any("--classes" in hint for hint in summary("-i", "t.parquet")["hints"])
    rows.assign(label=rows.z).to_parquet("t.parquet")
    assert not any("--classes" in hint for hint in summary("-i", "t.parquet")["hints"])
    with pytest.raises(ValueError, match="use RidgeClassifier"):
        Ridge(target="y").fit(pets())


@pytest.mark.parametrize(
    ("y", "options", "code", "words"),
    [
        (["cat"], "", 1, "only one class, 'cat'"),
        ([f"id{k}" for k in range(3000)], "", 1, "3,000 distinct values in 3,000 rows"),
        (["1.5", "2", "3", "oops"], "", 1, "oops"),
        (["$1,200", "$15"], "", 1, "$1,200"),
        (np.linspace(0, 1, 3000), "--classes", 1, "too many for class labels"),
        (np.arange(1400), "--classes --memory 40M", 1, "1,400 classes"),
        (NAMES, "--posterior", 2, "--posterior cannot go with a target of classes"),
        (NAMES, "--bounds a=0:1", 2, "--bounds cannot go with a target of classes"),
        (NAMES, "--formula log(y)~a", 2, "a function of the target cannot go with"),
        ([1, 2], "--classes -t y,k", 2, "one target"),
    ],
)
def test_what_makes_no_sense_for_classes_is_refused(y, options, code, words):
    mixed().assign(y=np.resize(y, 3000)).to_parquet("t.parquet")
    done = run("-i", "t.parquet", *options.split())
    assert done.returncode == code and words in done.stderr, done.stderr


def test_scores_and_intervals_go_with_their_own_kind_of_model():
    for rows, option in ((pets(), "--interval=0.9"), (mixed(), "--scores")):
        rows.to_parquet("t.parquet")
        command_fit("-i", "t.parquet")
        done = run("predict", "-i", "t.parquet", "-o", "-", option)
        assert done.returncode == 2 and option[:8] in done.stderr


def labelled(labels, path, order=None):
    x = np.arange(300) % len(labels)
    frame = pd.DataFrame(
        {"a": x == 0, "a_b": x == 1, "y": np.array(labels)[x if order is None else np.array(order)[x]]}
    )
    (frame.to_csv if path.endswith(".csv") else frame.to_parquet)(path, index=False)
    return frame


def test_the_gate_refuses_a_model_that_knows_none_of_the_labels():
    labelled(["a", "b", "c"], "t.csv")
    labelled(["A", "B", "C"], "v.csv")
    done = run("-i", "t.csv", "--validate", "v.csv", "-o", "m.json")
    assert "never saw the label of 300 rows" in done.stdout + done.stderr
    assert done.returncode != 0 and not Path("m.json").exists()


@pytest.mark.parametrize("labels", [["250.0", "250.00", "V10"], ["007", "1.50", "x"], ["False", "Maybe", "True"]])
def test_one_word_among_numbers_keeps_every_spelling(labels):
    labelled(labels, "t.csv")
    assert list(summary("-i", "t.csv", "--classes")["classes"]["rows"]) == labels


def test_labels_of_two_types_are_one_class_or_an_error():
    days = labelled(pd.date_range("2024-01-03", periods=3), "times.parquet")
    days.assign(y=days.y.dt.date).to_parquet("days.parquet")
    classes = summary("-i", "times.parquet", "days.parquet", "--classes")["classes"]["rows"]
    assert classes == {"2024-01-03": 200, "2024-01-04": 200, "2024-01-05": 200}
    labelled([True, False], "booleans.parquet")
    labelled([1, 0], "bits.csv")
    done = run("-i", "booleans.parquet", "bits.csv", "--classes", "-o", "other.json")
    assert done.returncode == 1 and "store it in one way" in done.stderr


def test_two_effects_never_share_a_name():
    labelled(["b_c", "c", "d"], "t.csv")
    summary("-i", "t.csv", "-o", "m.json")
    done = run("predict", "-m", "m.json", "-i", "t.csv", "--explain", "-o", "p.parquet")
    assert done.returncode == 1 and "effect_a_b_c" in done.stderr
