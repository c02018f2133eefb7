import os
import pickle
import re
import signal
import threading
import time
import warnings
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from conftest import assert_same, command_fit, mixed, run
from ridge_stream import Ridge
from sklearn import linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks([Ridge(), Ridge(alpha=1.0)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def arrays(rows=500):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 6))
    return x, x @ np.arange(6) + rng.normal(size=rows), rng.uniform(0.5, 2, rows)


def test_in_a_pipeline_and_a_grid_search():
    x, y, _ = arrays()
    ours, peer = (
        GridSearchCV(make_pipeline(StandardScaler(), model), {"ridge__alpha": [0.1, 10, 1000]}).fit(x, y)
        for model in (Ridge(), linear_model.Ridge())
    )
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"], rtol=1e-9)


def test_every_kind_of_table_gives_the_commands_model():
    frame = mixed()
    frame.to_parquet("t.parquet")
    table, expected = pa.Table.from_pandas(frame), command_fit("-i", "t.parquet", "--weight", "w", "-l", 3)
    sources = [
        "t.parquet",
        [Path("t.parquet")],
        frame,
        table,
        pl.from_arrow(table),
        table.to_reader(100),
        duckdb.sql("from 't.parquet'"),
    ]
    for source in sources:
        assert_same(Ridge(3, weight="w").fit(source, target="y"), expected)
    model = Ridge(3).fit(frame.drop(columns=["y", "w"]), frame.y, sample_weight=frame.w)
    assert_same(model, expected)
    assert model.feature_names_ == expected["features"] and model.summary_["rows"] == len(frame)
    np.testing.assert_allclose(
        model.predict(frame[frame.columns[::-1]]), Ridge.load("ridge-model.json").predict("t.parquet")
    )


def test_arrays_in_any_layout_and_sparse_matrices():
    x, y, w = arrays()
    x = x.astype(np.float32).astype(float) * (x > 0)
    expected = linear_model.Ridge(3).fit(x, y, sample_weight=w)
    for data in (
        x,
        np.asfortranarray(x),
        x.astype(np.float32),
        np.repeat(x, 2, axis=1)[:, ::2],
        x.tolist(),
        scipy.sparse.csc_array(x),
    ):
        model = Ridge(3, standardize=False).fit(data, y, sample_weight=w)
        assert_same(model, expected)
        np.testing.assert_allclose(model.predict(x), expected.predict(x), rtol=1e-9)
    x[:, 2] = np.nan
    assert Ridge().fit(x, np.c_[y, -y]).coef_[:, 2].tolist() == [0, 0]


def test_partial_fit_is_exact_and_survives_pickling():
    frame, model = mixed().sort_values("city"), Ridge(3, weight="w", target="y")
    model.fit(frame[:700])
    for start in range(700, len(frame), 900):
        model = pickle.loads(pickle.dumps(model)).partial_fit(frame[start : start + 900])
    assert_same(model, clone(model).fit(frame))
    model.save("m.json")
    with pytest.raises(ValueError, match="no moments"):
        Ridge.load("m.json").partial_fit(frame)


def test_deviations_and_the_model_file_are_the_commands():
    mixed().to_parquet("t.parquet")
    model = Ridge(alpha="evidence", posterior=True, exclude=["w"]).fit("t.parquet")
    model.save("python.json")
    command_fit("-i", "t.parquet", "-l", "evidence", "--posterior", "--exclude", "w")
    assert Path("python.json").read_bytes() == Path("ridge-model.json").read_bytes()
    written = np.loadtxt(
        run("predict", "-i", "t.parquet", "--interval", 0.9, "-o", "-").stdout.splitlines(), delimiter=",", skiprows=1
    )
    np.testing.assert_array_equal(model.predict("t.parquet", return_std=True), written.T[:2])


def test_the_keywords_are_the_commands_options():
    flags = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", run("fit", "--help").stdout, re.MULTILINE))
    own = {"input", "output", "dry-run", "json", "quiet", "help", "validate", "max-regression", "force", "classes"}
    renamed = {
        "lambda": "alpha",
        "lambda-grid": "alpha_grid",
        "no-intercept": "fit_intercept",
        "no-standardize": "standardize",
    }
    assert {renamed.get(flag, flag.replace("-", "_")) for flag in flags - own} == set(Ridge().get_params())


def test_errors_are_ordinary_exceptions():
    frame = mixed()
    for error, words, fit in [
        (OSError, "nowhere", lambda: Ridge().fit("nowhere.parquet")),
        (ValueError, "nearest is 'city'", lambda: Ridge().fit(frame, target="citi")),
        (ValueError, "alpha", lambda: Ridge(alpha=-1).fit(frame)),
        (ValueError, "one value", lambda: Ridge(alpha=[1, 2]).fit(frame)),
        (ValueError, "length", lambda: Ridge().fit(frame, frame.y[:5])),
        (MemoryError, "budget", lambda: Ridge(memory="1M").fit(frame)),
        (RuntimeError, "converge", lambda: Ridge(1e-3, solver="gradient", max_passes=1).fit(frame)),
    ]:
        with pytest.raises(error, match=words):
            fit()


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"alpha": -1}, ["alpha must"]),
        ({"alpha": "best"}, ["'best' for alpha:"]),
        ({"alpha": 1, "alpha_grid": [1, 2]}, ["alpha_grid", 'alpha="cv"']),
        ({"folds": 3}, ["folds", 'alpha="cv"', 'l1="cv"']),
        ({"l1": 1, "posterior": True}, ["posterior=True", "l1"]),
        ({"solver": "gradient", "alpha": "gcv"}, ['alpha="gcv"', 'solver="closed-form" or solver="dual"']),
        ({"date_order": "backwards"}, ["'backwards' for date_order"]),
        ({"degree": True}, ["for degree"]),
        ({"posterior": "yes"}, ["'yes' for posterior"]),
        ({"df": 1000}, ["df=1000"]),
        ({"half_life": "3d"}, ["half_life", "time_column"]),
        ({"missing": "error"}, ['missing="mean"', 'missing="drop"']),
        ({"memory": "1M"}, ["memory"]),
        ({"alpha": 1e-3, "solver": "gradient", "max_passes": 1}, ["max_passes", "alpha"]),
    ],
)
def test_errors_name_options_as_python_spells_them(keywords: dict[str, Any], words: list[str]) -> None:
    with pytest.raises((ValueError, MemoryError, RuntimeError)) as caught:
        Ridge(**keywords).fit(mixed())
    message = str(caught.value)
    assert "--" not in message and all(word in message for word in words), message


@pytest.mark.parametrize("name", ["id", "order id", "it's --lambda cv"])
def test_advice_about_a_column_is_a_keyword_argument(name: str) -> None:
    frame = pd.DataFrame({name: [f"u{k}" for k in range(1500)], "y": np.arange(1500) % 7})
    with pytest.raises(ValueError) as caught:
        Ridge().fit(frame)
    for words in (f"column '{name}'", f'exclude="{name}"', f'categorical="{name}"'):
        assert words in str(caught.value)


def test_other_methods_and_warnings_name_keywords_too() -> None:
    frame = mixed().assign(day=pd.Timestamp("2024-01-01"))
    with pytest.warns(UserWarning, match="name it in features"):
        model = Ridge().fit(frame)
    with pytest.raises(ValueError, match="posterior=True"):
        model.predict(frame, return_std=True)
    with pytest.raises(ValueError, match=r"\(degree\)| degree"):
        model.set_params(degree=2).partial_fit(frame)
    frame.to_parquet("t.parquet")
    with pytest.raises(ValueError, match="another path"):
        model.save("t.parquet")


def test_the_users_own_text_and_the_command_keep_their_flags() -> None:
    Path("my --lambda cv.csv").write_text("x,y\n1,2\n2,inf\n")
    with pytest.raises(ValueError, match=r"^my --lambda cv\.csv"):
        Ridge().fit("my --lambda cv.csv")
    with pytest.raises(ValueError, match="'--posterior' for alpha"):
        Ridge(alpha="--posterior").fit(mixed())
    with pytest.raises(ValueError, match="'--no-intercept'"):
        Ridge(exclude="--no-intercept").fit(mixed())
    assert "--lambda must" in run("-i", "my --lambda cv.csv", "-l", -1).stderr


def test_a_long_stream_is_not_gathered_and_ctrl_c_stops_it():
    batch, most = pa.RecordBatch.from_pandas(mixed(20_000)), []

    def batches():
        while len(most) < 20_000:
            most.append(pa.total_allocated_bytes())
            yield batch.take(np.arange(len(batch)))

    def interrupt():
        while len(most) < 500:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    # A job that was started in the background ignores the signal until told otherwise.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        Ridge(threads=2).fit(pa.RecordBatchReader.from_batches(batch.schema, batches()))
    assert len(most) < 20_000 and max(most) - most[0] < 150 * batch.nbytes


def test_the_examples_in_the_manual_work():
    blocks = (Path(__file__).parents[2] / "docs/python.md").read_text().split("```python\n")[1:]
    assert run("demo", "--rows", 5000).returncode == 0 and blocks
    exec("\n".join(block.split("```")[0] for block in blocks), {})


def test_a_loaded_model_takes_arrays_in_its_columns_order():
    x, y, _ = arrays()
    model = Ridge(1).fit(pa.table({"x2": x[:, 0], "x1": x[:, 1]}), y)
    model.save("m.json")
    np.testing.assert_allclose(Ridge.load("m.json").predict(x[:, :2]), x[:, :2] @ model.coef_ + model.intercept_)
    with pytest.raises(ValueError, match="6 columns"):
        Ridge.load("m.json").predict(x)


def test_partial_fit_mixes_weighted_and_unweighted_rows():
    x, y, w = arrays()
    w[:200] = w[400:] = 1
    model = Ridge().partial_fit(x[:200], y[:200]).partial_fit(x[200:400], y[200:400], w[200:400])
    assert_same(model.partial_fit(x[400:], y[400:]), Ridge().fit(x, y, w), 1e-6)


def test_an_empty_column_of_a_numeric_frame_keeps_its_place():
    frame = pd.DataFrame({"a": [1.0, 2, 3, 5], "empty": np.nan, "b": [0.0, 1, 0, 1]})
    with pytest.warns(UserWarning, match="'empty'.*no values"):
        model = Ridge(alpha=0).fit(frame, 2 * frame.a - frame.b)
    assert model.feature_names_ == list(model.feature_names_in_)
    np.testing.assert_allclose(model.coef_, [2, 0, -1])


def test_bands_are_levels_and_what_is_skipped_or_unseen_is_a_warning():
    ages = np.array([5, 15, 25, 6, 16, 26])
    frame = pd.DataFrame({"band": pd.cut(ages, [0, 10, 20, 30, 40]), "day": pd.Timestamp("2024-03-01")})
    for method in ("fit", "partial_fit"):
        with pytest.warns(UserWarning, match="'day'.*a date"):
            model = getattr(Ridge(alpha=1e-9, precise=True), method)(frame, [10, 20, 60] * 2)
    assert model.feature_names_ == ["band=(0, 10]", "band=(10, 20]", "band=(20, 30]"]
    frame.to_csv("t.csv")
    with warnings.catch_warnings(action="error"):
        np.testing.assert_allclose([model.predict(frame), model.predict("t.csv")], [[10, 20, 60] * 2] * 2)
    with pytest.warns(UserWarning, match="unseen.*1 in 'band'"):
        np.testing.assert_allclose(model.predict(frame[:1].assign(band=pd.cut([35], [30, 40]))), [30])


def test_a_file_that_was_fitted_cannot_be_added_again_or_replaced_by_its_model():
    mixed().to_parquet("t.parquet")
    model = Ridge().fit("t.parquet")
    with pytest.raises(ValueError, match="twice"):
        model.partial_fit("t.parquet")
    with pytest.raises(ValueError, match="data file"):
        model.save("t.parquet")
    mixed(seed=1).to_parquet("more.parquet")
    assert model.partial_fit("more.parquet").summary_["rows"] == 6000
